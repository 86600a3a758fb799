"""ALC and its bootstrap filter as scikit-learn estimators."""

import math
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from ringwatch_algorithms.alc import clustering
from ringwatch_algorithms.alc.bootstrap import bootstrap
from ringwatch_algorithms.alc.scores import Rows, correlation_rows, unit_rows
from ringwatch_algorithms.alc.search import Labels
from ringwatch_algorithms.parameters import check_choice, check_count, check_number
from ringwatch_algorithms.pool import pool_for, serial_blas
from ringwatch_algorithms.validation import checked_input

_MOST_SEARCHED_WHOLE = 800  # series; up to here, neighbourhoods save nothing

Seed = int | np.random.RandomState | None


class ALC(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Agglomerative Likelihood Clustering (Yelibi and Gebbie): series that share a factor.

    It needs no number of clusters. `ALC(rank=False, refine=False)` is the paper's method. For N
    series of D bars, time grows with N²·D and memory with N·D. With `refine`, more than 800 series
    are first clustered within neighbourhoods, which is several times faster.

    Parameters
    ----------
    rank : bool, default=True
        Replace each series by its normal scores, so that fat tails do not mislead.
    refine : bool, default=True
        Go on to move series, merge fragments and dissolve chance clusters, under a prior that
        charges each cluster for the choice of its members.
    metric : {"correlation", "precomputed"}, default="correlation"
        With "precomputed", X is a correlation matrix, and `rank` does not apply.
    n_bars : int or None, default=None
        How many bars a precomputed matrix was estimated from. Without it the matrix is taken as
        exact, and `refine` can only move and merge by the likelihood.
    max_depth : int or None, default=1
        How many levels of nested clusters to find; None finds all. Each level runs ALC inside the
        clusters of the one above, with `refine` after removing the factor that they share.
    random_state : int, RandomState or None, default=None
        Sets the neighbourhoods, and the order in which clusters take their turns.
    n_jobs : int or None, default=None
        Threads to use; by default one a core. It never changes the result.

    Attributes
    ----------
    labels_ : ndarray of shape (n_series,)
        Clusters numbered from 0 as they first appear. A series that is constant, or related to no
        other, has a label to itself.
    levels_ : ndarray of shape (n_levels, n_series)
        `labels_`, followed by each finer level.
    likelihood_ : float
        The paper's ΣL for `labels_`, per bar.
    """

    def __init__(
        self,
        *,
        rank: bool = True,
        refine: bool = True,
        metric: str = "correlation",
        n_bars: int | None = None,
        max_depth: int | None = 1,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.rank = rank
        self.refine = refine
        self.metric = metric
        self.n_bars = n_bars
        self.max_depth = max_depth
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Cluster X, of shape (n_series, n_bars), or (n_series, n_series) if precomputed."""
        _check_shared(self, n_bars=2, max_depth=1)
        check_choice("metric", self.metric, ("correlation", "precomputed"))
        precomputed, pool = self.metric == "precomputed", pool_for(self.n_jobs)
        if precomputed:
            rows = correlation_rows(
                validate_data(self, X, dtype="numeric", ensure_all_finite=False)
            )
            bars = self.n_bars or math.inf
        else:
            rows = unit_rows(checked_input(self, X, least_columns=2), rank=self.rank, pool=pool)
            bars = rows.shape[1]
        seed = _seed(self.random_state)

        def search(rows: Rows, bars: float) -> Labels:
            if self.refine and not precomputed and len(rows) > _MOST_SEARCHED_WHOLE:
                labels = clustering.cluster_in_parts(rows, seed, pool)
            else:
                labels = clustering.cluster(rows, seed, precomputed=precomputed, pool=pool)
            if self.refine:
                return clustering.refine(rows, labels, bars, precomputed=precomputed)
            return labels

        def split(members: Labels) -> Labels:
            inner = rows[np.ix_(members, members)] if precomputed else rows[members]
            if self.refine:
                inner = clustering.without_common_factor(inner, precomputed=precomputed)
            return search(inner, bars - 1)

        with serial_blas:
            self.labels_ = search(rows, bars)
            self.levels_ = clustering.nested_labels(self.labels_, split, self.max_depth)
        self.likelihood_ = clustering.total_likelihood(rows, self.labels_, precomputed=precomputed)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        return tags


class BootstrapALC(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """ALC on many samples of the series, linking those that were mostly clustered together.

    It resamples series, not bars, so it is no significance test: a chance correlation is in every
    sample. Above 2,048 series it resamples neighbourhoods, found by each series' strongest
    partners, so memory grows with N·D. `BootstrapALC(method="paper")` is the paper's method.

    Parameters
    ----------
    n_resamples : int, default=2200
        The most samples to cluster, in each neighbourhood.
    sample_size : int or None, default=None
        Series in a sample. By default ten for each bar, but at most half of those there are.
    threshold : float or None, default=None
        Link series that were clustered together in more than this share of the samples that held
        both. By default 0.5, or 0.75 for the paper's method.
    method : {"average", "paper"}, default="average"
        "average" links by average linkage. "paper" takes connected components, which one stray
        link can join, over all `n_resamples` blind samples; it ignores `rank`, `refine` and `tol`,
        and takes at most 16,000 series.
    rank, refine : bool, default=True
        As for ALC. The refinement follows the linkage.
    tol : float or None, default=0.05
        Stop once doubling the samples changes a series' cluster by at most this Jaccard distance,
        on average. None never stops early.
    random_state : int, RandomState or None, default=None
        Sets the samples.
    n_jobs : int or None, default=None
        Threads to use; by default one a core. It never changes the result.

    Attributes
    ----------
    labels_ : ndarray of shape (n_series,)
        As for ALC.
    stability_ : ndarray of shape (n_series,)
        How often a series was clustered with another member of its cluster, as a share of the
        times they were drawn together. 0 for a series alone.
    n_resamples_ : int
        How many samples were clustered, in the neighbourhood that took most.
    """

    def __init__(
        self,
        *,
        n_resamples: int = 2200,
        sample_size: int | None = None,
        threshold: float | None = None,
        method: str = "average",
        rank: bool = True,
        refine: bool = True,
        tol: float | None = 0.05,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_resamples = n_resamples
        self.sample_size = sample_size
        self.threshold = threshold
        self.method = method
        self.rank = rank
        self.refine = refine
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Cluster X, of shape (n_series, n_bars)."""
        _check_shared(self, sample_size=2)
        check_choice("method", self.method, ("average", "paper"))
        check_count("n_resamples", self.n_resamples, 1, 2**24)  # as far as float32 counts
        check_number("threshold", self.threshold or 0, 0, 1 - 1e-8)
        check_number("tol", self.tol or 0, 0, 1)
        paper, pool = self.method == "paper", pool_for(self.n_jobs)
        self.labels_, self.stability_, self.n_resamples_ = bootstrap(
            unit_rows(
                checked_input(self, X, least_columns=2), rank=self.rank and not paper, pool=pool
            ),
            pool,
            n_resamples=self.n_resamples,
            sample_size=self.sample_size,
            threshold=(0.75 if paper else 0.5) if self.threshold is None else self.threshold,
            tolerance=None if paper else self.tol,
            refine=self.refine and not paper,
            paper=paper,
            seed=_seed(self.random_state),
        )
        return self


def _check_shared(estimator: ALC | BootstrapALC, **least: int) -> None:
    """Check the switches, and the named counts, each of which may be None."""
    for name in "rank", "refine":
        check_choice(name, getattr(estimator, name), (True, False))
    for name, value in least.items():
        if getattr(estimator, name) is not None:
            check_count(name, getattr(estimator, name), value)


def _seed(random_state: Seed) -> int:
    if isinstance(random_state, Integral):
        check_count("random_state", random_state, 0)
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))
