"""One partition: how far it is applied, how far it is read, and what lies between."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from ringwatch.feeds.decoding import Decoded

_RECORD_OVERHEAD = 100


@dataclass
class PartitionBuffer:
    topic_id: str
    read: int  # the next offset to fetch
    bar: int | None = None  # its event time: the newest that it has handed on
    time: int | None = None
    queue: deque[Decoded] = field(default_factory=deque)
    queued_bytes: int = 0
    end: int = 0  # where the broker last said that it ends
    confirmed: float = float("-inf")  # when the broker was asked
    heard: float = float("-inf")  # when its newest usable record was first known to be there
    _ends: deque[tuple[int, float]] = field(default_factory=deque)  # those not yet read

    @property
    def applied(self) -> int:
        return self.queue[0].records[0][0] if self.queue else self.read

    def confirm(self, end: int, asked_at: float) -> None:
        if end > max(self.end, self.read):
            self._ends.append((end, asked_at))
        self.end, self.confirmed = end, asked_at

    def add(self, results: Iterable[Decoded], now: float) -> None:
        for decoded in results:
            self.read = decoded.records[-1][0] + 1
            while self._ends and self._ends[0][0] < self.read:
                self._ends.popleft()
            # A backlog is as old as its first sighting, so it waits for a silent partition once.
            decoded.seen = self._ends[0][1] if self._ends else now
            if decoded.batch or decoded.undated:
                self.heard = max(self.heard, decoded.seen)
            self.queue.append(decoded)
            self.queued_bytes += _bytes(decoded)

    def drop_head(self) -> None:
        self.queued_bytes -= _bytes(self.queue.popleft())

    def seek(self, offset: int) -> None:
        self.read = self.end = offset
        self.confirmed = float("-inf")
        self._ends.clear()

    def quiet(self, since: float, wait: float) -> bool:
        """Whether the broker has confirmed that nothing came for this long, and all is read."""
        return self.read >= self.end and self.confirmed >= max(self.heard, since) + wait

    def caught_up(self, since: float) -> bool:
        """Whether everything is read that the broker had by this time."""
        return self.confirmed >= since and self.read >= self.end

    def bars_behind_head(self) -> Iterator[int]:
        """The bar of each usable message after the first one in the queue."""
        messages = (p.batch.bar for p in self.queue if p.batch for _ in p.records)
        return islice(messages, 1, None)


def _bytes(decoded: Decoded) -> int:
    """Roughly: the messages of a run are much alike."""
    return len(decoded.records) * (len(decoded.records[0][2] or b"") + _RECORD_OVERHEAD)
