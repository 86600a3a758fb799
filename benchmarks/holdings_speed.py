"""A holdings run against a dense matrix on real funds, and at a million accounts."""

import argparse
import multiprocessing
import resource
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from benchmarks.figure import Figure, best_time
from harness import holdings_markets as markets
from ringwatch.bars import DAY
from ringwatch.engine.engine import Engine
from ringwatch.feeds.holdings.batch import HoldingsBatch
from ringwatch.feeds.holdings.snapshot import HoldingsSnapshot
from ringwatch.feeds.steps import BarClosed
from ringwatch.reference import Reference
from ringwatch.settings.root import Settings
from ringwatch_algorithms.pool import ThreadPool
from ringwatch_algorithms.portfolios.distance import distance_matrix, prepare

_RING_SIZE = 5
_ACCOUNTS_PER_RING = 1000


def dense_composite(weights: csr_array, sectors: list[str]) -> NDArray[np.float32]:
    """All distances at the default alpha and beta, by matrix products in float32."""

    def blend(rows: csr_array | NDArray[np.float32]) -> NDArray[np.float32]:
        products = rows @ rows.T, rows**2 @ (rows != 0).astype(np.float32).T
        dots, shared = (p.toarray() if isinstance(p, csr_array) else p for p in products)
        scale = dots.diagonal() ** -0.5
        np.sqrt(shared, out=shared)
        shared = shared * shared.T
        shared += 1e-30
        np.divide(dots, shared, out=shared)
        dots *= scale
        dots *= scale[:, None]
        dots += shared
        return dots

    labels = [sector or f"unknown {column}" for column, sector in enumerate(sectors)]
    columns = np.unique(labels, return_inverse=True)[1]
    weights = weights.astype(np.float32)
    totals = weights @ np.eye(columns.max() + 1, dtype=np.float32)[columns]
    distances = blend(weights)
    distances *= -0.4
    distances -= 0.1 * blend(totals)
    distances += 1
    return np.maximum(distances, 0, out=distances)


def against_dense(snapshot: HoldingsSnapshot, reference: Reference) -> Figure:
    from sklearn.cluster import DBSCAN

    weights = csr_array((snapshot.weights, snapshot.indices, snapshot.indptr))
    listed = reference.instruments
    sectors = [listed[name].sector if name in listed else "" for name in snapshot.instruments]
    some = weights[:200]
    assert np.allclose(
        dense_composite(some, sectors), distance_matrix(prepare(some, sectors)), atol=1e-4
    )
    dbscan = DBSCAN(0.14, min_samples=3, metric="precomputed")
    dense = best_time(lambda: dbscan.fit(dense_composite(weights, sectors)))
    ours = best_time(lambda: markets.analyse(snapshot, reference).propose(), repeats=7)
    analysis = markets.analyse(snapshot, reference)
    findings = analysis.propose()
    evidence = best_time(lambda: [analysis.describe(found, ()) for found in findings], repeats=2)
    return Figure(
        f"Holdings run on {len(snapshot.accounts):,} real funds: times faster than dense DBSCAN",
        dense / ours,
        f"{ours * 1000:.0f} ms against {dense:.2f} s; evidence for all "
        f"{len(findings):,} groups takes another {evidence:.2f} s",
        least=20,
    )


def engine_run(accounts: int) -> tuple[float, float, float]:
    """Seconds from a closed bar to its alerts, the share of rings found, and the peak GB."""
    random = np.random.default_rng(0)
    market = markets.unrelated(random, np.full(accounts, 10))
    starts = range(0, accounts, _ACCOUNTS_PER_RING)
    rings = {markets.plant_ring(random, market, range(s, s + _RING_SIZE), 8) for s in starts}
    engine = Engine(Settings(), ThreadPool())
    engine.use_reference(markets.sectors())
    updates = markets.updates_of(market)
    while batch := list(islice(updates, 10_000)):
        engine.apply(HoldingsBatch(markets.START, batch))
    first, *_ = engine.apply(BarClosed("holdings", markets.START))
    assert first and not first.error
    found = len(rings & {alert.members for alert in first.alerts}) / len(rings)
    days = iter(range(markets.START + DAY, markets.START + 9 * DAY, DAY))

    def next_run() -> None:
        day = next(days)
        engine.apply(HoldingsBatch(day, list(markets.updates_of(market[:1], day))))
        run, *_ = engine.apply(BarClosed("holdings", day))
        assert run and not run.error

    seconds = best_time(next_run, repeats=2)
    return seconds, found, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def at_scale(accounts: int = 1_000_000) -> Iterator[Figure]:
    runs = []
    for size in accounts // 10, accounts:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as own_process:
            runs.append(own_process.submit(engine_run, size).result())
    (small, _, _), (large, found, memory) = runs
    work = f"Holdings run at {accounts:,} accounts of 10 positions"
    detail = f"{large:.1f} s against {small:.2f} s; {found:.1%} of rings of five found exactly"
    yield Figure(f"{work}: times the run at a tenth", large / small, detail, most=20)
    yield Figure(f"{work}: peak GB", memory, "the whole process, with its book", most=4)


def figures(data: Path | None) -> Iterator[Figure]:
    if data:
        quarters, reference = markets.real_funds(data)
        yield against_dense(quarters[-1], reference)
    yield from at_scale()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder that holds funds/")
    for figure in figures(parser.parse_args().data):
        print(figure, flush=True)


if __name__ == "__main__":
    main()
