"""What a run sends to each Dask worker, and how much of it a cluster can share out."""

import argparse
import hashlib
import pickle
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import distributed

from benchmarks.figure import Figure
from harness import returns_markets as markets
from harness.dask_cluster import DaskCluster, bytes_received
from ringwatch.dask_pool import DaskPool
from ringwatch.detectors.analysis import Context
from ringwatch.detectors.returns.detector import ReturnsDetector
from ringwatch.detectors.returns.settings import ReturnsSettings
from ringwatch_algorithms.alc.partners import strongest_partners
from ringwatch_algorithms.alc.scores import unit_rows
from ringwatch_algorithms.pool import Pool, ThreadPool

Run = Callable[[Pool], Any]


class MeteredPool:
    """Notes the time that maps take, and the size of their tasks and shared arguments."""

    def __init__(self, pool: Pool) -> None:
        self._pool, self.seconds = pool, 0.0
        self.sizes: list[tuple[bytes, int]] = []  # with a digest, to tell repeats

    def map(self, work: Callable[..., Any], tasks: Sequence[Any], *shared: Any) -> list[Any]:
        if len(tasks) > 1:  # a lone task is not sent
            for packed in map(pickle.dumps, (tasks, *shared)):
                self.sizes.append((hashlib.sha256(packed).digest(), len(packed)))
        start = time.perf_counter()
        results = self._pool.map(work, tasks, *shared)
        self.seconds += time.perf_counter() - start
        return results


def returns_run(returns: Any, pool: Pool) -> Any:
    snapshot = markets.snapshot(returns)
    context = Context(snapshot.time, {"returns": snapshot})
    return ReturnsDetector(ReturnsSettings(), pool).analyse(context).propose()


def partner_search(returns: Any, pool: Pool) -> Any:
    """The library's, which goes over the same rows in waves."""
    return [each.tolist() for each in strongest_partners(unit_rows(returns), pool)]


def measure(name: str, run: Run, dask: Pool, client: Any, workers: int) -> Figure:
    threads, cluster = MeteredPool(ThreadPool(workers)), MeteredPool(dask)
    start = time.perf_counter()
    expected = run(threads)
    whole = time.perf_counter() - start
    before = client.run(bytes_received)
    if run(cluster) != expected:
        raise SystemExit(f"{name} gives another result on Dask than on threads")
    most = max(count - before[worker] for worker, count in client.run(bytes_received).items())
    once, each_wave = sum(dict(cluster.sizes).values()), sum(size for _, size in cluster.sizes)
    detail = (
        f"{most / 1e6:.1f} MB, against {once / 1e6:.1f} MB once and {each_wave / 1e6:.1f} MB for "
        f"each wave; of {whole:.1f} s on {workers} threads, {threads.seconds:.1f} s can be shared, "
        f"which takes {workers} workers {cluster.seconds:.1f} s; the results are identical"
    )
    work = f"Bytes that reach a Dask worker in {name}, over its rows sent once"
    return Figure(work, most / once, detail, most=1.1)


def figures(data: Path | None, accounts: int = 50_000, workers: int = 2) -> Iterator[Figure]:
    rings = markets.scattered_rings(2, accounts, 30, range(150, 160))
    returns = markets.market(2, accounts, 250, rings)
    runs = {
        f"a returns run at {accounts:,} accounts": (returns_run, returns),
        f"a search for partners among {accounts // 2:,}": (partner_search, returns[::2, -60:]),
    }
    with tempfile.TemporaryDirectory() as folder:
        cluster = DaskCluster(Path(folder), workers)
        try:
            with (
                closing(DaskPool(cluster.address)) as dask,
                distributed.Client(cluster.address, set_as_default=False) as client,
            ):
                for name, (run, values) in runs.items():
                    for pool in ThreadPool(workers), dask:  # compiles
                        run(values[:10_000], pool)
                    yield measure(name, partial(run, values), dask, client, workers)
        finally:
            cluster.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accounts", type=int, default=50_000)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    for figure in figures(None, options.accounts, options.workers):
        print(figure, flush=True)


if __name__ == "__main__":
    main()
