"""Improve ALC's clusters under the objective (D - 1)·ΣL + Σ ln Γ(size).

The second term is a Chinese-restaurant prior on partitions. It charges a cluster for the number of
ways in which its members could have been picked, which the likelihood alone does not: with many
more series than bars, ALC splits true clusters and fills the gaps with chance ones.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from ringwatch_algorithms.alc.moves import move_series
from ringwatch_algorithms.alc.scores import Rows
from ringwatch_algorithms.alc.search import (
    Floats,
    Labels,
    likelihoods,
    merge_clusters,
    renumber,
    summarise,
)

SAME_FACTOR = 0.6  # clusters merge only if their sums correlate above this
_MOST_ROUNDS = 100
_NEARLY_SETTLED = 0.03  # the share of series still moving
_DISSOLVED_SHARES = (0.4, 0.1, 1.0)  # of the doubtful clusters; each is tried until it fails
_MINORITY = 0.25  # of the series
_LOG_ODDS = 1.0  # in noise, many a chance cluster is very slightly better kept than dissolved

# The shortlist of doubtful clusters. Its lengths are in units of √N, so a pass over it costs N·√N.
_SHORTLISTS = (5, 2.5, 1.4)
_ENOUGH_FOUND = 0.6  # with more clusters than this in the end, the list may have been too short
_SHORTLIST_ROUNDS = 2  # of each settling: chance clusters would go on trading members


class _Assessment(NamedTuple):
    labels: Labels
    sizes: Floats
    evidence: Floats  # each cluster's log-likelihood ratio, (D - 1)·L
    charge: Floats  # what the best of all sets of that size could reach by chance

    @property
    def worth(self) -> Floats:
        """Each cluster's part of the objective, less the odds that it must beat to be kept."""
        return np.asarray(self.evidence + gammaln(self.sizes) - _LOG_ODDS * (self.sizes > 1))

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

    @property
    def mostly_sure(self) -> bool:
        return bool(self.sizes[self.doubtful].sum() < _MINORITY * len(self.labels))

    def improves_on(self, other: "_Assessment") -> bool:
        return len(self.sizes) < len(other.sizes) and self.worth.sum() > other.worth.sum()

    def without(self, clusters: Labels) -> Labels:
        """The labels, with -1 for these clusters' members and no gap in the others' numbers."""
        kept = np.ones(len(self.sizes), bool)
        kept[clusters] = False
        return np.where(kept, kept.cumsum() - 1, -1)[self.labels]

    def shortlist(self, length: float) -> Labels:
        """The labels of the sure clusters and the most promising doubtful ones; -1 for the rest."""
        doubtful, promise = self.doubtful, self.evidence - self.charge / 2
        dropped = doubtful[np.argsort(-promise[doubtful], kind="stable")][round(length) :]
        return self.without(np.append(dropped, np.flatnonzero(self.sizes == 1)))


class _Objective(NamedTuple):
    """The objective over one set of series, and the steps that raise it."""

    rows: Rows
    precomputed: bool
    prior: float  # 1 / (D - 1), since the kernels count likelihood by the bar

    def assess(self, labels: Labels) -> _Assessment:
        labels, series = renumber(labels), len(labels)
        _, sizes, totals = summarise(self.rows, self.precomputed, labels)
        sets = gammaln(series + 1) - gammaln(sizes + 1) - gammaln(series - sizes + 1)
        evidence = likelihoods(sizes, totals) / self.prior
        return _Assessment(labels, sizes, evidence, sets + math.log(series))

    def move(self, labels: Labels, movers: Labels | None = None, alone: float = 0) -> Floats:
        movers = np.arange(len(labels)) if movers is None else movers
        gains = move_series(*self, labels, movers, alone * self.prior)
        return gains / self.prior

    def place(self, labels: Labels) -> Labels:
        """Put each series labelled -1 where it gains most."""
        self.move(labels, np.flatnonzero(labels < 0))
        return renumber(labels)

    def prune(self, current: _Assessment, clusters: Labels) -> _Assessment:
        """Dissolve each of these clusters whose members are worth more in the other clusters."""
        trial = current.without(clusters)
        movers = np.flatnonzero(trial < 0)
        homes = current.labels[movers]
        elsewhere = np.bincount(homes, self.move(trial, movers), len(current.sizes))
        trial = np.append(np.delete(np.arange(len(current.sizes)), clusters), -1)[trial]
        trial[movers] = np.where((current.worth >= elsewhere)[homes], homes, trial[movers])
        return self.assess(trial)

    def improve(self, labels: Labels, rounds: int = _MOST_ROUNDS) -> _Assessment:
        """Settle, and then dissolve doubtful clusters for as long as the objective rises.

        Single moves cannot empty a chance cluster: each member was picked because it fits there.
        """

        def settled(labels: Labels) -> _Assessment:
            still_moving = int(_NEARLY_SETTLED * len(labels))
            return self.assess(
                settle(self.rows, self.precomputed, labels, self.prior, still_moving, rounds)
            )

        current, shares, pruning = settled(labels), list(_DISSOLVED_SHARES), True
        while shares and len(doubtful := current.doubtful):
            # Pruning moves only the members, but needs the other clusters to be in good shape.
            if pruning and current.mostly_sure:
                outcome = self.prune(current, doubtful)
                if pruning := outcome.improves_on(current):
                    current = outcome
                continue
            count = math.ceil(shares[0] * len(doubtful))
            outcome = settled(self.place(current.without(doubtful[:count])))
            if outcome.improves_on(current):
                current = outcome
            else:
                shares = [each for each in shares[1:] if math.ceil(each * len(doubtful)) != count]
        return current

    def improve_shortlist(self, current: _Assessment) -> _Assessment | None:
        """Improve only the most promising of many doubtful clusters.

        Returns None if the others may matter: many clusters prove real, or the market is faint.
        While the list is cut down, a series alone earns what it would in a background of all N. So
        a small true cluster gathers its members undiluted, and a chance one loses its own.
        """
        series = len(current.labels)
        unit = math.sqrt(series)
        if len(current.doubtful) <= _SHORTLISTS[0] * unit:
            return None
        for length in _SHORTLISTS[:-1]:
            labels = current.shortlist(length * unit)
            self.move(labels, alone=math.log(series))
            current = self.assess(labels)
        found = self.improve(
            self.place(current.shortlist(_SHORTLISTS[-1] * unit)), _SHORTLIST_ROUNDS
        )
        few = np.count_nonzero(found.sizes > 1) < _ENOUGH_FOUND * unit
        return found if few and found.mostly_sure else None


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
    objective = _Objective(rows, precomputed, 1 / max(bars - 1, 1))
    found = objective.improve_shortlist(objective.assess(labels))
    if found is None:
        objective.move(labels)  # before any merge, or a diluted ring is lost in its sector
        found = objective.improve(renumber(labels))
    found = objective.assess(settle(rows, precomputed, found.labels, objective.prior))
    return renumber(found.without(found.background))


def settle(
    rows: Rows,
    precomputed: bool,
    labels: Labels,
    prior: float,
    still_moving: int = 0,
    rounds: int = _MOST_ROUNDS,
) -> Labels:
    """Alternate merges and moves, until at most `still_moving` series move in a round."""
    everyone = np.arange(len(rows))
    for _ in range(rounds):
        labels = merge_clusters(rows, precomputed, labels, prior, SAME_FACTOR)
        gains = move_series(rows, precomputed, prior, labels, everyone, 0.0)
        labels = renumber(labels)
        if np.count_nonzero(gains) <= still_moving:
            break
    return labels


def join_fragments(rows: Rows, labels: Labels, bars: float) -> Labels:
    """Merge the clusters that share a factor, among those too strong to be chance."""
    prior = 1 / max(bars - 1, 1)
    current = _Objective(rows, False, prior).assess(labels)
    labels = current.labels
    members = np.flatnonzero((current.evidence >= current.charge)[labels])
    fragments = np.unique(labels[members], return_inverse=True)[1]
    labels[members] = len(current.sizes) + merge_clusters(
        rows[members], False, fragments, prior, SAME_FACTOR
    )
    return renumber(np.unique(labels, return_inverse=True)[1])
