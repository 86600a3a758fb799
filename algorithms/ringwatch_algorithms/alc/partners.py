"""Each series' most correlated partners."""

from typing import NamedTuple

import numpy as np

from ringwatch_algorithms.alc.scores import Rows
from ringwatch_algorithms.parameters import check_count
from ringwatch_algorithms.pool import Pool
from ringwatch_algorithms.products import Indices, largest_products


class Pairs(NamedTuple):
    """Pairs of rows, and their correlations."""

    first: Indices
    second: Indices
    correlation: Rows


def strongest_partners(rows: Rows, pool: Pool, *, count: int = 8, floor: float = 0.0) -> Pairs:
    """Every pair of unit rows above `floor` that is among the `count` best of either member.

    Each has `first` < `second`, and they are sorted by `first` and then `second`.
    """
    check_count("count", count, 1)
    rows = np.ascontiguousarray(rows, np.float32)
    floors = np.full(len(rows), floor, np.float32)
    partners, strengths = largest_products(rows, rows, min(count, len(rows) or 1), floors, pool)
    series, place = np.nonzero(partners >= 0)
    other = partners[series, place]
    keys = np.minimum(series, other) * len(rows) + np.maximum(series, other)
    keys, kept = np.unique(keys, return_index=True)
    first, second = np.divmod(keys, max(len(rows), 1))
    return Pairs(first.astype(np.int32), second.astype(np.int32), strengths[series, place][kept])
