"""Trades in bar order, with their corrections and cancellations applied."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ringwatch.errors import UserError
from ringwatch.feeds.trades.batch import TradeBatch
from ringwatch.sources.files.amounts import Floats
from ringwatch.sources.files.distinct import Codes
from ringwatch.sources.files.report import Report
from ringwatch.sources.files.rows import Rows
from ringwatch.sources.files.series import bar_spans, too_many
from ringwatch.sources.files.trade_cells import Side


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


def make_trades(rows: Rows, accept_any: bool, report: Report) -> Trades:
    trades = rows.details.with_columns(
        entry=np.arange(len(rows.value)),
        account=rows.account,
        instrument=rows.instrument,
        stamp=rows.stamp,
        quantity=rows.value,
    )
    trades = _without_reversed(_without_corrected(trades, rows, accept_any, report), rows, report)
    if trades.is_empty():
        raise UserError(f"every trade in {rows.source} is cancelled")
    entries = trades["entry"].to_numpy()
    order = entries[np.argsort(rows.stamps[rows.stamp[entries], 0], kind="stable")]
    return Trades(
        stamps=rows.stamps[rows.stamp[order]],
        accounts=rows.accounts,
        account=rows.account[order],
        instruments=rows.instruments,
        instrument=rows.instrument[order],
        value=rows.value[order],
        price=rows.details["price"].to_numpy()[order],
        id=rows.details["id"].gather(order),
    )


def _without_corrected(
    trades: pl.DataFrame, rows: Rows, accept_any: bool, report: Report
) -> pl.DataFrame:
    """The last row for an account and id stands. One marked as cancelled stands wherever it is."""
    key = pl.struct("account", "id")
    shared = trades.filter(pl.col("id").is_not_null()).filter(key.is_duplicated())
    shared = shared.sort("cancelled", "entry")
    parts = [pl.col("stamp"), pl.col("instrument"), pl.col("quantity")]
    trade = pl.struct(*parts, "price")
    cancels = pl.col("quantity").last() == 0
    replaced = shared.with_columns(
        clash=((trade != trade.last()) & ~cancels).over("account", "id"),
        # A correction leaves something as it was. Otherwise the id has been used again.
        unlike=pl.all_horizontal(each != each.last() for each in parts).over("account", "id"),
    ).filter(~key.is_last_distinct())
    clashes = replaced.filter("clash").sort("unlike", descending=True)["entry"].to_numpy()
    reused = too_many(len(replaced.filter("clash", "unlike")), len(clashes))
    if (reused or too_many(len(clashes), len(trades))) and not accept_any:
        raise UserError(
            f"{len(clashes):,} of {len(trades):,} trades share their account and id with a "
            f"different trade, as {next(rows.where(clashes))} does. If the ids are those of "
            "orders, or start again each day, give --column id= to do without them. Only if the "
            "later rows are corrections, give --duplicates last."
        )
    rows.note(report, "trades replaced by a row with the same id", np.sort(replaced["entry"]))
    return trades.join(replaced, on="entry", how="anti", maintain_order="left")


def _without_reversed(trades: pl.DataFrame, rows: Rows, report: Report) -> pl.DataFrame:
    """A row such as `Cancel Buy` undoes the latest trade of its size and price up to its time."""
    sized = trades.with_columns(pl.col("quantity").abs())
    key = ["account", "instrument", "quantity", "price"]
    reversals = sized.filter(side=Side.REVERSAL)
    if reversals.is_empty():
        return trades
    standing: dict[object, list[int]] = {}
    undone = reversals["entry"].to_list()
    alike = sized.join(reversals, on=key, how="semi").with_columns(pl.col("price").fill_nan(0))
    in_order = alike.sort("stamp", pl.col("side") == Side.REVERSAL, "entry")
    for entry, side, *trade in in_order.select("entry", "side", *key).iter_rows():
        earlier = standing.setdefault(tuple(trade), [])
        if side != Side.REVERSAL:
            earlier.append(entry)
        elif earlier:
            undone.append(earlier.pop())
    rows.note(report, "reversals, and the trades they undo", np.sort(undone))
    return trades.filter(~pl.col("entry").is_in(undone))
