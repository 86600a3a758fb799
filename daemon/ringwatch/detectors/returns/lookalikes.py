"""The further test in a market where strangers often hold the same stock, and so move alike.

A stock's holders bought it at different times, and many hold it beside other stocks. So a group
must be mostly of accounts that came at one time, and few outside it may follow it.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

from ringwatch.detectors.returns.correlation import everyone, evidence, sum_of
from ringwatch.detectors.returns.onset import Onset, onset
from ringwatch.detectors.returns.panel import LARGEST_SEED, SHORTEST_WINDOW, Signed
from ringwatch.detectors.returns.passing_ties import Lookalikes
from ringwatch.detectors.returns.regression import add, cosine, unit_rows
from ringwatch.detectors.returns.scores import Scores
from ringwatch_algorithms.alc.scores import Rows
from ringwatch_algorithms.compiled import kernel

# Of the accounts that follow a stock, the shares that by chance came at one time, and are close.
_CAME_TOGETHER, _CLOSE = 1 / 3, 2 / 3
_YEAR_OF_BARS = 250
_CHANCES = 3  # that each tie gets, as its holders come and go


class Rarity(NamedTuple):
    """Minus the logarithm of how many such groups the market gives in a bar."""

    to_send: float
    to_store: float  # being large with few followers counts too; above zero, it is held back


def worth_completing(scores: Scores, seed: Signed, needed: float) -> bool:
    """Whether a seed may be part of a group that is rare enough to send."""
    if not (lookalikes := scores.model.lookalikes):
        return True
    values, null = seed.of(scores.values), scores.null
    fewest = 2 + (needed + math.log(_rate(scores, lookalikes))) / -math.log(_chance(lookalikes))
    began = onset(values, null.standing[-1], null.tight)
    window = scores.bars - began.bar
    if came_together(values, window, began) + 1 >= min(fewest, LARGEST_SEED):
        return True
    if seed.has_sides and not lookalikes.opposed and _opposed(scores, seed, window) > 0:
        return True
    return _diversified(scores, seed)


def rarity(scores: Scores, group: Signed, window: int, began: Onset) -> Rarity:
    lookalikes = scores.model.lookalikes
    if not lookalikes or _diversified(scores, group):
        return Rarity(math.inf, math.inf)
    values = group.of(scores.values)
    similarities = np.abs(scores.similarities(values.sum(axis=0), window))
    similarities[group.rows] = 0
    by_luck = math.sqrt(2 * math.log(scores.accounts) / scores.degrees_of_freedom(window))
    followers = len(values) + int(np.sum(similarities > math.tanh(by_luck)))
    # Any tie begins with two accounts, so only the rest are a coincidence.
    beyond_pair = np.array([came_together(values, window, began), len(values)]) - 2
    chances = bdtrc(beyond_pair - 1, followers - 2, [_chance(lookalikes), _CLOSE])
    new, large = (-np.log(chances * _rate(scores, lookalikes) + 1e-300)).tolist()
    # A stock's holders and one who is short of it are two sides too, but very uneven ones.
    even = 2 * abs(group.signs.sum()) < len(values) == followers
    to_send = new
    if even and not lookalikes.opposed:
        to_send = max(new, _opposed(scores, group, window))
    return Rarity(to_send, max(to_send, large))


def _rate(scores: Scores, lookalikes: Lookalikes) -> float:
    """About how many chances passing ties have in each bar."""
    return float(_CHANCES * min(lookalikes.rate, 1 / scores.bars) * scores.accounts / 2)


def _chance(lookalikes: Lookalikes) -> float:
    """That one more account came at about the same time. It is less where ties are few."""
    return min(_YEAR_OF_BARS * lookalikes.rate, _CAME_TOGETHER)


def _diversified(scores: Scores, group: Signed) -> bool:
    return bool(scores.diversified[group.rows].all())


@kernel()
def came_together(values: Rows, window: int, began: Onset) -> int:
    """How many members fit the rest just after the group began, and did not just before."""
    if began.earliest < SHORTEST_WINDOW:
        return 0
    before = slice(began.earliest - SHORTEST_WINDOW, began.earliest)
    after, lately = slice(began.bar, began.bar + SHORTEST_WINDOW), slice(-window, values.shape[1])
    rest, together = sum_of(values, everyone(values)), 0
    for member in range(len(values)):
        row = values[member]
        add(rest, row, -1.0)
        half = cosine(row[lately], rest[lately]) / 2
        if cosine(row[before], rest[before]) < half < cosine(row[after], rest[after]):
            together += 1
        add(rest, row, 1.0)
    return together


def _opposed(scores: Scores, group: Signed, window: int) -> float:
    """The evidence that one side loses as the other gains, which holders of stocks do not."""
    units = unit_rows(group.of(scores.returns), window)
    one, other = (units[group.signs == sign].sum(axis=0) for sign in (1, -1))
    found = evidence(2.0, float(cosine(one, other)), scores.degrees_of_freedom(window), 0.0)
    return found - 2 * math.log(scores.accounts)
