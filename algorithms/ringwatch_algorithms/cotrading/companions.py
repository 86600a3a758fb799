"""Outsiders who keep turning up in a set of crowds."""

import numpy as np
from numpy.typing import NDArray

from ringwatch_algorithms.compiled import kernel
from ringwatch_algorithms.cotrading.lists import between, listed
from ringwatch_algorithms.cotrading.loops import stable_order
from ringwatch_algorithms.cotrading.null import LARGEST_COMPARED_CROWD
from ringwatch_algorithms.cotrading.window import Market

STEPS = 64  # to a unit of evidence; whole numbers add up the same in any order


@kernel()
def companions(
    market: Market, keys: NDArray[np.int64], firsts: NDArray[np.int64], lasts: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """The accounts in two or more of these crowds, with a rough log-likelihood ratio for each."""
    sizes = np.zeros(len(keys), np.int64)
    for index, key in enumerate(keys):
        crowd = between(listed(market.by_key, key), market.positions, firsts[index], lasts[index])
        sizes[index] = len(crowd) if len(crowd) <= LARGEST_COMPARED_CROWD else 0
    places, count = sizes.sum(), 0
    present, crowds = np.empty((2, places), np.int64)
    for index, key in enumerate(keys):
        crowd = between(listed(market.by_key, key), market.positions, firsts[index], lasts[index])
        for record in crowd[: sizes[index]]:
            present[count], crowds[count] = record["other"], index
            count += 1
    order = stable_order(present)
    accounts, scores = np.empty(count, np.int64), np.empty(count)
    start = count = 0
    while start < places:
        account, stop, met, score = present[order[start]], start, 0, 0
        share = market.by_account.lengths[account] / market.decisions
        while stop < places and present[order[stop]] == account:
            if stop == start or crowds[order[stop]] != crowds[order[stop - 1]]:
                met += 1
                score += int(STEPS * np.log1p(1 / (share * sizes[crowds[order[stop]]])))
            stop += 1
        if met > 1:
            # At the turnout that suits it best, and less what chance would give.
            turnout = min(met / len(keys), 1.0)
            accounts[count] = account
            scores[count] = score / STEPS + met * (np.log(turnout) - 1 + turnout)
            scores[count] -= min(share * places, met)
            count += 1
        start = stop
    return accounts[:count], scores[:count]
