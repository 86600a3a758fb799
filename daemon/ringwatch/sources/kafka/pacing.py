"""Merges one feed's partitions by event time. It reads no clock and does no I/O.

A bar closes when every partition has passed it or is quiet. Until then, a partition hands on only
records of that bar or older ones, so the order of fetches cannot change what a run sees.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice

from ringwatch.bars import DAY, format_short
from ringwatch.feeds.holdings.batch import HoldingsBatch, HoldingsUpdate
from ringwatch.feeds.steps import BarClosed, Feed, PartitionOffset, Progress, Step
from ringwatch.sources.kafka.lane import Lane
from ringwatch.sources.kafka.parcel import Parcel

# Longer than any holiday, or than the wait for a yearly report.
_LONGEST_GAP: dict[Feed, int] = {"returns": 35 * DAY, "holdings": 400 * DAY}
# A single value this far ahead is a slip too, if its partition then carries on where it was.
_SHORTEST_SLIP: dict[Feed, int] = {"returns": 7 * DAY, "holdings": 200 * DAY}
_SMALLEST_CROWD = 10  # values in a bar, beside which a single one stands out
# With no earlier time to go by, one older message is too little to call the first one wrong.
_WITNESSES_AT_START = 3


@dataclass(frozen=True)
class Patience:
    quiet: float  # seconds
    incomplete: float
    complete_share: float


class Pacer:
    def __init__(
        self,
        feed: Feed,
        topic: str,
        bar_length: int,
        patience: Patience,
        deliver: Callable[[Parcel, int], list[Step]],
        stored: dict[int, PartitionOffset],
        closed: int | None,
    ) -> None:
        self._feed, self._topic, self._bar_length = feed, topic, bar_length
        self._patience, self._deliver = patience, deliver
        self.lanes = {n: Lane(p.topic_id, p.offset, p.bar, p.time) for n, p in stored.items()}
        self.reachable_since = 0.0  # silence during an outage says nothing about the producers
        self._reported = stored
        known = [closed, *(position.bar for position in stored.values())]
        self._bar = max((bar for bar in known if bar is not None), default=None)
        self._open = self._bar != closed
        # Late holdings may have come just before a restart.
        self._close_again = feed == "holdings" and closed is not None
        # Values in the newest bar, and in the one before it.
        self._filled, self._usual = (stored[0].filled, stored[0].usual) if stored else (0, 0)

    @property
    def idle(self) -> bool:
        """Whether `advance` has given all that it can until more records come."""
        unfinished = self._open or self._close_again or self._next_parcel()
        return not unfinished and self._all_heard(self._patience.quiet)

    def ahead(self, lane: Lane) -> bool:
        """Whether the partition is known to have passed the newest bar."""
        return bool(lane.queue) and self._believes(lane) is True

    def doubted(self) -> dict[int, Parcel]:
        """Lone messages far ahead, which wait for the next one to tell whether they are right."""
        lanes = self.lanes.items()
        return {n: lane.queue[0] for n, lane in lanes if lane.queue and not self.ahead(lane)}

    def advance(self) -> list[Step]:
        """The steps that are ready, up to the next closing of a bar."""
        steps = self._release()
        following = self._next_parcel()
        if following and not self._open and self._all_heard(self._patience.quiet):
            self._bar, self._open = _bar_of(following), True
            self._filled, self._usual = 0, self._filled
            steps += self._release()
        positions = {
            n: PartitionOffset(
                lane.applied, lane.topic_id, lane.bar, lane.time, self._filled, self._usual
            )
            for n, lane in self.lanes.items()
        }
        if moved := {n: p for n, p in positions.items() if p != self._reported.get(n)}:
            steps.append(Progress({(self._topic, n): position for n, position in moved.items()}))
            self._reported = positions
        if self._bar is not None and self._may_close():
            self._open = self._close_again = False
            steps.append(BarClosed(self._feed, self._bar))
        return steps

    def _may_close(self) -> bool:
        patience = self._patience
        if self._open:
            complete = self._filled >= patience.complete_share * self._usual
            return self._all_heard(patience.quiet if complete else patience.incomplete)
        return self._close_again and not self._next_parcel() and self._all_heard(patience.quiet)

    def _all_heard(self, wait: float) -> bool:
        """Whether each partition is ahead, or has stayed quiet while the others moved on."""
        lanes = self.lanes.values()
        following = self._next_parcel()
        moved = following.seen if following else max((lane.heard for lane in lanes), default=0)
        since = max(moved, self.reachable_since)
        return all(self.ahead(lane) or lane.quiet(since, wait) for lane in lanes)

    def _next_parcel(self) -> Parcel | None:
        """The first parcel of the next bar."""
        lanes = [lane for lane in self.lanes.values() if lane.queue]
        if not lanes:
            return None
        heads = [lane.queue[0] for lane in lanes]
        first = min(heads, key=lambda head: (_bar_of(head), head.seen))
        alike = sum(_bar_of(head) == _bar_of(first) for head in heads)
        borne_out = alike > 1 or 2 * first.size >= self._filled or any(map(self.ahead, lanes))
        return first if borne_out else None

    def _release(self) -> list[Step]:
        steps: list[Step] = []
        for number, lane in self.lanes.items():
            while lane.queue:
                parcel = lane.queue[0]
                if parcel.batch and (self._bar is None or parcel.batch.bar > self._bar):
                    if self._believes(lane) is not False:
                        break
                    flaw = f"time {format_short(parcel.time)} is far ahead of the records around it"
                    parcel = Parcel(parcel.records, flaw=flaw)
                elif parcel.closes:
                    parcel = self._dated(parcel, lane)
                lane.drop_head()
                steps += self._deliver(parcel, number)
                if parcel.batch:
                    self._note(parcel, lane)
        return steps

    def _believes(self, lane: Lane) -> bool | None:
        """Whether the time of the first parcel in the queue is right. None if it is too soon."""
        head = lane.queue[0]
        reach = self._bar_length if head.early else _LONGEST_GAP[self._feed] + self._bar_length
        if self._bar is not None and _bar_of(head) <= self._bar + reach:
            slip = _SHORTEST_SLIP[self._feed] + self._bar_length
            stands_out = head.size == 1 and max(self._filled, self._usual) >= _SMALLEST_CROWD
            if not stands_out or lane.bar is None or _bar_of(head) <= self._bar + slip:
                return True
            following = next(lane.bars_behind_head(), None)
            return None if following is None else not lane.bar <= following <= _bar_of(head) - slip
        needed = _WITNESSES_AT_START if lane.bar is None else 1
        witnesses = list(islice(lane.bars_behind_head(), needed))
        if any(bar + reach > _bar_of(head) for bar in witnesses):
            return True
        return False if len(witnesses) == needed else None

    def _dated(self, tombstone: Parcel, lane: Lane) -> Parcel:
        """A partition with no time yet, such as a new one, takes that of the feed."""
        lanes = [lane] if lane.bar is not None else self.lanes.values()
        stamps = [(e.bar, e.time) for e in lanes if e.bar is not None and e.time is not None]
        if not stamps:
            return tombstone
        bar, time = max(stamps)
        batch = HoldingsBatch(bar, [HoldingsUpdate(time, tombstone.closes, {}, whole=True)])
        return replace(tombstone, batch=batch, time=time)

    def _note(self, parcel: Parcel, lane: Lane) -> None:
        bar = _bar_of(parcel)
        lane.bar = bar if lane.bar is None else max(bar, lane.bar)
        lane.time = parcel.time if lane.time is None else max(parcel.time, lane.time)
        self._filled += parcel.size * (bar == self._bar)
        self._close_again = self._feed == "holdings"


def _bar_of(parcel: Parcel) -> int:
    assert parcel.batch, "only a parcel with a batch waits at the head of a queue"
    return parcel.batch.bar
