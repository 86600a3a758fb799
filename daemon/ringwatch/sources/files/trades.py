"""Trades in bar order, with their corrections and cancellations applied."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ringwatch.errors import UserError
from ringwatch.feeds.trades.batch import TradeBatch
from ringwatch.settings.files import FileSettings
from ringwatch.sources.files.amounts import Floats
from ringwatch.sources.files.corrections import standing_trades
from ringwatch.sources.files.distinct import Codes, sort_names
from ringwatch.sources.files.report import Report
from ringwatch.sources.files.rows import Rows
from ringwatch.sources.files.series import bar_spans


@dataclass
class Trades:
    """Sorted by bar, and inside a bar as in the files."""

    stamps: NDArray[np.int64]  # the bar and instant of each trade
    accounts: list[str]
    account: Codes
    instruments: list[str]
    instrument: Codes
    value: Floats
    price: Floats
    id: pl.Series

    def batches(self) -> Iterator[TradeBatch]:
        for bar, first, stop in bar_spans(self.stamps[:, 0]):
            part = slice(first, stop)
            ids = self.id[part]
            yield TradeBatch(
                bar,
                self.accounts,
                self.account[part],
                self.stamps[part, 1].copy(),
                self.instruments,
                self.instrument[part],
                self.value[part],
                self.price[part],
                ids.to_list() if ids.count() else None,
            )


def make_trades(rows: Rows, options: FileSettings, report: Report) -> Trades:
    trades = standing_trades(rows, options, report)
    if trades.is_empty():
        raise UserError(f"every trade in {rows.source} is cancelled or not filled")
    stamps = rows.stamps.take(trades["stamp"].to_numpy(), axis=0)
    order = np.argsort(stamps[:, 0], kind="stable")
    instrument = trades["instrument"].to_numpy()[order]
    return Trades(
        stamps=stamps.take(order, axis=0),
        accounts=rows.accounts,
        account=trades["account"].to_numpy()[order],
        instruments=sort_names(rows.instruments, instrument),
        instrument=instrument,
        value=trades["quantity"].to_numpy()[order],
        price=trades["price"].to_numpy()[order],
        id=trades["id"].gather(order),
    )
