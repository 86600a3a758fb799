"""Every pair of portfolios within a cut-off, found exactly and with no dense matrix."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ringwatch_algorithms.compiled import kernel
from ringwatch_algorithms.pool import Pool, ThreadPool
from ringwatch_algorithms.portfolios.distance import Portfolios, SparseRows, distances_within
from ringwatch_algorithms.portfolios.index import Lists, build_index

_BATCH = 2**17
_VISITS_PER_TASK = 2**18
_MOST_TASKS = 64


class Pairs(NamedTuple):
    """Each pair once, with `first < second`, sorted by `first`."""

    first: NDArray[np.int32]
    second: NDArray[np.int32]
    distance: NDArray[np.float64]

    def where(self, chosen: NDArray[np.bool_] | NDArray[np.intp]) -> "Pairs":
        return Pairs(self.first[chosen], self.second[chosen], self.distance[chosen])

    def graph(self, size: int) -> csr_array:
        """A symmetric matrix with no diagonal. Distances of zero are stored."""
        ends = np.append(self.first, self.second), np.append(self.second, self.first)
        return csr_array((np.tile(self.distance, 2), ends), (size, size))


class Overlap(NamedTuple):
    """A further condition on a pair: in both rows, the entries they share carry `need` in all."""

    mass: NDArray[np.float64]  # for each entry of the positions; not negative
    need: float


def neighbour_pairs(
    portfolios: Portfolios,
    cutoff: float,
    pool: Pool | None = None,
    *,
    overlap: Overlap | None = None,
    most: int | None = None,
) -> Pairs:
    """Find all pairs at a distance of at most `cutoff`. The result does not depend on the pool.

    Collapse identical portfolios first, with `distinct_rows`. Time grows with the square of the
    rows, or nearly in line with them when `overlap` asks for several positions out of a few.
    `most` bounds memory by keeping only that many of each row's nearest later rows.
    """
    if not cutoff >= 0:
        raise ValueError(f"the cut-off must be at least 0, not {cutoff}")
    pool = pool or ThreadPool(1)
    size = portfolios.positions.height
    lists = _index(portfolios, cutoff, overlap, pool)
    # For each row, its places in the lists, and the ends of those lists.
    places = csr_array(
        (np.arange(len(lists.rows)), lists.rows, lists.indptr), (len(lists.indptr) - 1, size)
    ).tocsc()
    spans = _Spans(
        places.indptr.astype(np.int64), places.data + 1, lists.indptr[places.indices + 1]
    )
    visits = np.append(0, (spans.stop - spans.start).cumsum())[spans.indptr]
    tasks = min(visits[-1] // _VISITS_PER_TASK + 1, _MOST_TASKS)
    cuts = [*visits.searchsorted(np.arange(tasks) * visits[-1] // tasks).tolist(), size]
    work = list(pairwise(cuts))
    return _join(pool.map(_probe, work, portfolios, lists.rows, spans, cutoff, overlap, most))


class _Spans(NamedTuple):
    """For each row, the parts of the lists that come after it."""

    indptr: NDArray[np.int64]
    start: NDArray[np.int64]
    stop: NDArray[np.int64]


def _index(portfolios: Portfolios, cutoff: float, overlap: Overlap | None, pool: Pool) -> Lists:
    rows, _, alpha, beta = portfolios
    cutoff += 1e-9  # rounding must not lose a pair
    # The other terms of the distance are never negative.
    least_cosine = 1 - cutoff / (alpha * (1 - beta)) if alpha and beta < 1 else 0
    if overlap and overlap.need > 0:
        return build_index(rows, least_cosine, overlap.mass, overlap.need, pool)
    if cutoff < 1 - beta:
        return build_index(rows, least_cosine, rows.data**2, max(least_cosine, 0) ** 2, pool)
    # Even portfolios with no instrument in common may be this close.
    return Lists(np.array([0, rows.height]), np.arange(rows.height, dtype=np.int32))


def _probe(
    span: tuple[int, int],
    portfolios: Portfolios,
    listed: NDArray[np.int32],
    spans: _Spans,
    cutoff: float,
    overlap: Overlap | None,
    most: int | None,
) -> Pairs:
    row, stop = span
    size = portfolios.positions.height
    met_by = np.full(size, -1, np.int32)
    first, second = np.empty((2, _BATCH + size), np.int32)
    parts = []
    while row < stop:
        row, count = _candidates(row, stop, listed, spans, met_by, first, second)
        pairs = Pairs(
            first[:count],
            second[:count],
            distances_within(portfolios, first[:count], second[:count], float(cutoff)),
        )
        pairs = pairs.where(pairs.distance <= cutoff)
        if overlap:
            shared = shared_sums(portfolios.positions, overlap.mass, pairs.first, pairs.second)
            pairs = pairs.where(shared.min(axis=0) >= overlap.need)
        parts.append(pairs if most is None else _nearest(pairs, most))
    return _join(parts)


@kernel()
def _candidates(
    row: int,
    stop: int,
    listed: NDArray[np.int32],
    spans: _Spans,
    met_by: NDArray[np.int32],
    first: NDArray[np.int32],
    second: NDArray[np.int32],
) -> tuple[int, int]:
    """Fill a batch with whole rows' partners. Returns the next row, and the batch's size."""
    count = 0
    while row < stop and count < _BATCH:
        for span in range(spans.indptr[row], spans.indptr[row + 1]):
            for place in range(spans.start[span], spans.stop[span]):
                other = listed[place]
                first[count], second[count] = row, other
                count += met_by[other] != row
                met_by[other] = row
        row += 1
    return row, count


@kernel()
def shared_sums(
    rows: SparseRows,
    values: NDArray[np.float64],
    first: NDArray[np.int32],
    second: NDArray[np.int32],
) -> NDArray[np.float64]:
    """Sum the entries' values over the columns that a pair shares, once for each of its rows."""
    sums = np.zeros((2, len(first)))
    for pair in range(len(first)):
        mine, theirs = rows.indptr[first[pair]], rows.indptr[second[pair]]
        while mine < rows.indptr[first[pair] + 1] and theirs < rows.indptr[second[pair] + 1]:
            gap = rows.indices[mine] - rows.indices[theirs]
            if gap == 0:
                sums[0, pair] += values[mine]
                sums[1, pair] += values[theirs]
            mine += gap <= 0
            theirs += gap >= 0
    return sums


def _nearest(pairs: Pairs, most: int) -> Pairs:
    bounds = np.flatnonzero(np.diff(pairs.first, prepend=-1, append=-1))
    kept = np.ones(len(pairs.first), bool)
    for run in np.flatnonzero(np.diff(bounds) > most):
        start, stop = bounds[run : run + 2]
        kept[start + pairs.distance[start:stop].argpartition(most)[most:]] = False
    return pairs.where(kept)


def _join(parts: list[Pairs]) -> Pairs:
    none = Pairs(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))
    return Pairs(*map(np.concatenate, zip(none, *parts, strict=True)))
