"""The null: who would have traded anyway.

Each bar's crowd in each instrument is taken as given, with its times, sizes and prices. Only the
names are in question. `place_chance` is the chance that one place in a crowd goes to one account,
from how active it is, what it likes, and what it has done in that instrument before.
"""

import math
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
    ROUND_TRIP,
    SELL,
    Records,
)
from ringwatch_algorithms.cotrading.lists import between, listed
from ringwatch_algorithms.cotrading.loops import inlined, stable_order, uncounted
from ringwatch_algorithms.cotrading.window import Market

LONGEST_LAG = 3  # bars
NEARBY_BARS = 15  # either side, over which an account's current activity is measured
# Each taste is shrunk towards the market's, which counts as this many decisions.
CROWD_PRIOR, THEME_PRIOR, LOYALTY_PRIOR = 6.0, 4.0, 4.0
USUAL_LOYALTY = 0.3
FEW_ALIKE = 8
LARGEST_COMPARED_CROWD = 5000  # the places in a larger one are all taken to be alike
FIRST_RETURN = 0.25  # one earlier trade in an instrument shows this much of a habit
HABIT_DEPTH = 8  # earlier trades in an instrument that are looked at
# Day traders follow what moves within the bar, which the crowd of the whole bar does not show.
ROUND_TRIP_DOUBT = 3.0
DAY = 86_400_000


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
def _continues(history: History, row: int) -> bool:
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
            continued[member] += _continues(history, row)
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
def is_monthly(gap: int) -> bool:
    """Whether a gap is a month or a quarter. Weekends and holidays move a date by a few days."""
    return 27 * DAY <= gap <= 35 * DAY or 87 * DAY <= gap <= 95 * DAY


@inlined
def on_calendar(times: NDArray[np.int64], history: History, row: int) -> bool:
    """Whether it repeats a trade after a week, a fortnight, a month or a quarter, as plans do."""
    before = history.previous[row]
    # One who trades most of the time hits such gaps by accident.
    if before < 0 or 3 * history.active_bars[history.members[row]] > len(times) > 30:
        return False
    gap = times[history.bars[row]] - times[history.bars[before]]
    return bool(gap == 7 * DAY or gap == 14 * DAY or is_monthly(gap))


@uncounted
def place_chance(market: Market, history: History, row: int) -> float:
    member, record = history.members[row], history.records[row]
    crowd_class = CLASS_OF_CROWD[record["crowd"]]
    share = market.class_shares[crowd_class]
    for_crowds = (history.classes[member, crowd_class] - 1 + CROWD_PRIOR * share) / (
        (history.counts[member] - 1 + CROWD_PRIOR) * share
    )
    afresh = _activity(market, history, row) * max(for_crowds, 1) * history.theme[member]
    afresh *= _for_its_like(market, history, row)
    if record["kind"] % 3 == ROUND_TRIP:
        afresh *= _round_trip_share(market, history, row)
    chance = _with_habit(market, history, row, afresh)
    return float(min(chance * (ROUND_TRIP_DOUBT if record["kind"] % 3 == ROUND_TRIP else 1), 1))


@uncounted
def _round_trip_share(market: Market, history: History, row: int) -> float:
    """The share of places that go to round trips: in the rest of its crowd, or in its bar."""
    bar, record = history.bars[row], history.records[row]
    crowd = between(listed(market.by_key, record["other"]), market.positions, bar, bar)
    if not 1 < len(crowd) <= LARGEST_COMPARED_CROWD:
        return 1.0
    alike = -1
    for other in crowd:
        alike += other["kind"] == record["kind"]
    before, after = market.kinds_before[bar], market.kinds_before[bar + 1]
    in_bar = (after[record["kind"]] - before[record["kind"]]) / (after.sum() - before.sum())
    return float(max(alike / (len(crowd) - 1), in_bar))


@uncounted
def _for_its_like(market: Market, history: History, row: int) -> float:
    """How much this crowd favours accounts about as active as this one.

    A flotation wakes quiet accounts by the hundred. The first few are left out, or a ring would
    excuse itself.
    """
    bar, flow = history.bars[row], listed(market.by_key, history.records[row]["other"])
    crowd = between(flow, market.positions, bar, bar)
    if not FEW_ALIKE < len(crowd) <= LARGEST_COMPARED_CROWD:
        return 1.0
    own = math.frexp(history.counts[history.members[row]])[1]
    least, alike = (1 << own) >> 2, 0
    for record in crowd:
        alike += least <= market.by_account.lengths[record["other"]] < 2 << own
    usual = market.activity_shares[own - 1 : own + 2].sum() * len(crowd)
    return float(max((alike - FEW_ALIKE) / usual, 1))


@uncounted
def _activity(market: Market, history: History, row: int) -> float:
    """Its share of such decisions: in the window, nearby or in this bar, whichever is most.

    Its other trades in this instrument are left to `_habit`.
    """
    bar, kind, bars = history.bars[row], history.records[row]["kind"], history.bars
    own, everyone = (
        history.kinds_before[history.members[row], kind],
        market.kinds_before[:, kind],
    )
    share = (own[-1] - history.in_instrument[row] + 1) / everyone[-1]
    first, stop = max(bar - NEARBY_BARS, 0), min(bar + NEARBY_BARS + 1, len(market.times))
    nearby = own[stop] - own[first] - 1
    for links in (history.previous, history.following):
        other = links[row]
        while other >= 0 and first <= bars[other] < stop:
            nearby -= history.records[other]["kind"] == kind
            other = links[other]
    share = max(share, nearby / (everyone[stop] - everyone[first]))
    # Many decisions at once, beyond what its usual rate gives, are a rebalance.
    in_bar = everyone[bar + 1] - everyone[bar]
    usual = share * in_bar
    return float(max(share, (own[bar + 1] - own[bar] - 1 - 2 * np.sqrt(usual)) / in_bar))


@uncounted
def _with_habit(market: Market, history: History, row: int, afresh: float) -> float:
    """Blend in its share of the instrument's flow, over whichever recent stretch gives most."""
    records, bars, positions = history.records, history.bars, market.positions
    flow, bar = listed(market.by_key, records[row]["other"]), bars[row]
    loyalty, before = history.loyalty[history.members[row]], history.previous[row]
    if records[row]["kind"] % 3 == BUY:
        afresh *= max(1 - loyalty, 0.5)
    if before < 0:
        # Near the window's start, later trades are all that can show an older habit.
        after = history.following[row]
        if after >= 0 and closes(records, history.previous, after):
            after = history.following[after]
        if after < 0:
            return afresh
        unseen = loyalty * np.exp(-bar / (bars[after] - bar))
        return float(afresh + unseen / len(between(flow, positions, bar, bars[after] - 1)))
    weight = loyalty * FIRST_RETURN
    if closes(records, history.previous, row):  # it must sell what it holds
        weight = 1.0
    elif _continues(history, row):
        weight = max(weight, history.splitting[history.members[row]])
    chance = afresh + weight / len(between(flow, positions, bars[before] + 1, bar))
    before = history.previous_alike[row]
    for count in range(HABIT_DEPTH):
        if before < 0:
            break
        habit = (count + FIRST_RETURN) / len(between(flow, positions, bars[before] + 1, bar))
        weight = max(loyalty, count / HABIT_DEPTH)
        chance = max(chance, afresh * (1 - weight) / (1 - loyalty) + weight * habit)
        before = history.previous_alike[before]
    return float(chance)
