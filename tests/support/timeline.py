"""The real engine with a scripted detector, so that a test can say what each run finds."""

import json

import numpy as np

from harness.scripted import Script, finding
from ringwatch.bars import DAY
from ringwatch.detectors.analysis import Finding
from ringwatch.engine.engine import Engine
from ringwatch.feeds.holdings.batch import HoldingsBatch, HoldingsUpdate
from ringwatch.feeds.returns.batch import ReturnBatch
from ringwatch.feeds.steps import BarClosed
from ringwatch.settings.root import Settings
from ringwatch.store.database import Database
from ringwatch.store.state_store import StateStore
from ringwatch_algorithms.pool import ThreadPool

FIRST_DAY = 18_267 * DAY  # Monday 2020-01-06
EVERYONE = "abcdefghijklmnopqrstuvwxyz"
PATIENCE = {"join_after": 2, "leave_after": 2, "dissolve_after": 3}


def returns(day, values, offset=0):
    bar = FIRST_DAY + day * DAY
    count = len(values)
    times = np.full(count, bar + offset)
    return ReturnBatch(bar, list(values), np.arange(count), times, np.array([*values.values()]))


def holdings(day, portfolios, whole=True, offset=0):
    bar = FIRST_DAY + day * DAY
    updates = [HoldingsUpdate(bar + offset, *portfolio, whole) for portfolio in portfolios.items()]
    return HoldingsBatch(bar, updates)


def told(alerts):
    """Such as ["formed abc", "(existing de)"], with held-back alerts in brackets."""
    lines = [f"{a.type.rpartition('.')[2]} {''.join(a.members)}" for a in alerts]
    return [f"({line})" if a.held else line for a, line in zip(alerts, lines, strict=True)]


class Timeline:
    def __init__(self, folder, feed="returns", **settings):
        self.folder, self.feed, self.day, self.script = folder, feed, -1, Script()
        self.engine, self.alerts = None, []
        self.earlier = None  # a script for the default settings, once they have been changed
        self.restart(**settings)

    def restart(self, **changes):
        """As after a kill: whatever was not committed is gone."""
        if self.engine:
            self.close()
        self.settings = getattr(self, "settings", PATIENCE) | changes
        settings = Settings(**{"returns": PATIENCE, "holdings": PATIENCE, self.feed: self.settings})
        self.database = Database(self.folder, exclusive=True)
        self.store = StateStore(self.database)
        self.engine = Engine(settings, ThreadPool(1), self.store, self._detector)
        return self.runs_owed()

    def runs_owed(self):
        return self._told(self.engine.run_owed())

    def _detector(self, name, settings, pool):
        if self.earlier and settings.false_alerts_per_year == 0.1:
            return self.earlier
        return self.script if name in ("returns", "holdings") else Script()

    def close(self):
        self.store.close()
        self.database.close()

    def sees(self, *findings, reporting=EVERYONE, after=1, feed=None):
        """Let days pass, send data for the reporting accounts, and run."""
        self.day += after
        feed = feed or self.feed
        self.script.findings = [f if isinstance(f, Finding) else finding(f) for f in findings]
        if feed == "returns":
            batch = returns(self.day, dict.fromkeys(reporting, 0.01))
        else:
            batch = holdings(self.day, {account: {"X": 1.0} for account in reporting})
        return self.closes(batch)

    def closes(self, batch):
        return self._told(self.engine.apply(batch, BarClosed(batch.feed, batch.bar)))

    def snapshot(self, feed="returns"):
        return self.script.runs[-1].snapshots[feed]

    def sql(self, statement, *values):
        with self.database.write() as connection:
            return connection.execute(statement, values).fetchall()

    def stored(self):
        return [json.loads(event) for (event,) in self.sql("SELECT event FROM alert_bodies")]

    def _told(self, runs):
        self.alerts = [alert for run in runs for alert in run.alerts]
        return told(self.alerts)
