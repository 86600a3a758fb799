"""The returns window as one run sees it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ringwatch.feeds.snapshot import RegularSnapshot

_SILENT_AFTER_BARS = 5


@dataclass(frozen=True)
class ReturnsSnapshot(RegularSnapshot):
    """Each account has a value somewhere in the window."""

    bars: NDArray[np.int64]  # ascending; only bars with data, so a weekend is no gap
    values: NDArray[np.float32]  # bars x accounts, NaN where missing

    def silent(self, account: str, recovering: bool) -> bool:
        last = self.last_bar(account)
        return last is not None and last < int(self.bars[-_SILENT_AFTER_BARS:][0])
