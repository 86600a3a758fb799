"""The market's common factors, estimated from accounts that could be in no ring."""

import numpy as np
from scipy.linalg import eigh

from ringwatch.detectors.returns.regression import bar_scales, orthonormal, residuals
from ringwatch_algorithms.alc.scores import Rows

_OBSERVATIONS_PER_FACTOR = 4  # both accounts and bars
_EDGE_MARGIN = 1.1
_LOUDEST_ACCOUNT = 3.0  # the most weight that an account gets for having little noise


def beyond_market(rows: Rows, sample: Rows) -> Rows:
    """What the mean of a sample leaves of each row."""
    moved = np.count_nonzero(sample, axis=0).clip(1)
    return residuals(rows, orthonormal(sample.sum(axis=0, keepdims=True) / moved))


def factor_weights(rows: Rows, most: int) -> tuple[Rows, Rows]:
    """Each row's weight, and the orthonormal loadings of the weighted rows: one factor a row.

    Principal components need even noise, so bars and accounts are weighted by what a first fit
    leaves of them. The market comes first, and always counts.
    """
    most = min(most, min(rows.shape) // _OBSERVATIONS_PER_FACTOR)
    if not most:
        return np.ones(len(rows), np.float32), np.zeros((0, len(rows)), np.float32)
    left = beyond_market(rows, rows)
    by_account, by_bar = (np.ones(length, np.float32) for length in rows.shape)
    for _ in range(2):
        moves = np.count_nonzero(left, axis=1).clip(1).astype(np.float32)
        noise = np.abs(left).sum(axis=1) / moves / by_account
        weights = 1 / np.maximum(noise, np.median(noise) / _LOUDEST_ACCOUNT + np.float32(1e-6))
        scales = bar_scales(left * weights[:, None]) / by_bar
        even = rows * weights[:, None] / scales
        series = _components(even, most)
        loadings = orthonormal(series @ even.T)
        left = residuals(even, series) * scales / weights[:, None]
        by_account, by_bar = _unfitted_share(loadings), _unfitted_share(series)
    return weights, loadings


def _unfitted_share(basis: Rows) -> Rows:
    """A fit comes too close to the accounts and bars that shaped it."""
    return np.asarray(np.maximum(1 - np.square(basis).sum(axis=0), 1 / _LOUDEST_ACCOUNT))


def _components(rows: Rows, most: int) -> Rows:
    """The principal components that stand clear of what noise of this shape would give."""
    accounts, bars = rows.shape
    tall = accounts >= bars
    gram = rows.T @ rows if tall else rows @ rows.T
    strengths, vectors = eigh(gram, subset_by_index=[len(gram) - most, len(gram) - 1])
    strengths, vectors = strengths[::-1].astype(float), vectors.T[::-1]
    # Each is set against the Marchenko-Pastur edge of what the stronger ones leave.
    height, width = accounts - np.arange(most), bars - np.arange(most)
    total = float(np.trace(gram))
    noise = np.maximum(total - np.cumsum(strengths) + strengths, 1e-4 * total) / (height * width)
    clear = strengths > _EDGE_MARGIN * noise * (np.sqrt(height) + np.sqrt(width)) ** 2
    count = max(int(np.append(clear, False).argmin()), 1)
    return orthonormal(vectors[:count] if tall else vectors[:count] @ rows)
