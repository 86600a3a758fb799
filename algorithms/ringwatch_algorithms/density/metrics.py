"""From any supported input and metric to the cheapest exact way of clustering it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, issparse

from ringwatch_algorithms.compiled import kernel
from ringwatch_algorithms.density.adaptive import Clusters, cluster_graph, cluster_space
from ringwatch_algorithms.density.arrays import Floats, Integers
from ringwatch_algorithms.density.blocks import Block, BlockSpace
from ringwatch_algorithms.density.growth import Rule
from ringwatch_algorithms.density.vectors import (
    check_range,
    checked_points,
    vector_space,
)
from ringwatch_algorithms.duplicates import distinct_points, distinct_rows
from ringwatch_algorithms.parameters import check_choice
from ringwatch_algorithms.pool import ThreadPool
from ringwatch_algorithms.portfolios.distance import (
    SparseRows,
    distance_matrix,
    pair_distances,
    prepare,
)
from ringwatch_algorithms.portfolios.search import neighbour_pairs

METRICS = ("euclidean", "cosine", "composite", "precomputed")

_MOST_NEIGHBOURS_A_ROW = 500  # past this on average, a neighbour graph is not stored
_ROWS_TO_ESTIMATE_FROM = 32
# In a given matrix, as a share of its largest entry: the root of a float32 square is this rough.
_ROUNDING = 1e-3


class Items(NamedTuple):
    """Rows under a metric. Identical rows are one item."""

    of_row: Integers  # each row's item; -1 for a row with no direction, which is always noise
    copies: Integers  # each item's count of rows
    cluster: Callable[[Rule], Clusters]  # labels the items
    block: Block | None  # None if only the distances between neighbours are known

    def by_row(self, labels: Integers) -> Integers:
        return np.append(labels, -1)[self.of_row]


def items_of(
    data: Any, metric: str, alpha: float, beta: float, sectors: ArrayLike | None, pool: ThreadPool
) -> Items:
    """`data` is a finite, two-dimensional array or sparse matrix, and is not changed."""
    check_choice("metric", metric, METRICS)
    if sectors is not None and metric != "composite":
        raise ValueError('sectors are used only by metric="composite"')
    if metric == "precomputed":
        if data.shape[0] != data.shape[1]:
            raise ValueError(f"precomputed distances must be square, not shape {data.shape}")
        return _graph(data) if issparse(data) else _matrix(data, pool)
    if metric == "composite":
        return _portfolios(data, sectors, alpha, beta, pool)
    if not issparse(data):
        return _dense(data, metric == "cosine", pool)
    if 8 * data.nnz >= data.shape[0] * data.shape[1]:  # dense is faster, and not much larger
        return _dense(data.toarray(), metric == "cosine", pool)
    return _portfolios(data, None, 1, 0, pool) if metric == "cosine" else _sparse(data, pool)


def composite_distances(
    X: Any, *, alpha: float = 0.5, beta: float = 0.2, sectors: ArrayLike | None = None
) -> Floats:
    """The square matrix of composite distances between portfolios, one a row, dense or sparse.

    `alpha` weighs the cosine distance against that on shared positions alone, and `beta` weighs
    sector totals against instruments. `sectors` has a label for each column; an unknown one (None,
    "", NaN or negative) matches only its own instrument.
    """
    return distance_matrix(prepare(X, sectors, alpha, beta))


def _spread_out(kinds: Integers, kept: Integers, rows: int) -> Integers:
    of_row = np.full(rows, -1)
    of_row[kept] = kinds
    return of_row


def _all_noise(rows: int) -> Items:
    nothing = np.empty(0, np.int64)
    return Items(
        np.full(rows, -1),
        nothing,
        lambda rule: Clusters(nothing, np.empty(0)),
        lambda rows: np.empty((len(rows), 0)),
    )


def _dense(data: Any, cosine: bool, pool: ThreadPool) -> Items:
    points = checked_points(data)
    if cosine:
        largest = np.abs(points).max(axis=1)
        kept = np.flatnonzero(largest)
        if not len(kept):
            return _all_noise(len(points))
        points = points[kept] / largest[kept, None]
        points /= np.linalg.norm(points, axis=1, keepdims=True)
    distinct = first, kinds = distinct_points(points)
    copies = distinct.counts
    space = vector_space(points[first], pool, cosine=cosine)
    of_row = _spread_out(kinds, kept, len(data)) if cosine else kinds
    return Items(of_row, copies, lambda rule: cluster_space(space, copies, rule), space.block)


def _portfolios(
    data: Any, sectors: ArrayLike | None, alpha: float, beta: float, pool: ThreadPool
) -> Items:
    everyone = prepare(data, sectors, alpha, beta)
    kept = np.flatnonzero(np.diff(everyone.positions.indptr))
    if not len(kept):
        return _all_noise(data.shape[0])
    distinct = distinct_rows(everyone.positions.take(kept))
    portfolios, copies = everyone.take(kept[distinct.first]), distinct.counts
    size = len(copies)

    def block(rows: Integers) -> Floats:
        # Always from the earlier row, as the search does: the two directions round differently.
        ends = rows[:, None], np.arange(size)
        return pair_distances(portfolios, np.minimum(*ends), np.maximum(*ends))

    def cluster(rule: Rule) -> Clusters:
        if size > _MOST_NEIGHBOURS_A_ROW:
            sample = np.random.default_rng(0).integers(size, size=_ROWS_TO_ESTIMATE_FROM)
            counts = [np.count_nonzero(block(row) <= rule.cutoff) for row in sample[:, None]]
            if np.mean(counts) > _MOST_NEIGHBOURS_A_ROW:
                return cluster_space(BlockSpace(block, size, pool), copies, rule)
        graph = neighbour_pairs(portfolios, rule.cutoff, pool).graph(size)
        return cluster_graph(graph.indptr, graph.indices, graph.data, copies, rule)

    return Items(_spread_out(distinct.kind, kept, data.shape[0]), copies, cluster, block)


@kernel()
def _sparse_block(
    by_row: SparseRows, by_column: SparseRows, squares: Floats, rows: Integers, out: Floats
) -> None:
    for turn, row in enumerate(rows):
        sums = out[turn]
        for entry in range(by_row.indptr[row], by_row.indptr[row + 1]):
            column, value = by_row.indices[entry], by_row.data[entry]
            for other in range(by_column.indptr[column], by_column.indptr[column + 1]):
                sums[by_column.indices[other]] += value * by_column.data[other]
        own = squares[row]
        for at in range(len(sums)):
            sums[at] = np.sqrt(max(own + squares[at] - 2 * sums[at], 0.0))
        sums[row] = 0


def _sparse(data: Any, pool: ThreadPool) -> Items:
    matrix = csr_array(data, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    check_range(matrix.data)
    distinct = distinct_rows(SparseRows.of(matrix))
    matrix = matrix[distinct.first]
    by_row, squares = SparseRows.of(matrix), matrix.power(2).sum(1)
    by_column = by_row.transposed()

    def block(rows: Integers) -> Floats:
        distances = np.zeros((len(rows), len(squares)))
        _sparse_block(by_row, by_column, squares, rows, distances)
        return distances

    return _searched_in_blocks(block, distinct.kind, pool)


def _searched_in_blocks(block: Block, kinds: Integers, pool: ThreadPool) -> Items:
    copies = np.bincount(kinds)
    space = BlockSpace(block, len(copies), pool)
    return Items(kinds, copies, lambda rule: cluster_space(space, copies, rule), block)


def _check_distances(values: Floats, diagonal: Floats) -> bool:
    """Returns whether rounding has left any below zero."""
    least = values.min(initial=0)
    rounding = _ROUNDING * values.max(initial=0) if least or diagonal.any() else 0
    if least < -rounding:
        raise ValueError("Negative values in data passed as precomputed distances")
    if diagonal.max() > rounding:
        raise ValueError("precomputed distances must be 0 on the diagonal: are these similarities?")
    return bool(least < 0)


def _matrix(matrix: Floats, pool: ThreadPool) -> Items:
    negative = _check_distances(matrix, matrix.diagonal())

    def block(rows: Integers) -> Floats:
        distances = np.ascontiguousarray(matrix[rows], np.float64)
        distances[np.arange(len(rows)), rows] = 0
        return np.maximum(distances, 0) if negative else distances

    return _searched_in_blocks(block, np.arange(len(matrix)), pool)


def _graph(data: Any) -> Items:
    graph = csr_array(data, dtype=np.float64, copy=True)
    graph.sum_duplicates()
    _check_distances(graph.data, graph.diagonal())
    graph = _both_ways(graph)
    copies = np.ones(graph.shape[0], np.int64)
    arrays = graph.indptr, graph.indices, np.maximum(graph.data, 0), copies
    return Items(np.arange(len(copies)), copies, lambda rule: cluster_graph(*arrays, rule), None)


def _both_ways(graph: csr_array) -> csr_array:
    """Mirror each pair that is stored one way only, as in a triangle or a k-neighbour graph."""
    # Sparse sums drop zeros, so the sum is of where each distance is stored, counted from 1.
    places = csr_array((np.arange(1, graph.nnz + 1), graph.indices, graph.indptr), graph.shape)
    stored = places.maximum(places.T.tocsr())
    return csr_array((graph.data[stored.data - 1], stored.indices, stored.indptr), graph.shape)
