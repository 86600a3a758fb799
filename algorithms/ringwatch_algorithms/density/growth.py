"""Adaptive DBSCAN's kernel: seed a cluster at the densest free point, grow it, and repeat.

It works from neighbour lists that may be cut short. When a list cannot answer a question, the
kernel pauses and names the points to search around, so the full neighbour graph is never needed.
"""

from typing import NamedTuple

import numpy as np

from ringwatch_algorithms.compiled import kernel
from ringwatch_algorithms.density.arrays import ZERO, Floats, Integers

FREE = np.iinfo(np.int32).max  # the label of a point in no cluster; above every cluster's

AUTOMATIC = 0.0

# Why the kernel returned.
DONE, RELIST, SWEEP = range(3)

# A cluster is gone over again only for a radius this much wider, which bounds the passes.
_WORTH_WIDENING = 1.1
# How many of the next seeds are checked for spent lists along with the first, to batch searches.
_LOOK_AHEAD = 512


class Lists(NamedTuple):
    """Each point's neighbours as CSR, nearest first. A point's own entry is ignored."""

    indptr: Integers
    indices: Integers
    distances: Floats
    list_radii: Floats  # points left off a list are at least this far away
    copies: Integers  # how many identical points each one stands for


class Rule(NamedTuple):
    cutoff: float
    min_samples: int
    growth: float  # AUTOMATIC until it has been chosen
    min_radius: float


class State(NamedTuple):
    labels: Integers
    radii: Floats
    claimed: Integers  # the points in the order they joined, so a cluster is one run
    cores: Floats  # each point's core distance when last looked at; it can only rise
    least_spacings: Floats  # stands in for a core distance that duplicates have shrunk
    seeds: Integers  # a heap of points, by `seed_keys`
    seed_keys: Floats
    unsure: Integers  # members whose lists are too spent to tell whether they are core
    crowded: Integers  # core members whose lists end inside the radius
    cursors: Integers


# What each of `State.cursors` counts. FIRST and NEXT are places in `claimed`.
# STALE is about how many seeds have been claimed since the heap was last built.
CLUSTERS, CLAIMED, FIRST, NEXT, SEEDS, UNSURE, CROWDED, STALE = range(8)
N_CURSORS = 8


@kernel(forceinline=True)
def _core_distance(
    lists: Lists, labels: Integers, point: int, cluster: int, min_samples: int
) -> float:
    """Among the points that clusters before `cluster` left; infinite if the list runs out."""
    held, radius = lists.copies[point], 0.0
    at, stop = lists.indptr[point], lists.indptr[point + 1]
    while held < min_samples and at < stop:
        other = lists.indices[at]
        if other != point and labels[other] >= cluster:
            held += lists.copies[other]
            radius = lists.distances[at]
        at += 1
    return radius if held >= min_samples else np.inf


@kernel()
def measure(
    lists: Lists, labels: Integers, min_samples: int, cores: Floats, gaps: Floats, ratios: Floats
) -> None:
    """Fill in core distances and, leaving duplicates out, two more figures where lists have them.

    `gaps`: the core distance, or as much of it as is listed.
    `ratios`: the second nearest point's distance over the nearest's.
    """
    for point in range(len(cores)):
        cores[point] = _core_distance(lists, labels, point, ZERO, min_samples)
        seen, nearest = 0, 0.0
        for at in range(lists.indptr[point], lists.indptr[point + 1]):
            distance = lists.distances[at]
            if distance == np.inf or seen >= max(min_samples - 1, 2):
                break
            seen += distance > 0
            if seen < max(min_samples, 2):
                gaps[point] = distance
            if seen == 1:
                nearest = distance
            elif seen == 2:
                ratios[point] = distance / nearest


@kernel()
def _sink(seeds: Integers, keys: Floats, size: int, at: int) -> None:
    """Equal keys go by point number, so that the result does not depend on the heap's shape."""
    seed, key = seeds[at], keys[at]
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and (
            keys[child + 1] < keys[child]
            or (keys[child + 1] == keys[child] and seeds[child + 1] < seeds[child])
        ):
            child += 1
        if key < keys[child] or (key == keys[child] and seed < seeds[child]):
            break
        seeds[at], keys[at] = seeds[child], keys[child]
        at = child
    seeds[at], keys[at] = seed, key


@kernel()
def _seed_cluster(lists: Lists, rule: Rule, state: State) -> bool:
    """Open a cluster at the free point of least core distance, unless lists need renewing."""
    labels, seeds, keys, cursors = state.labels, state.seeds, state.seed_keys, state.cursors
    cluster = cursors[CLUSTERS]
    if 8 * cursors[STALE] > cursors[SEEDS]:  # building anew beats popping them one by one
        size = ZERO
        for at in range(cursors[SEEDS]):
            seeds[size], keys[size] = seeds[at], keys[at]
            size += labels[seeds[size]] == FREE
        for at in range(size // 2 - 1, -1, -1):
            _sink(seeds, keys, size, at)
        cursors[SEEDS], cursors[STALE] = size, 0
    while cursors[SEEDS]:
        seed, core = seeds[0], np.inf
        if labels[seed] == FREE:
            core = _core_distance(lists, labels, seed, cluster, rule.min_samples)
            if core == keys[0]:
                spacing = max(core, state.least_spacings[seed])
                state.radii[cluster] = min(max(rule.growth * spacing, rule.min_radius), rule.cutoff)
                labels[seed] = cluster
                state.claimed[cursors[CLAIMED]] = seed
                cursors[CLAIMED] += 1
                return True
            if core == np.inf and lists.list_radii[seed] <= rule.cutoff:
                break
        if core <= rule.cutoff:
            keys[0] = core
        else:
            cursors[SEEDS] -= 1
            seeds[0], keys[0] = seeds[cursors[SEEDS]], keys[cursors[SEEDS]]
        _sink(seeds, keys, cursors[SEEDS], ZERO)
    for at in range(min(cursors[SEEDS], _LOOK_AHEAD)):
        seed = seeds[at]
        if (
            labels[seed] == FREE
            and lists.list_radii[seed] <= rule.cutoff
            and _core_distance(lists, labels, seed, cluster, rule.min_samples) == np.inf
        ):
            state.unsure[cursors[UNSURE]] = seed
            cursors[UNSURE] += 1
    return False


@kernel()
def _spread(lists: Lists, rule: Rule, state: State) -> None:
    """Claim all that the lists can reach from the open cluster's unsure and unvisited members."""
    labels, claimed, cursors = state.labels, state.claimed, state.cursors
    cluster = cursors[CLUSTERS]
    radius = state.radii[cluster]
    relisted, revisited, cursors[UNSURE] = cursors[UNSURE], 0, 0
    while revisited < relisted or cursors[NEXT] < cursors[CLAIMED]:
        if revisited < relisted:
            point = state.unsure[revisited]
            revisited += 1
        else:
            point = claimed[cursors[NEXT]]
            cursors[NEXT] += 1
        core = state.cores[point] = _core_distance(lists, labels, point, cluster, rule.min_samples)
        cut_short = lists.list_radii[point] <= radius
        if core <= radius:
            for at in range(lists.indptr[point], lists.indptr[point + 1]):
                if lists.distances[at] > radius:
                    break
                other = lists.indices[at]
                if labels[other] == FREE:
                    labels[other] = cluster
                    claimed[cursors[CLAIMED]] = other
                    cursors[CLAIMED] += 1
            if cut_short:
                state.crowded[cursors[CROWDED]] = point
                cursors[CROWDED] += 1
        elif cut_short:
            state.unsure[cursors[UNSURE]] = point
            cursors[UNSURE] += 1


@kernel()
def _widen(rule: Rule, state: State) -> bool:
    """Fit the open cluster's radius to its core members' mean spacing, if that is wider."""
    cursors = state.cursors
    radius = state.radii[cursors[CLUSTERS]]
    if rule.growth == 1 or radius == rule.cutoff:
        return False
    total, count = 0.0, 0
    for at in range(cursors[FIRST], cursors[CLAIMED]):
        point = state.claimed[at]
        if state.cores[point] <= radius:
            total += max(state.cores[point], state.least_spacings[point])
            count += 1
    wider = rule.growth * total / count
    if wider <= radius * _WORTH_WIDENING:
        return False
    state.radii[cursors[CLUSTERS]] = min(wider, rule.cutoff)
    cursors[NEXT], cursors[CROWDED] = cursors[FIRST], 0
    return True


@kernel()
def advance(lists: Lists, rule: Rule, state: State) -> int:
    """Run until DONE, or until the caller must search and call again.

    RELIST: renew the lists of `unsure`, from the points that closed clusters left.
    SWEEP: claim every free point within the open cluster's radius of one in `crowded`.
    """
    cursors = state.cursors
    while True:
        if cursors[FIRST] == cursors[CLAIMED]:
            cursors[UNSURE] = 0
            if not _seed_cluster(lists, rule, state):
                return RELIST if cursors[UNSURE] else DONE
        _spread(lists, rule, state)
        if cursors[UNSURE]:
            return RELIST
        if cursors[CROWDED]:
            return SWEEP
        if not _widen(rule, state):
            cursors[CLUSTERS] += 1
            cursors[STALE] += cursors[CLAIMED] - cursors[FIRST]
            cursors[FIRST] = cursors[CLAIMED]
