"""ALC's kernels: the likelihood, and the search that merges clusters.

`data` holds unit rows, or a correlation matrix if `precomputed`. Either way a cluster is carried as
the sum of its members' rows, so unit rows never need an N by N matrix. Clusters are scored a block
at a time, by one matrix product that is then patched after each merge or move.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ringwatch_algorithms.alc.scores import Rows
from ringwatch_algorithms.compiled import VECTORISE, kernel

Labels = NDArray[np.int64]
Floats = NDArray[np.float64]

MAX_CORRELATION = 1 - 1e-5  # keeps identical series finite, well clear of float32's rounding
_LEAST_GAIN = 1e-9
_CHUNK = 64
FIRST: Any = np.int64(0)  # a literal 0 would make numba compile a second copy of the callee
_LIVE, _QUEUE_START, _QUEUE_END = range(3)


class Search(NamedTuple):
    """A search in progress. A cluster is known by its first label, and stored in a slot."""

    # By slot. Live clusters fill the first ones.
    sums: Rows
    sizes: Floats
    totals: Floats
    scores: Floats
    scales: Rows  # 1 / √total, or 0 for a cluster that cannot merge
    owners: Labels
    # By cluster.
    slots: Labels
    parents: Labels
    # Whose turn it is.
    queue: Labels
    counters: Labels
    turns: Labels  # each block row's slot; after its turn, the slot that it emptied
    block: Rows
    # Scratch space.
    room: Rows
    correlations: Rows
    correlation_bits: NDArray[np.int32]


@kernel()
def likelihood(size: float, total: float) -> float:
    """L, per bar, of `size` series whose correlations, diagonal included, sum to `total`."""
    if size < 2 or total <= size:
        return 0.0
    mean = min((total - size) / (size * (size - 1)), MAX_CORRELATION)
    return -0.5 * (math.log(1 + (size - 1) * mean) + (size - 1) * math.log(1 - mean))


@kernel()
def likelihoods(sizes: Floats, totals: Floats) -> Floats:
    scores = np.zeros(len(sizes))
    for cluster in range(len(sizes)):
        scores[cluster] = likelihood(sizes[cluster], totals[cluster])
    return scores


@kernel(forceinline=True)
def may_gain(size: float, total: float, first: float, second: float, gain: float) -> bool:
    """Whether joining two clusters into one of this size and total can raise L by over `gain`.

    `first` and `second` are the parts' total / size. The bound follows from ln x ≤ x - 1.
    """
    joint, second = total / size, max(second, 1.0)
    return (size - 1) * (joint - first) * (joint - second) >= 2 * gain * joint * (size - joint)


@kernel()
def next_above(values: Rows, start: int, floor: float) -> int:
    """The first index from `start` whose value exceeds `floor`, or the length."""
    limit = np.float32(floor)
    while start < len(values):
        if start % _CHUNK == 0 and start + _CHUNK <= len(values):
            chunk, hits = values[start : start + _CHUNK], False
            for index in range(_CHUNK):
                hits |= chunk[index] > limit
            if not hits:
                start += _CHUNK
                continue
        if values[start] > limit:
            break
        start += 1
    return start


@kernel(fastmath=VECTORISE)
def summarise(data: Rows, precomputed: bool, labels: Labels) -> tuple[Rows, Floats, Floats]:
    """Each cluster's summed row, size and total correlation. A label of -1 is in none."""
    count = 0
    for series in range(len(labels)):
        count = max(count, labels[series] + 1)
    sums = np.zeros((count, data.shape[1]), np.float32)
    sizes, totals = np.zeros(count), np.zeros(count)
    for series in range(len(labels)):
        if labels[series] >= 0:
            add_row(sums[labels[series]], data[series], 1.0)
            sizes[labels[series]] += 1
    if precomputed:
        for series in range(len(labels)):
            if labels[series] >= 0:
                totals[labels[series]] += sums[labels[series], series]
    else:
        for cluster in range(count):
            total = 0.0
            for bar in range(data.shape[1]):
                total += np.float64(sums[cluster, bar]) ** 2
            totals[cluster] = total
    return sums, sizes, totals


@kernel(fastmath=VECTORISE)
def dot(rows: Rows, row: int, others: Rows, other: int) -> float:
    total = np.float32(0)
    for bar in range(rows.shape[1]):
        total += rows[row, bar] * others[other, bar]
    return float(total)


@kernel()
def add_row(target: Rows, source: Rows, sign: float) -> None:
    for index in range(len(target)):
        target[index] += np.float32(sign) * source[index]


@kernel()
def cross_sums(block: Rows, sums: Rows, precomputed: bool, labels: Labels, room: Rows) -> Rows:
    """The summed correlation between each of the block's rows and each cluster, held in `room`."""
    cross = room[: len(block) * len(sums)].reshape(len(block), len(sums))
    if not precomputed:
        np.dot(block, sums.T, cross)
        return cross
    for row in range(len(block)):
        for cluster in range(len(sums)):
            cross[row, cluster] = 0
        for series in range(len(labels)):
            if labels[series] >= 0:
                cross[row, labels[series]] += block[row, series]
    return cross


@kernel()
def block_rows(clusters: int) -> int:
    # Larger blocks multiply faster, but more of their rows are merged away before their turn.
    return min(max(clusters // 16, 24), 192)


@kernel()
def _best_partner(search: Search, own: int, cross: Rows, prior: float, floor: float) -> int:
    """The slot of the cluster whose merger with `own` gains most, or -1 if none gains.

    If two clusters' sums correlate at r, merging gains at most -ln(1 - r²) / 2. So once the most
    correlated partner is scored, hardly any other needs a logarithm.
    """
    sizes, totals, scores, scales = search.sizes, search.totals, search.scores, search.scales
    correlations, scale = search.correlations[: len(cross)], scales[own]
    for other in range(len(cross)):
        correlations[other] = cross[other] * scales[other] * scale
    correlations[own] = 0
    # Positive floats order as their bits do, and an integer maximum vectorises.
    bits, top = search.correlation_bits, np.int32(0)
    for other in range(len(cross)):
        top = max(top, bits[other])
    if top == 0:
        return -1
    bits[own] = top - 1
    just_below_top, correlations[own] = correlations[own], 0

    partner, best, start = -1, _LEAST_GAIN, FIRST
    other = next_above(correlations, start, max(just_below_top, floor))
    while other < len(cross):
        size = sizes[own] + sizes[other]
        total = totals[own] + totals[other] + 2 * np.float64(cross[other])
        bonus = 0.0
        if prior:
            bonus = math.lgamma(size) - math.lgamma(sizes[own]) - math.lgamma(sizes[other])
            bonus *= prior
        first, second = totals[own] / sizes[own], totals[other] / sizes[other]
        if may_gain(size, total, first, second, best - bonus):
            gain = likelihood(size, total) - scores[own] - scores[other] + bonus
            if gain > best:
                partner, best = other, gain
                if not prior:
                    floor = max(floor, math.sqrt(1 - math.exp(-2 * best)) - 1e-6)
        correlations[other] = 0
        other = start = next_above(correlations, start, floor)
    return partner


@kernel()
def start_search(data: Rows, precomputed: bool, labels: Labels) -> Search:
    sums, sizes, totals = summarise(data, precomputed, labels)
    count, most = len(sums), block_rows(len(sums))
    scales, correlations = np.zeros(count, np.float32), np.zeros(count, np.float32)
    for slot in range(count):
        scales[slot] = 1 / math.sqrt(totals[slot]) if totals[slot] > 0 else 0.0
    counters = np.zeros(3, np.int64)
    counters[_LIVE] = counters[_QUEUE_END] = count
    return Search(
        sums=sums,
        sizes=sizes,
        totals=totals,
        scores=likelihoods(sizes, totals),
        scales=scales,
        owners=np.arange(count),
        slots=np.arange(count),
        parents=np.arange(count),
        queue=np.arange(2 * count),  # a turn for each cluster, and one more for each merger
        counters=counters,
        turns=np.arange(most),
        block=np.zeros((most, data.shape[1]), np.float32),
        room=np.empty(most * count, np.float32),
        correlations=correlations,
        correlation_bits=correlations.view(np.int32),
    )


@kernel()
def next_block(search: Search) -> tuple[Rows, Rows]:
    """The sums of the clusters whose turns come next, if any do, and the sums of all."""
    counters, rows = search.counters, 0
    while counters[_QUEUE_START] < counters[_QUEUE_END] and rows < block_rows(counters[_LIVE]):
        cluster = search.queue[counters[_QUEUE_START]]
        counters[_QUEUE_START] += 1
        if search.parents[cluster] == cluster:
            search.turns[rows] = search.slots[cluster]
            copy_row(search.block[rows], search.sums[search.slots[cluster]])
            rows += 1
    return search.block[:rows], search.sums[: counters[_LIVE]]


@kernel()
def take_turns(search: Search, cross: Rows, prior: float, floor: float) -> None:
    """Let each cluster of the block absorb its best partner, given the block's cross sums."""
    sums, sizes, totals, scores, scales, owners = search[:6]
    counters, live = search.counters, search.counters[_LIVE]
    for row in range(len(cross)):
        own = search.turns[row]
        other = _best_partner(search, own, cross[row], prior, floor) if scales[own] else -1
        search.turns[row] = other
        if other < 0:
            continue
        totals[own] += totals[other] + 2 * np.float64(cross[row, other])
        sizes[own] += sizes[other]
        scores[own] = likelihood(sizes[own], totals[own])
        scales[own], scales[other], sizes[other] = 1 / math.sqrt(totals[own]), 0, 0
        add_row(sums[own], sums[other], 1.0)
        for later in range(row + 1, len(cross)):
            cross[later, own] += cross[later, other]
        search.parents[owners[other]] = search.queue[counters[_QUEUE_END]] = owners[own]
        counters[_QUEUE_END] += 1

    for row in range(len(cross)):  # fill the emptied slots from the end
        slot = search.turns[row]
        while not sizes[live - 1]:
            live -= 1
        if 0 <= slot < live:
            live -= 1
            copy_row(sums[slot], sums[live])
            sizes[slot], totals[slot], scores[slot] = sizes[live], totals[live], scores[live]
            scales[slot], owners[slot] = scales[live], owners[live]
            search.slots[owners[slot]] = slot
    counters[_LIVE] = live


@kernel()
def find_slots(search: Search, labels: Labels) -> Labels:
    """The slot that now holds each series, given the labels that the search started from."""
    slots = np.arange(len(labels))
    for series in range(len(labels)):
        slots[series] = search.slots[find_root(search.parents, labels[series])]
    return slots


@kernel()
def merge_clusters(
    data: Rows, precomputed: bool, labels: Labels, prior: float, floor: float
) -> Labels:
    """Merge clusters until no merger raises ΣL + prior·Σ ln Γ(size), and return the new labels.

    Clusters take turns in the order of their labels, each absorbing its best partner among those
    whose sums correlate with its own above `floor`. One that grew gets another turn, last.
    """
    search = start_search(data, precomputed, labels)
    while True:
        block, sums = next_block(search)
        if not len(block):
            return renumber(find_slots(search, labels))
        slots = find_slots(search, labels) if precomputed else labels
        take_turns(search, cross_sums(block, sums, precomputed, slots, search.room), prior, floor)


@kernel()
def copy_row(target: Rows, source: Rows) -> None:
    for index in range(len(target)):  # compiles far faster than slice assignment
        target[index] = source[index]


@kernel()
def find_root(parents: Labels, item: int) -> int:
    while parents[item] != item:
        parents[item] = parents[parents[item]]
        item = parents[item]
    return item


@kernel()
def renumber(labels: Labels) -> Labels:
    """Number clusters from 0 as they first appear. Labels are below N; each -1 stands alone."""
    numbers, result, count = np.arange(len(labels)), np.arange(len(labels)), 0
    for series in range(len(labels)):
        numbers[series] = -1
    for series in range(len(labels)):
        label = labels[series]
        if label >= 0 and numbers[label] >= 0:
            result[series] = numbers[label]
            continue
        result[series] = count
        if label >= 0:
            numbers[label] = count
        count += 1
    return result
