"""`replay` and the first `scan` of returns, beside release 0.1.0 from the repository's history."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figure import Figure
from benchmarks.returns_speed import write_long
from harness import returns_markets as markets

RELEASE = "eb23785"
ROOT = Path(__file__).parent.parent


def check_out_release(folder: Path) -> Path:
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


def seconds(source: Path, kernels: Path, command: str, path: Path) -> float:
    """Of one command of the program in `source`, which keeps its compiled kernels in `kernels`."""
    packages = os.pathsep.join(str(source / part) for part in ("daemon", "algorithms"))
    environment = os.environ | {"PYTHONPATH": packages, "NUMBA_CACHE_DIR": str(kernels)}
    arguments = [sys.executable, "-m", "ringwatch", command, "--returns", path]
    start = time.perf_counter()
    subprocess.run(arguments, env=environment, capture_output=True, check=True)
    return time.perf_counter() - start


def with_rings(accounts: int, bars: int) -> markets.Returns:
    rings = markets.scattered_rings(2, accounts, accounts // 100, range(100, bars - 80))
    return markets.market(2, accounts, bars, rings)


def figures(data: Path | None) -> Iterator[Figure]:
    cases = {
        "3,000 accounts by 300 bars": (with_rings(3000, 300), 5),
        "1,200 accounts by 360 bars": (with_rings(1200, 360), 5),
        "2,000 retail accounts by 200 bars": (markets.retail_market(2, 2000, 200)[0], 8),
    } | ({"real stocks": (markets.stock_returns(data), 8)} if data else {})
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        path, sources = folder / "returns.parquet", (check_out_release(folder), ROOT)

        def both(command: str, returns: markets.Returns) -> list[float]:
            write_long(path, returns)
            return [seconds(source, folder / "kernels", command, path) for source in sources]

        before, now = both("scan", with_rings(100, 200))
        detail = f"release 0.1.0 takes {before:.1f} s"
        yield Figure("First `scan` of a small file after install: seconds", now, detail, most=7)
        for returns in with_rings(300, 200), markets.retail_market(0, 300, 100)[0]:
            both("replay", returns)  # compiles the other kernels
        for name, (returns, least) in cases.items():
            before, now = both("replay", returns)
            detail = f"{now:.1f} s; release 0.1.0 takes {before:.1f} s"
            yield Figure(f"`replay` of {name}: speed-up", before / now, detail, least=least)
