"""Which columns of a table hold what, and how to ask when that is not known."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass, field

from ringwatch.sources.files.formats.table import Table, Wanted
from ringwatch.sources.files.header_row import EDGE
from ringwatch.sources.files.headers import VALUE_ROLE, Chosen, Found, Kind, match_header
from ringwatch.sources.files.report import listed
from ringwatch.sources.files.spellings import is_date


@dataclass
class Layout:
    table: Table
    header: list[str]
    start: int  # the first row of data
    keys: dict[str, int] = field(default_factory=dict)  # the column of each role
    values: list[int] = field(default_factory=list)
    across: dict[str, list[str]] = field(default_factory=dict)  # or its value in each of `values`
    ignored: list[str] = field(default_factory=list)  # columns that might have been accounts
    unknown: list[str] = field(default_factory=list)  # the roles for which no header is known
    percent: bool = False  # the header or a row of units says so
    hint: str = ""  # another way to read the table, for a message

    @property
    def wanted(self) -> Wanted:
        return Wanted(self.start, len(self.header), self.keys, self.values)

    def column(self, index: int) -> list[str]:
        """The column's first cells, leaving out rows that hold only a remark."""
        rows = self.table.head[self.start :]
        return [row[index].strip() for row in rows if index < len(row) and len(row) > 1]

    def mostly(self, index: int, test: Callable[[str], object]) -> bool:
        cells = list(filter(None, self.column(index)[:20]))
        return 2 * len(list(filter(test, cells))) >= len(cells) > 0

    def take_long(self, found: Found, kind: Kind) -> None:
        """Read it as one column for each role."""
        value = VALUE_ROLE.get(kind)
        for role, columns in found.items():
            if len({tuple(self.column(at)) for at in columns}) > 1:
                self.hint = f" Each of {listed([self.header[at] for at in columns])} could be it."
                self.unknown.append(role)
            elif role == value:
                self.values = columns[:1]
            else:
                self.keys[role] = columns[0]
        needed = ["instrument"] * (kind in ("holdings", "trades")) + [value or kind[:-1]]
        self.unknown += [role for role in needed if role not in found]

    def uses(self, chosen: Chosen, value: str = "") -> set[str]:
        """The roles that are read from the header which the user chose for them."""
        value = "bought" if "sold" in self.keys else value
        columns = self.keys | dict(zip([value], self.values, strict=False))
        matches = {role: match_header(self.header, name) for role, name in chosen.items()}
        return {
            role
            for role, at in matches.items()
            if columns.get(role) in at or (at and self.unknown)  # which is asked about first
        }

    def ask_for_columns(self, where: str) -> str:
        options = " ".join(f"--column {role}=HEADER" for role in self.unknown)
        return (
            f"{where}: no header is known for {' or '.join(self.unknown)}. Its headers are "
            f"{listed(self.header, 30)}. Give {options} (files.columns).{self.hint}"
        )

    def ask_for_key(self, where: str, role: str, alone: bool) -> str:
        """The message for a file that has no account, or no time."""
        example = "ID" if role == "account" else "DATE"
        titles = self.table.head[: self.start - 1]
        dates = [cell.strip() for row in titles for cell in row[:EDGE] if is_date(cell)]
        if role == "time" and dates:
            example = f"DATE (its title has {shlex.quote(dates[0])})"
        by_name = f"take it from the file's name with a pattern such as --file-names '*_{{{role}}}'"
        option = f"--{role} {example}"
        advice = f"Give {option}, or {by_name}"
        if not alone:
            advice = f"{by_name.capitalize()}. Only if all files have one {role}, give {option}"
        return (
            f"{where} has no {role} column. {advice}. If it is one of "
            f"{listed(self.header, 8)}, give --column {role}=HEADER."
            + ("" if self.unknown else self.hint)
        )
