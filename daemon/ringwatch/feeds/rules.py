"""The rules for a record's parts, from any source. Each raises ValueError with the reason."""

import json
import math
import reprlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec

from ringwatch.bars import Bars, Stamp, refuse_future
from ringwatch.limits import MAX_ID_LENGTH, MAX_MESSAGE_BYTES, MAX_RETURN, MAX_WEIGHT

NUMBERS = frozenset((float, int))  # by exact type, which leaves out true and false
_MOST_NAMED = 20
_MINUTE = 60_000
_decode = msgspec.json.Decoder().decode
brief = reprlib.Repr().repr


def read_object(value: bytes | None) -> dict[str, Any]:
    if value is None:
        raise ValueError("a tombstone has a meaning only on the holdings topic")
    if len(value) > MAX_MESSAGE_BYTES:
        raise ValueError(f"the message has {len(value):,} bytes, over {MAX_MESSAGE_BYTES:,}")
    try:
        message = _decode(value)
    except (ValueError, RecursionError):
        try:  # slower, but it reads NaN and 1e999, which must not cost a bar its good values
            message = json.loads(value)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"not JSON: {error}") from None
    if type(message) is not dict:
        raise ValueError("not a JSON object")
    return message


def check_id(name: str, written: Any) -> str:
    """The id without the white space around it, which fixed-width exports add."""
    if type(written) is not str:
        raise ValueError(f"{name} must be text, not {brief(written)}")
    if not (written := written.strip()):
        raise ValueError(f"{name} is empty")
    if len(written) > MAX_ID_LENGTH:
        raise ValueError(f"{name} {brief(written)} is over {MAX_ID_LENGTH} characters long")
    try:
        written.encode()
    except UnicodeError:
        raise ValueError(f"{name} {brief(written)} is not valid Unicode") from None
    return str(written)


def check_number(name: str, written: Any, limit: float) -> float:
    if type(written) not in NUMBERS or not -limit <= written <= limit:
        raise ValueError(f"{name} must be a number within ±{limit:g}, not {brief(written)}")
    return float(written)


def check_return(written: Any) -> float:
    if (value := check_number("return", written, MAX_RETURN)) < -1:
        raise ValueError(
            f"return {value:g} is below -100%, so it may be a code for a missing value"
        )
    return value


def check_weight(written: Any) -> float:
    return check_number("weight", written, MAX_WEIGHT)


def check_table(name: str, written: Any) -> dict[str, Any]:
    if type(written) is not dict:
        raise ValueError(f"{name} must be an object, not {brief(written)}")
    return written


def sift(
    table: Mapping[str, Any], key_name: str, check: Callable[[Any], float]
) -> tuple[dict[str, float], list[str]]:
    """The good entries, and what is wrong with each of the others."""
    good, problems = {}, []
    for key, value in table.items():
        try:
            good[check_id(key_name, key)] = check(value)
        except ValueError as error:
            problems.append(f"{brief(key)}: {error}")
    return good, problems


def name_some(problems: Sequence[str]) -> str:
    rest = len(problems) - _MOST_NAMED
    return "; ".join(problems[:_MOST_NAMED]) + (f"; and {rest:,} more" if rest > 0 else "")


class Stamps:
    """Places messages in time, and parses each time only once."""

    def __init__(self, bars: Bars, now: int) -> None:
        self._bars, self._now = bars, now
        # No bar ends inside a span this long: time zones differ by whole minutes.
        self._span = math.gcd(bars.length, _MINUTE)
        self._stamps: dict[str, Stamp] = {}
        self._bar_of_span: dict[int, int] = {}

    def of(self, written: Any) -> tuple[int, int]:
        """The bar and the instant."""
        if type(written) is str:
            if written not in self._stamps:
                self._stamps[written] = self._place(written)
            return self._stamps[written]
        if type(written) not in NUMBERS or not abs(written) < 2**63 or written % 1:
            raise ValueError(f"time {brief(written)} is neither text nor epoch milliseconds")
        time = int(written)
        span = time // self._span
        if span not in self._bar_of_span:
            self._bar_of_span[span] = self._place(time).bar
        return self._bar_of_span[span], time

    def _place(self, written: str | int) -> Stamp:
        try:
            stamp = self._bars.parse(written)
        except OverflowError:
            raise ValueError(f"time {brief(written)} is out of range") from None
        refuse_future(stamp, self._now)
        return stamp
