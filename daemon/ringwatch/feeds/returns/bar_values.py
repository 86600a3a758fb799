"""The returns of one bar, kept by account and time so that any of them can be corrected."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from ringwatch.limits import MAX_RETURN


class Entries(NamedTuple):
    rows: NDArray[np.int32]
    offsets: NDArray[np.int32]  # milliseconds from the bar's start; just one if all are alike
    values: NDArray[np.float32]

    @classmethod
    def of(
        cls, rows: NDArray[np.int32], offsets: NDArray[np.integer], values: NDArray[np.floating]
    ) -> "Entries":
        alike = len(offsets) and offsets.min() == offsets.max()
        offsets = offsets[:1] if alike else offsets
        return cls(rows, offsets.astype(np.int32), values.astype(np.float32))

    def pack(self) -> bytes:
        return msgspec.msgpack.encode([column.tobytes() for column in self])

    @classmethod
    def unpack(cls, packed: bytes | memoryview) -> "Entries":
        rows, offsets, values = msgspec.msgpack.decode(packed, type=tuple[bytes, bytes, bytes])
        return cls(
            np.frombuffer(rows, np.int32),
            np.frombuffer(offsets, np.int32),
            np.frombuffer(values, np.float32),
        )


def settle(parts: Sequence[Entries]) -> Entries:
    """Sort by account and time, and keep the last entry for each."""
    rows = np.concatenate([part.rows for part in parts])
    offsets = np.concatenate([np.broadcast_to(part.offsets, part.rows.shape) for part in parts])
    values = np.concatenate([part.values for part in parts])
    keys = (rows.astype(np.int64) << 32) + offsets
    if not (keys[1:] > keys[:-1]).all():
        order = np.argsort(keys, kind="stable")
        order = order[np.append(np.diff(keys[order]) != 0, True)]
        rows, offsets, values = rows[order], offsets[order], values[order]
    return Entries.of(rows, offsets, values)


class BarValues:
    def __init__(self, stored: Sequence[Entries] = ()) -> None:
        self._parts = list(stored)
        self._settled_count = 0
        self._compounded: tuple[NDArray[np.int32], NDArray[np.float32]] | None = None
        self._unsaved: list[Entries] = []
        self._stored_count = sum(len(part.rows) for part in stored)

    def add(self, entries: Entries) -> None:
        self._parts.append(entries)
        self._unsaved.append(entries)
        self._compounded = None

    def compounded(self) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """The rows that have a return in this bar, ascending, and that return."""
        if self._compounded is None:
            rows, _, values = self.settled()
            starts = np.flatnonzero(np.append(True, rows[1:] != rows[:-1]))
            if len(starts) < len(rows):
                with np.errstate(over="ignore", invalid="ignore"):
                    growth = np.multiply.reduceat(1 + values.astype(np.float64), starts)
                growth = np.clip(np.nan_to_num(growth), -MAX_RETURN, MAX_RETURN)
                single = np.diff(starts, append=len(rows)) == 1
                values = np.where(single, values[starts], growth - 1).astype(np.float32)
                rows = rows[starts]
            self._compounded = rows, values
        return self._compounded

    def count_covered(self, rows: NDArray[np.int32], offsets: NDArray[np.int64]) -> int:
        """How many of these rows already have a return for that time, or for a later one."""
        known = self.settled()
        last = known.rows.searchsorted(rows, "right") - 1
        reached = known.offsets.take(last, mode="clip") >= offsets
        return int(np.count_nonzero((known.rows[last] == rows) & reached))

    def take_unsaved(self) -> tuple[Entries, bool]:
        """What to store, and whether it replaces the stored entries or follows them."""
        unsaved, self._unsaved = self._unsaved, []
        self._stored_count += sum(len(part.rows) for part in unsaved)
        # Rewriting only after doubling bounds both the stored size and the cost for each entry.
        if self._stored_count <= 2 * self._settled_count:
            return settle(unsaved), False
        entries = self.settled()
        self._stored_count = len(entries.rows)
        return entries, True

    def forget_unsaved(self) -> None:
        self._unsaved = []

    def settled(self) -> Entries:
        if len(self._parts) > 1 or not self._settled_count:
            self._parts = [settle(self._parts)]
            self._settled_count = len(self._parts[0].rows)
        return self._parts[0]
