"""Checked holdings, as a source hands them to the feed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ringwatch.feeds.steps import Batch


class HoldingsUpdate(NamedTuple):
    time: int
    account: str
    positions: Mapping[str, float]  # a weight of zero closes a position
    whole: bool  # True replaces the portfolio; False changes only the positions named


@dataclass
class HoldingsBatch(Batch):
    feed: ClassVar[str] = "holdings"
    bar: int
    updates: Sequence[HoldingsUpdate]

    def __post_init__(self) -> None:
        self.accounts = [update.account for update in self.updates]
        self.codes = np.arange(len(self.updates))
        self.times = np.array([update.time for update in self.updates], np.int64)

    def keep(self, items: NDArray[np.bool_]) -> Self:
        return type(self)(self.bar, list(compress(self.updates, items)))
