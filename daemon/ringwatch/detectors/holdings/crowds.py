"""Rings of hundreds or thousands, such as the followers of one model portfolio.

Linking these pair by pair would take quadratic time, and fails once a ring is so large that it
makes its own positions popular.
"""

import numpy as np
from numpy.typing import NDArray

from ringwatch.detectors.holdings.links import MOST_LINKS
from ringwatch.detectors.holdings.market import HoldingsMarket
from ringwatch_algorithms.duplicates import Distinct, distinct_rows
from ringwatch_algorithms.portfolios.distance import distance_matrix, pair_distances

_SMALLEST_CROWD = MOST_LINKS
_LEADERS_PER_LIST = 16
_SAMPLE = 200
_FEWEST_IN_SAMPLE = 4
_LANDMARKS = 8


def near_clones(market: HoldingsMarket, radius: float) -> Distinct:
    """Identical portfolios as one kind. Where a crowd holds one list, those within `radius` too."""
    first, kind = distinct_rows(market.portfolios.positions)
    list_of, leader = market.lists.kind[first], np.arange(len(first))
    waiting = np.flatnonzero(np.bincount(list_of)[list_of] >= _SMALLEST_CROWD)
    if not len(waiting):
        return Distinct(first, kind)
    for _ in range(_LEADERS_PER_LIST):
        _, heads, own = np.unique(list_of[waiting], return_index=True, return_inverse=True)
        leaders = waiting[heads][own]
        close = pair_distances(market.portfolios, first[leaders], first[waiting]) <= radius
        leader[waiting[close]] = leaders[close]
        waiting = waiting[~close]
    leaders, merged = np.unique(leader, return_inverse=True)
    return Distinct(first[leaders], merged[kind])


def dominant_crowds(market: HoldingsMarket, reach: float) -> NDArray[np.int64]:
    """Label the crowds that show up in a small sample, and are most of their positions' holders."""
    rows, labels = market.lists.first, np.full(market.size, -1)
    count = min(len(rows), _SAMPLE)
    sample = rows[np.arange(count) * len(rows) // count]
    fewest = max(_FEWEST_IN_SAMPLE, _SMALLEST_CROWD * count / len(rows))
    close = distance_matrix(market.portfolios, sample) <= reach
    while (sizes := close.sum(axis=1)).max() >= fewest:
        seed = sizes.argmax()
        near = close[seed].copy()
        close[near] = close[:, near] = False
        if _owns_its_positions(market, sample[near], len(rows) / count):
            landmarks = sample[near][np.argsort(-sizes[near], kind="stable")[:_LANDMARKS]]
            free = np.flatnonzero(labels < 0)
            total = sum(pair_distances(market.portfolios, row, free) for row in landmarks)
            crowd = free[total <= reach * len(landmarks)]
            lists = np.intersect1d(crowd, rows, assume_unique=True)
            if len(lists) >= _SMALLEST_CROWD and _owns_its_positions(market, lists, 1):
                labels[crowd] = seed
    return labels


def _owns_its_positions(market: HoldingsMarket, rows: NDArray[np.int64], stands_for: float) -> bool:
    positions, held = np.unique(market.portfolios.positions.take(rows).indices, return_counts=True)
    basket = 2 * held > len(rows)
    owned = 2 * held * stands_for > market.null.holders[positions]
    return bool(2 * (basket & owned).sum() > basket.sum())
