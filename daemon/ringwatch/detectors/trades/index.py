"""Reported and inferred trades as one window, and the index that is kept in step with it."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ringwatch.feeds.trades.snapshot import BarTrades
from ringwatch_algorithms.cotrading import Trades, TradeWindow


class BarSources(NamedTuple):
    reported: BarTrades | None
    inferred: BarTrades | None
    counted: NDArray[np.bool_] | None  # which of the inferred trades count

    def same_as(self, other: "BarSources") -> bool:
        if self.reported is not other.reported or self.inferred is not other.inferred:
            return False
        return self.counted is other.counted or np.array_equal(self.counted, other.counted)  # type: ignore[arg-type]

    def size(self) -> int:
        reported = len(self.reported.accounts) if self.reported else 0
        return reported + (0 if self.counted is None else int(np.count_nonzero(self.counted)))

    def trades(self) -> Trades:
        parts = []
        if self.reported is not None:
            parts.append(Trades(*self.reported, np.zeros(len(self.reported.accounts), bool)))
        if self.inferred is not None:
            columns: list[NDArray[Any]] = [*self.inferred, np.ones(len(self.inferred[0]), bool)]
            parts.append(Trades(*(column[self.counted] for column in columns)))
        return Trades(*map(np.concatenate, zip(*parts, strict=True)))


class TradeIndex:
    """A cache. Whatever it held before, it answers as one built afresh would."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._window = TradeWindow()
        self._indexed: Mapping[int, BarSources] = {}
        self._reported: dict[int, BarTrades] = {}
        self._trade_counts = np.zeros(0, np.int64)  # by account, in `_reported`

    def combine(
        self,
        reported: Mapping[int, BarTrades],
        inferred: Mapping[int, BarTrades],
        history: int,
        max_trades: int,
    ) -> dict[int, BarSources]:
        """The newest bars that have trades. An account that reports trades has none inferred."""
        with self._lock:
            self._count_reported(reported if inferred else {})
            bars: dict[int, BarSources] = {}
            for time in sorted({*reported, *inferred}, reverse=True):
                if time in reported:
                    bars[time] = BarSources(reported[time], None, None)
                if time in inferred:
                    counted = self._trade_counts.take(inferred[time].accounts, mode="clip") == 0
                    if counted.any():
                        bars[time] = BarSources(reported.get(time), inferred[time], counted)
                max_trades -= bars[time].size() if time in bars else 0
                if len(bars) == history or max_trades <= 0:
                    break
            return dict(reversed(bars.items()))

    @contextmanager
    def holding(self, bars: Mapping[int, BarSources]) -> Iterator[TradeWindow]:
        """The window of these bars, which no other thread can change meanwhile."""
        with self._lock:
            if bars is not self._indexed:
                window, indexed = self._window, self._indexed
                self._window, self._indexed = TradeWindow(), {}  # in case of an error halfway
                for time in indexed.keys() - bars.keys():
                    window.drop(time)
                for time, bar in bars.items():
                    if time not in indexed or not bar.same_as(indexed[time]):
                        window.put(time, bar.trades())
                self._window, self._indexed = window, bars
            yield self._window

    def _count_reported(self, reported: Mapping[int, BarTrades]) -> None:
        gone = [bar for time, bar in self._reported.items() if reported.get(time) is not bar]
        new = [bar for time, bar in reported.items() if self._reported.get(time) is not bar]
        # The last count stays zero, and stands for all higher codes.
        size = max((int(bar.accounts.max()) for bar in new), default=0) + 2
        counts = np.pad(self._trade_counts, (0, max(size - len(self._trade_counts), 0)))
        for sign, bars in (-1, gone), (1, new):
            for bar in bars:
                np.add.at(counts, bar.accounts, sign)
        self._trade_counts, self._reported = counts, dict(reported)
