"""The most recent bars of returns, for accounts that come and go."""

from collections import defaultdict

from ringwatch.bars import DAY, Bars
from ringwatch.feeds.feed import Changes, Feed, Key, Stored, Timing
from ringwatch.feeds.id_index import IdIndexes
from ringwatch.feeds.returns.bar_values import BarValues, Entries
from ringwatch.feeds.returns.batch import ReturnBatch
from ringwatch.feeds.returns.matrix import BarReturns, MatrixBuilder
from ringwatch.feeds.returns.restatement import restated
from ringwatch.feeds.returns.settings import ReturnsFeedSettings
from ringwatch.feeds.returns.view import ReturnsView


class ReturnsWindow(Feed[ReturnBatch]):
    timing = Timing(longest_gap=35 * DAY, shortest_slip=7 * DAY)

    def __init__(
        self, settings: ReturnsFeedSettings, bars: Bars, indexes: IdIndexes, stored: Stored = ()
    ) -> None:
        super().__init__(settings, bars, indexes)
        self._history, self._calendar = settings.history, bars
        parts = defaultdict(list)
        for key, packed in stored:
            parts[int(key)].append(Entries.unpack(packed))
        self._bars = {bar: BarValues(entries) for bar, entries in parts.items()}
        for bar, values in self._bars.items():
            self.accounts.note(values.compounded()[0], bar)
        self._changed: set[int] = set()
        self._dropped: list[Key] = []
        self._view: ReturnsView | None = None
        self._viewed: dict[int, BarReturns] = {}
        self._matrices = MatrixBuilder()
        self._unviewed = set(self._bars)  # changed since the last view

    @property
    def newest(self) -> int | None:
        return max(self._bars, default=None)

    def add(self, batch: ReturnBatch) -> int:
        bar = batch.bar
        if not batch.size or self._outdated(bar):
            return 0
        rows = self.accounts.add(batch.accounts, batch.codes, bar)
        entries = Entries.of(rows, batch.times - bar, batch.values)
        if bar not in self._bars:
            self._bars[bar] = BarValues()
        elif self.closed is not None and bar <= self.closed:
            for voided in restated(entries, bar, self._bars, self._calendar):
                self._bars[bar].add(voided)
        self._bars[bar].add(entries)
        self._changed.add(bar)
        self._unviewed.add(bar)
        self._view = None
        return batch.size

    def repeats(self, batch: ReturnBatch) -> int:
        if (known := self._bars.get(batch.bar)) is None:
            return batch.size * self._outdated(batch.bar)
        rows = self.accounts.find(batch.accounts, batch.codes)
        return known.count_covered(rows, batch.times - batch.bar)

    def close(self) -> None:
        if expired := sorted(self._bars)[: -self._history]:
            for bar in expired:
                del self._bars[bar]
                self._viewed.pop(bar, None)
            self._unviewed.difference_update(expired)
            self._changed.difference_update(expired)
            self._dropped += expired
            self.accounts.expire(before=expired[-1] + 1)
            self._view = None

    def view(self) -> ReturnsView | None:
        if self._view is None and self._bars:
            self._viewed |= {bar: self._bars[bar].compounded() for bar in sorted(self._unviewed)}
            if (order := sorted(self._viewed)) != list(self._viewed):
                self._viewed = {bar: self._viewed[bar] for bar in order}
            self._unviewed = set()
            self._view = ReturnsView(*self.accounts.in_order(), self._viewed.copy(), self._matrices)
        return self._view

    def take_changes(self) -> Changes:
        cleared, added = self._dropped, list[tuple[Key, bytes]]()
        for bar in sorted(self._changed):
            entries, replaces = self._bars[bar].take_unsaved()
            added.append((bar, entries.pack()))
            cleared += [bar] * replaces
        self._changed, self._dropped = set(), []
        return Changes(cleared, added)

    def forget_changes(self) -> None:
        for bar in self._changed:
            self._bars[bar].forget_unsaved()
        self._changed, self._dropped = set(), []

    def _outdated(self, bar: int) -> bool:
        full = bar not in self._bars and len(self._bars) >= self._history
        return full and bar < min(self._bars)
