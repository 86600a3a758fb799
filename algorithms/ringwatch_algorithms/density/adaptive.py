"""Adaptive DBSCAN (Huang and Jiang): each cluster grows with a radius of its own."""

from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ringwatch_algorithms.density import growth as kernels
from ringwatch_algorithms.density.arrays import Floats, Integers, median
from ringwatch_algorithms.density.growth import AUTOMATIC, FREE, Lists, Rule, State
from ringwatch_algorithms.density.selection import sort_rows
from ringwatch_algorithms.density.space import Space
from ringwatch_algorithms.parameters import check_count, check_number
from ringwatch_algorithms.pool import serial_blas

# An automatic radius holds about this many points. Random points join up from about 5, and have
# hardly a gap left at 15; beyond that, a wider radius only bridges clusters.
_POINTS_IN_RADIUS = 20
_MOST_GROWTH = 1e100
_LEAST_WIDENING = 3.5  # as a ratio to the points within a core distance
# Listed beyond `min_samples`, so that few lists need renewing. Among few points, longer lists cost
# less than pausing for searches.
_SPARE_NEIGHBOURS, _SPARE_AMONG_FEW, _FEW_POINTS = 6, 26, 800


class Clusters(NamedTuple):
    labels: Integers  # -1 is noise, 0 the densest cluster
    radii: Floats  # one a cluster, rising


def adaptive_dbscan(
    indptr: ArrayLike,
    indices: ArrayLike,
    distances: ArrayLike,
    cutoff: float,
    *,
    min_samples: int = 4,
    growth: float | None = None,
    min_radius: float = 0.0,
    multiplicities: ArrayLike | None = None,
) -> Clusters:
    """Cluster a CSR neighbour graph that holds both directions of every pair within `cutoff`.

    Rows may be in any order and may hold the point itself. A stored zero is a distance of zero.
    `multiplicities` says how many identical points each row stands for. `AdaptiveDBSCAN`
    describes the other parameters. Time and memory are about linear in the graph's size.
    """
    rule = checked_rule(cutoff, min_samples, growth, min_radius)
    starts, others, lengths = np.asarray(indptr), np.asarray(indices), np.asarray(distances)
    size = len(starts) - 1
    rising = size >= 0 and starts[0] == 0 and (np.diff(starts) >= 0).all()
    if not (rising and starts[-1] == len(others) == len(lengths)):
        raise ValueError("indptr, indices and distances do not form a CSR matrix")
    copies = np.ones(size, np.int64) if multiplicities is None else np.array(multiplicities, int)
    if len(others) and not 0 <= others.min() <= others.max() < size:
        raise ValueError("the neighbour graph must be square")
    if not (lengths >= 0).all():
        raise ValueError("distances must not be negative or NaN")
    if copies.shape != (size,) or (copies < 1).any():
        raise ValueError("multiplicities must be one positive count for each point")
    return cluster_graph(starts, others, lengths, copies, rule)


def cluster_graph(
    indptr: Integers, indices: Integers, distances: Floats, copies: Integers, rule: Rule
) -> Clusters:
    """`adaptive_dbscan` for arguments that are known to be sound."""
    starts, others = indptr.astype(np.int64), indices.astype(np.int32)
    lengths = distances.astype(np.float64)
    lengths[lengths > rule.cutoff] = np.inf
    sort_rows(starts, others, lengths)
    lists = Lists(starts, others, lengths, np.full(len(copies), np.inf), copies)
    rule, state = _begin(lists, rule)
    kernels.advance(lists, rule, state)  # whole lists never call for a search
    return _densest_first(state)


def cluster_space(space: Space, copies: Integers, rule: Rule) -> Clusters:
    """Cluster points that can be searched. Memory is linear in their number at any cut-off."""
    # Once, rather than around each of many small products.
    with serial_blas if space.multiplies else nullcontext():
        return _cluster_space(space, copies, rule)


def _cluster_space(space: Space, copies: Integers, rule: Rule) -> Clusters:
    space.free_all()
    everyone = np.arange(space.size)
    spare = _SPARE_AMONG_FEW if space.size <= _FEW_POINTS else _SPARE_NEIGHBOURS
    width = min(rule.min_samples + spare, space.size)
    indices, distances = space.nearest(everyone, width, rule.cutoff)
    list_radii = distances[:, -1].copy()
    indptr = np.arange(space.size + 1) * width
    lists = Lists(indptr, indices.reshape(-1), distances.reshape(-1), list_radii, copies)
    rule, state = _begin(lists, rule)
    cursors, told = state.cursors, 0
    while (need := kernels.advance(lists, rule, state)) != kernels.DONE:
        cluster, claimed = int(cursors[kernels.CLUSTERS]), int(cursors[kernels.CLAIMED])
        news, told = state.claimed[told:claimed], claimed
        space.take(news, state.labels[news])
        if need == kernels.RELIST:
            rows = state.unsure[: cursors[kernels.UNSURE]]
            indices[rows], distances[rows] = space.nearest(rows, width, rule.cutoff, cluster)
            list_radii[rows] = distances[rows, -1]
        else:
            rows = state.crowded[: cursors[kernels.CROWDED]]
            found = space.claim_within(rows, state.radii[cluster], cluster)
            state.labels[found] = cluster
            state.claimed[claimed : claimed + len(found)] = found
            told = cursors[kernels.CLAIMED] = claimed + len(found)
            cursors[kernels.CROWDED] = 0
    return _densest_first(state)


def checked_rule(cutoff: float, min_samples: int, growth: float | None, min_radius: float) -> Rule:
    check_number("cutoff", cutoff, 0)
    check_count("min_samples", min_samples, 1)
    check_number("growth", 1 if growth is None else growth, 1, _MOST_GROWTH)
    check_number("min_radius", min_radius, 0)
    # The kernel reads an infinite distance as "not a neighbour", whatever the cut-off.
    finite_cutoff = min(float(cutoff), float(np.finfo(float).max))
    return Rule(finite_cutoff, int(min_samples), float(growth or AUTOMATIC), float(min_radius))


def _begin(lists: Lists, rule: Rule) -> tuple[Rule, State]:
    size = len(lists.copies)
    labels = np.full(size, FREE, np.int32)
    cores, gaps, ratios = np.zeros((3, size))
    kernels.measure(lists, labels, rule.min_samples, cores, gaps, ratios)
    if rule.growth == AUTOMATIC:
        rule = rule._replace(growth=_automatic_growth(rule.min_samples, ratios[ratios > 0]))
    shrunk = (cores < gaps) & (rule.growth > 1)
    # Capped, so that a far-off pile of duplicates does not reach for its nearest neighbours.
    typical_gap = median(gaps[gaps > 0]) if shrunk.any() else 0.0
    seeds = np.flatnonzero(cores <= rule.cutoff)
    cursors = np.zeros(kernels.N_CURSORS, np.int64)
    cursors[kernels.SEEDS] = cursors[kernels.STALE] = len(seeds)  # so the heap gets built
    return rule, State(
        labels=labels,
        radii=np.empty(size),
        claimed=np.empty(size, np.int64),
        cores=cores,
        least_spacings=np.where(shrunk, np.minimum(gaps, typical_gap), 0.0),
        seeds=seeds,
        seed_keys=cores[seeds],
        unsure=np.empty(size, np.int64),
        crowded=np.empty(size, np.int64),
        cursors=cursors,
    )


def _automatic_growth(min_samples: int, ratios: Floats) -> float:
    """The factor on a core distance that takes in `_POINTS_IN_RADIUS` points.

    That depends on the dimension d in which the points spread. Whatever their density, the median
    ratio of second to first neighbour distance is the d-th root of 2. Above two dimensions the
    factor for two is kept, since distances differ between points by more than it would allow for.
    """
    more_points = max(_POINTS_IN_RADIUS / max(min_samples - 1, 1), _LEAST_WIDENING)
    root = np.log2(median(ratios)) if len(ratios) else 0.0
    return float(more_points ** min(max(root, 1 / 2), 1))


def _densest_first(state: State) -> Clusters:
    radii = state.radii[: state.cursors[kernels.CLUSTERS]]
    order = np.argsort(radii, kind="stable")
    ranks = np.append(np.argsort(order), -1)
    return Clusters(ranks[np.minimum(state.labels, len(radii))], radii[order])
