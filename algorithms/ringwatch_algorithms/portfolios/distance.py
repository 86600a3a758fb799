"""Huang and Jiang's composite distance between portfolios.

    blend(x, y) = alpha * cosine distance + (1 - alpha) * cosine distance on what both hold
    distance    = (1 - beta) * blend(instruments) + beta * blend(sector totals)

`alpha=1, beta=0` is the cosine distance. A cosine of nothing is 0, so portfolios with no instrument
or sector in common are at 1. Shorts are negative weights, and opposite bets can reach 2.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array

from ringwatch_algorithms.compiled import kernel

# Rounding leaves equal portfolios this far apart at most.
ROUNDING = 1e-12


class SparseRows(NamedTuple):
    """The arrays of a CSR matrix, with columns ascending in each row."""

    indptr: NDArray[np.int64]
    indices: NDArray[np.int32]
    data: NDArray[np.float64]
    width: int

    @classmethod
    def of(cls, matrix: csr_array) -> "SparseRows":
        return cls(
            matrix.indptr.astype(np.int64, copy=False),
            matrix.indices.astype(np.int32, copy=False),
            matrix.data,
            int(matrix.shape[1]),
        )

    @property
    def height(self) -> int:
        return len(self.indptr) - 1

    def matrix(self) -> csr_array:
        return csr_array((self.data, self.indices, self.indptr), (self.height, self.width))

    def transposed(self) -> "SparseRows":
        return SparseRows.of(self.matrix().T.tocsr())

    def take(self, rows: NDArray[np.integer]) -> "SparseRows":
        indptr, entries = self.entries(rows)
        return SparseRows(indptr, self.indices[entries], self.data[entries], self.width)

    def entries(self, rows: NDArray[np.integer]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The row pointers that these rows would have alone, and where their entries are now."""
        starts = self.indptr[rows]
        lengths = self.indptr[rows + 1] - starts
        indptr = np.zeros(len(rows) + 1, np.int64)
        lengths.cumsum(out=indptr[1:])
        return indptr, (starts - indptr[:-1]).repeat(lengths) + np.arange(indptr[-1])


class Portfolios(NamedTuple):
    """Portfolios ready to be compared, one a row. Made by `prepare`."""

    positions: SparseRows  # each of unit length
    sector_of: NDArray[np.int32]  # by instrument
    alpha: float
    beta: float

    def take(self, rows: NDArray[np.integer]) -> "Portfolios":
        return self._replace(positions=self.positions.take(rows))


def prepare(
    weights: Any, sectors: ArrayLike | None = None, alpha: float = 0.5, beta: float = 0.2
) -> Portfolios:
    """Check and scale a dense or sparse matrix of accounts by instruments, which is not changed.

    `sectors` has a label for each instrument. One that is unknown (None, "", NaN or negative) makes
    the instrument a sector of its own, so it can match only itself. A sector's longs and shorts are
    totalled apart: netting would leave a hedged book with nothing but noise.
    """
    if not (0 <= alpha <= 1 and 0 <= beta <= 1):
        raise ValueError(f"alpha and beta must be between 0 and 1, not {alpha} and {beta}")
    matrix = csr_array(weights, dtype=np.float64, copy=True)
    if matrix.ndim != 2:
        raise ValueError("weights must be a matrix of accounts by instruments")
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if not np.isfinite(matrix.data).all():
        raise ValueError("weights must not contain NaN or infinity")
    positions = SparseRows.of(matrix)
    _scale_to_unit_length(positions.indptr, positions.data)
    sector_of = _sector_codes(sectors, positions.width)
    if len(np.unique(sector_of)) == positions.width:
        beta = 0  # the two blends would say the same
    return Portfolios(positions, sector_of, float(alpha), float(beta))


def _sector_codes(sectors: ArrayLike | None, width: int) -> NDArray[np.int32]:
    """Each sector is coded as the first of its instruments."""
    if sectors is None:
        return np.arange(width, dtype=np.int32)
    labels = sectors if isinstance(sectors, np.ndarray) else np.asarray(sectors, dtype=object)
    if labels.shape != (width,):
        raise ValueError(f"sectors must hold one label for each of the {width} instruments")
    if labels.dtype.kind in "iuf":
        known = labels >= 0
    else:
        known = np.array([bool(s) if isinstance(s, str | None) else s >= 0 for s in labels], bool)
        labels = labels.astype(str)
    _, first, sector = np.unique(labels, return_index=True, return_inverse=True)
    return np.where(known, first[sector], np.arange(width)).astype(np.int32)


@kernel()
def _scale_to_unit_length(indptr: NDArray[np.int64], data: NDArray[np.float64]) -> None:
    for row in range(len(indptr) - 1):
        largest = squares = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            largest = max(largest, abs(data[entry]))
        for entry in range(indptr[row], indptr[row + 1]):
            data[entry] /= largest  # so that no unit overflows when squared
            squares += data[entry] ** 2
        for entry in range(indptr[row], indptr[row + 1]):
            data[entry] /= np.sqrt(squares)


def pair_distances(portfolios: Portfolios, first: ArrayLike, second: ArrayLike) -> NDArray[Any]:
    """The distance from each row in `first` to its match in `second`. The two broadcast.

    It is quickest when equal values of `first` stand together.
    """
    ends = np.empty((2, *np.broadcast(first, second).shape), np.int32)
    ends[0], ends[1] = first, second
    if ends.size and not 0 <= ends.min() <= ends.max() < portfolios.positions.height:
        raise ValueError("a row is out of range")
    left, right = ends.reshape(2, -1)
    return distances_within(portfolios, left, right, np.inf).reshape(ends.shape[1:])


def distance_matrix(portfolios: Portfolios, rows: ArrayLike | None = None) -> NDArray[np.float64]:
    """All distances among a few rows, or among all of them."""
    chosen = np.arange(portfolios.positions.height) if rows is None else np.asarray(rows)
    upper = np.triu_indices(len(chosen), 1)
    distances = np.zeros((len(chosen), len(chosen)))
    distances[upper] = pair_distances(portfolios, chosen[upper[0]], chosen[upper[1]])
    return distances + distances.T


@kernel(fastmath={"reassoc"})
def distances_within(
    portfolios: Portfolios, first: NDArray[np.int32], second: NDArray[np.int32], cutoff: float
) -> NDArray[np.float64]:
    """Distances of unchecked pairs. One above the cut-off may be understated, yet stays above."""
    (indptr, indices, data, width), sector_of, alpha, beta = portfolios
    distances = np.empty(len(first))
    held = np.zeros(width)
    own_totals, other_totals = np.zeros(2 * width), np.zeros(2 * width)
    start = stop = 0
    own_squares = 0.0
    for pair in range(len(first)):
        if pair == 0 or first[pair] != first[pair - 1]:
            for entry in range(start, stop):
                held[indices[entry]] = 0
                own_totals[2 * sector_of[indices[entry]] + (data[entry] < 0)] = 0
            start, stop = indptr[first[pair]], indptr[first[pair] + 1]
            own_squares = 0.0
            for entry in range(start, stop):
                held[indices[entry]] = data[entry]
                leg = 2 * sector_of[indices[entry]] + (data[entry] < 0)
                own_squares += data[entry] * (data[entry] + 2 * own_totals[leg])
                own_totals[leg] += data[entry]

        other = range(indptr[second[pair]], indptr[second[pair] + 1])
        dot = own_shared = other_shared = 0.0
        # Unsigned indices need no check for wrapping round, which lets this loop vectorise.
        for at in range(np.uint64(other.start), np.uint64(other.stop)):
            own, theirs = held[np.uint32(indices[at])], data[at]
            dot += own * theirs
            own_shared += own * own
            other_shared += theirs * theirs if own != 0 else 0.0
        distance = (1 - beta) * blend(alpha, dot, 1.0, own_shared * other_shared)

        if beta > 0 and distance <= cutoff + ROUNDING:
            for entry in other:
                other_totals[2 * sector_of[indices[entry]] + (data[entry] < 0)] += data[entry]
            dot = own_shared = other_shared = other_squares = 0.0
            for entry in other:
                leg = 2 * sector_of[indices[entry]] + (data[entry] < 0)
                total, other_totals[leg] = other_totals[leg], 0.0
                dot += own_totals[leg] * total
                own_shared += (total != 0) * own_totals[leg] ** 2
                other_shared += (own_totals[leg] != 0) * total**2
                other_squares += total**2
            distance += beta * blend(
                alpha, dot, own_squares * other_squares, own_shared * other_shared
            )
        distances[pair] = min(distance, 2.0) if distance > ROUNDING else 0.0
    return distances


@kernel(inline="always")
def blend(alpha: float, dot: float, squares: float, shared_squares: float) -> float:
    if shared_squares == 0:
        return 1.0
    return float(1 - alpha * dot / np.sqrt(squares) - (1 - alpha) * dot / np.sqrt(shared_squares))
