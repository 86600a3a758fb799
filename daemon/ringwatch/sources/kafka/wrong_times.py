"""Tells a mistyped time from a real gap in the data."""

from collections.abc import Collection
from dataclasses import dataclass

from ringwatch.feeds.feed import Timing
from ringwatch.sources.kafka.habit import Habit
from ringwatch.sources.kafka.partition_buffer import PartitionBuffer

_SMALLEST_CROWD = 10  # values in a bar, beside which a single one stands out


@dataclass(frozen=True)
class TimeCheck:
    timing: Timing
    bar_length: int
    habit: Habit
    buffers: Collection[PartitionBuffer]

    def believes(self, buffer: PartitionBuffer, newest: int | None) -> bool | None:
        """Whether the time of the first message in the queue is right. None if it is too soon."""
        bar, head = buffer.queue.first_bar, buffer.queue.head
        assert bar is not None
        if newest is None:
            return True if buffer.queue.messages > 1 else None
        reach = self.bar_length + (0 if head.decoded.early else self.timing.longest_gap)
        slip = self.bar_length + self.timing.shortest_slip
        near = bar <= newest + reach
        if near and (bar <= newest + slip or buffer.bar is None or head.decoded.size > 1):
            return True
        crowd = max(self.habit.filled, self.habit.usual_size)
        size, messages = waiting_in(self.buffers, bar)
        if (near and crowd < _SMALLEST_CROWD) or (messages > 2 and 2 * size >= crowd):
            return True
        if head.following is None:
            return None
        if near and buffer.bar is not None:
            return not buffer.bar <= head.following <= bar - slip
        return head.following + reach > bar


def waiting_in(buffers: Collection[PartitionBuffer], bar: int) -> tuple[int, int]:
    """The values and the messages that wait for a bar."""
    parts = [buffer.queue.bars[bar] for buffer in buffers if bar in buffer.queue.bars]
    return sum(part.size for part in parts), sum(part.messages for part in parts)
