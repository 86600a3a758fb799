"""When a tie began: the change point of its correlation."""

from typing import NamedTuple

import numpy as np

from ringwatch.detectors.returns.correlation import (
    PLAUSIBLE,
    bar_sums,
    everyone,
    log_ratio,
    total_of,
)
from ringwatch.detectors.returns.panel import SHORTEST_WINDOW
from ringwatch_algorithms.alc.scores import Rows
from ringwatch_algorithms.alc.search import Floats
from ringwatch_algorithms.compiled import kernel


class Onset(NamedTuple):
    """Places among the bars: the likeliest, and the range that the data leave open."""

    bar: int
    earliest: int
    latest: int
    from_start: bool


@kernel()
def onset(scores: Rows, standing: float, tight: float) -> Onset:
    """A rise from a correlation that was already `standing` is not a beginning."""
    sums = bar_sums(scores, everyone(scores))
    gains, best, first = _gains(sums, float(len(scores)), standing), 0, 0
    for bar in range(len(gains) - 1, -1, -1):
        best = bar if gains[bar] >= gains[best] else best
        first = bar if sums[2, bar] > 0 else first
    always_tight = total_of(sums[0]) >= tight * total_of(sums[1])
    if gains[best] <= (2 * PLAUSIBLE if always_tight else 0):
        return Onset(first, first, first, first < SHORTEST_WINDOW)
    earliest = latest = best
    for bar in range(len(gains)):
        if gains[bar] >= gains[best] - PLAUSIBLE:
            earliest, latest = min(earliest, bar), max(latest, bar)
    return Onset(best, earliest, latest, False)


@kernel(inline="always")
def _gains(sums: Rows, size: float, standing: float) -> Floats:
    """By bar, the log-likelihood ratio of a rise there over one correlation throughout."""
    gains = np.zeros(sums.shape[1])
    cross, most, bars = total_of(sums[0]), total_of(sums[1]) + 1e-6, total_of(sums[2])
    steady = bars * log_ratio(size, max(cross / most, 0.0), 0.0)
    cross_before, most_before, bars_before = 0.0, 1e-9, 0.0
    for bar in range(len(gains) - SHORTEST_WINDOW // 2):
        before = max(cross_before / most_before, 0.0)
        after = (cross - cross_before) / max(most - most_before, 1e-6)
        if before < min(after, standing):
            gains[bar] = bars_before * log_ratio(size, before, 0.0) - steady
            gains[bar] += (bars - bars_before) * log_ratio(size, after, 0.0)
        cross_before, most_before = cross_before + sums[0, bar], most_before + sums[1, bar]
        bars_before += sums[2, bar]
    return gains
