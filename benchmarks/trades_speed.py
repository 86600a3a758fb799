"""The trades detector's time for a bar and its memory, and `scan` beside a peer.

For a bar, the detector runs on one thread, and its times are CPU seconds.
"""

import contextlib
import io
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.figure import Figure
from harness.trades_markets import Tape, account_name, large_tape
from ringwatch.detectors.analysis import Context
from ringwatch.detectors.trades.detector import TradesDetector
from ringwatch.detectors.trades.settings import TradesSettings
from ringwatch_algorithms.pool import ThreadPool

RING = tuple(map(account_name, range(5)))
_RSS_PER_GB = 1e9 if sys.platform == "darwin" else 1e6


def bar_times(tape: Tape, runs: int) -> tuple[list[float], bool]:
    """The seconds that each of the last bars takes, and whether the last one shows the ring."""
    settings, seconds = TradesSettings(), []
    detector = TradesDetector(settings, ThreadPool(1))
    for stop in range(len(tape.bars) - runs, len(tape.bars) + 1):
        start, snapshot = time.process_time(), tape.snapshot(stop, settings.history)
        context = Context(snapshot.time, {"trades": snapshot}, changed_from=snapshot.time)
        analysis = detector.analyse(context)
        findings = analysis.propose()
        for finding in findings:
            analysis.describe(finding, ())
        seconds.append(time.process_time() - start)
    return seconds[1:], RING in (finding.accounts.members for finding in findings)


def live() -> Iterator[Figure]:
    bar_times(large_tape(1000, 500, 40), 1)  # compiles the kernels
    short, long = (sum(bar_times(large_tape(40_000, 20_000, bars), 5)[0]) for bars in (125, 250))
    work = "Trades: a bar's time with a window of 250 bars, over that with 125"
    yield Figure(work, long / short, f"{long / 5:.2f} s and {short / 5:.2f} s", most=1.5)
    seconds, found = bar_times(large_tape(1_000_000, 500_000, 250, rush=50_000), 4)
    work = "Trades: 1,000,000 accounts and 500,000 trades a bar"
    yield Figure(f"{work}, seconds for the slowest bar of three", max(seconds[:-1]), most=10)
    yield Figure(f"{work}, seconds when 50,000 buy one stock", seconds[-1], most=10)
    yield Figure(f"{work}, whether that bar shows the planted ring", found, least=1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / _RSS_PER_GB
    yield Figure(f"{work}, peak GB with 250 bars of trades", peak, most=6)


def _clocks() -> np.ndarray:
    """Seconds of CPU, those of child processes included, and on the wall."""
    return np.array([sum(os.times()[:4]), time.perf_counter()])


def against_peer() -> Iterator[Figure]:
    """The peer gets each trade as a repost of its instrument and side, and counts within a day."""
    from coordination_network_toolkit.compute_networks import compute_co_retweet_parallel
    from coordination_network_toolkit.preprocess import preprocess_csv_files

    trades = large_tape(20_000, 4400, 250).frame()
    messages = trades.with_row_index("message_id").select(
        "message_id",
        user_id="account",
        username="account",
        repost_id=pl.format("{} {}", "instrument", pl.col("quantity") > 0),
        reply_id=None,
        message=None,
        timestamp=pl.col("time").dt.epoch("s"),
        urls=None,
    )
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs, database = (f"{folder}/{name}" for name in ("a.csv", "b.csv", "b.db"))
        trades.write_csv(ours)
        messages.write_csv(theirs)
        command = [Path(sys.executable).with_name("ringwatch"), "scan", "--json", "--trades", ours]
        subprocess.run(command, capture_output=True, check=True)  # compiles the kernels
        start = _clocks()
        groups = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        middle = _clocks()
        with contextlib.redirect_stdout(io.StringIO()):
            preprocess_csv_files(database, [theirs])
            compute_co_retweet_parallel(database, 8 * 3600, n_threads=2, min_edge_weight=2)
        own, peer = middle - start, _clocks() - middle
    if not all(member in groups for member in RING):
        raise SystemExit("the scan missed the planted ring")
    work = f"Trades: scan of {len(trades):,} trades, speed-up over coordination-network-toolkit"
    for clock, mine, other in zip(("CPU time", "wall time"), own, peer, strict=True):
        yield Figure(f"{work}, {clock}", other / mine, f"{mine:.1f} s against {other:.1f}", least=2)


def figures(data: Path | None = None) -> Iterator[Figure]:
    yield from live()
    yield from against_peer()


if __name__ == "__main__":
    for figure in figures():
        print(figure, flush=True)
