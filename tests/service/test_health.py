"""Timelines of the ingest and the health watch, on the real engine with a scripted source."""

import time
from contextlib import ExitStack, closing
from dataclasses import replace
from threading import Event, Thread

import numpy as np
import pytest
from prometheus_client import generate_latest

from harness.daemon import metric_total, read_metrics, wait_for
from harness.scripted import Script
from ringwatch.bars import DAY
from ringwatch.engine.engine import Engine
from ringwatch.feeds.holdings.batch import HoldingsBatch, HoldingsUpdate
from ringwatch.feeds.returns.batch import ReturnBatch
from ringwatch.feeds.snapshot import LeftOut
from ringwatch.feeds.steps import BarClosed, PartitionOffset, Progress, Rejected
from ringwatch.feeds.trades.batch import TradeBatch
from ringwatch.service.backups import back_up_if_due
from ringwatch.service.conditions import CONDITIONS, take_readings
from ringwatch.service.health import HealthWatch
from ringwatch.service.ingest_loop import IngestLoop
from ringwatch.service.metrics import Metrics
from ringwatch.service.sink_worker import SinkWorker, delivering
from ringwatch.service.status import DaemonStatus
from ringwatch.settings.root import Settings
from ringwatch.sinks.local import LocalSink
from ringwatch.sinks.sink import wall_clock
from ringwatch.sources.source import FeedDelay, SourceStatus
from ringwatch.store.database import Database
from ringwatch.store.health_log import HealthLog
from ringwatch.store.state_store import StateStore
from ringwatch_algorithms.pool import ThreadPool
from tests.support.outbox import store_alert, stored_events

MINUTE = 60_000
FIRST_DAY = 19_000


def weekdays(start, end):
    return [day for day in range(start, end) if day % 7 < 5]


def holdings(day, accounts=40, first=0):
    bar = (FIRST_DAY + day) * DAY
    updates = [HoldingsUpdate(bar, f"a{first + n}", {"x": 1}, True) for n in range(accounts)]
    return [HoldingsBatch(bar, updates), BarClosed("holdings", bar)]


def trades(day, accounts=40):
    like, ones = returns(day, accounts)[0], np.ones(accounts)
    columns = like.accounts, like.codes, like.times, ["x"], 0 * like.codes, ones, ones
    return [TradeBatch(like.bar, *columns), BarClosed("trades", like.bar)]


def returns(day, accounts=40, first=0):
    bar, names = (FIRST_DAY + day) * DAY, [f"a{first + number}" for number in range(accounts)]
    batch = ReturnBatch(bar, names, np.arange(accounts), np.full(accounts, bar), np.ones(accounts))
    progress = Progress({("topic", 0): PartitionOffset(day + 1, "", bar, bar)})
    return [batch, progress, BarClosed("returns", bar)]


class Bench:
    """It is also the source."""

    def __init__(self, database):
        self.database, self._stack, self._seen = database, ExitStack(), 0
        self.steps, self.committed_offsets, self.source_status = [], {}, SourceStatus(idle=True)
        self.script = Script()
        self.restart()

    def restart(self, **changes):
        self._stack.close()
        keep, settings = self._stack.enter_context, Settings(state=self.database.folder, **changes)
        store = keep(closing(StateStore(self.database)))
        self.engine = Engine(settings, ThreadPool(1), store, self.script.only("returns"))
        self.daemon, self.stopping = DaemonStatus(settings, self.engine, self), Event()
        self.metrics = Metrics(self.daemon)
        health_log = keep(closing(HealthLog(self.database)))
        self.health = HealthWatch(health_log, self.daemon, self.metrics, wall_clock())
        self.ingest = IngestLoop(self.engine, self, self.daemon, self.metrics, self.stopping)
        self._stack.callback(self.ingest.worker.close)

    def poll(self):
        steps, self.steps = self.steps, []
        return steps

    def committed(self, offsets):
        self.committed_offsets = offsets

    def status(self):
        return self.source_status

    def feed(self, *polls):
        for self.steps in (*polls, [], []):  # the last two commit, and find the daemon idle
            self.ingest.turn()
            self.ingest.worker.wait()

    def news(self, after=0):
        """The health alerts that a check this much later raises."""
        self.health.check(wall_clock() + after)
        self.health.save_milestones()
        self.events = stored_events(self.database.folder, "detector IS NULL")
        new, self._seen = self.events[self._seen :], len(self.events)
        return [f"{e['type'].removeprefix('ringwatch.health.')} {e['data']['about']}" for e in new]

    def metric(self, name, **labels):
        text = generate_latest(self.metrics.registry).decode()
        return metric_total(read_metrics(text), name, **labels)


@pytest.fixture
def bench(database):
    return Bench(database)


def fail():
    raise MemoryError("out of room")


def test_a_long_weekend_passes_but_a_stall_is_raised_once_and_recovers(bench):
    bench.feed(returns(0))
    assert bench.news(5 * DAY + DAY // 2) == []
    assert bench.news(7 * DAY) == ["feed_stalled returns"]
    assert bench.metric("health_condition", condition="feed_stalled", about="returns") == 1
    bench.restart()
    bench.feed([])
    assert bench.news(400 * DAY) == []  # nor is the holdings feed, which is not used, stalled
    bench.feed(returns(1))
    assert bench.news() == ["recovered returns"]
    assert len({event["subject"] for event in bench.events}) == 1
    assert bench.metric("health_condition") == 0


@pytest.mark.parametrize(
    ("feed", "days", "holiday", "stall"),
    [
        (holdings, [0], 120, 131),
        (holdings, [0, 91, 182], 125, 140),
        (holdings, weekdays(0, 14), 5, 7),
        (trades, weekdays(0, 14), 5, 7),
        (returns, range(0, 120, 30), 40, 46),
        (returns, weekdays(0, 14) + weekdays(21, 35), 11, 16),  # it has had a week's holiday
        (returns, weekdays(0, 42) + weekdays(140, 160), 5, 19),  # and this one, an outage
    ],
)
def test_the_stall_limit_follows_the_feeds_rhythm(bench, feed, days, holiday, stall):
    bench.feed(*map(feed, days))
    bench.restart()
    bench.feed([])
    assert bench.news(holiday * DAY) == []
    assert bench.news(stall * DAY) == [f"feed_stalled {feed.__name__}"]


def test_a_filing_season_is_not_taken_for_a_daily_rhythm(bench):
    bench.feed(*(holdings(day, accounts=3, first=3 * day) for day in range(12)))
    assert bench.news(50 * DAY) == []


@pytest.mark.parametrize("feed", [returns, holdings, trades])
@pytest.mark.parametrize("days_off", [1, 2, 5])
def test_a_weekend_or_holiday_on_which_a_few_accounts_report_raises_nothing(bench, feed, days_off):
    bench.feed(*(feed(day, 200) for day in range(6)))
    for day in range(6, 6 + days_off):
        bench.feed(feed(day, 3))
        assert bench.news(2 * MINUTE) == []
    bench.feed(feed(6 + days_off, 200))
    assert bench.news(5 * DAY) == []
    assert bench.metric("health_condition") == 0


def test_a_few_accounts_do_not_pass_for_a_holiday_for_long(bench):
    bench.feed(*(returns(day, 200 if day < 6 else 3) for day in range(14)))
    assert bench.news() == ["coverage_collapsed returns"]


@pytest.mark.parametrize("feed", [returns, holdings, trades])
def test_a_slow_loss_never_becomes_the_usual(bench, feed):
    levels = [100, 60, 36, 22, 13]
    bench.feed(*(feed(7 * bar, levels[min(bar // 6, 4)]) for bar in range(36)))
    assert bench.news() == [f"coverage_collapsed {feed.__name__}"]
    assert "of the usual 100" in bench.events[-1]["data"]["summary"]


def test_lowering_the_floor_accepts_a_smaller_feed(bench):
    bench.feed(*(returns(day, 40 if day < 6 else 10) for day in range(9)))
    assert bench.news() == ["coverage_collapsed returns"]
    for day, floor in (9, 0.1), (10, 0.5):
        bench.restart(returns={"coverage_floor": floor})
        bench.feed(returns(day, 10))
    assert bench.news() == ["recovered returns"]


@pytest.mark.parametrize("behind", [0, 1, 3])
def test_a_vendor_whose_bars_are_always_late_is_no_collapse(bench, behind):
    bench.feed(*(returns(day, 100) for day in range(6)))
    news = []
    for day in range(6, 20):
        second_vendor = returns(day - behind, 60, first=40)[:1]
        bench.feed(returns(day, 40), second_vendor)
        news += bench.news() if day > 12 or behind == 0 else []
    assert news == []
    assert not bench.engine.feed_status("returns").coverage.collapsed


def test_weekly_accounts_are_missed_only_once_their_day_has_passed(bench):
    def market(day, weekly):
        return returns(day, 100 if weekly and day % 7 == 4 else 20)

    for day in weekdays(0, 42):
        bench.feed(market(day, weekly=True))
        assert bench.news() == []
    bench.feed(*(market(day, weekly=False) for day in weekdays(42, 52)))
    assert bench.news() == ["coverage_collapsed returns"]


def test_much_late_data_is_raised_and_the_odd_late_value_is_not(bench):
    for late, recent, news in (
        (3, 4, []),
        (120, 1000, []),
        (17_730, 17_745, ["late_data trades"]),
        (0, 1000, ["recovered trades"]),
    ):
        bench.source_status = SourceStatus(
            idle=True, delays={"trades": FeedDelay(0, 0, late, recent)}
        )
        bench.feed(returns(0))
        assert bench.news() == news


def test_falling_behind_is_raised_but_one_bar_that_waits_for_another_feed_is_not(bench):
    for bars, seconds, news in (
        (1, 3 * 3600, []),
        (37, 60, []),
        (37, 1000, ["falling_behind returns"]),
        (37, 5, []),  # as after a restart
        (0, 0, ["recovered returns"]),
    ):
        bench.source_status = SourceStatus(delays={"returns": FeedDelay(bars, seconds)})
        bench.feed(returns(0))
        assert bench.news() == news
        assert bench.metric("source_lag_bars", feed="returns") == bars
        assert bench.metric("source_lag_seconds", feed="returns") == seconds


def test_a_failing_backup_is_raised_and_a_holiday_raises_nothing_at_all(bench, tmp_path, outbox):
    folder = tmp_path / "backups"
    bench.restart(backup={"folder": folder})
    bench.feed(*(feed(day) for day in weekdays(0, 12) for feed in (returns, holdings, trades)))
    bench.daemon.sink_workers = [worker := SinkWorker(LocalSink("log", outbox, "", max), 30)]
    with delivering([worker]):
        wait_for(lambda: worker.trying_since is None)
    for day in range(6):
        back_up_if_due(bench.database, folder, bench.daemon, wall_clock() + day * DAY)
        bench.feed([])
        assert bench.news(day * DAY) == []
    read = {reading.condition for reading in take_readings(bench.daemon, wall_clock())}
    assert read == CONDITIONS.keys()
    blocked = tmp_path / "file"
    blocked.touch()
    back_up_if_due(bench.database, blocked, bench.daemon, wall_clock() + 7 * DAY)
    assert bench.news() == ["backup_failing backup"]


def test_a_halt_is_announced_and_ends_once_the_next_start_has_caught_up(bench):
    bench.health.report_halt(OSError("records were lost"), wall_clock())
    bench.restart()
    assert bench.news() == ["halted daemon"]
    bench.feed(returns(0))
    assert bench.news() == ["recovered daemon"]


def test_neither_a_repeat_of_old_data_nor_a_restart_resets_the_stall_clock(bench):
    bench.feed(returns(0))
    heard = bench.metric("last_data_timestamp_seconds", feed="returns")
    bench.news()
    time.sleep(0.01)
    bench.restart()
    bench.feed(returns(0))
    assert bench.metric("last_data_timestamp_seconds", feed="returns") == heard > 0


def test_a_daemon_that_never_gets_data_says_so(bench):
    bench.feed([])
    assert bench.news(10 * MINUTE) == []
    assert bench.news(20 * MINUTE) == ["no_data source"]
    bench.feed(returns(0))
    assert bench.news(21 * MINUTE) == ["recovered source"]


def test_a_feed_whose_every_record_is_rejected_is_not_taken_for_unused(bench):
    bench.feed(returns(0), [Rejected("holdings", "topic", 0, 0, "not JSON", None, b"?")])
    assert bench.news(20 * MINUTE) == ["no_data holdings"]


def test_an_outage_must_last_and_a_restart_does_not_end_it(bench):
    down = SourceStatus(reachable=False, problem="connection refused")
    for bench.source_status, after in ((down, 0), (SourceStatus(), MINUTE), (down, 2 * MINUTE)):
        bench.feed([])
        assert bench.news(after) == []
    assert bench.news(4 * MINUTE) == ["broker_unreachable source"]
    assert "connection refused" in bench.events[-1]["data"]["summary"]
    bench.restart()
    bench.source_status = SourceStatus()  # it has not tried yet
    bench.feed([])
    assert bench.news() == []
    assert bench.metric("source_up") == 0
    bench.feed(returns(0))
    assert bench.news() == ["recovered source"]


def test_a_collapse_is_raised_unless_it_was_over_before_the_daemon_caught_up(bench):
    bench.source_status = SourceStatus(lag={"returns": 5})
    bench.feed(returns(0), returns(1), returns(2, accounts=5), returns(3, accounts=5))
    assert bench.news() == bench.news(5 * MINUTE) == []
    bench.source_status = SourceStatus(idle=True)
    bench.feed(returns(4), returns(5, accounts=5))
    assert bench.news(6 * MINUTE) == []
    bench.feed(returns(6, accounts=5))
    assert bench.news() == ["coverage_collapsed returns"]
    assert "5 of the usual 40" in bench.events[-1]["data"]["summary"]
    bench.feed(returns(7))
    assert bench.news() == ["recovered returns"]


def test_a_feed_that_goes_flat_is_a_collapse_too(bench):
    bench.feed(returns(0))
    bench.script.left_out = {f"a{number}": LeftOut.FLAT for number in range(40)}
    bench.feed(returns(1))
    assert bench.news() == ["coverage_collapsed returns"]
    assert bench.metric("accounts_left_out", reason="flat") == 40


def test_a_failed_run_is_loud_and_is_retried_with_no_new_data(bench):
    bench.script.on_run = fail
    bench.feed(returns(0), [], [])
    assert bench.metric("runs_total", outcome="failure") == 1
    assert bench.news() == ["detector_failing returns"]
    bench.restart()
    assert bench.news() == []
    bench.feed([])
    assert (bench.news(), bench.metric("runs_total", outcome="failure")) == ([], 1)
    bench.script.on_run = lambda: None
    wait_for(lambda: bench.feed([]) or bench.metric("runs_total", outcome="success"))
    assert bench.news() == ["recovered returns"]


def test_a_run_that_never_ends_is_noticed_while_it_lasts(bench):
    during = []
    bench.script.on_run = lambda: during.extend(bench.news(61 * MINUTE) + bench.news(63 * MINUTE))
    bench.feed(returns(0))
    assert during == ["detector_failing returns"]


def test_a_failing_sink_is_raised_and_recovers_when_it_is_removed(bench, outbox):
    bench.feed(returns(0))
    sinks = [LocalSink("broken", outbox, "", lambda *_: fail()), LocalSink("log", outbox, "", max)]
    bench.daemon.sink_workers = broken, _ = [SinkWorker(sink, 30) for sink in sinks]
    store_alert(bench.database)
    with delivering(bench.daemon.sink_workers):
        wait_for(lambda: broken.failures and sinks[1].delivered)
    assert bench.news(2 * MINUTE) == ["sink_failing broken"]
    assert bench.metric("outbox_depth", sink="broken") == 2
    bench.restart()
    assert bench.news() == ["recovered broken"]


def test_small_polls_share_a_commit(bench, monkeypatch):
    monkeypatch.setattr("ringwatch.service.ingest_loop.COMMIT_SECONDS", 3600)
    bench.source_status = SourceStatus()
    for _ in range(50):
        bench.steps = returns(0)[:2]
        bench.ingest.turn()
    bench.ingest.worker.wait()
    assert bench.committed_offsets == {}
    bench.feed([])
    assert len(bench.committed_offsets) == 1


def test_rejects_do_not_pile_up_in_memory_during_a_run(bench):
    running, may_end = Event(), Event()
    bench.script.on_run = lambda: (running.set(), may_end.wait(60))
    bench.steps = returns(0)
    bench.ingest.turn()
    running.wait(60)
    reject = Rejected("returns", "topic", 0, 0, "not JSON", None, bytes(9 * 2**20))
    bench.poll = lambda: polls.append(1) or [reject] * (not may_end.is_set())
    polls, reading = [], Thread(target=lambda: [bench.ingest.turn() for _ in range(20)])
    reading.start()
    reading.join(1)
    held = len(polls)
    may_end.set()
    reading.join()
    assert held <= 5


def test_reading_goes_on_during_a_run_and_commits_wait_their_turn(bench):
    running, may_end = Event(), Event()
    bench.script.on_run = lambda: (running.set(), may_end.wait(60))
    for bench.steps in returns(0), returns(1), returns(0, accounts=50)[:1]:
        bench.ingest.turn()
        running.wait(60)
    assert bench.metric("records_total", feed="returns") == 40 + 40 + 50
    assert bench.committed_offsets["topic", 0].offset == 1
    may_end.set()
    bench.feed([])
    assert [run.snapshots["returns"].values.shape for run in bench.script.runs] == [
        (1, 40),
        (2, 40),
    ]


def test_a_run_that_stopping_leaves_undone_is_made_on_the_same_data(bench):
    bench.script.on_run = bench.stopping.set
    bench.feed(returns(0) + returns(1) + returns(2))
    bench.ingest.finish()
    bench.script.on_run = lambda: None
    bench.restart()
    assert bench.engine.offsets["topic", 0].offset == 2
    bench.feed([])
    assert [len(run.snapshots["returns"].bars) for run in bench.script.runs] == [1, 2]


def test_a_midday_lull_in_short_bars_of_trades_is_no_collapse(tmp_path):
    bar = 5 * MINUTE
    with Database(tmp_path / "short", exclusive=True) as database:
        bench = Bench(database)
        bench.restart(bar="5m")
        for day in range(2):
            for number in range(48):
                batch = trades(0, 20 if 15 <= number < 35 else 60)[0]
                start = batch.bar + day * DAY + number * bar
                moved = replace(batch, bar=start, times=batch.times - batch.bar + start)
                bench.feed([moved, BarClosed("trades", start)])
                assert bench.news() == []
