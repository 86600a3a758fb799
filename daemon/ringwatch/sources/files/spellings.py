"""The ways in which people and programs write a date or a time."""

import calendar
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import lru_cache

from ringwatch.bars import to_datetime

_LONGEST = 100
ORDERS = ("dmy", "mdy", "ymd")
_MONTH_NAMES = """january february march april may june july august september october november
    december"""
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, 9)
}
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_CLOCK = re.compile(
    r"(?:,? |[-t;])(\d\d?):(\d\d)(?::(\d\d)([.,]\d+)?)?"
    r" ?([ap]m)? ?(z|[a-z]{2,3}t|utc|[+-]\d\d(?::?\d\d)?)?$"
)
_OFFSETS = {"z": "+00", "utc": "+00", "gmt": "+00", "est": "-05", "edt": "-04", "pst": "-08"}
_OFFSETS |= {"pdt": "-07", "cet": "+01", "cest": "+02", "hkt": "+08", "sgt": "+08", "jst": "+09"}
_COMPACT = re.compile(r"^(\d{8})[-t;, ](\d\d)(\d\d)(\d\d)")
_QUARTERS = (
    re.compile(r"(?P<year>\d{4})(?:[- /]?q|年第?)(?P<quarter>[1-4])(?:季度\D*)?"),
    re.compile(r"q(?P<quarter>[1-4])[- /]?(?P<year>\d{4})"),
)
_SERIAL_DAY_ZERO = date(1899, 12, 30)
_SERIAL = re.compile(r"[2-7]\d{4}(\.\d+)?")

Readings = dict[str, datetime]  # by order of day, month and year; under "" if that is plain


def read_time(written: str) -> Readings:
    """Every way to read the text, which may be none. A month or a quarter is its last day."""
    if len(written) > _LONGEST:
        return {}
    text = " ".join(unicodedata.normalize("NFKC", written).lower().split())
    text = _COMPACT.sub(r"\1 \2:\3:\4", text.rpartition(" as of ")[2])
    try:
        if re.fullmatch(r"\d+(\.\d+)?", text):
            return {"": _from_number(text)}
        clock = _CLOCK.search(text)
        days = _days(_WEEKDAY.sub("", text[: clock.start()] if clock else text))
        hour = _time_of_day(clock) if clock else time()
        return {order: datetime.combine(day, hour) for order, day in days}
    except (ValueError, OverflowError):
        return {}


def is_serial(written: str) -> bool:
    """Whether the text is a spreadsheet's count of days."""
    return bool(_SERIAL.fullmatch(written.strip()))


@lru_cache(maxsize=4096)
def is_time(cell: str) -> bool:
    return len(cell) > 4 and bool(read_time(cell))


def is_date(cell: str) -> bool:
    """Whether it is a time that could not as well be an id or an amount."""
    return not cell.strip().replace(".", "", 1).isdecimal() and is_time(cell)


def _from_number(text: str) -> datetime:
    if is_serial(text):
        seconds = round(float(text) * 86_400)
        return datetime.combine(_SERIAL_DAY_ZERO, time()) + timedelta(seconds=seconds)
    digits = text.removesuffix(".0")
    if digits.startswith(("19", "20")) and digits.isdecimal():
        if len(digits) == 6:
            return datetime.combine(_month_end(int(digits[:4]), int(digits[4:])), time())
        if len(digits) in (8, 12, 14):
            return datetime.fromisoformat(f"{digits[:8]}T{digits[8:] or '00'}")
    if len(digits) in (12, 13, 16, 19):  # epoch milliseconds, microseconds or nanoseconds
        return to_datetime(int(digits[:13]))
    if len(text.partition(".")[0]) in (9, 10):
        return to_datetime(round(float(text) * 1000))
    raise ValueError


def _time_of_day(clock: re.Match[str]) -> time:
    hour, minute, second, fraction, half, zone = clock.groups()
    hours = int(hour)
    if half and hours <= 12:
        hours = hours % 12 + 12 * (half == "pm")
    offset = _OFFSETS.get(zone, zone or "")
    return time.fromisoformat(f"{hours:02}:{minute}:{second or '00'}{fraction or ''}{offset}")


def _days(text: str) -> Iterator[tuple[str, date]]:
    for pattern in _QUARTERS:
        if match := pattern.fullmatch(text):
            yield "", _month_end(int(match["year"]), 3 * int(match["quarter"]))
            return
    text = re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text)
    if not re.fullmatch(r"[0-9a-z][-0-9a-z/., 年月日]*", text):
        return
    parts = re.findall(r"\d+|[a-z]+", text)
    if len(parts) == 1 and len(text) == 8:
        yield "", date.fromisoformat(text)
    elif len(parts) == 2:
        year, month = sorted(parts, key=lambda part: not (len(part) == 4 and part.isdecimal()))
        if len(year) == 4 and (month in _MONTHS or re.fullmatch(r"\d+[-/年]\d+月?", text)):
            yield "", _month_end(int(year), _MONTHS.get(month) or int(month))
    elif len(parts) == 3:
        plain = len(parts[0]) == 4 or not "".join(parts).isdecimal()
        year_first = len(parts[0]) == 4 and parts[0].isdecimal()
        for order in ("ymd",) if year_first else ("dmy", "mdy") if plain else ORDERS:
            with suppress(ValueError):
                yield "" if plain else order, _day(*(parts[order.index(each)] for each in "ymd"))


def _day(year: str, month: str, day: str) -> date:
    if len(year) not in (2, 4) or len(day) > 2:
        raise ValueError
    century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900
    return date(century + int(year), _MONTHS.get(month) or int(month), int(day))


def _month_end(year: int, month: int) -> date:
    return date(year, month, calendar.monthrange(year, month)[1])
