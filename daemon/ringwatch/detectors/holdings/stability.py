"""How far a member's place in its group rests on a few positions."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from ringwatch_algorithms.compiled import kernel
from ringwatch_algorithms.portfolios.distance import Portfolios, SparseRows, blend

_RESAMPLES = 100
_MOST_LANDMARKS = 12
_DRAWS = 1021  # positions past this many reuse the draws of earlier ones


def stabilities(
    portfolios: Portfolios, rows: NDArray[np.int64], cutoff: float
) -> NDArray[np.float64]:
    """For each member, the share of bootstrap samples of the group's positions that keep it linked.

    It is linked when it is within the cut-off of another member (in a large group, of an even
    sample), by the part of the composite distance that compares instruments.
    """
    held = portfolios.positions.take(rows)
    positions, columns = np.unique(held.indices, return_inverse=True)
    held = held._replace(indices=columns.astype(np.int32), width=len(positions))
    return _linked_shares(held, _draws(), portfolios.alpha, float(cutoff))


@cache
def _draws() -> NDArray[np.float64]:
    """How many times each position is drawn in each sample: a Poisson bootstrap."""
    return np.random.default_rng(0).poisson(1, (_DRAWS, _RESAMPLES)).astype(np.float64)


@kernel()
def _linked_shares(
    held: SparseRows, draws: NDArray[np.float64], alpha: float, cutoff: float
) -> NDArray[np.float64]:
    size, landmarks = len(held.indptr) - 1, min(len(held.indptr) - 1, _MOST_LANDMARKS)
    weights, squares = np.zeros((landmarks, held.width)), np.zeros((size, _RESAMPLES))
    for member in range(size):
        for entry in range(held.indptr[member], held.indptr[member + 1]):
            for sample in range(_RESAMPLES):
                drawn = draws[held.indices[entry] % _DRAWS, sample]
                squares[member, sample] += drawn * held.data[entry] ** 2
    for landmark in range(landmarks):
        other = landmark * size // landmarks
        for entry in range(held.indptr[other], held.indptr[other + 1]):
            weights[landmark, held.indices[entry]] = held.data[entry]

    shares, sums = np.zeros(size), np.empty((3, _RESAMPLES))
    linked = np.empty(_RESAMPLES, np.bool_)
    for member in range(size):
        linked[:] = False
        for landmark in range(landmarks):
            other = landmark * size // landmarks
            if other == member:
                continue
            sums[:] = 0
            for entry in range(held.indptr[member], held.indptr[member + 1]):
                mine, theirs = held.data[entry], weights[landmark, held.indices[entry]]
                for sample in range(_RESAMPLES if theirs else 0):
                    drawn = draws[held.indices[entry] % _DRAWS, sample]
                    sums[0, sample] += drawn * mine * theirs
                    sums[1, sample] += drawn * mine**2
                    sums[2, sample] += drawn * theirs**2
            for sample in range(_RESAMPLES):
                whole = squares[member, sample] * squares[other, sample]
                shared = sums[1, sample] * sums[2, sample]
                linked[sample] |= blend(alpha, sums[0, sample], whole, shared) <= cutoff
        for sample in range(_RESAMPLES):
            shares[member] += linked[sample]
    return shares / _RESAMPLES
