"""Telling a wide table of returns or prices from a long one, and from one series' fields."""

import re
from itertools import takewhile

import numpy as np

from ringwatch.settings.files import FileSettings
from ringwatch.sources.files.amounts import classify
from ringwatch.sources.files.candidates import weigh_candidates
from ringwatch.sources.files.distinct import clean_id
from ringwatch.sources.files.header_row import EDGE, count_filled, dates_across
from ringwatch.sources.files.headers import (
    QUOTE_FIELDS,
    ROLES,
    TIME_NAMES,
    VALUE_ROLE,
    Found,
    Kind,
    find_roles,
    plain,
)
from ringwatch.sources.files.layout import Layout
from ringwatch.sources.files.report import quoted
from ringwatch.sources.files.spellings import is_date, is_time

_NO_ACCOUNT = re.compile(
    r"|Unnamed: \d+.*|__index_level_\d+__|index|id|row|#|N[or]\.?|序号|[Yy]ear|[Mm]onth"
)
_DECIMALS = re.compile(r"[-+(]?[\d.,]*[.,]\d+([eE].*)? ?%?\)?|0")
_VALUE_NAMES = frozenset({*ROLES["returns"]["return"], *ROLES["prices"]["price"], "value"})


def arrange_series(layout: Layout, found: Found, kind: Kind, options: FileSettings) -> None:
    header, value = layout.header, VALUE_ROLE[kind]
    if "time" not in found and dates_across(header):
        layout.values = [at for at, cell in enumerate(header) if is_date(cell)]
        layout.across["time"] = [header[at] for at in layout.values]
        labels = [at for at in range(layout.values[0]) if any(layout.column(at))]
        if account := found.get("account") or labels:
            layout.keys["account"] = account[0]
        return
    other: Kind = "prices" if kind == "returns" else "returns"
    rest = ["" if at == layout.keys.get("time") else cell for at, cell in enumerate(header)]
    instead = [] if value in found else find_roles(rest, other, {}).get(VALUE_ROLE[other], [])
    fields = found.get(value) or instead
    if fields and "account" not in found and _take_account_row(layout, fields):
        layout.unknown = [value] if instead else []
    else:
        certain = options.layout == "wide"
        if options.layout != "long" and "time" in found:
            if (certain or not _named_as_long(layout, found)) and _take_wide(layout, certain):
                return
            if len(header) > 2 and ("account" not in found or len(header) > 3):
                layout.hint = " If each column is an account, give --layout wide instead."
        weigh_candidates(layout, found, kind, options.columns)
        layout.take_long(found, kind)
    if instead:
        name = quoted(header[instead[0]])
        layout.hint = f" If {name} is meant, these are {other}: give the file as --{other} instead."


def _take_account_row(layout: Layout, columns: list[int]) -> bool:
    """Several header rows, as from yfinance or Bloomberg: one for fields, one for accounts."""
    head, header, at = layout.table.head, layout.header, layout.start - 1
    fields, known, time = _fill_right(header), set(columns), layout.keys.get("time", 0)
    for index in (at + 1, at - 1, at - 2):
        row = head[index] if 0 <= index < len(head) and not layout.table.named else []
        row = [cell.strip() for cell in row] + [""] * (len(header) - len(row))
        if any(map(is_date, row[:EDGE])) or is_time(row[time]):
            continue
        label, row[time] = plain(row[time]), ""
        merged = {c for c, name in enumerate(fields) if name == header[columns[0]] and row[c]}
        under = sorted(known | merged)
        accounts = list(map(_fill_right(row).__getitem__, under))
        # One account is named over most of its fields, unlike the details of an export.
        one = label in ROLES["prices"]["account"] and 2 * row.count(accounts[0]) > count_filled(row)
        if all(accounts) and (one or len(set(accounts)) == len(under) > 1):
            layout.values, layout.across["account"] = under, accounts
            layout.start = max(at, index) + 1
            third = next(iter(head[layout.start :]), [])
            if count_filled(third) == 1 and plain("".join(third)) in TIME_NAMES:
                header[time], layout.start = "".join(third), layout.start + 1
            return True
    return False


def _fill_right(row: list[str]) -> list[str]:
    """A merged cell holds its text only in its first column."""
    last = ""
    return [last := cell or last for cell in row]


def _named_as_long(layout: Layout, found: Found) -> bool:
    """Whether the headers are those of fields. NAV, FUND and LOW are also tickers."""
    names, narrow = set(map(plain, layout.header[:EDGE])), len(layout.header) <= EDGE
    if "account" in found and not layout.mostly(found["account"][0], _DECIMALS.fullmatch):
        return narrow or any(layout.column(found["account"][0]))
    if not narrow:
        return len(QUOTE_FIELDS & names) > 2
    has_value = found.keys() - {"time", "account"} or _VALUE_NAMES & names
    return bool(has_value) or len(QUOTE_FIELDS & names) > 1


def _take_wide(layout: Layout, certain: bool) -> bool:
    """Read each column of numbers as an account, unless the table only seems wide."""
    header, time, width = layout.header, layout.keys["time"], len(layout.header)
    below = takewhile(layout.table.head[layout.start - 1].__ne__, layout.table.head[layout.start :])
    rows = [row for row in below if row[time:] and is_time(row[time])]
    rows = [(row + [""] * width)[:width] for row in rows]
    kinds = classify([cell for row in rows for cell in row])
    numbers, words = (np.sum(each.reshape(-1, width), axis=0).tolist() for each in kinds)
    others = [at for at in range(width) if at not in layout.keys.values()]
    labels = {at for at in others if words[at] and not numbers[at]}
    if width <= EDGE and not certain:
        labels.update(at for at in others if _is_one_id([row[at] for row in rows]))
    named = (at for at in others if not _NO_ACCOUNT.fullmatch(clean_id(header[at])))
    values = [at for at in named if at not in labels]
    moments = {tuple(row[at] for at in layout.keys.values()) for row in rows}
    repeated = 2 * len(moments) <= len(set(map(tuple, rows))) > 0
    # Some terminals give each series its own column of dates.
    dated = [at for at in labels if layout.mostly(at, is_date)]
    paired = any(layout.column(at) != layout.column(time) for at in dated) and (
        len(dated) > 1 or header[dated[0]].startswith(header[time])
    )
    if paired and not certain:
        raise ValueError("its series have different columns of dates; give each a file")
    if not values or (not certain and (repeated or (labels and len(values) == 1))):
        return False
    layout.values, layout.across["account"] = values, [header[at] for at in values]
    left = sorted(set(others) - set(values))
    layout.ignored = [header[at] or f"column {at + 1}" for at in left if words[at] or numbers[at]]
    return True


def _is_one_id(cells: list[str]) -> bool:
    """Whether the column repeats one code, as a long table sorted by account does at its start."""
    return len(cells) > 2 and len(set(cells)) == 1 and cells[0].isdecimal() and len(cells[0]) > 3
