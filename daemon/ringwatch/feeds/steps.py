"""What sources hand to the engine. Every value in these has already been checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ringwatch.feeds.holdings.batch import HoldingsBatch
from ringwatch.feeds.returns.batch import ReturnBatch

# Each feed keeps its own event time, and has the detector of the same name.
Feed = Literal["returns", "holdings"]
FEEDS: tuple[Feed, ...] = ("returns", "holdings")


@dataclass(frozen=True, slots=True)
class BarClosed:
    """The feed has delivered what it has for this bar, and nothing from a later one."""

    feed: Feed
    bar: int


@dataclass(frozen=True, slots=True)
class Rejected:
    """A record that could not be used, in whole or in part."""

    feed: Feed
    topic: str
    partition: int
    offset: int
    reason: str
    key: bytes | None
    value: bytes | None


class PartitionOffset(NamedTuple):
    """How far a partition has been applied."""

    offset: int  # the next one to read
    topic_id: str  # tells a recreated topic from the one that was read
    bar: int | None  # the partition's event time
    time: int | None
    # These tell a restart whether the newest bar is complete.
    filled: int = 0  # values so far in the feed's newest bar
    usual: int = 0  # values in the bar before it


@dataclass(frozen=True, slots=True)
class Progress:
    """Follows the batches and rejects that it covers, so it is committed together with them."""

    positions: Mapping[tuple[str, int], PartitionOffset]  # by topic and partition


Step = ReturnBatch | HoldingsBatch | BarClosed | Rejected | Progress
