"""Which pairs of portfolios are close, and share positions rare enough to matter."""

import math

import numpy as np
from numpy.typing import NDArray

from ringwatch.detectors.holdings.groups import RowGroups
from ringwatch.detectors.holdings.null import Null, rarity
from ringwatch.detectors.holdings.significance import find_anchors, score_groups
from ringwatch_algorithms.pool import Pool
from ringwatch_algorithms.portfolios.distance import Portfolios
from ringwatch_algorithms.portfolios.search import Overlap, Pairs, neighbour_pairs

# In a small market a ring is most of its positions' holders. Links are judged as if this many more
# accounts held none of them, and the test of the whole group then decides.
_PADDING = 100
MOST_LINKS = 64  # for each account


def find_links(
    null: Null, portfolios: Portfolios, rows: NDArray[np.int64], cutoff: float, pool: Pool
) -> Pairs:
    """Links among these ascending rows, as places in `rows`."""
    mass = rarity(null, _PADDING)
    if len(rows) < len(null.kind):
        portfolios, mass = portfolios.take(rows), mass[portfolios.positions.entries(rows)[1]]
    # So rare that about one pair in the whole market would hold them all by chance.
    overlap = Overlap(mass, math.log(max(math.comb(null.kinds, 2), 1)))
    pairs = neighbour_pairs(portfolios, cutoff, pool, overlap=overlap, most=MOST_LINKS)
    # Two broad portfolios share many rare positions by chance, so allow for those that they do not.
    ends = rows[np.column_stack([pairs.first, pairs.second]).ravel()]
    twos = RowGroups(ends, np.arange(len(ends)) // 2, len(pairs.first))
    scores = score_groups(null, twos, find_anchors(null, twos), _PADDING)
    return pairs.where(scores.overlap >= math.log(null.kinds))
