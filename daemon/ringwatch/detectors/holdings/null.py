"""What chance would give, if each position kept its popularity and each portfolio its breadth.

The odds that an account holds a position are the product of row odds and column odds, both fitted
so that the expected counts are the real ones. Row odds are then raised in the sectors that the
account favours, or else every two health-care funds would look related. A narrow sector's funds
get at least the odds that are seen among them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ringwatch_algorithms.compiled import kernel
from ringwatch_algorithms.duplicates import Distinct
from ringwatch_algorithms.portfolios.distance import SparseRows

_CLASSES_PER_FOLD = 30
_FITTING_ROUNDS = 200
# An account's taste in sectors starts from the market's, with the weight of this many positions.
_SECTOR_PRIOR = 5.0
# Without a cap, a ring could hide in a sector that few others hold.
_MOST_TILT = 16.0


class Null(NamedTuple):
    """Accounts of one kind count once, so that clones need not make their positions popular."""

    indptr: NDArray[np.int64]
    indices: NDArray[np.int32]
    kind: NDArray[np.int64]  # by account
    kinds: int
    holders: NDArray[np.int64]  # by position
    entry_odds: NDArray[np.float64]  # the row odds, raised in the account's favourite sectors
    column_odds: NDArray[np.float64]  # by position, as a multiple of its holders over the others


class Sectors(NamedTuple):
    in_doubt: NDArray[np.int64]  # by account: its sector, if that may really be a ring, or -1
    of_position: NDArray[np.int64]  # -1 for a position in none
    entries: NDArray[np.int64]  # those of the funds of narrow sectors
    chances: NDArray[np.float64]  # for each of these, the share of the other funds that hold it


def fit_null(positions: SparseRows, counted: Distinct) -> Null:
    indptr, indices, _, width = positions
    kinds, breadths = len(counted.first), np.diff(indptr)
    counts = np.zeros(len(breadths), bool)
    counts[counted.first] = True
    holders = np.bincount(indices[counts.repeat(breadths)], minlength=width)
    column_odds = np.ones(width)
    row_odds, column_odds[holders > 0] = _fit_odds(breadths[counted.first], holders[holders > 0])
    row_odds = row_odds[counted.kind]
    entry_odds = row_odds.repeat(breadths)
    return Null(indptr, indices, counted.kind, kinds, holders, entry_odds, column_odds)


def with_sectors(null: Null, sectors: Sectors) -> Null:
    """Raise each account's odds in the sectors that it favours."""
    sector_of = sectors.of_position + 1  # the positions in none count as one more
    odds = _tilt_to_sectors(null, sector_of, np.bincount(sector_of, null.holders).astype(float))
    entries, chances = sectors.entries, sectors.chances
    usual = null.column_odds * np.maximum(null.holders - 1, 1) / (null.kinds + 1 - null.holders)
    odds[entries] = np.maximum(
        odds[entries], chances / (1 - chances) / usual[null.indices[entries]]
    )
    return null._replace(entry_odds=odds)


def rarity(null: Null, padding: int) -> NDArray[np.float64]:
    """For each entry: how unlikely its account is to hold it, given that another account does."""
    others = np.maximum(null.holders - 1, 1)
    against = ((null.kinds - null.holders + padding) / (others * null.column_odds))[null.indices]
    against /= null.entry_odds
    return np.log1p(against, out=against)


def _fit_odds(
    breadths: NDArray[np.int64], holders: NDArray[np.int64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Row odds and column odds, by matching rows and columns in turn."""
    breadth, rows, row_class = _count_classes(breadths)
    popularity, columns, column_class = _count_classes(holders)
    # Aim just short of the real counts, so that a position held by everyone has finite odds.
    shrink = len(breadths) / (len(breadths) + 1)
    odds = even_odds = popularity / (len(breadths) + 1 - popularity)
    row_odds = breadth / breadths.mean()
    for _ in range(_FITTING_ROUNDS):
        before = odds
        odds = shrink * popularity / ((rows * row_odds) @ (1 / (1 + np.outer(row_odds, odds))))
        row_odds = shrink * breadth / ((1 / (1 + np.outer(row_odds, odds))) @ (columns * odds))
        if np.abs(odds / before - 1).max() < 1e-3:
            break
    return row_odds[row_class], (odds / even_odds)[column_class]


def _count_classes(
    counts: NDArray[np.int64],
) -> tuple[NDArray[np.float64], NDArray[np.int64], NDArray[np.int64]]:
    """Pool counts that are close in ratio: their means, their numbers, each one's."""
    grade = (np.log(counts) * _CLASSES_PER_FOLD).astype(np.int64)
    class_of = (np.bincount(grade) > 0).cumsum()[grade] - 1
    sizes = np.bincount(class_of)
    return np.bincount(class_of, counts) / sizes, sizes, class_of


@kernel()
def _tilt_to_sectors(
    null: Null, sector_of: NDArray[np.int64], holdings: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Raise an account's odds of a position when its others favour the same sector."""
    indptr, indices, odds = null.indptr, null.indices, null.entry_odds.copy()
    counts, per_share = np.zeros(len(holdings)), holdings.sum() / np.maximum(holdings, 1)
    for row in range(len(indptr) - 1):
        start, stop = indptr[row], indptr[row + 1]
        for entry in range(start, stop):
            counts[sector_of[indices[entry]]] += 1
        weight = 1 / (stop - start - 1 + _SECTOR_PRIOR)
        for entry in range(start, stop):
            sector = sector_of[indices[entry]]
            tilt = ((counts[sector] - 1) * per_share[sector] + _SECTOR_PRIOR) * weight
            odds[entry] *= min(max(tilt, 1), _MOST_TILT)
        for entry in range(start, stop):
            counts[sector_of[indices[entry]]] = 0
    return odds
