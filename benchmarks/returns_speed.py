"""The returns detector's speed: one run, a large `scan`, and a million accounts."""

import json
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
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
    work = f"`scan` of {accounts:,} accounts by 240 bars"
    yield _recall(work, rings, groups, 0.9)
    detail = f"{seconds:.1f} s; the product {floor:.1f} s"
    yield Figure(f"{work}: time over the bare product", seconds / floor, detail, most=2.5)
    yield Figure(f"{work}: peak GB", peak, most=3)


def _run_on(path: Path) -> tuple[list[tuple[str, ...]], float, float]:
    """The groups, the seconds and the peak GB of one run, in a process that holds nothing else."""
    markets.analyse(markets.market(0, 300, 100, [markets.Ring(range(5), 0.9)])).propose()
    snapshot, start = markets.snapshot(np.load(path).T), time.perf_counter()
    detector = ReturnsDetector(ReturnsSettings(), ThreadPool())
    analysis = detector.analyse(Context(snapshot.time, {"returns": snapshot}))
    findings = analysis.propose()
    for finding in findings:
        analysis.describe(finding, ())
    seconds = time.perf_counter() - start
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return [finding.accounts.members for finding in findings], seconds, int(peak[0]) * 1024 / 1e9


def largest_market(accounts: int = 1_000_000) -> Iterator[Figure]:
    rings = markets.scattered_rings(3, accounts, 40, range(150, 160))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "returns.npy"
        np.save(path, markets.market(3, accounts, 240, rings).T.astype(np.float32, order="C"))
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            groups, seconds, peak = process.submit(_run_on, path).result()
    work = f"Returns run at {accounts:,} accounts by 240 bars"
    yield _recall(work, rings, groups, 0.85)
    yield Figure(f"{work}: minutes", seconds / 60, most=5)
    yield Figure(f"{work}: peak GB", peak, most=12)


def _recall(
    work: str, rings: list[markets.Ring], groups: Sequence[Sequence[str]], least: float
) -> Figure:
    found = sum(any(ring.overlap(group) >= 0.75 for group in groups) for ring in rings)
    false = sum(not any(ring.overlap(group) for ring in rings) for group in groups)
    detail = f"{found} of {len(rings)}, and {false} false groups"
    return Figure(f"{work}: share of rings found", found / len(rings), detail, least=least)


def figures(data: Path | None) -> Iterator[Figure]:
    yield one_run()
    yield from whole_market()
    yield from largest_market()
