"""The holdings detector: one run, and where one account stands."""

import math
from itertools import pairwise

import numpy as np

from ringwatch.bars import YEAR
from ringwatch.detectors.detection import Context, Detection, Finding, Neighbour, Standing
from ringwatch.detectors.holdings.clustering import paper_groups, tested_groups
from ringwatch.detectors.holdings.continuity import carry_over
from ringwatch.detectors.holdings.evidence import Witness
from ringwatch.detectors.holdings.market import Market
from ringwatch.detectors.holdings.settings import HoldingsSettings
from ringwatch.feeds.holdings.snapshot import HoldingsSnapshot
from ringwatch_algorithms.pool import Pool
from ringwatch_algorithms.portfolios.distance import pair_distances

_QUARTER = YEAR // 4
_NEAREST = 10
_JUST_SHORT = -0.01


class HoldingsDetector:
    def __init__(self, settings: HoldingsSettings, pool: Pool) -> None:
        self._settings, self._pool = settings, pool

    def detect(self, snapshot: HoldingsSnapshot, context: Context) -> Detection | None:
        if len(snapshot.accounts) + len(snapshot.left_out) < 2:
            return None
        settings = self._settings
        market = Market.of(snapshot, context.reference, settings)
        period = _period(snapshot.time, context)
        bar = -math.log(min(settings.false_alerts_per_year * period / YEAR, 1))
        findings = self._findings(market, context, bar) if market.size > 1 else []
        describe = Witness(market, settings.cutoff).describe
        return Detection(findings, market.left_out(), describe, {"period": np.array([period])})

    def _findings(self, market: Market, context: Context, bar: float) -> list[Finding]:
        settings = self._settings
        if settings.method == "paper":
            groups = found = paper_groups(market, settings, self._pool)
        else:
            groups = found = tested_groups(market, settings, bar, self._pool)
            if context.known:
                groups = carry_over(market, found, context.known, bar, settings.stay_within)
        # Only what this run found for itself may form a group or add to one.
        fresh = np.bincount(groups.labels, np.isin(groups.members, found.members)) > 1
        scores = market.scores(groups)
        margins = (scores - bar) / math.log(10)
        margins = np.where(fresh, np.maximum(margins, 0), np.minimum(margins, _JUST_SHORT))
        log10_ps = np.minimum(-scores / math.log(10), 0)
        names = market.names(groups.members)
        spans = pairwise(groups.indptr.tolist())
        return [
            Finding(names[start:stop], log10_p, margin)
            for (start, stop), log10_p, margin in zip(
                spans, log10_ps.tolist(), margins.tolist(), strict=True
            )
        ]

    def explain(self, snapshot: HoldingsSnapshot, context: Context, account: str) -> Standing:
        market = Market.of(snapshot, context.reference, self._settings)
        row = market.rows([account])[0]
        if row < 0:
            return Standing(market.left_out().get(account), [])
        distances = pair_distances(market.portfolios, row, np.arange(market.size))
        distances[row] = np.inf
        nearest = distances.argsort(kind="stable")[:_NEAREST]
        nearest = nearest[distances[nearest] < 1]
        similarities = (1 - distances[nearest]).round(3).tolist()
        return Standing(None, list(map(Neighbour, market.names(nearest), similarities)))


def _period(time: int, context: Context) -> int:
    """The stretch of event time whose share of the year's budget this run may spend."""
    if context.previous_time is not None and context.previous_time < time:
        return min(time - context.previous_time, _QUARTER)
    return int(context.memo["period"][0]) if "period" in context.memo else _QUARTER
