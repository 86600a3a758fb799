"""Split a large market into parts that keep each series with its strongest partners."""

import numpy as np

from ringwatch_algorithms.alc.partners import Pairs
from ringwatch_algorithms.alc.search import Labels, find_root, renumber
from ringwatch_algorithms.compiled import kernel
from ringwatch_algorithms.products import Indices

_PIECES_IN_A_PART = 32  # at least: a part that held one cluster alone would split it by noise
_RING_SIZE = 12  # a piece may grow this large, however small the parts


def neighbourhoods(series: int, pairs: Pairs, size: int, rng: np.random.Generator) -> list[Labels]:
    """Disjoint parts of about `size` rows at most, as sorted row numbers, that cover the market.

    The strongest links bind series into small pieces, which are dealt out at random. So a small
    cluster stays whole, and each part gets its share of every large one.
    """
    parts = -(-series // size)
    # Equal strengths stay in order, by a key that the fast sort takes whole.
    bits = pairs.correlation.view(np.int32).astype(np.int64)
    order = np.sort((-bits << 32) + np.arange(len(bits))) & (2**32 - 1)
    largest = max(size // _PIECES_IN_A_PART, _RING_SIZE)
    pieces = _link(series, pairs.first[order], pairs.second[order], largest)
    pieces = rng.permutation(series)[pieces]
    part_of = (np.cumsum(np.bincount(pieces)) - 1)[pieces] * parts // series
    return np.split(np.argsort(part_of, kind="stable"), np.cumsum(np.bincount(part_of))[:-1])


@kernel()
def _link(count: int, first: Indices, second: Indices, largest: int) -> Labels:
    """Follow the links in order, leaving out any that would make a piece too large."""
    parents, sizes = np.arange(count), np.ones(count, np.int64)
    for link in range(len(first)):
        one, other = find_root(parents, int(first[link])), find_root(parents, int(second[link]))
        if one != other and sizes[one] + sizes[other] <= largest:
            parents[other] = one
            sizes[one] += sizes[other]
    for series in range(count):
        parents[series] = find_root(parents, series)
    return renumber(parents)
