"""Saying why values of a file are left out, and refusing the file if too many are."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ringwatch.limits import MAX_ID_LENGTH
from ringwatch.sources.files.amounts import Floats
from ringwatch.sources.files.distinct import BLANK, UNUSABLE, Codes
from ringwatch.sources.files.formats.table import Block
from ringwatch.sources.files.layout import Layout
from ringwatch.sources.files.report import EXAMPLES, Report, listed, quoted
from ringwatch.sources.files.times import FUTURE

Mask = NDArray[np.bool_]
# A few bad rows are skipped. More than these shares mean that the file was misunderstood.
_MOST_UNREADABLE = 0.1
_MOST_WITH_NO_INSTRUMENT = 0.5  # cash and bonds often have no ticker
_ROWS_TOLERATED = 3


class Fault(NamedTuple):
    role: str  # whose column is to blame; empty for rows that are rightly left out
    reason: str
    rows: Mask


class Skipped:
    def __init__(self, where: str, place: str, layout: Layout, report: Report) -> None:
        self._where, self._place, self._layout, self._report = where, place, layout, report
        self._lost: Counter[tuple[str, str]] = Counter()  # values, by role and reason
        self._first: dict[str, str] = {}  # where each reason first lost one

    def examples(self, block: Block, chosen: Mask, cells: pl.Series | None) -> list[str]:
        """The first few chosen cells, each with its line."""
        found = []
        for at in np.flatnonzero(chosen)[:EXAMPLES].tolist():
            text = "" if cells is None or cells[at] is None else str(cells[at]).strip()
            line = block.lines[at // chosen.shape[1]]
            found.append(f"{self._place} {line}" + (f" ({quoted(text)})" if text else ""))
        return found

    def explain_ragged(self, block: Block) -> None:
        short = (f"{self._place} {line}" for line in block.short)
        what = "rows with fewer cells than the header, read as if the last ones were blank"
        self._report.note(what, short, len(block.short))
        long = [f"{self._place} {line}" for line in block.overlong[:EXAMPLES]]
        count, width = len(block.overlong), len(self._layout.values)
        self._record("", "rows with more cells than the header", long, count, count * width)

    def explain(
        self,
        block: Block,
        codes: Mapping[str, Codes],
        numbers: Floats,
        value: str,
        most: float,
        faults: Sequence[Fault],
    ) -> None:
        """Give each cell that is left out the first reason that applies. A blank needs none."""
        is_number, filled = np.isfinite(numbers), ~np.isnan(numbers)
        unexplained = np.ones(numbers.shape, bool)

        def skip(role: str, reason: str, faulty: Mask, lost: Mask) -> None:
            hit = faulty & unexplained
            if hit.any():
                unexplained[hit] = False
                shown = hit if role == value else (hit.sum(axis=1, keepdims=True) > 0)
                cells = block.values if role == value else block.keys.get(role)
                examples = self.examples(block, shown, cells)
                self._record(role, reason, examples, int(shown.sum()), int((hit & lost).sum()))

        time = codes["time"]
        unexplained[self._repeated_headers(block, time)] = False
        skip("time", "rows whose time is not a date", time == UNUSABLE, is_number)
        skip("time", "rows dated in the future", time == FUTURE, is_number)
        for role, reason, rows in faults:
            skip(role, reason, rows[:, None], is_number & bool(role))
        written = filled.any(axis=1, keepdims=True)
        for role in block.keys.keys() & codes.keys() - {"time"}:
            written |= codes[role] != BLANK
        if "instrument" in codes:
            skip("instrument", f"rows with no {value}", written & ~filled, is_number)
        for role, each in codes.items():
            skip(role, f"rows with no {role}", (each == BLANK) & written, is_number)
            too_long = f"rows whose {role} is over {MAX_ID_LENGTH} characters"
            skip(role, too_long, each == UNUSABLE, is_number)
        skip(value, "values that are not numbers", np.isinf(numbers), filled)
        skip(value, f"values beyond ±{most:g}", np.abs(numbers) > most, filled)

    def _repeated_headers(self, block: Block, time: Codes) -> list[int]:
        """Joined exports repeat the header. If it differs, the rows below mean something else."""
        layout = self._layout
        if "time" not in block.keys or block.keys["time"].dtype != pl.String:
            return []
        header, width = layout.header, len(layout.values)
        names = [header[at] for at in layout.values]
        labels = block.keys["time"].fill_null("").str.strip_chars(" \ufeff")
        rows = np.flatnonzero((time[:, 0] < 0) & (labels == header[layout.keys["time"]]).to_numpy())
        repeats = []
        for row in rows.tolist():
            cells = [str(cell or "").strip() for cell in block.values.slice(row * width, width)]
            if cells == names:
                repeats.append(row)
            elif labels[row] and any(cells):
                raise ValueError(
                    f"a second table, with other columns, starts on {layout.table.unit} "
                    f"{block.lines[row]}; give each table a file of its own"
                )
        lines = (f"{self._place} {block.lines[row]}" for row in repeats)
        self._report.note("skipped repeats of the header", lines, len(repeats))
        return repeats

    def _record(self, role: str, reason: str, examples: list[str], count: int, lost: int) -> None:
        self._report.note(f"skipped {reason}", examples, count)
        if lost:
            self._lost[role, reason] += lost
            self._first.setdefault(reason, examples[0])

    def conclude(self, kept: int) -> None:
        total = kept + self._lost.total()
        tolerated = min(_ROWS_TOLERATED * len(self._layout.values), kept)
        for (role, reason), count in self._lost.items():
            lenient = reason == "rows with no instrument"
            share = _MOST_WITH_NO_INSTRUMENT if lenient else _MOST_UNREADABLE
            if count <= max(tolerated, share * total):
                continue
            advice = "Put quotes around cells that hold the separator, or give --separator."
            if role:
                like = " (a date is like 2024-01-31)" if reason.endswith("not a date") else ""
                advice = (
                    f"Correct them{like}, or choose among {listed(self._layout.header)} with "
                    f"--column {role}=HEADER."
                )
            self._report.ask(
                reason,
                f"{self._where} has too many {reason} ({count:,} of {total:,} values), such as "
                f"{self._first[reason]}. {advice}",
            )
