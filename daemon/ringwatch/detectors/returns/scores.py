"""One run's residual scores, and how much evidence their bars can hold."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import pairwise

import numpy as np
from scipy.special import ndtri

from ringwatch.detectors.analysis import Members
from ringwatch.detectors.returns.exposures import allow_for_changes
from ringwatch.detectors.returns.model import Model, measured_windows
from ringwatch.detectors.returns.panel import (
    ACCRUALS,
    SHORTEST_WINDOW,
    Factors,
    Mask,
    Null,
    Panel,
    Signed,
)
from ringwatch.detectors.returns.regression import (
    add,
    bar_scales,
    cosines,
    loadings,
    orthonormal,
    residuals,
    tamed,
    to_scores,
    unit_rows,
)
from ringwatch.detectors.returns.series import Indices, Series, read_only
from ringwatch.detectors.returns.settings import ReturnsSettings
from ringwatch.feeds.returns.snapshot import ReturnsSnapshot
from ringwatch.feeds.snapshot import place_of
from ringwatch_algorithms.alc.scores import Rows
from ringwatch_algorithms.compiled import VECTORISE, kernel

_WINDOW_STEP = 1.15
_BACKGROUND_ACCOUNTS = 256
_UNSEEN_ERROR = 2.0  # as variance: the loadings are estimates too, and the sample may have changed
_CHUNK = 4096  # accounts; keeps the intermediate results in cache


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
        sample = self.returns.take(rows, axis=0)
        sample[rows < 0] = 0
        self._scales = scales = bar_scales(sample)
        sample = tamed(sample, scales)
        self._cross_sections = np.multiply(sample.T, model.weights, order="C")
        factors = self._returns_of(self._cross_sections)
        whole = orthonormal(factors / scales)
        # Among lookalikes, taking more than the market would hide who follows which stock.
        basis = whole[: ACCRUALS + 1] if model.lookalikes else whole
        self.values = np.empty_like(self.returns)
        for start in range(0, self.accounts, _CHUNK):
            part = slice(start, start + _CHUNK)
            own = tamed(self.returns[part], scales)
            residuals(own, basis, self.values[part])
            if len(model.loadings):
                allow_for_changes(own, self.values[part], factors[ACCRUALS] / scales)
        left = self.values.take(rows, axis=0) if basis is whole else residuals(sample, whole)
        left *= (model.weights * (rows >= 0))[:, None]
        noise = bar_scales(left)
        # With orthonormal loadings, each factor's return is off by about one account's noise.
        spare = max(1 - len(model.loadings) / max(len(left), 1), 0.5)
        spare *= self.moves[rows[rows >= 0]].sum()
        left /= noise
        errors = noise * scales * math.sqrt(_UNSEEN_ERROR * np.vdot(left, left) / max(spare, 1))
        self.factors = Factors(factors, errors)
        to_scores(self.values, noise)
        self._background = self.values[rows[rows >= 0][:_BACKGROUND_ACCOUNTS]]
        # An account with a short history loses more of each bar to its own fit than most do.
        worth = (1 - len(basis) / self.moves.clip(1)) / (1 - len(basis) / self.bars)

        windows = _test_windows(*self.measured)
        excesses = [_excess(self.background(window), window) for window in self.measured]
        excess = np.interp(windows, self.measured, excesses)
        standing = np.interp(windows, model.windows, model.standing)
        tight = settings.min_correlation
        self.null = Null(windows, excess, standing.clip(tight), tight, self.accounts)
        reported = read_only(snapshot.values)
        self.panel = Panel(self.values, worth.clip(0.01, 1), reported, self.columns, self.null)

    def factors_without(self, rows: Indices) -> Factors:
        """The factors as the rest of the market shows them."""
        inside = (self._sample_rows == rows[:, None]).any(axis=0)
        if not inside.any():
            return self.factors
        return self.factors._replace(returns=self._returns_of(self._cross_sections * ~inside))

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

    def degrees_of_freedom(self, window: int) -> float:
        """How many independent bars a window is worth, for a typical account."""
        return float(1 / (1 / window + self.null.excess[self.null.windows.searchsorted(window)]))

    @cached_property
    def units(self) -> dict[int, Rows]:
        return {window: unit_rows(self.values, window) for window in self.measured}

    @cached_property
    def diversified(self) -> Mask:
        """Those whose moves follow the market so closely that no one stock can rule them.

        In every window, what the market leaves of them is under a third of what it leaves of the
        usual account with passing ties.
        """
        lookalikes, factors = self.model.lookalikes, self.factors.returns[ACCRUALS:]
        rows = self._row_of_column[lookalikes.columns] if lookalikes else np.zeros(0, np.int64)
        result = np.full(self.accounts, len(factors) > 0 and (rows >= 0).any())
        for window in self.searched if result.any() else ():
            left = 1 - cosines(self.returns, factors[0], self.bars - window, self.bars) ** 2
            result &= left < np.median(left[rows[rows >= 0]]) / 3**2
        return result

    def similarities(self, total: Rows, window: int) -> Rows:
        """Every account's correlation with a series, in the last bars."""
        return cosines(self.values, total, self.bars - window, self.bars)

    def closeness(self, groups: Sequence[Signed]) -> Iterator[Rows]:
        """For each group, every account's strongest correlation with its sum in any window.

        It is scaled so that chance seldom brings any account as close as 1.
        """
        deviations = -ndtri(min(1 / self.accounts, 0.1) / 2)
        at_once = max(_CHUNK * _CHUNK // 4 // self.accounts, 1)
        for start in range(0, len(groups), at_once):
            part = groups[start : start + at_once]
            rows, signs = map(np.concatenate, zip(*part, strict=True))
            totals = _sums(self.values, rows, signs, np.array([len(each.rows) for each in part]))
            closest = np.zeros((len(part), self.accounts), np.float32)
            for window, units in self.units.items():
                floor = math.tanh(deviations / math.sqrt(self.degrees_of_freedom(window)))
                sums = unit_rows(totals, window) / np.float32(max(floor, 0.7 * self.null.tight))
                _keep_larger(closest, sums @ units.T)
            yield from closest

    def background(self, window: int) -> Rows:
        """The correlations of pairs of accounts from the estimation set."""
        units = unit_rows(self._background, window)
        return (units[::2] @ units[1::2].T).ravel()


@kernel(fastmath=VECTORISE)
def _excess(pairs: Rows, window: int) -> float:
    """What faint factors, memory and shared volatility add to the spread of correlations."""
    if len(pairs) < 2:
        return 0.0
    mean, spread, most = np.float32(0), np.float32(0), np.float32(9 / window)
    for pair in range(len(pairs)):
        mean += pairs[pair] / np.float32(len(pairs))
    for pair in range(len(pairs)):
        square = (pairs[pair] - mean) * (pairs[pair] - mean)
        spread += square if square < most else most
    return max(float(spread) / len(pairs) - (1 + math.sqrt(2 / len(pairs))) / window, 0.0)


@kernel()
def _sums(values: Rows, rows: Indices, signs: Rows, sizes: Indices) -> Rows:
    totals, place = np.zeros((len(sizes), values.shape[1]), np.float32), 0
    for group in range(len(sizes)):
        for _ in range(sizes[group]):
            add(totals[group], values[rows[place]], signs[place])
            place += 1
    return totals


@kernel()
def _keep_larger(kept: Rows, others: Rows) -> None:
    for row in range(len(kept)):
        for column in range(kept.shape[1]):
            old, new = kept[row, column], others[row, column]
            kept[row, column] = new if abs(new) > abs(old) else old


@cache
def _test_windows(*searched: int) -> Indices:
    """Lengths that rise in small steps to the whole history, through those that are searched."""
    steps = [
        np.geomspace(low, high, 1 + max(round(math.log(high / low, _WINDOW_STEP)), 1))
        for low, high in pairwise(sorted({SHORTEST_WINDOW, *searched}))
    ]
    return np.unique(np.concatenate(steps).round().astype(np.int64))
