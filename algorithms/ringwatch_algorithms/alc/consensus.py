"""Kernels that turn many clusterings of samples into one clustering.

`drawn[i, j]` counts the samples that held both series, and `joined[i, j]` those that put them in
one cluster: the paper's f and d. Only the upper triangles are filled.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from ringwatch_algorithms.alc.scores import Rows
from ringwatch_algorithms.alc.search import (
    Floats,
    Labels,
    copy_row,
    find_root,
    merge_clusters,
    renumber,
)
from ringwatch_algorithms.compiled import kernel

Counts = NDArray[np.float32]  # exact up to 2²⁴, and summed in place by the linkage
_NOT_PRECOMPUTED: Any = np.False_  # a literal would compile a second copy of the whole search


@kernel()
def cluster_samples(samples: Labels, rows: Rows) -> Labels:
    """ALC's labels for each sample, which is a row of series' numbers in random order."""
    labels, turns = np.empty(samples.shape, np.int64), np.arange(samples.shape[1])
    chosen = np.empty((samples.shape[1], rows.shape[1]), np.float32)
    for sample in range(len(samples)):
        for place in turns:
            copy_row(chosen[place], rows[samples[sample, place]])
        found = merge_clusters(chosen, _NOT_PRECOMPUTED, turns, 0.0, 0.0)
        for place in turns:
            labels[sample, place] = found[place]
    return labels


@kernel()
def tally(samples: Labels, labels: Labels, drawn: Counts, joined: Counts) -> None:
    """Count the pairs in each sample. Each row of `samples` is in rising order."""
    for sample in range(len(samples)):
        members, label = samples[sample], labels[sample]
        for place in range(len(members)):
            drawn_with, joined_with = drawn[members[place]], joined[members[place]]
            for later in range(place + 1, len(members)):
                other = np.uint64(members[later])  # unsigned: no test for a negative index
                drawn_with[other] += np.float32(1)
                if label[later] == label[place]:
                    joined_with[other] += np.float32(1)


def linked_components(drawn: Counts, joined: Counts, threshold: float) -> Labels:
    """The paper's rule: link each pair with d / f above the threshold, and follow the links."""
    rows = zip(joined, drawn, strict=True)  # one at a time, to spare a third matrix
    links = np.array([d / np.maximum(f, 1, dtype=np.float64) > threshold for d, f in rows])
    return renumber(connected_components(csr_array(links), directed=False)[1].astype(np.int64))


@kernel()
def average_linkage(drawn: Counts, joined: Counts, threshold: float) -> Labels:
    """Merge the two closest clusters for as long as Σd / Σf across them is above the threshold.

    Takes full symmetric counts, and overwrites them. Pooling the counts lets a pair that was seldom
    drawn say little. Follows chains of nearest neighbours, so the time grows with N².
    """
    count = len(drawn)
    parents, chain, length = np.arange(count), np.arange(count), 0
    # Rows are kept up to date only when they are read: writing columns would miss the cache.
    kept, gone, merges, seen = np.arange(count), np.arange(count), 0, np.zeros(count, np.int64)
    shares, start = np.empty(count, np.float32), 0
    while start < count:
        if not length:
            if parents[start] != start or seen[start] < 0:
                start += 1
                continue
            chain[0], length = start, 1
        own = chain[length - 1]
        _catch_up(drawn[own], joined[own], kept[seen[own] : merges], gone[seen[own] : merges])
        seen[own], joined[own, own] = merges, 0
        for other in range(count):
            shares[other] = joined[own, other] / max(drawn[own, other], np.float32(1))
        nearest = previous = chain[max(length - 2, 0)]  # on a tie, go back along the chain
        for other in range(count):
            if shares[other] > shares[nearest] and seen[other] >= 0:
                nearest = other
        if shares[nearest] <= np.float32(threshold):
            seen[own], length = -1, length - 1  # merging others cannot raise an average
        elif nearest == previous:
            pending = slice(seen[previous], merges)
            _catch_up(drawn[previous], joined[previous], kept[pending], gone[pending])
            keep, drop = min(own, previous), max(own, previous)
            for other in range(count):
                drawn[keep, other] += drawn[drop, other]
                joined[keep, other] += joined[drop, other]
            kept[merges], gone[merges], parents[drop] = keep, drop, keep
            seen[keep], seen[drop] = merges, -1
            merges, length = merges + 1, length - 2
        else:
            chain[length], length = nearest, length + 1
    for series in range(count):
        parents[series] = find_root(parents, series)
    return renumber(parents)


@kernel()
def _catch_up(drawn: Counts, joined: Counts, kept: Labels, gone: Labels) -> None:
    for merge in range(len(kept)):
        drawn[kept[merge]] += drawn[gone[merge]]
        joined[kept[merge]] += joined[gone[merge]]
        joined[gone[merge]] = 0


@kernel()
def stability(drawn: Counts, joined: Counts, labels: Labels) -> Floats:
    """For each series, Σd / Σf over the other members of its cluster. 0 if there are none."""
    draws, shares = np.zeros(len(labels)), np.zeros(len(labels))
    for first in range(len(labels)):
        for second in range(first + 1, len(labels)):
            if labels[first] == labels[second]:
                for series in (first, second):
                    draws[series] += drawn[first, second]
                    shares[series] += joined[first, second]
        shares[first] /= max(draws[first], 1.0)
    return shares
