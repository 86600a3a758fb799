"""One run's view of the market: residual scores, and how much evidence their bars can hold."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ringwatch.detectors.detection import Members
from ringwatch.detectors.returns.correlation import window_ladder, window_units
from ringwatch.detectors.returns.factors import remove_factors
from ringwatch.detectors.returns.series import Accounts, usable_series
from ringwatch.detectors.returns.settings import ReturnsSettings
from ringwatch.feeds.returns.snapshot import ReturnsSnapshot
from ringwatch.feeds.snapshot import place_of
from ringwatch_algorithms.alc.scores import Rows, normal_scores
from ringwatch_algorithms.alc.search import Floats

_BACKGROUND_ACCOUNTS = 256
_LEFTOVER_DEVIATIONS = 3.0
_FAINT_SPREAD = 0.03  # so little is paid for by counting fewer bars
_VALUES_AT_ONCE = 1 << 22


class Market:
    """Accounts are numbered by their row in `scores`, and windows by their place in `ladder`."""

    def __init__(
        self, snapshot: ReturnsSnapshot, known: Sequence[Members], settings: ReturnsSettings
    ) -> None:
        self.snapshot = snapshot
        self.columns, values, self.left_out = usable_series(snapshot)
        self.size, self.bars = values.shape
        self._row_of_column = np.full(len(snapshot.accounts), -1)
        self._row_of_column[self.columns] = np.arange(self.size)
        self.known = [rows for rows in map(self.rows, known) if len(rows) > 1]
        self.searched = sorted({min(window, self.bars) for window in settings.windows})
        self.ladder = window_ladder(self.bars, *self.searched)

        self.tight = settings.min_correlation
        self.scores, self.factors, independent, self.standing = remove_factors(
            values, self.known, settings
        )
        self._lengths = np.empty((len(self.ladder), self.size), np.float32)
        inside = (self.ladder[:, None] >= np.arange(self.bars, 0, -1)).astype(np.float32)
        moves, step = np.count_nonzero(self.scores, axis=1), _VALUES_AT_ONCE // self.bars
        for start in range(0, self.size, step):
            part = self.scores[start : start + step]
            part[:] = np.nan_to_num(normal_scores(np.where(part != 0, part, np.nan)), copy=False)
            self._lengths[:, start : start + step] = np.sqrt(inside @ np.square(part).T + 1e-9)

        sample = np.flatnonzero(independent)
        self._background = self.scores[sample[:: len(sample) // _BACKGROUND_ACCOUNTS + 1]]
        self._backgrounds: dict[int, Rows] = {}
        # Fitted loadings tie an account's bars together, the more so the fewer it has.
        self._fitting_blur = self.factors / (moves.clip(1) * (moves - self.factors).clip(1))
        measured = sorted({*self.searched, self.bars})
        self._blur = np.interp(self.ladder, measured, [self._excess_spread(w) for w in measured])
        unexplained = max(self._blur[-1] - self._fitting_blur.mean(), 0.0) if self.size else 0.0
        # What factors too faint to remove give the accounts that carry them most.
        self.leftover = _LEFTOVER_DEVIATIONS * max(math.sqrt(unexplained) - _FAINT_SPREAD, 0.0)

    def rows(self, members: Iterable[str]) -> Accounts:
        """The rows of those of these accounts that are being compared."""
        columns = (place_of(self.snapshot, member) for member in members)
        rows = self._row_of_column[[column for column in columns if column >= 0]]
        return rows[rows >= 0]

    def names(self, rows: Accounts) -> Members:
        return tuple(self.snapshot.accounts[column] for column in self.columns[rows])

    def units(self, window: int, rows: Accounts | slice = slice(None)) -> Rows:
        return window_units(self.scores[rows], window)

    def step_of(self, window: int) -> int:
        return int(np.abs(self.ladder - window).argmin())

    def blur(self, rows: Accounts) -> Floats:
        """By window and account, the variance of a chance correlation beyond that of sampling."""
        blur: Floats = np.maximum(self._blur[:, None], self._fitting_blur[rows])
        return blur

    def freedom(self, window: int) -> float:
        """How many independent bars a window is worth, for a typical account."""
        return float(1 / (1 / (window - 1) + self._blur[self.step_of(window)]))

    def background(self, window: int) -> Rows:
        """The correlations among a sample of the accounts that are in no known group."""
        if window not in self._backgrounds:
            units = window_units(self._background, window)
            self._backgrounds[window] = (units @ units.T)[np.tri(len(units), k=-1, dtype=bool)]
        return self._backgrounds[window]

    def _excess_spread(self, window: int) -> float:
        """What faint factors, memory and shared volatility add to the spread of correlations."""
        pairs, chance = self.background(window), 1 / (window - 1)
        if len(pairs) < 10:
            return 0.0
        spread = np.minimum(np.square(pairs - pairs.mean()), 9 * chance).mean()
        return max(float(spread) - chance * (1 + (2 / len(pairs)) ** 0.5), 0.0)

    def similarities(self, sums: Sequence[Rows], steps: Sequence[int]) -> Iterator[Rows]:
        """For each sum of unit rows, every account's correlation with it in that sum's window."""
        batch = max(1, _VALUES_AT_ONCE // self.size)
        for start in range(0, len(sums), batch):
            chosen = list(steps[start : start + batch])
            window = self.ladder[max(chosen)]
            block = np.array(sums[start : start + batch])[:, -window:]
            block /= np.linalg.norm(block, axis=1, keepdims=True) + 1e-9
            yield from block @ self.scores[:, -window:].T / self._lengths[chosen]
