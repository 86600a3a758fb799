"""Counts the accounts that are keeping to their own habit of reporting."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

RECENT_BARS = 50  # enough to see a monthly account come back twice


def count_reporting(bars: Sequence[NDArray[np.integer]], size: int) -> int:
    """Given each bar's account codes, which are below `size`, with the newest bar last.

    An account may miss as many bars in a row as it has twice before, and one more. So a weekly
    account is not missed on a Tuesday, nor anyone on a holiday or while a vendor is a bar behind.
    """
    reporting = np.zeros(size, bool)
    for codes in bars[-2:]:
        reporting[codes] = True
    if reporting.all():
        return size
    codes = np.concatenate(bars)
    places = np.flatnonzero(~reporting.take(codes))
    places = places[np.argsort(codes[places], kind="stable")]
    numbers = np.cumsum([len(each) for each in bars]).searchsorted(places, "right")
    # After each report of those who are now absent: the bars that it then missed.
    codes = codes[places]
    is_last = np.diff(codes, append=-1) != 0
    missed = np.where(is_last, len(bars), np.roll(numbers, -1)) - numbers - 1
    missing = np.zeros(size, np.int64)
    missing[codes[is_last]] = missed[is_last]
    as_long = np.bincount(codes[~is_last & (missed + 1 >= missing[codes])], minlength=size)
    return int(np.count_nonzero(reporting | (as_long >= 2)))
