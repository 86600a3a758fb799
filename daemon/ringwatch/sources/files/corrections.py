"""Which trades stand, after the rows that correct, cancel or reverse others.

A row finds its trade by its own id, or else by the id that it names, or else by likeness.
"""

import numpy as np
import polars as pl

from ringwatch.errors import UserError
from ringwatch.settings.files import FileSettings
from ringwatch.sources.files.originals import with_last_versions
from ringwatch.sources.files.report import Report
from ringwatch.sources.files.rows import Rows
from ringwatch.sources.files.series import too_many
from ringwatch.sources.files.undoing import refuse_loose_corrections, without_undone

_CANCELS, _HAS_ID, _KEY = pl.col("cancels"), pl.col("id").is_not_null(), ("account", "id")


def standing_trades(rows: Rows, options: FileSettings, report: Report) -> pl.DataFrame:
    """Each has the `source` entry of `rows`. A cancelled id is left with a quantity of zero."""
    trades = rows.details.with_columns(
        source=np.arange(len(rows.value)),
        account=rows.account,
        instrument=rows.instrument,
        stamp=rows.stamp,
        quantity=rows.value,
    ).with_columns(
        cancels=pl.col("cancelled") | pl.col("reversal") | (pl.col("quantity") == 0),
        # Until a row is tied to others by an id, it may stand for a trade that looks like it.
        loose=~pl.col("rejected"),
        repeats_id=pl.lit(False),
    )
    accept_any = options.duplicates == "last"
    trades = _without_rejected(_without_waiting(trades, rows, report), rows, report)
    trades = _without_corrected(trades, rows, accept_any, report)
    trades = with_last_versions(trades, rows, accept_any, report)
    refuse_loose_corrections(trades, rows)
    trades = without_undone(trades, rows, options.cancelled, report)
    useless = _CANCELS & ~_HAS_ID
    rows.note(report, "skipped cancelled rows", trades.filter(useless)["source"].to_numpy())
    quantity = pl.when(_CANCELS).then(0.0).otherwise("quantity")
    return trades.filter(~useless).with_columns(quantity=quantity)


def _without_waiting(trades: pl.DataFrame, rows: Rows, report: Report) -> pl.DataFrame:
    """A new or open row is an order, if files with its header say of others that they are done."""
    if not trades["waiting"].any():
        return trades
    headers = [file.header for file in rows.files]
    form = np.array(list(map(headers.index, headers)))[rows.file(trades["source"].to_numpy())]
    waiting = trades["waiting"] & pl.Series(np.isin(form, form[trades["done"].to_numpy()]))
    orders = trades.filter(waiting)
    rows.note(report, "skipped orders that are not filled", orders["source"].to_numpy())
    was_order = _HAS_ID & pl.struct(_KEY).is_in(orders.select(_KEY).to_struct().implode())
    return trades.filter(~waiting).with_columns(loose=pl.col("loose") & ~was_order)


def _without_rejected(trades: pl.DataFrame, rows: Rows, report: Report) -> pl.DataFrame:
    """What was rejected never happened: it takes away only the row that it repeats, id and all."""
    if (rejected := trades.filter("rejected")).is_empty():
        return trades
    rows.note(report, "skipped rejected and expired rows", rejected["source"].to_numpy())
    rejected, same = rejected.filter(_HAS_ID), [*_KEY, "original", "quantity", "price"]
    others = trades.filter(~pl.col("rejected")).join(rejected, same, "anti", nulls_equal=True)
    # An earlier run may have stored that row.
    own = rejected.filter(pl.col("original").is_null()).join(others, _KEY, "anti")
    return pl.concat([others, own]).sort("source")


def _without_corrected(
    trades: pl.DataFrame, rows: Rows, accept_any: bool, report: Report
) -> pl.DataFrame:
    """The last row for an account and id stands. One marked as cancelled stands wherever it is."""
    key, quantity, original = pl.struct(_KEY), pl.col("quantity"), pl.col("original")
    shared = trades.filter(_HAS_ID).filter(key.is_duplicated())
    if shared.is_empty():
        return trades
    mirrors = (original == pl.col("id")) & (quantity == -quantity.first()) & ~pl.col("corrected")
    shared = shared.with_columns(cancels=_CANCELS | mirrors.over(_KEY).fill_null(False))
    rebooked = (~_CANCELS).sum().over(_KEY) > 1
    shared = shared.sort(pl.col("cancelled") | (pl.col("reversal") & ~rebooked), "source")
    parts = [pl.col("stamp"), pl.col("instrument"), pl.col("quantity")]
    trade = pl.struct(*parts, "price")
    replaced = shared.with_columns(
        clash=((trade != trade.last()) & ~_CANCELS.last()).over(_KEY),
        # A correction leaves something as it was. Otherwise the id has been used again.
        unlike=pl.all_horizontal(each != each.last() for each in parts).over(_KEY),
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
    repeats_id, instrument = (~_CANCELS).any().over(_KEY), pl.col("instrument")
    last = shared.with_columns(
        original=original.drop_nulls().last().over(_KEY),
        # A cancellation may have come without one.
        instrument=pl.when(_CANCELS).then(instrument.first().over(_KEY)).otherwise(instrument),
        corrected=pl.col("corrected").any().over(_KEY),
        loose=pl.col("loose") & ~repeats_id,
        repeats_id=repeats_id,
    ).filter(key.is_last_distinct())
    return pl.concat([trades.join(shared, "source", "anti"), last]).sort("source")
