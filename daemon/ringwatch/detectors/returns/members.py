"""Which of some rows belong together: kernels that take a set down to its sound part."""

import math

import numpy as np

from ringwatch.detectors.returns.correlation import (
    CORRELATION,
    FREEDOM,
    PLAUSIBLE,
    best_window,
    doubt,
    everyone,
    evidence,
    group_profile,
    log_choices,
    member_fits,
    member_profiles,
)
from ringwatch.detectors.returns.panel import (
    COPY,
    NEARLY,
    Mask,
    Null,
    Panel,
    Signed,
    count,
    leading,
    worth_of,
)
from ringwatch.detectors.returns.regression import dot, unit_rows
from ringwatch.detectors.returns.series import Indices
from ringwatch_algorithms.alc.scores import Rows
from ringwatch_algorithms.alc.search import Floats
from ringwatch_algorithms.compiled import VECTORISE, kernel

_BEYOND_CHANCE = 5.0  # nats by which a member must beat the best fit that chance gives
_GLANCE = 32  # bars
_DROPPED_AT_ONCE = 4  # one in this many


@kernel(inline="always")
def member_ties(panel: Panel, accounts: Signed, values: Rows, core: Mask) -> Floats:
    """Each account's tie to the core, over the bars that count.

    One that sits in cash while the core trades on has left. If all do, nothing is known.
    """
    bars, enough = values.shape[1], min(2, count(core) - 1)
    trading, counted = np.zeros(bars, np.float32), np.empty(values.shape, np.bool_)
    for member in range(len(values)):
        for bar in range(bars if core[member] else 0):
            trading[bar] += np.float32(values[member, bar] != 0)
    for member in range(len(values)):
        raw = panel.reported[:, panel.columns[accounts.rows[member]]]
        for bar in range(bars):
            counted[member, bar] = values[member, bar] != 0
        for bar in range(bars if count(counted[member]) < bars else 0):
            if not counted[member, bar] and trading[bar] >= enough:
                # A gap costs the next bar too.
                counted[member, bar] = not math.isnan(raw[bar] + raw[max(bar - 1, 0)])
    return member_profiles(values, core, counted, worth_of(panel, accounts), panel.null)


@kernel()
def member_threshold(null: Null) -> float:
    return math.log(null.accounts) + _BEYOND_CHANCE


@kernel()
def least_fit(correlation: float, size: float, tight: float) -> float:
    """The correlation with a sum of `size` series that goes with `tight` with each of them."""
    return tight / math.sqrt(max(correlation, tight) * (1 - 1 / size) + 1 / size)


@kernel(fastmath=VECTORISE)
def originals(scores: Rows) -> Indices:
    """For each row, the first of which it has always been a copy, as a share class is."""
    units, firsts = unit_rows(scores, scores.shape[1]), np.empty(len(scores), np.int64)
    glances = unit_rows(scores, min(_GLANCE, scores.shape[1]))
    for row in range(len(scores)):
        firsts[row] = row
        for other in range(row):
            unlike = firsts[other] != other or dot(glances[row], glances[other]) < COPY**4
            if not unlike and dot(units[row], units[other]) >= COPY:
                firsts[row] = other
                break
    return firsts


@kernel()
def _drop_weakest(inside: Mask, strength: Floats, suspects: int) -> None:
    """Drop only a few of the suspects: the rest may pass without them."""
    for _ in range(max(suspects // _DROPPED_AT_ONCE, 1)):
        weakest = -1
        for row in range(len(inside)):
            if inside[row] and (weakest < 0 or strength[row] < strength[weakest]):
                weakest = row
        inside[weakest] = False


@kernel(inline="always")
def complete(scores: Rows, worth: Floats, inside: Mask, null: Null) -> None:
    """Bring `inside` all the rows that fit its sum, then drop those that do not pay their way."""
    threshold, strength, additions = member_threshold(null), np.zeros(len(scores)), 2
    while count(inside) > 1:
        size, failing = float(count(inside)), 0
        profile = group_profile(scores, inside, 1.0, null)
        step, _, is_tight = best_window(profile, size, null.tight, null.standing)
        least = NEARLY * least_fit(profile[CORRELATION, step], size - 1, null.tight)
        wanted = everyone(scores) if additions else inside
        fits, freedoms = member_fits(scores, inside, wanted, step, null)
        for row in range(len(scores)):
            strength[row] = fits[row]
            if fits[row] >= least:
                strength[row] = evidence(2.0, fits[row], worth[row] * freedoms[row], 0.0)
            inside[row] |= additions > 0 and strength[row] >= threshold - PLAUSIBLE
            failing += inside[row] and strength[row] < threshold
        if additions:
            additions -= 1
        elif failing or not is_tight:
            _drop_weakest(inside, strength, failing or int(size))
        else:
            return


@kernel()
def loosening(scores: Rows, below: float, null: Null) -> tuple[float, int]:
    """The `doubt` about a whole set."""
    profile = group_profile(scores, everyone(scores), 1.0, null)
    return doubt(profile, float(len(scores)), null.tight, below)


@kernel()
def strongest_part(scores: Rows, needed: float, null: Null) -> Mask:
    """All the rows or, if they have lately loosened, those that still hold together, if any."""
    size, inside = len(scores), everyone(scores)
    loosened, step = loosening(scores, 1.0, null)
    if loosened < PLAUSIBLE:
        return inside
    best, most = leading(size, 0), needed
    while count(inside) > 1:
        left, profile = count(inside), group_profile(scores, inside, 1.0, null)
        mean, freedom = profile[CORRELATION, step], profile[FREEDOM, step]
        found = evidence(float(left), mean, freedom, 0.0) - log_choices(size, left) - math.log(size)
        if mean >= null.tight and found > most:
            most = found
            for row in range(size):
                best[row] = inside[row]
        _drop_weakest(inside, member_fits(scores, inside, inside, step, null)[0], left)
    return best


@kernel(inline="always")
def member_doubts(panel: Panel, accounts: Signed, values: Rows, core: Mask) -> Floats:
    """For each account, the evidence that it has left the core, less its fit to break ties."""
    ties, tight = member_ties(panel, accounts, values, core), panel.null.tight
    doubts = np.empty(len(values), np.float64)
    for row in range(len(values)):
        doubts[row] = doubt(ties[row], 2.0, tight, tight)[0] - ties[row, CORRELATION, 0]
    return doubts
