"""Placing the times of an input in bars, and settling which of 01/02 is the day."""

import re
from array import array
from collections.abc import Sequence
from datetime import UTC, datetime, time

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ringwatch.bars import DAY, Bars, refuse_future, to_millis
from ringwatch.errors import UserError
from ringwatch.sources.files.distinct import BLANK, UNUSABLE, Codes, Distinct, as_text
from ringwatch.sources.files.report import Report, listed, quoted
from ringwatch.sources.files.spellings import ORDERS, is_serial, read_time

FUTURE = -3
_NEVER = np.iinfo(np.int64).min
QUARTER_HOUR = 900_000  # no time zone's day starts inside one
# Each character settles which part comes next, so that the regex engine never has to go back.
_CLOCK = r"^([^:]*):([0-5][0-9])(?::([0-5][0-9])(?:[.,]([0-9]+))?)?([^0-9:.,].*)?$"
_COMPACT = r"^(20[0-9]{6})[-T;, ]?([0-9]{2})([0-9]{2})([0-9]{2})$"
_LOCAL_OFFSET = re.compile(r":\d\d[.\d]* ?[+-](?!00)\d\d")
_SECONDS = r"^1[0-9]{9}$"


def split_quarter_hours(cells: pl.Series) -> tuple[pl.Series, NDArray[np.int64]]:
    """Each time's quarter of an hour, and the milliseconds past it.

    Every trade may have a time of its own, but there are few quarters to parse.
    """
    if cells.dtype == pl.Datetime:
        past = cells.dt.epoch("ms") % QUARTER_HOUR
        return cells.dt.truncate("15m"), past.fill_null(0).to_numpy()
    text = pl.col("text")
    before, minute, second, fraction, after = (pl.col(str(group)) for group in range(1, 6))
    epoch = text.str.extract(r"^(1[0-9]{12})(?:[0-9]{3}){0,2}$").cast(pl.Int64)
    minutes, seconds = minute.cast(pl.Int64), second.cast(pl.Int64).fill_null(0)
    millis = fraction.str.head(3).str.pad_end(3, "0").cast(pl.Int64).fill_null(0)
    quarter = (minutes // 15 * 15).cast(pl.String).str.zfill(2)
    split = (
        pl.LazyFrame({"text": as_text(cells)})
        .with_columns(text.str.replace(_COMPACT, "$1 $2:$3:$4").str.replace(_SECONDS, "${0}000"))
        .with_columns(parts=text.str.extract_groups(_CLOCK))
        .unnest("parts")
        .select(
            quarter=pl.coalesce(
                before + ":" + quarter + after.fill_null(""),
                (epoch - epoch % QUARTER_HOUR).cast(pl.String),
                text,
            ),
            past=pl.coalesce(
                minutes % 15 * 60_000 + seconds * 1000 + millis, epoch % QUARTER_HOUR, 0
            ),
        )
        .collect()
    )
    return split["quarter"], split["past"].to_numpy()


class Until:
    """The time after which no data is used. A plain date includes its whole day."""

    def __init__(self, written: str, bars: Bars, order: str | None = None) -> None:
        readings = read_time(written)
        moments = {each for key, each in readings.items() if not order or key in ("", order)}
        try:
            (moment,) = moments
            whole_day = moment.time() == time() and ":" not in written and not moment.tzinfo
            self.bar, self.time = bars.place(
                datetime.combine(moment, time.max) if whole_day else moment
            )
        except (ValueError, OverflowError):
            raise UserError(
                f"--until {quoted(written)}: write a time such as 2024-01-31 or 2024-01-31T16:00"
            ) from None
        self._by_date = whole_day and bars.length == DAY

    def admits(self, stamps: NDArray[np.int64]) -> NDArray[np.bool_]:
        """A daily bar is the date as written, whatever the offset of its times."""
        return stamps[:, 0] <= self.bar if self._by_date else stamps[:, 1] <= self.time


class Times(Distinct):
    """The distinct times as written, each with its bar and instant under every date order."""

    def __init__(self, bars: Bars, order: str | None, report: Report) -> None:
        super().__init__()
        self.texts: list[str] = []
        self._bars, self._report = bars, report
        self._orders = (order,) if order else ORDERS
        self._now = to_millis(datetime.now(UTC))
        self._stamps = array("q")
        self._known: dict[str, int] = {}

    def code(self, text: str) -> int:
        if text not in self._known:
            self._known[text] = self._place(text)
        return self._known[text]

    def _place(self, text: str) -> int:
        readings, failure = read_time(text), UNUSABLE if text.strip() else BLANK
        stamps = {}
        for order in readings.keys() & {"", *self._orders}:
            try:
                stamp = self._bars.place(readings[order])
                failure = FUTURE
                refuse_future(stamp, self._now)
                stamps[order] = stamp
            except ValueError:
                continue
        if not stamps:
            return failure
        if is_serial(text):
            self._report.note("times such as 45292 were read as Excel's day numbers (2024-01-01)")
        for order in self._orders:
            self._stamps.extend(stamps.get("") or stamps.get(order) or (_NEVER, _NEVER))
        self.texts.append(text)
        return len(self.texts) - 1

    def are_local(self) -> bool:
        """Whether each has an offset other than UTC's, and so shows its own date."""
        return all(map(_LOCAL_OFFSET.search, self.texts))

    def stamps(self) -> NDArray[np.int64]:
        """Indexed by code and date order: the bar and the instant."""
        return np.frombuffer(self._stamps, np.int64).reshape(-1, len(self._orders), 2)

    def fitting(self, codes: Codes) -> set[int]:
        """The date orders under which all of these times can be read."""
        return set(np.flatnonzero((self.stamps()[codes, :, 0] != _NEVER).all(axis=0)).tolist())

    def choose_order(self, where: str, codes: Codes, of_similar_files: Sequence[set[int]]) -> int:
        """The order for one file's times. Files with the same header settle what it leaves open."""
        own = self.fitting(codes)
        orders = sorted(own.intersection(*of_similar_files) or own)
        instants = self.stamps()[codes, :, 1]
        if not orders:
            odd = {self.texts[codes[np.argmax(each == _NEVER)]] for each in instants.T[:2]}
            self._report.ask(
                "date order",
                f"{where}: no one order of day and month fits {listed(sorted(odd))}"
                ". Correct them, or give --date-order dmy or mdy to skip those that do not fit.",
            )
            return 0
        differ = np.ptp(instants[:, orders], axis=1) > 0
        if differ.any():
            choices = " or ".join(f"--date-order {self._orders[order]}" for order in orders)
            self._report.ask(
                "date order",
                f"{where}: the day and month are ambiguous in dates such as "
                f"{quoted(self.texts[codes[np.argmax(differ)]])}. Give {choices}.",
            )
        return orders[0]
