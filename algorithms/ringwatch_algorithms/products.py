"""Each row's largest dot products with the others, by tiles of the upper triangle."""

import numpy as np
from numpy.typing import NDArray

from ringwatch_algorithms.compiled import kernel
from ringwatch_algorithms.pool import Pool

Indices = NDArray[np.int32]
Singles = NDArray[np.float32]

_TILE_ROWS, _TILE_COLUMNS = 512, 256  # a tile's product stays in the second-level cache
_MOST_STRIPE_ROWS = 8192
_KEPT_AT_ONCE = 1 << 23  # partners that one wave of tasks may return, which bounds the memory


def largest_products(
    left: Singles, right: Singles, count: int, floors: Singles, pool: Pool
) -> tuple[Indices, Singles]:
    """For each row, the `count` others with the largest products above its floor, largest first.

    `left @ right.T` must be symmetric but for rounding. An empty place holds -1 and the floor.
    Time grows with N², and memory with N·count. The result does not depend on the pool.
    """
    stripe = min(_TILE_ROWS * (1 + len(left) // (4 * _TILE_ROWS)), _MOST_STRIPE_ROWS)
    starts = range(0, len(left), stripe)
    across = [(top, side) for top in starts for side in starts if top < side]
    across.sort(key=lambda task: task[1] - task[0])
    partners, strengths = _no_partners(floors, count)
    wave = max(2, _KEPT_AT_ONCE // (2 * stripe * count))
    for tasks in [(top, top) for top in starts], across:
        for start in range(0, len(tasks), wave):
            # A wave starts from the weakest partners kept so far, so later ones keep little.
            shared = left, right, strengths[:, -1].copy(), stripe, count
            for found in pool.map(_search_stripes, tasks[start : start + wave], *shared):
                _keep_all(partners, strengths, *found)
    return partners, strengths


def _no_partners(floors: Singles, count: int) -> tuple[Indices, Singles]:
    return np.full((len(floors), count), -1, np.int32), floors[:, None].repeat(count, axis=1)


def _search_stripes(
    task: tuple[int, int], left: Singles, right: Singles, floors: Singles, stripe: int, count: int
) -> tuple[Indices, Indices, Singles]:
    """The best partners that two stripes of rows have in each other."""
    above, beside = (slice(start, start + stripe) for start in task)
    everyone = np.arange(len(left), dtype=np.int32)
    series = everyone[above] if above == beside else np.append(everyone[above], everyone[beside])
    floors = floors[series]
    partners, strengths = _no_partners(floors, count)
    _search_tiles(left[above], right[beside], floors, partners, strengths)
    found = partners >= 0
    return series[np.nonzero(found)[0]], series[partners[found]], strengths[found]


@kernel()
def _search_tiles(
    rows: Singles, columns: Singles, floors: Singles, partners: Indices, strengths: Singles
) -> None:
    """The lists are those of the rows and then of the columns, unless the two are the same."""
    offset = len(floors) - len(columns)
    room = np.empty(_TILE_ROWS * _TILE_COLUMNS, np.float32)
    flags = np.zeros(_TILE_COLUMNS, np.uint8)
    words = flags.view(np.uint64)  # to pass over eight columns at a time
    busy, hits = np.empty(len(words) + 1, np.uint32), np.empty(_TILE_COLUMNS + 1, np.uint32)
    for top in range(0, len(rows), _TILE_ROWS):
        above = rows[top : top + _TILE_ROWS]
        for left in range(offset or top, len(floors), _TILE_COLUMNS):
            beside = columns[left - offset : left - offset + _TILE_COLUMNS]
            tile = room[: len(above) * len(beside)].reshape(len(above), len(beside))
            np.dot(above, beside.T, tile)
            column_floors, flags[:] = floors[left : left + _TILE_COLUMNS], 0
            for row in range(len(above)):
                first, floor = top + row, floors[top + row]
                for column in range(len(beside)):
                    flags[column] = tile[row, column] > min(floor, column_floors[column])
                # Gather the flagged columns with no branch for the processor to guess.
                n_busy = n_hits = np.uint64(0)
                for word in range(len(words)):
                    busy[n_busy] = word
                    n_busy += np.uint64(words[word] != 0)
                for word in range(n_busy):
                    for step in range(8):
                        hits[n_hits] = 8 * busy[word] + step
                        n_hits += flags[hits[n_hits]]
                for hit in range(n_hits):
                    second, strength = left + hits[hit], tile[row, hits[hit]]
                    if second > first and strength > floors[first]:
                        floors[first] = _keep(partners, strengths, first, second, strength)
                    if second > first and strength > floors[second]:
                        floors[second] = _keep(partners, strengths, second, first, strength)


@kernel(forceinline=True)
def _keep(partners: Indices, strengths: Singles, series: int, other: int, strength: float) -> float:
    """Put a partner in place of the series' weakest, and return the strength now weakest."""
    row, one = np.uint64(series), np.uint64(1)  # unsigned: no test for a negative index
    place = last = np.uint64(strengths.shape[1] - 1)
    while place and strengths[row, place - one] < strength:
        strengths[row, place] = strengths[row, place - one]
        partners[row, place] = partners[row, place - one]
        place -= one
    strengths[row, place], partners[row, place] = strength, other
    return float(strengths[row, last])


@kernel()
def _keep_all(
    partners: Indices, strengths: Singles, series: Indices, others: Indices, found: Singles
) -> None:
    for index in range(len(series)):
        if found[index] > strengths[series[index], -1]:
            _keep(partners, strengths, series[index], others[index], found[index])
