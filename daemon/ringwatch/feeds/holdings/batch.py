"""Checked holdings, as a source hands them to the feed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple


class HoldingsUpdate(NamedTuple):
    time: int
    account: str
    positions: Mapping[str, float]  # a weight of zero closes a position
    whole: bool  # True replaces the portfolio; False changes only the positions named


@dataclass(frozen=True, slots=True)
class HoldingsBatch:
    """Holdings inside one bar, in arrival order."""

    bar: int
    updates: Sequence[HoldingsUpdate]
