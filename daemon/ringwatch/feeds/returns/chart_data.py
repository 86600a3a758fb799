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
    times = list(map(format_time, snapshot.bars.tolist()))
    start = (alert["evidence"].get("window") or {}).get("start")
    count = max(_USUAL_BARS, sum(time >= start for time in times) + _LEAD_IN if start else 0)
    places = {account: place_of(snapshot, account) for account in accounts}
    returns = {
        account: snapshot.values[-count:, place].astype(float).round(7).tolist()
        for account, place in places.items()
        if place >= 0
    }
    return {"times": times[-count:] if returns else [], "returns": returns}
