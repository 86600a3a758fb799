"""Bars that call for no run share a commit, which must store what a commit for each would."""

import random
from contextlib import closing
from threading import Event

import numpy as np
import pytest

from harness.scripted import Script
from ringwatch.bars import DAY
from ringwatch.engine.engine import Engine
from ringwatch.feeds.holdings.batch import HoldingsBatch, HoldingsUpdate
from ringwatch.feeds.returns.batch import ReturnBatch
from ringwatch.feeds.steps import BarClosed, PartitionOffset, Progress
from ringwatch.feeds.trades.batch import TradeBatch
from ringwatch.service import run_worker
from ringwatch.service.metrics import Metrics
from ringwatch.service.status import DaemonStatus
from ringwatch.settings.root import Settings
from ringwatch.store.database import Database
from ringwatch.store.state_store import StateStore
from ringwatch_algorithms.pool import ThreadPool

DAYS = 70
SELDOM = {"schedule": "every 4w"}
SETTINGS = Settings(
    returns=SELDOM | {"history": 30}, holdings=SELDOM, trades=SELDOM | {"history": 30}
)
TABLES = "ids", "feeds", "partition_offsets", "source_memory", "unsent_cuts", "detectors"


def steps_of(day, rng):
    """Accounts come and go, and some records are late."""
    bar, names = (19_000 + day) * DAY, [f"a{day + number}" for number in range(5)]
    codes, ones = np.arange(5), np.ones(5)
    for at in (bar - rng.randint(0, 3) * DAY, bar):
        times = np.full(5, at)
        yield ReturnBatch(at, names, codes, times, ones * rng.random())
        yield TradeBatch(at, names, codes, times, [f"x{day}"], 0 * codes, ones, ones)
        yield HoldingsBatch(at, [HoldingsUpdate(at, a, {"x": rng.random()}, True) for a in names])
    offset = PartitionOffset(day + 1, "", bar, bar)
    yield Progress({("topic", day % 2): offset}, {"last cut": str(day)}, str(day).encode())
    yield from (BarClosed(feed, bar) for feed in ("returns", "holdings", "trades"))


def ingest(folder, seed):
    """The stored rows, the days that were committed, and the last of those at each run."""
    rng, script, days, at_runs = random.Random(seed), Script(), [], []
    script.on_run = lambda: at_runs.append(days[-1])
    with Database(folder, exclusive=True) as database, closing(StateStore(database)) as store:
        engine = Engine(SETTINGS, ThreadPool(1), store, lambda *_: script)
        daemon = DaemonStatus(SETTINGS)

        def committed(offsets):
            days.append(max(at.offset for at in offsets.values()))

        worker = run_worker.RunWorker(engine, daemon, Metrics(daemon), Event(), committed)
        with closing(worker), closing(database.connect()) as sql:
            for day in range(DAYS):
                for checkpoint in engine.ingestion.apply(list(steps_of(day, rng))):
                    worker.submit(checkpoint)
            worker.submit(engine.ingestion.checkpoint())
            worker.wait()
            rows = [sorted(sql.execute(f"SELECT * FROM {table}")) for table in TABLES]
            rows += sql.execute("SELECT feed, key, sealed FROM feed_data ORDER BY feed, seq")
    return rows, days, at_runs


@pytest.mark.parametrize("seed", range(2))
def test_shared_commits_store_the_same_and_come_before_each_run(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(run_worker, "COMMIT_SECONDS", 0)
    rows, days, at_runs = ingest(tmp_path / "each", seed)
    monkeypatch.setattr(run_worker, "COMMIT_SECONDS", 3600)
    shared_rows, shared_days, shared_at_runs = ingest(tmp_path / "shared", seed)
    assert shared_rows == rows
    assert shared_at_runs == at_runs != []
    assert len(shared_days) < 10 < DAYS <= len(days)
