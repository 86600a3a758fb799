"""Where to look: seeds grown by ALC's likelihood among close partners, then completed."""

import math
from collections.abc import Iterator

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
from ringwatch.detectors.returns.members import (
    complete,
    counted_bars,
    loosening,
    member_doubts,
    originals,
    strongest_part,
)
from ringwatch.detectors.returns.partners import Partners, find_partners
from ringwatch.detectors.returns.regression import dot
from ringwatch.detectors.returns.scores import Null, Scores, Signed
from ringwatch.detectors.returns.series import Indices
from ringwatch.detectors.returns.ties import COPY
from ringwatch_algorithms.alc.scores import Rows
from ringwatch_algorithms.alc.search import Floats
from ringwatch_algorithms.compiled import VECTORISE, kernel
from ringwatch_algorithms.pool import Pool

_LARGEST_SEED = 6


def due_windows(scores: Scores, context: Context) -> list[int]:
    """The windows to search. One that is n times the shortest changes n times as slowly, so it is
    searched at every n-th grid time, unless older bars have changed."""
    bars, before, changed = scores.snapshot.bars, context.previous_time, context.changed_from
    if before is None or changed is None or changed <= before:
        return scores.searched
    steps = {w: w // scores.searched[0] * int(np.diff(bars).min()) for w in scores.searched}
    return [w for w, step in steps.items() if context.time // step != before // step]


def candidates(scores: Scores, windows: list[int], owners: Indices, pool: Pool) -> Iterator[Signed]:
    """Sets in which every member fits the rest, from the most promising seed down.

    `owners` numbers the known group that each account is in, or is -1. A seed takes at most one
    member of each, and a set that is mostly of one is left to that group's own test of newcomers.
    """
    seeds = _seeds(scores, windows, owners, pool)
    tried = np.zeros(scores.accounts, bool)
    for seed, nearby in zip(seeds, scores.nearby(seeds), strict=True):
        if tried[seed.rows].all():
            continue
        found = _completed(scores, seed, nearby)
        tried[found.rows] = True
        known = np.bincount(owners[found.rows] + 1)[1:].max(initial=0)
        if known >= max(2, len(found.rows) / 2) or len(found.rows) < 2:
            continue
        if len((found := _current(scores, found)).rows) > 1:
            yield found


def _seeds(scores: Scores, windows: list[int], owners: Indices, pool: Pool) -> list[Signed]:
    if scores.searched[-1] in windows:  # the whole history makes do with that one's partners
        windows = sorted({*windows, scores.bars})
    shape = len(windows), scores.accounts
    rows = np.full((*shape, _LARGEST_SEED), -1)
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
    rows, signs = rows.reshape(-1, _LARGEST_SEED)[order], signs.reshape(-1, _LARGEST_SEED)[order]
    kept = _tight_and_distinct(scores.values, rows, signs, scores.null)
    return [Signed(rows[seed], signs[seed]).only(rows[seed] >= 0) for seed in np.flatnonzero(kept)]


def _completed(scores: Scores, seed: Signed, nearby: Signed) -> Signed:
    """Copies vouch for each other in any company, so the first stands in for the rest."""
    accounts = seed.plus(nearby)
    values = accounts.of(scores.values)
    firsts = originals(values)
    distinct = np.flatnonzero(firsts == np.arange(len(firsts)))
    inside, values = distinct < len(seed.rows), values[distinct]
    complete(values, scores.worth[accounts.rows[distinct]], inside, scores.null)
    chosen = np.zeros(len(firsts), bool)
    if inside.sum() > 1:
        chosen[distinct[inside]] = True
    else:
        chosen[0] = not scores.model.copies_are_common
    return accounts.only(chosen[firsts])


def _current(scores: Scores, accounts: Signed) -> Signed:
    """Those whose recent bars do not speak against what their older ones show."""
    values, worth = accounts.of(scores.values), scores.worth[accounts.rows]
    core = strongest_part(values, 3 * PLAUSIBLE, scores.null)
    if not core.any():
        if loosening(values, scores.null.tight, scores.null)[0] > PLAUSIBLE:
            return accounts.only(core)
        core = ~core
    doubts = member_doubts(values, counted_bars(scores, accounts, core), worth, core, scores.null)
    return accounts.only(doubts < 1.5 * PLAUSIBLE)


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
    crosses, taken = np.zeros(width), np.zeros(width, np.bool_)
    charges = [log_choices(accounts, min(size, accounts)) for size in range(_LARGEST_SEED + 1)]
    for account in range(accounts):
        near, seed, size, total = partners[account], seeds[account], 1, 0.0
        seed[0], score, promise[account], best_size = account, -charges[1], -math.inf, 1
        for place in range(width):
            crosses[place], taken[place] = 0, near[place] < 0
        while size < _LARGEST_SEED:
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
        for place in range(best_size, _LARGEST_SEED):
            seed[place] = -1


@kernel()
def _tight_and_distinct(scores: Rows, seeds: Indices, signs: Rows, null: Null) -> Indices:
    """1 for each seed that is tight in some window, and not mostly of accounts in better ones."""
    kept, used = np.zeros(len(seeds), np.int64), np.zeros(len(scores), np.int64)
    rows = np.empty((_LARGEST_SEED, scores.shape[1]), np.float32)
    for index in range(len(seeds)):
        size, repeated = 0, 0
        while size < _LARGEST_SEED and seeds[index, size] >= 0:
            size, repeated = size + 1, repeated + used[seeds[index, size]]
        if 2 * repeated > size:
            continue
        for place in range(size):
            for bar in range(scores.shape[1]):
                rows[place, bar] = scores[seeds[index, place], bar] * signs[index, place]
        profile = group_profile(rows[:size], everyone(rows[:size]), 1.0, null)
        kept[index] = best_window(profile, float(size), null.tight, null.standing)[2]
        for place in range(size):
            used[seeds[index, place]] |= kept[index]
    return kept
