"""The holdings book at one moment."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from ringwatch.bars import DAY
from ringwatch.feeds.feed import View
from ringwatch.feeds.holdings.chart_data import holdings_chart_data
from ringwatch.feeds.holdings.inference import trades_until
from ringwatch.feeds.holdings.portfolio import REPORTS_KEPT, Portfolio
from ringwatch.feeds.holdings.rhythm import Rhythm
from ringwatch.feeds.holdings.snapshot import HoldingsSnapshot
from ringwatch.feeds.snapshot import LeftOut
from ringwatch.feeds.trades.snapshot import TradesSnapshot

_LATE_FILING = 30 * DAY


class HoldingsView(View[HoldingsSnapshot]):
    def __init__(
        self,
        accounts: Sequence[str],
        portfolios: Mapping[str, Portfolio],
        stale_after: int,
        rhythm: Rhythm,
        trades: TradesSnapshot,
    ) -> None:
        """The accounts are sorted, and the trades are as of the newest bar."""
        super().__init__(trades.time)
        self._rhythm, self._trades = rhythm, trades
        self._accounts, self._portfolios, self._stale_after = accounts, portfolios, stale_after

    def reporting(self, time: int) -> int:
        snapshot = self.snapshot(time)
        if snapshot is None or (time < self.newest and not self.reaches_back_to(time)):
            return 0
        return snapshot.size + sum(why is LeftOut.CLOSED for why in snapshot.left_out.values())

    def cadence(self, time: int) -> int | None:
        held = self._portfolios.values()
        gaps = [each.bar - each.previous.bar for each in held if each.previous]
        return int(np.median(gaps)) if 2 * len(gaps) > len(held) else None

    def reaches_back_to(self, time: int) -> bool:
        return all(
            held.as_of(time) or len(held.history()) < REPORTS_KEPT
            for held in self._portfolios.values()
        )

    def chart_data(
        self, time: int, accounts: Sequence[str], alert: Mapping[str, Any]
    ) -> dict[str, Any]:
        known = [account for account in accounts if account in self._portfolios]
        return holdings_chart_data(self._as_of(time, known), alert)

    def _as_of(self, time: int, accounts: Sequence[str]) -> dict[str, Portfolio]:
        held = ((account, self._portfolios[account].as_of(time)) for account in accounts)
        return {account: portfolio for account, portfolio in held if portfolio}

    def _snapshot(self, time: int) -> HoldingsSnapshot | None:
        book = self._as_of(time, self._accounts)
        if not book:
            return None
        newest = max(held.bar for held in book.values())
        accounts, portfolios, left_out, overdue = [], [], {}, set()
        fresh_from = newest - self._stale_after
        for account, held in book.items():
            if not held.instruments:
                left_out[account] = LeftOut.CLOSED
            elif held.bar < fresh_from:
                left_out[account] = LeftOut.STALE
                if held.bar >= fresh_from - _LATE_FILING:
                    overdue.add(account)
            elif held.bar < newest and self._rhythm.absent(held, newest):
                left_out[account] = LeftOut.ABSENT
            else:
                accounts.append(account)
                portfolios.append(held)
        names = [held.instruments for held in portfolios]
        instruments = sorted(set(chain.from_iterable(names)))
        column = {instrument: number for number, instrument in enumerate(instruments)}
        return HoldingsSnapshot(
            time=newest,
            accounts=accounts,
            updated=np.array([held.bar for held in portfolios], np.int64),
            instruments=instruments,
            indptr=np.cumsum([0, *map(len, names)], dtype=np.int64),
            indices=np.fromiter(map(column.__getitem__, chain.from_iterable(names)), np.int32),
            weights=np.frombuffer(bytearray().join([held.weights for held in portfolios])),
            left_out=left_out,
            overdue=overdue,
            inferred_trades=trades_until(self._trades, newest),
        )
