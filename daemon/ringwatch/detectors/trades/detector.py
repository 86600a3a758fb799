"""The trades detector."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from ringwatch.detectors.analysis import (
    AccountSet,
    Comparison,
    Context,
    Evidence,
    Finding,
    Members,
    Neighbour,
    Support,
    TooLittleData,
)
from ringwatch.detectors.trades import evidence, support
from ringwatch.detectors.trades.index import BarSources, TradeIndex
from ringwatch.detectors.trades.scoring import Scorer
from ringwatch.detectors.trades.settings import TradesSettings
from ringwatch.feeds.snapshot import LeftOut
from ringwatch.feeds.trades.snapshot import TradesSnapshot
from ringwatch_algorithms.cotrading import Market, TradeWindow
from ringwatch_algorithms.pool import Pool

REVIEW_PERIOD = 32  # bars, counting those without trades
REVIEWED_DECISIONS = 300_000  # about a second's work


class TradesDetector:
    def __init__(self, settings: TradesSettings, pool: Pool) -> None:
        self._settings, self._pool = settings, pool
        self._index = TradeIndex()

    def analyse(self, context: Context) -> "TradesAnalysis":
        reported, holdings = context.snapshots.get("trades"), context.snapshots.get("holdings")
        inferred = holdings.inferred_trades if holdings else None
        bars = self._index.combine(
            reported.bars if reported else {},
            inferred.bars if inferred else {},
            self._settings.history,
            self._settings.max_trades,
        )
        if not bars:
            raise TooLittleData("No trades have been reported, and none inferred from holdings.")
        # Both have the same codes, but the later one may know more of them.
        ids = max(
            filter(None, [reported, inferred]),
            key=lambda snapshot: (len(snapshot.accounts.names), len(snapshot.instruments.names)),
        )
        return TradesAnalysis(context, ids, bars, self._index, self._settings, self._pool)


class TradesAnalysis:
    def __init__(
        self,
        context: Context,
        ids: TradesSnapshot,
        bars: Mapping[int, BarSources],
        index: TradeIndex,
        settings: TradesSettings,
        pool: Pool,
    ) -> None:
        self._context, self._ids, self._bars, self._index = context, ids, bars, index
        self._settings, self._pool = settings, pool
        self._scorer: Scorer | None = None

    @property
    def left_out(self) -> Mapping[str, LeftOut]:
        return {}  # one trade is enough to take part in an episode

    def propose(self) -> Sequence[Finding]:
        with self._scoring() as (scorer, window):
            times = list(self._bars)
            first = _first_searched(window.market(), self._context.changed_from)
            keys_by_bar = {bar: window.keys_in(times[bar]) for bar in range(first, len(times))}
            known = list(filter(None, map(scorer.group_of, self._context.known)))
            return list(map(scorer.finding, scorer.search.find(keys_by_bar, known, self._pool)))

    def support(self, groups: Sequence[AccountSet]) -> Sequence[Support]:
        with self._scoring() as (scorer, _):
            return [support.of(scorer, group) for group in groups]

    def score(self, sets: Sequence[AccountSet]) -> Sequence[Finding]:
        with self._scoring() as (scorer, _):
            return list(map(scorer.score, sets))

    def describe(self, finding: Finding, joined: Members) -> Evidence:
        with self._scoring() as (scorer, _):
            return self._evidence(scorer, finding.accounts)

    def compare(self, members: Members) -> Comparison:
        with self._scoring() as (scorer, _):
            if (named := scorer.named_in_advance(members)) is None:
                reason = "Fewer than two of these accounts have trades in the window."
                return Comparison(None, Evidence(reason, {}))
            accounts, log10_p = named
            return Comparison(log10_p, self._evidence(scorer, accounts), accounts.pattern)

    def nearest(self, account: str) -> Sequence[Neighbour]:
        with self._scoring() as (scorer, _):
            return scorer.nearest(account)

    def _evidence(self, scorer: Scorer, accounts: AccountSet) -> Evidence:
        instruments = self._ids.instruments.names
        return evidence.of(scorer, accounts, self._bars, instruments, self._context.reference)

    @contextmanager
    def _scoring(self) -> Iterator[tuple[Scorer, TradeWindow]]:
        with self._index.holding(self._bars) as window:
            # Another analysis may have moved the index since the last call, and back.
            market = window.market()
            if self._scorer is None or self._scorer.tester.market is not market:
                self._scorer = Scorer(market, self._ids.accounts, self._settings)
            yield self._scorer, window


def _first_searched(market: Market, changed_from: int | None) -> int:
    """The first changed bar or, now and then, a much earlier one.

    Old episodes can gain weight with no new one, as their accounts turn out to have no such habit.
    The reviews go by the clock, so that they fall on the same bars after a restart.
    """
    times = market.times
    first = int(np.searchsorted(times, changed_from)) if changed_from is not None else 0
    if not 0 < first < len(times):
        return first
    period = REVIEW_PERIOD * np.diff(times).min()
    if times[first - 1] // period == times[-1] // period:
        return first
    since = market.decisions - market.kinds_before.sum(axis=1)
    return min(first, int(np.argmax(since <= REVIEWED_DECISIONS)))
