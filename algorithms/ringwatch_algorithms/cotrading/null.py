"""The null: who would have traded anyway.

Each bar's crowd in each instrument is taken as given, with its times, sizes and prices. Only the
names are in question. `place_chance` is the chance that one place in a crowd goes to one account,
from how active it is, what it likes, and what it has done in that instrument before.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ringwatch_algorithms.cotrading.decisions import (
    BUY,
    CLASS_OF_CROWD,
    ROUND_TRIP,
)
from ringwatch_algorithms.cotrading.history import History, closes, continues, in_same_crowd
from ringwatch_algorithms.cotrading.lists import between, first_from, listed
from ringwatch_algorithms.cotrading.loops import inlined, uncounted
from ringwatch_algorithms.cotrading.window import Market

NEARBY_BARS = 15  # either side, over which an account's current activity is measured
CROWD_PRIOR = 6.0  # decisions, as which the market's taste in crowds counts beside an account's
IN_SORTED_CROWDS = 0.1  # the share of decisions made in crowds of accounts that are alike
WAKING_ODDS, WOKEN = 0.01, 0.8  # that a crowd is like a flotation's, and its quiet share if it is
LARGEST_COMPARED_CROWD = 5000  # the places in a larger one are all taken to be alike
FIRST_RETURN = 0.25  # one earlier trade in an instrument shows this much of a habit
HABIT_DEPTH = 8  # earlier trades in an instrument that are looked at
# Day traders follow what moves within the bar, which the crowd of the whole bar does not show.
ROUND_TRIP_DOUBT = 3.0
DAY = 86_400_000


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
    afresh = _for_its_like(market, history, row, afresh)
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
def _for_its_like(market: Market, history: History, row: int, afresh: float) -> float:
    """Raise its chance as far as this crowd seems to be drawn from accounts like it.

    The crowd may be of accounts about as active as it is. Or it may have woken quiet accounts
    with no regard to how quiet, as a flotation does. Outsiders show which, or a ring would excuse
    itself. But in an instrument that has hardly been traded before, the other members count too.
    """
    bar, flow = history.bars[row], listed(market.by_key, history.records[row]["other"])
    crowd = between(flow, market.positions, bar, bar)
    if len(crowd) > LARGEST_COMPARED_CROWD:
        return afresh
    count, present = history.counts[history.members[row]], in_same_crowd(history, row)
    own = math.frexp(count)[1]
    novelty = max(1 - first_from(flow, market.positions, bar) / (2 * len(crowd)), 0)
    # Were they named one by one, this share of the other members would be known by its turn.
    known = novelty * len(present) / max(2 * (len(present) - 1), 1)
    alike = unlike = woken = 0.0
    for place in range(len(crowd) + len(present)):
        if place < len(crowd):
            other, weight = market.by_account.lengths[crowd[place]["other"]], 1.0
        else:  # take the members out again
            member = present.start + place - len(crowd)
            other, weight = history.counts[history.members[member]], known * (member != row) - 1
        is_alike = (1 << own) >> 2 <= other < 2 << own
        alike, unlike = alike + weight * is_alike, unlike + weight * (not is_alike)
        if count <= market.quiet:
            by_lot = market.decisions / (other * market.quiet_accounts) * (other <= market.quiet)
            woken += weight * np.log(1 - WOKEN + WOKEN * by_lot)
    usual = min(market.activity_shares[own - 1 : own + 2].sum(), 0.999)
    # In a crowd that sorts accounts by activity, any share of them is as likely as any other.
    sorts = math.lgamma(alike + 1) + math.lgamma(unlike + 1) - math.lgamma(alike + unlike + 2)
    sorts -= alike * np.log(usual) + unlike * np.log1p(-usual)
    chance = 1 / (1 + np.exp(-sorts) / (2 * IN_SORTED_CROWDS * usual))
    share = (alike + 1) / (alike + unlike + 2)
    afresh *= max((1 - chance + chance * share / usual) / (1 + IN_SORTED_CROWDS), 1)
    if count > market.quiet:
        return afresh
    return float(max(afresh, 1 / (1 + np.exp(-woken) / WAKING_ODDS) / market.quiet_accounts))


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
    elif continues(history, row):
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
