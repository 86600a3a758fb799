"""A list of decisions for each owner, in order of time, all in one array.

Adding or removing a bar touches only the lists of that bar's owners.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ringwatch_algorithms.compiled import kernel
from ringwatch_algorithms.cotrading.decisions import DECISION, Records
from ringwatch_algorithms.cotrading.loops import inlined

Positions = NDArray[np.int32]  # by slot, its bar's place in the window


class Lists(NamedTuple):
    starts: NDArray[np.int64]
    lengths: NDArray[np.int64]
    records: Records


class GrowingLists:
    def __init__(self) -> None:
        self.lists = Lists(np.zeros(0, np.int64), np.zeros(0, np.int64), np.empty(0, DECISION))
        self._limits = np.zeros(0, np.int64)  # where each list's room ends
        self._used = 0

    def reserve(self, owners: int) -> None:
        if owners > len(self._limits):
            more = (0, owners + owners // 8 - len(self._limits))
            starts, lengths, records = self.lists
            self.lists = Lists(np.pad(starts, more), np.pad(lengths, more), records)
            self._limits = np.pad(self._limits, more)

    def insert(self, owners: NDArray[np.int32], records: Records, positions: Positions) -> None:
        """Add one bar's records, whose owners ascend."""
        needed = _room_needed(self.lists, self._limits, owners)
        if self._used + needed > len(self.lists.records):
            self._used = _compact(self.lists, self._limits, np.argsort(self.lists.starts))
            wanted = self._used + _room_needed(self.lists, self._limits, owners)
            if wanted + wanted // 16 > len(self.lists.records):
                # In place, since a copy would double the memory. No view of it outlives a call.
                self.lists.records.resize(wanted + wanted // 8, refcheck=False)
        self._used = _insert(self.lists, self._limits, self._used, owners, records, positions)

    def remove(self, owners: NDArray[np.int32], bar: int, positions: Positions) -> None:
        _remove(self.lists, owners, bar, positions)


@kernel(inline="always")  # since uncounted kernels call it, and it returns an array
def listed(lists: Lists, owner: int) -> Records:
    return lists.records[lists.starts[owner] : lists.starts[owner] + lists.lengths[owner]]


@inlined
def first_from(records: Records, positions: Positions, bar: int) -> int:
    """The index of the first record in that bar or later."""
    return first_near(records, positions, bar, len(records) * bar // len(positions))


@inlined
def first_near(records: Records, positions: Positions, bar: int, guess: int) -> int:
    """The same, searched outwards from a guess, since a bisection would miss the cache more."""
    low = high = min(max(guess, 0), len(records))
    reach = 2
    while low > 0 and positions[records[low - 1]["slot"]] >= bar:
        low, high, reach = max(low - reach, 0), low - 1, 2 * reach
    while high < len(records) and positions[records[high]["slot"]] < bar:
        low, high, reach = high + 1, min(high + reach, len(records)), 2 * reach
    while low < high:
        middle = (low + high) >> 1
        before = positions[records[middle]["slot"]] < bar
        low, high = (middle + 1 if before else low), (high if before else middle)
    return low


@kernel(inline="always")
def between(records: Records, positions: Positions, first: int, last: int) -> Records:
    start = first_from(records, positions, first)
    return records[start : first_near(records, positions, last + 1, start)]


@kernel()
def _room_for(length: int) -> int:
    return length + length // 4 + 2


@kernel()
def _run_end(owners: NDArray[np.int32], start: int) -> int:
    stop = start + 1
    while stop < len(owners) and owners[stop] == owners[start]:
        stop += 1
    return stop


@kernel()
def _room_needed(lists: Lists, limits: NDArray[np.int64], owners: NDArray[np.int32]) -> int:
    needed = start = 0
    while start < len(owners):
        owner, stop = owners[start], _run_end(owners, start)
        length = lists.lengths[owner] + stop - start
        if lists.starts[owner] + length > limits[owner]:
            needed += _room_for(length)
        start = stop
    return needed


@kernel()
def _compact(lists: Lists, limits: NDArray[np.int64], order: NDArray[np.int64]) -> int:
    """Close the gaps. A list may get back the room that its expired records left before it."""
    starts, lengths, records = lists
    used = 0
    for owner in order:
        if lengths[owner] == 0:
            starts[owner] = limits[owner] = 0
            continue
        for row in range(lengths[owner]):
            records[used + row] = records[starts[owner] + row]
        starts[owner] = used
        used = limits[owner] = min(limits[owner], used + _room_for(lengths[owner]))
    return used


@kernel()
def _insert(
    lists: Lists,
    limits: NDArray[np.int64],
    used: int,
    owners: NDArray[np.int32],
    new: Records,
    positions: Positions,
) -> int:
    starts, lengths, records = lists
    start = 0
    while start < len(owners):
        owner, stop = owners[start], _run_end(owners, start)
        count, length = stop - start, lengths[owner]
        if starts[owner] + length + count > limits[owner]:
            for row in range(length):
                records[used + row] = records[starts[owner] + row]
            starts[owner] = used
            used = limits[owner] = used + _room_for(length + count)
        end, bar = starts[owner] + length, positions[new[start]["slot"]]
        while end > starts[owner] and positions[records[end - 1]["slot"]] > bar:
            end -= 1
            records[end + count] = records[end]
        for row in range(count):
            records[end + row] = new[start + row]
        lengths[owner] += count
        start = stop
    return used


@kernel()
def _remove(lists: Lists, owners: NDArray[np.int32], bar: int, positions: Positions) -> None:
    for owner in owners:
        own = listed(lists, owner)
        start, stop = first_from(own, positions, bar), first_from(own, positions, bar + 1)
        if start == 0:
            lists.starts[owner] += stop
        else:
            for row in range(stop, len(own)):
                own[row - stop + start] = own[row]
        lists.lengths[owner] -= stop - start
