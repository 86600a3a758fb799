"""The returns detector's speed: one run at 3,000 accounts, and a `scan` of 100,000."""

import argparse
import json
import os
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import returns_markets as markets
from benchmarks.figure import Figure, best_time
from ringwatch.detectors.detection import Context
from ringwatch.detectors.returns.detector import ReturnsDetector
from ringwatch.detectors.returns.settings import ReturnsSettings
from ringwatch_algorithms.alc.clustering import cluster
from ringwatch_algorithms.pool import ThreadPool


def dense_search(data: Path | None) -> tuple[str, Callable[[np.ndarray], object]]:
    """`dense_alc` from `scorecard/baseline.py` beside the data folder, or else the library's."""
    if data and (baseline := data.parent / "scorecard" / "baseline.py").exists():
        return baseline.name, runpy.run_path(str(baseline))["dense_alc"]
    return "the library's ALC on a full matrix", lambda matrix: cluster(
        matrix.astype(np.float32), precomputed=True
    )


def one_run(data: Path | None, accounts: int = 3000) -> Figure:
    """The dearest kind of run: thirty rings, all new, each with its bootstrap and evidence."""
    rings = markets.scattered_rings(0, accounts, 30, range(100, 180))
    returns, settings = markets.market(0, accounts, 250, rings), ReturnsSettings()
    snapshot, detector = markets.snapshot(returns), ReturnsDetector(settings, ThreadPool())

    def run() -> int:
        detection = detector.detect(snapshot, Context())
        assert detection
        return len([detection.describe(finding) for finding in detection.findings])

    name, search = dense_search(data)
    windows = [np.nan_to_num(returns[:, -window:]) for window in settings.windows]
    slow = best_time(lambda: [search(np.corrcoef(window)) for window in windows])
    fast = best_time(run, 5)
    detail = f"{fast:.3f} s with {run()} groups; {name} {slow:.3f} s"
    work = f"Returns run at {accounts:,} accounts, over a dense search of each window"
    return Figure(work, fast / slow, detail, most=0.5)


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
    command = [Path(sys.executable).with_name("ringwatch"), "scan", "--json", "--returns", path]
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
    yield Figure(f"{work}: time over the bare product", seconds / floor, detail, most=8)
    yield Figure(f"{work}: peak GB", peak, most=3)


def figures(data: Path | None) -> Iterator[Figure]:
    yield one_run(data)
    yield from whole_market()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with scorecard/baseline.py beside it")
    for figure in figures(parser.parse_args().data):
        print(figure, flush=True)


if __name__ == "__main__":
    main()
