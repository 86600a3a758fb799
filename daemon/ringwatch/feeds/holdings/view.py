"""The holdings book at one moment."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from ringwatch.bars import DAY
from ringwatch.feeds.feed import View
from ringwatch.feeds.holdings.chart_data import holdings_chart_data
from ringwatch.feeds.holdings.portfolio import Portfolio
from ringwatch.feeds.holdings.snapshot import HoldingsSnapshot
from ringwatch.feeds.snapshot import LeftOut

_LATE_FILING = 30 * DAY


class HoldingsView(View[HoldingsSnapshot]):
    def __init__(
        self,
        newest: int,
        accounts: Sequence[str],
        portfolios: Mapping[str, Portfolio],
        stale_after: int,
    ) -> None:
        """The accounts are sorted."""
        super().__init__(newest)
        self._accounts, self._portfolios, self._stale_after = accounts, portfolios, stale_after

    def reporting(self, time: int) -> int:
        snapshot = self.snapshot(time)
        if snapshot is None:
            return 0
        return snapshot.size + sum(why is LeftOut.CLOSED for why in snapshot.left_out.values())

    def reaches_back_to(self, time: int) -> bool:
        return all(held.as_of(time) or not held.previous for held in self._portfolios.values())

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
        )
