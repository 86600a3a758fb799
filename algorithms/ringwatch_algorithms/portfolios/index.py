"""An inverted index in which every two rows that overlap enough meet in some list.

Each entry has a mass, and two rows overlap enough when the entries they share carry `need` of it in
both. With each row's entries ordered rarest column first, the first shared column must then lie in
both rows' prefixes: the entries from which `need` can still be reached. So must the second, given
the first, and so on. A long list is therefore split by the next shared column for as long as that
saves work, which keeps a popular instrument from costing a comparison for each two of its holders.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ringwatch_algorithms.compiled import kernel
from ringwatch_algorithms.pool import Pool
from ringwatch_algorithms.portfolios.distance import SparseRows

# Sums of the same masses in another order differ by rounding, which must not lose a pair.
_LENIENCY = 1 - 1e-9
# How many postings can be made in the time that one comparison takes.
_POSTINGS_PER_COMPARISON = 4
# A column whose split would make more postings than this for each holder stays one list.
_MOST_GROWTH = 12
_DEEPEST_SPLIT = 8
# Rows with more entries than this still to come, on average, nearly always meet again.
_BROADEST_SPLIT = 48
_POSTINGS_PER_TASK = 100_000


class Lists(NamedTuple):
    """Lists of ascending rows, end to end."""

    indptr: NDArray[np.int64]
    rows: NDArray[np.int32]


class _Ordered(NamedTuple):
    """Rows with their columns renumbered and sorted, rarest first."""

    indptr: NDArray[np.int64]
    columns: NDArray[np.int32]
    mass: NDArray[np.float64]
    ahead: NDArray[np.float64]  # the mass of an entry and of those after it in its row
    need: float
    width: int


def build_index(
    rows: SparseRows, least_cosine: float, mass: NDArray[np.float64], need: float, pool: Pool
) -> Lists:
    """Index rows of unit length, for pairs that both reach a cosine and overlap enough."""
    rank = np.empty(rows.width, np.int32)
    holders = np.bincount(rows.indices, minlength=rows.width)
    rank[holders.argsort(kind="stable")] = np.arange(rows.width)
    shape = rows.height, rows.width
    order = csr_array((np.arange(len(mass)), rank[rows.indices], rows.indptr), shape)
    order.sort_indices()
    mass = mass[order.data]
    ahead = _sums_to_end(rows.indptr, mass)
    ordered = _Ordered(
        rows.indptr, order.indices.astype(np.int32), mass, ahead, need * _LENIENCY, rows.width
    )
    # By Cauchy-Schwarz, a cosine is at most the length of either row from their first shared entry.
    squares_ahead = _sums_to_end(rows.indptr, rows.data[order.data] ** 2)
    in_prefix = (ahead >= ordered.need) & (squares_ahead >= max(least_cosine, 0) ** 2 * _LENIENCY)
    starts, holder, entry = _postings(ordered, in_prefix)

    cuts = np.unique(
        np.append(starts.searchsorted(np.arange(0, starts[-1], _POSTINGS_PER_TASK)), rows.width)
    ).tolist()
    tasks = list(pairwise(cuts))
    parts = pool.map(_split_task, tasks, ordered, starts, holder, entry)
    sizes = np.concatenate([np.zeros(1, np.int64), *(part[0] for part in parts)])
    return Lists(sizes.cumsum(), np.concatenate([holder[:0], *(part[1] for part in parts)]))


@kernel()
def _sums_to_end(indptr: NDArray[np.int64], values: NDArray[np.float64]) -> NDArray[np.float64]:
    sums = np.empty(len(values))
    for row in range(len(indptr) - 1):
        total = 0.0
        for entry in range(indptr[row + 1] - 1, indptr[row] - 1, -1):
            total += values[entry]
            sums[entry] = total
    return sums


def _postings(
    ordered: _Ordered, in_prefix: NDArray[np.bool_]
) -> tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.int64]]:
    """Column by column: where its postings start, and the row and the entry of each."""
    entries = np.flatnonzero(in_prefix)
    indptr = entries.searchsorted(ordered.indptr)
    shape = len(indptr) - 1, ordered.width
    by_column = csr_array((entries, ordered.columns[entries], indptr), shape).tocsc()
    return by_column.indptr.astype(np.int64), by_column.indices.astype(np.int32), by_column.data


def _split_task(
    span: tuple[int, int],
    ordered: _Ordered,
    starts: NDArray[np.int64],
    holder: NDArray[np.int32],
    entry: NDArray[np.int64],
) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    starts = starts[span[0] : span[1] + 1]
    room = _MOST_GROWTH * (starts[-1] - starts[0])
    sizes, listed = np.empty(room // 2, np.int64), np.empty(room, np.int32)
    lists, used = _split_columns(ordered, starts, holder, entry, sizes, listed)
    return sizes[:lists].copy(), listed[:used].copy()


@kernel()
def _split_columns(
    ordered: _Ordered,
    starts: NDArray[np.int64],
    holder: NDArray[np.int32],
    first_entry: NDArray[np.int64],
    sizes: NDArray[np.int64],
    listed: NDArray[np.int32],
) -> tuple[int, int]:
    """Split each column's postings depth first. Returns how much of `sizes` and `listed` it filled.

    A posting is a row, its last entry on the path of shared columns, and that path's mass. A list
    waiting to be split is a span of a stack of postings.
    """
    indptr, columns, mass, ahead, need, width = ordered
    longest = 0
    for column in range(len(starts) - 1):
        longest = max(longest, starts[column + 1] - starts[column])
    capacity = 4 * _MOST_GROWTH * longest
    row_of, entry_of = np.empty(capacity, np.int32), np.empty(capacity, np.int64)
    mass_of = np.empty(capacity)
    waiting = np.empty((capacity // 2 + 1, 3), np.int64)
    # The extra column stands for rows whose path is enough: they need share nothing more.
    count, cursor = np.zeros(width + 1, np.int64), np.empty(width + 1, np.int64)
    touched = np.empty(width + 1, np.int64)
    lists = used = 0

    for column in range(len(starts) - 1):
        holders = starts[column + 1] - starts[column]
        if holders < 2:
            continue
        for posting in range(holders):
            row_of[posting] = holder[starts[column] + posting]
            entry_of[posting] = first_entry[starts[column] + posting]
            mass_of[posting] = mass[entry_of[posting]]
        waiting[0, 0], waiting[0, 1], waiting[0, 2] = 0, holders, 1
        pending, lists_before, used_before = 1, lists, used

        while pending:
            pending -= 1
            start, stop, depth = waiting[pending, 0], waiting[pending, 1], waiting[pending, 2]
            kinds = kept = pairs_after = 0
            entries_left = 0
            for posting in range(start, stop):
                entries_left += indptr[row_of[posting] + 1] - entry_of[posting]
            worth_trying = depth < _DEEPEST_SPLIT and entries_left <= _BROADEST_SPLIT * (
                stop - start
            )
            if worth_trying:
                for posting in range(start, stop):
                    end = indptr[row_of[posting] + 1]
                    for entry in range(entry_of[posting] + 1, end + 1):
                        if mass_of[posting] + (ahead[entry] if entry < end else 0) < need:
                            break
                        child = columns[entry] if entry < end else width
                        if count[child] == 0:
                            touched[kinds] = child
                            kinds += 1
                        pairs_after += count[child]
                        kept += (count[child] > 0) + (count[child] == 1)  # a list of one is dropped
                        count[child] += 1
            saved = (stop - start) * (stop - start - 1) // 2 - pairs_after
            split = (
                worth_trying and saved * _POSTINGS_PER_COMPARISON > kept and stop + kept <= capacity
            )

            top = stop
            for kind in range(kinds):
                child = touched[kind]
                cursor[child] = -1
                if split and count[child] > 1:
                    cursor[child] = top
                    waiting[pending, 0], waiting[pending, 1] = top, top + count[child]
                    waiting[pending, 2] = depth + 1 if child < width else _DEEPEST_SPLIT
                    top += count[child]
                    pending += 1
                count[child] = 0

            if top > stop:
                for posting in range(start, stop):
                    end = indptr[row_of[posting] + 1]
                    for entry in range(entry_of[posting] + 1, end + 1):
                        if mass_of[posting] + (ahead[entry] if entry < end else 0) < need:
                            break
                        child = columns[entry] if entry < end else width
                        at = cursor[child]
                        if at >= 0:
                            row_of[at], entry_of[at] = row_of[posting], entry
                            mass_of[at] = mass_of[posting] + (mass[entry] if entry < end else 0)
                            cursor[child] += 1
            elif not split:
                if used - used_before + stop - start > _MOST_GROWTH * holders:
                    lists, used, start, stop, pending = lists_before, used_before, 0, holders, 0
                sizes[lists] = stop - start
                lists += 1
                for posting in range(start, stop):
                    listed[used] = row_of[posting]
                    used += 1
    return lists, used
