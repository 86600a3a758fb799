"""The returns window as one run sees it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class ReturnsSnapshot:
    time: int  # the newest bar
    accounts: Sequence[str]  # sorted; each has a value somewhere in the window
    updated: NDArray[np.int64]  # each account's newest bar with a value
    bars: NDArray[np.int64]  # ascending; only bars with data, so a weekend is no gap
    values: NDArray[np.float32]  # bars x accounts, NaN where missing
