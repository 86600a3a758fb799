"""From series to unit rows, whose dot products are correlations."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from ringwatch_algorithms.compiled import VECTORISE, kernel
from ringwatch_algorithms.pool import ThreadPool

Rows = NDArray[np.float32]
Series = NDArray[np.floating[Any]]

_SORTED_AT_ONCE = 1 << 16  # values; keeps the sort's indices in cache
_ROUNDING = 8  # a spread of this many units in the last place is rounding, not a signal
_MATRIX_SLACK = 1e-3  # allows for a matrix saved with few decimals


def unit_rows(series: Series, *, rank: bool = False, pool: ThreadPool | None = None) -> Rows:
    """Centre each row and scale it to length 1, after taking its normal scores if `rank`.

    NaN marks a gap, which counts as the row's mean. A constant or empty row becomes all zeros, and
    so correlates with nothing.
    """
    series = normal_scores(series, pool) if rank else _as_floats(series)
    rows = np.empty(series.shape, np.float32)
    _standardise(series, _tolerance(series), rows)
    return rows


def normal_scores(series: Series, pool: ThreadPool | None = None) -> Rows:
    """Replace the value of rank r among a row's n values by the normal quantile of r / (n + 1).

    Ties share the mean of their scores. NaN marks a gap, and stays NaN.
    """
    series = _as_floats(series)
    scores = np.empty(series.shape, np.float32)
    step = max(1, _SORTED_AT_ONCE // max(series.shape[1], 1))
    parts = [slice(start, start + step) for start in range(0, len(series), step)]
    if pool is None:
        for part in parts:
            _score_part(part, series, scores)
    else:
        pool.map(_score_part, parts, series, scores)
    return scores


def correlation_rows(matrix: NDArray[Any]) -> Rows:
    """A checked float32 copy of a correlation matrix.

    A row and column all NaN or all 0, as a constant series leaves them, correlate with nothing.
    """
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"a correlation matrix must be square, not of shape {matrix.shape}")
    with np.errstate(over="ignore"):
        rows = np.array(matrix, np.float32, order="C")
    diagonal = rows.diagonal().copy()
    constant = np.isnan(diagonal) | (diagonal == 0)
    if np.nan_to_num(rows[constant]).any() or (abs(diagonal[~constant] - 1) > _MATRIX_SLACK).any():
        raise ValueError(
            "a correlation matrix has 1 on its diagonal: is this a covariance or distance?"
        )
    rows[constant] = rows[:, constant] = 0
    if not np.isfinite(rows).all():
        raise ValueError("the correlation matrix contains NaN or infinity")
    if max(rows.max(initial=0), -rows.min(initial=0)) > 1 + _MATRIX_SLACK:
        raise ValueError("correlations must lie between -1 and 1")
    if _symmetrise(rows) > _MATRIX_SLACK:
        raise ValueError("the correlation matrix is not symmetric")
    np.fill_diagonal(rows, ~constant)
    return rows


@kernel()
def _symmetrise(rows: Rows) -> float:
    """Copy the upper triangle over the lower, and return the largest difference that there was."""
    worst = 0.0
    for left in range(0, len(rows), 32):  # in bands, so that the columns stay in cache
        for row in range(left, len(rows)):
            for column in range(left, min(left + 32, row)):
                worst = max(worst, abs(rows[row, column] - rows[column, row]))
                rows[row, column] = rows[column, row]
    return worst


def _tolerance(series: Series) -> float:
    return _ROUNDING * float(np.finfo(series.dtype).eps)


def _score_part(part: slice, series: Series, scores: Rows) -> None:
    values, bars = series[part], series.shape[1]
    present = np.full(len(values), bars)
    counts, table_of_row = present[:1], np.zeros(len(values), np.intp)
    if (gaps := np.isnan(values)).any():
        present -= np.count_nonzero(gaps, axis=1)
        counts, table_of_row = np.unique(present, return_inverse=True)
        # NaN would push numpy off its vectorised sort. Gaps go last either way.
        values = np.fmin(values, np.inf)
    tables = ndtri(np.arange(1, bars + 1) / (counts[:, None] + 1))
    order = np.argsort(values, axis=1)
    _score(values, order, present, tables, table_of_row, _tolerance(series), scores[part])


def _as_floats(series: Series) -> Series:
    series = np.asarray(series)
    if series.ndim != 2:
        raise ValueError(f"expected one series a row, but got {series.ndim} dimension(s)")
    if np.isinf(series).any():
        raise ValueError("the series contain infinity")
    return np.ascontiguousarray(series, np.float32 if series.dtype == np.float32 else np.float64)


@kernel()
def _score(
    values: Series,
    order: NDArray[np.intp],
    present: NDArray[np.intp],
    tables: NDArray[np.float64],
    table_of_row: NDArray[np.intp],
    tolerance: float,
    scores: Rows,
) -> None:
    for row in range(len(values)):
        value, ranked, table = values[row], order[row], tables[table_of_row[row]]
        tied, tied_up_to = False, -np.inf
        for place in range(present[row]):  # most rows have no tie, and end with this
            bar = np.uint64(ranked[place])
            scores[row, bar] = table[place]
            tied |= value[bar] <= tied_up_to
            tied_up_to = value[bar] + tolerance * abs(value[bar])
        first = 0
        while tied and first < present[row]:
            tied_up_to = value[ranked[first]] + tolerance * abs(value[ranked[first]])
            end, total = first + 1, table[first]
            while end < present[row] and value[ranked[end]] <= tied_up_to:
                total += table[end]
                end += 1
            for place in range(first, end):
                scores[row, ranked[place]] = total / (end - first)
            first = end
        for place in range(present[row], len(value)):
            scores[row, ranked[place]] = np.nan


@kernel(fastmath=VECTORISE - {"arcp"})
def _standardise(series: Series, tolerance: float, rows: Rows) -> None:
    bars = series.shape[1]
    scaled = np.empty(bars)
    for row in range(len(series)):
        value, magnitude, present = series[row], 1e-300, 0
        for bar in range(bars):
            known = not math.isnan(value[bar])
            magnitude += abs(value[bar]) * 2.0**-32 if known else 0.0
            present += known
        # Scaling first keeps the squares from overflowing or vanishing.
        scale, total = 2.0**-32 / magnitude, 0.0
        for bar in range(bars):
            scaled[bar] = value[bar] * scale
            total += 0.0 if math.isnan(scaled[bar]) else scaled[bar]
        mean, squares = total / max(present, 1), 0.0
        for bar in range(bars):
            scaled[bar] = 0.0 if math.isnan(scaled[bar]) else scaled[bar] - mean
            squares += scaled[bar] * scaled[bar]
        varies = squares > present * (tolerance * mean) ** 2
        scale = 1 / math.sqrt(squares) if varies else 0.0
        for bar in range(bars):
            rows[row, bar] = scaled[bar] * scale
