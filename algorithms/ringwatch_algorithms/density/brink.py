"""BRINK (Qiu, Yang and Du): the points on a cluster's boundary have an LOF just above 1."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ringwatch_algorithms.compiled import kernel
from ringwatch_algorithms.density.arrays import Floats, Integers, Mask
from ringwatch_algorithms.density.outlier_factor import BOUNDARY_BAND, TIE, outlier_factors
from ringwatch_algorithms.density.space import Space
from ringwatch_algorithms.density.vectors import checked_points, vector_space
from ringwatch_algorithms.duplicates import distinct_points
from ringwatch_algorithms.parameters import check_count, check_number
from ringwatch_algorithms.pool import ThreadPool

_HEAVIEST = 1e12
_WORTH_SAMPLING, _SAMPLE_STEP = 2000, 97


class Boundary(NamedTuple):
    mask: Mask
    lof: Floats
    weights: Floats  # (points, dimensions)


def brink(
    points: ArrayLike,
    pool: ThreadPool,
    *,
    n_neighbors: int = 20,
    weight: float = 1,
    near: ArrayLike | None = None,
) -> Boundary:
    """Find the boundary points among the rows. `BRINK` describes the parameters."""
    check_count("n_neighbors", n_neighbors, 1)
    check_number("weight", weight, 1, _HEAVIEST)
    table = checked_points(points)
    k = min(int(n_neighbors), len(table) - 1)
    weights = np.ones(table.shape)
    if weight > 1 or near is not None:
        weights[_crowded(table, _near_radii(table, k, near), k, pool)] = weight
    distinct = rows, kinds = distinct_points(table)
    copies = distinct.counts
    if len(rows) == 1:
        lof = np.ones(len(table))
    else:
        space = vector_space(table[rows], pool, weights[rows] if weight > 1 else None)
        lof = outlier_factors(*_neighbourhoods(space, copies, k), copies)[kinds]
    return Boundary((BOUNDARY_BAND[0] < lof) & (lof < BOUNDARY_BAND[1]), lof, weights)


def _near_radii(points: Floats, k: int, near: ArrayLike | None) -> Floats:
    if near is None:
        # Evenly spread values with this deviation span √12 of it, and have K this near to each.
        return np.asarray(np.sqrt(3) * points.std(axis=0) * k / len(points))
    radii = np.asarray(near, np.float64)
    if radii.shape not in ((), points.shape[1:]) or not (radii >= 0).all():
        raise ValueError("near must be one radius of zero or more, or one for each dimension")
    return np.broadcast_to(radii, points.shape[1:])


@kernel()
def _mark_crowded(values: Floats, order: Integers, radius: float, k: int, crowded: Mask) -> None:
    low = high = 0
    for point in order:
        while values[point] - values[order[low]] > radius:
            low += 1
        while high < len(order) and values[order[high]] - values[point] <= radius:
            high += 1
        crowded[point] = high - low - 1 > k


def _crowded(points: Floats, radii: Floats, k: int, pool: ThreadPool) -> Mask:
    """Whether more than K others lie near each point, on each dimension taken alone."""
    columns, crowded = np.ascontiguousarray(points.T), np.empty(points.shape[::-1], bool)

    def mark(dimensions: range) -> None:
        for i in dimensions:
            _mark_crowded(columns[i], np.argsort(columns[i]), radii[i] * TIE, k, crowded[i])

    parts = pool.threads if points.size > 20_000 else 1
    pool.map(mark, [range(first, len(columns), parts) for first in range(parts)])
    return crowded.T


@kernel()
def _k_distances(indices: Integers, distances: Floats, copies: Integers, k: int) -> Floats:
    """A point with K duplicates reaches on to the nearest other place, so its LOF is finite."""
    found = np.empty(len(indices))
    for row in range(len(indices)):
        others, found[row] = -1, np.inf
        for at in range(indices.shape[1]):
            others += copies[indices[row, at]]
            if others >= k and distances[row, at] > 0:
                found[row] = distances[row, at]
                break
    return found


def _neighbourhoods(
    space: Space, copies: Integers, k: int
) -> tuple[Integers, Integers, Floats, Floats]:
    """List each point's neighbours, and ask again for more wherever a list ends in a tie."""
    spans, k_distances = np.empty((space.size, 2), np.int64), np.empty(space.size)
    all_indices, all_distances = [], []

    def search(rows: Integers, width: int) -> tuple[Integers, Floats, Mask]:
        indices, distances = space.nearest(rows, min(width, space.size), np.inf)
        k_distances[rows] = _k_distances(indices, distances, copies, k)
        tied = (distances[:, -1] <= k_distances[rows] * TIE) & (width < space.size)
        return indices, distances, tied

    rows, width, used = np.arange(space.size), k + 2, 0
    # Where values are few, most lists end in long ties. A sample finds out how long.
    while space.size > _WORTH_SAMPLING and search(rows[::_SAMPLE_STEP], width)[2].mean() > 0.2:
        width += width // 2
    while len(rows):
        indices, distances, tied = search(rows, width)
        width = indices.shape[1]
        spans[rows] = used + width * (np.arange(len(rows))[:, None] + np.arange(2))
        all_indices.append(indices.ravel())
        all_distances.append(distances.ravel())
        rows, width, used = rows[tied], 2 * width, used + indices.size
    if np.isinf(k_distances).any():
        raise ValueError("the points differ by too little to measure: scale them up")
    if len(all_indices) == 1:
        return spans, all_indices[0], all_distances[0], k_distances
    return spans, np.concatenate(all_indices), np.concatenate(all_distances), k_distances
