"""What chance would give, if each position kept its popularity and each portfolio its breadth.

The odds that an account holds a position are the product of row odds and column odds, both fitted
so that the expected counts are the real ones. Row odds are then raised in the sectors that the
account favours, or else every two health-care funds would look related.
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
    row_odds: NDArray[np.float64]  # by account
    entry_odds: NDArray[np.float64]  # the row odds, raised in the account's favourite sectors
    column_odds: NDArray[np.float64]  # by position, as a multiple of its holders over the others


def fit_null(positions: SparseRows, theme_of: NDArray[np.integer], counted: Distinct) -> Null:
    indptr, indices, _, width = positions
    kinds, breadths = len(counted.first), np.diff(indptr)
    counts = np.zeros(len(breadths), bool)
    counts[counted.first] = True
    holders = np.bincount(indices[counts.repeat(breadths)], minlength=width)
    column_odds = np.ones(width)
    row_odds, column_odds[holders > 0] = _fit_odds(breadths[counted.first], holders[holders > 0])
    row_odds = row_odds[counted.kind]
    usual_shares = np.bincount(theme_of, holders) / holders.sum()
    themes = theme_of.astype(np.int32)[indices]
    entry_odds = _tilt_to_sectors(indptr, themes, usual_shares, row_odds)
    return Null(indptr, indices, counted.kind, kinds, holders, row_odds, entry_odds, column_odds)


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
    breadth, rows, row_class = count_classes(breadths, _CLASSES_PER_FOLD)
    popularity, columns, column_class = count_classes(holders, _CLASSES_PER_FOLD)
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


def count_classes(
    counts: NDArray[np.int64], per_fold: int
) -> tuple[NDArray[np.float64], NDArray[np.int64], NDArray[np.int64]]:
    """Pool counts that are close in ratio: their means, their numbers, each one's."""
    grade = (np.log(counts) * per_fold).astype(np.int64)
    class_of = (np.bincount(grade) > 0).cumsum()[grade] - 1
    sizes = np.bincount(class_of)
    return np.bincount(class_of, counts) / sizes, sizes, class_of


@kernel()
def _tilt_to_sectors(
    indptr: NDArray[np.int64],
    sectors: NDArray[np.int32],
    market_shares: NDArray[np.float64],
    row_odds: NDArray[np.float64],
) -> NDArray[np.float64]:
    """Raise an account's odds of a position when its others favour the same sector."""
    tilted, counts = np.empty(len(sectors)), np.zeros(len(market_shares))
    for row in range(len(row_odds)):
        entries = range(indptr[row], indptr[row + 1])
        for entry in entries:
            counts[sectors[entry]] += 1
        for entry in entries:
            usual = market_shares[sectors[entry]]
            own = (counts[sectors[entry]] - 1 + _SECTOR_PRIOR * usual) / (
                len(entries) - 1 + _SECTOR_PRIOR
            )
            tilted[entry] = row_odds[row] * min(max(own / usual, 1), _MOST_TILT)
        for entry in entries:
            counts[sectors[entry]] = 0
    return tilted
