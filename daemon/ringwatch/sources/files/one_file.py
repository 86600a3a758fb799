"""Reading one file of returns, prices or holdings into codes and numbers."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from ringwatch.limits import MAX_QUANTITY, MAX_RETURN, MAX_WEIGHT
from ringwatch.settings.files import FileSettings
from ringwatch.sources.files.amounts import Amounts, Floats, Mask
from ringwatch.sources.files.distinct import BLANK, Codes, Distinct, as_text, clean_ids
from ringwatch.sources.files.formats.table import Block, text_series
from ringwatch.sources.files.headers import VALUE_ROLE, Kind
from ringwatch.sources.files.layout import Layout
from ringwatch.sources.files.opening import name_parts
from ringwatch.sources.files.position_cells import PositionCells, with_options
from ringwatch.sources.files.report import Report, quoted
from ringwatch.sources.files.rows import FileFacts
from ringwatch.sources.files.skipping import Fault, Skipped
from ringwatch.sources.files.tables_within import refuse_sections, repeated_headers
from ringwatch.sources.files.times import FUTURE, split_quarter_hours
from ringwatch.sources.files.trade_cells import (
    TradeCells,
    changes_another,
    split_bought_and_sold,
    with_stand_in,
)


class Values(NamedTuple):
    """A block's good values."""

    codes: dict[str, Codes]  # of their times and ids, and their lines
    numbers: Floats
    details: pl.DataFrame  # what else their kind of row says


class OneFile:
    def __init__(
        self, path: Path, layout: Layout, kind: Kind, options: FileSettings, report: Report
    ) -> None:
        table = layout.table
        where = f"{path} (sheet {quoted(table.sheet)})" if table.sheet else str(path)
        place = f"{path.name} {table.unit}"
        header = tuple(layout.header)
        self.facts = FileFacts(kind, where, place, header, bool(table.sheet), layout.percent)
        self._layout, self._report, self._units = layout, report, options.units
        self._amounts = Amounts(options.decimal, table.separator)
        self._skipped = Skipped(where, place, layout, report)
        self._cells: TradeCells | PositionCells | None = None
        if kind in ("holdings", "trades"):
            self._cells = TradeCells(layout, self._amounts) if kind == "trades" else PositionCells()
        self.facts.used = layout.uses(options.columns, VALUE_ROLE[kind])
        spare = len(list(filter(None, header))) > len(layout.keys) + 1
        self.facts.lacks_side = spare and not {"side", "sold"} & {*layout.keys, *options.columns}
        self._given = {"account": options.account, "time": options.time}
        self._given |= (in_name := name_parts(path, options.names))
        one_column = len(layout.values) == 1 and layout.header[layout.values[0]]
        if self._given["account"] and layout.across.get("account") == [one_column]:
            layout.across.clear()  # so the header names the field, not the account
        self.facts.shares_account = "account" not in {*layout.keys, *layout.across, *in_name}

    def read(self, coders: Mapping[str, Distinct], alone: bool) -> Iterator[Values]:
        layout, where = self._layout, self.facts.where
        if layout.unknown:
            self._report.ask("columns", layout.ask_for_columns(where))
        across = {
            role: self._across(role, coder, alone)
            for role, coder in coders.items()
            if role not in layout.keys and role not in layout.unknown
        }
        if layout.unknown:  # the times may still have a question of their own
            if "time" in layout.keys:
                first_times = text_series(layout.column(layout.keys["time"]))
                self._mention(coders["time"].encode(first_times))
            return
        self._describe()
        kept = 0
        for block in layout.table.blocks(layout.wanted):
            values = self._sift(split_bought_and_sold(block), coders, across)
            kept += len(values.numbers)
            yield values
        self._skipped.conclude(kept)
        if not kept:
            self._report.note("files with no values", [where])
        if self._amounts.doubt:
            self._report.ask(
                "decimal",
                f"{where}: the mark in {self._amounts.doubt} could be a decimal mark or a "
                "thousands separator. Give --decimal point or --decimal comma.",
            )

    def _across(self, role: str, coder: Distinct, alone: bool) -> Codes:
        """The codes of a role that has no column: one for each column of values."""
        texts = self._layout.across.get(role) or [self._given.get(role) or ""]
        codes = coder.encode(text_series(texts))
        if role not in self._layout.across and codes[0] < 0:
            where = self.facts.where
            question = self._layout.ask_for_key(where, role, alone)
            if texts[0]:
                cause = "is in the future" if codes[0] == FUTURE else "cannot be used"
                question = f"{where}: the {role} given for it, {quoted(texts[0])}, {cause}."
            self._report.ask(role, question)
            codes = coder.encode(text_series(["2000-01-01"]))  # a stand-in, to read on
        return codes[None, :]

    def _describe(self) -> None:
        layout, report = self._layout, self._report
        names = {role: layout.header[at] for role, at in layout.keys.items() if " " not in role}
        accounts, field_name = layout.across.get("account", []), layout.header[layout.values[0]]
        if "time" not in layout.across and field_name not in accounts[:1]:
            names[VALUE_ROLE[self.facts.kind]] = field_name
        report.note_columns(names)
        report.note("a column for each account", map(quoted, accounts), len(accounts))
        report.note(
            "columns not read as accounts", map(quoted, layout.ignored), len(layout.ignored)
        )
        for role, given in self._given.items():
            if given and (role in layout.keys or role in layout.across):
                what = f"files that name their own {role}, so the one given is not used"
                report.note(what, [self.facts.where])

    def _mention(self, codes: Codes) -> None:
        codes = codes.ravel()
        counts = np.bincount(codes[codes > BLANK])
        self.facts.times = np.union1d(self.facts.times, np.flatnonzero(counts).astype(np.int32))

    def _sift(
        self, block: Block, coders: Mapping[str, Distinct], across: Mapping[str, Codes]
    ) -> Values:
        kind, shape = self.facts.kind, (len(block.lines), len(self._layout.values))
        block = _with_clock(block)
        details = self._cells.details(block) if self._cells else pl.DataFrame()
        numbers, signed = self._amounts.read(block.values)
        numbers, signed = numbers.reshape(shape), signed.reshape(shape)
        faults = [self._headers_in(block, numbers, bool(across))]
        faults += self._cells.sign(block, details, numbers[:, 0]) if self._cells else []
        keys = dict(with_options(block).keys)
        if kind == "trades" and "instrument" in keys:
            keys["instrument"] = with_stand_in(keys["instrument"], details, numbers[:, 0])
        if kind == "trades" and "time" in keys:
            keys["time"], past = split_quarter_hours(keys["time"])
            details = details.with_columns(past=past)
        codes = {
            role: across[role] if role in across else coder.encode(keys[role])[:, None]
            for role, coder in coders.items()
        }
        self._mention(codes["time"])
        most = {"returns": MAX_RETURN, "trades": MAX_QUANTITY}.get(kind, MAX_WEIGHT)
        keep = np.abs(numbers) <= most
        for each in codes.values():
            keep &= each >= 0
        for fault in faults:
            keep[fault.rows] = False
        self._skipped.explain_ragged(block)
        if not (complete := keep.all()):
            self._skipped.explain(block, codes, numbers, VALUE_ROLE[kind], most, faults)
            if kind == "trades":
                self._refuse_lost_changes(block, changes_another(details, faults)[:, None] & ~keep)
        self._apply_signs(block, numbers, signed & keep, keep)
        self._pair_ids(block, keep)
        codes["line"] = block.lines[:, None]
        flat = {role: np.broadcast_to(each, shape).ravel() for role, each in codes.items()}
        if complete:
            return Values(flat, numbers.ravel(), details)
        flat = {role: each[keep.ravel()] for role, each in flat.items()}
        return Values(flat, numbers[keep], details.filter(keep[:, 0]) if self._cells else details)

    def _refuse_lost_changes(self, block: Block, lost: Mask) -> None:
        for example in self._skipped.examples(block, lost, None)[:1]:
            self._report.ask(
                "original_id",
                f"{example} cancels or corrects a trade, but its time, account, instrument, side "
                "or quantity is missing or cannot be read. Complete that row.",
            )

    def _headers_in(self, block: Block, numbers: Floats, has_given_key: bool) -> Fault:
        repeats = repeated_headers(self._layout, block, numbers)
        if self._cells and has_given_key:
            refuse_sections(self._layout, block, numbers, repeats)
        if repeats and not self.facts.second_table:
            self.facts.second_table = int(block.lines[repeats[0]])
        return Fault("", "repeats of the header", np.isin(np.arange(len(numbers)), repeats))

    def _pair_ids(self, block: Block, keep: Mask) -> None:
        for role in ("account", "instrument"):
            if (other := f"{role} id") in block.keys:
                header, keys = self._layout.header, self._layout.keys
                self.facts.id_headers = role, header[keys[role]], header[keys[other]]
                both = {"ticker": clean_ids(block.keys[role]), "id": clean_ids(block.keys[other])}
                self.facts.id_pairs.append(
                    pl.DataFrame(both).filter(keep[:, 0]).drop_nulls().unique()
                )

    def _apply_signs(self, block: Block, numbers: Floats, signed: Mask, keep: Mask) -> None:
        """Bring values with and without a % sign to one unit. Weights stay in percent."""
        facts = self.facts
        if not facts.unsigned and (bare := keep & ~signed & (numbers != 0)).any():
            facts.unsigned = self._skipped.examples(block, bare, block.values)[0]
        if not facts.signed and signed.any():
            facts.signed = self._skipped.examples(block, signed, block.values)[0]
        if facts.kind == "returns":
            percent = self._units == "percent" or (facts.percent_header and not self._units)
            np.divide(numbers, 100, out=numbers, where=percent or signed)
        elif facts.kind == "holdings" and self._units == "fraction":
            np.divide(numbers, 100, out=numbers, where=signed)


def _with_clock(block: Block) -> Block:
    """Join a column of dates to its column of times of day."""
    if "clock" not in block.keys:
        return block
    day = as_text(block.keys["time"]).str.strip_chars().str.replace(r"[ T]00:00:00[.0]*$", "")
    clock = as_text(block.keys["clock"]).str.replace(r"^1899-12-3[01] ", "").fill_null("")
    clock = clock.str.replace(r"^(\d\d?)(\d\d)(\d\d)$", "$1:$2:$3")
    clock = clock.str.replace(r"^(\d\d?)(\d\d)$", "$1:$2")
    # A date that has a time of day already keeps it.
    joined = day.zip_with(day.str.contains(":", literal=True), day + " " + clock)
    return block._replace(keys={**block.keys, "time": joined})
