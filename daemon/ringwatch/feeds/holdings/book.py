"""Each account's latest portfolio, by event time."""

from itertools import pairwise

import numpy as np

from ringwatch.bars import DAY, Bars
from ringwatch.feeds.feed import Changes, Feed, Key, Stored, Timing
from ringwatch.feeds.holdings import history
from ringwatch.feeds.holdings.batch import HoldingsBatch, HoldingsUpdate
from ringwatch.feeds.holdings.evidence import Evidence
from ringwatch.feeds.holdings.inference import InferredTrades
from ringwatch.feeds.holdings.portfolio import Portfolio
from ringwatch.feeds.holdings.rhythm import Rhythm
from ringwatch.feeds.holdings.settings import HoldingsFeedSettings
from ringwatch.feeds.holdings.view import HoldingsView
from ringwatch.feeds.id_index import IdIndexes

_STALE_DAYS = 130
_RHYTHM = ""  # the store's keys are this, accounts, and the bars of inferred trades


class HoldingsBook(Feed[HoldingsBatch]):
    timing = Timing(longest_gap=400 * DAY, shortest_slip=200 * DAY, late_data_runs=True)

    def __init__(
        self, settings: HoldingsFeedSettings, bars: Bars, indexes: IdIndexes, stored: Stored = ()
    ) -> None:
        super().__init__(settings, bars, indexes)
        self._stale_after = round((settings.stale_days or _STALE_DAYS) * DAY)
        self._follows_rhythm = settings.stale_days is None
        self._kept_for = self._stale_after + round(settings.forget_days * DAY)
        self._portfolios: dict[str, Portfolio] = {}
        self._rhythm, evidence = Rhythm(), []
        for key, packed in stored:
            if isinstance(key, int):
                evidence.append((key, Evidence.unpack(packed)))
            elif key == _RHYTHM:
                self._rhythm = Rhythm.unpack(packed)
            else:
                self._portfolios[key] = Portfolio.unpack(packed)
        self._saved_rhythm = self._rhythm
        if not self._follows_rhythm:
            self._rhythm = Rhythm()
        self._inferred = InferredTrades(settings.inferred_history, indexes, evidence)
        last_bars = np.array([held.bar for held in self._portfolios.values()], np.int64)
        codes = np.fromiter(map(indexes.accounts.enrol, self._portfolios), np.intp)
        self.accounts.note(codes, last_bars)
        self._newest = int(last_bars.max()) if len(last_bars) else None
        self._changed: set[str] = set()
        self._unshared: set[str] = set()  # in no view and no evidence, so changed in place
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

    def repeats(self, batch: HoldingsBatch) -> int:
        codes = self.accounts.find(batch.accounts, batch.codes)
        return int(np.count_nonzero(self.accounts.bars[codes] >= batch.bar))

    def close(self) -> None:
        horizon = (self._newest or 0) - self._kept_for
        self._inferred.close(horizon)
        self._unshared, self._view = set(), None
        if self._follows_rhythm and self.closed is not None:
            self._note_rhythm(self.closed)
        for account in self.accounts.expire(before=horizon):
            del self._portfolios[account]
            self._changed.add(account)

    def view(self) -> HoldingsView | None:
        if self._view is None and self._newest is not None:
            self._unshared = set()
            accounts, portfolios = self.accounts.in_order()[0], self._portfolios.copy()
            trades = self._inferred.snapshot(self._newest)
            self._view = HoldingsView(accounts, portfolios, self._stale_after, self._rhythm, trades)
        return self._view

    def take_changes(self) -> Changes:
        changed, inferred = sorted(self._changed), self._inferred.take_changes()
        kept = (account for account in changed if account in self._portfolios)
        added: list[tuple[Key, bytes]] = [(name, self._portfolios[name].pack()) for name in kept]
        if self._rhythm != self._saved_rhythm:
            changed.append(_RHYTHM)
            added.append((_RHYTHM, self._rhythm.pack()))
        self._changed, self._unshared, self._saved_rhythm = set(), set(), self._rhythm
        return Changes([*changed, *inferred.cleared], [*added, *inferred.added])

    def forget_changes(self) -> None:
        self._changed = set()
        self._inferred.forget_changes()

    def _note_rhythm(self, bar: int) -> None:
        last_bars, names = self.accounts.bars, self.accounts.index.names
        if (last_bars == bar).any():
            codes = np.flatnonzero(last_bars > self._rhythm.expected_after(bar))
            recent = (self._portfolios[names[code]] for code in codes.tolist())
            self._rhythm = self._rhythm.after(bar, recent, bar - 2 * self._stale_after)

    def _update(self, bar: int, update: HoldingsUpdate) -> bool:
        account = update.account
        held = self._portfolios.get(account)
        if held and held.bar == bar and account in self._unshared and held.sold_out_at is None:
            return history.apply(held, update)  # its pair is already waiting to be compared
        reports = held.history() if held else []
        revised = history.with_update(reports, bar, update)
        if revised is None:
            return False
        if len(revised) > len(reports):
            self._begin_report(revised, bar)
        revised = history.link(revised)
        self._portfolios[account] = revised[-1]
        pairs = history.pairs_from(reports, bar), history.pairs_from(revised, bar)
        self._inferred.revise(account, *pairs)
        self._unshared.add(account)
        self._changed.add(account)
        return True

    def _begin_report(self, reports: list[Portfolio], bar: int) -> None:
        for before, report in pairwise(reports):
            if bar in (before.bar, report.bar):
                report.forget_edits(bar - self._kept_for)
                report.sold_out_at = self._rhythm.sold_out_at(before, report.bar)
