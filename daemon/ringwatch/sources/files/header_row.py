"""Finding the header among titles, export details and rows of units."""

import re
from itertools import islice

from ringwatch.sources.files.formats.table import Table
from ringwatch.sources.files.headers import TIME_NAMES, VALUE_ROLE, Chosen, Kind, find_roles, plain
from ringwatch.sources.files.not_data import is_just_total
from ringwatch.sources.files.spellings import is_date, is_time

Row = list[str]
EDGE = 40  # a row's first cells say enough about it, and no one series has more fields
_NUMBER = re.compile(r"[^A-Za-z]*\d[^A-Za-z]*([eE][+-]?\d+)?")
_FRACTION = re.compile(r" *-?\d+[.,]\d+%? *")
_UNIT = re.compile(r"[(\[]\D*[)\]]|(in )?%|percent|usd|eur|[-=_ ]+|[ymd]+([-/.][ymd]+){2}", re.I)


def find_header(table: Table, kind: Kind, chosen: Chosen) -> int | None:
    """The header's index in the head, or None if there seems to be none."""
    head = table.head
    if table.named:
        return 0
    if kind in ("returns", "prices"):
        data = _first_dated_row(head)
        if data is not None:
            return _above(head, data, kind, chosen)
    scores = [(len(_roles(row, kind, chosen)), count_filled(row)) for row in head]
    if max(scores)[0] >= 2:
        return scores.index(max(scores))
    # A title or an export's details are narrower than the table below them.
    widths = [width for _, width in scores]
    widest = widths.index(max(widths))
    if kind not in VALUE_ROLE:
        return scores.index(max(scores[: widest + 1]))
    data = _first_dated_row(head)
    if data is not None and data <= widest + 3:
        return _above(head, data, kind, chosen)
    return widest if widths[widest] > 1 else None


def _above(head: list[Row], data: int, kind: Kind, chosen: Chosen) -> int | None:
    """Of the rows that stand together just above the data, the one that names the columns."""
    widths = {at: count_filled(head[at]) for at in range(data) if _may_be_header(head[at])}
    full = [at for at in widths if widths[at] >= min(count_filled(head[data]), 2)]
    gap = max((at for at in range(max(full, default=0)) if not count_filled(head[at])), default=-1)
    near = [at for at in full if at > gap]
    near = [at for at in near if not any(map(is_date, head[at][:EDGE]))] or near[-1:]
    # pandas leaves the dates unnamed, so the header of one series is a single cell.
    last = max(widths, default=None)
    if last is not None and not head[last][0].strip() and count_filled(head[data]) == 2:
        return last
    if not near:
        return last
    two_rows = any(plain(head[at][0]) in ("ticker", "symbols") for at in near)
    wide = [at for at in near if two_rows or widths[at] + 1 >= max(widths[each] for each in near)]

    def rank(at: int) -> tuple[bool, int, int]:
        row, roles = head[at], _roles(head[at], kind, chosen)
        fields = _roles(row[1:], "prices", chosen) | _roles(row[1:], "returns", chosen)
        named = "time" in roles or len(roles) > 1
        has_value = bool({"price", "return"} & (fields | roles if "time" in roles else fields))
        return has_value, len(roles) * named, at

    return max(wide, key=rank)


def _may_be_header(row: Row) -> bool:
    """Not a row of units, nor a row of data whose time is mistyped."""
    names_time = any(plain(row[column]) in TIME_NAMES for column in edges(row))
    return not is_units(row) and (names_time or not any(map(_FRACTION.fullmatch, row[:EDGE])))


def count_filled(row: Row) -> int:
    return len(list(filter(str.strip, row)))


def edges(row: Row) -> list[int]:
    return sorted({*range(min(len(row), EDGE)), len(row) - 1}) if row else []


def is_units(row: Row) -> bool:
    """Also true of an empty row."""
    return all(_UNIT.fullmatch(cell.strip()) for cell in row if cell.strip())


def dates_across(row: Row) -> bool:
    """Whether the row is a header of dates, with a row for each account below it."""
    cells = [cell for cell in row[:EDGE] if cell.strip() and not is_just_total(cell.strip())]
    dates = [is_date(cell) for cell in cells]
    return sum(dates) >= max(2, len(cells) - 4) and all(dates[-2:])


def _roles(row: Row, kind: Kind, chosen: Chosen) -> set[str]:
    return set(find_roles(row[:200] + row[200:][-EDGE:], kind, chosen))


def _first_dated_row(head: list[Row]) -> int | None:
    """The first row with a time and more, where the next row has a time in the same column."""
    named: set[int] = set()  # the columns that some row above has called a time
    lone = None
    for at, row in enumerate(head):
        after: Row = next(filter(any, islice(head, at + 1, None)), [])
        columns = edges(row)
        timed = [c for c in columns if (is_time if c in named or c == 0 else is_date)(row[c])]
        if dates_across(row) and _has_numbers_only(after, timed[-2:]):
            return at + 1
        continues = any(column < len(after) and is_time(after[column]) for column in timed)
        has_number = any(_NUMBER.fullmatch(row[c]) for c in columns if c not in timed[:1])
        # The first row of returns is often blank, and an export's date has words beside it.
        is_blank = len(row) > 1 and count_filled(row) == 1
        if continues and (has_number or is_blank or timed[0] in named):
            return at
        if timed and has_number and lone is None:
            lone = at
        named.update(c for c in columns if plain(row[c]) in TIME_NAMES)
    return lone


def _has_numbers_only(row: Row, columns: list[int]) -> bool:
    cells = [row[column].strip() for column in columns if column < len(row)]
    return len(cells) > 1 and all(
        not cell or (_NUMBER.fullmatch(cell) and not is_date(cell)) for cell in cells
    )
