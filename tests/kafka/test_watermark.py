import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.messages import flatten, many, one, portfolio, trade
from ringwatch.feeds.steps import Rejected
from ringwatch.sources.kafka import watermark
from tests.support.rig import INCOMPLETE, QUIET, TODAY, Rig

FEEDS = ["returns", "holdings", "trades"]


def record(feed, day, account, value=1):
    if feed == "holdings":
        return portfolio(day, account, x=value)
    return one(day, account, value) if feed == "returns" else trade(day, account, quantity=value)


def test_the_slowest_partition_sets_the_pace():
    rig = Rig(2)
    rig.write(1, one(0, "b"), one(0, "c"), one(1, "b"))
    assert rig.send(0, one(0, "a"), one(1, "a"), one(2, "a")) + rig.wait(1000) == ""
    rig.fetch(1)
    assert rig.advance() == "a0 b0 c0 |0 a1 b1 |1 a2 |2"


def test_quiet_closes_a_bar_only_once_the_broker_confirms_it():
    rig = Rig(1)
    rig.write(0, one(0, "a"), one(0, "b"))
    rig.fetch(0)
    assert rig.wait(QUIET - 1) == ""
    rig.now += 1000
    assert rig.advance() == ""
    assert not rig.idle
    assert rig.wait(0) == "a0 b0 |0"
    assert rig.idle


def test_silence_during_an_outage_does_not_count():
    rig = Rig(1)
    assert rig.send(0, many(0, "ab"), many(1, "a")) == "a0 b0 |0 a1"
    rig.watermark.reachable_since = rig.now + 1000
    assert rig.wait(1000) == ""
    assert rig.wait(INCOMPLETE) == "|1"


def test_a_long_silent_partition_gets_time_to_join_a_burst():
    rig = Rig(2)
    rig.wait(1000)
    rig.write(0, one(0, "a"), one(1, "a"))
    rig.fetch(0)
    assert rig.wait(1) == ""
    assert rig.send(1, one(0, "b"), one(1, "b")) == "a0 b0 |0 a1 b1 |1"


def test_a_backlog_larger_than_the_room_waits_for_an_empty_partition_only_once(monkeypatch):
    monkeypatch.setattr(watermark, "_READ_AHEAD_BYTES", 0)
    rig = Rig(2)
    rig.write(0, *(one(day, "a") for day in range(5)))
    rig.confirm()
    rig.fetch(0, 3)
    assert rig.advance() == ""
    assert rig.watermark.ahead(rig.watermark.buffers[0])
    assert rig.wait(QUIET) == "a0 |0 a1"
    rig.fetch(0)
    assert rig.advance() == "|1 a2 |2 a3 |3 a4 |4"


def test_a_bar_that_is_incomplete_waits_longer():
    rig = Rig(1)
    assert rig.send(0, many(0, "abcd"), many(1, "ab")).endswith("|0 a1 b1")
    assert rig.send(0, many(1, "cd")) == "c1 d1 |1"
    rig.send(0, many(2, "a"))
    rig.restart()
    assert rig.wait(INCOMPLETE - 1) == ""
    assert rig.wait(1) == "|2"


def test_a_trickle_of_rubbish_or_of_old_records_holds_no_bar_open():
    rig = Rig(1)
    rig.send(0, many(0, "ab"), many(1, "a"))
    seen = [rig.send(0, b"rubbish", one(0, "a")) for _ in range(int(INCOMPLETE / QUIET))]
    assert "|1" in " ".join(seen)


def test_late_returns_wait_for_the_next_bar():
    rig = Rig(1)
    assert rig.send(0, one(0, "a"), one(1, "a")) == "a0 |0 a1 |1"
    assert rig.send(0, one(1, "b"), one(0, "b")) + rig.wait(1000) == "b1 b0"


def test_late_holdings_close_the_bar_again_as_does_a_restart():
    rig = Rig(1, "holdings")
    assert rig.send(0, portfolio(5, "a", x=1)) == "a5 |5"
    assert rig.send(0, portfolio(2, "b", x=1)) + rig.wait(1000) == "b2 |5"
    rig.restart()
    assert rig.wait(QUIET) + rig.wait(1000) == "|5"


def test_a_tombstone_takes_its_partitions_time():
    rig = Rig(2, "holdings")
    rig.write(1, portfolio(9, "c", x=1), portfolio(9, "d", x=1))
    rig.fetch(1)
    rig.send(0, "unheard-of", portfolio(1, "a", x=1), portfolio(3, "b", x=1), "b")
    assert ("held", 3, "b", {}) in flatten(rig.steps)
    rig.restart()
    rig.send(0, "a")
    assert flatten(rig.steps)[-2] == ("held", 3, "a", {})


def test_a_lone_jump_is_rejected_when_the_partition_carries_on():
    rig = Rig(1)
    days = [0, 1, 900, 1, 2, 900, 3]
    assert rig.send(0, *(one(day, "a") for day in days)) == "a0 |0 a1 a1 |1 a2 |2 a3 x x"
    assert all("2022-06-19 is far ahead" in s.reason for s in rig.steps if isinstance(s, Rejected))


def test_a_single_value_a_month_ahead_is_a_slip_only_if_the_partition_carries_on():
    for after, expected in (0, "b0 x"), (30, "a30 b30"):
        rig = Rig(1)
        rig.send(0, *(one(0, account) for account in "abcdefghij"))
        assert rig.send(0, one(30, "a"), one(after, "b")) == expected


def test_a_wrong_first_record_does_not_set_the_time():
    assert Rig(1).send(0, *(one(day, "a") for day in [900, 0, 0, 0])) == "a0 a0 a0 x |0"


def test_a_real_gap_is_crossed():
    days = [0, 1, 900, 901]
    assert Rig(1).send(0, *(one(d, "a") for d in days)) == "a0 |0 a1 |1 a900 |900 a901 |901"
    by_account = [one(day, account) for account in "abc" for day in (0, 900)]
    assert Rig(1).send(0, *by_account) == "a0 b0 c0 |0 a900 b900 c900 |900"


def test_a_lone_jump_at_the_end_waits_for_the_next_record():
    rig = Rig(1)
    assert rig.send(0, many(0, "abc"), many(1, "abc"), one(900, "a")).endswith("|1")
    assert rig.idle
    assert list(rig.watermark.doubted()) == [0]
    rig.restart()
    assert rig.send(0, many(2, "abc")) == "a2 b2 c2 x |2"


def test_a_whole_bar_after_a_gap_needs_no_witness():
    assert Rig(1).send(0, many(0, "ab"), many(900, "ab")) == "a0 b0 |0 a900 b900 |900"


def test_a_short_jump_past_the_wall_clock_is_doubted_too():
    days = [TODAY - 1, TODAY, TODAY + 2, TODAY]
    assert Rig(1).send(0, *(one(day, "a") for day in days)).endswith(f"a{TODAY} x |{TODAY}")


def test_a_correction_that_dates_a_trade_earlier_still_comes_last():
    rig = Rig(1, "trades")
    corrected = trade(1, "a", id="t", quantity=7)
    rig.send(0, trade(0, "b"), trade(2, "a", id="t"), corrected, trade(3, "b"))
    assert [e for e in flatten(rig.steps) if e[2:3] == ("a",)][-1] == ("trade", 1, "a", 7)


def test_feeds_in_a_backlog_move_through_time_together():
    rig = Rig(1, "returns", "holdings")
    rig.write(0, portfolio(1, "h", x=1), portfolio(3, "h", x=2), feed="holdings")
    assert rig.send(0, *(one(day, "r") for day in range(4))) + rig.wait(1000) == ""
    rig.fetch(0, feed="holdings")
    assert rig.advance() == "r0 |0 r1 h1 |1 |1 r2 |2 r3 h3 |3 |3"


def test_an_idle_feed_holds_another_back_only_for_a_moment():
    assert Rig(1, *FEEDS).send(0, one(0, "r"), one(1, "r")) == "r0 |0 r1 |1"


def runs_of(steps):
    runs, events = [], []
    for event in flatten(steps):
        if event[0] != "close":
            events.append(event)
        elif events:  # the engine ignores a second close with nothing new
            # Sorted by account alone, so that the order of its corrections still counts.
            runs.append((event, sorted(events, key=lambda e: repr((e[0], e[2:3] or e)))))
            events = []
    return runs, sorted(map(repr, events))


def read_to_the_end(rig, rng=None, kills=4):
    """With fetches, batches and kills in any order that `rng` picks."""
    rig.confirm()
    while not rig.idle:
        for feed, logs in rig.logs.items():
            for number in range(len(logs)):
                rig.fetch(
                    number,
                    rng.choice([0, 0, 1, 2, 5, len(logs[number]) // 4]) if rng else 1000,
                    feed,
                )
        rig.now += rng.choice([0, 1, 300]) if rng else 300
        rig.confirm()
        committed = len(rig.steps)
        rig.step()
        if rng and kills and rng.random() < 0.2:
            kills -= 1
            if rng.random() < 0.5:
                del rig.steps[committed:]
            rig.restart()
            rig.confirm()


def catch_up(feed, logs, rng=None):
    """What each run sees, and which records are rejected."""
    rig = Rig(len(logs), feed)
    for number, log in enumerate(logs):
        rig.write(number, *log)
    read_to_the_end(rig, rng)
    rejects = {(s.partition, s.offset) for s in rig.steps if isinstance(s, Rejected)}
    return runs_of(s for s in rig.steps if not isinstance(s, Rejected)), rejects


STEP = st.sampled_from([0, 0, 0, 0, 1, 1, 3, -1, -2, 500, -500])
PLANS = st.lists(st.lists(st.tuples(STEP, st.integers(0, 9)), max_size=12), min_size=1, max_size=4)


def logs_of(feed, plans):
    logs = []
    for number, plan in enumerate(plans):
        day, log = 0, []
        for index, (step, kind) in enumerate(plan):
            day, account = day + step, f"{number}.{kind % 2}"
            odd = {0: b"rubbish", 1: account, 2: many(day, [account, f"{number}"])}
            log.append(odd.get(kind, record(feed, day, account, index + 1)))
        logs.append(log)
    return logs


@settings(max_examples=150)
@given(st.sampled_from(FEEDS), PLANS, st.integers())
def test_fetch_order_batch_size_and_restarts_change_nothing(feed, plans, seed):
    logs = logs_of(feed, plans)
    assert catch_up(feed, logs, random.Random(seed)) == catch_up(feed, logs)


@pytest.mark.parametrize("feed", FEEDS)
@pytest.mark.parametrize("order", ["by account", "by vendor", "newest first", "shuffled"])
def test_a_backlog_gives_the_same_runs_in_any_order_on_any_partitions(feed, order):
    rng = random.Random(order)
    rows = [(day, account) for day in range(40) for account in range(60) if rng.random() < 0.9]
    key = {
        "by account": lambda row: row[1],
        "by vendor": lambda row: row[1] < 25,
        "newest first": lambda row: -row[0],
        "shuffled": lambda _: rng.random(),
    }[order]
    spread = [
        [record(feed, day, str(a)) for day, a in sorted(rows, key=key) if a % 3 == number]
        for number in range(3)
    ]
    in_time_order = [[record(feed, day, str(account)) for day, account in rows]]
    assert catch_up(feed, spread, rng) == catch_up(feed, in_time_order)


@pytest.mark.parametrize("feed", FEEDS)
def test_a_backfill_that_is_still_being_sent_is_waited_for(feed):
    rig = Rig(2, feed)
    for account in range(10):
        rig.write(account % 2, *(record(feed, day, str(account)) for day in range(30)))
        rig.fetch(account % 2)
        assert rig.wait(3 * QUIET) == ""
    rig.wait(INCOMPLETE)
    rig.wait(INCOMPLETE)
    assert [len(values) for _, values in runs_of(rig.steps)[0]] == [10] * 30


def test_cuts_whose_records_are_gone_are_not_waited_for():
    rig = Rig(1)
    rig.send(0, *(one(day, "a") for day in range(4)))
    del rig.logs["returns"][0][2:]
    rig.restore(0)
    assert rig.send(0) == "a0 |0 a1 |1"


@settings(max_examples=100)
@given(PLANS, st.integers())
def test_a_restored_state_repeats_the_runs_however_late_the_records_were(plans, seed):
    rng = random.Random(seed)
    rig = Rig(len(plans), *FEEDS)
    # No tombstones: one that waits behind a wrong time is dated by when that is rejected.
    plans = [[(step, kind) for step, kind in plan if kind != 1] for plan in plans]
    unsent = [(f, n, log) for f in FEEDS for n, log in enumerate(logs_of(f, plans)) if log]
    backups = [0]
    while unsent:
        feed, number, log = rng.choice(unsent)
        rig.send(number, log.pop(0), feed=feed)
        rig.wait(rng.choice([0, 30, 100_000]))
        unsent = [each for each in unsent if each[2]]
        backups.append(len(rig.steps))
    read_to_the_end(rig)

    def runs():
        return runs_of(step for step in rig.steps if not isinstance(step, Rejected))[0]

    before = runs()
    rig.restore(rng.choice(backups))
    read_to_the_end(rig, rng, kills=0)
    assert runs()[: len(before)] == before  # a start closes holdings once more
