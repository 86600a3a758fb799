"""Merges one feed's partitions by event time. It reads no clock and does no I/O.

A bar closes when every partition has passed it or is quiet. Until then, a partition hands on only
records of that bar or older ones, so the order of fetches cannot change what a run sees.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

from ringwatch.bars import format_short
from ringwatch.feeds.decoding import Decoded
from ringwatch.feeds.feed import Timing
from ringwatch.feeds.steps import BarClosed, PartitionOffset, Progress, Step
from ringwatch.sources.kafka.delivery import Delivery, join_batches
from ringwatch.sources.kafka.partition_buffer import PartitionBuffer

_SMALLEST_CROWD = 10  # values in a bar, beside which a single one stands out
# With no earlier time to go by, one older message is too little to call the first one wrong.
_WITNESSES_AT_START = 3


@dataclass(frozen=True)
class Patience:
    quiet: float  # seconds
    incomplete: float
    complete_share: float


class Watermark:
    def __init__(
        self,
        delivery: Delivery,
        timing: Timing,
        bar_length: int,
        patience: Patience,
        stored: dict[int, PartitionOffset],
        closed: int | None,
    ) -> None:
        self._delivery, self._timing = delivery, timing
        self._bar_length, self._patience = bar_length, patience
        self.buffers = {
            n: PartitionBuffer(p.topic_id, p.offset, p.bar, p.time) for n, p in stored.items()
        }
        self.reachable_since = 0.0  # silence during an outage says nothing about the producers
        self._reported = stored
        known = [closed, *(position.bar for position in stored.values())]
        self._bar = max((bar for bar in known if bar is not None), default=None)
        self._open = self._bar != closed
        self._opened = 0.0  # when the open bar's first record was seen
        # Late records may have come just before a restart.
        self._close_again = timing.late_data_runs and closed is not None
        # Values in the newest bar, and in the one before it.
        self._filled, self._usual = (stored[0].filled, stored[0].usual) if stored else (0, 0)

    @property
    def idle(self) -> bool:
        """Whether `advance` has given all that it can until more records come."""
        unfinished = self._open or self._close_again or self._next_decoded()
        return not unfinished and self._all_heard(self._patience.quiet)

    def ahead(self, buffer: PartitionBuffer) -> bool:
        """Whether the partition is known to have passed the newest bar."""
        return bool(buffer.queue) and self._believes(buffer) is True

    def doubted(self) -> dict[int, Decoded]:
        """Lone messages far ahead, which wait for the next one to tell whether they are right."""
        buffers = self.buffers.items()
        return {
            n: buffer.queue[0] for n, buffer in buffers if buffer.queue and not self.ahead(buffer)
        }

    def release(self, others: Sequence["Watermark"]) -> list[Step]:
        """The records that are ready. The next bar opens once no other feed has an older one."""
        steps = self._release()
        following = self._next_decoded()
        if following and not self._open and self._all_heard(self._patience.quiet):
            bar = _bar_of(following)
            if all(other._has_passed(bar - 1, following.seen) for other in others):
                self._bar, self._open, self._opened = bar, True, following.seen
                self._filled, self._usual = 0, self._filled
                steps += self._release()
        counts = self._filled, self._usual
        offsets = {
            n: PartitionOffset(buffer.applied, buffer.topic_id, buffer.bar, buffer.time, *counts)
            for n, buffer in self.buffers.items()
        }
        topic = self._delivery.topic
        if moved := {(topic, n): at for n, at in offsets.items() if at != self._reported.get(n)}:
            steps.append(Progress(moved))
            self._reported = offsets
        return join_batches(steps)

    @property
    def open_bar(self) -> int | None:
        return self._bar if self._open else None

    def ready_to_close(self, others: Sequence["Watermark"]) -> bool:
        if self._bar is None or not self._may_close():
            return False
        others = [other for other in others if self._open and other.open_bar != self._bar]
        return all(other._has_passed(self._bar, self._opened) for other in others)

    def close(self) -> BarClosed:
        assert self._bar is not None
        self._open = self._close_again = False
        return BarClosed(self._delivery.feed, self._bar)

    def _has_passed(self, bar: int, since: float) -> bool:
        """Whether it has nothing more for this bar. If it is idle, it gets a moment to start."""
        if self._bar is not None and (self._open or self._bar > bar):
            return self._bar > bar
        following = self._next_decoded()
        if following and _bar_of(following) <= bar:
            return False
        by = max(since, self.reachable_since) + self._patience.quiet
        return all(self.ahead(buffer) or buffer.caught_up(by) for buffer in self.buffers.values())

    def _may_close(self) -> bool:
        patience = self._patience
        if self._open:
            complete = self._filled >= patience.complete_share * self._usual
            return self._all_heard(patience.quiet if complete else patience.incomplete)
        return self._close_again and not self._next_decoded() and self._all_heard(patience.quiet)

    def _all_heard(self, wait: float) -> bool:
        """Whether each partition is ahead, or has stayed quiet while the others moved on."""
        buffers = self.buffers.values()
        following = self._next_decoded()
        moved = (
            following.seen if following else max((buffer.heard for buffer in buffers), default=0)
        )
        since = max(moved, self.reachable_since)
        return all(self.ahead(buffer) or buffer.quiet(since, wait) for buffer in buffers)

    def _next_decoded(self) -> Decoded | None:
        """The first records of the next bar."""
        buffers = [buffer for buffer in self.buffers.values() if buffer.queue]
        if not buffers:
            return None
        heads = [buffer.queue[0] for buffer in buffers]
        first = min(heads, key=lambda head: (_bar_of(head), head.seen))
        alike = sum(_bar_of(head) == _bar_of(first) for head in heads)
        borne_out = alike > 1 or 2 * first.size >= self._filled or any(map(self.ahead, buffers))
        return first if borne_out else None

    def _release(self) -> list[Step]:
        steps: list[Step] = []
        for number, buffer in self.buffers.items():
            while buffer.queue:
                decoded = buffer.queue[0]
                if decoded.batch and (self._bar is None or decoded.batch.bar > self._bar):
                    if self._believes(buffer) is not False:
                        break
                    flaw = (
                        f"time {format_short(decoded.time)} is far ahead of the records around it"
                    )
                    decoded = Decoded(decoded.records, flaw=flaw)
                elif decoded.undated:
                    decoded = self._dated(decoded, buffer)
                buffer.drop_head()
                steps += self._delivery.deliver(decoded, number)
                if decoded.batch:
                    self._note(decoded, buffer)
        return steps

    def _believes(self, buffer: PartitionBuffer) -> bool | None:
        """Whether the time of the first message in the queue is right. None if it is too soon."""
        head = buffer.queue[0]
        reach = self._bar_length if head.early else self._timing.longest_gap + self._bar_length
        if self._bar is not None and _bar_of(head) <= self._bar + reach:
            slip = self._timing.shortest_slip + self._bar_length
            stands_out = head.size == 1 and max(self._filled, self._usual) >= _SMALLEST_CROWD
            if not stands_out or buffer.bar is None or _bar_of(head) <= self._bar + slip:
                return True
            following = next(buffer.bars_behind_head(), None)
            return (
                None if following is None else not buffer.bar <= following <= _bar_of(head) - slip
            )
        needed = _WITNESSES_AT_START if buffer.bar is None else 1
        witnesses = list(islice(buffer.bars_behind_head(), needed))
        if any(bar + reach > _bar_of(head) for bar in witnesses):
            return True
        return False if len(witnesses) == needed else None

    def _dated(self, tombstone: Decoded, buffer: PartitionBuffer) -> Decoded:
        """A partition with no time yet, such as a new one, takes that of the feed."""
        buffers = [buffer] if buffer.bar is not None else self.buffers.values()
        stamps = [(e.bar, e.time) for e in buffers if e.bar is not None and e.time is not None]
        if not (stamps and tombstone.undated):
            return tombstone
        return replace(tombstone, batch=tombstone.undated(*max(stamps)))

    def _note(self, decoded: Decoded, buffer: PartitionBuffer) -> None:
        bar = _bar_of(decoded)
        buffer.bar = bar if buffer.bar is None else max(bar, buffer.bar)
        time = decoded.time
        buffer.time = time if buffer.time is None else max(time, buffer.time)
        self._filled += decoded.size * (bar == self._bar)
        self._close_again = self._timing.late_data_runs


def advance(watermarks: Sequence[Watermark]) -> list[Step]:
    """The steps that are ready in any feed, up to the next closing of a bar."""
    others = {each: [other for other in watermarks if other is not each] for each in watermarks}
    steps = [step for each in watermarks for step in each.release(others[each])]
    ready = [each for each in watermarks if each.ready_to_close(others[each])]
    # Feeds close a bar together, so that a backlog gives the runs that a replay does.
    unfinished = {each.open_bar for each in watermarks if each not in ready} - {None}
    return [*steps, *(each.close() for each in ready if each.open_bar not in unfinished)]


def _bar_of(decoded: Decoded) -> int:
    assert decoded.batch, "only records with a batch wait at the head of a queue"
    return decoded.batch.bar
