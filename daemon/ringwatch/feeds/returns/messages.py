"""Messages on the returns topic: one value, or many of one time."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Any

import msgspec
import numpy as np

from ringwatch.feeds.decoding import Decoded, Decoder, Record
from ringwatch.feeds.layouts import TableReader
from ringwatch.feeds.returns.batch import ReturnBatch
from ringwatch.feeds.rules import (
    Stamps,
    check_return,
    check_table,
    name_some,
    read_object,
    sift,
)
from ringwatch.limits import MAX_MESSAGE_BYTES, MAX_RETURN

_Return = Annotated[float, msgspec.Meta(ge=-1, le=MAX_RETURN)]


class _Plain(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    """A one-value message with nothing odd about it."""

    time: str | int
    account: str
    value: _Return = msgspec.field(name="return")


_decode_plain = msgspec.json.Decoder(_Plain).decode


class ReturnsDecoder(Decoder):
    @cached_property
    def _tables(self) -> TableReader:
        return TableReader("returns", _Return)

    def _decode_all(self, records: Sequence[Record], stamps: Stamps) -> list[Decoded]:
        values = [value or b"" for _, _, value in records]
        if values and max(map(len, values)) <= MAX_MESSAGE_BYTES:
            with suppress(ValueError):
                return self._in_bulk(records, list(map(_decode_plain, values)), stamps)
            with suppress(ValueError):
                bars = zip(records, map(self._tables.read, values), strict=True)
                return [self._good_bar(r, *stamps.of(t.time), t.ids, t.values) for r, t in bars]
        return super()._decode_all(records, stamps)

    def _in_bulk(
        self, records: Sequence[Record], messages: list[_Plain], stamps: Stamps
    ) -> list[Decoded]:
        numbers: dict[str | int, int] = {}
        which = [numbers.setdefault(message.time, len(numbers)) for message in messages]
        bars, times = np.array([tuple(stamps.of(time)) for time in numbers]).T[:, np.array(which)]
        codes = self._accounts.codes([message.account for message in messages])
        values = np.array([message.value for message in messages])
        cuts = [0, *(np.flatnonzero(np.diff(bars)) + 1).tolist(), len(records)]
        return [
            self._decoded(records[a:b], int(bars[a]), times[a:b], codes[a:b], values[a:b])
            for a, b in pairwise(cuts)
        ]

    def _read(self, record: Record, stamps: Stamps) -> Decoded | tuple[Any, ...]:
        message = read_object(record[2])
        bar, time = stamps.of(message["time"])
        if "returns" in message:
            if "return" in message:
                raise ValueError("a message has either 'return' or 'returns', not both")
            return self._read_bar(record, bar, time, check_table("returns", message["returns"]))
        account = message["account"]
        value = check_return(message["return"])
        return bar, time, self._accounts.code(account), value

    def _gather(self, records: Sequence[Record], run: list[Any]) -> Decoded:
        bars, *columns = zip(*run, strict=True)
        return self._decoded(records, bars[0], *map(np.array, columns))

    def _read_bar(self, record: Record, bar: int, time: int, table: dict[str, Any]) -> Decoded:
        if not table:
            return Decoded([record])
        with suppress(ValueError):
            values = np.array(msgspec.convert(list(table.values()), list[_Return]))
            return self._good_bar(record, bar, time, list(table), values)
        good, problems = sift(table, "account", check_return)
        decoded = self._read_bar(record, bar, time, good)
        decoded.flaw = f"{len(problems):,} of {len(table):,} values: {name_some(problems)}"
        return decoded

    def _good_bar(
        self, record: Record, bar: int, time: int, ids: list[str], values: Any
    ) -> Decoded:
        codes = self._accounts.codes_of_bar(ids)
        return self._decoded([record], bar, np.full(len(codes), time), codes, values)

    def _decoded(
        self, records: Sequence[Record], bar: int, times: Any, codes: Any, values: Any
    ) -> Decoded:
        batch = ReturnBatch(bar, self._accounts.names, codes, times, values)
        return Decoded(records, batch)
