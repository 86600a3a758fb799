"""One partition: how far it is applied, how far it is read, and what lies between."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from operator import itemgetter

import numpy as np

from ringwatch.feeds.decoding import Decoded
from ringwatch.feeds.steps import PartitionOffset
from ringwatch.sources.kafka.bar_queue import BarQueue, bytes_of

_NEVER = float("-inf")


@dataclass
class PartitionBuffer:
    topic_id: str
    read: int  # the next offset to fetch
    bar: int | None = None  # its event time: the newest that it has handed on
    time: int | None = None
    # Before a restart, the records below this offset had been applied, up to this bar.
    resumed_horizon: int = 0
    resumed_bar: int | None = None
    queue: BarQueue = field(default_factory=BarQueue)
    end: int = 0  # where the broker last said that it ends
    _arrivals: deque[Decoded] = field(default_factory=deque)  # read, but not yet in the queue
    _arrived_bytes: int = 0
    _confirmed: float = _NEVER  # when the broker was asked
    _covered: float = _NEVER
    _ends: deque[tuple[int, float]] = field(default_factory=deque)  # those not yet read

    @property
    def queued_bytes(self) -> int:
        return self.queue.bytes + self._arrived_bytes

    @property
    def horizon(self) -> int:
        """Records below this offset are applied, unless they are of a bar that has not opened."""
        return max(self._admitted, self.resumed_horizon)

    @property
    def applied(self) -> int:
        first = self.queue.first_offset
        return self._admitted if first is None else first

    @property
    def offset(self) -> PartitionOffset:
        return PartitionOffset(self.applied, self.topic_id, self.bar, self.time, self.horizon)

    def confirm(self, end: int, asked_at: float) -> None:
        if self.read >= self.end:
            self._covered = self._confirmed
        if end > max(self.end, self.read):
            self._ends.append((end, asked_at))
        self.end, self._confirmed = end, asked_at

    def add(self, results: Iterable[Decoded], now: float) -> None:
        for decoded in results:
            self.read = decoded.records[-1][0] + 1
            while self._ends and self._ends[0][0] < self.read:
                self._covered = max(self._covered, self._ends.popleft()[1])
            # A backlog is as old as its first sighting, so it waits for a silent partition once.
            decoded.seen = self._ends[0][1] if self._ends else now
            self._arrivals.append(decoded)
            self._arrived_bytes += bytes_of(decoded)

    def admit(self, limit: int | None = None) -> None:
        """Sort what has been read into the queue, or only what lies below an offset."""
        while self._arrivals and (limit is None or self._admitted < limit):
            again = self._admitted < self.resumed_horizon
            decoded = self._next_arrival(self.resumed_horizon if again else limit)
            batch, bar = decoded.batch, self.resumed_bar
            applied = again and (not batch or (bar is not None and batch.bar <= bar))
            self.queue.add(decoded, applied=applied)

    def seek(self, offset: int) -> None:
        if offset <= self.read:  # other records will take these offsets
            self.resumed_horizon = 0
        self.read = self.end = offset
        self._confirmed = self._covered = _NEVER
        self._ends.clear()

    def caught_up(self, since: float) -> bool:
        """Whether everything is read that the broker had by this time."""
        return (self._confirmed if self.read >= self.end else self._covered) >= since

    @property
    def _admitted(self) -> int:
        return self._arrivals[0].records[0][0] if self._arrivals else self.read

    def _next_arrival(self, limit: int | None) -> Decoded:
        """A run of messages is cut at the limit. Each of its messages holds one item."""
        decoded = self._arrivals.popleft()
        self._arrived_bytes -= bytes_of(decoded)
        records, batch = decoded.records, decoded.batch
        if limit is None or records[-1][0] < limit or not batch:
            return decoded
        count = bisect_left(records, limit, key=itemgetter(0))
        below = np.arange(batch.size) < count
        rest = replace(decoded, records=records[count:], batch=batch.keep(~below))
        self._arrivals.appendleft(rest)
        self._arrived_bytes += bytes_of(rest)
        return replace(decoded, records=records[:count], batch=batch.keep(below))
