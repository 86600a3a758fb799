"""One partition's unapplied records, sorted by bar, so that a backlog may come in any order."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from heapq import heappop, heappush

import numpy as np

from ringwatch.feeds.decoding import Decoded
from ringwatch.feeds.returns.batch import ReturnBatch
from ringwatch.feeds.trades.batch import TradeBatch

_BYTES_PER_RECORD = 250
_BYTES_PER_VALUE = 20
_BYTES_PER_ENTRY = 800
_JOINED_AT_ONCE = 16


@dataclass(slots=True, eq=False)
class Entry:
    decoded: Decoded
    following: int | None = None  # the bar of the partition's next usable message
    taken: bool = False

    @property
    def offset(self) -> int:
        return self.decoded.records[0][0]


@dataclass(slots=True)
class WaitingBar:
    entries: deque[Entry] = field(default_factory=deque)
    size: int = 0
    messages: int = 0
    heard: float = float("-inf")  # when its newest record was first known to be in Kafka


class BarQueue:
    def __init__(self) -> None:
        self.bars: dict[int, WaitingBar] = {}
        self.bytes = self.messages = 0
        self._bar_heap: list[int] = []
        self._by_offset: deque[Entry] = deque()
        self._barless: deque[Entry] = deque()  # rejects
        self._tombstones: deque[Entry] = deque()
        self._last: Entry | None = None
        # Since the queue was last empty.
        self._newest: int | None = None
        self._added = self._out_of_order = 0
        self._bar_of_trade: dict[tuple[str, str], int] | None = None  # kept only once it is needed

    @property
    def first_bar(self) -> int | None:
        return self._bar_heap[0] if self._bar_heap else None

    @property
    def head(self) -> Entry:
        return self.bars[self._bar_heap[0]].entries[0]

    @property
    def first_offset(self) -> int | None:
        while self._by_offset and self._by_offset[0].taken:
            self._by_offset.popleft()
        offsets = [entries[0].offset for entries in (self._by_offset, self._tombstones) if entries]
        return min(offsets) if offsets else None

    @property
    def unordered(self) -> bool:
        """Whether more than the odd message has come after one of a later bar."""
        return 10 * self._out_of_order > self._added

    def accounts(self) -> Iterator[str]:
        """One for each item that waits."""
        for waiting in self.bars.values():
            for batch in (entry.decoded.batch for entry in waiting.entries):
                yield from map(batch.accounts.__getitem__, batch.codes) if batch else ()

    def add(self, decoded: Decoded, *, applied: bool = False) -> None:
        """One that was `applied` before a restart still bears on its neighbours."""
        entry = Entry(decoded)
        if not decoded.batch:
            if decoded.undated or not applied:
                (self._tombstones if decoded.undated else self._barless).append(entry)
            return
        bar, count = decoded.batch.bar, len(decoded.records)
        if self._last and self._last.following is None:
            self._last.following = bar
        self._last, entry.following = entry, bar if count > 1 else None
        if not self.bars:
            self._newest, self._added, self._out_of_order, self._bar_of_trade = None, 0, 0, None
        out_of_order = self._newest is not None and bar < self._newest
        self._newest = self._newest if out_of_order else bar
        self._added += count
        self._out_of_order += count * out_of_order
        if out_of_order and isinstance(decoded.batch, TradeBatch) and decoded.batch.ids:
            self._repeat_corrections(decoded, decoded.batch)
        if not applied:
            self._file(entry, bar)
            if out_of_order and isinstance(decoded.batch, ReturnBatch):
                self._join_tail(self.bars[bar].entries)

    def take(self, bar: int | None) -> list[Decoded]:
        """The records up to this bar, in the partition's order."""
        due = self._bar_heap and bar is not None and self._bar_heap[0] <= bar
        if not (due or self._barless or self._tombstones):
            return []
        taken, self._barless = list(self._barless), deque()
        while self._bar_heap and bar is not None and self._bar_heap[0] <= bar:
            taken += map(self._unfile, self.bars.pop(heappop(self._bar_heap)).entries)
        # A tombstone has no time, so it follows everything that was sent before it.
        while self._tombstones and self._tombstones[0].offset == self.first_offset:
            taken.append(self._tombstones.popleft())
        if len(taken) > 1:
            taken.sort(key=lambda entry: entry.offset)
        return [entry.decoded for entry in taken]

    def remove(self, offset: int) -> Decoded | None:
        """Take out a message that is alone in its entry."""
        for bar, waiting in self.bars.items():
            if entry := next((e for e in waiting.entries if e.offset == offset), None):
                waiting.entries.remove(entry)
                waiting.size -= entry.decoded.size
                waiting.messages -= 1
                if not waiting.entries:
                    del self.bars[bar]
                    self._bar_heap = sorted(self.bars)
                return self._unfile(entry).decoded
        return None

    def _file(self, entry: Entry, bar: int) -> None:
        if (waiting := self.bars.get(bar)) is None:
            waiting = self.bars[bar] = WaitingBar()
            heappush(self._bar_heap, bar)
        decoded = entry.decoded
        waiting.entries.append(entry)
        waiting.size += decoded.size
        waiting.messages += len(decoded.records)
        waiting.heard = max(waiting.heard, decoded.seen)
        self._by_offset.append(entry)
        self.bytes += bytes_of(decoded)
        self.messages += len(decoded.records)
        if self._bar_of_trade is not None:
            for _, key in _trade_keys(decoded):
                self._bar_of_trade[key] = max(bar, self._bar_of_trade.get(key, bar))

    def _unfile(self, entry: Entry) -> Entry:
        entry.taken = True
        self.bytes -= bytes_of(entry.decoded)
        self.messages -= len(entry.decoded.records)
        if self._bar_of_trade:
            first = self.first_bar
            for _, key in _trade_keys(entry.decoded):
                if first is None or self._bar_of_trade.get(key, first) < first:
                    self._bar_of_trade.pop(key, None)
        return entry

    def _join_tail(self, entries: deque[Entry]) -> None:
        """Sent account by account, each value has a batch of its own, which is mostly overhead."""
        if len(entries) <= _JOINED_AT_ONCE or len(entries[-_JOINED_AT_ONCE].decoded.records) > 1:
            return
        tail = [entries[-number] for number in range(_JOINED_AT_ONCE, 0, -1)]
        parts = [entry.decoded for entry in tail]
        batches = [p.batch for p in parts if p.batch and p.size == len(p.records) and not p.flaw]
        if len(batches) < len(parts) or len({id(batch.accounts) for batch in batches}) > 1:
            return
        records = [record for part in parts for record in part.records]
        joined = Decoded(records, batches[0].join(batches)[0], seen=parts[0].seen)
        self.bytes += bytes_of(joined) - sum(map(bytes_of, parts))
        for entry in tail:
            entry.decoded, entry.taken = joined, entry is not tail[0]
            entries.pop()
        entries.append(tail[0])

    def _repeat_corrections(self, decoded: Decoded, batch: TradeBatch) -> None:
        """A correction that dates a trade earlier must still come after the trade itself."""
        if self._bar_of_trade is None:
            self._bar_of_trade = {
                key: bar
                for bar in sorted(self.bars)
                for entry in self.bars[bar].entries
                for _, key in _trade_keys(entry.decoded)
            }
        due = np.full(batch.size, batch.bar)
        for item, key in _trade_keys(decoded):
            due[item] = self._bar_of_trade.get(key, batch.bar)
        for bar in np.unique(due[due > batch.bar]).tolist():
            again = Decoded(decoded.records[:1], batch.keep(due == bar), seen=decoded.seen)
            self._file(Entry(again, batch.bar), bar)


def bytes_of(decoded: Decoded) -> int:
    """Roughly: the messages of a run are much alike."""
    records = decoded.records
    raw = len(records) * (len(records[0][2] or b"") + _BYTES_PER_RECORD)
    return raw + decoded.size * _BYTES_PER_VALUE + _BYTES_PER_ENTRY


def _trade_keys(decoded: Decoded) -> Iterator[tuple[int, tuple[str, str]]]:
    batch = decoded.batch
    if isinstance(batch, TradeBatch):
        for item, name in enumerate(batch.ids or ()):
            if name is not None:
                yield item, (batch.accounts[batch.codes[item]], name)
