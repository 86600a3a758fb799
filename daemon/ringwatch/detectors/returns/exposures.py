"""Residuals that allow each account one change in how much it follows the market and its factors.

An account that gears up, goes to cash or turns short would otherwise keep a part of the factors in
its residual, the same part as any other account that did so. That feigns ties, and hides real ones.
"""

import numpy as np

from ringwatch.detectors.returns.panel import SHORTEST_WINDOW
from ringwatch.detectors.returns.regression import add, dot
from ringwatch_algorithms.alc.scores import Rows
from ringwatch_algorithms.compiled import VECTORISE, kernel

_BRIEFEST = 6  # bars on either side of a change
_CHANGED = 4.5**2  # a squared t-statistic; to allow for a change in vain costs only one bar's worth


@kernel(fastmath=VECTORISE)
def allow_for_changes(rows: Rows, residuals: Rows, market: Rows) -> None:
    """Mend the `residuals` that one fit to the whole of each row has left."""
    factor = np.empty(len(market), np.float32)
    for account in range(len(rows)):
        row, left = rows[account], residuals[account]
        for bar in range(len(row)):
            factor[bar] = row[bar] - left[bar]
        _refit_at_change(left, factor)
        for bar in range(len(row)):
            factor[bar] = market[bar] if row[bar] != 0 else np.float32(0)
        _refit_at_change(left, factor)


@kernel(fastmath=VECTORISE)
def _refit_at_change(left: Rows, factor: Rows) -> None:
    bars = len(left)
    if _best_split(left, factor, 2 * SHORTEST_WINDOW)[1] * bars < _CHANGED / 3 * dot(left, left):
        return
    split, gain = _best_split(left, factor, 1)
    before, after = _slope(left[:split], factor[:split]), _slope(left[split:], factor[split:])
    noise = max(before[1], after[1])
    if gain > _CHANGED * noise:
        add(left[:split], factor[:split], -before[0])
        add(left[split:], factor[split:], -after[0])


@kernel(fastmath=VECTORISE)
def _best_split(left: Rows, factor: Rows, stride: int) -> tuple[int, float]:
    """Where two slopes explain the most of the sum of squares, and how much."""
    all_cross, all_squares = dot(left, factor), dot(factor, factor)
    best, most, end, cross, squares = 0, 0.0, len(left), np.float32(0), np.float32(0)
    for split in range(len(left) - max(_BRIEFEST, stride // 2), _BRIEFEST - 1, -stride):
        for bar in range(np.uint64(split), np.uint64(end)):
            cross, squares = cross + left[bar] * factor[bar], squares + factor[bar] * factor[bar]
        end, rest = split, all_squares - squares
        if min(squares, rest) > 1e-4 * all_squares:
            gain = float(cross * cross / squares + (all_cross - cross) ** 2 / rest)
            if gain > most:
                best, most = split, gain
    return best, most


@kernel(fastmath=VECTORISE)
def _slope(left: Rows, factor: Rows) -> tuple[float, float]:
    """The slope, and the variance that it leaves."""
    cross, moves = dot(left, factor), 0
    for bar in range(len(left)):
        moves += factor[bar] != 0
    slope = float(cross / (dot(factor, factor) + 1e-30))
    return slope, (float(dot(left, left)) - slope * float(cross)) / max(moves - 1, 1)
