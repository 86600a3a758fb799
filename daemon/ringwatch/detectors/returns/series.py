"""Which bars of each account say something, and its returns on a common scale.

From here on a matrix has one account a row, and an exact 0 is a bar that says nothing.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ringwatch.bars import DAY, YEAR
from ringwatch.feeds.snapshot import LeftOut
from ringwatch_algorithms.alc.scores import Rows
from ringwatch_algorithms.compiled import VECTORISE, kernel

Indices = NDArray[np.int64]

FEWEST_MOVES = 16  # that an account needs to be compared
OUTLIER = 8.0  # in mean absolute values
# Interest accrues in runs of one sign, in which a long weekend is the largest step.
_ACCRUAL_BARS, _ACCRUAL_STEP = 12, 5.0
_HIGHEST_RATE = 0.5  # a year
_MEMORY_ERRORS = 2.5  # standard errors at which a lag-one autocorrelation is taken out
_BLOCK = 64


class Series(NamedTuple):
    columns: Indices  # those of the input that can be compared, ascending
    values: Rows  # a row for each of those
    moves: Indices  # how many bars count in each row

    @property
    def active(self) -> NDArray[np.bool_]:
        """Those that have moved lately, and so can show what the market is doing."""
        return np.asarray(self.values[:, -FEWEST_MOVES:].any(axis=1))


def most_interest(bars: Indices) -> float:
    """The largest return that could be interest, over one bar and a long weekend."""
    return _HIGHEST_RATE * (int(np.diff(bars).min()) + 3 * DAY) / YEAR


def usable_series(returns: Rows, recent: int, interest: float) -> Series:
    """From bars x accounts, the series that have moved enough, and in the `recent` last bars."""
    values = np.empty(returns.shape[::-1], np.float32)
    columns, moves = np.empty((2, len(values)), np.int64)
    count = _prepare(read_only(returns), recent, interest, values, columns, moves)
    return Series(columns[:count], values[:count], moves[:count])


def read_only(returns: Rows) -> Rows:
    """A kernel would otherwise be compiled once for each kind of array."""
    view = np.ascontiguousarray(returns).view()
    view.flags.writeable = False
    return view


def reasons(returns: Rows) -> list[LeftOut]:
    """Why each of these columns, none of which is usable, was left out."""
    reported = ~np.isnan(returns)
    age = len(returns) - reported.argmax(axis=0)
    gappy = 2 * reported[-2 * FEWEST_MOVES :].sum(axis=0) <= np.minimum(age, 2 * FEWEST_MOVES)
    flat = np.fmax.reduce(returns, axis=0) == np.fmin.reduce(returns, axis=0)
    kinds = [LeftOut.NEW, LeftOut.GAPPY, LeftOut.FLAT, LeftOut.IDLE]
    chosen = np.select([age < min(2 * FEWEST_MOVES, len(returns)), gappy, flat], [0, 1, 2], 3)
    return [kinds[kind] for kind in chosen.tolist()]


@kernel()
def _prepare(
    returns: Rows, recent: int, interest: float, values: Rows, columns: Indices, moves: Indices
) -> int:
    bars, accounts = returns.shape
    block, kept = np.empty((_BLOCK, bars), np.float32), 0
    for first in range(0, accounts, _BLOCK):
        width = min(_BLOCK, accounts - first)
        for bar in range(bars):
            source = returns[bar, first : first + width]
            for place in range(width):
                block[place, bar] = source[place]
        for place in range(width):
            row = values[kept]
            _keep_moves(block[place], interest, row)
            if count_moves(row) >= FEWEST_MOVES and count_moves(row[max(bars - recent, 0) :]):
                _standardise(row, block[place])
                columns[kept], moves[kept] = first + place, count_moves(row)
                kept += 1
    return kept


@kernel(forceinline=True)
def count_moves(row: Rows) -> int:
    count = np.int32(0)
    for bar in range(len(row)):
        count = np.int32(count + np.int32(row[bar] != 0))
    return int(count)


@kernel()
def _keep_moves(returns: Rows, interest: float, row: Rows) -> None:
    """Accrued interest is no move. Nor is the first return after a gap, which may span it."""
    row[0] = 0 if math.isnan(returns[0]) else returns[0]
    before, after, kept = returns[:-1], returns[1:], row[1:]
    for bar in range(len(after)):
        kept[bar] = after[bar] if abs(after[bar] - before[bar]) > 0 else 0  # not so for a NaN
    run, step = 0, np.float32(_ACCRUAL_STEP)
    for bar in range(len(after)):
        steady = (step * after[bar] - before[bar]) * (step * before[bar] - after[bar]) > 0
        run = (run + 1) * (steady & (abs(after[bar]) <= interest))
        if run >= _ACCRUAL_BARS:
            for earlier in range(bar + 1 - (run if run == _ACCRUAL_BARS else 0), bar + 2):
                row[earlier] = 0


@kernel(fastmath=VECTORISE)
def mean_size(row: Rows) -> float:
    """The mean absolute move, which a few wild ones cannot sway."""
    count, scale = max(count_moves(row), 1), math.inf
    while True:
        total, limit = np.float32(0), np.float32(OUTLIER * scale)
        for bar in range(len(row)):
            size = abs(row[bar])
            total += size if size < limit else limit
        previous, scale = scale, float(total) / count
        if not scale < 0.8 * previous:
            return max(scale, 1e-35)


@kernel(forceinline=True)
def clip(value: float, limit: float) -> np.float32:
    high = np.float32(limit)
    below = np.float32(value) if np.float32(value) < high else high
    return below if below > -high else -high


@kernel(fastmath=VECTORISE)
def _standardise(row: Rows, tame: Rows) -> None:
    """Scale and centre, and take out what a smoothed series carries over from the bar before."""
    scale, count, total = np.float32(1 / mean_size(row)), count_moves(row), np.float32(0)
    for bar in range(len(row)):
        row[bar] = clip(row[bar] * scale, OUTLIER**3)
        total += clip(row[bar], OUTLIER)
    centre, squares, lagged = np.float32(total / count), np.float32(1e-9), np.float32(0)
    for bar in range(len(row)):
        row[bar] = row[bar] - centre if row[bar] != 0 else np.float32(0)
        tame[bar] = clip(row[bar], OUTLIER)
        squares += tame[bar] * tame[bar]
    before, after, fresh = tame[:-1], tame[1:], row[1:]
    for bar in range(len(after)):
        lagged += before[bar] * after[bar]
    memory = lagged / squares
    if abs(memory) * math.sqrt(count) > _MEMORY_ERRORS:
        row[0] = 0
        for bar in range(len(after)):
            known = (before[bar] != 0) & (after[bar] != 0)
            fresh[bar] = fresh[bar] - memory * before[bar] if known else np.float32(0)
