"""What the daemon needs from a live source."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from ringwatch.feeds.steps import Partition, PartitionOffset, Step


@dataclass(frozen=True)
class FeedDelay:
    bars: int = 0  # that wait in Kafka
    seconds: float = 0  # for which the first of them has been seen there
    late: int = 0  # values that came late during the last few bars
    recent: int = 0  # all that came


@dataclass(frozen=True)
class SourceStatus:
    reachable: bool = True
    problem: str = ""  # why it is not
    idle: bool = False  # read to a freshly confirmed end, with every bar closed
    lag: Mapping[str, int] = field(default_factory=dict)  # records not yet applied
    delays: Mapping[str, FeedDelay] = field(default_factory=dict)


class Source(Protocol):
    def poll(self) -> list[Step]:
        """The next steps, after a wait of well under a second. An outage gives none.

        The engine may commit at any BarClosed and at the end of the list, so a Progress that
        covers every earlier record stands before each. UserError means that going on would lose
        data.
        """

    def committed(self, offsets: Mapping[Partition, PartitionOffset]) -> None:
        """The state folder holds everything before these offsets. Any thread may call it."""

    def status(self) -> SourceStatus:
        """Safe to call from any thread."""

    def close(self) -> None: ...
