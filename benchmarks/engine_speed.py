"""Commits, restarts and start-up."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.figure import Figure, best_time
from harness.daemon import RINGWATCH, Daemon
from ringwatch.bars import DAY, format_short
from ringwatch.engine.engine import Engine
from ringwatch.feeds.returns.batch import ReturnBatch
from ringwatch.settings.root import Settings
from ringwatch.sources.demo_market import DemoMarket
from ringwatch.store.database import Database
from ringwatch.store.state_store import StateStore
from ringwatch_algorithms.pool import ThreadPool

FIRST_BAR = 14_000 * DAY


def noise(rng: np.random.Generator, accounts: list[str], number: int) -> ReturnBatch:
    bar, count = FIRST_BAR + number * DAY, len(accounts)
    values = 0.01 * (rng.standard_normal(count) + rng.standard_normal())
    return ReturnBatch(bar, accounts, np.arange(count), np.full(count, bar), values)


def commit_seconds(folder: Path, accounts: int, history: int) -> float:
    """The median commit of one new bar, once the window is full."""
    rng, names = np.random.default_rng(0), [f"{number:06d}" for number in range(accounts)]
    settings = Settings.model_validate({"returns": {"history": history}})
    seconds = []
    with Database(folder, exclusive=True) as database, closing(StateStore(database)) as store:
        engine = Engine(settings, ThreadPool(), store)
        for number in range(history + 100):
            batch = noise(rng, names, number)
            start = time.perf_counter()
            engine.load([batch])
            seconds.append(time.perf_counter() - start)
    return median(seconds[history:])


def restart_and_run_seconds(folder: Path, accounts: int) -> tuple[float, float]:
    rng, names = np.random.default_rng(1), [f"{number:06d}" for number in range(accounts)]
    settings, state = Settings(), folder / "state"
    with Database(state, exclusive=True) as database, closing(StateStore(database)) as store:
        engine = Engine(settings, ThreadPool(), store)
        for number in range(settings.returns.history):
            batch = noise(rng, names, number)
            engine.load([batch])
        start = time.perf_counter()
        engine.run_owed()
        run = time.perf_counter() - start
    start = time.perf_counter()
    # Ready means that the state is loaded, so no broker has to listen on this port.
    with Daemon(folder, "run", "--state", state, "--brokers", "127.0.0.1:1") as daemon:
        daemon.wait_ready()
        return time.perf_counter() - start, run


def command_seconds(*arguments: str | Path) -> float:
    command = [RINGWATCH, *arguments]
    return best_time(lambda: subprocess.run(command, check=True, capture_output=True), 5)


def write_small_market(path: Path, accounts: int) -> Path:
    """Accounts of the demo market, a ring among them."""
    market = DemoMarket()
    rows = list(dict.fromkeys([*market.cast(0), *range(len(market.accounts))]))[:accounts]
    lines = [["time", *(market.accounts[row] for row in rows)]]
    for number in range(200):
        batch = market.batches(number, FIRST_BAR + number * DAY)[0]
        assert isinstance(batch, ReturnBatch)
        lines.append([format_short(batch.bar), *map(str, batch.values[rows])])
    path.write_text("\n".join(map(",".join, lines)))
    return path


def figures(data: Path | None) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        small = write_small_market(folder / "small.csv", 50)
        yield Figure("`ringwatch --help`, seconds", command_seconds("--help"), most=0.3)
        scan = command_seconds("scan", "--returns", small)
        yield Figure("Warm `scan` of 50 accounts, seconds", scan, most=2)

        short, long = (commit_seconds(folder / str(bars), 10_000, bars) for bars in (100, 2000))
        yield Figure(
            "Commit after a bar: a window of 2,000 bars over one of 100",
            long / short,
            f"{long * 1000:.2f} ms and {short * 1000:.2f} ms at 10,000 accounts",
            most=2,
        )
        restart, run = restart_and_run_seconds(folder, 100_000)
        yield Figure(
            "Restart to ready at 100,000 accounts, over one run",
            restart / run,
            f"{restart:.1f} s and {run:.1f} s",
            most=1,
        )


if __name__ == "__main__":
    sys.stdout.writelines(f"{figure}\n" for figure in figures(None))
