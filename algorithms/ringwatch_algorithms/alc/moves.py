"""The refinement's kernel: move single series between clusters.

A block of series is screened against every cluster by one matrix product and a bound. Those that
might gain are then scored exactly, one by one, so every move raises the objective. A gain that only
an earlier move in the block opened up waits for the next pass.
"""

import math

import numpy as np

from ringwatch_algorithms.alc.scores import Rows
from ringwatch_algorithms.alc.search import (
    Floats,
    Labels,
    add_row,
    copy_row,
    dot,
    likelihood,
    likelihoods,
    summarise,
)
from ringwatch_algorithms.compiled import VECTORISE, kernel
from ringwatch_algorithms.products import Indices

_LEAST_GAIN = 1e-5  # above the rounding of the cross sums, so that moves cannot cycle
_BLOCK = 160  # not a power of two, which would put a column's bounds in few lines of the cache


@kernel(fastmath=VECTORISE)
def bound_gains(
    cross: Rows,
    sizes: Floats,
    totals: Floats,
    bonuses: Floats,
    owners: Indices,
    bounds: Rows,
    highest: Rows,
    likeliest: Indices,
) -> None:
    """The most that each series (a column) can gain by joining each other cluster (a row).

    This is `may_gain` solved for the gain. It is written around the rise in total / size, so that
    float32 loses nothing by cancellation. `highest` and `likeliest` get each column's maximum.
    """
    nothing = np.float32(-np.inf)
    for turn in range(len(owners)):
        highest[turn], likeliest[turn] = nothing, 0
    for cluster in range(len(sizes)):
        size, number = sizes[cluster], np.int32(cluster)
        mean = max(totals[cluster] / max(size, 1.0), 1.0)
        slope = np.float32(2 / (size + 1))
        offset = np.float32((totals[cluster] + 1) / (size + 1) - mean)
        before, room = np.float32(mean), np.float32(size + 1 - mean)
        weight = np.float32(size / 2 * (1 + 1e-4))  # allows for rounding
        bonus = np.float32(bonuses[cluster]) if size else nothing
        for turn in range(len(owners)):
            rise = slope * cross[cluster, turn] + offset
            spread = max((before + rise) * (room - rise), np.float32(1e-12))
            bound = weight * (before - np.float32(1) + rise) * rise / spread + bonus
            bounds[cluster, turn] = nothing if owners[turn] == number else bound
        for turn in range(len(owners)):
            bound, top = bounds[cluster, turn], highest[turn]
            likeliest[turn] = number if bound > top else likeliest[turn]
            highest[turn] = bound if bound > top else top


@kernel()
def move_series(
    data: Rows, precomputed: bool, prior: float, labels: Labels, movers: Labels, alone: float
) -> Floats:
    """Give each of `movers` a chance to raise ΣL + prior·Σ ln Γ(size) by changing its cluster.

    Changes `labels` in place, and returns what each mover gained. A label of -1 is a series that
    stands alone, which earns `alone`.
    """
    sums, sizes, totals = summarise(data, precomputed, labels)
    count, gains = len(sums), np.zeros(len(movers))
    if not count:
        return gains
    scores = likelihoods(sizes, totals)
    bonuses, rest_bonuses = np.zeros(count), np.zeros(count)  # for one more member, and the last
    for cluster in range(count):
        if not totals[cluster]:  # nothing joins a constant series
            sizes[cluster] = 0
        bonuses[cluster] = prior * math.log(max(sizes[cluster], 1))
        rest_bonuses[cluster] = prior * math.log(max(sizes[cluster] - 1, 1))
    block = np.zeros((_BLOCK, data.shape[1]), np.float32)
    cross, bounds = np.zeros((count, _BLOCK), np.float32), np.zeros((count, _BLOCK), np.float32)
    owners, likeliest = np.zeros(_BLOCK, np.int32), np.zeros(_BLOCK, np.int32)
    highest, changed_in = np.zeros(_BLOCK, np.float32), np.zeros(count, np.int64)

    for start in range(0, len(movers), _BLOCK):
        turns, stamp = min(_BLOCK, len(movers) - start), start + 1
        for turn in range(turns):
            series = movers[start + turn]
            owners[turn] = labels[series]
            if precomputed:
                for cluster in range(count):
                    cross[cluster, turn] = sums[cluster, series]
            else:
                copy_row(block[turn], data[series])
        if not precomputed:
            np.dot(sums, block.T, cross)
        bound_gains(cross, sizes, totals, bonuses, owners, bounds, highest, likeliest)

        for turn in range(turns):
            series = movers[start + turn]
            own = labels[series]
            itself = _cross_sum(data, series, data, precomputed, series)
            if not itself or (own >= 0 and not sizes[own]):
                continue
            target, best, joined, rest, staying = -1, alone, 0.0, 0.0, alone
            if own >= 0:
                shared: float = np.float64(cross[own, turn])
                if changed_in[own] == stamp:
                    shared = _cross_sum(sums, own, data, precomputed, series)
                rest = totals[own] - 2 * shared + itself
                staying = scores[own] - likelihood(sizes[own] - 1, rest) + rest_bonuses[own]
                if staying + _LEAST_GAIN > alone:
                    target, best = own, staying + _LEAST_GAIN
            if highest[turn] > best:
                for step in range(-1, count):  # the likeliest first, which rules out most others
                    other = step if step >= 0 else likeliest[turn]
                    if bounds[np.uint64(other), turn] > best and sizes[other]:
                        bounds[other, turn] = -np.inf
                        shared = _cross_sum(sums, other, data, precomputed, series)
                        total = totals[other] + 2 * shared + itself
                        gain = likelihood(sizes[other] + 1, total) - scores[other] + bonuses[other]
                        if gain > best:
                            target, best, joined = other, gain, total
            if target == own:
                continue

            labels[series], gains[start + turn] = target, best - staying
            for cluster, sign, total in (own, -1.0, rest), (target, 1.0, joined):
                if cluster >= 0:
                    size = sizes[cluster] = sizes[cluster] + sign
                    totals[cluster], scores[cluster] = total, likelihood(size, total)
                    bonuses[cluster] = prior * math.log(max(size, 1))
                    rest_bonuses[cluster] = prior * math.log(max(size - 1, 1))
                    changed_in[cluster] = stamp
                    add_row(sums[cluster], data[series], sign)
    return gains


@kernel(forceinline=True)
def _cross_sum(sums: Rows, row: int, data: Rows, precomputed: bool, series: int) -> float:
    return np.float64(sums[row, series]) if precomputed else dot(sums, row, data, series)
