"""Merges one feed's partitions by event time. It reads no clock and does no I/O.

Partitions are read ahead and sorted by bar, and hand on only records of the open bar or older ones.
So neither the order of a backlog nor that of fetches can change what a run sees.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import msgspec

from ringwatch.bars import format_short
from ringwatch.feeds.decoding import Decoded, oldest
from ringwatch.feeds.feed import Timing
from ringwatch.feeds.steps import BarClosed, PartitionOffset, Progress, Step
from ringwatch.sources.kafka.delivery import Delivery
from ringwatch.sources.kafka.habit import BarProfile, Habit, Patience
from ringwatch.sources.kafka.partition_buffer import PartitionBuffer
from ringwatch.sources.kafka.wrong_times import TimeCheck, waiting_in

# For all of a feed's partitions. A backlog that proves to be out of order gets the larger room.
_READ_AHEAD_BYTES = 48 * 2**20
_SORTING_BYTES = 512 * 2**20
_BACKFILL_BARS = 10
_BACKFILL_PAUSE = 60  # seconds
_Memory = tuple[list[BarProfile], list[tuple[int, int]]]


class NextBar(NamedTuple):
    bar: int
    seen: float  # when its first record came
    heard: float  # and its last


class Watermark:
    def __init__(
        self,
        delivery: Delivery,
        timing: Timing,
        bar_length: int,
        patience: Patience,
        stored: Mapping[int, PartitionOffset],
        closed: int | None,
        memory: str = "",
    ) -> None:
        self.feed, self._delivery, self._timing = delivery.feed, delivery, timing
        self._bar_length, self._patience = bar_length, patience
        known = [closed, *(position.bar for position in stored.values())]
        self.bar = max((bar for bar in known if bar is not None), default=None)
        self.closed = closed
        self.buffers = {
            n: PartitionBuffer(p.topic_id, p.offset, p.bar, p.time, p.horizon, self.bar)
            for n, p in stored.items()
        }
        # The wrong times are those rejected since the last cut, by partition and offset.
        profiles, self.wrong_times = msgspec.json.decode(memory or "[[], []]", type=_Memory)
        self.habit = Habit(timing, bar_length, patience, profiles)
        self._times = TimeCheck(timing, bar_length, self.habit, self.buffers.values())
        self.reachable_since = 0.0  # silence during an outage says nothing about the producers
        self.wall_clock = 0  # in epoch milliseconds
        self.opened = 0.0  # when the open bar's first record was seen
        self.limits: Mapping[int, int] | None = None  # offsets at which to stop, by partition
        self.next_bar: NextBar | None = None  # the earliest that waits, unless it is in doubt
        self._heard = 0.0  # when any usable record last was
        self._reported = stored
        self._settled_at: object = None
        self._released: list[tuple[float, int, int, int, int]] = []
        # Late records may have come just before a restart.
        self._close_again = timing.late_data_runs and closed is not None

    @property
    def open_bar(self) -> int | None:
        return None if self.bar == self.closed else self.bar

    @property
    def idle(self) -> bool:
        """Whether it has given all that it can until more records come."""
        unfinished = self.open_bar is not None or self._close_again or self.next_bar
        return not unfinished and self.silent_since(self._heard)

    def ahead(self, buffer: PartitionBuffer) -> bool:
        """Whether the partition has been read as far ahead as there is room for."""
        queue = buffer.queue
        room = (_SORTING_BYTES if queue.unordered else _READ_AHEAD_BYTES) // len(self.buffers)
        needed = buffer.resumed_horizon
        if self.limits is not None:
            limits = (at for n, at in self.limits.items() if self.buffers.get(n) is buffer)
            return buffer.read >= max(needed, next(limits, 0))
        return queue.bytes > room and queue.messages > 1 and buffer.horizon == buffer.read >= needed

    def silent_since(self, heard: float, wait: float | None = None) -> bool:
        """Whether all is read that came until this long after. By default, the short wait."""
        wait = self._patience.quiet if wait is None else wait
        return self._read_up_to(max(heard, self.reachable_since) + wait)

    def doubted(self) -> dict[int, Decoded]:
        """Lone messages far ahead, which wait for the next one to tell whether they are right."""
        waiting = ((n, buffer) for n, buffer in self.buffers.items() if buffer.queue.bars)
        return {
            n: b.queue.head.decoded for n, b in waiting if not self._times.believes(b, self.bar)
        }

    def ready_to_open(self) -> NextBar | None:
        if self.open_bar is not None or not (following := self.next_bar):
            return None
        # Several bars at once are a backfill, whose earlier bars may be yet to come.
        waiting = max(len(buffer.queue.bars) for buffer in self.buffers.values())
        heard = following.heard if waiting > 1 else following.seen
        wait = self._backfill_wait(following) if waiting >= _BACKFILL_BARS else None
        return following if self.silent_since(heard, wait) else None

    def open(self, bar: int, seen: float) -> None:
        self.bar, self.opened = bar, seen
        self.habit.open(bar, self.wall_clock)

    def ready_to_close(self) -> bool:
        following = self.next_bar
        if self.open_bar is None:
            return self._close_again and not following and self.silent_since(self._heard)
        if following and not self.silent_since(following.seen):
            return False
        wait = self._wait_for_stragglers() if following else self.habit.wait(self.wall_clock)
        # Other feeds wait for this bar, so an endless trickle must not keep it open.
        overdue = self.silent_since(self.opened, self._bar_length / 1000 + wait)
        return overdue or self.silent_since(self.habit.heard, wait)

    def close(self) -> BarClosed:
        assert self.bar is not None
        self.closed, self._close_again = self.bar, False
        return BarClosed(self.feed, self.bar)

    def release(self, wrong_times: Iterable[tuple[int, int]] = ()) -> list[Step]:
        """The records that are ready, and their progress. A repeated cut names its wrong times."""
        for number, buffer in self.buffers.items():
            buffer.admit(None if self.limits is None else self.limits.get(number, 0))
        steps = [step for wrong in wrong_times for step in self._reject(*wrong)]
        position = self.bar, [(b.topic_id, b.read, b.horizon) for b in self.buffers.values()]
        if position == self._settled_at and not steps:
            return []
        # Only a time that is still to be judged can change the answer while this stays the same.
        self._settled_at = position if self.limits is None else None
        steps += self._take(self.buffers)
        self._learn()
        while self.limits is None and (wrong := self._wrong_time()):
            self.wrong_times.append(wrong)
            steps += self._reject(*wrong) + self._take([wrong[0]])
            self._learn()
        self.next_bar = self._find_next_bar()
        offsets = {number: buffer.offset for number, buffer in self.buffers.items()}
        topic = self._delivery.topic
        moved = {(topic, n): at for n, at in offsets.items() if at != self._reported.get(n)}
        if moved or steps:
            steps.append(Progress(moved, self.memory()))
            self._reported = offsets
        return steps

    def memory(self) -> dict[str, str]:
        return {self.feed: msgspec.json.encode((self.habit.profiles, self.wrong_times)).decode()}

    def _find_next_bar(self) -> NextBar | None:
        buffers = [buffer for buffer in self.buffers.values() if buffer.queue.bars]
        firsts = [bar for buffer in buffers if (bar := buffer.queue.first_bar) is not None]
        if not firsts:
            return None
        bar = min(firsts)
        parts = [buffer.queue.bars[bar] for buffer in buffers if bar in buffer.queue.bars]
        borne_out = len(parts) > 1 or 2 * parts[0].size >= self.habit.filled
        if not (borne_out or any(self._times.believes(buffer, self.bar) for buffer in buffers)):
            return None
        seen = min(part.entries[0].decoded.seen for part in parts)
        return NextBar(bar, seen, max(part.heard for part in parts))

    def _read_up_to(self, time: float) -> bool:
        return all(b.caught_up(time) or self.ahead(b) for b in self.buffers.values())

    def _backfill_wait(self, first: NextBar) -> float:
        """A sender that has been slow over its first bar, or has sent one account, is not done."""
        accounts: set[str] = set()
        for account in chain.from_iterable(b.queue.accounts() for b in self.buffers.values()):
            accounts.add(account)
            if len(accounts) > 1:
                break
        pause = _BACKFILL_PAUSE if len(accounts) == 1 else 2 * (first.heard - first.seen)
        return max(self._patience.quiet, min(pause, _BACKFILL_PAUSE, self._patience.incomplete))

    def _wait_for_stragglers(self) -> float:
        """A later bar has begun. If it is short too, a part of the feed is running behind."""
        habit, patience, buffers = self.habit, self._patience, self.buffers.values()
        if self._timing.late_data_runs or not (
            self._timing.regular and habit.is_short(habit.filled)
        ):
            return patience.quiet
        bars = (bar for buffer in buffers for bar in buffer.queue.bars)
        if not all(habit.is_short(waiting_in(buffers, bar)[0]) for bar in bars):
            return patience.quiet
        passed = all(buffer.queue.bars or buffer.bar is None for buffer in buffers)
        return max(patience.quiet if passed else patience.incomplete, habit.usual_wait())

    def _take(self, numbers: Iterable[int]) -> list[Step]:
        taken = []
        for number in numbers:
            buffer = self.buffers[number]
            for decoded in buffer.queue.take(self.bar):
                decoded = self._dated(decoded, buffer) if decoded.undated else decoded
                taken.append((decoded, number))
                self._note(decoded, buffer)
        return self._delivery.deliver_all(taken)

    def _wrong_time(self) -> tuple[int, int] | None:
        """A time is judged when its bar is next, and all is read that could bear it out."""
        firsts = {n: bar for n, b in self.buffers.items() if (bar := b.queue.first_bar) is not None}
        earliest = min(firsts.values(), default=None)
        for number, bar in firsts.items():
            buffer = self.buffers[number]
            if bar == earliest and self._times.believes(buffer, self.bar) is False:
                head, self._settled_at = buffer.queue.head, None
                return (number, head.offset) if self._read_up_to(head.decoded.seen) else None
        return None

    def _reject(self, number: int, offset: int) -> list[Step]:
        if (wrong := self.buffers[number].queue.remove(offset)) is None:
            return []
        flaw = f"time {format_short(wrong.time)} is far ahead of the records around it"
        return self._delivery.deliver(Decoded(wrong.records, flaw=flaw), number)

    def _learn(self) -> None:
        """In order of arrival, or one partition's pauses would pass for the feed's."""
        for seen, bar, size, first, last in sorted(self._released):
            late = bar != self.open_bar
            self.habit.note(bar, size, (first, last), seen, self.reachable_since, late=late)
        self._released.clear()

    def _dated(self, tombstone: Decoded, buffer: PartitionBuffer) -> Decoded:
        """A partition with no time yet, such as a new one, takes that of the feed."""
        buffers = [buffer] if buffer.bar is not None else self.buffers.values()
        stamps = [(e.bar, e.time) for e in buffers if e.bar is not None and e.time is not None]
        if not (stamps and tombstone.undated):
            return tombstone
        return replace(tombstone, batch=tombstone.undated(*max(stamps)))

    def _note(self, decoded: Decoded, buffer: PartitionBuffer) -> None:
        if not (batch := decoded.batch):
            return
        buffer.bar = batch.bar if buffer.bar is None else max(batch.bar, buffer.bar)
        time = decoded.time
        buffer.time = time if buffer.time is None else max(time, buffer.time)
        # History that is sent again was not missed by any run, and says nothing of a bar's size.
        size = batch.size - (self._delivery.repeats(batch) if batch.bar != self.open_bar else 0)
        if size:
            self._released.append((decoded.seen, batch.bar, size, oldest(batch), time))
        self._heard = max(self._heard, decoded.seen)
        self._close_again = self._timing.late_data_runs
