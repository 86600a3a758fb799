"""Adaptive DBSCAN and BRINK as scikit-learn estimators."""

from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin

from ringwatch_algorithms.density.adaptive import checked_rule
from ringwatch_algorithms.density.brink import brink
from ringwatch_algorithms.density.metrics import items_of
from ringwatch_algorithms.pool import pool_for
from ringwatch_algorithms.validation import checked_input


class AdaptiveDBSCAN(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """DBSCAN in which each cluster has a radius of its own (Huang and Jiang).

    A point's core distance is the least radius that holds `min_samples` points, itself included.
    The free point of least core distance seeds a cluster, which grows as in DBSCAN and is then
    taken away. This repeats until no core distance is within `cutoff`.

    Parameters
    ----------
    cutoff : float, default=0.5
        The largest radius. `silhouette_curve` suggests one.
    min_samples : int, default=4
    metric : {"euclidean", "cosine", "composite", "precomputed"}, default="euclidean"
        X may be dense or sparse. Under "cosine" and "composite", a row of zeros is noise. In sparse
        precomputed distances, a pair stored neither way is out of reach and a stored 0 is a 0.
    growth : float or None, default=None
        A cluster's radius as a multiple of its core members' mean core distance. None picks the
        multiple that holds about 20 points. 1 is the paper's method, whose radius is the seed's
        core distance and which breaks most clusters into specks.
    min_radius : float, default=0
        The least radius. At `cutoff` this is plain DBSCAN.
    alpha, beta, sectors : float, float, array-like of shape (n_features,)
        For "composite" only; see `composite_distances`.
    n_jobs : int or None, default=None
        Threads; None or -1 is one a core. The result does not depend on it.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        -1 for noise, and 0 for the densest cluster.
    radii_ : ndarray of shape (n_clusters,)
        Rising.

    Notes
    -----
    Memory is linear in X at any cut-off. Time is about n log n in few dimensions, and n² in many.
    """

    def __init__(
        self,
        cutoff: float = 0.5,
        *,
        min_samples: int = 4,
        metric: str = "euclidean",
        growth: float | None = None,
        min_radius: float = 0.0,
        alpha: float = 0.5,
        beta: float = 0.2,
        sectors: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.cutoff = cutoff
        self.min_samples = min_samples
        self.metric = metric
        self.growth = growth
        self.min_radius = min_radius
        self.alpha = alpha
        self.beta = beta
        self.sectors = sectors
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: object = None) -> Self:
        rule = checked_rule(self.cutoff, self.min_samples, self.growth, self.min_radius)
        data = checked_input(self, X, sparse=True)
        pool = pool_for(self.n_jobs)
        items = items_of(data, self.metric, self.alpha, self.beta, self.sectors, pool)
        labels, self.radii_ = items.cluster(rule)
        self.labels_ = items.by_row(labels)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags


class BRINK(BaseEstimator):  # type: ignore[misc]
    """Finds the points on clusters' boundaries: those with 1 < LOF < 1.05 (Qiu, Yang and Du).

    Parameters
    ----------
    n_neighbors : int, default=20
        The paper's K, at most one less than the rows. Every point that ties with the K-th is a
        neighbour too. A point with K duplicates reaches on to the nearest different point.
    weight : float, default=1
        The paper's t. A point gives this weight to each dimension on which more than K others lie
        near it, and 1 to the rest. The paper uses 1 in few dimensions, and 2 to 6 in many.
    near : float, array-like of shape (n_features,) or None, default=None
        How close counts as near on one dimension. None is the radius that would hold K others if
        that dimension's values were evenly spread, with the same standard deviation.
    n_jobs : int or None, default=None
        Threads; None or -1 is one a core. The result does not depend on it.

    Attributes
    ----------
    boundary_ : boolean ndarray of shape (n_samples,)
    lof_ : ndarray of shape (n_samples,)
        The local outlier factor: about 1 inside a cluster, and well above 1 for noise.
    weights_ : ndarray of shape (n_samples, n_features)

    Notes
    -----
    Memory is about n·K, plus ties. Time is about K·n log n in few dimensions, and n² in many.
    """

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        weight: float = 1,
        near: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weight = weight
        self.near = near
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: object = None) -> Self:
        self.boundary_, self.lof_, self.weights_ = brink(
            checked_input(self, X),
            pool_for(self.n_jobs),
            n_neighbors=self.n_neighbors,
            weight=self.weight,
            near=self.near,
        )
        return self

    def fit_predict(self, X: Any, y: object = None) -> Any:
        """Fit, and return `boundary_`."""
        return self.fit(X).boundary_
