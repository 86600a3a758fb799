"""The returns detector's speed: one run, replays beside another release, and a large `scan`."""

import argparse
import json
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

from benchmarks.figure import Figure, best_time
from harness import returns_markets as markets
from ringwatch.detectors.analysis import Context
from ringwatch.detectors.returns.detector import ReturnsDetector
from ringwatch.detectors.returns.settings import ReturnsSettings
from ringwatch_algorithms.alc.clustering import cluster
from ringwatch_algorithms.pool import ThreadPool

PROGRAM = Path(sys.executable).with_name("ringwatch")


def one_run(accounts: int = 3000) -> Figure:
    """The dearest kind of run: thirty rings, all new, each with its bootstrap and evidence."""
    rings = markets.scattered_rings(0, accounts, 30, range(100, 180))
    returns, settings = markets.market(0, accounts, 250, rings), ReturnsSettings()
    snapshot = markets.snapshot(returns)

    def run() -> int:
        detector = ReturnsDetector(settings, ThreadPool())
        analysis = detector.analyse(Context(snapshot.time, {"returns": snapshot}))
        return len([analysis.describe(finding, ()) for finding in analysis.propose()])

    def search(window: int) -> object:
        matrix = np.corrcoef(np.nan_to_num(returns[:, -window:]))
        return cluster(matrix.astype(np.float32), precomputed=True)

    slow, fast = best_time(lambda: list(map(search, settings.windows))), best_time(run, 5)
    detail = f"{fast:.3f} s with {run()} groups; the library's ALC on full matrices {slow:.3f} s"
    work = f"Returns run at {accounts:,} accounts, over a dense search of each window"
    return Figure(work, fast / slow, detail, most=1)


def bare_product(accounts: int) -> float:
    """Seconds for every pair's float32 product over 60 bars, in tiles, on every core."""
    left, right = np.ones((1000, 60), np.float32), np.ones((60, 1000), np.float32)
    tile = np.empty((1000, 1000), np.float32)
    seconds = best_time(lambda: [np.matmul(left, right, out=tile) for _ in range(200)], 4) / 200
    return seconds * (accounts / 1000) ** 2 / 2


def write_long(path: Path, returns: np.ndarray) -> None:
    bars, rows = np.nonzero(~np.isnan(returns.T))
    days = markets.business_days(returns.shape[1]).view("datetime64[ms]").astype("datetime64[D]")
    names = pl.Series(list(map(markets.account, range(len(returns)))), dtype=pl.Categorical)
    table = {"time": days[bars], "account": names.gather(rows), "return": returns[rows, bars]}
    pl.DataFrame(table).write_parquet(path)


def scan(path: Path) -> tuple[list[list[str]], float, float]:
    """The groups, the seconds and the peak GB of one `ringwatch scan`."""
    command = [PROGRAM, "scan", "--json", "--returns", path]
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as out:
        with subprocess.Popen(command, stdout=out, stderr=subprocess.DEVNULL) as job:
            # The kernel's own high-water mark would include this process, from before the exec.
            while job.poll() is None:
                pages = int(Path(f"/proc/{job.pid}/statm").read_text().split()[1])
                peak = max(peak, pages * os.sysconf("SC_PAGE_SIZE"))
                time.sleep(0.02)
        seconds = time.perf_counter() - start
        if job.returncode:
            raise SystemExit(f"ringwatch scan exited with {job.returncode}")
        out.seek(0)
        return [json.loads(line)["members"] for line in out], seconds, peak / 1e9


def whole_market(accounts: int = 100_000) -> Iterator[Figure]:
    rings = markets.scattered_rings(1, accounts, 30, range(150, 160))
    returns = markets.market(1, accounts, 240, rings)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "returns.parquet"
        write_long(path, returns[sorted({*range(3000), *rings[0].rows})])
        scan(path)  # compiles the kernels
        write_long(path, returns)
        floor = bare_product(accounts)
        groups, seconds, peak = scan(path)
    found = sum(any(ring.overlap(group) >= 0.75 for group in groups) for ring in rings)
    work = f"`scan` of {accounts:,} accounts by 240 bars"
    detail = f"{found} of {len(rings)}, in {len(groups)} groups"
    yield Figure(f"{work}: share of rings found", found / len(rings), detail, least=0.9)
    detail = f"{seconds:.1f} s; the product {floor:.1f} s"
    yield Figure(f"{work}: time over the bare product", seconds / floor, detail, most=2.5)
    yield Figure(f"{work}: peak GB", peak, most=3)


def replay_seconds(program: Path, path: Path) -> float:
    """Processor time, which other work on the machine disturbs less than it does the clock."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([program, "replay", "--returns", path], capture_output=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def replays(baseline: Path, data: Path | None) -> Iterator[Figure]:
    def with_rings(accounts: int, bars: int) -> markets.Returns:
        rings = markets.scattered_rings(2, accounts, accounts // 100, range(100, bars - 80))
        return markets.market(2, accounts, bars, rings)

    cases = {
        "3,000 accounts by 300 bars": (with_rings(3000, 300), 5),
        "1,200 accounts by 360 bars": (with_rings(1200, 360), 5),
        "2,000 retail accounts by 200 bars": (markets.retail_market(2, 2000, 200)[0], 8),
    } | ({"real stocks": (markets.stock_returns(data), 8)} if data else {})
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "returns.parquet"
        write_long(path, with_rings(200, 200))
        for program in baseline, PROGRAM:
            replay_seconds(program, path)  # compiles the kernels
        for name, (returns, least) in cases.items():
            write_long(path, returns)
            slow, fast = replay_seconds(baseline, path), replay_seconds(PROGRAM, path)
            detail = f"{fast:.1f} s of processor time; the baseline {slow:.1f} s"
            yield Figure(f"`replay` of {name}: speed-up", slow / fast, detail, least=least)


def figures(data: Path | None, baseline: Path | None = None) -> Iterator[Figure]:
    yield one_run()
    yield from whole_market()
    if baseline:
        yield from replays(baseline, data)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with stocks/prices.csv.gz")
    parser.add_argument("--baseline", type=Path, help="the `ringwatch` program of release 0.1.0")
    options = parser.parse_args()
    for figure in figures(options.data, options.baseline):
        print(figure, flush=True)


if __name__ == "__main__":
    main()
