"""How unlikely a group's shared positions are under the null.

A score is the natural logarithm of a likelihood ratio, so chance reaches s with a probability of
about exp(-s) or less. One member, the anchor, is taken as given, and the others are tested on how
many of its positions they hold.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ringwatch.detectors.holdings.groups import RowGroups
from ringwatch.detectors.holdings.null import Null
from ringwatch_algorithms.compiled import kernel

# The weight of the prior on how widely a position is shared within a ring. Below 1 it expects
# nearly all members or nearly none: a common basket, and each member's own extras.
_PRIOR_WEIGHT = 0.5


class Scores(NamedTuple):
    """A group of fewer than two scores minus infinity throughout."""

    overlap: NDArray[np.float64]  # by group, as if it and its anchor had been named in advance
    group: NDArray[np.float64]  # the same, less the cost of searching for it
    member: NDArray[np.float64]  # what each member adds to the others, less its own search


def find_anchors(null: Null, groups: RowGroups) -> NDArray[np.int64]:
    """The row of each group's most typical member."""
    return _most_typical(null, groups.indptr, groups.rows)


def score_groups(
    null: Null, groups: RowGroups, anchors: NDArray[np.int64], padding: int = 0
) -> Scores:
    """`padding` adds accounts that hold nothing to the market."""
    scores = Scores(*(np.full(n, -np.inf) for n in (groups.total, groups.total, len(groups.rows))))
    _score_groups(null, groups.indptr, groups.rows, anchors, padding, scores)
    return scores


@kernel()
def _most_typical(
    null: Null, groups: NDArray[np.int64], members: NDArray[np.int64]
) -> NDArray[np.int64]:
    indptr, indices = null.indptr, null.indices
    anchors, inside = np.zeros(len(groups) - 1, np.int64), np.zeros(len(null.holders), np.int64)
    for group in range(len(anchors)):
        rows, best = members[groups[group] : groups[group + 1]], -1.0
        for row in rows:
            for entry in range(indptr[row], indptr[row + 1]):
                inside[indices[entry]] += 1
        for row in rows:
            shared = 0
            for entry in range(indptr[row], indptr[row + 1]):
                shared += inside[indices[entry]] - 1
            typicality = shared**2 / (indptr[row + 1] - indptr[row])
            if typicality > best:
                anchors[group], best = row, typicality
        for row in rows:
            for entry in range(indptr[row], indptr[row + 1]):
                inside[indices[entry]] = 0
    return anchors


@kernel()
def _score_groups(
    null: Null,
    groups: NDArray[np.int64],
    members: NDArray[np.int64],
    anchors: NDArray[np.int64],
    padding: int,
    scores: Scores,
) -> None:
    """Draw the members' positions one member after another.

    Holders are drawn without replacement, so a ring is not hidden by being all of a position's
    holders.
    """
    indptr, indices, kind, kinds, holders, entry_odds, column_odds = null
    inside = np.zeros(len(holders), np.int64)  # members that hold each position
    clones = np.zeros(len(holders), np.int64)  # those of them that `holders` left uncounted
    drawn = np.zeros(len(holders), np.int64)  # above 0 only for the anchor's positions
    seen_in = np.full(kinds, -1)

    for group in range(len(groups) - 1):
        start, size = groups[group], groups[group + 1] - groups[group]
        if size < 2:
            continue
        anchor, market = anchors[group], float(kinds + padding)
        for place in range(start, start + size):
            row = members[place]
            is_clone = seen_in[kind[row]] == group
            seen_in[kind[row]] = group
            market += is_clone
            for entry in range(indptr[row], indptr[row + 1]):
                inside[indices[entry]] += 1
                clones[indices[entry]] += is_clone

        # A position with one holder could not have been shared, so it counts for nothing.
        basket = sharings = 0
        for entry in range(indptr[anchor], indptr[anchor + 1]):
            drawn[indices[entry]] = holders[indices[entry]] + clones[indices[entry]] > 1
            basket += drawn[indices[entry]]
            sharings += inside[indices[entry]] - 1
        share = sharings / max(basket * (size - 1), 1)
        yes, no = _PRIOR_WEIGHT * share + 1e-9, _PRIOR_WEIGHT * (1 - share) + 1e-9

        # The chance that a ring shares the basket in this way, less the cost of fitting `share`.
        total = -math.log(math.sqrt(math.pi * basket / 2) + 2 / 3)
        all_missed = 0.0
        for entry in range(indptr[anchor], indptr[anchor + 1]):
            if not drawn[indices[entry]]:
                continue
            held = inside[indices[entry]] - 1
            total += _rising(yes, held) + _rising(no, size - 1 - held) - _rising(yes + no, size - 1)
            all_missed += math.log((no + max(size - 2 - held, 0)) / (yes + no + size - 2))

        earlier = 1
        for place in range(start, start + size):
            row = members[place]
            if row == anchor:
                scores.member[place] = np.inf
                continue
            shared, chances, last_chances, as_last = 0, 0.0, 0.0, all_missed
            for entry in range(indptr[row], indptr[row + 1]):
                position = indices[entry]
                if drawn[position]:
                    count = holders[position] + clones[position]
                    weight = entry_odds[entry] * column_odds[position]
                    chance = _holding_chance(weight, count - drawn[position], market - earlier)
                    total -= math.log(chance)
                    chances += chance
                    held = inside[position] - 1
                    chance = _holding_chance(weight, count - held, market - size + 1)
                    as_last += math.log((yes + held - 1) / (no + max(size - 2 - held, 0)) / chance)
                    last_chances += chance
                    drawn[position] += 1
                    shared += 1
            breadth = indptr[row + 1] - indptr[row]
            total += _crowding(breadth, shared, chances)
            as_last += _crowding(breadth, shared, last_chances)
            scores.member[place] = as_last - math.log(market - size + 1)
            earlier += 1

        scores.overlap[group] = total
        # Any anchor, with any others, in a group of any size: sizes weigh 1 / (k (k - 1)).
        ways = _rising(market - size + 1, size) - math.lgamma(size)
        scores.group[group] = total - ways - math.log(size * (size - 1))
        for place in range(start, start + size):
            for entry in range(indptr[members[place]], indptr[members[place] + 1]):
                inside[indices[entry]] = clones[indices[entry]] = drawn[indices[entry]] = 0


@kernel()
def _holding_chance(weight: float, holders: int, accounts: float) -> float:
    """That the next account is one of the holders still to be drawn."""
    return weight * holders / (weight * holders + max(accounts - holders, 0))


@kernel()
def _crowding(breadth: int, shared: int, expected: float) -> float:
    """The further surprise that shared positions took up so much of a portfolio of fixed size."""
    rest = breadth - shared
    ratio = expected + _rising(rest + 1.0, shared) - breadth * math.log(breadth)
    return max(-ratio - (rest * math.log(breadth - expected) if rest else 0), 0)


@kernel()
def _rising(base: float, steps: int) -> float:
    """The logarithm of base (base + 1) ... (base + steps - 1)."""
    if steps > 12:
        return math.lgamma(base + steps) - math.lgamma(base)
    product = 1.0
    for step in range(steps):
        product *= base + step
    return math.log(product) if steps else 0.0
