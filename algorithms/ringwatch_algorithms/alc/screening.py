"""Strong partners for each series, found from signs at a fraction of the cost of products.

Two rows' signs differ on a share of bars that falls as their correlation rises. So of each group of
rows, only the one whose signs differ least from a series' own is multiplied with it.
"""

import numpy as np
from numpy.typing import NDArray

from ringwatch_algorithms.alc.partners import Pairs
from ringwatch_algorithms.alc.scores import Rows
from ringwatch_algorithms.alc.search import dot
from ringwatch_algorithms.compiled import bit_count, kernel
from ringwatch_algorithms.pool import Pool
from ringwatch_algorithms.products import Indices

Signs = NDArray[np.uint32]  # (words, series)

_GROUP = 128
_WORDS_A_PASS = 4
_TILE = 1024  # series whose signs stay in the first-level cache
_TASKS = 4


def screened_partners(rows: Rows, pool: Pool, rng: np.random.Generator) -> Pairs:
    """Each series with up to `_TASKS` strong partners. A pair may be listed from both ends."""
    order = rng.permutation(len(rows)).astype(np.int32)  # related rows often come in runs
    rows = rows[order]
    found = pool.map(_screen, range(_TASKS), rows, _signs(rows, rng))
    partners, strengths = map(np.stack, zip(*found, strict=True))
    task, series = np.nonzero(strengths)
    return Pairs(order[series], order[partners[task, series]], strengths[task, series])


def _signs(rows: Rows, rng: np.random.Generator) -> Signs:
    """A bit for each bar. Those left over in the last pass go to random mixtures of bars."""
    bars = rows.shape[1]
    mixtures = rng.standard_normal((bars, -bars % (32 * _WORDS_A_PASS)), np.float32)
    bits = np.packbits(np.hstack([rows > 0, rows @ mixtures > 0]))
    return np.ascontiguousarray(bits.view(np.uint32).reshape(len(rows), -1).T)


@kernel()
def _screen(task: int, rows: Rows, signs: Signs) -> tuple[Indices, Rows]:
    """The best partners among every `_TASKS`-th group of rows and the rows after each."""
    partners, strengths = np.zeros(len(rows), np.int32), np.zeros(len(rows), np.float32)
    differing, least = np.empty(_TILE, np.uint32), np.empty(_TILE, np.uint32)
    for left in range(0, len(rows), _TILE):
        right = min(left + _TILE, len(rows))
        for top in range(task * _GROUP, right, _TASKS * _GROUP):
            start = max(left, top)
            for column in range(right - start):
                least[column] = 2**32 - 1
            for row in range(top, min(top + _GROUP, right)):
                for word in range(0, len(signs), _WORDS_A_PASS):
                    _count_differing(signs, word, row, start, right, differing)
                if row >= start:
                    differing[row - start] = 2**32 // _GROUP - 1
                place = np.uint32(row - top)
                for column in range(right - start):  # the row's place rides in the low bits
                    least[column] = min(
                        least[column], np.uint32(differing[column] * _GROUP + place)
                    )
            for column in range(start, right):
                row = top + least[column - start] % _GROUP
                strength = dot(rows, row, rows, column) if row != column else 0.0
                if strength > strengths[column]:
                    partners[column], strengths[column] = row, strength
                if strength > strengths[row]:
                    partners[row], strengths[row] = column, strength
    return partners, strengths


@kernel(forceinline=True)
def _count_differing(
    signs: Signs, word: int, row: int, start: int, stop: int, differing: NDArray[np.uint32]
) -> None:
    """Add one pass of words to the counts, which the first pass starts afresh."""
    a, b, c, d = signs[word, row], signs[word + 1, row], signs[word + 2, row], signs[word + 3, row]
    for column in range(stop - start):
        at = np.uint64(start + column)  # unsigned: no test for a negative index
        differing[column] = (
            (differing[column] if word else np.uint32(0))
            + bit_count(np.uint32(signs[word, at] ^ a))
            + bit_count(np.uint32(signs[word + 1, at] ^ b))
            + bit_count(np.uint32(signs[word + 2, at] ^ c))
            + bit_count(np.uint32(signs[word + 3, at] ^ d))
        )
