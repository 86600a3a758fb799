"""Saying why values of a file are left out, and refusing the file if too many are."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from ringwatch.limits import MAX_ID_LENGTH
from ringwatch.sources.files.amounts import Floats, Mask
from ringwatch.sources.files.distinct import BLANK, UNUSABLE, Codes
from ringwatch.sources.files.formats.table import Block
from ringwatch.sources.files.layout import Layout
from ringwatch.sources.files.report import EXAMPLES, Report, listed, quoted
from ringwatch.sources.files.times import FUTURE

# A few bad rows are skipped. More than these shares mean that the file was misunderstood.
_MOST_UNREADABLE = 0.1
_MOST_WITH_NO_INSTRUMENT = 0.5  # cash and bonds often have no ticker
_ROWS_TOLERATED = 3


class Fault(NamedTuple):
    role: str  # whose column is to blame; empty for rows that are rightly left out
    reason: str
    rows: Mask
    tolerated: bool = True  # in a few rows


class Skipped:
    def __init__(self, where: str, place: str, layout: Layout, report: Report) -> None:
        self._where, self._place, self._layout, self._report = where, place, layout, report
        self._lost: Counter[tuple[str, str]] = Counter()  # values, by role and reason
        self._first: dict[str, str] = {}  # where each reason first lost one
        self._shares = {"rows with no instrument": _MOST_WITH_NO_INSTRUMENT}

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
        for role, reason, rows, tolerated in faults:
            skip(role, reason, rows[:, None], is_number & bool(role) & (time >= 0))
            self._shares |= {} if tolerated else {reason: 0.0}
        skip("time", "rows whose time is not a date", time == UNUSABLE, is_number)
        skip("time", "rows dated in the future", time == FUTURE, is_number)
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

    def _record(self, role: str, reason: str, examples: list[str], count: int, lost: int) -> None:
        self._report.note(f"skipped {reason}", examples, count)
        if lost:
            self._lost[role, reason] += lost
            self._first.setdefault(reason, examples[0])

    def conclude(self, kept: int) -> None:
        total = kept + self._lost.total()
        tolerated = min(_ROWS_TOLERATED * len(self._layout.values), kept)
        for (role, reason), count in self._lost.items():
            share = self._shares.get(reason, _MOST_UNREADABLE)
            if share and count <= max(tolerated, share * total):
                continue
            advice = "Put quotes around cells that hold the separator, or give --separator."
            if role:
                like = " (a date is like 2024-01-31)" if reason.endswith("not a date") else ""
                advice = (
                    f"Correct them{like}, or choose among {listed(self._layout.header)} with "
                    f"--column {role}=HEADER."
                ) + " For puts and calls, the role is option." * (role == "side")
            self._report.ask(
                reason,
                f"{self._where} has too many {reason} ({count:,} of {total:,} values), such as "
                f"{self._first[reason]}. {advice}",
            )
