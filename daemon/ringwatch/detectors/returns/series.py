"""Which accounts have something to say, and their returns on a common scale."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ringwatch.feeds.returns.snapshot import ReturnsSnapshot
from ringwatch.feeds.snapshot import LeftOut
from ringwatch_algorithms.alc.scores import Rows

Accounts = NDArray[np.intp]  # rows of a matrix with one account a row

RECENT_BARS = 40  # an account must move in half of these
_ROUNDING = 1e-5  # returns this close, relative to their size, are the same return
_OUTLIER = 6  # in median absolute deviations
_SIGNIFICANT_MEMORY = 3  # in standard errors of a lag-one autocorrelation
_STRONG_MEMORY = 0.35  # too much to leave in, even when a short history cannot prove it
_ACCOUNTS_AT_ONCE = 1024


class Series(NamedTuple):
    columns: Accounts  # of the snapshot, ascending
    values: Rows  # one row for each of those; 0 wherever the account did not move
    left_out: dict[str, LeftOut]


def usable_series(snapshot: ReturnsSnapshot) -> Series:
    """Centred, scaled and whitened returns of the accounts that are not left out."""
    values = np.empty(snapshot.values.shape[::-1], np.float32)
    usable, left_out, filled = np.zeros(len(values), bool), {}, 0
    for start in range(0, len(values), _ACCOUNTS_AT_ONCE):
        returns = np.ascontiguousarray(snapshot.values[:, start : start + _ACCOUNTS_AT_ONCE].T)
        moved = _moves(returns)
        kept = 2 * moved[:, -RECENT_BARS:].sum(axis=1) >= min(RECENT_BARS, returns.shape[1])
        for row in np.flatnonzero(~kept).tolist():
            left_out[snapshot.accounts[start + row]] = _reason(returns[row], moved[row])
        usable[start : start + len(kept)] = kept
        rows = _whiten(_standardise(returns[kept], moved[kept]))
        values[filled : filled + len(rows)] = rows
        filled += len(rows)
    return Series(np.flatnonzero(usable), values[:filled], left_out)


def _moves(returns: Rows) -> NDArray[np.bool_]:
    """A zero is no news, and nor is an account's fixed accrual, however often it is repeated."""
    moved = np.abs(returns) > 0
    ordered = np.sort(np.where(moved, returns, np.inf), axis=1)
    count = moved.sum(axis=1)
    # A value that fills half of a row covers one of its quartiles.
    for quartile in 1, 3:
        usual = np.take_along_axis(ordered, (count * quartile // 4)[:, None], axis=1)
        usual[np.isinf(usual)] = 0
        same = np.abs(returns - usual) <= _ROUNDING * np.abs(usual) + np.float32(1e-12)
        accruing = 2 * same.sum(axis=1) > count
        moved[accruing] &= ~same[accruing]
    return moved


def _reason(returns: Rows, moved: NDArray[np.bool_]) -> LeftOut:
    reported = ~np.isnan(returns)
    needed = min(RECENT_BARS, len(returns)) / 2
    if reported[-RECENT_BARS:].sum() < needed:
        return LeftOut.NEW if len(returns) - reported.argmax() < 2 * needed else LeftOut.GAPPY
    return LeftOut.IDLE if moved.any() else LeftOut.FLAT


def _median(values: Rows, counted: NDArray[np.bool_]) -> Rows:
    ordered = np.sort(np.where(counted, values, np.inf), axis=1)
    return np.take_along_axis(ordered, counted.sum(axis=1, keepdims=True) // 2, axis=1)


def _standardise(returns: Rows, moved: NDArray[np.bool_]) -> Rows:
    """Centre and scale by statistics that one wild return cannot move."""
    values = np.where(moved, returns - _median(returns, moved), np.float32(0))
    spread = _median(np.abs(values), values != 0)
    values /= spread
    count = moved.sum(axis=1, keepdims=True, dtype=np.float32)
    values -= np.clip(values, -_OUTLIER, _OUTLIER).sum(axis=1, keepdims=True) / count
    values *= moved
    return np.clip(values, -1e3, 1e3, out=values)


def _whiten(values: Rows) -> Rows:
    """Take out what a smoothed or stale series carries over from the bar before."""
    tame = np.clip(values, -_OUTLIER, _OUTLIER)
    lagged = np.vecdot(tame[:, 1:], tame[:, :-1])
    memory = lagged / np.maximum(np.vecdot(tame, tame), 1e-9)
    chance = _SIGNIFICANT_MEMORY / np.sqrt(np.count_nonzero(tame, axis=1).clip(1))
    rows = np.flatnonzero(np.abs(memory) > np.minimum(chance, _STRONG_MEMORY))
    memory = memory[rows, None]
    before, fresh = tame[rows, :-1], np.zeros((len(rows), values.shape[1]), np.float32)
    fresh[:, 1:] = (values[rows, 1:] - memory * before) * (before != 0) * (values[rows, 1:] != 0)
    values[rows] = fresh / np.sqrt(np.maximum(1 - memory**2, 1e-3))
    return values
