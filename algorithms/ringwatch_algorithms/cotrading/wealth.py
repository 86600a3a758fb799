"""The winnings of gamblers who each bring 1 in some bar, and bet it from then on.

Their sum is the Shiryaev-Roberts statistic, which allows for not knowing when a pattern began.
"""

import numpy as np
from numpy.typing import NDArray

from ringwatch_algorithms.compiled import kernel

Floats = NDArray[np.float64]
LEAST_KEPT = 1e-200  # of the money in one bar, so that it has a logarithm


@kernel()
def peak(wins: Floats, kept: Floats, counted: NDArray[np.bool_]) -> tuple[float, int, int]:
    """The highest mean wealth over the ways, after a win: its logarithm, bar, and richest way."""
    ways = wins.shape[1]
    # A way's wealth is total * exp(scale). In that scale, a new gambler brings `unit`.
    totals, scales, units, logs = np.zeros(ways), np.zeros(ways), np.ones(ways), np.empty(ways)
    highest, when, which = -np.inf, 0, 0
    for bar in range(len(wins)):
        won = False
        for way in range(ways):
            totals[way] += units[way]
            if not counted[bar]:
                continue
            totals[way] *= max(kept[bar, way], LEAST_KEPT)
            if wins[bar, way] > 0 or totals[way] < 1e-50:
                won |= wins[bar, way] + np.log(kept[bar, way]) > 0
                wealth = scales[way] + np.log(totals[way]) + wins[bar, way]
                scales[way] = max(wealth, 0)
                totals[way], units[way] = np.exp(wealth - scales[way]), np.exp(-scales[way])
        if won:
            richest, mean = 0, 0.0
            for way in range(ways):
                logs[way] = scales[way] + np.log(totals[way])
                richest = way if logs[way] > logs[richest] else richest
            for way in range(ways):
                mean += np.exp(logs[way] - logs[richest]) / ways
            if logs[richest] + np.log(mean) > highest:
                highest, when, which = logs[richest] + np.log(mean), bar, richest
    return highest, when, which
