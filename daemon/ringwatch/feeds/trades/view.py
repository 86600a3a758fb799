"""The window of trades at one moment."""

from dataclasses import replace

import numpy as np

from ringwatch.bars import DAY
from ringwatch.feeds.feed import View
from ringwatch.feeds.trades.snapshot import TradesSnapshot

# Most accounts skip most bars, so one bar's count would swing too much to show a loss of coverage.
_REPORTING_BARS = 10


class TradesView(View[TradesSnapshot]):
    def __init__(self, everything: TradesSnapshot, bar_length: int) -> None:
        super().__init__(everything.time)
        self._everything = everything
        # At least a day's worth, or the lull at midday would pass for a loss.
        self._reporting_bars = max(_REPORTING_BARS, DAY // bar_length)

    def reporting(self, time: int) -> int:
        bars = [trades for bar, trades in self._everything.bars.items() if bar <= time]
        traded = np.zeros(len(self._everything.accounts.names), np.bool_)
        for trades in bars[-self._reporting_bars :]:
            traded[trades.accounts] = True
        return int(traded.sum())

    def _snapshot(self, time: int) -> TradesSnapshot | None:
        bars = {bar: trades for bar, trades in self._everything.bars.items() if bar <= time}
        return replace(self._everything, time=max(bars), bars=bars) if bars else None
