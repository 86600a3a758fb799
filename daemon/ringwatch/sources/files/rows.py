"""One input as columns of checked values, and what is known of its files."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ringwatch.sources.files.amounts import Floats
from ringwatch.sources.files.distinct import Codes, sort_names
from ringwatch.sources.files.headers import Kind
from ringwatch.sources.files.report import EXAMPLES, Report, name_files, quoted
from ringwatch.sources.files.times import Until


@dataclass
class FileFacts:
    """What is kept of a file, for the checks that wait until every file has been read."""

    kind: Kind
    where: str
    place: str  # the words that go before a line's number
    header: tuple[str, ...]
    is_workbook: bool
    percent_header: bool
    times: Codes = field(default_factory=lambda: np.zeros(0, np.int32))  # each that it mentions
    signed: str = ""  # where a value has a % sign
    unsigned: str = ""  # where one has none
    lacks_side: bool = False  # and has columns to spare, one of which may be it
    second_table: int = 0  # the line on which its header first comes again
    shares_account: bool = False  # it has the one that --account gives to every file
    used: set[str] = field(default_factory=set)  # the roles that got the header chosen for them
    id_pairs: list[pl.DataFrame] = field(default_factory=list)  # tickers, with securities' ids
    id_headers: tuple[str, ...] = ()  # their role, and the two headers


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
    files: list[FileFacts]
    ends: NDArray[np.int64]  # where each file's entries stop

    @property
    def source(self) -> str:
        return name_files([file.where for file in self.files])

    def file(self, entries: NDArray[np.intp]) -> NDArray[np.intp]:
        return np.searchsorted(self.ends, entries, side="right")

    def where(self, entries: NDArray[np.intp]) -> Iterator[str]:
        for entry, file in zip(entries, self.file(entries[:EXAMPLES]), strict=False):
            account = quoted(self.accounts[self.account[entry]])
            yield f"{self.files[file].place} {self.line[entry]} ({account})"

    def note(self, report: Report, what: str, entries: NDArray[np.intp]) -> None:
        report.note(what, self.where(entries), len(entries))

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
