"""Voronoi cells around a sample of the points, so that a search can pass over the distant ones.

No point of another cell is nearer than the plane halfway between the two cells' centres. Weights
are at least 1, so that holds for weighted distances too.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ringwatch_algorithms.density.arrays import Floats, Integers

_MOST_SEARCHED = 0.35  # of all pairs; past this, cells save less than they cost
_ROUNDING = 1e-9  # of a square, as a share of the largest
_ASSIGNED_AT_ONCE = 2**17  # distances


class Cell(NamedTuple):
    rows: Integers
    columns: Integers  # the points of this cell and of those near it
    clearances: Floats  # for each row, a squared distance that no other point is within


def voronoi_cells(points: Floats, centres: Integers, reaches: Floats) -> list[Cell] | None:
    """`reaches` guesses how far each centre's points must look, as a square.

    Returns None if too few pairs can be passed over.
    """
    origin = points[centres].mean(axis=0)
    sites = points[centres] - origin
    lengths = np.einsum("ij,ij->i", sites, sites)
    apart = np.maximum(lengths[:, None] + lengths - 2 * sites @ sites.T, 0)
    if np.mean(apart / 4 <= reaches[:, None]) > _MOST_SEARCHED:
        return None
    cells, pairs = [], 0
    for cell in _cells(points - origin, sites, lengths, apart, reaches):
        cells.append(cell)
        pairs += len(cell.rows) * len(cell.columns)
        if pairs > _MOST_SEARCHED * len(points) ** 2:
            return None
    return cells


def _cells(
    points: Floats, sites: Floats, lengths: Floats, apart: Floats, reaches: Floats
) -> Iterator[Cell]:
    def squares(some: Floats) -> Floats:
        """To each site, less the point's own squared length."""
        return lengths - 2 * (some @ sites.T)

    parts = np.array_split(points, 1 + len(points) * len(sites) // _ASSIGNED_AT_ONCE)
    homes = np.concatenate([squares(part).argmin(axis=1) for part in parts])
    order, sizes = np.argsort(homes, kind="stable"), np.bincount(homes, minlength=len(sites))
    slack = _ROUNDING * np.einsum("ij,ij->i", points, points).max() + np.finfo(float).tiny
    members = np.split(order, sizes.cumsum()[:-1])
    for home in np.flatnonzero(sizes):
        to_sites = squares(points[members[home]])
        lead = np.maximum(to_sites - to_sites[:, [home]] - slack, 0)
        to_planes = (lead / (2 * np.sqrt(apart[home] + slack))) ** 2
        near = to_planes.min(axis=0) <= reaches[home]
        columns = np.flatnonzero(near[homes])
        yield Cell(members[home], columns, to_planes[:, ~near].min(axis=1, initial=np.inf))
