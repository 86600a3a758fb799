"""Choosing the sheet, the time column and the layout of a file."""

import re
from collections.abc import Sequence
from itertools import pairwise

from ringwatch.errors import UserError
from ringwatch.settings.files import FileSettings
from ringwatch.sources.files.candidates import weigh_candidates
from ringwatch.sources.files.formats.table import Table
from ringwatch.sources.files.header_row import count_filled, edges, find_header, is_units
from ringwatch.sources.files.headers import (
    ROLES,
    VALUE_ROLE,
    Found,
    Kind,
    find_roles,
    plain,
    says_percent,
)
from ringwatch.sources.files.layout import Layout
from ringwatch.sources.files.report import listed, quoted
from ringwatch.sources.files.spellings import is_date, is_time
from ringwatch.sources.files.wide import arrange_series

_CLOCK = re.compile(r"(1899-12-3[01] )?\d\d?:\d\d.*")
_DIGITS_OF_A_CLOCK = re.compile(r"[0-2]?\d([0-5]\d){1,2}")
_ENDS_IN_PERCENT = re.compile(r"\D%[)\]]?$|^%$")  # not a fund called Equity 60%


class NoTable(UserError):
    """The file can be read, but holds nothing of the kind."""


def choose_layout(where: str, tables: Sequence[Table], kind: Kind, options: FileSettings) -> Layout:
    """The layout of a file's table, or of the one sheet in a workbook that holds such data."""
    tables = [table for table in tables if any(map(count_filled, table.head))]
    if not tables:
        raise UserError(f"{where} is empty")
    names = [table.sheet for table in tables]
    missed = options.sheet and names[0].casefold() not in ("", options.sheet.casefold(), kind)
    if missed and (len(tables) > 1 or kind in VALUE_ROLE):
        raise UserError(f"{where} has no sheet {quoted(options.sheet)}, only {listed(names)}")
    layouts = [layout for table in tables if (layout := _find_layout(table, kind, options))]
    if not layouts:
        raise NoTable(
            f"{where}: found no header with rows of {kind} below it. The first row is "
            f"{listed(next(filter(count_filled, tables[0].head)))}, and the columns needed are "
            f"{', '.join(ROLES[kind])}. If the cells are not split rightly, give --separator."
        )
    usable = [layout for layout in layouts if not layout.unknown] or layouts
    if len(usable) > 1:
        sheets = listed([layout.table.sheet for layout in usable])
        raise UserError(
            f"{where}: the sheets {sheets} could each be the {kind}. Give --sheet NAME."
        )
    return usable[0]


def _find_layout(table: Table, kind: Kind, options: FileSettings) -> Layout | None:
    at = find_header(table, kind, options.columns)
    if at is None:
        return None
    layout = Layout(table, [cell.strip() for cell in table.head[at]], at + 1)
    found = find_roles(layout.header, kind, options.columns)
    if kind in VALUE_ROLE:
        _find_time(layout, found, kind, "time" in options.columns)
    if "time" in layout.keys:  # whatever is written above the dates, they have no other role
        taken = {*layout.keys.values(), *([] if "id" in ROLES[kind] else _row_numbers(layout))}
        rest = ["" if at in taken else cell for at, cell in enumerate(layout.header)]
        found = find_roles(rest, kind, options.columns) | {"time": [layout.keys["time"]]}
    if kind in ("returns", "prices"):
        arrange_series(layout, found, kind, options)
    else:
        if kind in VALUE_ROLE:
            weigh_candidates(layout, found, kind, options.columns)
        layout.take_long(found, kind)
    if layout.values:
        _read_units(layout)
    return layout


def _find_time(layout: Layout, found: Found, kind: Kind, chosen: bool) -> None:
    """Prefer a column of dates to one that is only named so, and join a date to a time of day."""
    names = {at: plain(layout.header[at]) for at in edges(layout.header)}
    named = [at for name in ROLES[kind]["time"] for at in names if names[at] == name]
    clocks = [at for at in named if layout.mostly(at, _CLOCK.fullmatch)]
    if not (chosen and "time" in found):
        dated = [at for at in named if at not in clocks and layout.mostly(at, is_time)]
        # Among holdings, a date with an unknown name may as well be a bond's maturity.
        if not dated and kind != "holdings":
            dated = [at for at in names if layout.mostly(at, is_date)]
            free = not (dated or named) and [0] not in found.values()
            if 0 in dated or (free and layout.mostly(0, is_time)):
                dated = [0]
            elif len(dated) > 1:
                dated = []
        if dated:
            found["time"] = dated[:1]
    if "time" in found:
        layout.keys["time"] = found["time"][0]
        timed = [at for at in named if names[at].endswith(("time", "时间"))]
        clocks += [at for at in timed if layout.mostly(at, _DIGITS_OF_A_CLOCK.fullmatch)]
        if clocks and clocks[0] != layout.keys["time"]:
            layout.keys["clock"] = clocks[0]


def _row_numbers(layout: Layout) -> list[int]:
    """Columns called id that count the rows of a database, and so name no account."""
    times = layout.column(layout.keys["time"])
    # Accounts 1, 2, 3 would start again when the time changes.
    return [
        at
        for at in edges(layout.header)
        if plain(layout.header[at]) == "id"
        and len(set(times)) > 1
        and all(map(str.isdecimal, cells := layout.column(at)))
        and all(int(after) == int(before) + 1 for before, after in pairwise(cells))
    ]


def _read_units(layout: Layout) -> None:
    says = _ENDS_IN_PERCENT.search if layout.across else says_percent
    layout.percent = all(says(layout.header[at]) for at in layout.values)
    below = next(iter(layout.table.head[layout.start :]), [])
    if not layout.table.named and count_filled(below) and is_units(below):
        layout.start += 1
        layout.percent |= all(at < len(below) and says_percent(below[at]) for at in layout.values)
