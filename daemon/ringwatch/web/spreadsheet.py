"""Cases, alerts and the log as CSV, in which users' text stays text."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from operator import attrgetter
from typing import Any, TypeVar

from ringwatch.store.queries.alerts import AlertItem
from ringwatch.store.queries.cases import Case
from ringwatch.store.queries.reviews import LogEntry

Item = TypeVar("Item")
Columns = Mapping[str, Callable[[Item], object]]

_LONGEST_CELL = 32_000  # Excel breaks the row at 32,767
# Where semicolons or tabs part the columns, a cell can also start after one of those.
_FORMULA = re.compile(r'^(?=\s)|(^|[;\t\r\n])(?=[ "]*[=+\-@\uff1d\uff0b\uff0d\uff20])')
_NUMBER_OR_DATE = re.compile(
    r"(?:[\d\s.,:/%$()e+-]|[ap]m|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)+|true|false", re.I
)


def _fields(*paths: str) -> Columns[Any]:
    return {path.rpartition(".")[2]: attrgetter(path) for path in paths}


def _each(path: str, field: str) -> Callable[[Any], list[str]]:
    return lambda item: [getattr(part, field) for part in attrgetter(path)(item)]


ALERTS: Columns[AlertItem] = {
    "alert": attrgetter("id"),
    **_fields("time", "type", "detector", "severity", "group", "summary", "log10_p"),
    **_fields("member_count"),
    "members": _each("members", "account"),
    "names": _each("members", "name"),
    "affiliations": _each("members", "affiliation"),
    "held": attrgetter("held"),
    "suppressed": attrgetter("held_because"),
    **_fields("state", "reviewer", "reviewed_at", "reason", "outcome", "joined", "left"),
    **_fields("case", "priority", "pattern"),
}
CASES: Columns[Case] = {
    "case": attrgetter("id"),
    **_fields("priority", "lead.priority_reason", "severity", "state", "outcome", "owner"),
    **_fields("time", "detectors", "patterns", "lead.summary", "lead.log10_p", "lead.member_count"),
    "members": _each("lead.members", "account"),
    "names": _each("lead.members", "name"),
    "affiliations": _each("lead.members", "affiliation"),
    "instruments": _each("instruments", "instrument"),
    "joined": _each("newcomers", "account"),
    **_fields("alert_count", "new_alerts", "held", "lead.held_because", "absorbed"),
}
LOG: Columns[LogEntry] = _fields(
    *("id", "at", "reviewer", "action", "outcome", "owner", "case", "group", "reason"),
    *("known_set", "accounts", "expires"),
)


def write_csv(columns: Columns[Item], pieces: Iterable[list[Item]]) -> Iterator[str]:
    # Without the byte-order mark, Excel reads UTF-8 in the local code page.
    yield "\ufeff" + _lines([columns])
    for items in pieces:
        yield _lines([_cell(read(item)) for read in columns.values()] for item in items)


def as_text(cell: str) -> str:
    """Put an apostrophe before whatever a spreadsheet would compute or convert."""
    if len(cell) > _LONGEST_CELL:
        cell = cell[:_LONGEST_CELL] + "…"
    cell = _FORMULA.sub(r"\g<0>'", cell)
    return f"'{cell}" if _NUMBER_OR_DATE.fullmatch(cell) else cell


def _cell(value: object) -> object:
    match value:
        case datetime():
            return f"{value:%Y-%m-%d %H:%M:%S}"
        case bool():
            return "yes" if value else "no"
        case list():
            # Each entry keeps its place, so that ids, names and affiliations line up.
            entries = (text.replace("|", "\\|") if text.strip() else "(none)" for text in value)
            return as_text(" | ".join(entries)) if any(value) else ""
    return as_text(value) if isinstance(value, str) else value


def _lines(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    return text.getvalue()
