"""From portfolios to groups: cluster the links, and keep what is tight and passes the test."""

import math

import numpy as np
from numpy.typing import NDArray

from ringwatch.detectors.holdings.crowds import dominant_crowds, near_clones
from ringwatch.detectors.holdings.groups import RowGroups
from ringwatch.detectors.holdings.links import find_links
from ringwatch.detectors.holdings.market import HoldingsMarket
from ringwatch_algorithms.density.adaptive import adaptive_dbscan
from ringwatch_algorithms.duplicates import distinct_rows
from ringwatch_algorithms.pool import Pool
from ringwatch_algorithms.portfolios.search import Pairs, neighbour_pairs

_GROWTH = 3.0
# As a share of the cut-off. Without it, two clones would shut out the rest of their ring.
_MIN_RADIUS = 2 / 3
_TIGHTENING = 0.8
_ROUNDS = 8
_BEFORE_ANY_SCORE = 1e9


def paper_labels(market: HoldingsMarket, pool: Pool) -> NDArray[np.integer]:
    """Adaptive DBSCAN as Huang and Jiang wrote it, with no regard to rarity and no test."""
    kinds, cutoff = distinct_rows(market.portfolios.positions), market.settings.paper_cutoff
    pairs = neighbour_pairs(market.portfolios.take(kinds.first), cutoff, pool)
    return _cluster(pairs, kinds.counts, cutoff, market.settings.paper_min_samples)[kinds.kind]


def tested_labels(market: HoldingsMarket, threshold: float, pool: Pool) -> NDArray[np.integer]:
    """Label the tight groups whose score is at least `threshold`. Other rows get -1.

    A sector's funds are labelled too, if they would pass but for being a sector.
    """
    settings, found = market.settings, np.full(market.size, -1)

    def accept_passing(labels: NDArray[np.integer], *, plain: bool = False) -> None:
        clusters = RowGroups.of_clusters(labels)
        whole = market.one_per_fund(clusters)
        whole = whole.keep(is_tight(market, whole)[whole.labels])
        if not len(whole.rows):
            return
        groups = whole.keep(trim(market, whole, 0, plain=plain) >= 0)
        passes = market.scores(groups, plain=plain).group >= threshold
        trimmed = passes & (groups.sizes < whole.sizes)
        passes &= is_tight(market, groups.keep(trimmed[groups.labels])) | ~trimmed
        groups = groups.keep(passes[groups.labels])
        groups = clusters.keep(market.same_fund(clusters, groups))
        found[groups.rows] = found.max() + 1 + groups.labels

    accept_passing(dominant_crowds(market, settings.tightness))
    first, kind = near_clones(market, min(settings.cutoff, settings.tightness) / 2)
    free = np.bincount(kind)  # how many accounts of each kind may still be grouped
    free[kind[found >= 0]] = 0
    searched = np.flatnonzero(free)
    one, other, distance = find_links(
        market.null, market.portfolios, first[searched], settings.cutoff, pool
    )
    links = Pairs(searched[one].astype(np.int32), searched[other].astype(np.int32), distance)

    for step in range(_ROUNDS):
        cutoff = settings.cutoff * _TIGHTENING**step
        links = links.where((free[links.first] > 0) & (free[links.second] > 0))
        floor = min(_MIN_RADIUS * settings.cutoff, cutoff)
        labels = _cluster(links, np.maximum(free, 1), cutoff, 2, _GROWTH, floor)
        accept_passing(labels[kind])
        # What is left of the clusters may hold tighter groups, which a smaller radius sets apart.
        free[(labels < 0) | (np.bincount(labels + 1)[labels + 1] == 1)] = 0
        free[kind[found >= 0]] = 0
        if not free.any():
            break
    accept_passing(np.where(found < 0, market.sectors.in_doubt, -1), plain=True)
    return found


def _cluster(
    links: Pairs,
    copies: NDArray[np.int64],
    cutoff: float,
    min_samples: int,
    growth: float = 1,
    min_radius: float = 0,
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


def is_tight(market: HoldingsMarket, groups: RowGroups) -> NDArray[np.bool_]:
    return groups.means(groups.distances(market.portfolios).mean) <= market.settings.tightness


def trim(
    market: HoldingsMarket,
    groups: RowGroups,
    thresholds: float | NDArray[np.float64],
    reach: float = math.inf,
    anchors: NDArray[np.int64] | None = None,
    *,
    plain: bool = False,
) -> NDArray[np.float64]:
    """Drop members, worst first, until each is within reach and adds its threshold to the score.

    Returns what each member adds beyond its threshold, which is below zero for a dropped one.
    """
    surplus, places = np.zeros(len(groups.rows)), np.arange(len(groups.rows))
    needed = np.broadcast_to(thresholds, len(places))
    while len(places):
        part = groups.keep(places)
        spare = market.scores(part, anchors, plain=plain).member - needed[places]
        if reach < math.inf:
            mean, nearest = part.distances(market.portfolios)
            # One that is near nobody goes first, or strangers could crowd out a close pair.
            spare = np.where(mean > reach, -_BEFORE_ANY_SCORE * (mean + (nearest > reach)), spare)
        surplus[places] = spare
        rank = np.empty(len(places), np.int64)
        rank[np.lexsort((spare, part.labels))] = np.arange(len(places)) - part.indptr[part.labels]
        # One at a time in a small group, an eighth at a time in a large one.
        dropped = (spare < 0) & (rank <= part.sizes[part.labels] // 8)
        places = places[(part.means(dropped) > 0)[part.labels] & ~dropped]
    return surplus
