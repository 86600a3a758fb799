"""Checked trades, as a source hands them to the feed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True)
class TradeBatch:
    """Trades inside one bar, in arrival order: a later one for an account and id wins."""

    bar: int
    accounts: Sequence[str]  # distinct; batches that share this object skip its look-up
    codes: NDArray[np.integer]  # each trade's index into accounts
    times: NDArray[np.int64]
    instruments: Sequence[str]  # distinct, and shared in the same way
    instrument_codes: NDArray[np.integer]
    quantities: NDArray[np.float64]  # negative for a sale; zero cancels the trade with that id
    prices: NDArray[np.float64]  # NaN where none was given
    ids: Sequence[str | None] | None = None  # None if no trade has one
