"""Which trades stand, after the rows that correct, cancel or reverse others."""

import numpy as np
import polars as pl

from ringwatch.errors import UserError
from ringwatch.settings.files import FileSettings
from ringwatch.sources.files.report import Report, counted
from ringwatch.sources.files.rows import Rows
from ringwatch.sources.files.series import too_many
from ringwatch.sources.files.trade_cells import Side

_CANCELLED, _REVERSAL = pl.col("cancelled"), pl.col("side") == Side.REVERSAL


def standing_trades(rows: Rows, options: FileSettings, report: Report) -> pl.DataFrame:
    """Each has the `source` entry of `rows`. A cancelled id is left with a quantity of zero."""
    trades = rows.details.with_columns(
        source=np.arange(len(rows.value)),
        account=rows.account,
        instrument=rows.instrument,
        stamp=rows.stamp,
        quantity=rows.value,
    )
    trades = _with_originals_cancelled(trades).with_row_index("entry")
    alone = pl.col("id").is_null() | pl.struct("account", "id").is_unique()
    may_undo = _CANCELLED & alone & ~pl.col("among_orders")
    trades = trades.with_columns(
        size=pl.col("quantity").abs(),
        quantity=pl.when(_CANCELLED).then(0.0).otherwise("quantity"),
        may_undo=may_undo if trades["cancelled"].any() else pl.lit(False),
    )
    trades = _without_corrected(trades, rows, options.duplicates == "last", report)
    trades = _without_undone(trades, rows, options.cancelled, report)
    useless = _CANCELLED & pl.col("id").is_null()
    rows.note(report, "skipped cancelled rows", trades.filter(useless)["source"].to_numpy())
    return trades.filter(~useless)


def _with_originals_cancelled(trades: pl.DataFrame) -> pl.DataFrame:
    """A row that names an original trade cancels it, and takes its place unless it only cancels."""
    referring = trades.filter(
        pl.col("original").is_not_null(), pl.col("original").ne_missing(pl.col("id"))
    )
    if referring.is_empty():
        return trades
    cancels = referring.with_columns(
        id="original", cancelled=True, quantity=0.0, side=pl.lit(Side.BLANK, pl.Int32)
    )
    found = cancels.join(trades, on=["account", "id"], how="semi")["source"]
    spent = pl.col("source").is_in(found.implode()) & (_CANCELLED | _REVERSAL)
    return pl.concat([cancels, trades.filter(~spent)]).sort("source", maintain_order=True)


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
    clashes = replaced.filter("clash").sort("unlike", descending=True)["source"].to_numpy()
    reused = too_many(len(replaced.filter("clash", "unlike")), len(clashes))
    if (reused or too_many(len(clashes), len(trades))) and not accept_any:
        raise UserError(
            f"{len(clashes):,} of {len(trades):,} trades share their account and id with a "
            f"different trade, as {next(rows.where(clashes))} does. If the ids are those of "
            "orders, or start again each day, give --column id= to do without them. Only if the "
            "later rows are corrections, give --duplicates last."
        )
    rows.note(report, "trades replaced by a row with the same id", np.sort(replaced["source"]))
    return trades.join(replaced, on="entry", how="anti", maintain_order="left")


def _without_undone(
    trades: pl.DataFrame, rows: Rows, cancelled: str, report: Report
) -> pl.DataFrame:
    """A row such as `Cancel Buy` undoes the latest trade of its size and price up to its time.

    A row with only a cancelled status may do so too, or may be an order that was never filled.
    """
    undoes = (_REVERSAL & ~_CANCELLED) | (pl.col("may_undo") & (cancelled != "skip"))
    key = ["account", "instrument", "size", "price"]
    if (undoing := trades.filter(undoes)).is_empty():
        return trades
    standing: dict[object, list[int]] = {}
    undone, unsure = undoing.filter(~_CANCELLED)["entry"].to_list(), []
    alike = trades.filter(undoes | ~_CANCELLED).join(undoing, on=key, how="semi")
    in_order = alike.with_columns(pl.col("price").fill_nan(0), undoes=undoes).sort(
        "stamp", "undoes", "entry"
    )
    columns = "entry", "source", "undoes", "cancelled", *key
    for entry, source, reverses, by_status, *trade in in_order.select(columns).iter_rows():
        earlier = standing.setdefault(tuple(trade), [])
        if not reverses:
            earlier.append(entry)
        elif earlier:
            undone.append(earlier.pop())
            unsure += [source] * by_status
    if unsure and cancelled == "check":
        raise UserError(
            f"{counted(len(unsure), 'cancelled row')} with the size and price of an earlier "
            f"trade, such as {next(rows.where(np.array(unsure)))}, could cancel that trade or be "
            "an order that was never filled. Give --cancelled undo or --cancelled skip, or name "
            "the column that has the cancelled trade's id with --column original_id=HEADER."
        )
    gone = pl.col("entry").is_in(undone)
    what = "reversals, and the trades they undo"
    rows.note(report, what, trades.filter(gone)["source"].to_numpy())
    return trades.filter(~gone)
