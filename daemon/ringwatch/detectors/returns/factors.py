"""Removing what many accounts share, without removing a ring along with it.

Throughout, a matrix has one account a row, and an exact 0 is a bar in which it did not move.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh

from ringwatch.detectors.returns.blocks import noise_edge, without_rings
from ringwatch.detectors.returns.sectors import copies, least_standing, nearly, survey
from ringwatch.detectors.returns.series import Accounts
from ringwatch.detectors.returns.settings import ReturnsSettings
from ringwatch_algorithms.alc.scores import Rows

Mask = NDArray[np.bool_]

_FEWEST_ACCOUNTS = 8  # below this there is no market to speak of
_SMALL_MARKET = 30
_BARS_PER_FACTOR = 4
_WEAKEST_FACTOR = 1.3  # in units of the noise in one bar
_FAINTEST_SHARE = 0.012  # of the market's noise
_AMPLE_STRENGTH = 6  # in units of one account's noise
_OUTLIER = 4.0
_MOST_LEVERAGE = 0.75
_VOLATILITY_PRIOR = 20  # accounts' worth of belief that a bar is like its neighbours
_ACCOUNTS_AT_ONCE = 1024


class Residuals(NamedTuple):
    values: Rows
    factors: int
    independent: Mask  # the accounts from which the factors were estimated
    standing: float  # the correlation at which a long-standing group stands out from the sectors


def remove_factors(values: Rows, known: Sequence[Accounts], settings: ReturnsSettings) -> Residuals:
    """Overwrite `values` with what common factors leave of them, at an even volatility.

    Neither the `known` groups nor accounts that look like a ring shape the factors.
    """
    moved = values != 0
    values /= _bar_scales(values, moved)
    np.clip(values, -3 * _OUTLIER, 3 * _OUTLIER, out=values)
    rings, standing = (
        survey(values, settings)
        if len(values) >= _FEWEST_ACCOUNTS
        else ([], least_standing(settings))
    )
    voters = _voters(len(values), [*known, *rings])
    if voters.sum() >= 2 * _FEWEST_ACCOUNTS:
        voters[copies(values)] = False
    most = min(settings.max_factors, values.shape[1] // _BARS_PER_FACTOR, int(voters.sum()) // 4)
    factors, independent = np.zeros((values.shape[1], 0), np.float32), voters.copy()
    if voters.sum() >= _FEWEST_ACCOUNTS and most:
        _even_out(values, moved, voters, most)
        voting = values if voters.all() else values[voters]
        least = settings.min_correlation, nearly(standing, values.shape[1], settings)
        series, in_ring = without_rings(voting, _components(voting, most), *least)
        independent[voters], factors = ~in_ring, _orthonormal(series)
        values -= _fit(values, moved, factors)
        values *= moved
    values /= _bar_scales(values, moved)
    return Residuals(values, factors.shape[1], independent, standing)


def _voters(accounts: int, groups: Sequence[Accounts]) -> Mask:
    """Accounts in no group. If that leaves too few, each group gets one vote, and then all do."""
    voters = np.ones(accounts, bool)
    for rows in groups:
        voters[rows] = False
    if voters.sum() < max(accounts / 2, _FEWEST_ACCOUNTS):
        voters[[rows[0] for rows in groups]] = True
    return voters if voters.sum() >= _FEWEST_ACCOUNTS else np.ones(accounts, bool)


def _even_out(values: Rows, moved: Mask, voters: Mask, most: int) -> None:
    """Give every bar and account the same noise, tame outliers and fill gaps, by a first fit."""
    market = (voters.astype(np.float32) @ values)[:, None]
    market /= np.linalg.norm(market) + 1e-20
    values /= _bar_scales((values - values @ market @ market.T) * moved, moved)
    values /= _account_scales(values, moved)

    factors = _components(values[voters], most)
    fitted = _fit(values, moved, factors)
    # Without a floor, the few accounts that the fit suits best would outvote all the others.
    floors = float(np.clip(_SMALL_MARKET / voters.sum(), 0.3, 1)) * _account_scales(values, moved)
    values -= fitted
    values *= moved
    # A fit comes too close to the bars and accounts that shaped it.
    bar_scales = _bar_scales(values, moved) / _unfitted_share(factors)
    values /= bar_scales
    account_scales = _account_scales(values, moved)
    account_scales[voters, 0] /= _unfitted_share(_orthonormal((fitted @ factors)[voters]))
    np.maximum(account_scales, floors / np.median(bar_scales), out=account_scales)
    np.clip(values, -_OUTLIER * account_scales, _OUTLIER * account_scales, out=values)
    fitted /= bar_scales
    values += fitted
    values /= account_scales


def _unfitted_share(basis: Rows) -> Rows:
    leverage: Rows = np.minimum(np.vecdot(basis, basis), _MOST_LEVERAGE)
    return np.sqrt(1 - leverage)


def _bar_scales(values: Rows, moved: Mask) -> Rows:
    """Each bar's volatility. In a small market the neighbouring bars help to judge it."""
    totals = np.minimum(np.abs(values), 50).sum(axis=0)
    counts = moved.sum(axis=0, dtype=np.float32)
    near = np.bartlett(11)
    around = np.convolve(totals, near, "same") / np.maximum(np.convolve(counts, near, "same"), 1e-9)
    scales = (totals + _VOLATILITY_PRIOR * around) / (counts + _VOLATILITY_PRIOR)
    return np.asarray(np.maximum(scales, 1e-6), np.float32)


def _account_scales(values: Rows, moved: Mask) -> Rows:
    variances: Rows = np.vecdot(values, values) / moved.sum(axis=1, dtype=np.float32).clip(1)
    return np.sqrt(np.maximum(variances, 1e-12))[:, None]


def _components(values: Rows, most: int) -> Rows:
    """As columns, the principal components that stand clear of what noise of this shape gives."""
    accounts, bars = values.shape
    tall = accounts >= bars
    gram = values.T @ values if tall else values @ values.T
    top = [len(gram) - most, len(gram) - 1]
    strengths, vectors = eigh(gram, subset_by_index=top, check_finite=False)
    strengths, vectors = strengths[::-1].astype(float), vectors[:, ::-1]
    # Each is set against the Marchenko-Pastur edge of what the stronger ones leave.
    rows, columns = accounts - np.arange(most), bars - np.arange(most)
    total = float(np.trace(gram))
    noise = np.maximum(total - np.cumsum(strengths) + strengths, 1e-4 * total) / (rows * columns)
    edge = np.maximum(noise_edge(rows, columns), _WEAKEST_FACTOR * rows)
    # Removing a faint factor takes more from a ring, by the noise in its fit, than the factor adds.
    edge = np.maximum(edge, rows + columns * (1 + min(_FAINTEST_SHARE * accounts, _AMPLE_STRENGTH)))
    count = int(np.append(strengths > noise * edge, False).argmin())
    return _orthonormal(vectors[:, :count] if tall else values.T @ vectors[:, :count])


def _orthonormal(columns: Rows) -> Rows:
    return np.ascontiguousarray(np.linalg.qr(columns).Q, np.float32)


def _fit(values: Rows, moved: Mask, factors: Rows) -> Rows:
    """Least squares on orthonormal factors. An account with many gaps gets a solve of its own."""
    bars, count = factors.shape
    loadings = values @ factors
    gappy = np.flatnonzero(moved.sum(axis=1) < 0.95 * bars)
    products = (factors[:, :, None] * factors[:, None, :]).reshape(bars, count**2)
    for start in range(0, len(gappy) if count else 0, _ACCOUNTS_AT_ONCE):
        rows = gappy[start : start + _ACCOUNTS_AT_ONCE]
        seen = moved[rows].astype(np.float32)
        normal = (seen @ products).reshape(-1, count, count) + 0.1 / bars * np.eye(count)
        loadings[rows] = np.linalg.solve(normal, (values[rows] * seen @ factors)[..., None])[..., 0]
    return loadings @ factors.T
