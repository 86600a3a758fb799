"""The shared episodes of a group's trading, with a row for each member."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar

import numpy as np

_MOST_ROWS = 40
_EPISODE_WIDTH = 20
_LAG_WIDTH = 7
_DATE_WIDTH = 84


@dataclass(frozen=True)
class Mark:
    x: float
    y: float
    trades: list[Mapping[str, Any]]  # of one account, on one side

    @property
    def path(self) -> str:
        """A triangle that points up for a purchase, and down for a sale."""
        up = 1 if self.trades[0].get("side") == "buy" else -1
        return f"M{self.x} {self.y - 6 * up}l5.5 {10 * up}h-11z"


@dataclass(frozen=True)
class Column:
    number: int
    x: float
    episode: Mapping[str, Any]
    marks: list[Mark]
    labelled: bool  # there is room for its number
    dated: bool


@dataclass(frozen=True)
class TradeTimeline:
    width: ClassVar = 900
    left: ClassVar = 200
    right: ClassVar = 860
    top: ClassVar = 26
    row_height: ClassVar = 26
    rows: dict[str, float]  # each account's height
    columns: list[Column]

    @property
    def bottom(self) -> float:
        return self.top + self.row_height * len(self.rows)


def chart_trades(
    episodes: Sequence[Mapping[str, Any]], members: Sequence[str]
) -> TradeTimeline | None:
    if not episodes:
        return None
    box, episodes = TradeTimeline, sorted(episodes, key=_seconds)
    active = {trade["account"] for episode in episodes for trade in episode.get("trades") or ()}
    shown = set(sorted(members, key=lambda account: account not in active)[:_MOST_ROWS])
    accounts = [account for account in members if account in shown]
    rows = {account: box.top + box.row_height * (i + 0.5) for i, account in enumerate(accounts)}

    # Each episode gets room of its own, and the rest of the width is in proportion to time.
    times, span = np.array([_seconds(episode) for episode in episodes]), box.right - box.left
    room = min(_EPISODE_WIDTH, span / len(episodes))
    elapsed = (times - times[0]) / np.ptp(times) if np.ptp(times) else np.full(len(times), 0.5)
    xs = box.left + room * np.arange(len(times)) + elapsed * (span - room * (len(times) - 1))
    columns, last_label, last_date = [], -np.inf, -np.inf
    for number, (x, episode) in enumerate(zip(xs.round(1).tolist(), episodes, strict=True), 1):
        labelled, dated = x - last_label >= _EPISODE_WIDTH - 1, x - last_date >= _DATE_WIDTH
        last_label, last_date = x if labelled else last_label, x if dated else last_date
        columns.append(Column(number, x, episode, _marks(episode, x, rows), labelled, dated))
    return TradeTimeline(rows, columns)


def _marks(episode: Mapping[str, Any], x: float, rows: Mapping[str, float]) -> list[Mark]:
    fills: dict[str, dict[str, list[Mapping[str, Any]]]] = {}
    for trade in episode.get("trades") or ():
        if trade["account"] in rows:
            fills.setdefault(trade["account"], {}).setdefault(trade.get("side"), []).append(trade)
    # A lag is mostly too short for the time axis, so those who came later stand a little aside.
    times = [_seconds(trade) for trade in episode.get("trades") or ()] or [0]

    def lag(trade: Mapping[str, Any]) -> float:
        return _LAG_WIDTH * (_seconds(trade) - min(times)) / (max(times) - min(times) or 1)

    return [
        Mark(round(x + lag(trades[0]) + 8 * place, 1), rows[account], trades)
        for account, sides in fills.items()
        for place, trades in enumerate(sides.values())
    ]


def _seconds(event: Mapping[str, Any]) -> float:
    return datetime.fromisoformat(event["time"]).timestamp()
