"""The members' portfolios when an alert was raised, kept for the console's table."""

from collections.abc import Mapping
from heapq import nlargest
from typing import Any

from ringwatch.bars import format_time
from ringwatch.feeds.holdings.portfolio import Portfolio

_MOST_POSITIONS = 30


def holdings_chart_data(
    portfolios: Mapping[str, Portfolio], alert: Mapping[str, Any]
) -> dict[str, Any]:
    # A blank beside an instrument of the evidence must mean that it is not held.
    shared = (row["instrument"] for row in alert["evidence"].get("shared_positions") or ())
    cited, holdings = [*alert["instruments"], *shared], {}
    for account, held in portfolios.items():
        positions = held.positions()
        largest = nlargest(_MOST_POSITIONS, positions.items(), lambda position: abs(position[1]))
        shown = [*dict(largest), *(name for name in cited if name in positions)]
        holdings[account] = {
            "time": format_time(held.bar),
            "position_count": len(positions),
            "positions": {name: positions[name] for name in shown},
        }
    return {"holdings": holdings}
