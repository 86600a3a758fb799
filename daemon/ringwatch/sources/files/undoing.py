"""Rows that cancel or correct a trade without naming it, so that only likeness can find it."""

from collections import defaultdict

import numpy as np
import polars as pl

from ringwatch.errors import UserError
from ringwatch.sources.files.report import Report, counted
from ringwatch.sources.files.rows import Rows
from ringwatch.sources.files.trade_cells import Side

_CANCELS = pl.col("cancels")
_UNMATCHED = "cancellations that match no trade in these files, and reach a stored one only by id"
_NAME_IT = "name the column that has the cancelled trade's id with --column original_id=HEADER"


def without_undone(
    trades: pl.DataFrame, rows: Rows, cancelled: str, report: Report
) -> pl.DataFrame:
    """A row such as `Cancel Buy` undoes the latest trade of its side, size and price until then.

    A row with only a cancelled status may do so too, or may be an order that was never filled.
    """
    undoes = pl.col("reversal") | (pl.col("cancelled") & (cancelled != "skip"))
    undoes &= pl.col("loose") & (pl.col("quantity") != 0)
    if trades.filter(undoes).is_empty():
        return trades
    key = ["account", "instrument", "size", "price"]
    # Where sales are not negative, a cancellation with no side could be of either.
    has_sides = trades["side"].is_in([Side.BUY, Side.SELL]).any()
    sideless = pl.col("side").is_in([Side.BLANK, Side.UNKNOWN]) & _CANCELS & has_sides
    alike = trades.filter(undoes | ~_CANCELS).with_columns(
        pl.col("price").fill_nan(0),
        size=pl.col("quantity").abs(),
        way=pl.when(sideless).then(0.0).otherwise(pl.col("quantity").sign()),
    )
    alike = alike.join(alike.filter(_CANCELS), key, "semi").sort("stamp", "cancels", "source")
    standing: dict[object, list[int]] = defaultdict(list)
    undone, spent, unsure, unmatched = [], [], [], []
    columns = "source", "cancels", "reversal", "way", *key
    for source, cancels, sure, way, *trade in alike.select(columns).iter_rows():
        if not cancels:
            standing[way, *trade].append(source)
            continue
        found = [each for sign in {way or 1, way or -1} if (each := standing[sign, *trade])]
        if len(found) > 1:
            raise UserError(
                f"{next(rows.where(np.array([source])))} could cancel a purchase or a sale. "
                f"Give it a side, or {_NAME_IT}."
            )
        if found:
            undone.append(found[0].pop())
            spent.append(source)
            unsure += [source] * (not sure)
        else:
            unmatched.append(source)
    if unsure and cancelled == "check":
        raise UserError(
            f"{counted(len(unsure), 'cancelled row')} with the size and price of an earlier "
            f"trade, such as {next(rows.where(np.array(unsure)))}, could cancel that trade or be "
            "an order that was never filled. Give --cancelled undo or --cancelled skip, or "
            f"{_NAME_IT}."
        )
    if unmatched and cancelled == "undo":
        report.unreached = (
            f"{counted(len(unmatched), 'cancelled row')}, such as "
            f"{next(rows.where(np.array(unmatched)))}, can undo no trade in these files, and "
            "--cancelled undo does not search those of an earlier run. Give the earlier files "
            f"too, or {_NAME_IT}. If they are orders, give --cancelled skip."
        )
        if trades["cancels"].all():
            raise UserError(report.unreached)
    rows.note(report, _UNMATCHED, np.sort(np.array(unmatched, np.intp)))
    rows.note(report, "reversals, and the trades they undo", np.sort(np.array(undone + spent, int)))
    # An undone trade stays as the cancellation of its id, in case an earlier run stored it.
    is_undone = pl.col("source").is_in(undone)
    gone = pl.col("source").is_in(spent) | (is_undone & pl.col("id").is_null())
    return trades.filter(~gone).with_columns(cancels=_CANCELS | is_undone)


def refuse_loose_corrections(trades: pl.DataFrame, rows: Rows) -> None:
    """A correction with no id of any kind would count beside the trade that it corrects."""
    loose = pl.col("corrected") & pl.col("id").is_null()
    if (corrections := trades.filter(loose, ~_CANCELS)).is_empty():
        return
    others = trades.filter(~loose, ~_CANCELS)
    for part in "stamp", "quantity", "price":
        twins = corrections.drop_nans(part).join(others, ["account", "instrument", part], "semi")
        if len(twins):
            raise UserError(
                f"{next(rows.where(np.sort(twins['source'])))} is a correction with no id, and "
                "another row could be the trade that it corrects. Give the trades ids, with "
                "--column id=HEADER if they have them, or remove the rows that were corrected."
            )
