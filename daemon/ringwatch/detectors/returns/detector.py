"""The returns detector."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ringwatch.detectors.analysis import Analysis, Context, TooLittleData
from ringwatch.detectors.returns.analysis import ReturnsAnalysis
from ringwatch.detectors.returns.model import Model, fit_model, fitted_bars, no_model
from ringwatch.detectors.returns.paper import PaperAnalysis
from ringwatch.detectors.returns.scores import Scores
from ringwatch.detectors.returns.series import FEWEST_MOVES, Indices, most_interest, usable_series
from ringwatch.detectors.returns.settings import ReturnsSettings
from ringwatch.detectors.returns.ties import FEWEST_ACCOUNTS
from ringwatch.feeds.returns.snapshot import ReturnsSnapshot
from ringwatch.feeds.snapshot import place_of
from ringwatch_algorithms.alc.scores import Rows
from ringwatch_algorithms.pool import Pool, serial_blas


class _Fit(NamedTuple):
    returns: Rows
    grouped: Indices
    interest: float
    model: Model | None


class ReturnsDetector:
    def __init__(self, settings: ReturnsSettings, pool: Pool) -> None:
        if settings.method == "paper":
            raw = {"max_factors": 0, "windows": (settings.paper_window,)}
            settings = settings.model_copy(update=raw)
        self._settings, self._pool = settings, pool
        self._last_fit: _Fit | None = None

    def analyse(self, context: Context) -> Analysis:
        snapshot: ReturnsSnapshot | None = context.snapshots.get("returns")
        snapshot = snapshot and _since_turnover(snapshot)
        settings, bars = self._settings, len(snapshot.bars) if snapshot else 0
        needed = min(settings.min_bars, settings.history)
        if snapshot is None or bars < needed:
            raise TooLittleData(f"There are {bars} bars of returns, and a run needs {needed}.")
        fitted = fitted_bars(snapshot.bars, settings)
        fitted_to = snapshot.bars[fitted][-1]
        known = {
            place_of(snapshot, member)
            for group in context.known
            for member in group.members
            if group.joined_at.get(member, 0) < fitted_to
        }
        grouped = np.array(sorted(known), np.int64)
        interest = most_interest(snapshot.bars)
        with serial_blas:
            series = usable_series(snapshot.values, max(settings.windows), interest)
            model = self._model(snapshot.values[fitted], grouped, interest)
            # Most of the market may have come or gone since the last grid time.
            if (
                model is None
                or 2 * np.isin(model.columns, series.columns[series.active]).mean() < 1
            ):
                model = fit_model(snapshot.values, grouped, interest, settings)
            if model is None or not len(series.columns):
                model = no_model(series.columns)
            scores = Scores(snapshot, series, model, settings)
        kind = PaperAnalysis if settings.method == "paper" else ReturnsAnalysis
        return kind(scores, context, settings, self._pool)

    def _model(self, returns: Rows, grouped: Indices, interest: float) -> Model | None:
        """The last model is used again only for the very same input, so a correction counts."""
        fit = self._last_fit
        if not (
            fit
            and fit.interest == interest
            and np.array_equal(fit.grouped, grouped)
            and np.array_equal(fit.returns.view(np.int32), returns.view(np.int32))
        ):
            model = fit_model(returns, grouped, interest, self._settings)
            self._last_fit = fit = _Fit(returns, grouped, interest, model)
        return fit.model


def _since_turnover(snapshot: ReturnsSnapshot) -> ReturnsSnapshot:
    """Without the bars of a market that has been replaced, as when every account gets a new id."""
    staying, start = snapshot.updated >= snapshot.bars[-FEWEST_MOVES:][0], 0
    for line in snapshot.values:
        reported = ~np.isnan(line)
        if np.count_nonzero(reported & staying) >= min(FEWEST_ACCOUNTS, reported.sum() / 2):
            break
        start += 1
    return replace(snapshot, bars=snapshot.bars[start:], values=snapshot.values[start:])
