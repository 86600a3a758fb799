"""Decoded records, waiting for their turn."""

from collections.abc import Sequence
from dataclasses import dataclass

from ringwatch.feeds.holdings.batch import HoldingsBatch
from ringwatch.feeds.returns.batch import ReturnBatch

# Offset, key and value. A plain tuple, which the garbage collector stops tracking.
Record = tuple[int, bytes | None, bytes | None]


@dataclass(slots=True)
class Parcel:
    """One message, or a run of good messages that each hold one item of the same bar."""

    records: Sequence[Record]
    batch: ReturnBatch | HoldingsBatch | None = None  # what can be used
    time: int = 0  # the newest in the batch
    flaw: str = ""  # why the message, or a part of it, cannot be used
    closes: str = ""  # a tombstone's account; it has no batch until its time is known
    early: bool = False  # its bar has yet to begin, by the wall clock
    seen: float = 0  # when it was first known to be in Kafka

    @property
    def size(self) -> int:
        if isinstance(self.batch, ReturnBatch):
            return len(self.batch.values)
        return len(self.batch.updates) if self.batch else 0
