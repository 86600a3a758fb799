"""How far one feed is behind its topic. A few records may be many bars."""

from dataclasses import dataclass

from ringwatch.sources.kafka.partition_buffer import PartitionBuffer
from ringwatch.sources.kafka.watermark import Watermark
from ringwatch.sources.source import FeedDelay


@dataclass(frozen=True)
class Lag:
    records: int = 0
    bars: int = 0
    since: float | None = None  # when the first bar that waits was seen
    lateness: tuple[int, int] = (0, 0)

    @classmethod
    def of(cls, watermark: Watermark) -> "Lag":
        buffers, following = watermark.buffers.values(), watermark.next_bar
        records = sum(max(buffer.end, buffer.read) - buffer.applied for buffer in buffers)
        bars = max(map(_bars_waiting, buffers)) if following else 0
        return cls(records, bars, following.seen if following else None, watermark.habit.lateness)

    def delay(self, now: float) -> FeedDelay:
        """It grows while a run keeps the daemon from reading."""
        return FeedDelay(self.bars, 0 if self.since is None else now - self.since, *self.lateness)


def _bars_waiting(buffer: PartitionBuffer) -> int:
    """Records that are still unread are taken to be like those that are read."""
    queue, unread = buffer.queue, max(buffer.end - buffer.read, 0)
    return round(len(queue.bars) * (1 + unread / max(queue.messages, 1)))
