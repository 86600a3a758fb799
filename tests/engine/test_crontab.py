from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ringwatch.bars import DAY, Bars, to_datetime, to_millis
from ringwatch.schedule import Schedule

NEW_YEAR = to_millis(datetime(2026, 1, 1, tzinfo=UTC))
MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905


def runs(written, bars, start, count):
    schedule, found = Schedule(written, bars), [start - bars.length]
    for bar in range(start, start + count * bars.length, bars.length):
        if schedule.due(found[-1], bar):
            found.append(bar)
    return list(map(to_datetime, found[1:]))


@given(st.integers(1, 12), st.integers(1, 12), st.integers(1, 12))
def test_months_by_name_keep_their_step(one, other, step):
    first, last = sorted((one, other))
    written = f"0 0 1 {MONTHS[first - 1]}-{MONTHS[last - 1]}/{step} *"
    months = [run.month for run in runs(written, Bars(), NEW_YEAR, 365)]
    assert months == list(range(first, last + 1, step))


@pytest.mark.parametrize(
    ("written", "days"),
    [("0 */24 * * *", [1, 2, 3, 4, 5, 6, 7]), ("0 0 * * fri-mon", [2, 3, 4, 5])],
)
def test_long_steps_and_ranges_past_saturday(written, days):
    assert [run.day for run in runs(written, Bars(), NEW_YEAR, 7)] == days


@pytest.mark.parametrize(("written", "month", "day"), [("30 1 * * *", 11, 1), ("30 2 * * *", 3, 8)])
def test_a_daily_line_fires_once_on_the_day_that_clocks_change(written, month, day):
    bars = Bars(DAY // 96, ZoneInfo("America/New_York"))
    assert len(runs(written, bars, to_millis(datetime(2026, month, day, tzinfo=UTC)), 96)) == 1
