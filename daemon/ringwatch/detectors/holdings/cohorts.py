"""Accounts that concentrate in the same stocks, whether as a sector's funds or as a ring."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ringwatch.detectors.holdings.groups import RowGroups
from ringwatch.detectors.holdings.null import Null
from ringwatch_algorithms.compiled import kernel
from ringwatch_algorithms.portfolios.search import Pairs

_ROUNDS = 5
# A cohort favours a position that its members hold this many times as often as other accounts.
_FAVOURED = 3


class Tally(NamedTuple):
    """One entry for each position that a cohort holds."""

    cohort: NDArray[np.int64]
    position: NDArray[np.int64]
    members: NDArray[np.int64]  # that hold the position
    size: NDArray[np.int64]  # of the cohort
    usual: NDArray[np.float64]  # the share of all other accounts that hold it
    width: int  # the number of positions

    @classmethod
    def of(cls, null: Null, cohorts: RowGroups) -> "Tally":
        """`null` must count every account."""
        width, ones = len(null.holders), np.ones(len(null.indices), np.int32)
        held = csr_array((ones, null.indices, null.indptr), (null.kinds, width))
        members = ones[: len(cohorts.rows)], cohorts.rows, cohorts.indptr
        counts = (csr_array(members, (cohorts.total, null.kinds)) @ held).tocoo()
        size = cohorts.sizes[counts.row]
        usual = (null.holders[counts.col] - counts.data + 0.5) / (null.kinds - size + 1)
        return cls(counts.row.astype(np.int64), counts.col, counts.data, size, usual, width)

    @property
    def others(self) -> NDArray[np.float64]:
        """The share of a holder's fellow members that hold the position too."""
        return (self.members - 1) / (self.size - 1)

    @property
    def favoured(self) -> NDArray[np.bool_]:
        return self.members > _FAVOURED * self.usual * self.size

    def sum(self, values: NDArray[np.number | np.bool_]) -> NDArray[np.float64]:
        """By cohort."""
        return np.bincount(self.cohort, values).astype(np.float64)

    def owners(self, claims: NDArray[np.bool_], rank: NDArray[np.number]) -> NDArray[np.int64]:
        """For each position, the cohort of the highest rank among those that claim it, or -1."""
        ranked, best = np.append(rank.argsort(kind="stable"), -1), np.full(self.width, -1)
        np.maximum.at(best, self.position[claims], ranked[:-1].argsort()[self.cohort[claims]])
        return np.take(ranked, best)


def linked_cohorts(null: Null, links: Pairs, list_of: NDArray[np.int64]) -> RowGroups:
    """Gather the accounts whose lists are linked, and then those that hold what they favour.

    A position goes to the largest cohort that favours it, so the parts of one sector merge.
    """
    graph = links.graph(int(list_of.max(initial=-1)) + 1)
    cohorts = RowGroups.of_clusters(_propagate(graph.indptr, graph.indices, graph.data)[list_of])
    for _ in range(_ROUNDS):
        tally = Tally.of(null, cohorts)
        labels = main_sectors(null, tally.owners(tally.favoured, cohorts.sizes))
        cohorts = RowGroups.of_clusters(
            np.where(labels < 0, cohorts.label_rows(null.kinds), labels)
        )
    return cohorts


def main_sectors(null: Null, sector_of: NDArray[np.integer]) -> NDArray[np.int64]:
    """The sector that has most of each account's positions, or -1. A position in none is -1."""
    return _majorities(null.indptr, sector_of.astype(np.int32)[null.indices])


@kernel()
def _majorities(indptr: NDArray[np.int64], values: NDArray[np.int32]) -> NDArray[np.int64]:
    """Boyer and Moore's majority vote, row by row."""
    winners = np.full(len(indptr) - 1, -1)
    for row in range(len(winners)):
        leader = lead = votes = 0
        for entry in range(indptr[row], indptr[row + 1]):
            leader = leader if lead else values[entry]
            lead += 1 if values[entry] == leader else -1
        for entry in range(indptr[row], indptr[row + 1]):
            votes += values[entry] == leader
        if 2 * votes > indptr[row + 1] - indptr[row]:
            winners[row] = leader
    return winners


@kernel()
def _propagate(
    indptr: NDArray[np.integer], indices: NDArray[np.integer], distances: NDArray[np.float64]
) -> NDArray[np.int64]:
    """Each takes the commonest label among its neighbours, so a stray link joins no two cohorts."""
    labels, votes = np.arange(len(indptr) - 1), np.zeros(len(indptr) - 1)
    for _ in range(_ROUNDS):
        for row in range(len(labels)):
            best = 0.0
            for link in range(indptr[row], indptr[row + 1]):
                label = labels[indices[link]]
                votes[label] += 1 - distances[link]
                if votes[label] > best:
                    best, labels[row] = votes[label], label
            for link in range(indptr[row], indptr[row + 1]):
                votes[labels[indices[link]]] = 0
    return labels
