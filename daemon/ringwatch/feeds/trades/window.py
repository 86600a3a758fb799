"""The most recent bars of trades."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from ringwatch.bars import DAY, Bars
from ringwatch.feeds.feed import Changes, Feed, Key, Stored, Timing
from ringwatch.feeds.id_index import IdIndexes, LastSeen
from ringwatch.feeds.trades.batch import TradeBatch
from ringwatch.feeds.trades.settings import TradesFeedSettings
from ringwatch.feeds.trades.snapshot import BarTrades, TradesSnapshot
from ringwatch.feeds.trades.trade_log import Corrections, TradeLog, merge, occasions, trade_keys
from ringwatch.feeds.trades.view import TradesView

_PENDING = "pending"  # the store's key for trades that no close has settled yet


class TradesWindow(Feed[TradeBatch]):
    timing = Timing(longest_gap=35 * DAY, shortest_slip=7 * DAY, regular=False)

    def __init__(
        self, settings: TradesFeedSettings, bars: Bars, indexes: IdIndexes, stored: Stored = ()
    ) -> None:
        super().__init__(settings, bars, indexes)
        self._history, self._instruments = settings.history, LastSeen(indexes.instruments)
        self._bar_length = bars.length
        self._bars: dict[int, TradeLog] = {}
        self._pending: list[TradeLog] = []
        for key, packed in stored:
            log = TradeLog.unpack(packed)
            self.accounts.note(log.trades.accounts, log.bar)
            self._instruments.note(log.trades.instruments, log.bar)
            if key == _PENDING:
                self._pending.append(log)
            else:
                self._bars[log.bar] = log
        self._newest = max([*self._bars, *(log.bar for log in self._pending)], default=None)
        self._pending_saved = len(self._pending)
        self._changed: set[Key] = set()
        self._view: TradesView | None = None
        self._occasions: dict[int, NDArray[np.int64]] = {}  # sorted, of bars with late trades

    @property
    def newest(self) -> int | None:
        return self._newest

    def add(self, batch: TradeBatch) -> int:
        bar = batch.bar
        if not batch.size or self._outdated(bar):
            return 0
        trades = BarTrades(
            self.accounts.add(batch.accounts, batch.codes, bar),
            self._instruments.add(batch.instruments, batch.instrument_codes, bar),
            (batch.times - bar).astype(np.int32),
            batch.quantities.astype(np.float32),
            batch.prices.astype(np.float32),
        )
        keys = trade_keys(batch.accounts, batch.codes, batch.ids)
        self._pending.append(TradeLog(bar, trades, keys))
        self._newest = bar if self._newest is None else max(self._newest, bar)
        return batch.size

    def repeats(self, batch: TradeBatch) -> int:
        bar = batch.bar
        if bar not in self._bars or not self._bars[bar].size:
            return batch.size * self._outdated(bar)
        if (known := self._occasions.get(bar)) is None:
            known = self._occasions[bar] = np.sort(occasions(*self._bars[bar].trades[:3]))
        given = occasions(
            self.accounts.find(batch.accounts, batch.codes),
            self._instruments.find(batch.instruments, batch.instrument_codes),
            batch.times - bar,
        )
        return int(np.count_nonzero(known.take(known.searchsorted(given), mode="clip") == given))

    def close(self) -> None:
        self._occasions = {}
        if not self._pending:
            return
        corrections, by_bar = Corrections(self._pending), defaultdict(list)
        settled = {bar: corrections.apply_to(log) for bar, log in self._bars.items()}
        for log in corrections.logs:
            by_bar[log.bar].append(log)
        for bar, logs in by_bar.items():
            settled[bar] = merge([settled[bar], *logs] if bar in settled else logs)
        kept = {bar: settled[bar] for bar in sorted(settled)[-self._history :]}
        self._changed |= {bar for bar in settled if kept.get(bar) is not self._bars.get(bar)}
        self._changed.add(_PENDING)
        self._bars, self._pending, self._pending_saved, self._view = kept, [], 0, None
        self.accounts.expire(before=min(kept))
        self._instruments.expire(before=min(kept))

    def view(self) -> TradesView | None:
        bars = {bar: self._bars[bar].trades for bar in sorted(self._bars) if self._bars[bar].size}
        if self._view is None and bars:
            ids = self.accounts.index.freeze(), self._instruments.index.freeze()
            self._view = TradesView(TradesSnapshot(max(bars), *ids, bars), self._bar_length)
        return self._view

    def take_changes(self) -> Changes:
        cleared = sorted(self._changed, key=str)
        added: list[tuple[Key, bytes]] = []
        added += [(bar, log.pack()) for bar, log in self._bars.items() if bar in self._changed]
        added += [(_PENDING, log.pack()) for log in self._pending[self._pending_saved :]]
        self.forget_changes()
        return Changes(cleared, added)

    def forget_changes(self) -> None:
        self._changed, self._pending_saved = set(), len(self._pending)

    def _outdated(self, bar: int) -> bool:
        return len(self._bars) >= self._history and bar < min(self._bars)
