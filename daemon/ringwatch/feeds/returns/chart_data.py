"""The members' returns when an alert was raised, kept for the console's charts."""

from collections.abc import Mapping, Sequence
from typing import Any

from ringwatch.bars import format_time
from ringwatch.feeds.returns.snapshot import ReturnsSnapshot
from ringwatch.feeds.snapshot import place_of

_USUAL_BARS = 200
_LEAD_IN = 40  # bars before a long window, to show what changed


def returns_chart_data(
    snapshot: ReturnsSnapshot, accounts: Sequence[str], alert: Mapping[str, Any]
) -> dict[str, Any]:
    count = max(_USUAL_BARS, alert["evidence"].get("window", {}).get("bars", 0) + _LEAD_IN)
    places = {account: place_of(snapshot, account) for account in accounts}
    returns = {
        account: snapshot.values[-count:, place].astype(float).round(7).tolist()
        for account, place in places.items()
        if place >= 0
    }
    times = snapshot.bars[-count:].tolist() if returns else []
    return {"times": list(map(format_time, times)), "returns": returns}
