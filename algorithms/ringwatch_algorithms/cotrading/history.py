"""The decisions of a few accounts side by side, and the habits that they show."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ringwatch_algorithms.compiled import kernel
from ringwatch_algorithms.cotrading.decisions import (
    BUY,
    CLASS_OF_CROWD,
    CROWD_CLASSES,
    DECISION,
    KINDS,
    SELL,
    Records,
)
from ringwatch_algorithms.cotrading.loops import inlined, stable_order
from ringwatch_algorithms.cotrading.window import Market

LONGEST_LAG = 3  # bars
# Each taste is shrunk towards the market's, which counts as this many decisions.
THEME_PRIOR, LOYALTY_PRIOR = 4.0, 4.0
USUAL_LOYALTY = 0.3


class History(NamedTuple):
    """The decisions of a few accounts, by instrument, bar, side and member."""

    records: Records
    members: NDArray[np.int64]
    bars: NDArray[np.int64]
    # The same member's decisions in that instrument in other bars, or -1.
    previous: NDArray[np.int64]
    previous_alike: NDArray[np.int64]  # on the same side
    following: NDArray[np.int64]
    in_instrument: NDArray[np.int64]  # how many of this kind it has there, in all bars
    # By member:
    counts: NDArray[np.int64]
    active_bars: NDArray[np.int64]
    kinds_before: NDArray[np.int32]
    classes: NDArray[np.int64]
    loyalty: NDArray[np.float64]  # how often it returns to an instrument, beyond chance
    splitting: NDArray[np.float64]  # how often an order runs on into the next bar
    theme: NDArray[np.float64]  # how much more than the market it likes the others' instruments
    accounts: NDArray[np.int32]


@kernel()
def history_of(market: Market, accounts: NDArray[np.int32]) -> History:
    size, positions = len(accounts), market.positions
    counts = np.empty(size, np.int64)
    for member in range(size):
        counts[member] = market.by_account.lengths[accounts[member]]
    total = counts.sum()
    keys, places, owners = np.empty((3, total), np.int64)
    kinds_before = np.zeros((size, KINDS, len(market.times) + 1), np.int32)
    kinds = np.zeros(KINDS, np.bool_)
    classes = np.zeros((size, CROWD_CLASSES), np.int64)
    active_bars, stored, row = np.zeros(size, np.int64), market.by_account.records, 0
    for member in range(size):
        start = market.by_account.starts[accounts[member]]
        for place in range(start, start + counts[member]):
            record = stored[place]
            key, bar = int(record["other"]), int(positions[record["slot"]])
            keys[row] = 2 * ((key >> 1) * len(market.times) + bar) + (key & 1)
            places[row], owners[row] = place, member
            active_bars[member] += place == start or stored[place - 1]["slot"] != record["slot"]
            kinds_before[member, record["kind"], bar + 1] += 1
            kinds[record["kind"]] = True
            classes[member, CLASS_OF_CROWD[record["crowd"]]] += 1
            row += 1
        for kind in range(KINDS):
            running = kinds_before[member, kind]
            for bar in range(len(market.times) * kinds[kind]):  # most have only two kinds
                running[bar + 1] += running[bar]
            kinds[kind] = False
    records = np.empty(total, DECISION)
    members, bars = np.empty(total, np.int64), np.empty(total, np.int64)
    for row, source in enumerate(stable_order(keys)):
        records[row] = stored[places[source]]
        members[row], bars[row] = owners[source], positions[records[row]["slot"]]
    links = np.full((4, total), -1)
    history = History(
        records,
        members,
        bars,
        links[0],
        links[1],
        links[2],
        links[3],
        counts,
        active_bars,
        kinds_before,
        classes,
        np.empty(size),
        np.empty(size),
        np.empty(size),
        accounts,
    )
    _link(history)
    _learn_tastes(market, history)
    return history


@inlined
def _instrument_end(records: Records, start: int) -> int:
    stop = start + 1
    while stop < len(records) and records[stop]["other"] >> 1 == records[start]["other"] >> 1:
        stop += 1
    return stop


@kernel()
def _link(history: History) -> None:
    records, members, bars, previous, previous_alike, following, in_instrument = history[:7]
    latest = np.full((len(history.counts), 2), -1)
    kinds = np.zeros((len(history.counts), KINDS), np.int64)
    start = 0
    while start < len(records):
        stop = _instrument_end(records, start)
        for row in range(start, stop):
            member, side = members[row], records[row]["other"] & 1
            alike, unlike = latest[member, side], latest[member, 1 - side]
            if unlike >= start and bars[unlike] == bars[row]:
                unlike = previous_alike[unlike]
            if alike >= start:
                previous[row] = previous_alike[row] = alike
            if unlike >= start and (alike < start or bars[unlike] > bars[alike]):
                previous[row] = unlike
            if previous[row] >= 0 and following[previous[row]] < 0:
                following[previous[row]] = row
            latest[member, side] = row
            kinds[member, records[row]["kind"]] += 1
        for row in range(start, stop):
            in_instrument[row] = kinds[members[row], records[row]["kind"]]
        for row in range(start, stop):
            kinds[members[row], records[row]["kind"]] = 0
        start = stop


@inlined
def closes(records: Records, previous: NDArray[np.int64], row: int) -> bool:
    """Whether it sells what the account was last seen to buy."""
    before = previous[row]
    return bool(
        before >= 0 and records[row]["other"] & 1 == SELL and records[before]["other"] & 1 == BUY
    )


@inlined
def continues(history: History, row: int) -> bool:
    before = history.previous_alike[row]
    return bool(before >= 0 and history.bars[before] == history.bars[row] - 1)


@kernel()
def _learn_tastes(market: Market, history: History) -> None:
    """Themes show as instruments that members have in common, but trade at different times."""
    records, members, bars, previous = history[:4]
    size, flows = len(history.counts), market.by_key.lengths
    openings, returns, chance_returns = np.zeros(size), np.zeros(size), np.zeros(size)
    in_common, apart, own_flow = np.zeros(size), np.zeros(size), np.zeros(size)
    continued = np.zeros(size)
    start, all_flow, met_flow = 0, 0.0, 0.0
    while start < len(records):
        stop, key = _instrument_end(records, start), records[start]["other"] & ~1
        flow = (flows[key] + flows[key + 1]) / market.decisions
        shared = met = False
        for row in range(start + 1, stop):
            if members[row] != members[row - 1]:
                shared = True
                met |= bars[row] - bars[row - 1] <= LONGEST_LAG
        for row in range(start, stop):
            member = members[row]
            if not closes(records, previous, row):
                earlier = 0
                for kind in range(KINDS):
                    earlier += history.kinds_before[member, kind, bars[row]]
                openings[member] += 1
                returns[member] += previous[row] >= 0
                chance_returns[member] += 1 - np.exp(-flow * earlier / 2)
            continued[member] += continues(history, row)
            apart[member] += not met
            in_common[member] += shared and not met
        if met:
            met_flow += flow
        else:
            all_flow += flow
            own_flow[members[start]] += 0 if shared else flow
        start = stop
    for member in range(size):
        beyond_chance = max(returns[member] - chance_returns[member], 0)
        history.loyalty[member] = (beyond_chance + LOYALTY_PRIOR * USUAL_LOYALTY) / (
            openings[member] - chance_returns[member] + LOYALTY_PRIOR
        )
        history.splitting[member] = min(
            (2 * continued[member] + LOYALTY_PRIOR) / (openings[member] + LOYALTY_PRIOR), 1
        )
        expected = apart[member] * (all_flow - own_flow[member]) / max(1 - met_flow, 1e-9)
        history.theme[member] = max((in_common[member] + THEME_PRIOR) / (expected + THEME_PRIOR), 1)


@inlined
def in_same_crowd(history: History, row: int) -> range:
    """The rows with this one's key and bar."""
    records, bars, start, stop = history.records, history.bars, row, row + 1
    key = records[row]["other"]
    while start > 0 and records[start - 1]["other"] == key and bars[start - 1] == bars[row]:
        start -= 1
    while stop < len(records) and records[stop]["other"] == key and bars[stop] == bars[row]:
        stop += 1
    return range(start, stop)
