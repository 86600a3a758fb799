"""Improve ALC's clusters under the objective (D - 1)·ΣL + Σ ln Γ(size).

The second term is a Chinese-restaurant prior on partitions. It charges a cluster for the number of
ways in which its members could have been picked, which the likelihood alone does not: with many
more series than bars, ALC splits true clusters and fills the gaps with chance ones.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from ringwatch_algorithms.alc.scores import Rows
from ringwatch_algorithms.alc.search import (
    FIRST,
    Floats,
    Labels,
    add_row,
    block_rows,
    cross_sums,
    likelihood,
    likelihoods,
    may_gain,
    merge_clusters,
    next_above,
    renumber,
    summarise,
)
from ringwatch_algorithms.compiled import VECTORISE, kernel

SAME_FACTOR = 0.6  # clusters merge only if their sums correlate above this
_LEAST_GAIN = 1e-5  # above the rounding of the cross sums, so that moves cannot cycle
_MOST_ROUNDS = 100
_NEARLY_SETTLED = 0.03  # the share of series still moving
_DISSOLVED_SHARES = (0.4, 0.1, 1.0)  # of the doubtful clusters; each is tried until it fails


class _Assessment(NamedTuple):
    sizes: Floats
    evidence: Floats  # each cluster's log-likelihood ratio, (D - 1)·L
    charge: Floats  # what the best of all sets of that size could reach by chance

    @property
    def objective(self) -> float:
        return float(self.evidence.sum() + gammaln(self.sizes).sum())

    @property
    def background(self) -> Labels:
        """Clusters that only the prior holds together: series with next to nothing in common."""
        return np.flatnonzero(self.evidence < np.maximum(self.charge, self.sizes) / 2)

    @property
    def doubtful(self) -> Labels:
        """Clusters that could be chance, weakest first, but for the largest of the background."""
        doubtful, background = (self.evidence < self.charge) & (self.sizes > 1), self.background
        if len(background):
            doubtful[background[self.sizes[background].argmax()]] = False
        found = np.flatnonzero(doubtful)
        return found[np.argsort(self.evidence[found], kind="stable")]


def refine(rows: Rows, labels: Labels, bars: float, *, precomputed: bool = False) -> Labels:
    """Move series, merge clusters and dissolve doubtful ones for as long as the objective rises.

    Series that end up related to nothing stand alone. With infinite `bars` the correlations are
    taken as exact, and the likelihood alone decides.
    """
    if len(labels) != len(rows):
        raise ValueError(f"got {len(labels)} labels for {len(rows)} rows")
    rows = np.ascontiguousarray(rows, np.float32)
    labels = renumber(np.where(labels < 0, -1, np.unique(labels, return_inverse=True)[1]))
    if len(rows) < 2 or math.isinf(bars):
        return settle(rows, precomputed, labels, 0.0)
    prior, still_moving = 1 / max(bars - 1, 1), int(_NEARLY_SETTLED * len(rows))
    labels = settle(rows, precomputed, labels, prior, still_moving)
    current, shares = _assess(rows, precomputed, labels, prior), list(_DISSOLVED_SHARES)
    # Single moves cannot empty a chance cluster: each member was picked because it fits there.
    while shares and len(doubtful := current.doubtful):
        dissolved = doubtful[: math.ceil(shares[0] * len(doubtful))]
        trial = np.where(np.isin(labels, dissolved), -1, labels)
        move_series(rows, precomputed, trial, prior)
        trial = settle(rows, precomputed, renumber(trial), prior, still_moving)
        outcome = _assess(rows, precomputed, trial, prior)
        if outcome.objective > current.objective and len(outcome.sizes) < len(current.sizes):
            labels, current = trial, outcome
        else:
            shares = [
                share for share in shares[1:] if math.ceil(share * len(doubtful)) != len(dissolved)
            ]
    labels = settle(rows, precomputed, labels, prior)
    background = _assess(rows, precomputed, labels, prior).background
    return renumber(np.where(np.isin(labels, background), -1, labels))


def settle(
    rows: Rows, precomputed: bool, labels: Labels, prior: float, still_moving: int = 0
) -> Labels:
    """Alternate merges and moves, until at most `still_moving` series move in a round."""
    for _ in range(_MOST_ROUNDS):
        labels = merge_clusters(rows, precomputed, labels, prior, SAME_FACTOR)
        moved = move_series(rows, precomputed, labels, prior)
        labels = renumber(labels)
        if moved <= still_moving:
            break
    return labels


def join_fragments(rows: Rows, labels: Labels, bars: float) -> Labels:
    """Merge the clusters that share a factor, among those too strong to be chance."""
    prior = 1 / max(bars - 1, 1)
    current = _assess(rows, False, labels, prior)
    members = np.flatnonzero((current.evidence >= current.charge)[labels])
    fragments = np.unique(labels[members], return_inverse=True)[1]
    labels = labels.copy()
    labels[members] = len(current.sizes) + merge_clusters(
        rows[members], False, fragments, prior, SAME_FACTOR
    )
    return renumber(np.unique(labels, return_inverse=True)[1])


def _assess(rows: Rows, precomputed: bool, labels: Labels, prior: float) -> _Assessment:
    _, sizes, totals = summarise(rows, precomputed, labels)
    series = len(labels)
    sets = gammaln(series + 1) - gammaln(sizes + 1) - gammaln(series - sizes + 1)
    return _Assessment(sizes, likelihoods(sizes, totals) / prior, sets + math.log(series))


@kernel(fastmath=VECTORISE)
def _correlation(data: Rows, precomputed: bool, first: int, second: int) -> float:
    if precomputed:
        return float(data[first, second])
    total = np.float32(0)
    for bar in range(data.shape[1]):
        total += data[first, bar] * data[second, bar]
    return float(total)


@kernel()
def move_series(data: Rows, precomputed: bool, labels: Labels, prior: float) -> int:
    """Give each series one chance to raise ΣL + prior·Σ ln Γ(size) by changing its cluster.

    Changes `labels` in place, where -1 is a series alone, and returns how many moved.
    """
    sums, sizes, totals = summarise(data, precomputed, labels)
    count, moved = len(sums), 0
    if not count:
        return 0
    scores, bonuses = likelihoods(sizes, totals), np.zeros(count)
    for cluster in range(count):
        if not totals[cluster]:  # nothing joins a constant series
            sizes[cluster] = 0
        bonuses[cluster] = prior * math.log(max(sizes[cluster], 1))
    step = block_rows(count)
    room, may_help = np.empty(step * count, np.float32), np.empty(count, np.float32)

    for start in range(0, len(data), step):
        cross = cross_sums(data[start : start + step], sums, precomputed, labels, room)
        for row in range(len(cross)):
            series = start + row
            own, itself = labels[series], _correlation(data, precomputed, series, series)
            if not itself or (own >= 0 and not sizes[own]):
                continue
            target, best, rest, rest_score, rest_bonus = -1, 0.0, 0.0, 0.0, 0.0
            if own >= 0:
                rest = totals[own] - 2 * np.float64(cross[row, own]) + itself
                rest_score = likelihood(sizes[own] - 1, rest)
                rest_bonus = prior * math.log(max(sizes[own] - 1, 1))
                staying = scores[own] - rest_score + rest_bonus + _LEAST_GAIN
                if staying > 0:
                    target, best = own, staying
            for other in range(count):
                total = totals[other] + 2 * np.float64(cross[row, other]) + itself
                part, needed = totals[other] / sizes[other], best - bonuses[other]
                may_help[other] = may_gain(sizes[other] + 1, total, 1.0, part, needed)
            other = next_above(may_help, FIRST, 0.0)
            while other < count:
                if other != own and sizes[other]:
                    total = totals[other] + 2 * np.float64(cross[row, other]) + itself
                    gain = likelihood(sizes[other] + 1, total) - scores[other] + bonuses[other]
                    if gain > best:
                        target, best = other, gain
                other = next_above(may_help, other + 1, 0.0)
            if target == own:
                continue

            labels[series], moved = target, moved + 1
            if own >= 0:
                sizes[own], totals[own] = sizes[own] - 1, rest
                scores[own], bonuses[own] = rest_score, rest_bonus
                add_row(sums[own], data[series], -1.0)
            if target >= 0:
                sizes[target] += 1
                totals[target] += 2 * np.float64(cross[row, target]) + itself
                scores[target] = likelihood(sizes[target], totals[target])
                bonuses[target] = prior * math.log(sizes[target])
                add_row(sums[target], data[series], 1.0)
            for later in range(row + 1, len(cross)):
                correlation = _correlation(data, precomputed, series, start + later)
                if own >= 0:
                    cross[later, own] -= correlation
                if target >= 0:
                    cross[later, target] += correlation
    return moved
