"""Least squares on series with gaps, and the scalings that go with it."""

import numpy as np

from ringwatch.detectors.returns.series import OUTLIER, Indices, clip
from ringwatch_algorithms.alc.scores import Rows
from ringwatch_algorithms.compiled import VECTORISE, kernel

_NEIGHBOURS_WEIGHT = 20  # accounts' worth of belief that a bar is as volatile as those around it
_VOLATILITY_BLOCK = 10  # bars
_SOFT_LIMIT = 3.5  # in mean absolute values; gives about the normal scores of fat-tailed returns


def orthonormal(rows: Rows) -> Rows:
    """Orthonormal rows that span these, in order. One that adds nothing is dropped."""
    basis = np.array(rows, np.float32, order="C")
    return basis[: gram_schmidt(basis)]


def loadings(rows: Rows, basis: Rows) -> Rows:
    """Each row's coefficients on an orthonormal basis, fitted only where the row is not 0."""
    result = rows @ basis.T
    allow_for_gaps(rows, np.ascontiguousarray(basis.T), result)
    return result


def residuals(rows: Rows, basis: Rows, out: Rows | None = None) -> Rows:
    result: Rows = np.matmul(loadings(rows, basis), basis, out=out)
    _subtract_from(rows, result)
    return result


def bar_scales(rows: Rows) -> Rows:
    """Each bar's volatility across the accounts."""
    totals, counts = np.zeros((2, rows.shape[1]), np.float32)
    _add_sizes(rows, totals, counts)
    near = np.bartlett(_VOLATILITY_BLOCK + 1)
    around = (np.convolve(totals, near, "same") + 1e-9) / (np.convolve(counts, near, "same") + 1e-9)
    scales = (totals + _NEIGHBOURS_WEIGHT * around) / (counts + _NEIGHBOURS_WEIGHT)
    return np.asarray(scales, np.float32)


@kernel(fastmath=VECTORISE)
def tamed(rows: Rows, scales: Rows) -> Rows:
    """The rows over each bar's scale, with outliers clipped."""
    result = np.empty_like(rows)
    for account in range(len(rows)):
        for bar in range(len(scales)):
            result[account, bar] = clip(rows[account, bar] / scales[bar], OUTLIER)
    return result


@kernel(fastmath=VECTORISE)
def to_scores(rows: Rows, scales: Rows) -> None:
    """Divide by each bar's scale and each account's volatility at the time, and soften outliers."""
    bars = rows.shape[1]
    blocks = -(-bars // _VOLATILITY_BLOCK)
    sizes, moved = np.zeros((2, blocks * _VOLATILITY_BLOCK), np.float32)
    totals, counts = np.zeros((2, blocks + 4), np.float32)
    local, spare = np.empty(blocks, np.float32), len(sizes) - bars
    own_sizes, own_moved = sizes[spare:], moved[spare:]  # so that the last block is a whole one
    for account in range(len(rows)):
        row = rows[account]
        for bar in range(bars):
            row[bar] /= scales[bar]
            own_sizes[bar], own_moved[bar] = abs(row[bar]), row[bar] != 0
        for block in range(blocks):
            total, count = np.float32(0), np.float32(0)
            for step in range(_VOLATILITY_BLOCK):
                total += sizes[block * _VOLATILITY_BLOCK + step]
                count += moved[block * _VOLATILITY_BLOCK + step]
            totals[block + 2], counts[block + 2] = total, count
        for block in range(blocks):
            total, count = np.float32(1e-12), np.float32(0)
            for step in range(5):
                total += totals[block + step]
                count += counts[block + step]
            local[block] = count / total
        for block in range(blocks):
            for step in range(_VOLATILITY_BLOCK):
                moved[block * _VOLATILITY_BLOCK + step] = local[block]
        for bar in range(bars):
            row[bar] = soften(row[bar] * own_moved[bar])
        for bar in range(spare):
            moved[bar] = 0


@kernel(fastmath=VECTORISE, forceinline=True)
def soften(value: np.float32) -> np.float32:
    return np.float32(value / np.sqrt(np.float32(1) + value * value * np.float32(_SOFT_LIMIT**-2)))


@kernel(fastmath=VECTORISE)
def unit_rows(rows: Rows, window: int) -> Rows:
    """The last bars of each row, at length 1."""
    units = np.empty((len(rows), window), np.float32)
    for account in range(len(rows)):
        row = rows[account, rows.shape[1] - window :]
        scale = np.float32(1) / np.sqrt(dot(row, row) + np.float32(1e-12))
        for bar in range(window):
            units[account, bar] = row[bar] * scale
    return units


@kernel(fastmath=VECTORISE)
def cosines(rows: Rows, series: Rows, start: int, end: int) -> Rows:
    """Each row's correlation with a series, in some bars."""
    result = np.empty(len(rows), np.float32)
    for account in range(len(rows)):
        result[account] = cosine(rows[account, start:end], series[start:end])
    return result


@kernel(fastmath=VECTORISE, forceinline=True)
def cosine(first: Rows, second: Rows) -> np.float32:
    cross, one, other = np.float32(0), np.float32(1e-12), np.float32(1e-12)
    for place in range(len(first)):
        cross += first[place] * second[place]
        one += first[place] * first[place]
        other += second[place] * second[place]
    return np.float32(cross / np.sqrt(one * other))


@kernel(fastmath=VECTORISE, forceinline=True)
def dot(first: Rows, second: Rows) -> np.float32:
    total = np.float32(0)
    for place in range(len(first)):
        total += first[place] * second[place]
    return total


@kernel(fastmath=VECTORISE, forceinline=True)
def add(target: Rows, source: Rows, times: float | np.float32) -> None:
    for place in range(len(target)):
        target[place] += np.float32(times) * source[place]


@kernel(fastmath=VECTORISE)
def gram_schmidt(rows: Rows) -> int:
    count = 0
    for index in range(len(rows)):
        row, length = rows[index], dot(rows[index], rows[index])
        for earlier in range(2 * count):  # twice, since float32 leaves a trace the first time
            add(row, rows[earlier % count], -dot(row, rows[earlier % count]))
        left = dot(row, row)
        if left > 1e-8 * length:
            for place in range(len(row)):
                rows[count, place] = row[place] / np.sqrt(left)
            count += 1
    return count


@kernel(fastmath=VECTORISE)
def allow_for_gaps(rows: Rows, columns: Rows, result: Rows) -> None:
    """Conjugate gradients. The normal matrix is the identity less a term for each gap."""
    size = columns.shape[1]
    gaps: Indices = np.empty(len(columns), np.int64)
    error, direction, product = np.empty((3, size), np.float32)
    for account in range(len(rows)):
        row, solution, count = rows[account], result[account], 0
        for bar in range(len(row)):
            gaps[count] = bar
            count += row[bar] == 0
        if not count:
            continue
        for place in range(size):
            error[place] = direction[place] = solution[place]
            solution[place] = 0
        remaining = dot(error, error)
        enough = 1e-6 * remaining
        for _ in range(2 * size):
            if remaining <= enough:
                break
            for place in range(size):
                product[place] = direction[place] * np.float32(1.0001)
            for gap in range(count):
                add(product, columns[gaps[gap]], -dot(columns[gaps[gap]], direction))
            step = remaining / dot(direction, product)
            add(solution, direction, step)
            add(error, product, -step)
            before, remaining = remaining, dot(error, error)
            for place in range(size):
                direction[place] = error[place] + remaining / before * direction[place]


@kernel(fastmath=VECTORISE)
def _subtract_from(rows: Rows, fitted: Rows) -> None:
    for account in range(len(rows)):
        for bar in range(rows.shape[1]):
            value = rows[account, bar]
            fitted[account, bar] = value - fitted[account, bar] if value != 0 else np.float32(0)


@kernel(fastmath=VECTORISE)
def _add_sizes(rows: Rows, totals: Rows, counts: Rows) -> None:
    for account in range(len(rows)):
        for bar in range(len(totals)):
            totals[bar] += clip(abs(rows[account, bar]), OUTLIER)
            counts[bar] += np.float32(rows[account, bar] != 0)
