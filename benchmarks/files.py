"""Reading files, against the library's bare read of the same file.

Each read runs in a fresh process, so that its peak memory is its own. Times are CPU seconds.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from benchmarks.figure import Figure
from harness.form_13f import Filing, write_data_set

_RSS_PER_GB = 1e9 if sys.platform == "darwin" else 1e6


class Case(NamedTuple):
    work: str
    kind: str
    make: Callable[[], pl.DataFrame]
    most: float  # times the bare read
    most_gb: float | None = None


def _days(bars: int) -> np.ndarray:
    return np.busday_offset("2020-01-01", np.arange(bars))


def _names(count: int) -> pl.Series:
    return pl.Series([f"{number:06d}" for number in range(count)])


def _long(accounts: int, bars: int, shuffled: bool = False, prices: bool = False) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    rows = rng.permutation(accounts * bars) if shuffled else np.arange(accounts * bars)
    values = rng.normal(100 * prices, 0.01, len(rows)).round(6)
    columns = {"time": _days(bars)[rows // accounts], "account": _names(accounts)[rows % accounts]}
    return pl.DataFrame(columns | {"price" if prices else "return": values})


def _wide(accounts: int, bars: int) -> pl.DataFrame:
    values = np.random.default_rng(0).normal(0, 0.01, (accounts, bars)).round(6)
    return pl.DataFrame({"time": _days(bars), **dict(zip(_names(accounts), values, strict=True))})


def _holdings(accounts: int) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    rows = np.arange(accounts * 10)
    held = (rng.zipf(1.3, len(rows)) % 500) * 10 + rows % 10
    return pl.DataFrame(
        {
            "time": _days(1)[np.zeros_like(rows)],
            "account": _names(accounts)[rows // 10],
            "instrument": _names(5000)[held],
            "weight": rng.uniform(1, 9, len(rows)).round(2),
        }
    )


def _trades(count: int) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    times = np.sort(rng.integers(1_700_000_000_000, 1_730_000_000_000, count))
    return pl.DataFrame(
        {
            "time": times.astype("datetime64[ms]"),
            "account": _names(30_000)[rng.integers(30_000, size=count)],
            "instrument": _names(3000)[rng.integers(3000, size=count)],
            "side": rng.choice(["buy", "sell"], count),
            "quantity": rng.integers(1, 9000, count),
            "price": rng.uniform(1, 100, count).round(2),
            "id": np.arange(count),
        }
    )


def _write_13f(path: Path) -> None:
    """8,000 filers with 3 million rows. A few hold thousands, and most hold popular stocks."""
    rng, stocks = np.random.default_rng(0), 20_000
    popularity = 1 / np.arange(10, stocks + 10)
    popularity /= popularity.sum()
    sizes = rng.lognormal(0, 1.3, 8000)
    sizes = np.clip(sizes * 385 / sizes.mean(), 3, 15_000).astype(int)

    def positions(size: int) -> Iterator[tuple[str, int, str]]:
        held = rng.choice(stocks, size, replace=False, p=popularity)
        values = rng.lognormal(0, 1.5, size) * 1e8 * popularity[held] ** 0.5
        rights = rng.choice(["", "Put", "Call"], size, p=[0.96, 0.02, 0.02])
        return zip(map("{:06}A01".format, held), values.astype(int), rights, strict=True)

    write_data_set(path, (Filing(cik, positions(size)) for cik, size in enumerate(sizes, 1)))


def _scan_13f(path: Path) -> tuple[float, float]:
    command = [sys.executable, "-m", "ringwatch", "scan", "--json", "--holdings", str(path)]
    subprocess.run(command, check=True, capture_output=True)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / _RSS_PER_GB


CASES = {
    "long.parquet": Case("long Parquet, 24M rows", "returns", partial(_long, 100_000, 240), 5, 1.5),
    "shuffled.parquet": Case(
        "shuffled Parquet, 24M rows", "returns", partial(_long, 100_000, 240, True), 10, 1.5
    ),
    "prices.parquet": Case(
        "prices in Parquet, 24M rows", "prices", partial(_long, 100_000, 240, prices=True), 20, 2
    ),
    "long.csv": Case("long CSV, 5M rows", "returns", partial(_long, 20_000, 250), 4),
    "wide.csv": Case("wide CSV, 3,000 by 400", "returns", partial(_wide, 3000, 400), 4),
    "widest.csv": Case("wide CSV, 100,000 by 60", "returns", partial(_wide, 100_000, 60), 1),
    "wide.parquet": Case("wide Parquet, 3,000 by 400", "returns", partial(_wide, 3000, 400), 4),
    "holdings.csv": Case("holdings CSV, 10M rows", "holdings", partial(_holdings, 10**6), 8, 1.5),
    "trades.csv": Case("trades CSV, 1M rows", "trades", partial(_trades, 10**6), 15),
    "long.jsonl": Case("JSON Lines, 1M rows", "returns", partial(_long, 4000, 250), 4),
    "wide.xlsx": Case("xlsx, 1,000 by 250", "returns", partial(_wide, 1000, 250), 3),
}


def _write(path: Path) -> None:
    frame = CASES[path.name].make()
    writers = {".parquet": "parquet", ".csv": "csv", ".jsonl": "ndjson", ".xlsx": "excel"}
    getattr(frame, f"write_{writers[path.suffix]}")(path)


def _bare(path: Path) -> float:
    readers = {".parquet": "parquet", ".csv": "csv", ".jsonl": "ndjson", ".xlsx": "excel"}
    start = time.process_time()
    getattr(pl, f"read_{readers[path.suffix]}")(path)
    return time.process_time() - start


def _ours(path: Path) -> tuple[float, float]:
    """Seconds to read the file and make every batch, and the peak in GB."""
    from ringwatch.settings.root import Settings
    from ringwatch.sources.files.history import read_history

    settings, start = Settings(), time.process_time()
    history = read_history(settings, **{CASES[path.name].kind: [path]})
    assert sum(1 for _ in history.batches()) == len(history)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.process_time() - start, peak / _RSS_PER_GB


def _apart(work: Callable[[Path], Any], path: Path) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, path).result()


def figures(data: Path | None, only: list[str] | None = None) -> Iterator[Figure]:
    if not only or "13f.zip" in only:
        with tempfile.TemporaryDirectory() as folder:
            _apart(_write_13f, path := Path(folder, "13f.zip"))
            seconds, peak = _apart(_scan_13f, path)
        yield Figure("Scan a made-up 13F data set, 3M rows, CPU seconds", seconds, most=120)
        yield Figure("Scan a made-up 13F data set, peak GB", peak, most=4)
    for name, case in CASES.items():
        if only and name not in only:
            continue
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, name)
            _apart(_write, path)
            bare, (ours, peak) = _apart(_bare, path), _apart(_ours, path)
        detail = f"{ours:.2f} s against {bare:.2f} s of CPU; peak {peak:.2f} GB"
        yield Figure(
            f"Read {case.work}, times Polars' bare read", ours / bare, detail, most=case.most
        )
        if case.most_gb:
            yield Figure(f"Read {case.work}, peak GB", peak, most=case.most_gb)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="*", help=f"any of 13f.zip, {', '.join(CASES)}; by default all"
    )
    parser.add_argument("--data", type=Path, help="not used: the files are generated")
    arguments = parser.parse_args()
    for figure in figures(arguments.data, arguments.cases):
        print(figure, flush=True)


if __name__ == "__main__":
    main()
