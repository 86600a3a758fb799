"""Each account's latest portfolio, by event time."""

from array import array

import numpy as np

from ringwatch.bars import DAY, Bars
from ringwatch.feeds.feed import Changes, Feed, Stored, Timing
from ringwatch.feeds.holdings.batch import HoldingsBatch, HoldingsUpdate
from ringwatch.feeds.holdings.portfolio import Portfolio
from ringwatch.feeds.holdings.settings import HoldingsFeedSettings
from ringwatch.feeds.holdings.view import HoldingsView
from ringwatch.feeds.id_index import NEVER, IdIndexes


class HoldingsBook(Feed[HoldingsBatch]):
    timing = Timing(longest_gap=400 * DAY, shortest_slip=200 * DAY, late_data_runs=True)

    def __init__(
        self, settings: HoldingsFeedSettings, bars: Bars, indexes: IdIndexes, stored: Stored = ()
    ) -> None:
        super().__init__(settings, bars, indexes)
        self._stale_after = round(settings.stale_days * DAY)
        self._kept_for = self._stale_after + round(settings.forget_days * DAY)
        self._portfolios = {str(account): Portfolio.unpack(packed) for account, packed in stored}
        last_bars = np.array([held.bar for held in self._portfolios.values()], np.int64)
        codes = np.fromiter(map(indexes.accounts.enrol, self._portfolios), np.intp)
        self.accounts.note(codes, last_bars)
        self._newest = int(last_bars.max()) if len(last_bars) else None
        self._changed: set[str] = set()
        self._in_no_view: set[str] = set()  # portfolios that may be changed in place
        self._view: HoldingsView | None = None

    @property
    def newest(self) -> int | None:
        return self._newest

    def add(self, batch: HoldingsBatch) -> int:
        used = np.flatnonzero([self._update(batch.bar, update) for update in batch.updates])
        if len(used):
            self.accounts.add(batch.accounts, used, batch.bar)
            self._newest = batch.bar if self._newest is None else max(self._newest, batch.bar)
            self._view = None
        return len(used)

    def close(self) -> None:
        horizon = (self._newest or 0) - self._kept_for
        for account in self.accounts.expire(before=horizon):
            del self._portfolios[account]
            self._in_no_view.discard(account)
            self._changed.add(account)
            self._view = None

    def view(self) -> HoldingsView | None:
        if self._view is None and self._newest is not None:
            self._in_no_view = set()
            accounts, portfolios = self.accounts.in_order()[0], self._portfolios.copy()
            self._view = HoldingsView(self._newest, accounts, portfolios, self._stale_after)
        return self._view

    def take_changes(self) -> Changes:
        changed, self._changed = sorted(self._changed), set()
        kept = (account for account in changed if account in self._portfolios)
        return Changes(changed, [(account, self._portfolios[account].pack()) for account in kept])

    def forget_changes(self) -> None:
        self._changed = set()

    def _update(self, bar: int, update: HoldingsUpdate) -> bool:
        time, account, positions, whole = update
        held = before = self._portfolios.get(account)
        if held is None:
            held = Portfolio(bar, NEVER, [], array("d"))
        elif bar > held.bar or account not in self._in_no_view:
            held = held.copy()
        if whole:
            changed = held.replace(time, positions)
        else:
            changed = sum(held.edit(time, *position) for position in positions.items()) > 0
        if changed:
            if before and bar > before.bar:
                held.previous = Portfolio(before.bar, NEVER, before.instruments, before.weights)
                held.bar = bar
                held.forget_edits(bar - self._kept_for)
            self._portfolios[account] = held
            self._in_no_view.add(account)
            self._changed.add(account)
        return changed
