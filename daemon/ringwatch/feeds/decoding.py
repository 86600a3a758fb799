"""From one partition's records to batches, in order. No record can make a decoder raise."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from ringwatch.bars import DAY, Bars
from ringwatch.feeds.id_table import IdTable
from ringwatch.feeds.rules import Stamps
from ringwatch.feeds.steps import Batch

# Offset, key and value. A plain tuple, which the garbage collector stops tracking.
Record = tuple[int, bytes | None, bytes | None]
_CLOCK_SKEW = 300_000


@dataclass(slots=True)
class Decoded:
    """One message, or a run of good messages that each hold one item of the same bar."""

    records: Sequence[Record]
    batch: Batch | None = None  # what can be used
    flaw: str = ""  # why the message, or a part of it, cannot be used
    # A tombstone has no time of its own. This makes its batch from a bar and an instant.
    undated: Callable[[int, int], Batch] | None = None
    early: bool = False  # its bar has yet to begin, by the wall clock
    seen: float = 0  # when it was first known to be in Kafka

    @property
    def size(self) -> int:
        return self.batch.size if self.batch else 0

    @property
    def time(self) -> int:
        """The newest in the batch."""
        return newest(self.batch) if self.batch else 0


def newest(batch: Batch) -> int:
    return int(batch.times[batch.times.argmax()])  # several times faster than max() on a few


def oldest(batch: Batch) -> int:
    return int(batch.times[batch.times.argmin()])


class Decoder(ABC):
    """Gathers the messages that hold one item each into runs, so that a run is one batch."""

    def __init__(self, bars: Bars, max_accounts: int = 2**31) -> None:
        self._most_ids = 2 * max_accounts
        self._accounts, self._instruments = IdTable("account"), IdTable("instrument")
        self._tables_expire = 0
        self._stamps_at = lru_cache(1)(partial(Stamps, bars))  # one poll's partitions share times

    def decode(self, records: Sequence[Record], now: int) -> list[Decoded]:
        # Ids come and go. Starting afresh costs a look-up for each, so it is done seldom.
        if now >= self._tables_expire or len(self._accounts) > self._most_ids:
            self._accounts, self._instruments = IdTable("account"), IdTable("instrument")
            self._tables_expire = now + DAY
        results = self._decode_all(records, self._stamps_at(now))
        for decoded in results:
            decoded.early = decoded.batch is not None and decoded.batch.bar > now + _CLOCK_SKEW
        return results

    def _decode_all(self, records: Sequence[Record], stamps: Stamps) -> list[Decoded]:
        results: list[Decoded] = []
        run: list[Any] = []
        start = 0
        for index, record in enumerate(records):
            try:
                found = self._read(record, stamps)
            except ValueError as error:
                found = Decoded([record], flaw=str(error))
            except KeyError as error:
                found = Decoded([record], flaw=f"the field {error} is missing")
            if run and (isinstance(found, Decoded) or found[0] != run[0][0]):
                results.append(self._gather(records[start:index], run))
                run = []
            if isinstance(found, Decoded):
                results.append(found)
            else:
                start = start if run else index
                run.append(found)
        return [*results, self._gather(records[start:], run)] if run else results

    @abstractmethod
    def _read(self, record: Record, stamps: Stamps) -> Decoded | tuple[Any, ...]:
        """A finished result, or an item for a run: a tuple that starts with its bar."""

    @abstractmethod
    def _gather(self, records: Sequence[Record], run: list[Any]) -> Decoded: ...
