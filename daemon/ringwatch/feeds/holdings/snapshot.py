"""The portfolios as one run sees them."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ringwatch.feeds.snapshot import LeftOut, RegularSnapshot
from ringwatch.feeds.trades.snapshot import TradesSnapshot


@dataclass(frozen=True)
class HoldingsSnapshot(RegularSnapshot):
    """Open, fresh portfolios as the rows of a CSR matrix, with columns ascending in each row."""

    instruments: Sequence[str]  # sorted; each is held by someone
    indptr: NDArray[np.int64]
    indices: NDArray[np.int32]
    weights: NDArray[np.float64]  # as sent: in any unit, negative for shorts, never zero
    left_out: Mapping[str, LeftOut]  # stale, absent and closed accounts, which have no row
    overdue: Set[str] = frozenset()  # stale ones that may only be filing late
    # What changes in positions show. Quantities are in the unit of the weights, with no prices.
    inferred_trades: TradesSnapshot | None = None

    def silent(self, account: str, recovering: bool) -> bool:
        why = self.left_out.get(account)
        late = why is LeftOut.STALE and (recovering or account in self.overdue)
        return late or why is LeftOut.ABSENT  # a ring may sit in cash between its raids

    def left_out_because(self, account: str) -> LeftOut | None:
        return self.left_out.get(account)
