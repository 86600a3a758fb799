"""How positions changed between two reports of an account, before other accounts are heard."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import chain
from operator import truediv
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ringwatch.bars import DAY
from ringwatch.feeds.holdings.portfolio import Portfolio

Floats = NDArray[np.float64]
Pair = tuple[Portfolio, Portfolio]  # an account's report, after the one before it
Encode = Callable[[list[str]], NDArray[np.int32]]

# Moves are logarithms of the ratio of two weights, less the move of the portfolio as a whole.
_SMALLEST_MOVE = np.log(1.25)
_PRICE_MOVE_IN_A_DAY = 0.06  # it grows with the square root of time
_LIST_STEP = 5  # lists of largest positions are cut at a multiple of this
_ROUNDING = 0.001  # of the whole portfolio
_NEW_UNIT = np.log(50)
_MOST_PERCENT = 200
_PERIODIC_DAYS = 20

# What an account's weights seem to be. Prices move values, and splits move share counts.
VALUES, SHARES, EITHER = range(3)
RESIZED, ONLY_POSITION, OPENED_OR_CLOSED, ON_OR_OFF_A_LIST = range(4)
CHANGE = np.dtype(
    [
        ("account", np.int32),
        ("instrument", np.int32),
        ("before", np.float32),  # in the unit of `after`
        ("after", np.float32),
        ("move", np.float32),  # for an opening or closing, the least that a cut list allows
        ("margin", np.float32),  # a smaller move is not clearly a trade
        ("kind", np.uint8),
        ("unit", np.uint8),
    ]
)

# A fact is a subject and a number in one integer, so that facts can be counted.
STEADY_VALUE, STEADY_SHARES, RESCALED = VALUES, SHARES, 2


def fact(subject: int | NDArray[np.integer], number: NDArray[np.generic]) -> NDArray[np.int64]:
    return np.asarray(subject, np.int64) * 2**32 + number.astype(np.int64)


class _Side(NamedTuple):
    """The positions of many portfolios, end to end."""

    owner: NDArray[np.intp]
    codes: NDArray[np.int32]
    weights: Floats
    times: NDArray[np.int64]  # when each was last sent
    lengths: NDArray[np.intp]  # these three are by portfolio
    gross: Floats
    smallest: Floats

    @classmethod
    def of(cls, portfolios: Sequence[Portfolio], encode: Encode) -> "_Side":
        names = [held.instruments for held in portfolios]
        lengths = np.fromiter(map(len, names), np.intp)
        owner, stops = np.repeat(np.arange(len(names)), lengths), np.cumsum(lengths)
        weights = np.frombuffer(b"".join([held.weights for held in portfolios]))
        times = np.array([held.whole_at for held in portfolios], np.int64)[owner]
        for row, held in enumerate(portfolios):
            if held.edited_at:
                edits = [held.edited_at.get(name, held.whole_at) for name in held.instruments]
                times[stops[row] - len(edits) : stops[row]] = edits
        smallest = np.full(len(names), np.inf)
        np.minimum.at(smallest, owner, abs(weights))
        gross = np.bincount(owner, abs(weights), len(names)).astype(np.float64)
        codes = encode(list(chain.from_iterable(names)))
        return cls(owner, codes, weights, times, lengths, gross, smallest)


def compare_reports(
    bar: int, accounts: NDArray[np.int32], pairs: Sequence[Pair], encode: Encode
) -> tuple[NDArray[np.void], NDArray[np.int64]]:
    """The changes that may be trades, and the facts by which other accounts' changes are judged."""
    old, new = (_Side.of(side, encode) for side in zip(*pairs, strict=True))
    keys = ((side.owner << 32) | side.codes for side in (old, new))
    _, was, now = np.intersect1d(*keys, assume_unique=True, return_indices=True)  # type: ignore[call-overload]
    same_side = (old.weights[was] > 0) == (new.weights[now] > 0)
    flipped, was, now = (was[~same_side], now[~same_side]), was[same_side], now[same_side]
    owner, size = new.owner[now], len(pairs)
    ratios = np.log(abs(new.weights[now])) - np.log(abs(old.weights[was]))
    sent = (new.times[now] > old.times[was]) | (ratios != 0)

    kept, resent = np.bincount(owner, minlength=size), np.bincount(owner, sent, size)
    unchanged = np.bincount(owner, sent & (ratios == 0), size)
    unit = np.where(resent < 2, EITHER, VALUES)
    unit[(unchanged > 0) & (2 * unchanged >= resent)] = SHARES
    fixed_total = np.isclose(old.gross, new.gross, rtol=0.02, atol=0)
    low, high = _portfolio_move(ratios, owner, kept, ~fixed_total)
    alone = (kept == 1) & ~fixed_total & (high - low < _NEW_UNIT)
    low[alone] = high[alone] = 0
    scale = (low + high) / 2

    days = (bar - np.array([before.bar for before, _ in pairs])) / DAY
    margin = _margin(days, unit)

    def rows(
        side: _Side, places: NDArray[np.intp], kind: int | NDArray[np.int_]
    ) -> NDArray[np.void]:
        found, of = np.zeros(len(places), CHANGE), side.owner[places]
        found["account"], found["instrument"] = accounts[of], side.codes[places]
        found["margin"], found["kind"], found["unit"] = margin[of], kind, unit[of]
        return found

    def rescaled(places: NDArray[np.intp]) -> Floats:
        return _storable(old.weights[places] * np.exp(scale[old.owner[places]].clip(-80, 80)))

    moves = ratios - ratios.clip(low[owner], high[owner])
    margins = _margin((bar - old.times[was]) / DAY, unit[owner])
    moved = sent & (abs(moves) > margins / 2)
    steady = sent & ~moved
    moved &= abs(new.weights[now] * np.expm1(-moves.clip(-80, 80))) > _ROUNDING * new.gross[owner]
    resized = rows(new, now[moved], np.where(alone[owner[moved]], ONLY_POSITION, RESIZED))
    resized["before"], resized["after"] = rescaled(was[moved]), _storable(new.weights[now[moved]])
    resized["move"], resized["margin"] = moves[moved], margins[moved]

    turned = rows(new, flipped[1], OPENED_OR_CLOSED)
    turned["before"], turned["after"] = rescaled(flipped[0]), _storable(new.weights[flipped[1]])
    changes = [resized, turned]

    # A periodic list of share counts is ranked by value, so its smallest weight says nothing.
    ranked = (unchanged == 0) | (new.gross <= _MOST_PERCENT) | (days < _PERIODIC_DAYS)
    for side, other, held, sign in (
        (new, old, (now, flipped[1]), 1),
        (old, new, (was, flipped[0]), -1),
    ):
        places = np.delete(np.arange(len(side.owner)), np.concatenate(held))
        found, of = rows(side, places, OPENED_OR_CLOSED), side.owner[places]
        if side is new:
            found["after"] = _storable(new.weights[places])
        else:
            found["before"] = rescaled(places)
        longer = (side.lengths - other.lengths)[of]  # by a little, it shows that there is no cut
        cut = (other.lengths[of] % _LIST_STEP == 0) & ((longer <= 0) | (longer >= _LIST_STEP))
        cut &= (other.lengths[of] > _LIST_STEP) | (days[of] >= _PERIODIC_DAYS)  # a factsheet's five
        found["kind"][cut] = ON_OR_OFF_A_LIST
        above = np.log(abs(side.weights[places])) - np.log(other.smallest[of]) - sign * scale[of]
        found["move"] = sign * above.clip(0) * ranked[of]
        changes.append(found)

    witness = np.where(unit == EITHER, unchanged > 0, unit)[owner[steady]]
    facts = (
        fact(witness, new.codes[now[steady]]),
        fact(RESCALED, (abs(scale) > margin)[kept > 1]),
    )
    return np.concatenate(changes), np.concatenate(facts)


def was_resized(before: Portfolio, after: Portfolio) -> bool:
    """Whether two reports of the same instruments differ by more than prices would explain."""
    if before.weights == after.weights:
        return False
    ratios: list[float] = list(map(truediv, after.weights, before.weights))
    in_shares = 2 * ratios.count(1) > len(ratios)
    limit = 1 + _ROUNDING if in_shares else _price_factor(after.bar - before.bar)
    return max(ratios) > limit or min(ratios) < 1 / limit


@lru_cache
def _price_factor(elapsed: int) -> float:
    return math.exp(_margin(np.array(elapsed / DAY), np.array(VALUES)))


def _margin(days: Floats, unit: NDArray[np.int_]) -> Floats:
    margin: Floats = _SMALLEST_MOVE + _PRICE_MOVE_IN_A_DAY * np.sqrt(days.clip(1)) * (
        unit != SHARES
    )
    return margin


def _portfolio_move(
    ratios: Floats, owner: NDArray[np.intp], kept: NDArray[np.intp], own_total: NDArray[np.bool_]
) -> tuple[Floats, Floats]:
    """Each portfolio's two middle ratios. Unless its total is fixed, "no change" has a vote too."""
    unmoved = np.flatnonzero(own_total | (kept == 0))
    ratios, owner = np.append(ratios, np.zeros(len(unmoved))), np.append(owner, unmoved)
    by_ratio = np.argsort(ratios)
    ratios = ratios[by_ratio[np.argsort(owner[by_ratio], kind="stable")]]
    votes = np.bincount(owner)
    starts = np.cumsum(votes) - votes
    return ratios[starts + (votes - 1) // 2], ratios[starts + votes // 2]


def _storable(weights: Floats) -> Floats:
    """Within what four bytes can hold, and still not zero."""
    stored: Floats = np.sign(weights) * abs(weights).clip(1e-30, 1e30)
    return stored
