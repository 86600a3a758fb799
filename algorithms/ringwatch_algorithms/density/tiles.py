"""Neighbour searches in many dimensions: float32 matrix products propose, exact sums decide."""

import math

import numpy as np

from ringwatch_algorithms.density import tile_scans as scans
from ringwatch_algorithms.density.arrays import Floats, Integers, Mask, median
from ringwatch_algorithms.density.cells import Cell, voronoi_cells
from ringwatch_algorithms.density.space import Neighbours, VectorSpace, blank_neighbours
from ringwatch_algorithms.pool import ThreadPool
from ringwatch_algorithms.products import largest_products

_TILE_CELLS = 2**21
_REACH = 1.7  # how far a cell's points are expected to look, over how far its centre does, squared
# With fewer terms in a point's products than this, keeping lists costs more than half of them.
_TERMS_PER_NEIGHBOUR = 6400
_FEW_POINTS = 600  # about one tile, in which no pair is saved


class TileSpace(VectorSpace):
    """Σ w(p - q)² is one dot product: (-2wp, w, Σ wp²) · (q, q², 1)."""

    multiplies = True

    def __init__(
        self, points: Floats, pool: ThreadPool, weights: Floats | None = None, cosine: bool = False
    ) -> None:
        super().__init__(points, pool, weights, cosine)
        dimensions, weights = points.shape[1], self._weights
        centred = points - median(points[:: 1 + self.size // 64])
        shrink = 1 / max(centred.max(), -centred.min(), 1e-100)
        centred *= shrink
        scale = shrink**2 / weights.max()
        weights = weights / weights.max()
        # Dimensions that every point weighs alike need only the sum of their squares.
        varies = (weights != weights[0]).any(axis=0)
        terms = dimensions + int(varies.sum()) + 2
        self._left, self._right = np.empty((2, self.size, terms), np.float32)
        lengths = scans.fill_terms(centred, weights, varies, self._left, self._right)
        # The terms' sizes sum to at most 2(|p|² + |q|²), and |q|² is at most 2|p|² + 2s.
        rounding = (terms + 4) * float(np.finfo(np.float32).eps) / 2
        slacks = 6 * rounding * lengths + terms * float(np.finfo(np.float32).tiny)
        self._exact = scans.Exact(points, self._weights, slacks, 1 + 4 * rounding, float(scale))

    def _rows_per_tile(self, columns: int) -> int:
        """Enough to repay packing the columns for the product, and few enough to stay in cache."""
        terms = self._left.shape[1]
        return min(max(_TILE_CELLS // 8 // columns, 2 * terms, 32), 8 * _TILE_CELLS // columns + 1)

    def nearest(self, rows: Integers, count: int, limit: float, from_label: int = 0) -> Neighbours:
        columns, square = np.flatnonzero(self._labels >= from_label), self._to_square(limit)
        many = self.size * max(self._left.shape[1], 64) > _TERMS_PER_NEIGHBOUR * count
        if many and len(rows) == len(columns) == self.size > _FEW_POINTS:
            indices, squares = self._everyone(count, square)
            indices, squares = indices[rows], squares[rows]
        else:
            indices, squares = self._by_rows(rows, columns, count, square)
        return indices, self._to_distances(squares)

    def _everyone(self, count: int, limit: float) -> Neighbours:
        """Every point's nearest, by the cheapest search that suits the points."""
        everyone = np.arange(self.size)
        centres = np.random.default_rng(0).choice(self.size, math.isqrt(self.size), replace=False)
        spacings = self._by_rows(centres, everyone, count, limit)[1][:, -1]
        out = indices, squares = blank_neighbours(self.size, count)
        unsure = np.ones(self.size, bool)
        if cells := voronoi_cells(self._points, centres, np.minimum(_REACH * spacings, limit)):
            self._by_cells(cells, limit, out, unsure)
        elif len(self._weights) == 1:
            self._by_pairs(limit, out, unsure)
        if len(rows := np.flatnonzero(unsure)):
            indices[rows], squares[rows] = self._by_rows(rows, everyone, count, limit)
        return out

    def _by_cells(self, cells: list[Cell], limit: float, out: Neighbours, unsure: Mask) -> None:
        """Search each cell among those near it. A point is unsure if it looked past them."""
        indices, squares = out

        def search(cell: Cell) -> None:
            rows, columns, clearances = cell
            indices[rows], squares[rows] = self._by_rows(rows, columns, indices.shape[1], limit)
            unsure[rows] = np.minimum(squares[rows, -1], limit) >= clearances

        self._pool.map(search, cells)

    def _by_rows(self, rows: Integers, columns: Integers, count: int, limit: float) -> Neighbours:
        indices, squares = blank_neighbours(len(rows), count)
        right = self._right if len(columns) == self.size else self._right[columns]
        height = self._rows_per_tile(len(columns))

        def search(part: slice) -> None:
            room = np.empty((min(height, part.stop - part.start), len(columns)), np.float32)
            for start in range(part.start, part.stop, height):
                span = slice(start, min(start + height, part.stop))
                tile = np.matmul(self._left[rows[span]], right.T, out=room[: span.stop - start])
                out = indices[span], squares[span]
                scans.nearest_in_rows(tile, self._exact, rows[span], columns, limit, *out)

        self._in_parts(search, len(rows), max(min(height, 256), len(rows) // 8))
        return indices, squares

    def _by_pairs(self, limit: float, out: Neighbours, unsure: Mask) -> None:
        """Multiply each pair once, for a symmetric distance. A near tie leaves a point unsure."""
        exact, (size, count) = self._exact, out[0].shape
        # The factor keeps rounding to float32 from lowering a bound.
        bounds = (min(limit * exact.scale, 1e30) * exact.stretch + exact.slacks) * (1 + 1e-6)
        floors = -bounds.astype(np.float32)
        # Spare places show that rounding, which grows with the terms, has hidden no neighbour.
        width = count + 2 + self._left.shape[1] // 64
        lists = largest_products(-self._left, self._right, width, floors, self._pool)

        def settle(part: slice) -> None:
            scans.nearest_in_lists(*lists, exact, part.start, part.stop, limit, *out, unsure)

        self._in_parts(settle, size, max(size // 8, 512))

    def claim_within(self, rows: Integers, radius: float, label: int) -> Integers:
        limit = self._to_square(radius)
        columns = near = scans.free_near_ball(self._points, self._labels, rows, limit)
        # In rounds of rising size, because the first few rows often claim most of what there is.
        done = 0
        while done < len(rows) and len(columns):
            batch = rows[done : 8 * done + 64]
            hits = self._hits(batch, columns, limit)
            self._labels[columns[hits]] = label
            done, columns = done + len(batch), columns[~hits]
        return np.extract(self._labels[near] == label, near)

    def _hits(self, rows: Integers, columns: Integers, limit: float) -> Mask:
        hits, right = np.zeros(len(columns), bool), self._right[columns]

        def search(part: slice) -> None:
            tile = self._left[rows[part]] @ right.T
            scans.mark_within(tile, self._exact, rows[part], columns, limit, hits)

        self._in_parts(search, len(rows), self._rows_per_tile(len(columns)))
        return hits
