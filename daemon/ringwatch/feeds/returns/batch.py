"""Checked returns, as a source hands them to the feed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True)
class ReturnBatch:
    """Returns inside one bar, in arrival order: a later one for an account and time wins."""

    bar: int
    accounts: Sequence[str]  # distinct; batches that share this object skip its look-up
    codes: NDArray[np.integer]  # each value's index into accounts
    times: NDArray[np.int64]
    values: NDArray[np.floating]  # finite
