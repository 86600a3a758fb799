"""The holdings detector: accounts that hold the same uncommon positions at similar weights."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ringwatch.bars import YEAR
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
from ringwatch.detectors.holdings import support
from ringwatch.detectors.holdings.clustering import is_tight, paper_labels, tested_labels
from ringwatch.detectors.holdings.evidence import EvidenceWriter
from ringwatch.detectors.holdings.groups import RowGroups
from ringwatch.detectors.holdings.market import HoldingsMarket
from ringwatch.detectors.holdings.settings import HoldingsSettings
from ringwatch.feeds.snapshot import LeftOut
from ringwatch_algorithms.pool import Pool
from ringwatch_algorithms.portfolios.distance import pair_distances

# Among fewer, a stock that everyone else in the world holds too cannot be told from a rare one.
SMALLEST_MARKET = 10
_QUARTER = YEAR // 4
_NEAREST = 10
_JUST_SHORT = -0.01
_LN_10 = math.log(10)
_ONE_SECTOR = "they may just be funds of one narrow sector, which pick from the same few stocks"


class HoldingsDetector:
    def __init__(self, settings: HoldingsSettings, pool: Pool) -> None:
        self._settings, self._pool = settings, pool

    def analyse(self, context: Context) -> "HoldingsAnalysis":
        if "holdings" not in context.snapshots:
            raise TooLittleData("There are no holdings yet.")
        return HoldingsAnalysis(context, self._settings, self._pool)


class HoldingsAnalysis:
    def __init__(self, context: Context, settings: HoldingsSettings, pool: Pool) -> None:
        self._market = HoldingsMarket(
            context.snapshots["holdings"], context.reference, settings, pool
        )
        self._evidence = EvidenceWriter(self._market)
        self._pool, self._as_paper, self._known = pool, settings.method == "paper", context.known
        # A run spends the budget of the event time since the last one, up to a quarter's.
        since = _QUARTER if context.previous_time is None else context.time - context.previous_time
        self._threshold = -math.log(
            min(settings.false_alerts_per_year * min(since, _QUARTER) / YEAR, 1)
        )

    @cached_property
    def left_out(self) -> Mapping[str, LeftOut]:
        return self._market.left_out()

    @cached_property
    def _too_small(self) -> bool:
        return self._market.size < (2 if self._as_paper else SMALLEST_MARKET)

    @cached_property
    def _clusters(self) -> NDArray[np.integer]:
        """Each row's group in this run's search, or -1."""
        if self._too_small:
            return np.full(self._market.size, -1)
        if self._as_paper:
            return paper_labels(self._market, self._pool)
        return tested_labels(self._market, self._threshold, self._pool)

    def propose(self) -> Sequence[Finding]:
        # A market that has shrunk is still run, so that its groups end and its losses are counted.
        stale = (why in (LeftOut.STALE, LeftOut.ABSENT) for why in self.left_out.values())
        if self._too_small and not self._known and sum(stale) < SMALLEST_MARKET:
            raise TooLittleData(
                f"It takes {SMALLEST_MARKET} portfolios to tell rare positions from popular ones, "
                f"and only {self._market.size} can be compared: add their peers, or use "
                "`ringwatch compare` to see how alike they are."
            )
        groups = RowGroups.of_clusters(self._clusters)
        found = self._findings(list(map(AccountSet, self._market.members(groups))), groups)
        # The search gives a sector's funds where they might be a ring: they are stored, held back.
        found = [replace(each, margin=0) if each.explained_by else each for each in found]
        return [finding for finding in found if finding.margin >= 0]

    def score(self, sets: Sequence[AccountSet]) -> Sequence[Finding]:
        return self._findings(sets, self._market.groups([each.members for each in sets]))

    def _findings(self, sets: Sequence[AccountSet], groups: RowGroups) -> list[Finding]:
        market, groups = self._market, self._market.one_per_fund(groups)
        if not market.size:
            return [Finding(accounts, 0, _JUST_SHORT) for accounts in sets]
        scores = market.scores(groups).group
        scores[np.isinf(scores)] = _JUST_SHORT  # fewer than two portfolios
        margins = (scores - self._threshold) / _LN_10
        if self._as_paper:
            sizes = support.paper_cores(groups, self._clusters).sizes
            passes, margins = (sizes > 0) & (sizes == groups.sizes), np.maximum(margins, 0)
        else:
            passes = is_tight(market, groups) & (not self._too_small)
        explained = ((margins < 0) & market.in_one_sector(groups)).tolist()
        margins = np.where(passes, margins, np.minimum(margins, _JUST_SHORT))
        log10_ps = np.minimum(-scores / _LN_10, 0).tolist()
        return [
            Finding(accounts, log10_p, margin, explained_by=_ONE_SECTOR if is_sector else None)
            for accounts, log10_p, margin, is_sector in zip(
                sets, log10_ps, margins.tolist(), explained, strict=True
            )
        ]

    def support(self, groups: Sequence[AccountSet]) -> Sequence[Support]:
        market, known = self._market, self._market.groups([group.members for group in groups])
        if self._as_paper:
            cores = support.paper_cores(market.one_per_fund(known), self._clusters)
            joining = support.cluster_mates(cores, self._clusters)
            surplus = np.zeros(len(joining.rows))
        else:
            cores = support.tested_cores(market, known)
            # Every known group is another chance for a stranger to join one.
            threshold = self._threshold + math.log(max(len(self._known), 1))
            mates = support.cluster_mates(cores, self._clusters)
            joining, surplus = support.tested_newcomers(market, cores, mates, threshold)

        candidates: list[dict[str, float]] = [{} for _ in groups]
        singly = RowGroups(joining.rows, np.arange(len(surplus)), len(surplus))
        for label, names, more in zip(joining.labels, market.members(singly), surplus, strict=True):
            newcomers = (name for name in names if name not in groups[label].members)
            candidates[label].update(dict.fromkeys(newcomers, float(more) / _LN_10))
        return list(map(Support, self._standings(groups, known, cores), candidates))

    def _standings(
        self, groups: Sequence[AccountSet], known: RowGroups, cores: RowGroups
    ) -> list[dict[str, float]]:
        """Each member's similarity to its core, less 1 if it has dropped out."""
        market = self._market
        distances = known.distances(market.portfolios, cores).mean.clip(0, 1)
        near = self._as_paper | (distances <= market.settings.stay_within)
        inside = market.same_fund(known, cores) & near
        values = iter(np.where(inside, 1 - distances, np.minimum(-distances, _JUST_SHORT)).tolist())
        standings = []
        for group in groups:
            standing = {}
            for name, row in zip(group.members, market.rows(group.members).tolist(), strict=True):
                if row >= 0:
                    standing[name] = next(values)
                elif self.left_out.get(name) in (LeftOut.CLOSED, LeftOut.THIN):
                    standing[name] = -1.0  # it has sold
            # One member whose fellows have merely not reported is not apart from anyone.
            standings.append(standing if len(standing) > 1 else {})
        return standings

    def describe(self, finding: Finding, joined: Members) -> Evidence:
        return self._evidence.describe(finding.accounts.members)

    def compare(self, members: Members) -> Comparison:
        market = self._market
        groups = market.one_per_fund(market.groups([members]))
        if len(groups.rows) < 2:
            why = "Fewer than two separate portfolios among these accounts can be compared."
            return Comparison(None, Evidence(why, {}))
        evidence = self._evidence.describe(members)
        if len(groups.rows) == market.size:
            why = f"They {evidence.observation}, but no other portfolio shows how usual that is."
            return Comparison(None, evidence._replace(observation=why))
        # Any member might have been the anchor.
        score = market.scores(groups).overlap[0] - math.log(len(groups.rows))
        reason = self._findings([AccountSet(members)], groups)[0].explained_by
        return Comparison(min(-float(score) / _LN_10, 0), evidence, explained_by=reason)

    def nearest(self, account: str) -> Sequence[Neighbour]:
        market = self._market
        row = market.rows([account])[0]
        if row < 0:
            return []
        distances = pair_distances(market.portfolios, row, np.arange(market.size))
        distances[market.fund == market.fund[row]] = np.inf
        nearest = distances.argsort(kind="stable")[:_NEAREST]
        nearest = nearest[distances[nearest] < 1]
        similarities = (1 - distances[nearest]).round(3).tolist()
        return list(map(Neighbour, map(market.name, nearest), similarities))
