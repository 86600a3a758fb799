"""Identical portfolios, which would otherwise cost a distance for every pair of them."""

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
    bits = rows.data.view(np.uint64) if compare_weights else np.zeros(len(rows.data), np.uint64)
    original = _first_equal_row(rows.indptr, rows.indices, bits)
    is_first = original == np.arange(rows.height)
    return Distinct(np.flatnonzero(is_first), (is_first.cumsum() - 1)[original])


@kernel()
def _first_equal_row(
    indptr: NDArray[np.int64], indices: NDArray[np.int32], bits: NDArray[np.uint64]
) -> NDArray[np.int64]:
    count = len(indptr) - 1
    original = np.arange(count)
    table = np.full(3 * count + 1, -1)
    digests = np.empty(count, np.uint64)
    for row in range(count):
        start, length = indptr[row], indptr[row + 1] - indptr[row]
        digest = np.uint64(1)
        for entry in range(start, start + length):
            digest = (digest + np.uint64(indices[entry])) * np.uint64(0x9E3779B97F4A7C15)
            digest = (digest ^ bits[entry]) * np.uint64(0xBF58476D1CE4E5B9)
            digest ^= digest >> np.uint64(32)
        digests[row] = digest
        slot = np.int64(digest % np.uint64(len(table)))
        while table[slot] >= 0:
            other = table[slot]
            same = digests[other] == digest and indptr[other + 1] - indptr[other] == length
            for step in range(length if same else 0):
                mine, theirs = start + step, indptr[other] + step
                same &= indices[mine] == indices[theirs] and bits[mine] == bits[theirs]
            if same:
                original[row] = other
                break
            slot = (slot + 1) % len(table)
        else:
            table[slot] = row
    return original
