"""When a detector runs, asked in event time."""

import re
from datetime import UTC, datetime

from cronsim import CronSim, CronSimError

from ringwatch.bars import DAY, MILLISECOND, Bars, to_datetime, to_millis
from ringwatch.settings.section import parse_duration

_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_A_MONDAY = to_millis(datetime(1900, 1, 1, tzinfo=UTC))


class Schedule:
    """`every bar`, an interval such as `every 7d`, or a crontab line. ValueError if it is none."""

    def __init__(self, written: str, bars: Bars | None = None) -> None:
        bars, written = bars or Bars(), written.strip().lower()
        self._bar_length = bars.length
        # Bars of whole days are already calendar dates, labelled as UTC.
        self._zone = (bars.zone if bars.length < DAY else None) or UTC
        self._interval, self._crontab = 0, ""
        if not written.startswith("every "):
            self._crontab = _read_crontab(written)
        elif written != "every bar":
            self._interval = parse_duration(written.removeprefix("every ")) // MILLISECOND
            if not self._interval:
                raise ValueError("an interval must be longer than zero")

    def due(self, last_run: int | None, bar: int) -> bool:
        """Whether a tick falls after the last run's bar, and before the end of this one."""
        if last_run is None or not (self._interval or self._crontab):
            return True
        start, end = last_run + self._bar_length, bar + self._bar_length
        if self._interval:
            return start + (_A_MONDAY - start) % self._interval < end
        ticks = CronSim(self._crontab, to_datetime(start - 1).astimezone(self._zone))
        # In the hour that autumn repeats, the first tick can be one that has already passed.
        return next((tick for tick in map(to_millis, ticks) if tick >= start), end) < end


def _read_crontab(written: str) -> str:
    if len(written.split()) != 5:
        raise ValueError(
            "write 'every bar', an interval such as 'every 7d', or five crontab fields"
        )
    *fields, weekdays = written.split()
    for number, name in enumerate(_WEEKDAYS):
        weekdays = weekdays.replace(name, str(number))
    line = " ".join([*fields, ",".join(map(_unwrap, weekdays.split(",")))])
    try:
        next(CronSim(line, to_datetime(0)))
    except CronSimError as error:
        raise ValueError(f"{str(error).lower()} in this crontab line") from None
    except StopIteration:
        raise ValueError("this crontab line never fires") from None
    return line


def _unwrap(weekdays: str) -> str:
    """Spell out a range that runs past Saturday, such as fri-mon."""
    span = re.fullmatch(r"([0-7])-([0-7])(?:/([1-7]))?", weekdays)
    if not span or span[1] <= span[2]:
        return weekdays
    days = range(int(span[1]), int(span[2]) + 8, int(span[3] or 1))
    return ",".join(str(day % 7) for day in days)
