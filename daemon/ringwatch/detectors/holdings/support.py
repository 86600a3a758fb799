"""How known groups stand. It takes less to stay in one than to form one, and more to join it."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ringwatch.detectors.holdings.clustering import trim
from ringwatch.detectors.holdings.groups import RowGroups
from ringwatch.detectors.holdings.market import HoldingsMarket
from ringwatch.detectors.holdings.significance import find_anchors

_NO_THRESHOLD = -1e18  # finite, so that it can be subtracted from any score


def tested_cores(market: HoldingsMarket, known: RowGroups) -> RowGroups:
    """The part of each group that still holds together."""
    groups = market.one_per_fund(known)
    if not len(groups.rows):
        return groups
    # A member is named in advance, so it is not charged for the search.
    refund = -math.log(market.size)
    # A sector that is held back stays on the evidence that found it, or it would come and go.
    held = (groups.means(market.sectors.in_doubt[groups.rows] >= 0) > 1 / 2)[groups.labels]
    surplus, reach = np.empty(len(held)), market.settings.stay_within
    for chosen, plain in (held, True), (~held, False):
        surplus[chosen] = trim(market, groups.keep(chosen), refund, reach, plain=plain)
    return groups.keep(surplus >= 0)


def paper_cores(known: RowGroups, clusters: NDArray[np.integer]) -> RowGroups:
    """The largest part of each group that lies in one cluster, if it is two rows or more."""
    inside = known.keep(clusters[known.rows] >= 0)
    shape = known.total, clusters.max(initial=0) + 1
    shared = csr_array((np.ones(len(inside.rows)), (inside.labels, clusters[inside.rows])), shape)
    cores = inside.keep(clusters[inside.rows] == shared.argmax(axis=1)[inside.labels])
    return cores.keep(cores.sizes[cores.labels] > 1)


def cluster_mates(cores: RowGroups, clusters: NDArray[np.integer]) -> RowGroups:
    """For each core, the other rows of each cluster that shares most of the smaller of the two.

    One member in common is not enough: it may have moved on to a ring that the rest are not in.
    """
    found, size = RowGroups.of_clusters(clusters), len(clusters)
    ours, theirs = (
        csr_array((np.ones(len(g.rows)), g.rows, g.indptr), (g.total, size)) for g in (cores, found)
    )
    shared = (ours @ theirs.T).tocoo()
    shared.data *= 2 * shared.data > np.minimum(cores.sizes[shared.row], found.sizes[shared.col])
    mates = ((shared @ theirs).astype(bool) > ours.astype(bool)).tocoo()
    mates.sum_duplicates()  # sorts them
    return RowGroups(mates.col.astype(np.int64), mates.row.astype(np.int64), cores.total)


def tested_newcomers(
    market: HoldingsMarket, cores: RowGroups, outsiders: RowGroups, threshold: float
) -> tuple[RowGroups, NDArray[np.float64]]:
    """The outsiders near their core that add `threshold` to its score, and how much more."""
    near = outsiders.distances(market.portfolios, cores).mean <= market.settings.stay_within
    outsiders = outsiders.keep(near)
    cores = cores.keep(outsiders.sizes[cores.labels] > 0)
    if not len(cores.rows):
        return outsiders, np.zeros(0)
    labels = np.append(cores.labels, outsiders.labels)
    order = labels.argsort(kind="stable")
    united = RowGroups(np.append(cores.rows, outsiders.rows)[order], labels[order], cores.total)
    places = united.first_of_each(market.fund)
    united, is_new = united.keep(places), order[places] >= len(cores.rows)
    # With the anchor in the core, newcomers cannot vouch for each other.
    thresholds = np.where(is_new, threshold, _NO_THRESHOLD)
    surplus = trim(market, united, thresholds, anchors=find_anchors(market.null, cores))
    passed = is_new & (surplus >= 0)
    return united.keep(passed), surplus[passed]
