"""The silhouette of fixed-radius DBSCAN over a range of radii, to choose a cut-off by."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from ringwatch_algorithms.compiled import kernel
from ringwatch_algorithms.density.adaptive import checked_rule
from ringwatch_algorithms.density.arrays import Floats, Integers
from ringwatch_algorithms.density.blocks import BLOCK_CELLS, Block, BlockSpace
from ringwatch_algorithms.density.metrics import items_of
from ringwatch_algorithms.parameters import check_count
from ringwatch_algorithms.pool import ThreadPool, pool_for

_STEPS = 24


class SilhouetteCurve(NamedTuple):
    cutoffs: Floats  # rising
    silhouettes: Floats  # the mean over clustered rows; NaN with fewer than two clusters
    noise_shares: Floats
    n_clusters: Integers

    @property
    def peak(self) -> float:
        """The paper's choice: the best silhouette, however much is left as noise."""
        return self._best(self.silhouettes)

    @property
    def suggested(self) -> float:
        """The best silhouette times share clustered. A few tight specks in noise cannot win it."""
        return self._best(self.silhouettes * (1 - self.noise_shares))

    def _best(self, scores: Floats) -> float:
        if np.isnan(scores).all():
            raise ValueError("no cut-off on this curve gives two clusters or more")
        return float(self.cutoffs[np.nanargmax(scores)])


def silhouette_curve(
    X: Any,
    cutoffs: ArrayLike | None = None,
    *,
    min_samples: int = 4,
    metric: str = "euclidean",
    alpha: float = 0.5,
    beta: float = 0.2,
    sectors: ArrayLike | None = None,
    sample_size: int = 2000,
    random_state: int | None = 0,
    n_jobs: int | None = None,
) -> SilhouetteCurve:
    """Cluster X with each cut-off as a fixed radius, and score the result, leaving noise out.

    By default the cut-offs span the data's core distances. With more than `sample_size` rows, the
    mean is taken over that many, each measured against all rows. The other parameters are those
    of `AdaptiveDBSCAN`, but precomputed distances must be dense.
    """
    rule = checked_rule(0, min_samples, 1, np.inf)
    check_count("sample_size", sample_size, 1)
    pool = pool_for(n_jobs)
    data = check_array(X, accept_sparse="csr", dtype=[np.float64, np.float32])
    items = items_of(data, metric, alpha, beta, sectors, pool)
    block, copies = items.block, items.copies
    if block is None:
        raise ValueError("a silhouette needs every distance: pass the points, or a dense matrix")
    if not len(copies):
        raise ValueError("every row is zero, and has no direction")
    sample = np.random.default_rng(random_state).permutation(items.of_row[items.of_row >= 0])
    sample = sample[:sample_size]

    if cutoffs is None:
        cutoffs = _likely_cutoffs(block, len(copies), sample, min_samples, pool)
    radii = np.unique(np.asarray(cutoffs, np.float64))
    if not len(radii) or not (radii >= 0).all() or np.isinf(radii).any():
        raise ValueError("cutoffs must be one or more finite distances")
    labels = np.array([items.cluster(rule._replace(cutoff=r)).labels for r in radii.tolist()])
    n_clusters = labels.max(axis=1) + 1
    # Noise is counted in the last place, where its label of -1 points.
    places = n_clusters.max() + 1
    sizes = np.array([np.bincount(row % places, copies, places) for row in labels], np.float64)

    def score(rows: Integers) -> Floats:
        scores, sums = np.full((len(rows), len(radii)), np.nan), np.empty(places)
        _silhouettes(block(rows), rows, labels, n_clusters, sizes, copies, sums, scores)
        return scores

    parts = min(len(sample) * len(copies) // BLOCK_CELLS + 1, len(sample))
    scores = np.concatenate(pool.map(score, np.array_split(sample, parts)))
    counts = np.count_nonzero(~np.isnan(scores), axis=0)
    means = np.nansum(scores, axis=0) / np.where(counts, counts, np.nan)
    return SilhouetteCurve(radii, means, 1 - sizes[:, :-1].sum(axis=1) / data.shape[0], n_clusters)


def _likely_cutoffs(
    block: Block, size: int, sample: Integers, min_samples: int, pool: ThreadPool
) -> Floats:
    """Even ratios, from where a tenth of the points are core to well past where all are."""
    count = min(max(min_samples, 2), size)
    cores = BlockSpace(block, size, pool).nearest(sample, count, np.inf)[1][:, -1]
    if not cores.any():
        return np.zeros(1)
    low, high = np.quantile(cores[cores > 0], [0.1, 0.99])
    return np.geomspace(low / 2, high * 2, _STEPS)


@kernel()
def _silhouettes(
    distances: Floats,
    rows: Integers,
    labels: Integers,
    n_clusters: Integers,
    sizes: Floats,
    copies: Integers,
    sums: Floats,
    scores: Floats,
) -> None:
    for turn, row in enumerate(rows):
        for step in range(len(labels)):
            own = labels[step, row]
            if own < 0 or n_clusters[step] < 2:
                continue
            for cluster in range(n_clusters[step]):
                sums[cluster] = 0.0
            for other in range(len(copies)):
                if labels[step, other] >= 0:
                    sums[labels[step, other]] += copies[other] * distances[turn, other]
            inside, outside = sums[own] / (sizes[step, own] - 1), np.inf
            for cluster in range(n_clusters[step]):
                if cluster != own:
                    outside = min(outside, sums[cluster] / sizes[step, cluster])
            alone = sizes[step, own] == 1 or inside == outside
            scores[turn, step] = 0.0 if alone else (outside - inside) / max(inside, outside)
