"""The bootstrap filter: cluster many samples of the series, and keep what they agree on."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ringwatch_algorithms.alc import consensus, refinement
from ringwatch_algorithms.alc.neighbourhoods import neighbourhoods
from ringwatch_algorithms.alc.partners import strongest_partners
from ringwatch_algorithms.alc.scores import Rows
from ringwatch_algorithms.alc.search import Floats, Labels, renumber
from ringwatch_algorithms.pool import Pool, ThreadPool, serial_blas

PART_SIZE = 2048  # a larger market is resampled in parts, which bounds the pair counts
MOST_PAPER_SERIES = 16_000  # the paper's method counts every pair: 2 GB at this size
MOST_SAMPLE_SIZE = 5000  # a part holds two samples, and its counts then take 1.6 GB
_PARTNERS = 3  # of each series, that its neighbourhood tries to hold
_SERIES_PER_BAR = 10  # 1 / q
_FIRST_CHECK_DRAWS = 3  # how often each pair is drawn before convergence is first measured
_FIRST_CHECK_RESAMPLES = 32
_PAIRS_IN_A_TASK = 1 << 19
_DRAWN_AT_ONCE = 1 << 21


class Consensus(NamedTuple):
    labels: Labels
    stability: Floats  # how often a series was clustered with its cluster's others; 0 if alone
    resamples: int  # how many were clustered; for a market in parts, the most in any part


@dataclass(frozen=True)
class _Plan:
    n_resamples: int
    sample_size: int | None
    threshold: float
    tolerance: float | None
    refine: bool
    paper: bool


def bootstrap(
    rows: Rows,
    pool: Pool,
    *,
    n_resamples: int = 2200,
    sample_size: int | None = None,
    threshold: float = 0.5,
    tolerance: float | None = 0.05,
    refine: bool = True,
    paper: bool = False,
    seed: int = 0,
) -> Consensus:
    """Cluster samples of the unit rows, and link series that were mostly clustered together.

    Links are by average linkage, and a market above PART_SIZE is resampled in neighbourhoods. With
    `paper` they are connected components, over blind samples of the whole market. Resampling stops
    once doubling it changes the clusters by at most `tolerance`. The pool does not affect results.
    """
    if paper and len(rows) > MOST_PAPER_SERIES:
        raise ValueError(
            f"the paper's method counts every pair, so it takes at most {MOST_PAPER_SERIES:,} "
            f"series, not {len(rows):,}; the default method has no such limit"
        )
    plan = _Plan(n_resamples, sample_size, threshold, tolerance, refine, paper)
    rng = np.random.default_rng(seed)
    part_size = max(PART_SIZE, 2 * (sample_size or 0))
    if not paper and min(len(rows), part_size) > 2 * MOST_SAMPLE_SIZE:
        raise ValueError(f"sample_size can be at most {MOST_SAMPLE_SIZE:,}, not {sample_size:,}")
    if paper or len(rows) <= part_size:
        return _resample(rows, plan, rng, pool)

    parts = neighbourhoods(
        len(rows), strongest_partners(rows, pool, count=_PARTNERS), part_size, rng
    )
    tasks = [(rows[part], rng.integers(2**63)) for part in parts]
    labels, stability = np.empty(len(rows), np.int64), np.empty(len(rows))
    found = pool.map(_resample_part, tasks, plan)
    for part, result in zip(parts, found, strict=True):
        labels[part], stability[part] = part[result.labels], result.stability
    with serial_blas:
        join = refinement.refine if refine else refinement.join_fragments
        labels = join(rows, renumber(labels), rows.shape[1])
    stability[np.bincount(labels)[labels] == 1] = 0
    return Consensus(labels, stability, max(result.resamples for result in found))


def default_sample_size(series: int, bars: int) -> int:
    """The paper's D / q, but at most half of a small universe, so that samples differ."""
    return min(_SERIES_PER_BAR * bars, max(series // 2, 3), series)


def draw_samples(rng: np.random.Generator, series: int, size: int, count: int) -> Labels:
    """Random samples without replacement, cut from shuffles, so all series are drawn as often."""
    each = series // size
    shuffles = rng.permuted(np.tile(np.arange(series), (-(-count // each), 1)), axis=1)
    return np.ascontiguousarray(shuffles[:, : each * size]).reshape(-1, size)[:count]


def _resample_part(task: tuple[Rows, int], plan: _Plan) -> Consensus:
    rows, seed = task
    return _resample(rows, plan, np.random.default_rng(seed), ThreadPool(1))


def _resample(rows: Rows, plan: _Plan, rng: np.random.Generator, pool: Pool) -> Consensus:
    series, bars = rows.shape
    if series < 2:
        return Consensus(np.arange(series), np.zeros(series), 0)
    size = min(plan.sample_size or default_sample_size(series, bars), series)
    drawn, joined = np.zeros((2, series, series), np.float32)
    labels, done, goal = None, 0, plan.n_resamples
    if plan.tolerance is not None:
        goal = max(_FIRST_CHECK_RESAMPLES, _FIRST_CHECK_DRAWS * series**2 // size**2)
    with serial_blas:
        while True:
            while done < min(goal, plan.n_resamples):
                count = min(goal - done, plan.n_resamples - done, _DRAWN_AT_ONCE // size)
                _count_pairs(draw_samples(rng, series, size, count), rows, pool, drawn, joined)
                done += count
            previous, labels = labels, _link(rows, drawn, joined, plan)
            if done == plan.n_resamples or (
                previous is not None and _change(previous, labels) <= (plan.tolerance or 0)
            ):
                return Consensus(labels, consensus.stability(drawn, joined, labels), done)
            goal *= 2


def _count_pairs(
    samples: Labels, rows: Rows, pool: Pool, drawn: consensus.Counts, joined: consensus.Counts
) -> None:
    step = max(1, _PAIRS_IN_A_TASK // samples.shape[1] ** 2)
    tasks = [samples[start : start + step] for start in range(0, len(samples), step)]
    for members, labels in pool.map(_cluster_samples, tasks, rows):
        consensus.tally(members, labels, drawn, joined)


def _cluster_samples(samples: Labels, rows: Rows) -> tuple[Labels, Labels]:
    labels = consensus.cluster_samples(samples, rows)
    members, labels = np.divmod(np.sort(samples * len(rows) + labels, axis=1), len(rows))
    return members, labels


def _link(rows: Rows, drawn: consensus.Counts, joined: consensus.Counts, plan: _Plan) -> Labels:
    if plan.paper:
        labels = consensus.linked_components(drawn, joined, float(plan.threshold))
    else:
        labels = consensus.average_linkage(
            drawn + drawn.T, joined + joined.T, float(plan.threshold)
        )
    return refinement.refine(rows, labels, rows.shape[1]) if plan.refine else labels


def _change(before: Labels, after: Labels) -> float:
    """The Jaccard distance between a series' old and new cluster, on average."""
    _, overlap_of, overlaps = np.unique(
        before * len(before) + after, return_inverse=True, return_counts=True
    )
    shared = overlaps[overlap_of]
    either = np.bincount(before)[before] + np.bincount(after)[after] - shared
    return float(1 - np.mean(shared / either))
