"""Days that are sent again under another stamp, as when a live feed takes over from history.

A plain date stands for the whole day. So once a bar has closed, a value with a time of day replaces
that day's dated one, and the other way round. Compounding the two would count the day twice.
"""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from ringwatch.bars import DAY, Bars, to_datetime
from ringwatch.feeds.returns.bar_values import BarValues, Entries


def restated(
    late: Entries, bar: int, window: Mapping[int, BarValues], calendar: Bars
) -> Iterator[Entries]:
    """Zeros for the stored values that these late ones replace."""
    if calendar.length < DAY or len(window) < 2:
        return
    stored, midnights = window[bar].settled(), _midnights(bar, calendar)
    kinds = np.isin(np.append(stored.offsets, late.offsets), midnights)
    if kinds.all() or not kinds.any():
        return
    # In a market that never closes, midnight is just the first of the day's instalments.
    before = max((other for other in window if other < bar), default=bar)
    instalments = []
    for each in {bar, before}:
        entries = window[each].settled()
        instalments.append(_rows_with_both(entries, _midnights(each, calendar)))
        if 2 * len(instalments[-1]) > len(np.unique(entries.rows)):
            return
    keys = _keys(stored, midnights)
    replaced = np.isin(keys ^ 1, _keys(late, midnights)) & (stored.values != 0)
    replaced &= ~np.isin(stored.rows, np.concatenate(instalments))
    if replaced.any():
        offsets = np.broadcast_to(stored.offsets, keys.shape)[replaced]
        yield Entries.of(stored.rows[replaced], offsets, np.zeros(len(offsets)))


def _midnights(bar: int, calendar: Bars) -> NDArray[np.int64]:
    dates = (
        to_datetime(day).replace(tzinfo=None) for day in range(bar, bar + calendar.length, DAY)
    )
    return np.array([calendar.place(date).time - bar for date in dates])


def _keys(entries: Entries, midnights: NDArray[np.int64]) -> NDArray[np.int64]:
    """A number for each value's account and day, whose last bit says if it is at midnight."""
    day = (midnights.searchsorted(entries.offsets, "right") - 1).clip(0)
    dated = entries.offsets == midnights[day]
    keys: NDArray[np.int64] = 2 * (entries.rows.astype(np.int64) * len(midnights) + day) + dated
    return keys


def _rows_with_both(entries: Entries, midnights: NDArray[np.int64]) -> NDArray[np.int32]:
    counting = entries.values != 0
    keys = _keys(entries, midnights)[counting]
    return np.unique(entries.rows[counting][np.isin(keys ^ 1, keys)])
