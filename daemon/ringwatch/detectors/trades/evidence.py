"""What an analyst is shown: the shared episodes, trade by trade, and the money in them."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ringwatch.bars import format_time
from ringwatch.detectors.analysis import AccountSet, Evidence
from ringwatch.detectors.trades.index import BarSources
from ringwatch.detectors.trades.scoring import Scorer
from ringwatch.reference import Instrument, Reference
from ringwatch_algorithms.cotrading import AHEAD, OPPOSITE, Group, Test

MOST_EPISODES, MOST_TRADES, MOST_LINKS = 50, 1000, 300  # an alert must fit in a message
UNLIKELY_ODDS = 20


class Position(NamedTuple):
    """One account's fills in one instrument, side and bar."""

    time: int
    quantity: float
    money: float  # NaN if any fill has no price
    inferred: bool


Positions = dict[tuple[int, int, int], Position]  # by account, key and bar


def of(
    scorer: Scorer,
    accounts: AccountSet,
    bars: Mapping[int, BarSources],
    instruments: Sequence[str],
    reference: Reference,
) -> Evidence:
    times, group = list(bars), scorer.group_of(accounts)
    details: dict[str, Any] = {
        "window": {"start": format_time(times[0]), "end": format_time(times[-1])},
        "members": _members(scorer, accounts, group),
        "matches": 0,
        "expected_matches": 0.0,
        "money": None,
        "episodes": [],
        "links": [],
    }
    if group is not None:
        details["expected_matches"] = _rounded(scorer.tester.test(group).expected)
    if group is None or not len((test := scorer.tester.test(group)).participation):
        return Evidence("share no trades in the window", details)
    positions = _positions(scorer, test, bars)
    episodes = [
        _episode(scorer, group, test.participation[start:stop], positions, instruments, reference)
        for start, stop in pairwise([*test.starts, len(test.participation)])
    ]
    episodes.sort(key=lambda e: (e["chance"], e["time"], e["instrument"], e["trades"][0]["side"]))
    shown = np.searchsorted(np.cumsum([len(e["trades"]) for e in episodes]), MOST_TRADES, "right")
    details |= {
        "matches": len(test.participation) - len(episodes),
        "money": _money(test, positions),
        "episodes": episodes[: min(max(int(shown), 3), MOST_EPISODES)],
        "links": _links(scorer, test),
    }
    traded = list(dict.fromkeys(episode["instrument"] for episode in episodes))
    return Evidence(_observation(scorer, group, details, episodes), details, traded[:MOST_EPISODES])


def _observation(
    scorer: Scorer, group: Group, details: dict[str, Any], episodes: list[dict[str, Any]]
) -> str:
    count = len({episode["instrument"] for episode in episodes})
    what = episodes[0]["instrument"] if count == 1 else f"the same {count} instruments"
    if group.pattern == AHEAD:
        leaders = " and ".join(scorer.names[code] for code in group.accounts[: group.leaders])
        lag = _duration(float(np.median([episode["lag_seconds"] for episode in episodes])))
        action = f"traded {what} in turn, with {leaders} typically {lag} ahead,"
    elif group.pattern == OPPOSITE:
        action = f"traded {what} on opposite sides"
    else:
        action = f"traded {what} on the same side at about the same time"
    occasions = "once" if len(episodes) == 1 else f"on {len(episodes)} occasions"
    if details["matches"] > len(episodes):
        occasions += f", with {details['matches']} matches in all"
    expected = _rounded(details["expected_matches"], 2)
    sentence = f"{action} {occasions}, where chance would give {expected:g}"
    # Regulars in one stock are bound to meet, so there the count says little.
    unlikely = sum(episode["chance"] < 1 / UNLIKELY_ODDS for episode in episodes)
    if 2 * expected > details["matches"] and unlikely > 1:
        sentence += (
            f", but {unlikely} of the occasions each had a chance under 1 in {UNLIKELY_ODDS}"
        )
    return sentence


def _duration(seconds: float) -> str:
    units = [("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1)]
    unit, length = next((pair for pair in units if seconds >= pair[1]), ("millisecond", 0.001))
    count = round(seconds / length)
    return f"{count} {unit}{'s' * (count != 1)}"


def _members(scorer: Scorer, accounts: AccountSet, group: Group | None) -> list[dict[str, Any]]:
    counts, total = dict.fromkeys(accounts.members, 0), 0
    if group is not None:
        present = scorer.tester.test(group).present
        names = (scorer.names[code] for code in group.accounts)
        counts |= zip(names, present.sum(axis=0).tolist(), strict=True)
        total = len(present)
    usual = np.median(list(counts.values()))
    return [
        {
            "account": account,
            "fit": _rounded(count / max(total, 1)),
            "role": "core" if count and 2 * count >= usual else "edge",
            "episodes": count,
        }
        for account, count in sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    ]


def _positions(scorer: Scorer, test: Test, bars: Mapping[int, BarSources]) -> Positions:
    """All of the members' trades in the episodes' instruments."""
    instruments = np.unique(test.anchors["key"] >> 1)
    keys, places = scorer.tester.decisions_of(test.group.accounts)
    times, positions = list(bars), {}
    for bar in np.unique(places[np.isin(keys >> 1, instruments)]).tolist():
        trades = bars[times[bar]].trades()
        rows = np.flatnonzero(np.isin(trades.accounts, test.group.accounts))
        fills = defaultdict(list)
        for row in rows[np.isin(trades.instruments[rows], instruments)]:
            key = 2 * int(trades.instruments[row]) + int(trades.quantities[row] > 0)
            fills[int(trades.accounts[row]), key, bar].append(row)
        for place, own in fills.items():
            quantities = np.abs(trades.quantities[own], dtype=float)
            positions[place] = Position(
                times[bar] + int(trades.offsets[own].min()),
                math.fsum(quantities),
                math.fsum(quantities * trades.prices[own]),
                bool(trades.inferred[own[0]]),
            )
    return positions


def _episode(
    scorer: Scorer,
    group: Group,
    rows: Any,
    positions: Positions,
    instruments: Sequence[str],
    reference: Reference,
) -> dict[str, Any]:
    ordered = []
    for member, key, bar in rows[["member", "key", "bar"]].tolist():
        account = group.accounts[member]
        ordered.append((positions[account, key, bar], scorer.names[account], key))
    ordered.sort(key=lambda entry: (entry[0].time, entry[1]))
    start, instrument = ordered[0][0].time, instruments[rows[0]["key"] >> 1]
    return {
        "time": format_time(start),
        "instrument": instrument,
        "name": reference.instruments.get(instrument, Instrument()).name,
        "others": max(int(rows[0]["crowd"]) - len(rows) + 1, 0),
        "chance": _rounded(max(math.prod(sorted(rows["chance"].tolist())), 1e-300)),
        "lag_seconds": float(np.median([entry[0].time - start for entry in ordered[1:]])) / 1000,
        "trades": [
            {
                "account": account,
                "time": format_time(position.time),
                "side": "buy" if key & 1 else "sell",
                "quantity": _rounded(position.quantity, 7),
                "price": _rounded(price, 7) if math.isfinite(price) else None,
                "inferred": position.inferred,
            }
            for position, account, key in ordered
            for price in [position.money / position.quantity]
        ],
    }


def _money(test: Test, positions: Positions) -> dict[str, float] | None:
    """The episodes' value, and the gain on what was both bought and sold since they began.

    For `ahead` both are the smaller side's alone, since the larger is the one that is preyed on.
    """
    group = test.group
    values: tuple[list[float], list[float]] = [], []  # the leaders', and the others'
    first_bars: dict[tuple[int, int], list[int]] = {}
    for member, key, bar in sorted(test.participation[["member", "key", "bar"]].tolist()):
        if math.isfinite(value := positions[group.accounts[member], key, bar].money):
            values[member >= group.leaders].append(value)
        first_bars.setdefault((group.accounts[member], key >> 1), []).append(bar)
    sides = group.accounts[: group.leaders], group.accounts[group.leaders :]
    priced = [(math.fsum(own), side) for own, side in zip(values, sides, strict=True) if own]
    if not priced:
        return None
    traded, gainers = min(priced, key=lambda entry: entry[0])
    totals: dict[tuple[int, int], Any] = defaultdict(lambda: np.zeros((2, 2)))
    for (account, key, bar), position in sorted(positions.items(), key=lambda item: item[0][2]):
        since = min(first_bars.get((account, key >> 1), [math.inf]))
        if account in gainers and bar >= since and math.isfinite(position.money):
            totals[account, key >> 1][key & 1] += position.quantity, position.money
    gains = [
        min(sold, bought) * (takings / sold - cost / bought)
        for (sold, takings), (bought, cost) in totals.values()
        if sold and bought
    ]
    return {"traded": round(traded, 2), "gained": round(math.fsum(gains), 2)}


def _links(scorer: Scorer, test: Test) -> list[dict[str, Any]]:
    counts, names = test.links, [scorer.names[code] for code in test.group.accounts]
    if test.group.pattern == OPPOSITE:
        counts = np.triu(counts + counts.T)
    links = sorted((-counts[a, b], names[a], names[b]) for a, b in np.argwhere(counts))
    return [{"source": a, "target": b, "matches": int(-n)} for n, a, b in links[:MOST_LINKS]]


def _rounded(value: float, digits: int = 3) -> float:
    return float(f"{value:.{digits}g}")
