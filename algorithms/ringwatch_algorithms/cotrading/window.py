"""A window of bars, indexed by account and by instrument.

It holds nothing that depends on another bar, so it is the same however its bars arrived.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ringwatch_algorithms.compiled import kernel
from ringwatch_algorithms.cotrading.decisions import (
    CLASS_OF_CROWD,
    CROWD_CLASSES,
    KINDS,
    Trades,
    decisions_of,
)
from ringwatch_algorithms.cotrading.lists import GrowingLists, Lists, Positions, between, listed

MOST_BARS = 65_536


class Market(NamedTuple):
    """The window as the kernels read it, until its next change. Bars count from zero."""

    by_account: Lists
    by_key: Lists
    positions: Positions
    times: NDArray[np.int64]  # by bar, in epoch milliseconds
    kinds_before: NDArray[np.int64]  # (bars + 1, KINDS): decisions in earlier bars
    class_shares: NDArray[np.float64]  # of decisions, by the class of their crowd
    activity_shares: NDArray[np.float64]  # of decisions, by the activity class of their account
    activity_counts: NDArray[np.int64]  # accounts in each such class, of those in `accounts`
    equal_size_rates: NDArray[np.float64]  # (bars, 2)
    decisions: int
    accounts: int  # those with two decisions or more, since one proves nothing
    quiet: int  # the most decisions of a quiet account: half the mean
    quiet_accounts: int


class _Bar(NamedTuple):
    slot: int
    keys: NDArray[np.int32]  # distinct
    kinds: NDArray[np.int64]
    classes: NDArray[np.int64]
    equal_size_rates: tuple[float, float]


class TradeWindow:
    """Putting or dropping a bar costs in proportion to its trades. Not safe across threads."""

    def __init__(self) -> None:
        self._by_account, self._by_key = GrowingLists(), GrowingLists()
        self._bars: dict[int, _Bar] = {}
        self._free_slots: list[int] = []
        self._market: Market | None = None

    def put(self, time: int, trades: Trades) -> None:
        """Add the bar that starts at `time`, or replace it."""
        self.drop(time)
        keys, records, rates = decisions_of(trades)
        if not len(keys):
            return
        if len(self._bars) == MOST_BARS:
            raise ValueError(f"a window holds at most {MOST_BARS:,} bars")
        slot = self._free_slots.pop() if self._free_slots else len(self._bars)
        records["slot"], self._market = slot, None
        kinds = np.bincount(records["kind"], minlength=KINDS)
        classes = np.bincount(CLASS_OF_CROWD[records["crowd"]], minlength=CROWD_CLASSES)
        self._bars[time] = _Bar(slot, _distinct(keys), kinds, classes, rates)
        positions = self._positions()
        self._by_key.reserve(int(keys[-1]) + 2)
        self._by_key.insert(keys, records, positions)
        accounts = records["other"].copy()
        order = np.argsort(accounts)
        records["other"] = keys
        self._by_account.reserve(int(accounts.max()) + 1)
        self._by_account.insert(accounts[order], records.take(order), positions)

    def drop(self, time: int) -> None:
        if (bar := self._bars.get(time)) is None:
            return
        positions, self._market = self._positions(), None
        place = int(positions[bar.slot])
        accounts = _accounts_in(self._by_key.lists, bar.keys, positions, place, bar.kinds.sum())
        self._by_account.remove(_distinct(np.sort(accounts)), place, positions)
        self._by_key.remove(bar.keys, place, positions)
        self._free_slots.append(self._bars.pop(time).slot)

    def keys_in(self, time: int) -> NDArray[np.int32]:
        return self._bars[time].keys

    def market(self) -> Market:
        """The same object until the window changes, after which it must not be read."""
        self._market = self._market or self._describe()
        return self._market

    def _describe(self) -> Market:
        times = sorted(self._bars)
        bars = [self._bars[time] for time in times]
        kinds = np.cumsum([np.zeros(KINDS, np.int64), *(bar.kinds for bar in bars)], axis=0)
        decisions = int(kinds[-1].sum())
        classes = sum((bar.classes for bar in bars), np.zeros(CROWD_CLASSES))
        counts = self._by_account.lists.lengths
        by_activity = np.bincount(np.frexp(counts)[1], counts, minlength=64)
        quiet = decisions // max(2 * int(np.count_nonzero(counts)), 1)
        return Market(
            self._by_account.lists,
            self._by_key.lists,
            self._positions(),
            np.array(times, np.int64),
            kinds,
            classes / max(decisions, 1),
            by_activity / max(decisions, 1),
            np.bincount(np.frexp(counts[counts > 1])[1], minlength=64),
            np.array([bar.equal_size_rates for bar in bars]).reshape(-1, 2),
            decisions,
            max(int(np.count_nonzero(counts > 1)), 2),
            quiet,
            int(np.count_nonzero((counts > 0) & (counts <= quiet))),
        )

    def _positions(self) -> Positions:
        positions = np.zeros(len(self._bars) + len(self._free_slots), np.int32)
        slots = [self._bars[time].slot for time in sorted(self._bars)]
        positions[slots] = np.arange(len(slots))
        return positions


def _distinct(ascending: NDArray[np.int32]) -> NDArray[np.int32]:
    return ascending.compress(np.append(True, ascending[1:] != ascending[:-1]))


@kernel()
def _accounts_in(
    by_key: Lists, keys: NDArray[np.int32], positions: Positions, bar: int, decisions: int
) -> NDArray[np.int32]:
    accounts, count = np.empty(decisions, np.int32), 0
    for key in keys:
        for record in between(listed(by_key, key), positions, bar, bar):
            accounts[count] = record["other"]
            count += 1
    return accounts
