"""The `[files]` settings."""

import io
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, field_validator

from ringwatch.settings.section import Section

Role = Literal[
    "time",
    "account",
    "return",
    "price",
    "instrument",
    "weight",
    "side",
    "quantity",
    "bought",
    "sold",
    "buy_price",
    "sell_price",
    "id",
    "original_id",
    "status",
    "option",
    "expiry",
    "strike",
    "asset_class",
    "amendment",
    "portfolio",
    "name",
    "affiliation",
    "passive",
    "sector",
]
DateOrder = Literal["dmy", "mdy", "ymd"]
_MARKS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "point": "."}


def _check_encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding=name)
    except LookupError:
        raise ValueError("not a known encoding; try cp1252, gb18030 or utf-16") from None
    return name


Encoding = Annotated[str, AfterValidator(_check_encoding)]


class FileSettings(Section):
    columns: dict[Role, str] = Field(default_factory=dict)
    """Headers to use for time, account, return, price, instrument, weight and the other roles."""
    encoding: Encoding = "utf-8"
    """The encoding of CSV and JSON files, such as `cp1252`, `gb18030` or `utf-16`."""
    encodings: dict[str, Encoding] = Field(default_factory=dict)
    """The encodings of files that differ from the rest, such as `{"accounts.csv" = "cp1252"}`."""
    separator: str | None = None
    """The character between CSV cells. By default a comma, semicolon, tab or bar, as found."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, for numbers such as 1,234 in a file where no other number shows it."""
    date_order: DateOrder | None = None
    """`dmy`, `mdy` or `ymd`, for dates such as 01/02/2024 where no other date shows the order."""
    units: Literal["fraction", "percent"] | None = None
    """What a return with no % sign is. By default a fraction, unless its header says percent."""
    layout: Literal["long", "wide", "messages"] | None = None
    """`long` (a row for each value), `wide` (a column for each account), or JSON `messages`."""
    account: str | None = None
    """The account of a file that has no account column."""
    time: str | None = None
    """The time of a file that has no time column."""
    names: str | None = None
    """A pattern such as `{account}_{time}`, to take those from file names. `*` is anything."""
    sheet: str | None = None
    """The sheet to read, in a workbook where several would do."""
    duplicates: Literal["check", "last"] = "check"
    """The last of two values for an account and time wins. `check` refuses many such clashes."""
    cancelled: Literal["check", "undo", "skip"] = "check"
    """Whether a cancelled row undoes an earlier trade of its size and price. `check` asks."""
    max_values: int = Field(100_000_000, ge=1, lt=2**31)
    """An input with more values than this is refused. Reading takes up to 50 bytes for each."""

    def encoding_of(self, path: Path) -> str:
        return self.encodings.get(path.name, self.encoding)

    @field_validator("separator", "decimal", mode="before")
    @classmethod
    def _spell_mark(cls, written: object) -> object:
        return _MARKS.get(written, written) if isinstance(written, str) else written

    @field_validator("separator")
    @classmethod
    def _check_separator(cls, mark: str | None) -> str | None:
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n'):
            raise ValueError("write one ASCII character, or 'tab'")
        return mark

    @field_validator("names")
    @classmethod
    def _check_names(cls, pattern: str | None) -> str | None:
        if pattern is not None and max(pattern.count("{account}"), pattern.count("{time}")) != 1:
            raise ValueError("write {account}, {time} or both, once each")
        return pattern
