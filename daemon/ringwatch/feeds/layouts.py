"""Faster decoding of messages whose table of numbers has the same ids, bar after bar.

Most of the cost of such a table is making its keys. A struct with a field for each id makes none.
"""

import re
import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

# A struct takes about as long to define as this many tables take to read without one.
_REPEATS_FOR_A_STRUCT = 30
_MOST_FIELDS = 4096  # fields that come out of order are looked for one by one
_MOST_IDS_KEPT = 2**18


class Table(NamedTuple):
    time: str | int
    ids: list[str]
    values: NDArray[np.float64]


@dataclass(slots=True)
class _Layout:
    ids: list[str]
    repeats: int = 0
    decode: Callable[[bytes], Any] | None = None


class TableReader:
    """Reads `{"time": ..., field: {id: number, ...}}`, and raises ValueError for anything else."""

    def __init__(self, field: str, number: Any) -> None:
        self._field, self._number = field, number
        self._decode = self._decoder(dict[str, number])
        self._first_id = re.compile(rb'"%b"\s*:\s*\{\s*"([^"]*)' % field.encode())
        self._layouts: dict[bytes, _Layout] = {}  # by their first id
        self._kept = 0

    def read(self, message: bytes) -> Table:
        first = found[1] if (found := self._first_id.search(message, 0, 500)) else b""
        layout = self._layouts.get(first)
        if layout and layout.decode:
            with suppress(ValueError):
                known = layout.decode(message)
                return Table(known.time, layout.ids, _floats(msgspec.structs.astuple(known.table)))
        plain = self._decode(message)
        ids = list(plain.table)
        if not ids:
            raise ValueError("the table is empty")
        if len(ids) <= _MOST_FIELDS:
            self._learn(first, ids)
        return Table(plain.time, ids, _floats(plain.table.values()))

    def _learn(self, first: bytes, ids: list[str]) -> None:
        layout = self._layouts.get(first)
        if layout is None or layout.ids != ids:
            self._kept += len(ids) - (len(layout.ids) if layout else 0)
            if self._kept > _MOST_IDS_KEPT:
                self._layouts, self._kept = {}, len(ids)
            layout = self._layouts[first] = _Layout(ids)
        layout.repeats += 1
        if layout.repeats == _REPEATS_FOR_A_STRUCT:
            with suppress(ValueError):  # no field can be named for an id that JSON must escape
                fields = {f"id{place}": name for place, name in enumerate(ids)}
                layout.decode = self._decoder(_struct(dict.fromkeys(fields, self._number), fields))

    def _decoder(self, table: Any) -> Callable[[bytes], Any]:
        message = _struct({"time": str | int, "table": table}, {"table": self._field})
        return msgspec.json.Decoder(message).decode


def _struct(types: dict[str, Any], names: dict[str, str]) -> type:
    return msgspec.defstruct(
        "Message", list(types.items()), rename=names, gc=False, forbid_unknown_fields=True
    )


def _floats(numbers: Any) -> NDArray[np.float64]:
    return np.frombuffer(struct.pack(f"{len(numbers)}d", *numbers))  # twice as fast as NumPy's ways
