"""Reading the files of one input into columns of checked values."""

from array import array
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ringwatch.bars import DAY
from ringwatch.errors import UserError
from ringwatch.settings.files import FileSettings
from ringwatch.settings.root import Settings
from ringwatch.sources.files.arranging import NoTable, choose_layout
from ringwatch.sources.files.checks import check_midnights, check_tickers
from ringwatch.sources.files.distinct import Codes, Ids, InstrumentIds, note_spoiled, sort_names
from ringwatch.sources.files.headers import ROLES, Kind
from ringwatch.sources.files.layout import Layout
from ringwatch.sources.files.not_data import is_just_total, missing_codes
from ringwatch.sources.files.one_file import OneFile
from ringwatch.sources.files.opening import Source, explaining, open_tables, split_suffix
from ringwatch.sources.files.report import Report, quoted
from ringwatch.sources.files.rows import FileFacts, Rows
from ringwatch.sources.files.times import QUARTER_HOUR, Times
from ringwatch.sources.files.units import settle_units


def read_rows(settings: Settings, kind: Kind, sources: list[Source], report: Report) -> Rows:
    """Questions are left in the report, and the rows mean nothing until it is settled."""
    options, alone = settings.files, len(sources) == 1
    times = Times(settings.bars, options.date_order, report)
    ids = {"account": Ids(), "instrument": InstrumentIds()}
    coders = {role: each for role, each in {"time": times, **ids}.items() if role in ROLES[kind]}
    # These grow in place, where joining the blocks at the end would need twice the memory.
    columns = {name: array("i") for name in ("time", "account", "instrument", "line")}
    values, ends, files, details = array("d"), [0], [], []
    for source, layout in _layouts(sources, kind, options, report):
        with explaining(source.path, options.encoding_of(source.path)):
            file = OneFile(source.path, layout, kind, options, report)
            check_size(settings, kind, len(values) + layout.table.rows * len(layout.values), 0)
            for codes, numbers, more in file.read(coders, alone):
                details.append(more)
                values.frombytes(numbers.data.cast("B"))
                for name, column in codes.items():
                    columns[name].frombytes(column.data.cast("B"))
                check_size(settings, kind, len(values), len(ids["account"].codes))
        files.append(file.facts)
        ends.append(len(values))
    time, account, instrument, line = (np.frombuffer(each, np.int32) for each in columns.values())
    value = np.frombuffer(values, np.float64)
    parts = [slice(*pair) for pair in pairwise(ends)]
    stamps, used = _place_times(times, files, [time[part] for part in parts])
    for facts, part, mentioned in zip(files, parts, used, strict=True):
        settle_units(facts, value[part], stamps[mentioned, 1], options.units, alone, report)
    detail = pl.concat(details, how="diagonal") if details else pl.DataFrame()
    if "past" in detail:
        past = detail["past"].fill_null(0).to_numpy()
        stamps, time = _exact_stamps(stamps, time, past, settings.bars.length)
    rows = Rows(
        stamps=stamps,
        accounts=sort_names(list(ids["account"].codes), account),
        instruments=sort_names(list(ids["instrument"].codes), instrument),
        stamp=time,
        account=account,
        instrument=instrument,
        value=value,
        details=detail,
        line=line,
        files=files,
        ends=np.array(ends[1:]),
    )
    for names in (rows.accounts, rows.instruments):
        note_spoiled(names, report)
    check_tickers(files, report)
    if not times.are_local():
        check_midnights(settings.bars, stamps, time, account, rows.source, report)
    return _only_data(rows, kind, parts, report)


def _only_data(rows: Rows, kind: Kind, files: list[slice], report: Report) -> Rows:
    """Without codes for a missing value, and without totals of several accounts."""
    skipped = np.concatenate([missing_codes(kind, rows.value[file]) for file in files])
    what = "skipped codes for a missing value" + ", and losses of over 100%" * (kind == "returns")
    rows.note(report, what, np.flatnonzero(skipped))
    totals = [code for code, name in enumerate(rows.accounts) if is_just_total(name)]
    if 0 < len(totals) < len(rows.accounts):
        names = (quoted(rows.accounts[code]) for code in totals)
        report.note("skipped totals of accounts", names, len(totals))
        skipped |= np.isin(rows.account, totals)
    return rows.keep(~skipped) if skipped.any() else rows


def _layouts(
    sources: list[Source], kind: Kind, options: FileSettings, report: Report
) -> Iterator[tuple[Source, Layout]]:
    """A folder's files of some format are left out if none of them has anything of the kind."""
    strays: dict[str, list[tuple[Source, NoTable]]] = defaultdict(list)
    formats = set()
    for source in sources:
        _, suffix = split_suffix(source.path)
        with open_tables(source, kind, options) as tables:
            try:
                layout = choose_layout(str(source.path), tables, kind, options)
                if source.found and not (layout.keys or layout.values):
                    raise NoTable(layout.ask_for_columns(str(source.path)))
            except NoTable as error:
                if not source.found:
                    raise
                strays[suffix].append((source, error))
                continue
            formats.add(suffix)
            yield source, layout
    for suffix, files in strays.items():
        if suffix in formats or not formats:
            pick = " To leave it out, name the others with a glob in quotes." * bool(formats)
            raise UserError(f"{files[0][1]}{pick}")
        report.note(f"left out, with no {kind}", (str(each.path) for each, _ in files), len(files))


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


def check_size(settings: Settings, kind: str, values: int, accounts: int) -> None:
    if values > settings.files.max_values:
        raise UserError(
            f"the {kind} hold more than {settings.files.max_values:,} values. Give a shorter "
            "history, or raise files.max_values if there is memory for 50 bytes a value."
        )
    feed = "returns" if kind == "prices" else kind
    if accounts > (most := getattr(settings, feed).max_accounts):
        raise UserError(f"the {feed} have more than {most:,} accounts ({feed}.max_accounts)")
