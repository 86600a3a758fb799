"""Checked trades, as a source hands them to the feed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from ringwatch.feeds.steps import Batch


@dataclass(slots=True)
class TradeBatch(Batch):
    """A later trade for an account and id wins."""

    feed: ClassVar[str] = "trades"
    bar: int
    accounts: Sequence[str]
    codes: NDArray[np.integer]
    times: NDArray[np.int64]
    instruments: Sequence[str]  # shared between batches, like accounts
    instrument_codes: NDArray[np.integer]
    quantities: NDArray[np.float64]  # negative for a sale; zero cancels the trade with that id
    prices: NDArray[np.float64]  # NaN where none was given
    ids: Sequence[str | None] | None = None  # None if no trade has one

    def keep(self, items: NDArray[np.bool_]) -> Self:
        columns = "codes", "times", "instrument_codes", "quantities", "prices"
        ids = None if self.ids is None else list(compress(self.ids, items))
        return replace(self, ids=ids, **{name: getattr(self, name)[items] for name in columns})
