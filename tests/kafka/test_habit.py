"""Live producers with habits, under default settings: each run must see its whole bar."""

import random

import pytest

from harness.messages import flatten, many, one, portfolio, trade
from ringwatch.engine.ingestion import Ingestion
from ringwatch.settings.root import Settings
from ringwatch.sources.kafka.lag import Lag
from ringwatch.store.state_store import StoredState
from tests.support.rig import HOUR, INCOMPLETE, QUIET, Rig

FEEDS = ["returns", "holdings", "trades"]
ACCOUNTS = [f"a{number}" for number in range(50)]
HISTORY = 10


def report(feed, day, accounts, hour=0):
    stamp = {"time": trade(day, "", hour)["time"]}
    if feed == "returns":
        return [many(day, accounts) | stamp]
    if feed == "holdings":
        return [portfolio(day, account, x=1) | stamp for account in accounts]
    return [trade(day, account, hour) for account in accounts]


def live(feed, deliveries, days=8, history=HISTORY, *others):
    """`deliveries` gives a day's hours of arrival with their messages. History comes at once."""
    rig = Rig(1, feed, *others, today=history)
    rig.send(0, *(m for day in range(history) for _, sent in deliveries(day) for m in sent))
    rig.wait(120)
    for day in range(history, history + days):
        for hour, messages in deliveries(day):
            rig.wait_until(day, hour)
            rig.send(0, *messages)
        rig.wait_until(day, 23.9)
        if day % 3 == 0:
            rig.restart()
    return rig


def rig_with_state(feed):
    return Rig(1, feed, ingestion=Ingestion(Settings(), StoredState(), durable=False))


def cut_short(rig):
    """The days that had records after they first closed."""
    closed, days = set(), set()
    for kind, day, *_ in flatten(rig.steps):
        if kind == "close":
            closed.add(day)
        elif day in closed:
            days.add(day)
    return sorted(days)


def newest_close(rig):
    return max(day for kind, day, *_ in flatten(rig.steps) if kind == "close")


@pytest.mark.parametrize("feed", FEEDS)
@pytest.mark.parametrize(("first", "minutes"), [(20, 5), (20, 150), (46, 5)])
def test_a_second_vendor_is_waited_for(feed, first, minutes):
    def deliveries(day):
        yield 16, report(feed, day, ACCOUNTS[:first])
        yield 16 + minutes / 60, report(feed, day, ACCOUNTS[first:])

    rig = live(feed, deliveries)
    # Nothing marks these out before they have been seen once.
    must_learn = feed == "holdings" or first == 46
    assert cut_short(rig) == [HISTORY] * must_learn
    assert newest_close(rig) == HISTORY + 7


def test_a_whole_bar_closes_at_once_even_where_vendors_are_usually_slow():
    def deliveries(day):
        yield 16, report("returns", day, ACCOUNTS[:20])
        yield 18, report("returns", day, ACCOUNTS[20:])

    rig = live("returns", deliveries, days=4)
    rig.wait_until(14, 16)
    assert rig.send(0, many(14, ACCOUNTS)).endswith("|14")


@pytest.mark.parametrize("feed", FEEDS)
@pytest.mark.parametrize("history", [0, HISTORY])
def test_hourly_instalments_make_one_bar(feed, history):
    def deliveries(day):
        return [(hour, report(feed, day, ACCOUNTS[:5], hour)) for hour in range(1, 21)]

    must_learn = feed == "holdings" or (feed == "returns" and not history)
    rig = live(feed, deliveries, 5, history)
    assert cut_short(rig) == [history] * must_learn
    assert newest_close(rig) == history + 4


@pytest.mark.parametrize("history", [0, HISTORY])
@pytest.mark.parametrize("timed", [True, False])
def test_a_day_of_trades_outlasts_lunch_and_closes_that_evening(history, timed):
    def deliveries(day):
        rng = random.Random(day)
        hours = [start + 2 * rng.random() for start in (9.5, 13) for _ in range(rng.randint(8, 40))]
        return [(h, [trade(day, "a", h * timed)]) for h in sorted({round(h, 2) for h in hours})]

    rig = live("trades", deliveries, 8, history)
    assert (cut_short(rig), newest_close(rig)) == ([], history + 7)


def test_trades_that_come_as_one_daily_file_are_not_waited_for_long():
    rig = live("trades", lambda day: [(16, report("trades", day, ACCOUNTS))], days=4)
    rig.wait_until(14, 16)
    assert rig.send(0, *report("trades", 14, ACCOUNTS[:10])).endswith("a914")
    assert rig.wait(120) == "|14"


def test_a_few_accounts_on_a_saturday_do_not_close_monday_early():
    rig = Rig(1)
    rig.send(0, *(many(day, ACCOUNTS) for day in range(5)))
    rig.send(0, many(5, ACCOUNTS[:1]))
    assert rig.wait(INCOMPLETE) == "|5"
    assert "|" not in rig.send(0, many(7, ACCOUNTS[:20])) + rig.wait(60)
    assert rig.send(0, many(7, ACCOUNTS[20:])).endswith("|7")


def test_one_late_correction_teaches_no_wait():
    rig = Rig(1)
    rig.send(0, many(0, ACCOUNTS), many(1, ACCOUNTS))
    rig.wait(5 * HOUR)
    rig.send(0, one(1, "a0"), many(2, ACCOUNTS[:10]))
    assert rig.wait(INCOMPLETE) == "|2"


def test_an_endless_trickle_holds_other_feeds_for_little_more_than_a_bar():
    rig = Rig(1, "trades", "returns")
    rig.send(0, trade(0, "t"), trade(0, "u"), trade(1, "t"))
    rig.send(0, many(1, "ab"), feed="returns")
    while "|1 |1" not in rig.wait(100) + rig.send(0, trade(1, "t")):
        assert rig.now < 25 * HOUR
    assert rig.now > 24 * HOUR


def test_last_quarters_filings_do_not_hold_up_todays_returns():
    rig = Rig(1, "holdings", "returns")
    rig.send(0, *report("holdings", 0, ACCOUNTS))
    rig.send(0, many(99, "ab"), many(100, "ab"), feed="returns")
    assert "|" not in rig.send(0, *report("holdings", 90, ACCOUNTS[:5]))
    assert rig.send(0, many(101, "ab"), feed="returns") == "a101 b101 |101"


@pytest.mark.parametrize("feed", FEEDS)
def test_a_backfill_too_slow_to_wait_for_is_counted_as_late(feed):
    rig = rig_with_state(feed)
    for account in ACCOUNTS[:10]:
        rig.send(0, *(m for day in range(0, 150, 3) for m in report(feed, day, [account])))
        rig.wait(120)
    rig.restart()
    late, everything = rig.watermark.habit.lateness
    assert late > 0.9 * everything > 200


@pytest.mark.parametrize("feed", FEEDS)
def test_history_that_is_sent_again_every_day_is_not_late_and_delays_nothing(feed):
    rig = rig_with_state(feed)
    for today in range(400, 404):
        days = [*range(0, 300, 30), *range(300, today + 1)]
        sent = rig.send(0, *(m for day in days for m in report(feed, day, ACCOUNTS[:5], 10)))
        assert sent.endswith(f"|{today}")
    assert rig.watermark.habit.lateness == (0, 25)


@pytest.mark.parametrize("feed", ["returns", "trades"])
def test_a_later_hour_of_a_closed_bar_is_late(feed):
    rig = rig_with_state(feed)
    rig.send(0, *report(feed, 0, ACCOUNTS, 10))
    rig.send(0, *report(feed, 0, ACCOUNTS, 10), *report(feed, 0, ACCOUNTS[:7], 11))
    assert rig.watermark.habit.lateness == (7, 57)


def test_lag_is_counted_in_bars_and_seconds():
    rig = Rig(1)
    rig.write(0, *(many(day, ACCOUNTS) for day in range(37)))
    rig.confirm()
    rig.fetch(0, 10)
    rig.wait(QUIET)
    delay = Lag.of(rig.watermark).delay(now=900)
    assert (delay.bars, delay.seconds) == (37, 900)
    rig.fetch(0)
    rig.advance()
    assert Lag.of(rig.watermark) == Lag(lateness=(0, 250))


def test_a_stream_of_trades_that_never_pauses_outlasts_a_restart_of_its_producer():
    rig = live("trades", lambda day: [(16, report("trades", day, ACCOUNTS))], days=4)
    rig.wait_until(14, 9)
    for number in range(1000):
        rig.write(0, trade(14, f"a{number % 50}", 9 + number / 900))
        rig.fetch(0)
        rig.wait(QUIET - 1)
    assert "|" not in rig.wait(600)
    assert rig.wait(3 * HOUR) == "|14"
