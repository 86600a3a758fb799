"""Who holds an instrument, and who has traded it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from ringwatch.bars import to_datetime
from ringwatch.feeds.holdings.snapshot import HoldingsSnapshot
from ringwatch.feeds.snapshot import Snapshot
from ringwatch.feeds.trades.snapshot import TradesSnapshot


@dataclass
class Interest:
    """One account's part in an instrument."""

    weight: float | None = None  # as reported
    held_on: datetime | None = None
    bought: float = 0
    sold: float = 0
    last_traded: datetime | None = None


def interests_in(instrument: str, snapshots: Iterable[Snapshot | None]) -> dict[str, Interest]:
    """By account: those who traded most come first, and then the largest weights."""
    found: dict[str, Interest] = {}
    for snapshot in snapshots:
        if isinstance(snapshot, HoldingsSnapshot):
            for account, weight, bar in _positions(snapshot, instrument):
                each = found.setdefault(account, Interest())
                each.weight, each.held_on = weight, to_datetime(bar)
        elif isinstance(snapshot, TradesSnapshot):
            for account, quantity, bar in _trades(snapshot, instrument):
                each = found.setdefault(account, Interest())
                each.bought += max(quantity, 0)
                each.sold += max(-quantity, 0)
                each.last_traded = to_datetime(bar)
    order = sorted((-i.bought - i.sold, -abs(i.weight or 0), key) for key, i in found.items())
    return {account: found[account] for *_, account in order}


def _positions(holdings: HoldingsSnapshot, instrument: str) -> Iterator[tuple[str, float, int]]:
    if instrument in holdings.instruments:
        places = np.flatnonzero(holdings.indices == holdings.instruments.index(instrument))
        rows = np.searchsorted(holdings.indptr, places, "right") - 1
        for row, weight in zip(rows.tolist(), holdings.weights[places].tolist(), strict=True):
            yield holdings.accounts[row], weight, int(holdings.updated[row])


def _trades(window: TradesSnapshot, instrument: str) -> Iterator[tuple[str, float, int]]:
    if (code := window.instruments.codes.get(instrument)) is not None:
        for bar, trades in window.bars.items():
            chosen = trades.instruments == code
            accounts, quantities = trades.accounts[chosen], trades.quantities[chosen]
            for account, quantity in zip(accounts.tolist(), quantities.tolist(), strict=True):
                yield window.accounts.names[account], quantity, bar
