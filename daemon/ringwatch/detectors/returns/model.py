"""What is ordinary in a market: its factors, and how closely its accounts are tied anyway.

The model changes slowly, so it is fitted on bars that end at a fixed grid of event times. Runs
between two grid times then share it, and a restart fits the very same one.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ringwatch.detectors.returns.factors import beyond_market, factor_weights
from ringwatch.detectors.returns.passing_ties import Lookalikes, find_lookalikes
from ringwatch.detectors.returns.regression import bar_scales, tamed, to_scores
from ringwatch.detectors.returns.series import Indices, usable_series
from ringwatch.detectors.returns.settings import ReturnsSettings
from ringwatch.detectors.returns.ties import FEWEST_ACCOUNTS, least_tied, survey_ties
from ringwatch_algorithms.alc.scores import Rows
from ringwatch_algorithms.alc.search import Floats

_REFITS = 8  # as the history passes through the window, and as it first doubles in length
_SAMPLE = 1024
_BROAD_FACTORS = 10


@dataclass(frozen=True)
class Model:
    columns: Indices  # the estimation set, as columns of the snapshot
    weights: Rows  # of each of those accounts
    loadings: Rows  # orthonormal, with one factor a row
    windows: list[int]
    standing: Floats  # by window, the correlation that stands out from the usual closest tie
    copies_are_common: bool
    lookalikes: Lookalikes | None


def too_few_accounts(accounts: int, settings: ReturnsSettings) -> str | None:
    """Why no group can be found among so few. Returns that are already residuals need no market."""
    needed = FEWEST_ACCOUNTS if settings.max_factors else 2
    if accounts >= needed:
        return None
    return (
        f"Returns can be compared for {accounts} of the accounts, and it takes {needed} to tell a "
        "group from the market that they all follow. Add the returns of ordinary accounts, and "
        "name these ones to `ringwatch compare`."
    )


def measured_windows(settings: ReturnsSettings, bars: int) -> list[int]:
    """The windows that are searched, and the whole history."""
    return sorted({min(window, bars) for window in (*settings.windows, bars)})


def fitted_bars(bars: Indices, settings: ReturnsSettings) -> slice:
    """The bars up to the last grid time, less those that will be gone before the next."""
    step = min(1 << (2 * len(bars) // _REFITS).bit_length() - 1, settings.history // _REFITS)
    cells = bars // (step * int(np.diff(bars).min()))
    end = int(np.searchsorted(cells, cells[-1])) + 1
    if end < settings.min_bars:
        return slice(None)
    return slice(max(end - (settings.history - step), 0), end)


def fit_model(
    returns: Rows, grouped: Indices, interest: float, settings: ReturnsSettings
) -> Model | None:
    """Fit on a sample of the columns of bars x accounts, if possible without the `grouped` ones."""
    order = _shuffled(returns.shape[1])
    series = usable_series(returns.take(order, axis=1), len(returns), interest)
    columns = order[series.columns]
    if too_few_accounts(len(columns), settings):
        return None
    chosen = np.flatnonzero(series.active | (series.active.sum() < FEWEST_ACCOUNTS))[:_SAMPLE]
    columns, rows = columns[chosen], series.values[chosen]
    free = ~np.isin(columns, grouped)
    free |= 2 * free.sum() < FEWEST_ACCOUNTS
    rows = tamed(rows, bar_scales(rows))
    market = least_tied(rows[free])
    scores = beyond_market(rows, market) if settings.max_factors else rows.copy()
    to_scores(scores, bar_scales(scores[free]))

    lookalikes = find_lookalikes(scores, columns)
    windows = measured_windows(settings, len(returns))
    columns, rows, ties = columns[free], rows[free], survey_ties(scores[free], windows, settings)
    kept, most = ties.untied, settings.max_factors
    if lookalikes:  # further components would be parts of single stocks
        most = min(most, _BROAD_FACTORS)
    if 2 * kept.sum() < FEWEST_ACCOUNTS:
        kept, most = np.ones(len(rows), bool), min(most, 1)
    weights, loadings = factor_weights(rows[kept], most)
    return Model(
        columns[kept], weights, loadings, windows, ties.standing, ties.many_copies, lookalikes
    )


def no_model(columns: Indices) -> Model:
    """For a market too small to estimate. Its accounts can still be looked at as they are."""
    weights, loadings = np.ones(len(columns), np.float32), np.zeros((0, len(columns)), np.float32)
    return Model(columns, weights, loadings, [1], np.ones(1), False, None)


@lru_cache(maxsize=1)
def _shuffled(accounts: int) -> Indices:
    return np.random.default_rng(0).permutation(accounts)[: 2 * _SAMPLE]
