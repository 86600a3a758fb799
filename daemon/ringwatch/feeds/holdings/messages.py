"""Messages on the holdings topic: a whole portfolio, one position, or a tombstone."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from ringwatch.feeds.decoding import Decoded, Decoder, Record
from ringwatch.feeds.holdings.batch import HoldingsBatch, HoldingsUpdate
from ringwatch.feeds.rules import (
    Stamps,
    check_id,
    check_table,
    check_weight,
    name_some,
    read_object,
    sift,
)
from ringwatch.limits import MAX_POSITIONS


class HoldingsDecoder(Decoder):
    def _read(self, record: Record, stamps: Stamps) -> Decoded | tuple[Any, ...]:
        _, key, value = record
        if value is None:
            account = (key or b"").decode(errors="surrogateescape")
            closing = partial(_closing, check_id("a tombstone's key", account))
            return Decoded([record], undated=closing)
        message = read_object(value)
        bar, time = stamps.of(message["time"])
        account = check_id("account", message["account"])
        whole = "instrument" not in message
        if whole:
            positions = _portfolio(check_table("positions", message["positions"]))
        elif "positions" in message:
            raise ValueError("a message has either 'positions' or 'instrument', not both")
        else:
            weight = check_weight(message["weight"])
            positions = {check_id("instrument", message["instrument"]): weight}
        return bar, HoldingsUpdate(time, account, positions, whole)

    def _gather(self, records: Sequence[Record], run: list[Any]) -> Decoded:
        updates = [update for _, update in run]
        return Decoded(records, HoldingsBatch(run[0][0], updates))


def _closing(account: str, bar: int, time: int) -> HoldingsBatch:
    return HoldingsBatch(bar, [HoldingsUpdate(time, account, {}, whole=True)])


def _portfolio(table: dict[str, Any]) -> dict[str, float]:
    """All of it or nothing: with a position left out, it would be another portfolio."""
    if len(table) > MAX_POSITIONS:
        raise ValueError(f"the portfolio has {len(table):,} positions, over {MAX_POSITIONS:,}")
    positions, problems = sift(table, "instrument", check_weight)
    if problems:
        raise ValueError(f"the portfolio has bad positions: {name_some(problems)}")
    return positions
