"""How much nearer one decision is to another, in time, size and price, than its crowd is."""

from typing import Any

import numpy as np

from ringwatch_algorithms.cotrading.decisions import CROWD_STEPS, ROUND_TRIP, SIZE_STEPS, Records
from ringwatch_algorithms.cotrading.history import History
from ringwatch_algorithms.cotrading.lists import between, listed
from ringwatch_algorithms.cotrading.loops import inlined, uncounted
from ringwatch_algorithms.cotrading.null import LARGEST_COMPARED_CROWD
from ringwatch_algorithms.cotrading.window import Market

TOGETHER, AHEAD, OPPOSITE = 0, 1, 2
SAME_TIME_OF_DAY = 300_000  # milliseconds
EQUAL_SIZE_STAKES = 0.15, 0.8  # the part of a bet that is on the very same size
FEW = 8  # fewer accounts or decisions than this may be just a ring and its work
RUSH = 3  # times the usual crowd
MANY_DECISIONS = 512
RECENT_FLOW = 64  # decisions on each side of an instrument that are looked at


@uncounted
def closeness(
    market: Market,
    history: History,
    pattern: int,
    anchor: int,
    row: int,
    accounts: tuple[Any, Any],
    crowd: Records,
) -> tuple[float, float]:
    """Two ratios whose means are 1 over the crowd of `row`. `accounts` made the two decisions.

    The second stakes much more than the first on the very same size.
    """
    first, second = history.records[anchor : anchor + 1], history.records[row : row + 1]
    if len(crowd) > LARGEST_COMPARED_CROWD:
        return 1.0, 1.0
    bar, key = history.bars[row], np.int64(second[0]["other"])
    same_bar = history.bars[anchor] == bar
    usual_time, usual_size = _is_usual(market, history, anchor, row, accounts[1])
    by_time, by_size = same_bar and not usual_time, pattern != AHEAD and not usual_size
    if by_time and pattern != OPPOSITE:
        by_time = not _early_in_a_rush(market, first, second, crowd)
    total, places, rivals, equal = 0.0, 0, 0, 0
    for place in range(len(crowd)):
        earlier = same_bar and crowd[place]["offset"] <= first[0]["offset"]
        same_size = crowd[place]["size"] == first[0]["size"]
        equal += same_size
        if crowd[place]["other"] != accounts[0] and not (pattern == AHEAD and earlier):
            total += _nearness(first, crowd, place, pattern, by_time, by_size)
            # One who passes the block on is another link in its chain.
            passes_on = pattern == OPPOSITE and crowd[place]["kind"] % 3 == ROUND_TRIP
            rivals += same_size and not passes_on
            places += 1
    near = _nearness(first, second, 0, pattern, by_time, by_size) * places / total
    if not by_size:
        return near, near
    exact = 0.0
    if second[0]["size"] == first[0]["size"]:
        # That anyone at all matched the size can be a surprise, even in a crowd of one.
        # How often that happens is learnt from the rest of the bar.
        decisions = market.kinds_before[bar + 1].sum() - market.kinds_before[bar].sum() + 1
        here = 2 * equal if pattern == OPPOSITE else equal * same_bar
        rate = market.equal_size_rates[bar, int(pattern == OPPOSITE)]
        expected = max(rate - here / decisions, 1 / decisions)
        expected += places * 2 ** (-np.float64(first[0]["size_rarity"]) / CROWD_STEPS)
        if pattern == OPPOSITE:
            expected = max(
                expected,
                _chance_of_both_sides(market, history, key, bar),
                _dealing(market, history, accounts[0]),
                _dealing(market, history, accounts[1]),
            )
        exact = places / max(min(expected, places), rivals - 1)
    low, high = EQUAL_SIZE_STAKES
    return near + low * (exact - near), near + high * (exact - near)


@uncounted
def _chance_of_both_sides(market: Market, history: History, key: Any, bar: int) -> float:
    """That this instrument's records show both sides of a trade, as where a dealer makes a market.

    Members' matches cannot settle that, so all of their earlier ones count as half of one.
    """
    positions, alone, outsiders, members = market.positions, 0, 0, 0.0
    for side in (key, key ^ 1):
        for record in listed(market.by_key, side)[-RECENT_FLOW:]:
            if _counterparty(market, record, side, record["other"]) < 0:
                alone += 1
            elif record["other"] not in history.accounts:
                outsiders += 1
            elif positions[record["slot"]] < bar:
                members = 0.5
    return (outsiders + members) / (outsiders + alone + 1)


@uncounted
def _dealing(market: Market, history: History, account: int) -> float:
    """How often an account takes the other side of an outsider's trade, as a dealer does."""
    recent, dealt = listed(market.by_account, account)[-RECENT_FLOW:], -FEW
    for record in recent:
        other = _counterparty(market, record, record["other"], account)
        dealt += other >= 0 and other not in history.accounts
    return dealt / len(recent)


@uncounted
def _counterparty(market: Market, decision: Any, key: int, account: int) -> int:
    """Another account that traded the very same size the other way in that bar, or -1."""
    bar = market.positions[decision["slot"]]
    against = between(listed(market.by_key, key ^ 1), market.positions, bar, bar)
    for other in against[:RECENT_FLOW]:
        if other["size"] == decision["size"] and other["other"] != account:
            return int(other["other"])
    return -1


@uncounted
def _early_in_a_rush(market: Market, first: Records, second: Records, crowd: Records) -> bool:
    """Whether both are in the first half of a sudden crowd, as quick readers of news always are."""
    usual = market.by_key.lengths[second[0]["other"]] / len(market.times)
    if len(crowd) <= max(FEW, RUSH * usual):
        return False
    moment, earlier = max(first[0]["offset"], second[0]["offset"]), 0
    for record in crowd:
        earlier += record["offset"] < moment
    return 2 * earlier < len(crowd)


@inlined
def _nearness(
    anchor: Records, crowd: Records, place: int, pattern: int, by_time: bool, by_size: bool
) -> float:
    first, second, nearness = anchor[0], crowd[place], 1.0
    if by_time:
        nearness *= 1 + 1000 / (abs(np.int64(first["offset"]) - second["offset"]) / 1000 + 2)
    apart = abs(np.int64(first["size"]) - np.int64(second["size"])) / SIZE_STEPS
    if by_size:
        # A block keeps about its size as it changes hands. Nominees' sizes are equal or unrelated.
        nearness *= 1 + (1.5 / (apart + 0.015) if pattern == OPPOSITE else 0.1 / (apart + 0.005))
    # On its own, one price may mean only that both trade at the close.
    if (by_time or (by_size and apart == 0)) and 0 < first["price"] == second["price"]:
        nearness *= 4
    return float(nearness)


@uncounted
def _is_usual(
    market: Market, history: History, anchor: int, row: int, account: int
) -> tuple[bool, bool]:
    """Whether the account trades at the anchor's time of day, and in its size, in other bars."""
    first, second = history.records[anchor], history.records[row]
    own = listed(market.by_account, account)
    busy = len(own) > MANY_DECISIONS  # then its decisions in this instrument are enough to tell
    others, at_that_time, in_that_size, before = 0, 0, 0, row
    for place in range(min(len(own), MANY_DECISIONS)):
        if busy:
            before = history.previous_alike[before]
            if before < 0:
                break
        record = history.records[before] if busy else own[place]
        if record["slot"] != second["slot"]:
            others += 1
            at_that_time += abs(np.int64(record["offset"]) - first["offset"]) <= SAME_TIME_OF_DAY
            in_that_size += record["size"] == first["size"] and (
                record["other"] & 1 == second["other"] & 1
            )
    return 4 * at_that_time >= max(others, 1), in_that_size > 0
