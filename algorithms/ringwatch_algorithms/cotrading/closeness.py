"""How much nearer one decision is to another, in time, size and price, than its crowd is."""

from typing import Any

import numpy as np

from ringwatch_algorithms.compiled import kernel
from ringwatch_algorithms.cotrading.decisions import CROWD_STEPS, SIZE_STEPS, Records
from ringwatch_algorithms.cotrading.lists import listed
from ringwatch_algorithms.cotrading.null import LARGEST_COMPARED_CROWD, History
from ringwatch_algorithms.cotrading.window import Market

TOGETHER, AHEAD, OPPOSITE = 0, 1, 2
SAME_TIME_OF_DAY = 300_000  # milliseconds
EQUAL_SIZE_STAKE = 0.15  # the part of a bet that is on the very same size
MANY_DECISIONS = 512


@kernel()
def closeness(
    market: Market,
    history: History,
    pattern: int,
    anchor: int,
    row: int,
    accounts: tuple[Any, Any],
    crowd: Records,
) -> float:
    """A ratio whose mean is 1 over the crowd of `row`. `accounts` made the two decisions."""
    first, second = history.records[anchor : anchor + 1], history.records[row : row + 1]
    if len(crowd) > LARGEST_COMPARED_CROWD:
        return 1.0
    same_bar = history.bars[anchor] == history.bars[row]
    usual_time, usual_size = _is_usual(market, history, anchor, row, accounts[1])
    by_time, by_size = same_bar and not usual_time, pattern != AHEAD and not usual_size
    total, places, equal = 0.0, 0, 0
    for place in range(len(crowd)):
        earlier = same_bar and crowd[place]["offset"] <= first[0]["offset"]
        if crowd[place]["other"] != accounts[0] and not (pattern == AHEAD and earlier):
            total += _nearness(first, crowd, place, pattern, by_time, by_size)
            equal += crowd[place]["size"] == first[0]["size"]
            places += 1
    ratio = _nearness(first, second, 0, pattern, by_time, by_size) * places / total
    if not by_size:
        return ratio
    ratio *= 1 - EQUAL_SIZE_STAKE
    if second[0]["size"] == first[0]["size"]:
        # That anyone at all matched the size can be a surprise, even in a crowd of one.
        expected = market.equal_size_rates[history.bars[row], int(pattern == OPPOSITE)]
        expected += places * 2 ** (-np.float64(first[0]["size_rarity"]) / CROWD_STEPS)
        ratio += EQUAL_SIZE_STAKE * places / max(min(expected, places), equal - 1)
    return ratio


@kernel()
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


@kernel()
def _is_usual(
    market: Market, history: History, anchor: int, row: int, account: int
) -> tuple[bool, bool]:
    """Whether the account trades at the anchor's time of day, and in its size, in other bars."""
    first, second = history.records[anchor], history.records[row]
    own = listed(market.by_account, account)
    busy = len(own) > MANY_DECISIONS
    if busy:  # then its decisions in this instrument are enough to tell
        rows, before = np.empty(MANY_DECISIONS, np.int64), history.previous_alike[row]
        count = 0
        while before >= 0 and count < MANY_DECISIONS:
            rows[count], before = before, history.previous_alike[before]
            count += 1
        own = history.records[rows[:count]]
    others = at_that_time = in_that_size = 0
    for record in own:
        if record["slot"] != second["slot"]:
            others += 1
            at_that_time += abs(np.int64(record["offset"]) - first["offset"]) <= SAME_TIME_OF_DAY
            in_that_size += record["size"] == first["size"] and (
                record["other"] & 1 == second["other"] & 1
            )
    return 4 * at_that_time >= max(others, 1), in_that_size > 0
