"""How often two of a market's accounts move together for a spell, and otherwise do not.

Strangers who hold the same stock are tied from when the second buys until the first sells. Rings
and sectors are tied in larger numbers, and stay tied.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ringwatch.detectors.returns.correlation import PLAUSIBLE, evidence, sign_evidence
from ringwatch.detectors.returns.panel import COPY, FEWEST_GROUPS, SHORTEST_WINDOW
from ringwatch.detectors.returns.regression import cosine, dot, unit_rows
from ringwatch.detectors.returns.series import Indices
from ringwatch_algorithms.alc.scores import Rows
from ringwatch_algorithms.compiled import VECTORISE, kernel

_PROBED = 32_000  # bars of accounts whose ties are sought, among all of the sample
_SPELL, _BRIEFEST = 16, 8  # bars
_TIED = 0.7
_ORDINARY = 1 / 2000  # for each account and bar; the stocks of a real market stay well under it
_BY_CHANCE = 1 / 600  # for each account, though fat tails and the choice of a spell make it more
_NOT_PASSING, _BEGUN, _ENDED = range(3)


class Lookalikes(NamedTuple):
    rate: float  # passing ties for each account and bar
    opposed: bool  # some are of opposite sign, as where accounts sell short
    columns: Indices  # accounts that have had one


def find_lookalikes(scores: Rows, columns: Indices) -> Lookalikes | None:
    """None if passing ties are so few that they could be small rings."""
    accounts, bars = scores.shape
    probes = min(accounts, _PROBED // bars + 1)
    first, second, signs = _suspects(scores, probes)
    needed = math.log(accounts * bars / _BY_CHANCE)
    kinds = _kinds(scores, first, second, signs, needed)

    def rate(sign: int) -> float:
        passing = (kinds != _NOT_PASSING) & (signs == sign)
        if passing.sum() < FEWEST_GROUPS or not (kinds[passing] == _ENDED).any():
            return 0.0
        ends = passing.sum() + np.sum(second[passing] < probes)
        return float(ends / probes / (bars - _BRIEFEST))

    if rate(1) < _ORDINARY:
        return None
    seen = np.unique([first[kinds != _NOT_PASSING], second[kinds != _NOT_PASSING]])
    return Lookalikes(rate(1), rate(-1) >= _ORDINARY, columns[seen])


def too_little_seen(accounts: int, bars: int) -> bool:
    """Whether passing ties could well be ordinary in a market that has shown none."""
    return _ORDINARY * accounts * bars < PLAUSIBLE


def _suspects(scores: Rows, probes: int) -> Indices:
    """Pairs and their signs: each probe's closest tie in each spell, of those that do not stand."""
    accounts, bars = scores.shape
    units = unit_rows(scores, bars)
    standing, ties = units[:probes] @ units.T, np.empty((probes, accounts), np.float32)
    signs = np.zeros((probes, accounts), np.int8)
    for end in range(bars, _BRIEFEST, -SHORTEST_WINDOW):
        spell = np.ascontiguousarray(scores[:, max(end - _SPELL, 0) : end])
        units = unit_rows(spell, spell.shape[1])
        _mark_closest(np.matmul(units[:probes], units.T, out=ties), standing, signs)
    first, second = np.divmod(np.flatnonzero(signs), accounts)
    return np.array([first, second, signs[first, second]])


@kernel(fastmath=VECTORISE)
def _mark_closest(ties: Rows, standing: Rows, signs: NDArray[np.int8]) -> None:
    for probe in range(len(ties)):
        best, most = probe, np.float32(0)
        for other in range(ties.shape[1]):
            tie = abs(ties[probe, other])
            if tie >= _TIED and tie - standing[probe, other] ** 2 > most:
                best, most = other, tie - standing[probe, other] ** 2
        if best != probe:
            signs[min(probe, best), max(probe, best)] = 1 if ties[probe, best] > 0 else -1


@kernel(fastmath=VECTORISE)
def _kinds(scores: Rows, first: Indices, second: Indices, signs: Indices, needed: float) -> Indices:
    kinds, bars = np.zeros(len(first), np.int64), scores.shape[1]
    pair = np.empty((2, bars), np.float32)
    for number in range(len(first)):
        one, other = scores[first[number]], scores[second[number]]
        scale = np.sqrt(np.float32(bars) / dot(one, one))
        other_scale = np.sqrt(np.float32(bars) / dot(other, other)) * np.float32(signs[number])
        for bar in range(bars):
            pair[0, bar], pair[1, bar] = one[bar] * scale, other[bar] * other_scale
        start, end = _tied_spell(pair)
        tie = float(cosine(pair[0, start:end], pair[1, start:end]))
        spell = np.empty((2, end - start), np.float32)
        for bar in range(start, end):
            spell[0, bar - start], spell[1, bar - start] = pair[0, bar], pair[1, bar]
            pair[0, bar] = pair[1, bar] = 0
        inside, outside = _joint_moves(spell), _joint_moves(pair)
        if tie < _TIED or min(inside, outside) < _BRIEFEST:
            continue
        if evidence(2.0, tie, float(inside), 0.0) < needed or cosine(pair[0], pair[1]) > tie / 3:
            continue
        if sign_evidence(spell, end - start, tie) < 2 * PLAUSIBLE:
            continue
        ended = end <= bars - _BRIEFEST
        # Where a stock has many holders no pair is alone, but few rings are near copies and end.
        if (ended and tie >= COPY**2) or _followers(scores, spell, start, 0.75 * tie) <= 2:
            kinds[number] = _ENDED if ended else _BEGUN
    return kinds


@kernel(fastmath=VECTORISE)
def _tied_spell(pair: Rows) -> tuple[int, int]:
    """The run of bars in which two series of unit variance are likeliest to be tied."""
    best, most, start, gained = (0, 1), 0.0, 0, 0.0
    rest = 1 - _TIED * _TIED
    for bar in range(pair.shape[1]):
        one, other = pair[0, bar], pair[1, bar]
        if gained <= 0:
            start, gained = bar, 0.0
        if one != 0 and other != 0:
            cost = _TIED * (one * one + other * other) - 2 * one * other
            gained -= (math.log(rest) + _TIED / rest * cost) / 2
        if gained > most:
            best, most = (start, bar + 1), gained
    return best


@kernel()
def _joint_moves(pair: Rows) -> int:
    moves = 0
    for bar in range(pair.shape[1]):
        moves += pair[0, bar] * pair[1, bar] != 0
    return moves


@kernel(fastmath=VECTORISE)
def _followers(scores: Rows, spell: Rows, start: int, least: float) -> int:
    """How many accounts are tied to both of a pair in its spell, up to one besides themselves."""
    found = 0
    for account in range(len(scores)):
        row = scores[account, start : start + spell.shape[1]]
        if abs(cosine(row, spell[0])) >= least and abs(cosine(row, spell[1])) >= least:
            found += 1
        if found > 2:
            break
    return found
