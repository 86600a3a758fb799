"""Pairs worth testing: those that meet in a bar, and have met before.

Nothing here compares all the pairs in a crowd. Its members' recent decisions go into a hash table,
and only those that collide make a pair. The scores are rough, and whole numbers so that no order
of adding changes them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ringwatch_algorithms.compiled import kernel
from ringwatch_algorithms.cotrading.closeness import AHEAD, OPPOSITE, TOGETHER
from ringwatch_algorithms.cotrading.decisions import CROWD_STEPS, Records
from ringwatch_algorithms.cotrading.lists import between, first_from, listed
from ringwatch_algorithms.cotrading.null import LONGEST_LAG
from ringwatch_algorithms.cotrading.window import Market

# Chance collisions grow with the product of two meetings' crowds, so this bounds the work.
LARGEST_PRODUCT = 16_000
BEHIND = 3  # as a pattern: `AHEAD`, with the pair the other way round
_LARGEST = int(CROWD_STEPS * np.log2(LARGEST_PRODUCT / 8))  # no larger crowd is followed up
_SPAN = 2  # the table's cells are 2 ** _SPAN bars long
_REPEATED = 3  # a meeting in an instrument that either has traded again since counts a third


class Task(NamedTuple):
    bar: int
    instruments: NDArray[np.int32]
    depth: int  # recent decisions read for each account
    least: int  # rough score, in steps of the logarithm of a crowd


def seed_pairs(task: Task, market: Market) -> NDArray[np.int32]:
    """Rows of two accounts, a pattern and a rough score. For `AHEAD`, the first account leads."""
    return _seed_pairs(market, task.bar, task.instruments, task.depth, task.least)


@kernel()
def _seed_pairs(
    market: Market, bar: int, instruments: NDArray[np.int32], depth: int, least: int
) -> NDArray[np.int32]:
    pairs, count = np.empty((256, 4), np.int32), 0
    repeats = np.zeros(len(market.by_key.lengths), np.int64)
    for instrument in instruments:
        accounts, newest = _crowd(market, instrument, bar)
        if newest == 0 or len(accounts) < 2:
            continue
        crowd = int(CROWD_STEPS * np.log2(max(newest // 2, 1)))  # on one side
        largest = int(CROWD_STEPS * np.log2(LARGEST_PRODUCT)) - crowd
        recent, ends, rates, parts = _recent(
            market, accounts, instrument, bar, depth, largest, repeats
        )
        found = _collide(recent, ends, rates, parts, newest, crowd, least)
        if count + len(found) > len(pairs):
            pairs = np.concatenate((pairs, np.empty((count + len(found), 4), np.int32)))
        for first, second, pattern, score in found:
            if pattern == BEHIND:
                first, second, pattern = second, first, AHEAD
            pairs[count, 0], pairs[count, 1] = accounts[first], accounts[second]
            pairs[count, 2], pairs[count, 3] = pattern, score
            count += 1
    return pairs[:count]


@kernel()
def _crowd(market: Market, instrument: int, bar: int) -> tuple[NDArray[np.int64], int]:
    """Who traded it in this bar or just before, and how many, listed first, did so in this bar."""
    positions, first = market.positions, bar - LONGEST_LAG
    sales = between(listed(market.by_key, 2 * instrument), positions, first, bar)
    purchases = between(listed(market.by_key, 2 * instrument + 1), positions, first, bar)
    entries, count = np.empty(len(sales) + len(purchases), np.int64), 0
    for side in (sales, purchases):
        for record in side:
            if record["crowd"] <= _LARGEST:
                entries[count] = 2 * np.int64(record["other"]) + (positions[record["slot"]] < bar)
                count += 1
    entries = entries[:count][np.argsort(entries[:count])]
    accounts, count, newest = np.empty(count, np.int64), 0, 0
    for earlier in range(2):
        newest = count
        for index, entry in enumerate(entries):
            if entry & 1 == earlier and (index == 0 or entries[index - 1] >> 1 != entry >> 1):
                accounts[count] = entry >> 1
                count += 1
    return accounts[:count], newest


RECENT = np.dtype(
    [
        ("key", np.int32),
        ("offset", np.int32),
        ("bar", np.int32),
        ("crowd", np.int16),
        ("repeated", np.int16),
    ]
)


@kernel()
def _recent(
    market: Market,
    accounts: NDArray[np.int64],
    instrument: int,
    bar: int,
    depth: int,
    largest: int,
    repeats: NDArray[np.int64],
) -> tuple[Records, NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]:
    """Each account's latest whole bars, newest first, without the meeting that all of them have.

    Also the rarity of its share of decisions, and its part in that meeting: bit 2 * lag + side.
    """
    positions, (starts, lengths, stored) = market.positions, market.by_account
    total = 0
    for account in accounts:
        total += min(lengths[account], depth)
    recent, count = np.empty(total, RECENT), 0
    ends, rates = np.zeros(len(accounts) + 1, np.int64), np.zeros(len(accounts), np.int64)
    parts = np.zeros(len(accounts), np.int64)
    for index, account in enumerate(accounts):
        start = starts[account]
        stop = start + lengths[account]
        if positions[stored[stop - 1]["slot"]] > bar:
            stop = start + first_from(stored[start:stop], positions, bar + 1)
        first = max(stop - depth, start)
        while start < first < stop and stored[first]["slot"] == stored[first - 1]["slot"]:
            first += 1
        for place in range(stop - 1, first - 1, -1):
            record = stored[place]
            lag = bar - positions[record["slot"]]
            if record["other"] >> 1 == instrument and lag <= LONGEST_LAG:
                parts[index] |= 1 << 2 * lag + (record["other"] & 1)
            elif record["crowd"] <= largest and repeats[record["other"]] < 2 * _REPEATED:
                entry = recent[count]
                entry["key"], entry["offset"] = record["other"], record["offset"]
                entry["bar"], entry["crowd"] = positions[record["slot"]], record["crowd"]
                entry["repeated"] = repeats[record["other"]]
                repeats[record["other"]] += 1
                count += 1
        for place in range(ends[index], count):
            repeats[recent[place]["key"]] = 0
        ends[index + 1] = count
        rates[index] = CROWD_STEPS * np.log2(market.decisions / lengths[account])
    return recent[:count], ends, rates, parts


@kernel(inline="always")
def _bucket(key: int, cell: int, mask: int) -> int:
    return ((np.int64(key >> 1) * 65_537 + cell) * 0x2545F4914F6CDD1D >> 32) & mask  # type: ignore[return-value]


@kernel()
def _fits(first: int, second: int, pattern: int) -> bool:
    """Whether two parts in a meeting suit the pattern. The first account traded in its last bar."""
    sides = first & 3
    if pattern == OPPOSITE:
        return (sides >> 1 | sides << 1) & second & 3 != 0
    if pattern == AHEAD:
        return sides & second != 0
    return sides * (0b0101 if pattern == TOGETHER else 0b01010101) & second != 0


@kernel()
def _collide(
    recent: Records,
    ends: NDArray[np.int64],
    rates: NDArray[np.int64],
    parts: NDArray[np.int64],
    newest: int,
    crowd: int,
    least: int,
) -> list[tuple[int, int, int, int]]:
    """Pairs of places in the crowd. Only the `newest` enter the table, so each pair has one."""
    mask = 255
    while mask < 4 * ends[newest]:
        mask = 2 * mask + 1
    # Open addressing by instrument and stretch of bars, with a chain of the decisions there.
    labels, heads = np.full(mask + 1, -1), np.full(mask + 1, -1)
    chain = np.empty(ends[newest], np.int64)
    owners, buckets = np.empty(ends[newest], np.int64), np.empty(ends[newest], np.int64)
    for owner in range(newest):
        for place in range(ends[owner], ends[owner + 1]):
            key, cell = recent[place]["key"], recent[place]["bar"] >> _SPAN
            bucket, label = _bucket(key, cell, mask), np.int64(key >> 1) << 16 | cell
            while labels[bucket] >= 0 and labels[bucket] != label:
                bucket = (bucket + 1) & mask
            labels[bucket], owners[place], buckets[place] = label, owner, bucket
    scores, meetings = np.zeros((newest, 4), np.int64), np.zeros((newest, 4), np.int64)
    touched, met = np.empty(newest, np.int64), np.full(newest, -1)
    found = [(0, 0, 0, 0) for _ in range(0)]
    for second in range(len(rates)):
        count = 0
        for place in range(ends[second], ends[second + 1]):
            own = recent[place]
            first_cell = max(own["bar"] - LONGEST_LAG, 0) >> _SPAN
            for cell in range(first_cell, (own["bar"] + LONGEST_LAG >> _SPAN) + 1):
                bucket = _bucket(own["key"], cell, mask)
                label = np.int64(own["key"] >> 1) << 16 | cell
                while labels[bucket] >= 0 and labels[bucket] != label:
                    bucket = (bucket + 1) & mask
                link = heads[bucket]
                while link >= 0:
                    other, first, link = recent[link], owners[link], chain[link]
                    lag = own["bar"] - other["bar"]
                    alike = own["key"] == other["key"]
                    if abs(lag) > (LONGEST_LAG if alike else 0):
                        continue
                    if met[first] != second:
                        met[first], touched[count] = second, first
                        count += 1
                    score = min(rates[first], rates[second]) - max(own["crowd"], other["crowd"])
                    score = max(score - 2 * CROWD_STEPS, 0)
                    if own["repeated"] or other["repeated"]:
                        score //= _REPEATED
                    later = lag if lag else np.int64(own["offset"]) - other["offset"]
                    if not alike:
                        scores[first, OPPOSITE] += score
                        meetings[first, OPPOSITE] += 1
                    if alike and abs(lag) <= 1:
                        scores[first, TOGETHER] += score
                        meetings[first, TOGETHER] += 1
                    if alike and later:
                        scores[first, AHEAD if later > 0 else BEHIND] += score
                        meetings[first, AHEAD if later > 0 else BEHIND] += 1
        for first in touched[:count]:
            tries = min(ends[first + 1] - ends[first], ends[second + 1] - ends[second])
            for pattern in range(4):
                wins, score = meetings[first, pattern], scores[first, pattern]
                score += max(min(rates[first], rates[second]) - crowd - 2 * CROWD_STEPS, 0)
                if wins and score >= least and _fits(parts[first], parts[second], pattern):
                    # Charge for the decisions that did not meet.
                    score -= int(CROWD_STEPS * wins * np.log2(max(tries / (4 * wins), 1)))
                    if score >= least:
                        found.append((first, second, pattern, score))
                scores[first, pattern] = meetings[first, pattern] = 0
        if second < newest:
            for place in range(ends[second], ends[second + 1]):
                chain[place], heads[buckets[place]] = heads[buckets[place]], place
    return found
