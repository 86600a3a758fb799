"""The window of trades as one run sees it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ringwatch.feeds.id_index import NEVER, Ids
from ringwatch.feeds.snapshot import LeftOut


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

    @cached_property
    def last_bars(self) -> NDArray[np.int64]:
        """By code, the newest bar in which each account traded, or NEVER."""
        last = np.full(len(self.accounts.names), NEVER)
        for bar, trades in self.bars.items():
            last[trades.accounts] = bar
        return last

    @property
    def size(self) -> int:
        return int(np.count_nonzero(self.last_bars != NEVER))

    def last_bar(self, account: str) -> int | None:
        code = self.accounts.codes.get(account)
        last = NEVER if code is None else int(self.last_bars[code])
        return None if last == NEVER else last

    def silent(self, account: str, recovering: bool) -> bool:
        return False  # not trading is normal

    def left_out_because(self, account: str) -> LeftOut | None:
        return None
