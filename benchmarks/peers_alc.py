"""ALC beside scikit-learn's HDBSCAN and fast_hdbscan: time from series to labels, and ARI.

The peers get the same normal scores as unit rows, on which Euclidean distance orders pairs as
correlation does. scikit-learn's is timed on a precomputed matrix, which is its fastest way here.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score

from benchmarks.figure import Figure, best_time
from ringwatch_algorithms import ALC
from ringwatch_algorithms.alc.clustering import cluster, refine
from ringwatch_algorithms.alc.scores import unit_rows
from ringwatch_algorithms.markets import one_factor_market

# Series, bars and coupling. A coupling of 0 is pure noise, where ALC has most to undo.
MARKETS = (
    *((100, 60, 1), (500, 250, 0.3), (1000, 40, 1), (3000, 20, 1), (3000, 60, 0.3)),
    *((3000, 250, 0.1), (8000, 60, 1), (10_000, 120, 0.3)),
    *((1000, 40, 0), (3000, 60, 0), (10_000, 120, 0)),
)
MOST_FOR_SCIKIT_LEARN = 3000  # above this its N by N matrix is many times slower than fast_hdbscan
# Bars, members and their correlation: rings so faint that about half are found among 3,000 series.
FAINT_RINGS = (20, 6, 0.8), (60, 3, 0.6), (60, 10, 0.38), (60, 30, 0.27), (250, 5, 0.22)


def noise_apart(labels: np.ndarray) -> np.ndarray:
    return np.where(labels < 0, -1 - np.arange(len(labels)), labels)


def alc(series: np.ndarray) -> np.ndarray:
    return ALC(random_state=0).fit_predict(series)


def scikit_learn(series: np.ndarray, rank: bool = True) -> np.ndarray:
    rows = unit_rows(series, rank=rank)
    distances = np.sqrt(np.maximum(2 - 2 * (rows @ rows.T), 0))
    return noise_apart(HDBSCAN(metric="precomputed", copy=False).fit_predict(distances))


def fast_hdbscan(series: np.ndarray) -> np.ndarray:
    from fast_hdbscan import HDBSCAN as FastHDBSCAN  # above 30 bars it also needs pynndescent

    return noise_apart(FastHDBSCAN(min_cluster_size=5).fit_predict(unit_rows(series, rank=True)))


def whole_search(series: np.ndarray) -> np.ndarray:
    rows = unit_rows(series, rank=True)
    return refine(rows, cluster(rows, 0), rows.shape[1])


def faint_rings() -> Figure:
    """What ALC misses by searching in neighbourhoods."""
    rng, found, planted = np.random.default_rng(0), np.zeros(2, int), 0
    for bars, size, correlation in FAINT_RINGS * 8:
        series, rings = rng.standard_normal((3000, bars)), np.arange(12 * size).reshape(12, size)
        loading = np.sqrt(correlation / (1 - correlation))
        series[rings] += loading * rng.standard_normal((12, 1, bars))
        planted += len(rings)
        for turn, labels in enumerate((alc(series), whole_search(series))):
            shared = np.array([np.bincount(labels[ring], minlength=3000) for ring in rings])
            overlaps = shared / (size + np.bincount(labels, minlength=3000) - shared)
            found[turn] += np.count_nonzero(overlaps.max(axis=1) >= 0.5)
    work = "Faint rings that ALC finds in noise, over those found by searching all pairs"
    return Figure(work, found[0] / found[1], f"{found[0]} and {found[1]} of {planted}", least=0.95)


def figures(data: Path | None) -> Iterator[Figure]:
    for size, bars, coupling in MARKETS:
        series, truth = one_factor_market(size, bars, coupling=coupling, dof=3, random_state=0)
        times, details = [], []
        for method in alc, fast_hdbscan, *[scikit_learn] * (size <= MOST_FOR_SCIKIT_LEARN):
            score = adjusted_rand_score(truth, method(series))
            times.append(best_time(partial(method, series), 15 if size <= 1000 else 4))
            details.append(f"{method.__name__} {times[-1] * 1e3:,.1f} ms, ARI {score:z.2f}")
        work = f"ALC's speed-up over the faster HDBSCAN, {size:,} by {bars}, g = {coupling}"
        yield Figure(work, min(times[1:]) / times[0], "; ".join(details), least=2)
    yield faint_rings()


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    for figure in figures(None):
        print(figure, flush=True)


if __name__ == "__main__":
    main()
