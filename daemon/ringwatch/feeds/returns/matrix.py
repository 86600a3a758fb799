"""Lays bars of returns out as a matrix, which is mostly the last one moved up a row."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

# The codes that have a return in a bar, and those returns. A correction makes a new pair.
BarReturns = tuple[NDArray[np.int32], NDArray[np.float32]]
Matrix = NDArray[np.float32]


class MatrixBuilder:
    """Any thread may call it."""

    def __init__(self) -> None:
        self._last: tuple[NDArray[np.intp], Sequence[BarReturns], Matrix] | None = None

    def build(self, codes: NDArray[np.intp], bars: Sequence[BarReturns]) -> Matrix:
        """A row for each bar and a column for each code, with NaN for a missing return."""
        last = self._last
        if last and np.array_equal(last[0], codes):
            earlier = {id(bar): row for row, bar in enumerate(last[1])}
            rows = [earlier.get(id(bar), -1) for bar in bars]
            values = last[2].take(rows, axis=0, mode="clip")
        else:
            rows, values = [-1] * len(bars), np.empty((len(bars), len(codes)), np.float32)
        column = np.zeros(codes.max() + 1, np.intp)
        column[codes] = np.arange(len(codes))
        for place, row in enumerate(rows):
            if row < 0:
                values[place] = np.nan
                values[place, column.take(bars[place][0])] = bars[place][1]
        self._last = codes, bars, values
        return values
