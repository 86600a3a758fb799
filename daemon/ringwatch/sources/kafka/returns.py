"""Messages on the returns topic: one value, or many of one time."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Annotated, Any

import msgspec
import numpy as np

from ringwatch.bars import DAY, Bars
from ringwatch.feeds.returns.batch import ReturnBatch
from ringwatch.limits import MAX_MESSAGE_BYTES, MAX_RETURN
from ringwatch.sources.kafka.decoding import Decoder
from ringwatch.sources.kafka.fields import (
    NUMBERS,
    Stamps,
    check_id,
    check_number,
    check_table,
    name_some,
    read_object,
    sift,
)
from ringwatch.sources.kafka.parcel import Parcel, Record
from ringwatch.sources.kafka.roster import Roster


class _Plain(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    """A one-value message with nothing odd about it."""

    time: str | int
    account: str
    value: Annotated[float, msgspec.Meta(ge=-MAX_RETURN, le=MAX_RETURN)] = msgspec.field(
        name="return"
    )


_decode_plain = msgspec.json.Decoder(_Plain).decode


class ReturnsDecoder(Decoder):
    def __init__(self, bars: Bars, max_accounts: int) -> None:
        super().__init__(bars)
        self._max_accounts = max_accounts
        self._roster, self._roster_expires = Roster(), 0

    def decode(self, records: Sequence[Record], now: int) -> list[Parcel]:
        # Accounts come and go. Starting afresh costs a look-up for each, so it is done seldom.
        if now >= self._roster_expires or len(self._roster) > 2 * self._max_accounts:
            self._roster, self._roster_expires = Roster(), now + DAY
        return super().decode(records, now)

    def _parcels(self, records: Sequence[Record], stamps: Stamps) -> list[Parcel]:
        values = [value or b"" for _, _, value in records]
        if values and max(map(len, values)) <= MAX_MESSAGE_BYTES:
            with suppress(ValueError):
                return self._in_bulk(records, list(map(_decode_plain, values)), stamps)
        return super()._parcels(records, stamps)

    def _in_bulk(
        self, records: Sequence[Record], messages: list[_Plain], stamps: Stamps
    ) -> list[Parcel]:
        numbers: dict[str | int, int] = {}
        which = [numbers.setdefault(message.time, len(numbers)) for message in messages]
        bars, times = np.array([tuple(stamps.of(time)) for time in numbers]).T[:, np.array(which)]
        codes = self._roster.codes([message.account for message in messages])
        values = np.array([message.value for message in messages])
        cuts = [0, *(np.flatnonzero(np.diff(bars)) + 1).tolist(), len(records)]
        return [
            self._parcel(records[a:b], int(bars[a]), times[a:b], codes[a:b], values[a:b])
            for a, b in pairwise(cuts)
        ]

    def _read(self, record: Record, stamps: Stamps) -> Parcel | tuple[Any, ...]:
        message = read_object(record[2])
        bar, time = stamps.of(message["time"])
        if "returns" in message:
            if "return" in message:
                raise ValueError("a message has either 'return' or 'returns', not both")
            return self._read_bar(record, bar, time, check_table("returns", message["returns"]))
        account = message["account"]
        value = check_number("return", message["return"], MAX_RETURN)
        code = self._roster[account if type(account) is str else check_id("account", account)]
        return bar, time, code, value

    def _gather(self, records: Sequence[Record], run: list[Any]) -> Parcel:
        bars, *columns = zip(*run, strict=True)
        return self._parcel(records, bars[0], *map(np.array, columns))

    def _read_bar(self, record: Record, bar: int, time: int, table: dict[str, Any]) -> Parcel:
        if not table:
            return Parcel([record])
        if NUMBERS.issuperset(map(type, table.values())):
            with suppress(ValueError, OverflowError):
                values = np.fromiter(table.values(), np.float64, len(table))
                if np.abs(values).max() <= MAX_RETURN:
                    codes = self._roster.codes_of_bar(list(table))
                    return self._parcel([record], bar, np.full(len(codes), time), codes, values)
        good, problems = sift(table, "account", "return", MAX_RETURN)
        parcel = self._read_bar(record, bar, time, good)
        parcel.flaw = f"{len(problems):,} of {len(table):,} values: {name_some(problems)}"
        return parcel

    def _parcel(
        self, records: Sequence[Record], bar: int, times: Any, codes: Any, values: Any
    ) -> Parcel:
        batch = ReturnBatch(bar, self._roster.names, codes, times, values)
        return Parcel(records, batch, int(times.max()))
