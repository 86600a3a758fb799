"""Checked returns, as a source hands them to the feed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from ringwatch.feeds.steps import Batch


@dataclass(slots=True)
class ReturnBatch(Batch):
    """A later value for an account and time wins."""

    feed: ClassVar[str] = "returns"
    bar: int
    accounts: Sequence[str]
    codes: NDArray[np.integer]
    times: NDArray[np.int64]
    values: NDArray[np.floating]  # finite

    def keep(self, items: NDArray[np.bool_]) -> Self:
        codes, times, values = self.codes[items], self.times[items], self.values[items]
        return replace(self, codes=codes, times=times, values=values)

    @classmethod
    def join(cls, batches: Sequence[Self]) -> Sequence[Self]:
        columns = zip(*((b.codes, b.times, b.values) for b in batches), strict=True)
        return [cls(batches[0].bar, batches[0].accounts, *map(np.concatenate, columns))]
