"""The window of trades as one run sees it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ringwatch.feeds.id_index import Ids


class BarTrades(NamedTuple):
    """One bar's trades, with corrections applied and repeats removed, in no particular order."""

    accounts: NDArray[np.int32]
    instruments: NDArray[np.int32]
    # Milliseconds from the bar's start, which a time zone can make negative. Trades that were
    # sent with only a date share one value.
    offsets: NDArray[np.int32]
    quantities: NDArray[np.float32]  # negative for a sale, and never zero
    prices: NDArray[np.float32]  # NaN where unknown


@dataclass(frozen=True)
class TradesSnapshot:
    time: int  # the newest bar
    accounts: Ids  # all feeds share these codes
    instruments: Ids
    # Ascending, and only bars with trades. A bar is the same object in every snapshot until its
    # trades change, so what is worked out from it can be cached.
    bars: Mapping[int, BarTrades]
