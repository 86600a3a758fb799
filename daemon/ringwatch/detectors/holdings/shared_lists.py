"""Positions that are seen to belong to some other sector than a group's own.

A stock is in one sector. If two accounts share most of their lists and have little to do with a
group's basket, then the stocks that they share are their sector's, and cannot be the group's too.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import pdtrc

_ROWS_AT_ONCE = 500
_ALIKE = 1 / 2  # of the longer list
_UNLIKE = 1 / 3  # of what the pair has in common
_UNLIKELY = 0.05


class SharedLists:
    def __init__(self, held: csr_array) -> None:
        """Pair each account with its closest peer, if they are alike. `held` is 1 for a holding."""
        holders, breadths = held.T.tocsr(), np.diff(held.indptr)
        closest = np.full(len(breadths), -1)
        for start in range(0, len(breadths), _ROWS_AT_ONCE):
            some = slice(start, start + _ROWS_AT_ONCE)
            shares = (held[some] @ holders).toarray() / np.maximum.outer(breadths[some], breadths)
            np.fill_diagonal(shares[:, start:], 0)
            closest[some] = np.where(shares.max(axis=1) >= _ALIKE, shares.argmax(axis=1), -1)
        paired = np.flatnonzero(closest >= 0)
        one, other = held[paired], held[closest[paired]]
        self._both, self._either = one.minimum(other), one.maximum(other).T.tocsr()
        # Any pair may share a popular stock by chance.
        self._by_chance = len(paired) * (np.diff(holders.indptr) / len(breadths)) ** 2

    def elsewhere(self, baskets: csr_array) -> NDArray[np.bool_]:
        """By entry of the baskets: whether pairs unlike the basket share it beyond chance."""
        unlike = baskets @ self._either
        most = _UNLIKE * np.diff(self._both.indptr)
        unlike.data = (unlike.data <= most[unlike.indices]).astype(np.int32)
        unlike.eliminate_zeros()
        marked = baskets + baskets.multiply(unlike @ self._both)
        marked.sort_indices()
        pairs, expected = marked.data - 1, self._by_chance[marked.indices]
        found: NDArray[np.bool_] = (pairs > 0) & (pdtrc(pairs - 1, expected) < _UNLIKELY)
        return found
