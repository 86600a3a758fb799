"""The real engine with a scripted detector, so that a test can say what each run finds."""

import json
from contextlib import closing

import numpy as np

from ringwatch.bars import DAY
from ringwatch.detectors.detection import Detection, Evidence, Finding, Standing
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


def finding(members, margin=2.0, **fields):
    return Finding(tuple(sorted(members)), -5.0 - margin, margin, **fields)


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


class Script:
    def __init__(self):
        self.findings, self.left_out, self.error, self.runs = [], {}, None, []

    def detect(self, snapshot, context):
        if self.error:
            raise self.error
        self.runs.append((snapshot, context))
        memo = {"runs": np.array(context.memo.get("runs", 0) + 1)}
        return Detection(self.findings, self.left_out, self.describe, memo)

    def describe(self, found):
        members = [{"account": member, "role": "core"} for member in found.members]
        return Evidence("have moved together", {"members": members})

    def explain(self, snapshot, context, account):
        return Standing(self.left_out.get(account), [])


class Timeline:
    def __init__(self, folder, feed="returns", **settings):
        self.folder, self.feed, self.day, self.script = folder, feed, -1, Script()
        self.engine, self.alerts = None, []
        self.restart(**settings)

    def restart(self, **changes):
        """As after a kill: whatever was not committed is gone."""
        if self.engine:
            self.close()
        self.settings = getattr(self, "settings", PATIENCE) | changes
        settings = Settings(returns=self.settings, holdings=PATIENCE)
        if self.feed == "holdings":
            settings = Settings(returns=PATIENCE, holdings=self.settings)
        self.database = Database(self.folder, exclusive=True)
        self.store = StateStore(self.database)
        self.engine = Engine(settings, ThreadPool(1), self.store, lambda *_: self.script)
        return self._told(self.engine.run_owed(self.feed))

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
        self.engine.apply(batch)
        return self._told(self.engine.apply(BarClosed(feed, batch.bar)))

    def sql(self, statement, *values):
        with closing(self.database.connect()) as connection:
            return connection.execute(statement, values).fetchall()

    def stored(self):
        return [json.loads(event) for (event,) in self.sql("SELECT event FROM alert_bodies")]

    def _told(self, run):
        self.alerts = run.alerts if run else []
        return told(self.alerts)
