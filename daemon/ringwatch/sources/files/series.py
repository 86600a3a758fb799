"""Returns and prices in time order, with one value for each account and time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ringwatch.errors import UserError
from ringwatch.feeds.returns.batch import ReturnBatch
from ringwatch.sources.files.amounts import Floats
from ringwatch.sources.files.distinct import Codes
from ringwatch.sources.files.report import Report, counted, listed
from ringwatch.sources.files.rows import Rows

_MOST_CORRECTED = 0.1
_ALWAYS_TOLERATED = 3


@dataclass
class Series:
    """Sorted by stamp and then account."""

    stamps: NDArray[np.int64]  # bars and instants
    starts: NDArray[np.intp]  # where the values of each stamp start, and where the last stop
    accounts: list[str]
    account: Codes
    value: Floats

    def batches(self) -> Iterator[ReturnBatch]:
        counts = np.diff(self.starts)
        for bar, first, stop in bar_spans(self.stamps[:, 0]):
            part = slice(self.starts[first], self.starts[stop])
            times = np.repeat(self.stamps[first:stop, 1], counts[first:stop])
            yield ReturnBatch(bar, self.accounts, self.account[part], times, self.value[part])

    def times_of_busiest(self) -> NDArray[np.int64]:
        busiest = busiest_account(self.account)
        entries = np.flatnonzero(self.account == busiest)
        return self.stamps[:, 1].take(np.searchsorted(self.starts, entries, side="right") - 1)


def make_series(rows: Rows, accept_any: bool, report: Report) -> Series:
    order = last_of_each(rows, rows.stamp, rows.account, len(rows.accounts), accept_any, report)
    return _pack(
        rows.stamps, rows.stamp[order], rows.accounts, rows.account[order], rows.value[order]
    )


def join_series(parts: list[Series], report: Report) -> Series:
    """Returns from prices, and then returns as given, which win where both have one."""
    accounts = sorted({name for part in parts for name in part.accounts})
    codes = {name: code for code, name in enumerate(accounts)}
    account = np.concatenate(
        [
            np.array([codes[name] for name in part.accounts], np.int32)[part.account]
            for part in parts
        ]
    )
    stamps, ranks = np.unique(np.vstack([p.stamps for p in parts]), axis=0, return_inverse=True)
    counts = np.concatenate([np.diff(part.starts) for part in parts])
    stamp = np.repeat(ranks.astype(np.int32), counts)
    order, first = sort_pairs(stamp, account, len(accounts))
    if twice := int(np.sum(~first)):
        report.note(f"--returns replaced {counted(twice, 'return')} worked out from --prices")
    order = order[np.append(first[1:], True)]
    value = np.concatenate([part.value for part in parts])
    return _pack(stamps, stamp[order], accounts, account[order], value[order])


def _pack(
    stamps: NDArray[np.int64], stamp: Codes, accounts: list[str], account: Codes, value: Floats
) -> Series:
    starts = np.flatnonzero(is_first(stamp))
    return Series(stamps[stamp[starts]], np.append(starts, len(stamp)), accounts, account, value)


def last_of_each(
    rows: Rows, major: Codes, minor: Codes, minors: int, accept_any: bool, report: Report
) -> NDArray[np.intp] | slice:
    """The entries in order of two codes. Of those with the same codes, the last is a correction."""
    if np.all((major[1:] > major[:-1]) | ((major[1:] == major[:-1]) & (minor[1:] > minor[:-1]))):
        return slice(None)
    order, first = sort_pairs(major, minor, minors)
    if first.all():
        return order
    repeats = np.flatnonzero(~first)
    later, earlier = order[repeats], order[repeats - 1]
    differs = ~np.isclose(rows.value[later], rows.value[earlier], rtol=1e-9, atol=0)
    clashes = int(differs.sum())
    if too_many(clashes, len(order)) and not accept_any:
        raise UserError(
            f"{clashes:,} of {len(order):,} values clash with another for the same account and "
            f"time, {explain_clash(rows, earlier[differs][:1], later[differs][:1])}"
        )
    rows.note(report, "repeats, counted once", later[~differs])
    what = "corrections, which replace an earlier value for the account and time"
    rows.note(report, what, later[differs])
    return order.compress(np.append(first[1:], True))


def explain_clash(rows: Rows, earlier: NDArray[np.intp], later: NDArray[np.intp]) -> str:
    """An example, and the likely cause. Only another file is likely to hold corrections."""
    first, second = (rows.files[rows.file(entry)[0]] for entry in (earlier, later))
    if first is not second and second.shares_account:
        advice = "--account names one account for every file: give --file-names '{account}' instead"
    elif first is not second:
        advice = (
            "If each file is another account, give --file-names '{account}'. Only if the later "
            "file corrects the earlier, give --duplicates last"
        )
    elif 0 < second.second_table < rows.line[later[0]]:
        advice = (
            f"A second table starts on {second.place} {second.second_table}: give each table a "
            "file of its own"
        )
    else:
        advice = (
            f"If one of {listed(list(second.header))} tells them apart, name it with --column "
            "account=HEADER or --column time=HEADER"
        )
    return f"as {next(rows.where(earlier))} does with {next(rows.where(later))}. {advice}."


def too_many(faults: int, values: int) -> bool:
    return faults > max(_ALWAYS_TOLERATED, _MOST_CORRECTED * values)


def sort_pairs(
    major: NDArray[np.integer], minor: Codes, minors: int
) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """A stable order by two codes, and which entries in that order start a new pair."""
    keys = major.astype(np.int64)
    keys *= minors
    keys += minor
    bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + bits > 63:
        order = np.argsort(keys, kind="stable")
        return order, is_first(keys[order])
    # Sorting numbers is several times faster than sorting their indices, so each carries its own.
    keys <<= bits
    keys += np.arange(len(keys), dtype=np.int32)
    keys.sort()
    first = np.ones(len(keys), bool)
    for start in range(1, len(keys), 2**20):
        first[start : start + 2**20] = np.diff(keys[start - 1 : start + 2**20] >> bits)
    keys &= (1 << bits) - 1
    return keys, first


def is_first(keys: NDArray[np.integer]) -> NDArray[np.bool_]:
    """Which entries start a run of equal keys."""
    first = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=first[1:])
    return first


def bar_spans(bars: NDArray[np.int64]) -> Iterator[tuple[int, int, int]]:
    """Each bar, with where its run starts and stops."""
    starts = np.flatnonzero(is_first(bars)).tolist()
    return zip(bars[starts].tolist(), starts, [*starts[1:], len(bars)], strict=False)


def busiest_account(codes: Codes) -> int:
    return int(np.bincount(codes[: 2**21]).argmax())
