"""What sources hand to the engine. Every value in these has already been checked."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Partition = tuple[str, int]  # a topic and a number


class Batch(ABC):
    """One feed's items inside one bar, in arrival order."""

    __slots__ = ()
    feed: ClassVar[str]
    bar: int
    accounts: Sequence[str]  # batches that share this object skip its look-up
    codes: NDArray[np.integer]  # each item's index into accounts
    times: NDArray[np.int64]

    @property
    def size(self) -> int:
        return len(self.times)

    @abstractmethod
    def keep(self, items: NDArray[np.bool_]) -> Self: ...

    @classmethod
    def join(cls, batches: Sequence[Self]) -> Sequence[Self]:
        """The same items in fewer batches, given that they share a bar and `accounts`."""
        return batches


@dataclass(frozen=True, slots=True)
class BarClosed:
    """The feed has delivered what it has for this bar, and nothing from a later one.

    Every other feed has passed that bar, is idle, or closes it in the very next step.
    """

    feed: str
    bar: int


@dataclass(frozen=True, slots=True)
class Rejected:
    """A record that could not be used, in whole or in part."""

    feed: str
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
    # Between `offset` and this, the records of bars up to the feed's newest are applied too.
    horizon: int = 0


@dataclass(frozen=True, slots=True)
class Progress:
    """Follows the batches and rejects that it covers, so it is committed together with them."""

    offsets: Mapping[Partition, PartitionOffset]
    memory: Mapping[str, str] = field(default_factory=dict)  # for the source's next start
    cut: bytes | None = None  # of the closes that come next, to be recorded in Kafka


Step = Batch | BarClosed | Rejected | Progress
