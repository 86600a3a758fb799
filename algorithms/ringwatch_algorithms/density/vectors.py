"""Getting dense points ready to search: checking them, and choosing the search."""

import numpy as np
from numpy.typing import ArrayLike

from ringwatch_algorithms.density.arrays import Floats
from ringwatch_algorithms.density.space import VectorSpace
from ringwatch_algorithms.density.tiles import TileSpace
from ringwatch_algorithms.density.tree import TreeSpace
from ringwatch_algorithms.pool import ThreadPool

_LARGEST_COORDINATE = 1e100  # squares, and their weighted sums, must stay finite


def checked_points(points: ArrayLike) -> Floats:
    """A copy in the one layout that the kernels are compiled for, with -0.0 as 0.0."""
    checked: Floats = np.add(points, 0.0, dtype=np.float64, order="C")
    if checked.ndim != 2 or not checked.size:
        raise ValueError(f"points must be a table of one or more rows, not shape {checked.shape}")
    check_range(checked)
    return checked


def check_range(values: Floats) -> None:
    if not max(values.max(initial=0), -values.min(initial=0)) <= _LARGEST_COORDINATE:
        raise ValueError(f"values must be numbers between ±{_LARGEST_COORDINATE:g}, and not NaN")


def vector_space(
    points: Floats, pool: ThreadPool, weights: Floats | None = None, cosine: bool = False
) -> VectorSpace:
    """A tree pays once there are many more points than corners of their space."""
    size, dimensions = points.shape
    use_tree = dimensions <= 3 or size > 50 * 2**dimensions
    return (TreeSpace if use_tree else TileSpace)(points, pool, weights, cosine)
