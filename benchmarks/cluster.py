"""How much of a returns run a cluster can share out, and what Dask adds to it."""

import argparse
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from harness import returns_markets as markets
from harness.dask_cluster import DaskCluster
from ringwatch.dask_pool import DaskPool
from ringwatch.detectors.analysis import Context
from ringwatch.detectors.returns.detector import ReturnsDetector
from ringwatch.detectors.returns.settings import ReturnsSettings
from ringwatch_algorithms.pool import Pool, ThreadPool


class TimedPool:
    def __init__(self, pool: Pool) -> None:
        self._pool, self.seconds = pool, 0.0

    def map(self, work: Callable[..., Any], tasks: Sequence[Any], *shared: Any) -> list[Any]:
        start = time.perf_counter()
        results = self._pool.map(work, tasks, *shared)
        self.seconds += time.perf_counter() - start
        return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accounts", type=int, default=100_000)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    rings = markets.scattered_rings(2, options.accounts, 30, range(150, 160))
    returns = markets.market(2, options.accounts, 250, rings)
    snapshots = markets.snapshot(returns), markets.snapshot(returns[:5000])
    whole, warm_up = (Context(each.time, {"returns": each}) for each in snapshots)
    findings = []
    with tempfile.TemporaryDirectory() as folder:
        cluster = DaskCluster(Path(folder), options.workers)
        try:
            with closing(DaskPool(cluster.address)) as dask:
                for name, pool in ("threads", ThreadPool(options.workers)), ("Dask workers", dask):
                    ReturnsDetector(ReturnsSettings(), pool).analyse(warm_up).propose()
                    timed, start = TimedPool(pool), time.perf_counter()
                    found = ReturnsDetector(ReturnsSettings(), timed).analyse(whole).propose()
                    rest = time.perf_counter() - start - timed.seconds
                    findings.append(found)
                    print(
                        f"{options.workers} {name}: {timed.seconds:.1f} s shared, {rest:.1f} s not"
                    )
        finally:
            cluster.stop()
    if findings[0] != findings[1]:
        raise SystemExit("the findings differ")
    print(f"The {len(findings[0])} findings are identical.")


if __name__ == "__main__":
    main()
