"""Whether a position or two in common account for a likeness of returns."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ringwatch.feeds.holdings.snapshot import HoldingsSnapshot
from ringwatch.feeds.snapshot import place_of
from ringwatch.feeds.trades.snapshot import TradesSnapshot

_MOST_BY_CHANCE = 2  # strangers seldom have more large positions than this in common
_LEAST_SHARE = 0.25  # of the correlation, for a position to be named

Portfolio = Mapping[str, float]


class CommonPositions(NamedTuple):
    instruments: list[str]
    sentence: str


def explain_by_positions(
    snapshots: Mapping[str, Any], signs: Mapping[str, float], correlation: float, tight: float
) -> CommonPositions | None:
    """The positions without which these accounts would not be tight, if there are such.

    Were instruments independent and equally volatile, the correlation of two portfolios would be
    their cosine, to which each instrument adds its own term.
    """
    portfolios = _held(snapshots.get("holdings"), list(signs))
    if unknown := [account for account in signs if account not in portfolios]:
        portfolios |= _bought(snapshots.get("trades"), unknown)
    weights: defaultdict[str, list[float]] = defaultdict(list)
    for account, portfolio in portfolios.items():
        length = float(np.linalg.norm(list(portfolio.values())))
        for instrument, weight in portfolio.items():
            weights[instrument].append(signs[account] * weight / length)
    pairs = len(signs) * (len(signs) - 1)
    terms = {
        instrument: (sum(held) ** 2 - sum(weight * weight for weight in held)) / pairs
        for instrument, held in sorted(weights.items())
    }
    named = sorted(terms, key=terms.__getitem__, reverse=True)[:_MOST_BY_CHANCE]
    named = [each for each in named if terms[each] >= _LEAST_SHARE * max(correlation, tight)]
    if not named or correlation - sum(map(terms.__getitem__, named)) >= tight:
        return None
    everyone = all(len(weights[instrument]) == len(signs) for instrument in named)
    who = "they all" if everyone else "most of them"
    return CommonPositions(named, f"{who} hold {' and '.join(named)}")


def _held(holdings: HoldingsSnapshot | None, accounts: Sequence[str]) -> dict[str, Portfolio]:
    portfolios: dict[str, Portfolio] = {}
    for account in accounts:
        if holdings and (row := place_of(holdings, account)) >= 0:
            part = slice(holdings.indptr[row], holdings.indptr[row + 1])
            names = (holdings.instruments[column] for column in holdings.indices[part].tolist())
            portfolios[account] = dict(zip(names, holdings.weights[part].tolist(), strict=True))
    return portfolios


def _bought(trades: TradesSnapshot | None, accounts: Sequence[str]) -> dict[str, Portfolio]:
    """What each account has bought and not sold again, at the last price that it paid."""
    if trades is None:
        return {}
    wanted = np.zeros(len(trades.accounts.names), bool)
    wanted[[trades.accounts.codes[each] for each in accounts if each in trades.accounts.codes]] = 1
    quantities: defaultdict[tuple[str, str], float] = defaultdict(float)
    prices: dict[tuple[str, str], float] = {}
    for bar in trades.bars.values():
        places = np.flatnonzero(wanted[bar.accounts])
        for place in places[np.lexsort((bar.prices[places], bar.offsets[places]))].tolist():
            account, instrument = bar.accounts[place], bar.instruments[place]
            key = trades.accounts.names[account], trades.instruments.names[instrument]
            quantities[key] += float(bar.quantities[place])
            prices[key] = float(np.nan_to_num(bar.prices[place], nan=prices.get(key, 1.0)))
    portfolios: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for key, quantity in sorted(quantities.items()):
        if quantity * prices[key] > 0:
            portfolios[key[0]][key[1]] = quantity * prices[key]
    return dict(portfolios)
