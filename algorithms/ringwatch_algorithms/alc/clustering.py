"""ALC as plain functions of unit rows or, if `precomputed`, of a float32 correlation matrix."""

import math
from collections.abc import Callable

import numpy as np

from ringwatch_algorithms.alc import search
from ringwatch_algorithms.alc.neighbourhoods import neighbourhoods
from ringwatch_algorithms.alc.refinement import refine
from ringwatch_algorithms.alc.scores import Rows
from ringwatch_algorithms.alc.screening import screened_partners
from ringwatch_algorithms.alc.search import MAX_CORRELATION, Labels, renumber
from ringwatch_algorithms.pool import ThreadPool

__all__ = [
    "cluster",
    "cluster_in_parts",
    "nested_labels",
    "refine",
    "total_likelihood",
    "without_common_factor",
]

_PART_SIZE = 192
_WORTH_THREADS = 400_000  # values in the rows
_VALUES_IN_TWO_TASKS = 1 << 19


def cluster(
    rows: Rows,
    seed: int | None = None,
    *,
    precomputed: bool = False,
    pool: ThreadPool | None = None,
) -> Labels:
    """The paper's ALC. Clusters take turns in an order drawn from `seed`, or in the rows' order."""
    rows, turns = np.ascontiguousarray(rows, np.float32), np.arange(len(rows))
    if seed is not None:
        np.random.default_rng(seed).shuffle(turns)
    if pool is None or precomputed or rows.size < _WORTH_THREADS:
        return search.merge_clusters(rows, precomputed, turns, 0.0, 0.0)

    state = search.start_search(rows, False, turns)
    while True:
        block, sums = search.next_block(state)
        if not len(block):
            return renumber(search.find_slots(state, turns))
        cross = state.room[: len(block) * len(sums)].reshape(len(block), len(sums))
        # The cuts affect rounding, so they must not depend on the number of threads.
        width = math.ceil(len(sums) / 2 / math.ceil(sums.size / _VALUES_IN_TWO_TASKS))
        parts = [slice(start, start + width) for start in range(0, len(sums), width)]
        pool.map(_multiply, parts, block, sums, cross)
        search.take_turns(state, cross, 0.0, 0.0)


def cluster_in_parts(rows: Rows, seed: int, pool: ThreadPool) -> Labels:
    """ALC within small neighbourhoods. It leaves large clusters in fragments, for `refine`."""
    rng = np.random.default_rng(seed)
    parts = neighbourhoods(len(rows), screened_partners(rows, pool, rng), _PART_SIZE, rng)
    labels = np.empty(len(rows), np.int64)
    tasks = [(part, rng.permutation(len(part))) for part in parts]
    for part, found in zip(parts, pool.map(_cluster_part, tasks, rows), strict=True):
        labels[part] = part[found]
    return renumber(labels)


def _cluster_part(task: tuple[Labels, Labels], rows: Rows) -> Labels:
    part, turns = task
    return search.merge_clusters(rows[part], False, turns, 0.0, 0.0)


def _multiply(part: slice, block: Rows, sums: Rows, cross: Rows) -> None:
    np.matmul(block, sums[part].T, out=cross[:, part])


def total_likelihood(rows: Rows, labels: Labels, *, precomputed: bool = False) -> float:
    """ΣL over the clusters, per bar."""
    return float(search.likelihoods(*search.summarise(rows, precomputed, labels)[1:]).sum())


def nested_labels(labels: Labels, split: Callable[[Labels], Labels], depth: int | None) -> Labels:
    """Levels of labels, from `labels` down: each applies `split` to the clusters of the one above.

    `split` takes a cluster's row numbers and labels them. The last level is the one at `depth`, or
    the first in which nothing splits any further.
    """
    levels, unsplit = [labels], [] if depth == 1 else _members(labels)
    while depth is None or len(levels) < depth:
        finer, parts = np.unique(levels[-1], return_index=True)[1][levels[-1]], []
        for members in unsplit:
            inner = split(members) if len(members) > 2 else np.zeros(len(members), np.int64)
            if 1 < inner.max() + 1 < len(members):
                parts += [members[part] for part in _members(inner)]
        if not parts:
            break
        for part in parts:
            finer[part] = part[0]
        levels.append(renumber(finer))
        unsplit = parts
    return np.stack(levels)


def without_common_factor(rows: Rows, *, precomputed: bool = False) -> Rows:
    """What is left of a cluster's rows, or correlations, once their sum is regressed out."""
    rest, common = rows.astype(np.float64), rows.sum(axis=0, dtype=np.float64)
    if precomputed:
        rest -= np.outer(common, common / common.sum())
        variances = np.diagonal(rest)
    else:
        rest -= np.outer(rest @ common, common / (common @ common))
        variances = np.einsum("ij,ij->i", rest, rest)
    # Of identical series only rounding is left, which must not be blown up into a signal.
    scales = np.where(variances > 1 - MAX_CORRELATION, variances, np.inf) ** -0.5
    rest *= np.outer(scales, scales) if precomputed else scales[:, None]
    return rest.astype(np.float32)


def _members(labels: Labels) -> list[Labels]:
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
