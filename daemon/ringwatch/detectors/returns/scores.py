"""One run's residual scores, and how much evidence their bars can hold."""

import math
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from ringwatch.detectors.analysis import Members
from ringwatch.detectors.returns.model import Model, measured_windows
from ringwatch.detectors.returns.regression import (
    bar_scales,
    loadings,
    orthonormal,
    residuals,
    tamed,
    to_scores,
    unit_rows,
)
from ringwatch.detectors.returns.series import Indices, Series
from ringwatch.detectors.returns.settings import ReturnsSettings
from ringwatch.feeds.returns.snapshot import ReturnsSnapshot
from ringwatch.feeds.snapshot import place_of
from ringwatch_algorithms.alc.scores import Rows
from ringwatch_algorithms.alc.search import Floats
from ringwatch_algorithms.compiled import kernel

SHORTEST_WINDOW = 12
ACCRUALS = 2
_WINDOW_STEP = 1.15
_BACKGROUND_ACCOUNTS = 200
_CHUNK = 4096  # accounts; keeps the intermediate results in cache


class Null(NamedTuple):
    """What chance gives in each trailing window in which groups are tested."""

    windows: Indices
    excess: Floats  # the variance of a chance correlation beyond that of independent bars
    standing: Floats  # the correlation that a long-standing group needs
    tight: float  # the correlation that a new one needs
    accounts: int


class Factors(NamedTuple):
    returns: Rows  # one factor a row, after ACCRUALS rows that are known exactly
    errors: Rows  # by bar, the standard error of an estimated factor's return


class Signed(NamedTuple):
    """Accounts, each with 1 or -1 for its side."""

    rows: Indices
    signs: Rows

    def only(self, chosen: Indices | NDArray[np.bool_]) -> "Signed":
        return Signed(self.rows[chosen], self.signs[chosen])

    def plus(self, others: "Signed") -> "Signed":
        return Signed(np.append(self.rows, others.rows), np.append(self.signs, others.signs))

    def of(self, matrix: Rows) -> Rows:
        """Their rows of a matrix, all turned to one side."""
        return matrix[self.rows] * self.signs[:, None]

    @property
    def has_sides(self) -> bool:
        return bool(self.signs.min() != self.signs.max())


class Scores:
    """Accounts are numbered by their row in `values`."""

    def __init__(
        self, snapshot: ReturnsSnapshot, series: Series, model: Model, settings: ReturnsSettings
    ) -> None:
        self.snapshot, self.model = snapshot, model
        self.columns, self.returns, self.moves = series
        self.accounts, self.bars = self.returns.shape
        self.searched = sorted({min(window, self.bars) for window in settings.windows})
        self.measured = measured_windows(settings, self.bars)
        self._row_of_column = np.full(len(snapshot.accounts) + 1, -1)
        self._row_of_column[self.columns] = np.arange(self.accounts)

        self._sample_rows = rows = self._row_of_column[model.columns]
        sample = self.returns[rows] * (rows >= 0)[:, None]
        self._scales = scales = bar_scales(sample)
        sample = tamed(sample, scales)
        self._cross_sections = np.multiply(sample.T, model.weights, order="C")
        factors = self._returns_of(self._cross_sections)
        basis = orthonormal(factors / scales)
        left = residuals(sample, basis) * model.weights[:, None]
        if model.lookalike_share:  # taking more than the market would hide who follows which stock
            basis = basis[: ACCRUALS + 1]
        noise = bar_scales(left)
        # With orthonormal loadings, each factor's return is off by about one account's noise.
        spare = np.count_nonzero(left) * max(1 - len(model.loadings) / max(len(left), 1), 0.5)
        errors = noise * scales * math.sqrt(np.square(left / noise).sum() / max(spare, 1))
        self._factors = Factors(factors, errors)
        self.values = np.empty_like(self.returns)
        for start in range(0, self.accounts, _CHUNK):
            part = residuals(tamed(self.returns[start : start + _CHUNK], scales), basis)
            to_scores(part, noise)
            self.values[start : start + _CHUNK] = part
        self._background = self.values[rows[rows >= 0][:_BACKGROUND_ACCOUNTS]]
        # An account with a short history loses more of each bar to its own fit than most do.
        self.worth: Floats = np.clip(
            (1 - len(basis) / self.moves.clip(1)) / (1 - len(basis) / self.bars), 0.01, 1
        )

        windows = _test_windows(*self.measured)
        excess = np.interp(windows, self.measured, [self._excess(w) for w in self.measured])
        standing = np.interp(windows, model.windows, model.standing)
        tight = settings.min_correlation
        self.null = Null(windows, excess, standing.clip(tight), tight, self.accounts)

    def factors_without(self, rows: Indices) -> Factors:
        """The factors as the rest of the market shows them."""
        inside = np.zeros(self.accounts + 1, bool)
        inside[rows] = True
        inside = inside[self._sample_rows]
        if not inside.any():
            return self._factors
        return self._factors._replace(returns=self._returns_of(self._cross_sections * ~inside))

    def _returns_of(self, cross_sections: Rows) -> Rows:
        """A mean return, and interest that accrues by the calendar, are factors too."""
        bars = self.snapshot.bars
        elapsed = np.diff(bars, prepend=2 * bars[0] - bars[1])
        accruals = np.array([np.ones(self.bars), elapsed / elapsed.min()], np.float32)
        return np.vstack([accruals, loadings(cross_sections, self.model.loadings).T * self._scales])

    def rows(self, members: Iterable[str]) -> Indices:
        """Each account's row, or -1 if it is not being compared."""
        return self._row_of_column[[place_of(self.snapshot, member) for member in members]]

    def names(self, rows: Indices) -> Members:
        return tuple(self.snapshot.accounts[column] for column in self.columns[rows].tolist())

    def reported(self, rows: Indices) -> NDArray[np.bool_]:
        return np.ascontiguousarray(~np.isnan(self.snapshot.values.T[self.columns[rows]]))

    def degrees_of_freedom(self, window: int) -> float:
        """How many independent bars a window is worth, for a typical account."""
        return float(1 / (1 / window + self.null.excess[self.null.windows.searchsorted(window)]))

    @cached_property
    def units(self) -> dict[int, Rows]:
        return {window: unit_rows(self.values, window) for window in self.measured}

    def similarities(self, total: Rows, window: int) -> Rows:
        """Every account's correlation with a series, in the last bars."""
        units = self.units[window] if window in self.units else unit_rows(self.values, window)
        return np.asarray(units @ unit_rows(total[None], window)[0])

    def nearby(self, groups: Sequence[Signed]) -> list[Signed]:
        """For each group, the outsiders that chance would seldom bring so close to its sum."""
        totals = np.array([group.of(self.values).sum(axis=0) for group in groups])
        deviations, found = -ndtri(min(1 / self.accounts, 0.1) / 2), []
        at_once = max(_CHUNK * _CHUNK // 4 // self.accounts, 1)
        for start in range(0, len(groups), at_once):
            part = totals[start : start + at_once]
            closest = np.zeros((len(part), self.accounts), np.float32)
            for window, units in self.units.items():
                floor = math.tanh(deviations / math.sqrt(self.degrees_of_freedom(window)))
                sums = unit_rows(part, window) / np.float32(max(floor, 0.7 * self.null.tight))
                _keep_larger(closest, sums @ units.T)
            for group, similarities in zip(groups[start:], closest, strict=False):
                similarities[group.rows] = 0
                rows = np.flatnonzero(np.abs(similarities) >= 1)
                found.append(Signed(rows, np.sign(similarities[rows])))
        return found

    def background(self, window: int) -> Rows:
        """The correlations of pairs of accounts from the estimation set."""
        units = unit_rows(self._background, window)
        return (units @ units.T).take(_pairs(len(units)))

    def _excess(self, window: int) -> float:
        """What faint factors, memory and shared volatility add to the spread of correlations."""
        pairs = self.background(window)
        if len(pairs) < 2:
            return 0.0
        spread = float(np.minimum(np.square(pairs - pairs.mean()), 9 / window).mean())
        return max(spread - (1 + math.sqrt(2 / len(pairs))) / window, 0.0)


@kernel()
def _keep_larger(kept: Rows, others: Rows) -> None:
    for row in range(len(kept)):
        for column in range(kept.shape[1]):
            old, new = kept[row, column], others[row, column]
            kept[row, column] = new if abs(new) > abs(old) else old


@cache
def _pairs(accounts: int) -> Indices:
    return np.flatnonzero(np.tri(accounts, k=-1))


@cache
def _test_windows(*searched: int) -> Indices:
    """Lengths that rise in small steps to the whole history, through those that are searched."""
    steps = [
        np.geomspace(low, high, 1 + max(round(math.log(high / low, _WINDOW_STEP)), 1))
        for low, high in pairwise(sorted({SHORTEST_WINDOW, *searched}))
    ]
    return np.unique(np.concatenate(steps).round().astype(np.int64))
