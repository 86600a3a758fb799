"""Reading the files of one input into columns of checked values."""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ringwatch.bars import DAY
from ringwatch.errors import UserError
from ringwatch.settings.root import Settings
from ringwatch.sources.files.amounts import Floats
from ringwatch.sources.files.arranging import choose_layout
from ringwatch.sources.files.distinct import Codes, Ids, note_spoiled, sort_names
from ringwatch.sources.files.headers import ROLES, Kind
from ringwatch.sources.files.one_file import FileFacts, OneFile
from ringwatch.sources.files.opening import list_files, open_tables
from ringwatch.sources.files.report import EXAMPLES, Report, quoted
from ringwatch.sources.files.times import QUARTER_HOUR, Times, Until
from ringwatch.sources.files.units import settle_units


@dataclass
class Rows:
    """One entry for each value, in the order of the files and their lines."""

    stamps: NDArray[np.int64]  # each distinct bar and instant, sorted; also those with no value
    accounts: list[str]  # sorted
    instruments: list[str]  # sorted
    stamp: Codes
    account: Codes
    instrument: Codes  # empty, except for holdings and trades
    value: Floats
    details: pl.DataFrame  # what else a row of this kind says
    line: Codes
    places: list[str]  # for each file, the words that go before a line's number
    ends: NDArray[np.int64]  # where each file's entries stop
    headers: set[tuple[str, ...]]
    source: str  # the file's name, or how many there were

    def file(self, entries: NDArray[np.intp]) -> NDArray[np.intp]:
        return np.searchsorted(self.ends, entries, side="right")

    def where(self, entries: NDArray[np.intp]) -> Iterator[str]:
        for entry, file in zip(entries, self.file(entries[:EXAMPLES]), strict=False):
            account = quoted(self.accounts[self.account[entry]])
            yield f"{self.places[file]} {self.line[entry]} ({account})"

    def keep(self, kept: NDArray[np.bool_]) -> "Rows":
        account, instrument = self.account[kept], self.instrument[kept[: len(self.instrument)]]
        return replace(
            self,
            accounts=sort_names(self.accounts, account),
            instruments=sort_names(self.instruments, instrument),
            stamp=self.stamp[kept],
            account=account,
            instrument=instrument,
            value=self.value[kept],
            details=self.details.filter(kept) if self.details.width else self.details,
            line=self.line[kept],
            ends=np.searchsorted(np.flatnonzero(kept), self.ends),
        )

    def until(self, until: Until) -> "Rows":
        admitted = until.admits(self.stamps)
        rows = self.keep(admitted[self.stamp])
        ranks = np.cumsum(admitted, dtype=np.int32) - 1
        return replace(rows, stamps=self.stamps[admitted], stamp=ranks[rows.stamp])


def read_rows(settings: Settings, kind: Kind, paths: Sequence[Path], report: Report) -> Rows:
    """Questions are left in the report, and the rows mean nothing until it is settled."""
    options = settings.files
    times = Times(settings.bars, options.date_order, report)
    ids = {"account": Ids(), "instrument": Ids()}
    coders = {role: each for role, each in {"time": times, **ids}.items() if role in ROLES[kind]}
    # These grow in place, where joining the blocks at the end would need twice the memory.
    columns = {name: array("i") for name in ("time", "account", "instrument", "line")}
    values, ends, files, details = array("d"), [0], [], []
    for path in list_files(paths, report):
        with open_tables(path, kind, options) as tables:
            layout = choose_layout(str(path), tables, kind, options)
            file = OneFile(path, layout, kind, options, report)
            _check_size(settings, kind, len(values) + layout.table.rows * len(layout.values), 0)
            for codes, numbers, more in file.read(coders):
                details.append(more)
                values.frombytes(numbers.data.cast("B"))
                for name, column in codes.items():
                    columns[name].frombytes(column.data.cast("B"))
                _check_size(settings, kind, len(values), len(ids["account"].codes))
        files.append(file.facts)
        ends.append(len(values))
    time, account, instrument, line = (np.frombuffer(each, np.int32) for each in columns.values())
    value = np.frombuffer(values, np.float64)
    parts = [slice(*pair) for pair in pairwise(ends)]
    stamps, used = _place_times(times, files, [time[part] for part in parts])
    for facts, part, mentioned in zip(files, parts, used, strict=True):
        settle_units(facts, value[part], stamps[mentioned, 1], options.units, report)
    detail = pl.concat(details) if details else pl.DataFrame()
    if "past" in detail:
        stamps, time = _exact_stamps(stamps, time, detail["past"].to_numpy(), settings.bars.length)
    accounts = sort_names(list(ids["account"].codes), account)
    instruments = sort_names(list(ids["instrument"].codes), instrument)
    for names in (accounts, instruments):
        note_spoiled(names, report)
    return Rows(
        stamps=stamps,
        accounts=accounts,
        instruments=instruments,
        stamp=time,
        account=account,
        instrument=instrument,
        value=value,
        details=detail,
        line=line,
        places=[file.place for file in files],
        ends=np.array(ends[1:]),
        headers={file.header for file in files},
        source=files[0].where if len(files) == 1 else f"{len(files):,} files",
    )


def _place_times(
    times: Times, files: list[FileFacts], parts: list[Codes]
) -> tuple[NDArray[np.int64], list[Codes]]:
    """The distinct stamps, and those of each file. The parts are changed in place to index them."""
    fitting: dict[tuple[str, ...], list[set[int]]] = defaultdict(list)
    for file in files:
        if (orders := times.fitting(file.times)) not in fitting[file.header]:
            fitting[file.header].append(orders)
    chosen = [times.choose_order(file.where, file.times, fitting[file.header]) for file in files]
    candidates = times.stamps()
    used = np.zeros(candidates.shape[:2], bool)
    for file, order in zip(files, chosen, strict=True):
        used[file.times, order] = True
    stamps, ranks = np.unique(candidates[used], axis=0, return_inverse=True)
    table = np.zeros(used.shape, np.int32)
    table[used] = ranks.ravel()
    for part, order in zip(parts, chosen, strict=True):
        part[:] = table[:, order][part]
    return stamps, [table[file.times, order] for file, order in zip(files, chosen, strict=True)]


def _exact_stamps(
    quarters: NDArray[np.int64], quarter: Codes, past: NDArray[np.int64], bar_length: int
) -> tuple[NDArray[np.int64], Codes]:
    keys, stamp = np.unique(quarter.astype(np.int64) * QUARTER_HOUR + past, return_inverse=True)
    stamps = quarters[keys // QUARTER_HOUR]
    stamps[:, 1] += keys % QUARTER_HOUR
    if bar_length < DAY:
        stamps[:, 0] = stamps[:, 1] - stamps[:, 1] % bar_length
    return stamps, stamp.astype(np.int32)


def _check_size(settings: Settings, kind: Kind, values: int, accounts: int) -> None:
    if values > settings.files.max_values:
        raise UserError(
            f"the {kind} hold more than {settings.files.max_values:,} values. Give a shorter "
            "history, or raise files.max_values if there is memory for 50 bytes a value."
        )
    check_accounts(settings, "returns" if kind == "prices" else kind, accounts)


def check_accounts(settings: Settings, feed: str, accounts: int) -> None:
    most = getattr(settings, feed, settings.holdings).max_accounts
    if accounts > most:
        raise UserError(f"the {feed} have more than {most:,} accounts ({feed}.max_accounts)")
