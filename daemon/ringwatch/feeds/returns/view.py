"""The returns window at one moment."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ringwatch.feeds.feed import View
from ringwatch.feeds.id_index import NEVER
from ringwatch.feeds.returns.chart_data import returns_chart_data
from ringwatch.feeds.returns.matrix import BarReturns, MatrixBuilder
from ringwatch.feeds.returns.reporting import RECENT_BARS, count_reporting
from ringwatch.feeds.returns.snapshot import ReturnsSnapshot


class ReturnsView(View[ReturnsSnapshot]):
    def __init__(
        self,
        accounts: list[str],
        codes: NDArray[np.intp],
        bars: Mapping[int, BarReturns],
        matrices: MatrixBuilder,
    ) -> None:
        """The accounts are sorted, and so are the bars."""
        super().__init__(max(bars))
        self._accounts, self._codes, self._bars = accounts, codes, bars
        self._matrices = matrices

    def reporting(self, time: int) -> int:
        bars = [codes for bar, (codes, _) in self._bars.items() if bar <= time][-RECENT_BARS:]
        if bars and len(bars[-1]) == len(self._accounts):
            return len(self._accounts)
        return count_reporting(bars, int(self._codes.max()) + 1)

    def chart_data(
        self, time: int, accounts: Sequence[str], alert: Mapping[str, Any]
    ) -> dict[str, Any]:
        snapshot = self.snapshot(time)
        return returns_chart_data(snapshot, accounts, alert) if snapshot else {}

    def _snapshot(self, time: int) -> ReturnsSnapshot | None:
        bars = np.array([bar for bar in self._bars if bar <= time], np.int64)
        if not len(bars):
            return None
        accounts = self._accounts
        values = self._matrices.build(self._codes, list(self._bars.values())[: len(bars)])
        updated, unseen = np.full(len(accounts), NEVER), np.arange(len(accounts))
        for bar, line in zip(bars[::-1], values[::-1], strict=True):
            if not len(unseen):
                break
            missing = np.isnan(line[unseen])
            updated[unseen[~missing]], unseen = bar, unseen[missing]
        if len(unseen):  # their first returns are later than this time
            seen = np.flatnonzero(updated != NEVER)
            accounts = [accounts[place] for place in seen.tolist()]
            updated, values = updated[seen], values.take(seen, axis=1)
        values.flags.writeable = False
        return ReturnsSnapshot(int(bars[-1]), accounts, updated, bars, values)
