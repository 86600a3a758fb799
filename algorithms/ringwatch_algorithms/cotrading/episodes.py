"""The evidence that a set of accounts follows a pattern, as a series of fair bets.

Each decision of a member is an anchor, on which we bet that other members take places in the crowd
around it. Under the null every bet returns its stake on average, so large winnings are unlikely.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ringwatch_algorithms.compiled import kernel
from ringwatch_algorithms.cotrading.closeness import AHEAD, OPPOSITE, TOGETHER, closeness
from ringwatch_algorithms.cotrading.decisions import ROUND_TRIP, SELL, Records
from ringwatch_algorithms.cotrading.history import (
    LONGEST_LAG,
    History,
    closes,
    history_of,
    in_same_crowd,
)
from ringwatch_algorithms.cotrading.lists import between, first_from, first_near, listed
from ringwatch_algorithms.cotrading.loops import inlined
from ringwatch_algorithms.cotrading.null import is_monthly, on_calendar, place_chance
from ringwatch_algorithms.cotrading.wealth import Floats, peak
from ringwatch_algorithms.cotrading.window import Market

# By pattern, the weight of a place in the anchor's bar and in each bar after it.
LAG_WEIGHTS = np.array([[1, 0.4, 0, 0], [1, 1, 1, 1], [1, 0, 0, 0]], np.float64)
LAST_LAGS = np.array([1, 3, 0])
# Each bet is placed in these ways: the share of anchors that are episodes, and the turnout at one.
STAKES = np.array([0.15, 0.5, 0.95, 0.15, 0.5, 0.95])
TURNOUTS = np.array([0.55, 0.55, 0.55, 0.9, 0.9, 0.9])
# Only `TOGETHER` needs the ways of low turnout, so the others use them for a narrower bet.
# For `OPPOSITE` it is on the very same size. For `AHEAD` it is on a lead within the bar or, where
# trades have no times, on those positions alone that the leader soon closes.
NARROW = TURNOUTS < 0.7
QUICK_EXIT = 10  # bars
CLOSING_STAKE = 0.25  # what is bought together gets sold, so a sale can add little
MOST_BOOST = 4.0
OTHER_SIZE, OTHER_PRICE = 0.5, 0.25  # what a difference adds to the gap between two legs

PARTICIPATION = np.dtype(
    [
        ("episode", np.int64),  # the rows of one episode are adjacent, with its anchor first
        ("member", np.int64),
        ("key", np.int64),
        ("bar", np.int64),
        ("offset", np.int64),
        ("chance", np.float64),  # that this member would have matched anyway; 1 for the anchor
        ("crowd", np.int64),  # the places that it could have matched in
    ]
)
ANCHOR = np.dtype(
    [
        ("member", np.int64),
        ("places", np.float64),  # that could have matched it
        ("matched", np.float64),  # the chances of those that did, added up
    ]
)


class Bets(NamedTuple):
    wins: Floats  # (bars, ways): the logarithm of what each bar's best bet returned
    kept: Floats  # (bars, ways): the share of the money that its lost bets left
    counted: NDArray[np.bool_]  # by bar; not so for wins that keep to a calendar
    participation: Records
    anchors: Records  # all that were bet on, matched or not


@kernel()
def place_bets(market: Market, accounts: NDArray[np.int32], pattern: int, leaders: int) -> Bets:
    """For `AHEAD`, the first `leaders` accounts lead. Otherwise their order only breaks ties."""
    return _bets(market, history_of(market, accounts), pattern, leaders, np.bool_(True))


@kernel()
def _bets(market: Market, history: History, pattern: int, leaders: int, all_anchors: Any) -> Bets:
    """Without `all_anchors`, those that nobody matched cost nothing, which gives an upper bound."""
    (records, members, bars), accounts = history[:3], history.accounts
    size, ways = len(accounts), len(STAKES)
    leads = np.zeros(size, np.bool_)
    if pattern == AHEAD:
        leads[:leaders] = True
    responders = size - leaders if pattern == AHEAD else size - 1
    stakes = _stakes(market, history, pattern, leads)
    timed = False
    for record in records:
        timed |= record["offset"] != records[0]["offset"]
    kept, best = np.ones((len(market.times), ways)), np.zeros((len(market.times), ways))
    participation, attended = np.empty(len(records), PARTICIPATION), 0
    anchors, placed = np.empty(len(records), ANCHOR), 0
    used, seen_in = _crossed(history, pattern), np.full(size, -1)
    found, ratios, lags = np.empty(size + 1, np.int64), np.empty(size), np.empty(4)
    narrow_ratios, chain_wins, in_chain = np.empty(size), np.zeros(ways), np.full(size, -1)
    misses = np.empty(ways)  # what an anchor with no match does to its stake
    for way in range(ways):
        turnout = TURNOUTS[way if pattern == TOGETHER else -1]
        misses[way] = np.expm1(_log_return(ratios[:0], responders, turnout, pattern))
    for row in range(len(records)):
        if used[row] or stakes[row] == 0:
            continue
        anchor, count = _gather(history, pattern, leads, row, used, seen_in, found)
        if not (count or all_anchors):
            continue
        bar, account = bars[anchor], accounts[members[anchor]]
        key = records[anchor]["other"] ^ (pattern == OPPOSITE)
        crowd, boost = _crowd(market, history, pattern, anchor, key, lags)
        if crowd <= 0:
            continue
        stake, matched = stakes[anchor], 0.0
        if count:
            _note(participation, attended, history, anchor, anchor, 1.0, lags.sum())
            anchor_chance = place_chance(market, history, anchor)
            attended += 1
        for index in range(count):
            other = found[index]
            lag, chance = bars[other] - bar, place_chance(market, history, other)
            # A plan may happen to meet another's opposite plan, but it does not turn round.
            turns = pattern == OPPOSITE and history.previous[other] != history.previous_alike[other]
            if on_calendar(market.times, history, other) and not turns:
                ratios[index] = narrow_ratios[index] = 1
            else:
                flow = listed(market.by_key, key)
                peers = between(flow, market.positions, bars[other], bars[other])
                pair = (np.int64(account), np.int64(accounts[members[other]]))
                near, exact = closeness(market, history, pattern, anchor, other, pair, peers)
                # No account takes more than one place in a bar.
                chance = min(chance, 1 / max(lags[lag], 1))
                ratios[index] = near * LAG_WEIGHTS[pattern, lag] / (crowd * chance)
                if pattern == AHEAD and timed:
                    narrow_ratios[index] = 0 if lag else near / (lags[0] * chance)
                else:
                    narrow_ratios[index] = ratios[index] * exact / near
            if pattern == TOGETHER and lag == 0:  # it could as well have been the anchor
                stake += stakes[other] * min(chance / anchor_chance, history.counts[members[other]])
            if pattern != OPPOSITE and index + 1 < count:
                crowd -= LAG_WEIGHTS[pattern, lag]
            surprise = min(1 / ratios[index], 1.0)
            _note(participation, attended, history, anchor, other, surprise, lags.sum())
            matched += surprise
            attended += 1
        entry, placed = anchors[placed], placed + 1
        entry["member"], entry["places"], entry["matched"] = members[anchor], lags.sum(), matched
        if pattern == OPPOSITE and count:
            # A block that goes on to a further member in the same bar is further evidence.
            chain, seller, buyer = np.int64(key) << 16 | bar, members[anchor], members[found[0]]
            if (in_chain[seller] == chain) == (in_chain[buyer] == chain):
                chain_wins[:] = 0
            in_chain[seller] = in_chain[buyer] = chain
        bet_narrowly = pattern != AHEAD or (
            lags[0] > 0 if timed else _exits(market, history, anchor)
        )
        for way in range(ways):
            if NARROW[way] and not bet_narrowly:
                continue
            share = STAKES[way] * stakes[anchor]
            share = share * boost / (share * boost + 1 - share)
            if not count:
                kept[bar, way] *= 1 + share * misses[way]
                continue
            if pattern == TOGETHER or not NARROW[way]:
                gain = _log_return(ratios[:count], responders, TURNOUTS[way], pattern)
            else:
                gain = _log_return(narrow_ratios[:count], responders, TURNOUTS[-1], pattern)
            if gain <= 0:
                kept[bar, way] *= 1 + share * np.expm1(gain)
            else:
                share *= stake / stakes[anchor]
                won = gain + np.log(share + (1 - share) * np.exp(-gain))
                if pattern == OPPOSITE:
                    won = chain_wins[way] = chain_wins[way] + won
                # A bar's trades may be one decision, such as a rebalance, so only the best counts.
                best[bar, way] = max(best[bar, way], won)
    counted = _off_calendar(market.times, best, size)
    return Bets(best, kept, counted, participation[:attended].copy(), anchors[:placed].copy())


@inlined
def _exits(market: Market, history: History, row: int) -> bool:
    """Whether it opens a position that is soon closed, or still may be."""
    records, bars, after = history.records, history.bars, history.following[row]
    if closes(records, history.previous, row):
        return False
    if after < 0:
        return bool(len(market.times) - bars[row] <= QUICK_EXIT)
    return bool(
        records[after]["other"] != records[row]["other"] and bars[after] - bars[row] <= QUICK_EXIT
    )


@kernel()
def _crossed(history: History, pattern: int) -> NDArray[np.bool_]:
    """Legs of round trips that are nearer to a member's opposite leg than to a like one.

    In a circle everyone both buys and sells, which is not trading on the same side. One size, at
    one time on both sides, is a circle too.
    """
    records, members, bars = history.records, history.members, history.bars
    crossed, start = np.zeros(len(records), np.bool_), 0
    while pattern != OPPOSITE and start < len(records):
        stop, instrument = start + 1, records[start]["other"] >> 1
        while (
            stop < len(records)
            and bars[stop] == bars[start]
            and records[stop]["other"] >> 1 == instrument
        ):
            stop += 1
        for row in range(start, stop):
            if records[row]["kind"] % 3 != ROUND_TRIP:
                continue
            alike = against = np.inf
            for other in range(start, stop):
                if members[other] != members[row] and records[other]["kind"] % 3 == ROUND_TRIP:
                    gap = _gap(records[other], records[row])
                    if records[other]["other"] == records[row]["other"]:
                        alike = min(alike, gap)
                    else:
                        against = min(against, gap)
            crossed[row] = against < alike or against == alike < OTHER_SIZE
        start = stop
    return crossed


@inlined
def _gap(first: Any, second: Any) -> float:
    """Between two legs, in milliseconds. Where the times tell nothing, size and then price do."""
    gap = abs(np.float64(first["offset"]) - second["offset"])
    gap += OTHER_SIZE * (first["size"] != second["size"])
    return float(gap + OTHER_PRICE * (first["price"] != second["price"]))


@kernel()
def _off_calendar(times: NDArray[np.int64], wins: Floats, size: int) -> NDArray[np.bool_]:
    """False for a win that comes a month or a quarter after the last, as index changes do.

    A schedule moves many accounts, so a mere pair must show two such gaps in a row.
    """
    counted, monthly = np.ones(len(times), np.bool_), np.zeros(len(times), np.bool_)
    for bar in range(len(times)):
        if wins[bar, -1] > 0:
            earlier = bar - 1
            while earlier >= 0 and wins[earlier, -1] < wins[bar, -1] / 2:
                earlier -= 1
            if 0 <= earlier < bar - LONGEST_LAG:
                monthly[bar] = is_monthly(times[bar] - times[earlier])
                counted[bar] = not (monthly[bar] and (size > 2 or monthly[earlier]))
    return counted


@kernel()
def _stakes(market: Market, history: History, pattern: int, leads: NDArray[np.bool_]) -> Floats:
    """By decision, its part of the full stake. A busy member's are mostly its own business."""
    records, members, _, previous = history[:4]
    counts = history.counts
    typical = counts[np.argsort(counts)[(len(counts) - 1) // 2]]
    stakes = np.zeros(len(records))
    for row in range(len(records)):
        stake = min(max(typical, 1) / counts[members[row]], 1)
        if pattern == OPPOSITE:
            stakes[row] = stake * (records[row]["other"] & 1 == SELL)
        elif pattern == TOGETHER or leads[members[row]]:
            routine = closes(records, previous, row) or on_calendar(market.times, history, row)
            stakes[row] = stake * (CLOSING_STAKE if routine else 1)
    return stakes


@inlined
def _gather(
    history: History,
    pattern: int,
    leads: NDArray[np.bool_],
    row: int,
    used: NDArray[np.bool_],
    seen_in: NDArray[np.int64],
    found: NDArray[np.int64],
) -> tuple[int, int]:
    """The episode that opens at `row`: its anchor, and how many matches it left in `found`.

    A decision is matched once, or a daily trader would match one stranger's trade again and again.
    """
    records, members, bars = history.records, history.members, history.bars
    key, anchor, crowd = records[row]["other"], row, in_same_crowd(history, row)
    for other in crowd:
        rival = pattern == TOGETHER or leads[members[other]]
        # The last of several leaders, so that the rest are not in the crowd that follows it.
        later = np.int64(records[other]["offset"]) - records[anchor]["offset"]
        if rival and not used[other] and (later > 0 if pattern == AHEAD else later < 0):
            anchor = other
    used[anchor], seen_in[members[anchor]], count = True, row, 0
    next_link, nearest, size = -1, np.inf, len(leads)
    for other in range(crowd.start, len(records)):
        record, member, lag = records[other], members[other], bars[other] - bars[row]
        if record["other"] >> 1 != key >> 1 or lag > LAST_LAGS[pattern]:
            break
        if used[other] or record["other"] != key ^ (pattern == OPPOSITE):
            continue
        if leads[member]:
            used[other] = lag == 0
        elif pattern == OPPOSITE and record["kind"] % 3 == ROUND_TRIP:
            # Of those who pass a block on, only one took it from this seller.
            gap = _gap(record, records[anchor])
            gap += OTHER_PRICE * ((member - members[anchor]) % size) / size
            if member != members[anchor] and gap < nearest:
                next_link, nearest = other, gap
        elif seen_in[member] != row and (
            pattern != AHEAD or lag > 0 or record["offset"] > records[anchor]["offset"]
        ):
            used[other], seen_in[member], found[count] = True, row, other
            count += 1
    if next_link >= 0:
        used[next_link], found[count] = True, next_link
        count += 1
    return anchor, count


@inlined
def _crowd(
    market: Market, history: History, pattern: int, anchor: int, key: int, lags: Floats
) -> tuple[float, float]:
    """The weighted places around an anchor, and their ratio to the usual. Fills `lags` with counts.

    Bars still to come hold their usual crowd, so that an early match is not overrated.
    """
    bar, bars, positions = history.bars[anchor], len(market.times), market.positions
    flow = listed(market.by_key, key)
    usual = (len(flow) + 1) / bars
    start = first_from(flow, positions, bar)
    crowd = expected = 0.0
    for lag in range(len(lags)):
        lags[lag] = 0
        if lag > LAST_LAGS[pattern]:
            continue
        stop = first_near(flow, positions, bar + lag + 1, start)
        places, share = np.float64(stop - start) if bar + lag < bars else usual, 1.0
        if lag == 0 and pattern == TOGETHER:
            places -= 1
        elif lag == 0 and pattern == AHEAD:
            later, offset = 0, history.records[anchor]["offset"]
            for place in range(start, stop):
                later += flow[place]["offset"] > offset
            places, share = later, later / places
        lags[lag] = places
        crowd += LAG_WEIGHTS[pattern, lag] * places
        expected += LAG_WEIGHTS[pattern, lag] * usual * share
        start = stop
    return crowd, min(crowd / expected, MOST_BOOST)


@inlined
def _log_return(ratios: Floats, responders: int, turnout: float, pattern: int) -> float:
    if pattern == OPPOSITE:  # any one of the others may take the block
        return float(np.log(0.02 + 0.98 * ratios.sum() / max(responders, 1)))
    gain = (responders - len(ratios)) * np.log(1 - turnout)
    for ratio in ratios:
        gain += np.log(1 - turnout + turnout * ratio)
    return float(gain)


@inlined
def _note(
    participation: Records,
    place: int,
    history: History,
    anchor: int,
    row: int,
    chance: float,
    crowd: float,
) -> None:
    entry, record = participation[place], history.records[row]
    entry["episode"], entry["member"], entry["key"] = anchor, history.members[row], record["other"]
    entry["bar"], entry["offset"] = history.bars[row], record["offset"]
    entry["chance"], entry["crowd"] = chance, round(crowd)


@kernel()
def pair_peaks(task: tuple[NDArray[np.int64], Floats], market: Market) -> Floats:
    """For rows of two accounts and a pattern, the peak. For `AHEAD`, the first account leads.

    Each row has a least peak of interest. Most rows miss it even on their matches alone, and then
    that upper bound is given.
    """
    pairs, least = task
    peaks = np.empty(len(pairs))
    for index in range(len(pairs)):
        accounts, pattern = pairs[index, :2].astype(np.int32), pairs[index, 2]
        history = history_of(market, accounts)
        for all_anchors in (False, True):
            bets = _bets(market, history, pattern, int(pattern == AHEAD), all_anchors)
            peaks[index] = peak(bets.wins, bets.kept, bets.counted)[0]
            if peaks[index] < least[index]:
                break
    return peaks
