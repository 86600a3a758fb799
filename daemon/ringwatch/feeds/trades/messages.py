"""Messages on the trades topic: one trade, or many of one time."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ringwatch.feeds.decoding import Decoded, Decoder, Record
from ringwatch.feeds.rules import Stamps, brief, check_id, check_number, name_some, read_object
from ringwatch.feeds.trades.batch import TradeBatch
from ringwatch.limits import MAX_PRICE, MAX_QUANTITY

# Bar, time, account, instrument, quantity, price and id.
Item = tuple[int, int, int, int, float, float, str | None]


class TradesDecoder(Decoder):
    def _read(self, record: Record, stamps: Stamps) -> Decoded | Item:
        message = read_object(record[2])
        bar, time = stamps.of(message["time"])
        if "trades" not in message:
            return self._item(message, bar, time)
        trades = message["trades"]
        if "quantity" in message:
            raise ValueError("a message has either 'quantity' or 'trades', not both")
        if type(trades) is not list:
            raise ValueError(f"trades must be a list, not {brief(trades)}")
        items, problems = [], []
        for number, trade in enumerate(trades, 1):
            try:
                if type(trade) is not dict:
                    raise ValueError("not a JSON object")
                stamp = stamps.of(trade["time"]) if "time" in trade else (bar, time)
                if stamp[0] != bar:
                    raise ValueError("its time is not in the message's bar")
                items.append(self._item(trade, *stamp))
            except ValueError as error:
                problems.append(f"trade {number}: {error}")
            except KeyError as error:
                problems.append(f"trade {number}: the field {error} is missing")
        decoded = self._gather([record], items) if items else Decoded([record])
        if problems:
            decoded.flaw = f"{len(problems):,} of {len(trades):,} trades: {name_some(problems)}"
        return decoded

    def _item(self, trade: dict[str, Any], bar: int, time: int) -> Item:
        quantity = check_number("quantity", trade["quantity"], MAX_QUANTITY)
        side, price, key = trade.get("side"), trade.get("price"), trade.get("id")
        if side is not None:
            side = side.lower() if type(side) is str else side
            if side not in ("buy", "sell"):
                raise ValueError(f"side must be 'buy' or 'sell', not {brief(side)}")
            if side == "buy" and quantity < 0:
                raise ValueError("the side is 'buy', but the quantity is negative")
            quantity = quantity if side == "buy" else -abs(quantity)
        if key is not None:
            key = str(key) if type(key) is int else check_id("id", key)
        elif not quantity:
            raise ValueError("a quantity of zero cancels a trade, so it needs that trade's id")
        price = math.nan if price is None else check_number("price", price, MAX_PRICE)
        account = self._accounts.code(trade["account"])
        instrument = self._instruments.code(trade["instrument"])
        return bar, time, account, instrument, quantity, price, key

    def _gather(self, records: Sequence[Record], run: list[Any]) -> Decoded:
        bars, *columns, ids = zip(*run, strict=True)
        times, accounts, instruments, quantities, prices = map(np.array, columns)
        batch = TradeBatch(
            *(bars[0], self._accounts.names, accounts, times),
            *(self._instruments.names, instruments, quantities, prices),
            ids=ids if any(ids) else None,
        )
        return Decoded(records, batch)
