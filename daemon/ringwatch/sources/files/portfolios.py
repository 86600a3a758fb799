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
from ringwatch.sources.files.amounts import Floats
from ringwatch.sources.files.distinct import Codes, is_total
from ringwatch.sources.files.report import Report
from ringwatch.sources.files.rows import Rows
from ringwatch.sources.files.series import bar_spans, busiest_account, is_first, sort_pairs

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


def make_portfolios(rows: Rows, report: Report) -> Portfolios:
    order, first = sort_pairs(rows.stamp, rows.account, len(rows.accounts))
    leaders = order[first]
    owner = np.cumsum(first, dtype=np.int32) - 1
    within, first = sort_pairs(owner, rows.instrument[order], len(rows.instruments))
    order = order[within]
    del within
    for drop in (_replaced, _totals):
        if (dropped := drop(rows, order, owner, first, report)) is not None:
            order, owner = order[~dropped], owner[~dropped]
            first = is_first(owner) | is_first(rows.instrument[order])
    value = rows.value[order]
    if not first.all():
        if first.sum() == len(leaders) and len(first) > _MOST_LOTS * len(leaders):
            raise UserError(
                f"each portfolio in {rows.source} names just one instrument, again and again, so "
                "that column may be the fund's own. Give --column instrument=HEADER."
            )
        what = "instruments repeated in a portfolio, added up as lots"
        report.note(what, rows.where(np.sort(order[~first])), int(np.sum(~first)))
        value = _add_lots(value, first)
        order, owner = order[first], owner[first]
    held = value != 0
    sizes = np.bincount(owner[held], minlength=len(leaders))
    if sizes.max() > MAX_POSITIONS:
        where = next(rows.where(leaders[sizes > MAX_POSITIONS]))
        raise UserError(f"the portfolio at {where} has more than {MAX_POSITIONS:,} positions")
    return Portfolios(
        stamps=rows.stamps[rows.stamp[leaders]],
        account=rows.account[leaders],
        starts=np.append(0, np.cumsum(sizes)),
        accounts=rows.accounts,
        instruments=rows.instruments,
        instrument=rows.instrument[order][held],
        value=value[held],
    )


def _replaced(
    rows: Rows, order: Indices, owner: Codes, first: NDArray[np.bool_], report: Report
) -> NDArray[np.bool_] | None:
    """A later file that names an instrument again restates the portfolio. Otherwise it adds."""
    repeats = np.flatnonzero(~first)
    repeats = repeats[rows.file(order[repeats]) != rows.file(order[repeats - 1])]
    if not len(repeats):
        return None
    newest = np.zeros(owner[-1] + 1, np.intp)
    np.maximum.at(newest, owner[repeats], rows.file(order[repeats]))
    examples = order[repeats[is_first(owner[repeats])] - 1]
    report.note("portfolios replaced by a later file", rows.where(examples), len(examples))
    return rows.file(order) < newest[owner]


def _totals(
    rows: Rows, order: Indices, owner: Codes, first: NDArray[np.bool_], report: Report
) -> NDArray[np.bool_] | None:
    """Rows called Total that match the rest of their portfolio, as a company so named does not."""
    labels = np.array(list(map(is_total, rows.instruments)))
    if not labels.any():
        return None
    labelled, size = labels[rows.instrument[order]], np.abs(rows.value[order])
    others = np.bincount(owner, np.where(labelled, 0, rows.value[order]))
    claimed = np.bincount(owner, np.where(labelled, size, 0))
    totals: NDArray[np.bool_] = (
        labelled & ((claimed >= 0.9 * np.abs(others)) & (others != 0))[owner]
    )
    report.note("skipped rows of totals", rows.where(order[totals]), int(totals.sum()))
    return totals


def _add_lots(values: Floats, first: NDArray[np.bool_]) -> Floats:
    # Adding in order of size keeps the last digit the same, whatever the order of the rows.
    lots = np.flatnonzero(~first | np.append(~first[1:], False))
    values[lots] = values[lots[np.lexsort((values[lots], np.cumsum(first[lots])))]]
    return np.clip(np.add.reduceat(values, np.flatnonzero(first)), -MAX_WEIGHT, MAX_WEIGHT)
