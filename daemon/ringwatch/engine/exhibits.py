"""What the members were doing when an alert was raised, kept for the console's charts."""

from heapq import nlargest
from typing import Any

from ringwatch.bars import format_time
from ringwatch.feeds.holdings.book import HoldingsBook
from ringwatch.feeds.returns.window import ReturnsWindow
from ringwatch.tracking.alerts import Alert

_MOST_ACCOUNTS = 20
_MOST_BARS = 200
_MOST_POSITIONS = 30


def exhibit(alert: Alert, window: ReturnsWindow, book: HoldingsBook) -> dict[str, Any]:
    moved = [*alert.data["joined"], *alert.data["left"]][: _MOST_ACCOUNTS // 2]
    accounts = sorted(list(dict.fromkeys([*moved, *alert.members]))[:_MOST_ACCOUNTS])
    bars, series = window.recent(accounts, _MOST_BARS)
    holdings = {}
    for account in accounts:
        if held := book.get(account):
            positions = held.positions().items()
            holdings[account] = {
                "time": format_time(held.bar),
                "position_count": len(positions),
                "positions": dict(nlargest(_MOST_POSITIONS, positions, lambda p: abs(p[1]))),
            }
    return {
        "times": [format_time(bar) for bar in bars],
        "returns": {
            account: values.astype(float).round(7).tolist() for account, values in series.items()
        },
        "holdings": holdings,
    }
