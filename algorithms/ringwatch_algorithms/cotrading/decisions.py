"""From one bar's trades to its decisions: one for each account, instrument and side.

Fills are added up, so that neither a split order nor a repeated record counts twice.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ringwatch_algorithms.compiled import kernel

SELL, BUY, ROUND_TRIP = 0, 1, 2
KINDS = 6  # those three, as reported and as inferred
SIZE_STEPS = 1500  # to a factor of e, so sizes within about 0.07% are equal
CROWD_STEPS = 4  # to a factor of two
# A factor of four each. The first goes up to 11, or a ring would seem to like crowds of its size.
CLASS_OF_CROWD = np.maximum(np.arange(128) - 6, 0) // (2 * CROWD_STEPS)
CROWD_CLASSES = 16

# A decision is listed twice, under its account and under its key, so it is kept to 16 bytes.
DECISION = np.dtype(
    [
        ("other", np.int32),  # the key under an account, and the account under a key
        ("offset", np.int32),  # of its first fill
        ("slot", np.uint16),  # names its bar
        ("size", np.uint16),  # the logarithm of its quantity
        ("price", np.uint8),  # a hash, good only for equality; zero if unknown
        ("kind", np.uint8),
        ("crowd", np.uint8),  # the logarithm of the number of decisions with its key in its bar
        ("size_rarity", np.uint8),  # minus the logarithm of its size's share of the bar
    ]
)
Records = NDArray[Any]


class Trades(NamedTuple):
    """One bar's trades, in any order."""

    accounts: NDArray[np.int32]
    instruments: NDArray[np.int32]
    offsets: NDArray[np.int32]  # milliseconds into the bar
    quantities: NDArray[np.float32]  # negative for a sale
    prices: NDArray[np.float32]  # NaN where unknown
    inferred: NDArray[np.bool_]


class Decisions(NamedTuple):
    keys: NDArray[np.int32]  # ascending; a key is 2 * instrument + side
    records: Records  # `other` is the account
    # The share of decisions whose size another account matched, on the same side and opposite.
    # On an exchange's own records, where every trade has its counterpart, the second is large.
    equal_size_rates: tuple[float, float]


def decisions_of(trades: Trades) -> Decisions:
    order = np.argsort((trades.instruments.astype(np.int64) << 32) | trades.accounts)
    keys, records = _add_up_fills(order, *trades)
    order = np.argsort((keys.astype(np.int64) << 16) | records["size"])
    keys, records = keys[order], records.take(order)
    same, opposite = _mark_crowds(keys, records)
    return Decisions(
        keys, records, ((same + 1) / (len(keys) + 1), (opposite + 1) / (len(keys) + 1))
    )


@kernel()
def _add_up_fills(
    order: NDArray[np.int64],
    accounts: NDArray[np.int32],
    instruments: NDArray[np.int32],
    offsets: NDArray[np.int32],
    quantities: NDArray[np.float32],
    prices: NDArray[np.float32],
    inferred: NDArray[np.bool_],
) -> tuple[NDArray[np.int32], Records]:
    keys, records = np.empty(len(order), np.int32), np.zeros(len(order), DECISION)
    quantity, money, first = np.zeros(2), np.zeros(2), np.zeros(2, np.int32)
    count = 0
    for place, row in enumerate(order):
        side, amount = int(quantities[row] > 0), abs(np.float64(quantities[row]))
        if quantity[side] == 0 or offsets[row] < first[side]:
            first[side] = offsets[row]
        quantity[side] += amount
        money[side] += amount * prices[row]
        if place + 1 < len(order):
            following = order[place + 1]
            if accounts[following] == accounts[row] and instruments[following] == instruments[row]:
                continue
        for side in range(2):
            if quantity[side] > 0:
                record = records[count]
                keys[count] = 2 * instruments[row] + side
                record["other"], record["offset"] = accounts[row], first[side]
                record["size"] = min(max(SIZE_STEPS * (np.log(quantity[side]) + 15), 0), 65535)
                if 0 < money[side] < np.inf:
                    record["price"] = 1 + round(50_000 * np.log(money[side] / quantity[side])) % 255
                kind = ROUND_TRIP if quantity[1 - side] > 0 else side
                record["kind"] = kind + 3 * inferred[row]
                count += 1
        quantity[0] = quantity[1] = money[0] = money[1] = 0
    return keys[:count], records[:count]


@kernel()
def _mark_crowds(keys: NDArray[np.int32], records: Records) -> tuple[int, int]:
    """Fill in `crowd` and `size_rarity`, and count the decisions whose size was matched."""
    in_bar, by_side = np.zeros(65536, np.int32), np.zeros((65536, 2), np.int32)
    account_sums = np.zeros((65536, 2), np.int64)  # tells a round trip from two accounts
    for record in records:
        in_bar[record["size"]] += 1
    same = opposite = start = 0
    while start < len(keys):
        stop, buyers = start, 0
        while stop < len(keys) and keys[stop] >> 1 == keys[start] >> 1:
            by_side[records[stop]["size"], keys[stop] & 1] += 1
            account_sums[records[stop]["size"], keys[stop] & 1] += records[stop]["other"]
            buyers += keys[stop] & 1
            stop += 1
        for row in range(start, stop):
            record, side = records[row], keys[row] & 1
            size = record["size"]
            alike, against = by_side[size, side], by_side[size, 1 - side]
            same += alike > 1
            opposite += against > (account_sums[size, 1 - side] == record["other"])
            record["crowd"] = CROWD_STEPS * np.log2(buyers if side else stop - start - buyers)
            share = (in_bar[size] - alike - against + 1) / (len(keys) - (stop - start) + 1)
            record["size_rarity"] = -CROWD_STEPS * np.log2(share)
        for row in range(start, stop):
            by_side[records[row]["size"], keys[row] & 1] = 0
            account_sums[records[row]["size"], keys[row] & 1] = 0
        start = stop
    return same, opposite
