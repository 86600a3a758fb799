"""Kills the daemon and the broker in the middle of work, and compares with an unbroken run."""

import argparse
import json
import random
import sqlite3
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.broker import Broker
from harness.daemon import Daemon
from harness.messages import START
from harness.topics import environment, read_topic, send, unique_topics
from ringwatch.bars import DAY
from ringwatch.settings.kafka import KafkaSettings
from ringwatch.settings.root import Settings
from ringwatch.sources.demo_market import CALM_BARS, DemoMarket
from ringwatch.sources.kafka.publishing import Publisher
from ringwatch.store.database import FILE_NAME

FIRST_BAR = START - 5000 * DAY
# So that the daemon always has work left when the blow falls.
BARS_AHEAD = 25
# Severity and evidence may differ: they depend on which feed was ahead.
FIXED_FIELDS = ("detector", "group", "members", "joined", "left", "parents", "suppressed")


@dataclass
class Outcome:
    kills_at_work: int = 0  # after new data was committed, and with more waiting
    kills_at_other_times: int = 0
    broker_restarts: int = 0
    alerts: int = 0
    repeats: int = 0
    lost: int = 0
    extra: int = 0
    altered: int = 0
    rejects: int = 0
    rejects_lost: int = 0

    @property
    def sound(self) -> bool:
        return self.alerts > 0 and not (
            self.lost or self.extra or self.altered or self.rejects_lost
        )


class Trial:
    def __init__(self, broker: Broker, folder: Path, seed: int, quiet: str) -> None:
        self._broker, self._folder, self._quiet = broker, folder, quiet
        self._rng, self._market = random.Random(seed), DemoMarket(seed=seed)
        self._kafka = unique_topics(broker.address)
        self._published = 0
        self.outcome = Outcome()

    def run(self, kills: int, restarts: int, bars_between: int) -> Outcome:
        with_restart = set(self._rng.sample(range(kills), restarts))
        self._publish_to(CALM_BARS)
        for life in range(kills):
            start = self._reached()
            target = max(start, CALM_BARS) + self._rng.randint(1, 2 * bars_between)
            self._publish_to(target + BARS_AHEAD)
            with self._daemon("broken", self._kafka) as daemon:
                if life % 10 == 5 and life not in with_restart:
                    daemon.wait_for_log("listening")
                    time.sleep(self._rng.uniform(0, 1))
                else:
                    self._work_to(daemon, target)
                if life in with_restart:
                    self._broker.restart()
                    self.outcome.broker_restarts += 1
                    # The same process must go on to bars that it cannot have fetched before.
                    target = self._published + 1
                    self._publish_to(target + BARS_AHEAD)
                    self._work_to(daemon, target)
                assert daemon.process.poll() is None, "the daemon had stopped by itself"
            at_work = start < self._reached() < self._published - 1
            self.outcome.kills_at_work += at_work
            self.outcome.kills_at_other_times += not at_work
            print(f"kill {life + 1} of {kills}, at bar {self._reached()}", file=sys.stderr)
        self._compare()
        return self.outcome

    def _daemon(self, state: str, kafka: KafkaSettings, *flags: str) -> Daemon:
        env = environment(kafka) | {"RINGWATCH_KAFKA__QUIET": self._quiet if flags else "1m"}
        return Daemon(self._folder, "run", "--state", state, *flags, env=env)

    def _work_to(self, daemon: Daemon, bar: int) -> None:
        daemon.wait_for(lambda: self._reached() >= bar)
        time.sleep(self._rng.uniform(0, 0.1))

    def _reached(self) -> int:
        """The number of the newest bar of returns in the state folder."""
        query = "SELECT max(bar) FROM positions WHERE topic = ?"
        path = (self._folder / "broken" / FILE_NAME).as_uri() + "?mode=ro"
        with suppress(sqlite3.OperationalError), closing(sqlite3.connect(path, uri=True)) as sql:
            (bar,) = sql.execute(query, (self._kafka.returns_topic,)).fetchone()
            return ((bar or FIRST_BAR) - FIRST_BAR) // DAY
        return 0

    def _publish_to(self, count: int) -> None:
        with Publisher(Settings(kafka=self._kafka)) as publisher:
            for number in range(self._published, count):
                for batch in self._market.batches(number, FIRST_BAR + number * DAY):
                    publisher.send(batch)
        self._published = max(count, self._published)
        send(self._kafka, self._kafka.returns_topic, [b"rubbish"])

    def _finish(self, state: str, kafka: KafkaSettings) -> tuple[dict[str, list[bytes]], set[Any]]:
        with self._daemon(state, kafka, "--until-idle") as daemon:
            assert daemon.process.wait() == 0
        alerts = defaultdict(list)
        for record in read_topic(kafka, kafka.alerts_topic):
            alert = json.loads(record.value)
            if alert["type"].startswith("ringwatch.group."):
                alerts[alert["id"]].append(record.value)
        return alerts, {tuple(record.headers) for record in read_topic(kafka, kafka.rejects_topic)}

    def _compare(self) -> None:
        inputs = self._kafka.model_dump(include={"returns_topic", "holdings_topic"})
        apart = unique_topics(self._broker.address).model_copy(update=inputs)
        got, got_rejects = self._finish("broken", self._kafka)
        wanted, wanted_rejects = self._finish("unbroken", apart)
        outcome = self.outcome
        outcome.alerts, outcome.repeats = len(wanted), sum(map(len, got.values())) - len(got)
        outcome.lost, outcome.extra = len(wanted.keys() - got), len(got.keys() - wanted)
        outcome.altered = sum(
            len(set(got[key])) > 1 or _substance(got[key][0]) != _substance(wanted[key][0])
            for key in got.keys() & wanted
        )
        outcome.rejects, outcome.rejects_lost = (
            len(wanted_rejects),
            len(wanted_rejects - got_rejects),
        )


def _substance(written: bytes) -> dict[str, Any]:
    alert = json.loads(written)
    return alert | {"data": [alert["data"][name] for name in FIXED_FIELDS]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--restarts", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Broker(folder) as broker:
        trial = Trial(broker, Path(folder), arguments.seed, quiet="5s")
        outcome = trial.run(arguments.kills, arguments.restarts, bars_between=5)
    for name, count in vars(outcome).items():
        print(f"{name.replace('_', ' ')}: {count}")
    sys.exit(not outcome.sound)


if __name__ == "__main__":
    main()
