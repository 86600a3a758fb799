"""The portfolios as one run sees them."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ringwatch.feeds.snapshot import LeftOut
from ringwatch.feeds.trades.snapshot import TradesSnapshot


@dataclass(frozen=True)
class HoldingsSnapshot:
    """Open, fresh portfolios as the rows of a CSR matrix, with columns ascending in each row."""

    time: int  # the newest bar
    accounts: Sequence[str]  # sorted
    updated: NDArray[np.int64]  # the bar of each account's newest record
    instruments: Sequence[str]  # sorted; each is held by someone
    indptr: NDArray[np.int64]
    indices: NDArray[np.int32]
    weights: NDArray[np.float64]  # as sent: in any unit, negative for shorts, never zero
    left_out: Mapping[str, LeftOut]  # stale and closed accounts, which have no row
    overdue: Set[str] = frozenset()  # stale ones that may only be filing late
    # What changes in positions show. Quantities are in the unit of the weights, with no prices.
    inferred_trades: TradesSnapshot | None = None
