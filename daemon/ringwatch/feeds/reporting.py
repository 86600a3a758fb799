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
    last = np.full(size, -1, np.int16)
    longest, second = np.zeros(size, np.int16), np.zeros(size, np.int16)
    for number, codes in enumerate(bars):
        before = last[codes]
        last[codes] = number
        if (back := (before >= 0) & (before < number - 1)).any():
            codes, missed = codes[back], number - 1 - before[back]
            second[codes] = np.maximum(second[codes], np.minimum(longest[codes], missed))
            longest[codes] = np.maximum(longest[codes], missed)
    return int(np.count_nonzero((last >= 0) & (len(bars) - 1 - last <= second + 1)))
