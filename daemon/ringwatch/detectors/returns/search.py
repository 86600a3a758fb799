"""Where to look: seeds grown by ALC's likelihood among close partners, then completed."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ringwatch.detectors.analysis import Context
from ringwatch.detectors.returns.correlation import (
    PLAUSIBLE,
    best_window,
    everyone,
    group_profile,
    log_choices,
    log_ratio,
)
from ringwatch.detectors.returns.lookalikes import worth_completing
from ringwatch.detectors.returns.members import (
    complete,
    loosening,
    member_doubts,
    originals,
    strongest_part,
)
from ringwatch.detectors.returns.panel import (
    COPY,
    LARGEST_SEED,
    Mask,
    Null,
    Panel,
    Signed,
    count,
    leading,
    those,
    turned,
    with_nearby,
    worth_of,
)
from ringwatch.detectors.returns.partners import Partners, find_partners
from ringwatch.detectors.returns.regression import dot
from ringwatch.detectors.returns.scores import Scores
from ringwatch.detectors.returns.series import Indices
from ringwatch_algorithms.alc.scores import Rows
from ringwatch_algorithms.alc.search import Floats
from ringwatch_algorithms.compiled import VECTORISE, kernel
from ringwatch_algorithms.pool import Pool


class Extent(NamedTuple):
    """How much of the market a run searches."""

    windows: list[int]
    thorough: bool  # it also looks for groups that could only be held back


def extent_due(scores: Scores, context: Context) -> Extent:
    """A window that is n times the shortest changes n times as slowly, so it is searched at every
    n-th grid time, unless older bars have changed."""
    bars, before, changed = scores.snapshot.bars, context.previous_time, context.changed_from
    if before is None or changed is None or changed <= before:
        return Extent(scores.searched, True)
    spacing = int(np.diff(bars).min())
    steps = {window: window // scores.searched[0] * spacing for window in scores.searched}
    step = scores.searched[0] * spacing
    if context.time // step != before // step:
        return Extent(scores.searched, True)
    return Extent([w for w, step in steps.items() if context.time // step != before // step], False)


def candidates(
    scores: Scores, extent: Extent, owners: Indices, needed: float, pool: Pool
) -> Iterator[Signed]:
    """Sets in which every member fits the rest, from the most promising seed down.

    `owners` numbers the known group that each account is in, or is -1. A seed takes at most one
    member of each, and a set that is mostly of one is left to that group's own test of newcomers.
    """
    seeds = _seeds(scores, extent.windows, owners, pool)
    if not extent.thorough:
        seeds = [seed for seed in seeds if worth_completing(scores, seed, needed)]
    tried, copies_count = np.zeros(scores.accounts, bool), not scores.model.copies_are_common
    for seed, closeness in zip(seeds, scores.closeness(seeds), strict=True):
        found = _candidate(scores.panel, seed, closeness, owners, tried, copies_count, needed)
        if len(found.rows):
            yield found


def _seeds(scores: Scores, windows: list[int], owners: Indices, pool: Pool) -> list[Signed]:
    if scores.searched[-1] in windows:  # the whole history makes do with that one's partners
        windows = sorted({*windows, scores.bars})
    shape = len(windows), scores.accounts
    rows = np.full((*shape, LARGEST_SEED), -1)
    signs, promise = np.ones(rows.shape, np.float32), np.zeros(shape)
    for index, window in enumerate(windows):
        units, freedom = scores.units[window], scores.degrees_of_freedom(window)
        if window in scores.searched:
            partners = find_partners(units, freedom, pool)
        # Copies would end a seed's growth, so they are only sought over the whole history.
        seek_copies = window == scores.bars and not scores.model.copies_are_common
        _grow_seeds(
            *(
                units,
                scores.units[scores.bars],
                math.inf if seek_copies else COPY,
                partners,
                owners,
            ),
            *(freedom, rows[index], signs[index], promise[index]),
        )
    order = np.flatnonzero(promise > -PLAUSIBLE)
    order = order[np.argsort(-promise.ravel()[order], kind="stable")]
    rows, signs = rows.reshape(-1, LARGEST_SEED)[order], signs.reshape(-1, LARGEST_SEED)[order]
    kept = _tight_and_distinct(scores.values, rows, signs, scores.null)
    return [Signed(rows[n, :size], signs[n, :size]) for n, size in enumerate(kept.tolist()) if size]


@kernel()
def _candidate(
    panel: Panel,
    seed: Signed,
    closeness: Rows,
    owners: Indices,
    tried: Mask,
    copies_count: bool,
    needed: float,
) -> Signed:
    """What a seed grows into. It is empty if that is known already, or is plainly too weak."""
    nobody, null, fresh = those(seed, leading(len(seed.rows), 0)), panel.null, False
    for row in seed.rows:
        fresh |= not tried[row]
    if not fresh:
        return nobody
    found = _completed(panel, with_nearby(seed, closeness), len(seed.rows), copies_count)
    known = 0
    for row in found.rows:
        tried[row], fellows = True, 0
        for place in range(len(found.rows) if owners[row] >= 0 else 0):
            fellows += owners[found.rows[place]] == owners[row]
        known = max(known, fellows)
    if known >= max(2, len(found.rows) / 2) or len(found.rows) < 2:
        return nobody
    found = _current(panel, found)
    size = len(found.rows)
    if size < 2:
        return nobody
    values = turned(panel.values, found)
    profile = group_profile(values, everyone(values), 1.0, null)
    most = best_window(profile, float(size), null.tight, null.standing)[1]
    return found if most - log_choices(null.accounts, size) >= needed else nobody


@kernel(inline="always")
def _completed(panel: Panel, accounts: Signed, seeded: int, copies_count: bool) -> Signed:
    """Copies vouch for each other in any company, so the first stands in for the rest."""
    firsts = originals(turned(panel.values, accounts))
    chosen = leading(len(firsts), 0)
    for place in range(len(firsts)):
        chosen[place] = firsts[place] == place
    distinct = those(accounts, chosen)
    inside = leading(len(distinct.rows), count(chosen[:seeded]))
    complete(turned(panel.values, distinct), worth_of(panel, distinct), inside, panel.null)
    alone, number = count(inside) < 2, 0
    for place in range(len(firsts)):
        if firsts[place] == place:
            chosen[place] = copies_count and not place if alone else inside[number]
            number += 1
        chosen[place] = chosen[firsts[place]]
    return those(accounts, chosen)


@kernel(inline="always")
def _current(panel: Panel, accounts: Signed) -> Signed:
    """Those whose recent bars do not speak against what their older ones show."""
    values, null = turned(panel.values, accounts), panel.null
    core = strongest_part(values, 3 * PLAUSIBLE, null)
    if not count(core):
        if loosening(values, null.tight, null)[0] > PLAUSIBLE:
            return those(accounts, core)
        core = everyone(values)
    doubts = member_doubts(panel, accounts, values, core)
    for place in range(len(core)):
        core[place] = doubts[place] < 1.5 * PLAUSIBLE
    return those(accounts, core)


@kernel(fastmath=VECTORISE)
def _grow_seeds(
    units: Rows,
    histories: Rows,
    copy: float,
    partners: Partners,
    owners: Indices,
    freedom: float,
    seeds: Indices,
    signs: Rows,
    promise: Floats,
) -> None:
    """Grow a seed from each account. Its promise is its evidence less the charge for the search."""
    accounts, width = partners.shape
    crosses, taken = np.zeros(width), leading(width, 0)
    charges = np.zeros(LARGEST_SEED + 1)
    for size in range(len(charges)):
        charges[size] = log_choices(accounts, min(size, accounts))
    for account in range(accounts):
        near, seed, size, total = partners[account], seeds[account], 1, 0.0
        seed[0], score, promise[account], best_size = account, -charges[1], -math.inf, 1
        for place in range(width):
            crosses[place], taken[place] = 0, near[place] < 0
        while size < LARGEST_SEED:
            newest, chosen = seed[size - 1], -1
            for place in range(width):
                other = near[place]
                taken[place] |= other == newest or 0 <= owners[other] == owners[newest]
                if taken[place]:
                    continue
                cross = dot(units[newest], units[other])
                taken[place] = cross > copy**4 and dot(histories[newest], histories[other]) >= copy
                crosses[place] += signs[account, size - 1] * cross
                if not taken[place] and (chosen < 0 or abs(crosses[place]) > abs(crosses[chosen])):
                    chosen = place
            if chosen < 0:
                break
            seed[size], signs[account, size] = near[chosen], math.copysign(1, crosses[chosen])
            size, total = size + 1, total + abs(crosses[chosen])
            mean, before = 2 * total / (size * (size - 1)), score
            score = freedom * log_ratio(float(size), mean, 0.0) - charges[size] - size * math.log(2)
            if score > promise[account]:
                promise[account], best_size = score, size
            if score < before - PLAUSIBLE:
                break
        for place in range(best_size, LARGEST_SEED):
            seed[place] = -1


@kernel()
def _tight_and_distinct(scores: Rows, seeds: Indices, signs: Rows, null: Null) -> Indices:
    """Each seed's size, or 0 if it is tight in no window or is mostly of better ones' accounts."""
    kept, used = np.zeros(len(seeds), np.int64), np.zeros(len(scores), np.int64)
    rows = np.empty((LARGEST_SEED, scores.shape[1]), np.float32)
    for index in range(len(seeds)):
        size, repeated = 0, 0
        while size < LARGEST_SEED and seeds[index, size] >= 0:
            size, repeated = size + 1, repeated + used[seeds[index, size]]
        if 2 * repeated > size:
            continue
        for place in range(size):
            for bar in range(scores.shape[1]):
                rows[place, bar] = scores[seeds[index, place], bar] * signs[index, place]
        profile = group_profile(rows[:size], everyone(rows[:size]), 1.0, null)
        kept[index] = size * best_window(profile, float(size), null.tight, null.standing)[2]
        for place in range(size):
            used[seeds[index, place]] |= kept[index] > 0
    return kept
