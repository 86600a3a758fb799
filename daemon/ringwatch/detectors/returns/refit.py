"""A second opinion on a group: what is left when its exposures are fitted in its own window.

Scores assume that an account's exposures held throughout its history. If several accounts changed
theirs, or their leverage, the error is the same factor in each, and so looks like a ring. A fit
within the window has no such error, but it uses up a bar for each factor, so it only confirms.
"""

import math
from collections.abc import Iterator

import numpy as np

from ringwatch.detectors.returns.correlation import (
    PLAUSIBLE,
    bar_sums,
    everyone,
    evidence,
    shortfall,
    total_of,
)
from ringwatch.detectors.returns.panel import ACCRUALS, NEARLY, SHORTEST_WINDOW, Factors
from ringwatch.detectors.returns.regression import (
    add,
    allow_for_gaps,
    dot,
    gram_schmidt,
    soften,
)
from ringwatch.detectors.returns.series import count_moves, mean_size
from ringwatch_algorithms.alc.scores import Rows
from ringwatch_algorithms.compiled import VECTORISE, kernel

_SPARE_BARS = 7  # beyond those that the fit uses up, in the shortest window that is checked
_FAINT = 0.01  # of a column that must record a fit without changing it


@kernel(fastmath=VECTORISE)
def refit(returns: Rows, factors: Factors, window: int) -> tuple[float, float, float]:
    """The mean correlation that the factors leave in the last bars, its degrees of freedom, and
    the correlation that errors in the factors would give.

    Those that load heavily on a factor all share its error. A faint column for each factor records
    the loadings.
    """
    size, first, count = len(returns), returns.shape[1] - window, len(factors.returns)
    rows = np.zeros((size, window + count), np.float32)
    for member in range(size):
        add(rows[member, :window], returns[member, first:], 1 / mean_size(returns[member, first:]))
    weights = _bar_weights(rows, window)
    basis, error = np.zeros((count, window + count), np.float32), 0.0
    for bar in range(window):
        error += (factors.errors[first + bar] * weights[bar]) ** 2
    for factor in range(count):
        for bar in range(window):
            basis[factor, bar] = factors.returns[factor, first + bar] * weights[bar]
        basis[factor, window + factor] = _FAINT * math.sqrt(error) * (factor >= ACCRUALS)
    used = gram_schmidt(basis)

    loadings, columns = np.empty((size, used), np.float32), np.empty((window, used), np.float32)
    for factor in range(used):
        for bar in range(window):
            columns[bar, factor] = basis[factor, bar]
    left, shared = np.empty((size, window), np.float32), np.empty((size, count), np.float32)
    for member in range(size):
        for bar in range(window):
            left[member, bar] = rows[member, bar] = rows[member, bar] * weights[bar]
        for factor in range(used):
            loadings[member, factor] = dot(rows[member], basis[factor])
    allow_for_gaps(left, columns, loadings)
    for member in range(size):
        row, own = rows[member], left[member]
        for factor in range(used):
            add(row, basis[factor], -loadings[member, factor])
        for bar in range(window):
            own[bar] = row[bar] if own[bar] else 0
        scale = np.float32(1 / mean_size(own))
        for bar in range(window):
            own[bar] = soften(own[bar] * scale)
        for factor in range(count):
            shared[member, factor] = row[window + factor] * scale / _FAINT
    sums, errors = bar_sums(left, everyone(left)), bar_sums(shared, everyone(left))
    freedom = max(total_of(sums[2]) - used, 0.0)
    most = total_of(sums[1]) + 1e-9
    correlation, by_chance = total_of(sums[0]) / most, 0.0
    for factor in range(used):  # a ring's own moves fit the factors a little, too
        by_chance += float(dot(basis[factor, window:], basis[factor, window:])) / _FAINT**2
    expected = (total_of(errors[0]) * freedom / most - correlation * by_chance) / window
    return correlation, freedom, min(max(expected, 0.0), NEARLY)


@kernel()
def _bar_weights(rows: Rows, window: int) -> Rows:
    """Least squares would spread a few wild bars, such as those before a change, over the rest."""
    sizes = np.zeros(window, np.float32)
    for member in range(len(rows)):
        for bar in range(window):
            sizes[bar] += abs(rows[member, bar])
    median, moves = 0.0, count_moves(sizes)
    for bar in range(window):
        larger = 0
        for other in range(window):
            larger += sizes[other] >= sizes[bar]
        median = max(median, sizes[bar] * (2 * larger > moves))
    for bar in range(window):
        sizes[bar] = 1 / math.sqrt(sizes[bar] ** 2 + 2 * median**2) if sizes[bar] else 0
    return sizes


def refit_doubt(
    returns: Rows, factors: Factors, window: int, seen: float, tight: float, kept: float
) -> float:
    """The evidence that a correlation that was `seen` does not survive the fit, either in this
    window or in a later part of it. It must stay `tight`, and keep a share of its size."""
    most, longest = 0.0, window
    while window >= len(factors.returns) + _SPARE_BARS:
        correlation, freedom, expected = refit(returns, factors, window)
        expected *= freedom / window  # the loadings of a short window are too rough to trust fully
        correlation = (correlation - expected) / (1 - expected)
        seen = min(seen, correlation) if window == longest else seen
        below = max(tight, kept * seen)
        most = max(most, shortfall(float(len(returns)), correlation, freedom, seen, tight, below))
        window = 3 * window // 4
    return most


@kernel(inline="always")
def lately_survives(returns: Rows, factors: Factors, tight: float) -> bool:
    """Whether the fit leaves them tight in about the fewest bars that can show it."""
    window = len(factors.returns) + SHORTEST_WINDOW
    return refit(returns, factors, min(window, returns.shape[1]))[0] >= tight


def confirmation(returns: Rows, factors: Factors, window: int, seen: float, tight: float) -> float:
    """The evidence that is left after the fit, or 0 if what is left is not tight throughout."""
    least = math.inf
    for reading in _readings(returns, factors):
        correlation, freedom, expected = refit(returns, reading, window)
        loose = correlation - expected < NEARLY * tight * (1 - expected)
        if loose or refit_doubt(returns, reading, window, seen, tight, NEARLY**2) > PLAUSIBLE:
            return 0.0
        least = min(least, evidence(float(len(returns)), correlation, freedom, expected))
    return least


def _readings(returns: Rows, factors: Factors) -> Iterator[Factors]:
    """Accounts that pause together may be out of the market, or be priced late for all of it."""
    yield factors
    moves = np.flatnonzero(np.count_nonzero(returns, axis=0) > 1)
    if len(moves) and np.diff(moves).max(initial=0) > 1:
        spanned = factors.returns.copy()
        spanned[:, moves] = np.diff(factors.returns.cumsum(axis=1)[:, moves], prepend=0)
        yield factors._replace(returns=spanned)
