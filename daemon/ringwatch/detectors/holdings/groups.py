"""Many groups of rows in two arrays, so that all of them are measured at once."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ringwatch_algorithms.portfolios.distance import Portfolios, pair_distances

_MOST_LANDMARKS = 24


class Distances(NamedTuple):
    mean: NDArray[np.float64]
    nearest: NDArray[np.float64]


class RowGroups(NamedTuple):
    """Groups end to end. They may overlap, and one that loses its members keeps its label."""

    rows: NDArray[np.int64]
    labels: NDArray[np.int64]  # ascending
    total: int  # the number of groups

    @classmethod
    def of_clusters(cls, labels: NDArray[np.integer]) -> "RowGroups":
        """Group all rows by their labels. A negative label, or one used once, is no group."""
        rows = np.flatnonzero((labels >= 0) & (np.bincount(labels + 1)[labels + 1] > 1))
        rows = rows[labels[rows].argsort(kind="stable")]
        used, labels = np.unique(labels[rows], return_inverse=True)
        return cls(rows, labels, len(used))

    @property
    def sizes(self) -> NDArray[np.int64]:
        return np.bincount(self.labels, minlength=self.total)

    @property
    def indptr(self) -> NDArray[np.int64]:
        return np.append(0, self.sizes.cumsum())

    def keep(self, members: NDArray[np.bool_] | NDArray[np.int64]) -> "RowGroups":
        return RowGroups(self.rows[members], self.labels[members], self.total)

    def label_rows(self, rows: int) -> NDArray[np.int64]:
        """The label of each row of the market, or -1. The groups must not overlap."""
        labels = np.full(rows, -1)
        labels[self.rows] = self.labels
        return labels

    def first_of_each(self, kinds: NDArray[np.int64]) -> NDArray[np.int64]:
        """The places of the members that are the first of their kind in their group, ascending."""
        return np.sort(np.unique(self.labels * len(kinds) + kinds[self.rows], return_index=True)[1])

    def means(self, values: NDArray[np.float64 | np.bool_]) -> NDArray[np.float64]:
        """Each group's mean of a value for each member."""
        return np.bincount(self.labels, values, self.total) / np.maximum(self.sizes, 1)

    def distances(self, portfolios: Portfolios, to: "RowGroups | None" = None) -> Distances:
        """From each member to the others of its group, or of the group with its label in `to`.

        A large group is represented by an even sample. With no others, the distance is 1.
        """
        to = to or self
        sizes = to.sizes[self.labels]
        counts = np.minimum(sizes, _MOST_LANDMARKS)
        member = np.arange(len(self.rows)).repeat(counts)
        step = np.arange(len(member)) - (counts.cumsum() - counts)[member]
        other = to.rows[to.indptr[self.labels][member] + step * sizes[member] // counts[member]]
        apart = self.rows[member] != other
        member, other = member[apart], other[apart]
        measured = pair_distances(portfolios, self.rows[member], other)
        counts, nearest = np.bincount(member, minlength=len(sizes)), np.ones(len(sizes))
        np.minimum.at(nearest, member, measured)
        mean = np.bincount(member, measured, len(sizes)) / np.maximum(counts, 1)
        return Distances(np.where(counts > 0, mean, 1), nearest)
