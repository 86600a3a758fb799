"""From portfolios to groups: cluster the links, and keep what is tight and passes the test."""

import math

import numpy as np
from numpy.typing import NDArray

from ringwatch.detectors.holdings.crowds import dominant_crowds, near_clones
from ringwatch.detectors.holdings.groups import NO_GROUPS, Groups
from ringwatch.detectors.holdings.links import find_links
from ringwatch.detectors.holdings.market import Market
from ringwatch.detectors.holdings.settings import HoldingsSettings
from ringwatch.detectors.holdings.significance import score_groups
from ringwatch_algorithms.density.adaptive import adaptive_dbscan
from ringwatch_algorithms.pool import Pool
from ringwatch_algorithms.portfolios.duplicates import distinct_rows
from ringwatch_algorithms.portfolios.search import Pairs, neighbour_pairs

_GROWTH = 3.0
# As a share of the cut-off. Without it, two share classes would shut out the rest of their ring.
_MIN_RADIUS = 2 / 3
_TIGHTENING = 0.8
_ROUNDS = 8
_BEFORE_ANY_SCORE = 1e9


def paper_groups(market: Market, settings: HoldingsSettings, pool: Pool) -> Groups:
    """Adaptive DBSCAN as Huang and Jiang wrote it, with no regard to rarity and no test."""
    kinds, cutoff = distinct_rows(market.portfolios.positions), settings.paper_cutoff
    pairs = neighbour_pairs(market.portfolios.take(kinds.first), cutoff, pool)
    labels = _cluster(pairs, kinds.counts, cutoff, settings.paper_min_samples, 1, 0)
    return Groups.of(np.arange(market.size), labels[kinds.kind])


def tested_groups(market: Market, settings: HoldingsSettings, bar: float, pool: Pool) -> Groups:
    """Tight groups whose score is at least `bar`."""
    found = _passing(market, dominant_crowds(market, settings.tightness), settings.tightness, bar)
    first, kind = near_clones(market, min(settings.cutoff, settings.tightness) / 2)
    free = np.bincount(kind)  # how many accounts of each kind may still be grouped
    free[kind[found.members]] = 0
    searched = np.flatnonzero(free)
    one, other, distance = find_links(market, first[searched], settings.cutoff, pool)
    links = Pairs(searched[one].astype(np.int32), searched[other].astype(np.int32), distance)

    for step in range(_ROUNDS):
        cutoff = settings.cutoff * _TIGHTENING**step
        links = links.where((free[links.first] > 0) & (free[links.second] > 0))
        floor = min(_MIN_RADIUS * settings.cutoff, cutoff)
        labels = _cluster(links, np.maximum(free, 1), cutoff, 2, _GROWTH, floor)
        clusters = Groups.of(np.arange(market.size), labels[kind])
        passed = _passing(market, clusters, settings.tightness, bar)
        found = found.plus(passed)
        # What is left of the clusters may hold tighter groups, which a smaller radius sets apart.
        free[(labels < 0) | (np.bincount(labels + 1)[labels + 1] == 1)] = 0
        free[kind[passed.members]] = 0
        if not free.any():
            break
    return found


def _cluster(
    links: Pairs,
    copies: NDArray[np.int64],
    cutoff: float,
    min_samples: int,
    growth: float,
    min_radius: float,
) -> NDArray[np.integer]:
    graph = links.graph(len(copies))
    return adaptive_dbscan(
        graph.indptr,
        graph.indices,
        graph.data,
        cutoff,
        min_samples=min_samples,
        growth=growth,
        min_radius=min_radius,
        multiplicities=copies,
    ).labels


def _passing(market: Market, clusters: Groups, tightness: float, bar: float) -> Groups:
    if not len(clusters.members):
        return clusters
    tight = clusters.choose(clusters.means(clusters.remoteness(market.portfolios)) <= tightness)
    trimmed = trim(market, tight, 0)
    return trimmed.choose(market.scores(trimmed) >= bar)


def trim(
    market: Market, groups: Groups, bars: float | NDArray[np.float64], reach: float = math.inf
) -> Groups:
    """Drop members, worst first, until each is within reach and adds its bar to the score."""
    done, bar_of = NO_GROUPS, np.broadcast_to(bars, market.size)
    while len(groups.members):
        shortfall = bar_of[groups.members] - score_groups(market.null, *groups).member
        if reach < math.inf:
            remoteness = groups.remoteness(market.portfolios)
            shortfall = np.where(remoteness > reach, _BEFORE_ANY_SCORE * remoteness, shortfall)
        labels = groups.labels
        flawed = np.bincount(labels, shortfall > 0) > 0
        done = done.plus(groups.choose(~flawed))
        rank = np.empty(len(labels), np.int64)
        rank[np.lexsort((-shortfall, labels))] = np.arange(len(labels)) - groups.indptr[labels]
        # One at a time in a small group, an eighth at a time in a large one.
        dropped = (shortfall > 0) & (rank <= groups.sizes[labels] // 8)
        groups = groups.keep(flawed[labels] & ~dropped)
    return done
