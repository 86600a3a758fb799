"""Identical rows, which would otherwise cost a distance for every pair of them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ringwatch_algorithms.compiled import kernel
from ringwatch_algorithms.portfolios.distance import SparseRows


class Distinct(NamedTuple):
    first: NDArray[np.int64]  # the first row of each kind, ascending
    kind: NDArray[np.int64]  # each row's index into first

    @classmethod
    def of(cls, keys: NDArray[np.integer]) -> "Distinct":
        """Rows with equal keys are of one kind."""
        _, first, key = np.unique(keys, return_index=True, return_inverse=True)
        return cls(*np.unique(first[key], return_inverse=True))

    @property
    def counts(self) -> NDArray[np.int64]:
        return np.bincount(self.kind, minlength=len(self.first))


def distinct_rows(rows: SparseRows, *, compare_weights: bool = True) -> Distinct:
    """Sort rows into kinds by their columns and, unless told otherwise, their values."""
    words = np.empty((len(rows.indices), 1 + compare_weights), np.uint64)
    words[:, 0] = rows.indices
    if compare_weights:
        words[:, 1] = rows.data.view(np.uint64)
    return _distinct(rows.indptr * words.shape[1], words.ravel())


def distinct_points(points: NDArray[np.float64]) -> Distinct:
    """The same for a dense table, in which -0.0 differs from 0.0."""
    return _distinct(np.arange(len(points) + 1) * points.shape[1], points.ravel().view(np.uint64))


def _distinct(indptr: NDArray[np.int64], words: NDArray[np.uint64]) -> Distinct:
    original = _first_equal_row(indptr, words)
    is_first = original == np.arange(len(original))
    return Distinct(np.flatnonzero(is_first), (is_first.cumsum() - 1)[original])


@kernel()
def _first_equal_row(indptr: NDArray[np.int64], words: NDArray[np.uint64]) -> NDArray[np.int64]:
    count = len(indptr) - 1
    original = np.arange(count)
    table = np.full(3 * count + 1, -1)
    digests = np.empty(count, np.uint64)
    for row in range(count):
        start, length = indptr[row], indptr[row + 1] - indptr[row]
        digest = np.uint64(1)
        for entry in range(start, start + length):
            digest = (digest ^ words[entry]) * np.uint64(0xBF58476D1CE4E5B9)
            digest ^= digest >> np.uint64(32)
        digests[row] = digest
        slot = np.int64(digest % np.uint64(len(table)))
        while table[slot] >= 0:
            other = table[slot]
            same = digests[other] == digest and indptr[other + 1] - indptr[other] == length
            for step in range(length if same else 0):
                same &= words[start + step] == words[indptr[other] + step]
            if same:
                original[row] = other
                break
            slot = (slot + 1) % len(table)
        else:
            table[slot] = row
    return original
