"""Holdings as whole portfolios: an account's rows at one time."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice, repeat

import numpy as np
from numpy.typing import NDArray

from ringwatch.errors import UserError
from ringwatch.feeds.holdings.batch import HoldingsBatch, HoldingsUpdate
from ringwatch.limits import MAX_POSITIONS, MAX_WEIGHT
from ringwatch.sources.files.amounts import Floats, Mask
from ringwatch.sources.files.distinct import Codes, sort_names
from ringwatch.sources.files.not_data import find_totals, is_cash
from ringwatch.sources.files.report import Report
from ringwatch.sources.files.rows import Rows
from ringwatch.sources.files.series import (
    bar_spans,
    busiest_account,
    explain_clash,
    is_first,
    sort_pairs,
)

Indices = NDArray[np.intp]
_MOST_LOTS = 5


@dataclass
class Portfolios:
    """Sorted by stamp and then account; within each, the positions by instrument."""

    stamps: NDArray[np.int64]  # the bar and instant of each portfolio
    account: Codes
    starts: Indices  # where the positions of each start, and where the last stop
    accounts: list[str]
    instruments: list[str]
    instrument: Codes
    value: Floats

    def batches(self) -> Iterator[HoldingsBatch]:
        names = np.array(self.instruments, object)
        for bar, first, stop in bar_spans(self.stamps[:, 0]):
            part = slice(self.starts[first], self.starts[stop])
            instruments, weights = names[self.instrument[part]].tolist(), self.value[part].tolist()
            pairs = zip(instruments, weights, strict=True)
            sizes = np.diff(self.starts[first : stop + 1]).tolist()
            positions = map(dict, map(islice, repeat(pairs), sizes))
            times = self.stamps[first:stop, 1].tolist()
            accounts = map(self.accounts.__getitem__, self.account[first:stop].tolist())
            with _no_garbage_collection():
                updates = list(map(HoldingsUpdate, times, accounts, positions, repeat(True)))
            del instruments, weights, pairs
            yield HoldingsBatch(bar, updates)

    def times_of_busiest(self) -> NDArray[np.int64]:
        return self.stamps[:, 1].compress(self.account == busiest_account(self.account))


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Looking for cycles among a million new portfolios takes as long as making them."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def make_portfolios(rows: Rows, accept_any: bool, report: Report) -> Portfolios:
    order, first = sort_pairs(rows.stamp, rows.account, len(rows.accounts))
    leaders = order[first]
    owner = np.cumsum(first, dtype=np.int32) - 1
    within, first = sort_pairs(owner, rows.instrument[order], len(rows.instruments))
    order = order[within]
    del within
    kept = ~_replaced(rows, order, owner, first, accept_any, report)
    order, owner = order[kept], owner[kept]
    real = _portfolios(rows, order, owner, leaders, report)
    kept = _positions(rows, order, owner, report) & real[owner]
    order, owner = order[kept], owner[kept]
    first = is_first(owner) | is_first(rows.instrument[order])
    value = rows.value[order]
    if not first.all():
        if first.sum() == len(leaders) and len(first) > _MOST_LOTS * len(leaders):
            raise UserError(
                f"each portfolio in {rows.source} names just one instrument, again and again, so "
                "that column may be the fund's own. Give --column instrument=HEADER."
            )
        what = "instruments repeated in a portfolio, added up as lots"
        rows.note(report, what, np.sort(order[~first]))
        value = _add_lots(value, first)
        order, owner = order[first], owner[first]
    held = value != 0
    sizes = np.bincount(owner[held], minlength=len(leaders))
    if sizes.max() > MAX_POSITIONS:
        where = next(rows.where(leaders[sizes > MAX_POSITIONS]))
        raise UserError(f"the portfolio at {where} has more than {MAX_POSITIONS:,} positions")
    account, instrument = rows.account[leaders[real]], rows.instrument[order][held]
    return Portfolios(
        stamps=rows.stamps[rows.stamp[leaders[real]]],
        account=account,
        starts=np.append(0, np.cumsum(sizes[real])),
        accounts=sort_names(rows.accounts, account),
        instruments=sort_names(rows.instruments, instrument),
        instrument=instrument,
        value=value[held],
    )


def _replaced(
    rows: Rows, order: Indices, owner: Codes, first: Mask, accept_any: bool, report: Report
) -> Mask:
    """A later file that names an instrument again restates the portfolio. Otherwise it adds.

    An amendment says for itself which of the two it does.
    """
    adds, restates = (rows.details[name].to_numpy()[order] for name in ("adds", "restates"))
    if len(rows.files) == 1 and not restates.any():
        return np.zeros(len(order), bool)
    file = rows.file(order)
    repeats = np.flatnonzero(~first)
    repeats = repeats[(file[repeats] != file[repeats - 1]) & ~adds[repeats] & ~adds[repeats - 1]]
    if len(repeats) and rows.files[file[repeats[0]]].shares_account and not accept_any:
        clash = explain_clash(rows, order[repeats[:1] - 1], order[repeats[:1]])
        raise UserError(f"two portfolios clash, with the same account and time, {clash}")
    version, newest = 2 * file + (adds | restates), np.zeros(owner[-1] + 1, np.intp)
    replacing = np.append(repeats, np.flatnonzero(restates))
    np.maximum.at(newest, owner[replacing], version[replacing])
    replaced: Mask = version < newest[owner]
    examples = order[replaced][is_first(owner[replaced])]
    rows.note(report, "portfolios replaced by a later file", examples)
    return replaced


def _portfolios(rows: Rows, order: Indices, owner: Codes, leaders: Indices, report: Report) -> Mask:
    """Which are more than an addition to a report."""
    real: Mask = np.bincount(owner, ~rows.details["adds"].to_numpy()[order]) > 0
    rows.note(report, "skipped additions to reports that were not given", leaders[~real])
    if not real.any():
        raise UserError("\n".join([f"found no portfolio in {rows.source}", *report.notes()]))
    return real


def _positions(rows: Rows, order: Indices, owner: Codes, report: Report) -> Mask:
    """Which rows are neither totals nor cash."""
    instrument = rows.instrument[order]
    totals = find_totals(rows.instruments, instrument, owner, rows.value[order], rows.line[order])
    cash = np.array(list(map(is_cash, rows.instruments)))[instrument]
    cash &= ~rows.details["security"].to_numpy()[order]  # CASH and USD are also tickers
    cash |= rows.details["cash"].to_numpy()[order]
    rows.note(report, "skipped rows of totals", order[totals])
    rows.note(report, "skipped rows of cash", order[cash & ~totals])
    positions: Mask = ~(totals | cash)
    return positions


def _add_lots(values: Floats, first: NDArray[np.bool_]) -> Floats:
    # Adding in order of size keeps the last digit the same, whatever the order of the rows.
    lots = np.flatnonzero(~first | np.append(~first[1:], False))
    values[lots] = values[lots[np.lexsort((values[lots], np.cumsum(first[lots])))]]
    return np.clip(np.add.reduceat(values, np.flatnonzero(first)), -MAX_WEIGHT, MAX_WEIGHT)
