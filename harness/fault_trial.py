"""Kills the daemon and the brokers in the middle of work, and compares the alerts with a replay."""

import json
import random
import shutil
import sqlite3
import sys
import time
from collections import Counter, defaultdict
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field

from harness.broker import Cluster
from harness.fault_market import FIRST_BAR, FaultMarket
from harness.forked_daemon import ForkedDaemon
from harness.topics import environment, read_topic, send, unique_topics
from ringwatch.bars import DAY
from ringwatch.engine.engine import Engine
from ringwatch.engine.offline import replay
from ringwatch.kafka_client import create_topics
from ringwatch.settings.root import Settings
from ringwatch.sources.demo_market import CALM_BARS
from ringwatch.sources.kafka.publishing import Publisher
from ringwatch.store.backup import back_up
from ringwatch.store.database import FILE_NAME, Database
from ringwatch_algorithms.pool import ThreadPool

_QUIET = 0.2
_BARS_AHEAD = 6  # so that the daemon has work left when the blow falls
_DEPLOYMENT = "trial"


@dataclass
class Outcome:
    kills_at_work: int = 0  # after a bar was committed, and with more waiting
    kills_at_other_times: int = 0
    broker_kills: int = 0
    late_vendors: int = 0
    restores: int = 0
    bars: int = 0
    alerts: Counter = field(default_factory=Counter)  # by detector
    repeats: int = 0
    lost: int = 0
    extra: int = 0
    altered: int = 0
    rejects: int = 0
    rejects_lost: int = 0

    @property
    def sound(self):
        flaws = self.lost, self.extra, self.altered, self.rejects_lost
        return bool(self.alerts) and not any(flaws)


class Trial:
    """Kafka always ends with a bar of which only the early vendor has sent its part."""

    def __init__(self, brokers, folder, seed, history=CALM_BARS):
        self._brokers, self._state, self._backup = brokers, folder / "state", folder / "backup"
        self._rng, self._market = random.Random(seed), FaultMarket(seed)
        self._kafka = unique_topics(brokers.address)
        self._first = self._whole = CALM_BARS - history
        self.outcome = Outcome()

    def run(self, kills, broker_kills, late_vendors, restores, last_bar=0):
        """Each of these faults falls on a life of its own."""
        faults = [self._kill_a_broker] * broker_kills + [self._keep_it_waiting] * late_vendors
        faults += [None] * (kills // 10)  # a kill during the start
        faults += [self._let_it_work] * (kills - len(faults))
        self._rng.shuffle(faults)
        restore_after = {(n + 1) * kills // restores - 1 for n in range(restores)}
        create_topics(self._kafka, *self._kafka.topics.values(), partitions=self._kafka.partitions)
        self._send(self._market.of_vendor(self._first, self._first + 1, early=True))
        self._publish_backlog(CALM_BARS)
        for life, fault in enumerate(faults):
            self._live(fault)
            if life in restore_after and self._backup.exists():
                shutil.rmtree(self._state)
                self._backup.rename(self._state)
                self.outcome.restores += 1
            elif restore_after & {life + 1, life + 2} and not self._backup.exists():
                with Database(self._state, exclusive=True) as database:
                    back_up(database, self._backup)
            print(f"kill {life + 1} of {kills}, at bar {self._closed()}", file=sys.stderr)
        self._publish_backlog(last_bar)
        self._send(self._market.of_vendor(self._whole, self._whole + 1, early=False))
        with self._daemon(until_idle=True) as daemon:
            assert daemon.wait() == 0
        self._compare()
        return self.outcome

    def _live(self, fault):
        start = self._closed()
        self._publish_backlog(max(start, CALM_BARS) + _BARS_AHEAD)
        send(self._kafka, self._kafka.returns_topic, [b"rubbish %d" % self.outcome.rejects])
        self.outcome.rejects += 1
        with self._daemon() as daemon:
            if fault:
                fault(daemon, max(start + 1, CALM_BARS))
            time.sleep(self._rng.uniform(0, 0.15 if fault else 0.6))
            daemon.wait_for(lambda: True)
        at_work = start < self._closed() < self._whole - 1
        self.outcome.kills_at_work += at_work
        self.outcome.kills_at_other_times += not at_work

    def _let_it_work(self, daemon, bar):
        daemon.wait_for(lambda: self._closed() >= bar)

    def _keep_it_waiting(self, daemon, _):
        """The late vendor lets several short waits go by, and the bar must stay open."""
        self._let_it_work(daemon, self._whole - 1)
        time.sleep(4 * _QUIET)
        self._publish_live()
        self._let_it_work(daemon, self._whole - 1)
        self.outcome.late_vendors += 1

    def _kill_a_broker(self, daemon, bar):
        """The same process must go on to a bar that it cannot have fetched before."""
        self._let_it_work(daemon, bar)
        with self._short_of_a_broker():
            self._publish_live()
            self._let_it_work(daemon, self._whole - 1)
        self.outcome.broker_kills += 1

    @contextmanager
    def _short_of_a_broker(self):
        if isinstance(self._brokers, Cluster):
            with self._brokers.leader_down(self._kafka.returns_topic):
                yield
        else:
            self._brokers.restart()
            yield

    def _daemon(self, until_idle=False):
        own = {"KAFKA__QUIET": f"{_QUIET * 1000:.0f}ms", "SINKS__DEPLOYMENT": _DEPLOYMENT}
        env = environment(self._kafka) | {f"RINGWATCH_{name}": own[name] for name in own}
        return ForkedDaemon(self._state, env, until_idle)

    def _closed(self):
        """The number of the newest closed bar of returns in the state folder."""
        query = "SELECT max(closed) FROM feeds WHERE feed = 'returns'"
        path = (self._state / FILE_NAME).as_uri() + "?mode=ro"
        with suppress(sqlite3.OperationalError), closing(sqlite3.connect(path, uri=True)) as sql:
            return ((sql.execute(query).fetchone()[0] or FIRST_BAR) - FIRST_BAR) // DAY
        return 0

    def _publish_backlog(self, stop):
        """One vendor's bars after the other's, so not in time order."""
        if stop > (start := self._whole):
            early = self._market.of_vendor(start + 1, stop + 1, early=True)
            self._send([*early, *self._market.of_vendor(start, stop, early=False)])
            self._whole = stop

    def _publish_live(self):
        """Returns end the one bar and begin the next, so the other feeds are never late."""
        bar = self._whole
        returns, *others = self._market.of_vendor(bar, bar + 1, early=False)
        next_returns, *next_others = self._market.of_vendor(bar + 1, bar + 2, early=True)
        self._send(others, [returns], [next_returns], next_others)
        self._whole += 1

    def _send(self, *rounds):
        with Publisher(Settings(kafka=self._kafka)) as publisher:
            for batches in rounds:
                for batch in batches:
                    publisher.send(batch)
                publisher.confirm()

    def _compare(self):
        outcome, kafka, got = self.outcome, self._kafka, defaultdict(list)
        for record in read_topic(kafka, kafka.alerts_topic):
            if (alert := json.loads(record.value))["type"].startswith("ringwatch.group."):
                got[alert["id"]].append(record.value)
        history = self._market.bars(self._first, self._whole + 1)
        sent = [a for a in replay(Engine(Settings(), ThreadPool(1)), history) if not a.held]
        wanted = {alert.id: alert.to_json(f"ringwatch/{_DEPLOYMENT}") for alert in sent}
        outcome.bars = self._whole + 1 - self._first
        outcome.alerts = Counter(alert.detector for alert in sent)
        outcome.repeats = sum(map(len, got.values())) - len(got)
        outcome.lost, outcome.extra = len(wanted.keys() - got), len(got.keys() - wanted)
        outcome.altered = sum(set(got[key]) != {wanted[key]} for key in got.keys() & wanted)
        rejected = {record.value for record in read_topic(kafka, kafka.rejects_topic)}
        outcome.rejects_lost = sum(
            b"rubbish %d" % n not in rejected for n in range(outcome.rejects)
        )
