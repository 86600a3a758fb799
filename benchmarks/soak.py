"""Whether the daemon's memory and working state level off while accounts come and go."""

import argparse
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from threading import active_count
from typing import NamedTuple

from benchmarks.figure import Figure
from ringwatch.bars import DAY
from ringwatch.feeds.holdings.batch import HoldingsBatch
from ringwatch.feeds.returns.batch import ReturnBatch
from ringwatch.feeds.steps import BarClosed, Step
from ringwatch.reference import Reference
from ringwatch.service.daemon import Daemon, Plan
from ringwatch.service.logs import configure_logging
from ringwatch.service.supervisor import Supervisor
from ringwatch.settings.root import Settings
from ringwatch.sinks.sink import wall_clock
from ringwatch.sources.demo_market import DemoMarket
from ringwatch.sources.source import SourceStatus
from ringwatch.store.database import FILE_NAME

_LIFETIME = 600  # bars, after which an account gives way to one with a new id
_SAMPLES = 40
# Alerts, their evidence and their cases are kept for ever, by design. The rest is working state.
_KEPT = re.compile(r"(sqlite_autoindex_)?(alert|case|lineage|listing|queue|review)")


class Sample(NamedTuple):
    bar: int
    memory: float  # these three in MB
    working: float
    kept: float
    files: int
    threads: int


class ChurningSource:
    """The demo's market in daily bars. It also takes the samples, between polls."""

    def __init__(self, bars: int, accounts: int, state: Path) -> None:
        self._market, self._bars, self._state = DemoMarket(accounts), bars, state
        self._number, self._first_day = 0, wall_clock() // DAY - bars
        self.samples: list[Sample] = []

    def poll(self) -> list[Step]:
        if self._number == self._bars:
            return []
        number, bar = self._number, (self._first_day + self._number) * DAY
        self._number += 1
        if self._number % (self._bars // _SAMPLES) == 0:
            self.samples.append(_sample(self._number, self._state))
        accounts = self._market.accounts
        names = [
            f"{account}-{(number + row * _LIFETIME // len(accounts)) // _LIFETIME}"
            for row, account in enumerate(accounts)
        ]
        steps: list[Step] = []
        for batch in self._market.batches(number, bar):
            if isinstance(batch, ReturnBatch):
                steps += [replace(batch, accounts=names), BarClosed("returns", bar)]
            else:
                updates = [u._replace(account=n) for u, n in zip(batch.updates, names, strict=True)]
                steps += [HoldingsBatch(bar, updates), BarClosed("holdings", bar)]
        return steps

    def status(self) -> SourceStatus:
        return SourceStatus(idle=self._number == self._bars)

    def committed(self, offsets: object) -> None:
        pass

    def close(self) -> None:
        pass


def _sample(bar: int, state: Path) -> Sample:
    with closing(sqlite3.connect(state / FILE_NAME)) as connection:
        sizes = connection.execute("SELECT name, sum(pgsize) FROM dbstat GROUP BY name").fetchall()
    kept = sum(size for name, size in sizes if _KEPT.match(name))
    working = sum(size for _, size in sizes) - kept
    status = Path("/proc/self/status").read_text()
    resident = int(status.partition("VmRSS:")[2].split()[0]) * 1024
    files = len(list(Path("/proc/self/fd").iterdir()))
    return Sample(bar, resident / 1e6, working / 1e6, kept / 1e6, files, active_count())


def soak(bars: int, accounts: int) -> list[Sample]:
    with Supervisor() as supervisor, TemporaryDirectory() as folder:
        settings = Settings.model_validate(
            {"state": folder, "http": {"listen": "127.0.0.1:0"}, "log": {"level": "error"}}
        )
        configure_logging(settings.log)
        source = ChurningSource(bars, accounts, settings.state)
        plan = Plan(settings, lambda _: source, Reference, lambda *_: [], until_idle=True)
        Daemon(plan, supervisor).serve()
    return source.samples


def growth(samples: list[Sample]) -> Iterator[Figure]:
    """The last quarter against the second: by then, the window and the book have filled."""
    quarter = len(samples) // 4
    for field, work in (("memory", "Resident memory"), ("working", "Working state on disk")):
        early, late = (
            median(getattr(sample, field) for sample in part)
            for part in (samples[quarter : 2 * quarter], samples[-quarter:])
        )
        work = f"{work} over {samples[-1].bar:,} bars, last quarter over second"
        yield Figure(work, late / early, f"{early:.1f} MB, then {late:.1f} MB", most=1.05)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bars", type=int, default=10_000)
    parser.add_argument("--accounts", type=int, default=300)
    arguments = parser.parse_args()
    if arguments.bars < _SAMPLES:
        parser.error(f"give at least {_SAMPLES} bars")
    samples = soak(arguments.bars, arguments.accounts)
    print("    bar  memory MB  working MB  alerts MB  files  threads")
    for sample in samples:
        print("{:7,} {:10.1f} {:11.2f} {:10.2f} {:6} {:8}".format(*sample))
    for figure in growth(samples):
        print(figure)


if __name__ == "__main__":
    main()
