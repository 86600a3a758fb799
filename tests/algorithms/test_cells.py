import numpy as np
import pytest
from scipy.spatial.distance import cdist

from ringwatch_algorithms.density.cells import voronoi_cells
from ringwatch_algorithms.density.tiles import TileSpace
from ringwatch_algorithms.pool import ThreadPool


def points_of(kind, rng):
    if kind == "curve":
        return np.sin(rng.uniform(0, 30, (1200, 1)) * rng.uniform(0.2, 1, 12))
    points = rng.uniform(-30, 30, (15, 12))[rng.integers(15, size=1200)]
    points += rng.normal(size=points.shape)
    points[:10] = rng.uniform(-30, 30, (10, 12))  # strays, which look far past their cells
    return points.round() + 1e9 if kind == "far lattice" else points


@pytest.mark.parametrize("kind", ["blobs", "far lattice", "curve"])
def test_no_point_outside_a_cells_columns_is_within_its_clearance(kind):
    points = points_of(kind, np.random.default_rng(0))
    squares, centres = cdist(points, points, "sqeuclidean"), np.arange(10, 1200, 30)
    cells = voronoi_cells(points, centres, np.sort(squares[centres])[:, 6])
    assert sorted(np.concatenate([cell.rows for cell in cells])) == list(range(1200))
    for rows, columns, clearances in cells:
        outside = np.delete(squares[rows], columns, axis=1)
        assert (outside.min(axis=1, initial=np.inf) >= clearances).all()


def test_shapeless_points_get_no_cells():
    points = np.random.default_rng(0).normal(size=(1000, 30))
    assert voronoi_cells(points, np.arange(30), np.full(30, 30.0)) is None


@pytest.mark.parametrize("kind", ["blobs", "far lattice", "curve"])
@pytest.mark.parametrize(("weight", "limit"), [(1, np.inf), (1, 4.0), (3, np.inf)])
def test_a_search_by_cells_is_exact(kind, weight, limit):
    rng = np.random.default_rng(1)
    points = points_of(kind, rng)
    weights = rng.choice([1.0, weight], points.shape)
    space = TileSpace(points, ThreadPool(2), weights if weight > 1 else None)
    indices, distances = space.nearest(np.arange(1200), 6, limit)
    true = np.sqrt([(points - p) ** 2 @ w for p, w in zip(points, weights, strict=True)])
    true[true > limit] = np.inf
    np.testing.assert_allclose(distances, np.sort(true)[:, :6], rtol=1e-12)
    listed = np.isfinite(distances)
    np.testing.assert_allclose(np.take_along_axis(true, indices, 1)[listed], distances[listed])
