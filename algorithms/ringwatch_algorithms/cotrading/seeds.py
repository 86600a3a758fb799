"""Pairs worth testing: those that meet in a bar, and have met before.

Nothing here compares all the pairs in a crowd. Its members' recent decisions go into a hash table,
and only those that collide make a pair. The scores are rough, and whole numbers so that no order
of adding changes them.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ringwatch_algorithms.compiled import kernel
from ringwatch_algorithms.cotrading.closeness import AHEAD, OPPOSITE, TOGETHER
from ringwatch_algorithms.cotrading.decisions import CROWD_STEPS, Records
from ringwatch_algorithms.cotrading.history import LONGEST_LAG
from ringwatch_algorithms.cotrading.lists import between, first_from, listed
from ringwatch_algorithms.cotrading.loops import inlined
from ringwatch_algorithms.cotrading.window import Market

# Chance collisions grow with the product of two meetings' crowds, so this bounds the work.
LARGEST_PRODUCT = 16_000
BEHIND = 3  # as a pattern: `AHEAD`, with the pair the other way round
_LARGEST = int(CROWD_STEPS * np.log2(LARGEST_PRODUCT / 8))  # no larger crowd is followed up
_MOST_MEMBERS = 2 * (LONGEST_LAG + 1) * int(2 ** ((_LARGEST + 1) / CROWD_STEPS))
_SPAN = 3  # the table's cells are 2 ** _SPAN bars long
_REPEATED = 3  # a meeting in an instrument that either has traded again since counts a third


class Task(NamedTuple):
    crowds: NDArray[np.int64]  # rows of an instrument and a bar
    depth: int  # recent decisions read for each account
    least: int  # rough score, in steps of the logarithm of a crowd


def seed_pairs(task: Task, market: Market) -> NDArray[np.int32]:
    """Rows of two accounts, a pattern and a rough score. For `AHEAD`, the first account leads."""
    return _seed_pairs(market, task.crowds, task.depth, task.least)


MEMBER = np.dtype(
    [
        ("account", np.int32),
        ("part", np.int32),  # in the meeting that all of the crowd have: bit 2 * lag + side
        ("rate", np.int32),  # the rarity of its share of decisions
        ("tries", np.int32),  # its decisions that were read
        ("met", np.int32),  # the last member that it collided with
    ]
)
ENTRY = np.dtype(
    [
        ("key", np.int32),
        ("offset", np.int32),
        ("bar", np.int32),
        ("member", np.int32),
        ("next", np.int32),  # in its bucket, or -1
        ("crowd", np.int16),
        ("repeated", np.int16),
    ]
)


class _Table(NamedTuple):
    """The recent decisions of one crowd, hashed by instrument and stretch of bars."""

    members: Records
    heads: NDArray[np.int32]  # by bucket
    entries: Records
    # For the member being read: whom it collided with, and by member and pattern, how.
    touched: NDArray[np.int64]
    scores: NDArray[np.int64]
    meetings: NDArray[np.int64]
    repeats: NDArray[np.int64]  # by key: a number for each reading of an account, plus a count


@kernel()
def _seed_pairs(
    market: Market, crowds: NDArray[np.int64], depth: int, least: int
) -> NDArray[np.int32]:
    pairs, count, reading = np.empty((256, 4), np.int32), 0, 0
    members, in_crowd = (
        np.empty(_MOST_MEMBERS, MEMBER),
        np.zeros(len(market.by_account.starts), np.bool_),
    )
    table = _table(market, members, 0, 0)
    for row in range(len(crowds)):
        instrument, bar = crowds[row, 0], crowds[row, 1]
        size, newest, reads = _gather_crowd(market, instrument, bar, depth, members, in_crowd)
        if newest == 0 or size < 2:
            continue
        if len(table.touched) < newest or len(table.entries) < 2 * reads:
            table = _table(market, members, 2 * newest, 2 * reads)
        crowd = int(CROWD_STEPS * np.log2(max(newest // 2, 1)))  # on one side
        largest = int(CROWD_STEPS * np.log2(LARGEST_PRODUCT)) - crowd
        mask, filled = _clear(table, reads), 0
        for second in range(size):
            reading += 2 * _REPEATED
            # Only those of this bar enter the table, so each pair has one of them.
            search = instrument, bar, depth, largest, mask, reading, second < newest
            met, filled = _collide(market, table, second, filled, search)
            if count + 4 * met > len(pairs):
                pairs = np.concatenate((pairs, np.empty((count + 4 * met, 4), np.int32)))
            count = _note_pairs(table, second, met, crowd, least, pairs, count)
    return pairs[:count]


@kernel()
def _table(market: Market, members: Records, size: int, reads: int) -> _Table:
    return _Table(
        members,
        np.empty(16 * reads + 64, np.int32),
        np.empty(2 * reads, ENTRY),
        np.empty(size, np.int64),
        np.zeros((size, 4), np.int64),
        np.zeros((size, 4), np.int64),
        np.zeros(len(market.by_key.starts), np.int64),
    )


@inlined
def _clear(table: _Table, reads: int) -> int:
    """Make room for that many decisions, with most buckets empty. Returns the mask of a bucket."""
    buckets = 64
    while buckets < 8 * reads:
        buckets *= 2
    table.heads[:buckets] = -1
    return buckets - 1


@inlined
def _gather_crowd(
    market: Market,
    instrument: int,
    bar: int,
    depth: int,
    members: Records,
    in_crowd: NDArray[np.bool_],
) -> tuple[int, int, int]:
    """List who traded it in this bar, and then who did so just before.

    Returns how many there are, how many of them are of this bar, and the most that those will read.
    """
    positions, first = market.positions, bar - LONGEST_LAG
    sales = between(listed(market.by_key, 2 * instrument), positions, first, bar)
    purchases = between(listed(market.by_key, 2 * instrument + 1), positions, first, bar)
    size = newest = reads = sides = 0
    for earlier in range(2):
        newest = size
        for side, records in enumerate((sales, purchases)):
            if earlier and not sides >> side & 1:
                continue  # across bars, only trades on the same side meet
            for record in records:
                sides |= (positions[record["slot"]] == bar) << side
                wanted = (positions[record["slot"]] < bar) == earlier
                if wanted and record["crowd"] <= _LARGEST and not in_crowd[record["other"]]:
                    in_crowd[record["other"]], members[size]["account"] = True, record["other"]
                    size += 1
    for place in range(size):
        member, length = members[place], market.by_account.lengths[members[place]["account"]]
        in_crowd[member["account"]], member["met"] = False, -1
        member["rate"] = CROWD_STEPS * np.log2(market.decisions / length)
        reads += min(length, depth) * (place < newest)
    return size, newest, reads


@inlined
def _collide(
    market: Market,
    table: _Table,
    second: int,
    filled: int,
    search: tuple[int, int, int, int, int, int, bool],
) -> tuple[int, int]:
    """Read a member's latest whole bars, newest first, and tally its meetings with the table.

    Returns how many members it met, and how many entries the table then has.
    """
    instrument, bar, depth, largest, mask, reading, enters = search
    members, heads, entries, touched, _, _, repeats = table
    positions, member = market.positions, members[second]
    own = listed(market.by_account, member["account"])
    stop = first_from(own, positions, bar + 1)
    start = max(stop - depth, 0)
    while 0 < start < stop and own[start]["slot"] == own[start - 1]["slot"]:
        start += 1
    part, tries, met, latest = 0, 0, 0, -1
    for place in range(stop - 1, start - 1, -1):
        record = own[place]
        key, when = record["other"], positions[record["slot"]]
        if key >> 1 == instrument and bar - when <= LONGEST_LAG:
            part, latest = part | 1 << 2 * (bar - when) + (key & 1), max(latest, when)
            if when == latest:  # earlier ones can be meetings of their own, as in a campaign
                repeats[key] = reading + 1
                continue
        repeated = max(repeats[key] - reading, 0)
        if record["crowd"] > largest or repeated >= 2 * _REPEATED:
            continue
        repeats[key], tries = reading + repeated + 1, tries + 1
        hashed = np.int64(key >> 1) * 0x2545F4914F6CDD1D >> 32
        link = heads[hashed + (when >> _SPAN) & mask]
        while link >= 0:
            other, link = entries[link], entries[link]["next"]
            first, alike = other["member"], other["key"] == key
            near = abs(when - other["bar"]) <= (LONGEST_LAG if alike else 0)
            if other["key"] >> 1 == key >> 1 and near and first != second:
                if members[first]["met"] != second:
                    members[first]["met"], touched[met] = second, first
                    met += 1
                _tally(table, other, record, when, member["rate"], repeated)
        # It goes in each cell from which it can be met, so that a search reads only one.
        cells = range(when - LONGEST_LAG >> _SPAN, (when + LONGEST_LAG >> _SPAN) + 1)
        for cell in cells if enters else range(0):
            entry, bucket = entries[filled], hashed + cell & mask
            entry["key"], entry["offset"], entry["bar"] = key, record["offset"], when
            entry["member"], entry["crowd"], entry["repeated"] = second, record["crowd"], repeated
            entry["next"], heads[bucket] = heads[bucket], filled
            filled += 1
    member["part"], member["tries"] = part, tries
    return met, filled


@inlined
def _tally(table: _Table, entry: Any, record: Any, when: int, rate: int, repeated: int) -> None:
    first, lag = entry["member"], when - entry["bar"]
    score = min(table.members[first]["rate"], rate) - max(record["crowd"], entry["crowd"])
    score = max(score - 2 * CROWD_STEPS, 0)
    if repeated or entry["repeated"]:
        score //= _REPEATED
    alike = record["other"] == entry["key"]
    later = lag if lag else np.int64(record["offset"]) - entry["offset"]
    suits = alike and abs(lag) <= 1, alike and later > 0, not alike, alike and later < 0
    for pattern in range(4):
        table.scores[first, pattern] += score * suits[pattern]
        table.meetings[first, pattern] += suits[pattern]


@inlined
def _note_pairs(
    table: _Table,
    second: int,
    met: int,
    crowd: int,
    least: int,
    pairs: NDArray[np.int32],
    count: int,
) -> int:
    """Add the pairs that score enough, and wipe the tallies. Returns the new count."""
    for first in table.touched[:met]:
        one, other = table.members[first], table.members[second]
        this_meeting = max(min(one["rate"], other["rate"]) - crowd - 2 * CROWD_STEPS, 0)
        for pattern in range(4):
            wins, score = (
                table.meetings[first, pattern],
                table.scores[first, pattern] + this_meeting,
            )
            table.scores[first, pattern] = table.meetings[first, pattern] = 0
            if not (wins and score >= least):
                continue
            turned = AHEAD + BEHIND - pattern if pattern in (AHEAD, BEHIND) else pattern
            if _fits(one["part"], other["part"], pattern) or _fits(
                other["part"], one["part"], turned
            ):
                # Charge for the decisions that did not meet.
                tries = min(one["tries"], other["tries"])
                score -= int(CROWD_STEPS * wins * np.log2(max(tries / (4 * wins), 1)))
                leader, follower = (other, one) if pattern == BEHIND else (one, other)
                pairs[count, 0], pairs[count, 1] = leader["account"], follower["account"]
                pairs[count, 2], pairs[count, 3] = AHEAD if pattern == BEHIND else pattern, score
                count += score >= least
    return count


@inlined
def _fits(first: int, second: int, pattern: int) -> bool:
    """Whether two parts in a meeting suit the pattern, with the first in the meeting's last bar."""
    sides = first & 3
    if pattern == OPPOSITE:
        return (sides >> 1 | sides << 1) & second & 3 != 0
    if pattern == AHEAD:
        return sides & second != 0
    return sides * (0b0101 if pattern == TOGETHER else 0b01010101) & second != 0
