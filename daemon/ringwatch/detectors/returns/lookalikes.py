"""The further test in a market where strangers often hold the same stock, and so move alike.

A stock's holders bought it at different times, and many hold it beside other stocks. So a group
must be mostly of accounts that came at one time, and few outside it may follow it.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

from ringwatch.detectors.returns.correlation import evidence
from ringwatch.detectors.returns.onset import Onset
from ringwatch.detectors.returns.regression import unit_rows
from ringwatch.detectors.returns.scores import SHORTEST_WINDOW, Scores, Signed
from ringwatch_algorithms.alc.scores import Rows

# Of the accounts that follow a stock, the shares that by chance came at one time, and are close.
_CAME_TOGETHER, _CLOSE = 1 / 3, 2 / 3
_CHANCES = 3  # that each tie gets, as its holders come and go
STORED = math.log(3.5)  # the evidence at which a group is still stored, and held back


class Rarity(NamedTuple):
    """Evidence, in nats, against the market's own rate of such groups."""

    to_send: float
    to_store: float  # being large with few followers counts here too


def fewest_members(scores: Scores, group: Signed, needed: float) -> float:
    """The size under which such a group could not be stored, even if all came together."""
    if not scores.model.lookalike_share or len(group.rows) < 2 or group.has_sides:
        return 2
    return max((min(needed, STORED) + math.log(_rate(scores))) / -math.log(_CAME_TOGETHER), 2)


def rarity(scores: Scores, group: Signed, window: int, began: Onset) -> Rarity:
    if not scores.model.lookalike_share:
        return Rarity(math.inf, math.inf)
    values, together = group.of(scores.values), 0
    if began.earliest >= SHORTEST_WINDOW:
        half = _fits(values[:, -window:]) / 2
        before = _fits(values[:, began.earliest - SHORTEST_WINDOW : began.earliest])
        after = _fits(values[:, began.bar : began.bar + SHORTEST_WINDOW])
        together = int(np.sum((before < half) & (half < after)))
    similarities = np.abs(scores.similarities(values.sum(axis=0), window))
    similarities[group.rows] = 0
    by_luck = math.sqrt(2 * math.log(scores.accounts) / scores.degrees_of_freedom(window))
    followers = len(values) + int(np.sum(similarities > math.tanh(by_luck)))
    chances = bdtrc([together - 1, len(values) - 1], followers, [_CAME_TOGETHER, _CLOSE])
    new, large = (-np.log(chances * _rate(scores) + 1e-300)).tolist()
    # A stock's holders and one who is short of it are two sides too, but very uneven ones.
    even = 2 * abs(group.signs.sum()) < len(values) == followers
    to_send = new
    if even and not scores.model.opposed_share:
        to_send = max(new, _opposed(scores, group, window))
    return Rarity(to_send, max(to_send, large))


def _rate(scores: Scores) -> float:
    """About how many chances passing ties have in each bar."""
    return float(_CHANCES * scores.model.lookalike_share * scores.accounts / scores.bars)


def _fits(values: Rows) -> Rows:
    units = unit_rows(np.ascontiguousarray(values), values.shape[1])
    fits: Rows = np.vecdot(units, unit_rows(units.sum(axis=0) - units, values.shape[1]))
    return fits


def _opposed(scores: Scores, group: Signed, window: int) -> float:
    """The evidence that one side loses as the other gains, which holders of stocks do not."""
    units = unit_rows(group.of(scores.returns), window)
    sides = np.array([units[group.signs == sign].sum(axis=0) for sign in (1, -1)])
    found = evidence(2.0, float(_fits(sides)[0]), scores.degrees_of_freedom(window), 0.0)
    return found - 2 * math.log(scores.accounts)
