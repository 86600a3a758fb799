"""The members' positions side by side."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass
from statistics import median
from typing import Any

from ringwatch.store.queries.reference import NamedInstrument

_MOST_ROWS = 30  # before the rest are folded away
_PRINTED_CHARACTERS = 60  # of weights, across a page
Portfolios = Mapping[str, Mapping[str, float]]


@dataclass(frozen=True)
class Position:
    instrument: str
    name: str
    sector: str
    weights: Mapping[str, float]
    holders: int | None = None
    rarity: float | None = None


@dataclass(frozen=True)
class HoldingsTable:
    accounts: list[str]
    shared: list[Position]
    kept: list[str]  # the accounts whose other positions are known
    others: list[Position]
    largest: dict[str, float]  # each account's weights are in its own unit
    forms: dict[str, str]  # how each account's are written
    dates: dict[str, str]  # of each account's portfolio
    partial: bool  # some portfolio is longer than what was kept of it
    from_detector: bool

    @property
    def printed_columns(self) -> int:
        widest = max(len(format(-self.largest[a], self.forms[a])) for a in self.accounts)
        return max(1, min(8, _PRINTED_CHARACTERS // (widest + 1)))


def tabulate_holdings(
    evidence: Mapping[str, Any],
    chart_data: Mapping[str, Any],
    order: Mapping[str, int],
    members: Set[str],
    look_up: Callable[[str], NamedInstrument],
) -> HoldingsTable | None:
    portfolios = chart_data.get("holdings") or {}
    held = {account: portfolio["positions"] for account, portfolio in portfolios.items()}
    shared = [_completed(position, held) for position in evidence.get("shared_positions") or ()]
    shared = [position for position in shared if position.weights]
    from_detector = bool(shared)

    listed = {(p.instrument, account) for p in shared for account in p.weights}
    rest = {a: {i: w for i, w in held[a].items() if (i, a) not in listed} for a in held}
    holders = Counter(instrument for a in rest if a in members for instrument in rest[a])
    holders.update({instrument: 0 for a in rest for instrument in rest[a]})
    others: list[Position] = []
    shown = {account for _, account in listed}
    for instrument, count in holders.most_common():
        facts, weights = look_up(instrument), _holders_of(instrument, rest)
        has_room = not from_detector and len(shared) < _MOST_ROWS
        # However long the table is, each member that shares anything gets a row in it.
        is_shown = count > 1 and (has_room or bool((weights.keys() & members) - shown))
        shown.update(weights if is_shown else ())
        rows = shared if is_shown else others
        rows.append(Position(instrument, facts.name, facts.sector, weights))

    sizes = {account: [abs(w) for w in held[account].values()] for account in held if held[account]}
    for position in shared:
        for account, weight in position.weights.items():
            sizes.setdefault(account, []).append(abs(weight))
    if not sizes:
        return None
    accounts = sorted(sizes, key=lambda account: order.get(account, len(order)))
    return HoldingsTable(
        accounts=accounts,
        shared=shared,
        kept=[account for account in accounts if account in held],
        others=others,
        largest={account: max(sizes[account]) for account in accounts},
        forms={account: _form(median(sizes[account])) for account in accounts},
        dates={account: portfolio["time"] for account, portfolio in portfolios.items()},
        partial=any(p["position_count"] > len(p["positions"]) for p in portfolios.values()),
        from_detector=from_detector,
    )


def _completed(given: Mapping[str, Any], held: Portfolios) -> Position:
    """The detector weighs only its own finding. The chart data also has, say, those who left."""
    weights = given.get("weights") or {}
    sides = {weight > 0 for weight in weights.values()} or {True, False}
    also = {a: w for a, w in _holders_of(given["instrument"], held).items() if (w > 0) in sides}
    names = given.get("name") or "", given.get("sector") or ""
    return Position(
        given["instrument"], *names, also | weights, given.get("holders"), given.get("rarity")
    )


def _holders_of(instrument: str, held: Portfolios) -> dict[str, float]:
    return {account: held[account][instrument] for account in held if instrument in held[account]}


def _form(typical: float) -> str:
    """Weights come as fractions, percentages or sums of money."""
    decimals = 0 if typical >= 100 else max(2, 1 - math.floor(math.log10(typical)))
    return f",.{decimals}f" if decimals < 8 else ".2g"
