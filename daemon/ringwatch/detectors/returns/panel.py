"""The arrays that one run's kernels work on, and the measures that they share."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ringwatch.detectors.returns.series import Indices
from ringwatch_algorithms.alc.scores import Rows
from ringwatch_algorithms.alc.search import Floats
from ringwatch_algorithms.compiled import kernel

Mask = NDArray[np.bool_]

SHORTEST_WINDOW = 12
LARGEST_SEED = 6
FEWEST_GROUPS = 3  # of a kind, before that kind can be ordinary in a market
ACCRUALS = 2
COPY = 0.95  # the correlation, over the whole history, of two accounts that count as one
NEARLY = 0.85  # a correlation is measured roughly, so this share of a level is as good as it


class Null(NamedTuple):
    """What chance gives in each trailing window in which groups are tested."""

    windows: Indices
    excess: Floats  # the variance of a chance correlation beyond that of independent bars
    standing: Floats  # the correlation that a long-standing group needs
    tight: float  # the correlation that a new one needs
    accounts: int


class Panel(NamedTuple):
    """Accounts are numbered by their row in `values`."""

    values: Rows  # residual scores
    worth: Floats  # of each account's bars
    reported: Rows  # the snapshot, with NaN for a gap
    columns: Indices  # each account's place in that
    null: Null


class Factors(NamedTuple):
    returns: Rows  # one factor a row, after ACCRUALS rows that are known exactly
    errors: Rows  # by bar, the standard error of an estimated factor's return


class Signed(NamedTuple):
    """Accounts, each with 1 or -1 for its side."""

    rows: Indices
    signs: Rows

    def only(self, chosen: Indices | Mask) -> "Signed":
        return Signed(self.rows[chosen], self.signs[chosen])

    def plus(self, others: "Signed") -> "Signed":
        return Signed(np.append(self.rows, others.rows), np.append(self.signs, others.signs))

    def of(self, matrix: Rows) -> Rows:
        return turned(matrix, self)

    @property
    def has_sides(self) -> bool:
        return len(set(self.signs.tolist())) > 1


@kernel()
def turned(matrix: Rows, accounts: Signed) -> Rows:
    """The accounts' rows of a matrix, all turned to one side."""
    result = np.empty((len(accounts.rows), matrix.shape[1]), np.float32)
    for place in range(len(result)):
        row, sign = matrix[accounts.rows[place]], accounts.signs[place]
        for bar in range(len(row)):
            result[place, bar] = row[bar] * sign
    return result


@kernel()
def those(accounts: Signed, chosen: Mask) -> Signed:
    """`Signed.only`, for kernels."""
    size, kept = count(chosen), 0
    rows, signs = np.empty(size, np.int64), np.empty(size, np.float32)
    for place in range(len(chosen)):
        if chosen[place]:
            rows[kept], signs[kept], kept = accounts.rows[place], accounts.signs[place], kept + 1
    return Signed(rows, signs)


@kernel()
def with_nearby(group: Signed, closeness: Rows) -> Signed:
    """The group, and then every other account with a closeness of 1 or more, on its side."""
    close = np.empty(len(closeness), np.bool_)
    for row in range(len(close)):
        close[row] = abs(closeness[row]) >= 1
    for row in group.rows:
        close[row] = False
    size, outsiders = len(group.rows), count(close)
    rows, signs = np.empty(size + outsiders, np.int64), np.empty(size + outsiders, np.float32)
    for place in range(size):
        rows[place], signs[place] = group.rows[place], group.signs[place]
    for row in range(len(close) if outsiders else 0):
        if close[row]:
            rows[size], signs[size], size = row, 1 if closeness[row] > 0 else -1, size + 1
    return Signed(rows, signs)


@kernel()
def leading(size: int, chosen: int) -> Mask:
    """A mask of the first few places."""
    mask = np.empty(size, np.bool_)
    for place in range(size):
        mask[place] = place < chosen
    return mask


@kernel()
def count(mask: Mask) -> int:
    total = 0
    for place in range(len(mask)):
        total += mask[place]
    return total


@kernel()
def worth_of(panel: Panel, accounts: Signed) -> Floats:
    worth = np.empty(len(accounts.rows), np.float64)
    for place in range(len(worth)):
        worth[place] = panel.worth[accounts.rows[place]]
    return worth
