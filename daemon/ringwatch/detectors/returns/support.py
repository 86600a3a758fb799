"""How a tracked group stands. It takes more to enter than to stay, so membership holds still."""

import math

import numpy as np

from ringwatch.detectors.analysis import Support
from ringwatch.detectors.returns.correlation import (
    CORRELATION,
    PLAUSIBLE,
    best_window,
    doubt,
    group_profile,
    sign_evidence,
    sum_of,
    telling_window,
)
from ringwatch.detectors.returns.members import (
    least_fit,
    loosening,
    member_doubts,
    member_threshold,
    member_ties,
    strongest_part,
)
from ringwatch.detectors.returns.onset import Onset, onset
from ringwatch.detectors.returns.panel import (
    NEARLY,
    Factors,
    Panel,
    Signed,
    count,
    leading,
    those,
    turned,
    with_nearby,
)
from ringwatch.detectors.returns.refit import confirmation, lately_survives, refit_doubt
from ringwatch.detectors.returns.regression import to_scores
from ringwatch.detectors.returns.scores import Scores
from ringwatch.detectors.returns.series import FEWEST_MOVES
from ringwatch.detectors.returns.sides import side_labels
from ringwatch.detectors.returns.significance import LOOKS, VOLATILITY_PEERS, Trial
from ringwatch.detectors.returns.stability import nearest_outsiders, stability
from ringwatch_algorithms.alc.scores import Rows
from ringwatch_algorithms.alc.search import Floats
from ringwatch_algorithms.compiled import kernel

_DOUBT_TO_LEAVE = 2 * PLAUSIBLE


def standing_members(scores: Scores, group: Signed) -> tuple[dict[str, float], Signed]:
    """The support of each member that the newest bar can judge, and the part that holds."""
    # Errors in the factors count against a new group only. A sector would otherwise come and go.
    factors = Factors(scores.factors.returns, np.zeros(scores.bars, np.float32))
    supports, core, window, seen = _standing(scores.panel, group, scores.returns, factors)
    if window:
        window = min(window, scores.searched[-1])
        factors = factors._replace(returns=scores.factors_without(core.rows).returns)
        refuted = refit_doubt(
            core.of(scores.returns), factors, window, seen, scores.null.tight, 0.0
        )
        if refuted > _DOUBT_TO_LEAVE:
            supports, core = 0 * supports + _DOUBT_TO_LEAVE - refuted, core.only(core.rows < 0)
    judged = zip(scores.names(group.rows), supports.tolist(), strict=True)
    return {name: support for name, support in judged if not math.isnan(support)}, core


@kernel()
def _standing(
    panel: Panel, group: Signed, returns: Rows, factors: Factors
) -> tuple[Floats, Signed, int, float]:
    """Each member's support or NaN, and the part that holds. If a second fit may refute that
    part, also the window in which to look, and its correlation there."""
    values, null = turned(panel.values, group), panel.null
    core, most, moved = strongest_part(values, PLAUSIBLE, null), 0.0, False
    if count(core):
        doubts = member_doubts(panel, group, values, core)
    else:  # a group ends as a whole, rather than wasting away one member at a time
        doubts, loosened = np.zeros(len(values)), loosening(values, null.tight, null)[0]
        for member in range(len(values)):
            doubts[member] = loosened
    for member in range(len(values)):
        most, moved = max(most, doubts[member]), moved or values[member, -1] != 0
    # Those who are about to follow a leaver go with it, which makes one alert.
    follow = _DOUBT_TO_LEAVE * (most > _DOUBT_TO_LEAVE and count(core) > 0)
    supports = np.zeros(len(values))
    for member in range(len(values)):
        against = doubts[member] + follow * (not core[member] and doubts[member] > 0)
        absent = math.isnan(panel.reported[-1, panel.columns[group.rows[member]]])
        supports[member] = _DOUBT_TO_LEAVE - against if moved and not absent else math.nan
        core[member] &= against < _DOUBT_TO_LEAVE
    holding = those(group, core)
    if count(core) < 2 or lately_survives(turned(returns, holding), factors, null.tight):
        return supports, holding, 0, 0.0
    profile = group_profile(values, core, 1.0, null)
    step = telling_window(profile, float(count(core)))
    return supports, holding, null.windows[step], profile[CORRELATION, step]


def with_candidates(
    scores: Scores,
    support: Support,
    group: Signed,
    core: Signed,
    closeness: Rows,
    needed: float,
    stable: float,
) -> Support:
    """One outsider must pass the test. Others then come along on a founding member's evidence."""
    closeness[group.rows] = 0
    strongest, both, ties = _ties(scores.panel, core, closeness)
    if strongest < needed:
        return support
    nearby = both.only(np.arange(len(core.rows), len(both.rows)))
    surprises, windows = ties[:, len(core.rows) :]
    places = np.flatnonzero(windows)
    places = places[
        [_survives_refit(scores, core, nearby.only(n), windows[n[0]]) for n in places[:, None]]
    ]
    if not len(places):
        return support
    grown, window = core.plus(nearby.only(places)), int(windows[places].min())
    rivals, _ = nearest_outsiders(scores, grown, window)
    places = places[stability(scores, grown, rivals, window)[len(core.rows) :] >= stable]
    joining = nearby.only(places)
    if surprises[places].max(initial=-math.inf) < needed:
        return support
    if loosening(core.plus(joining).of(scores.values), 1.0, scores.null)[0] > PLAUSIBLE:
        return support  # it would be about to split
    if scores.model.lookalikes and Trial(scores, core.plus(joining)).margin(needed) < 0:
        return support
    margins = (surprises[places] - needed).clip(0) / math.log(10)
    sides = dict(support.sides) or side_labels(scores, core)
    return Support(
        support.members,
        dict(zip(scores.names(joining.rows), margins.tolist(), strict=True)),
        sides | side_labels(scores, joining) if support.sides or joining.signs.min() < 0 else {},
        tie_onset(scores, core, joining).from_start,
    )


def tie_onset(scores: Scores, first: Signed, second: Signed) -> Onset:
    """When two sets of accounts began to move together."""
    sums = np.array([part.of(scores.values).sum(axis=0) for part in (first, second)])
    to_scores(sums, np.ones(scores.bars, np.float32))
    return onset(sums, scores.null.standing[-1], scores.null.tight)


def _survives_refit(scores: Scores, core: Signed, outsider: Signed, window: float) -> bool:
    inside = core.of(scores.returns)
    mean = inside.sum(axis=0) / np.count_nonzero(inside, axis=0).clip(1).astype(np.float32)
    returns = np.vstack([mean, outsider.of(scores.returns)])
    factors = scores.factors_without(core.plus(outsider).rows)
    tight = scores.null.tight
    return confirmation(returns, factors, int(window), tight, tight) > _DOUBT_TO_LEAVE


@kernel()
def _ties(panel: Panel, core: Signed, closeness: Rows) -> tuple[float, Signed, Floats]:
    """The strongest outsider's evidence, the core with the accounts near it, and for each of
    those its evidence once every account has been tried, and its window if it fits."""
    both, null, strongest = with_nearby(core, closeness), panel.null, 0.0
    result = np.zeros((2, len(both.rows)))
    if len(both.rows) == len(core.rows):
        return strongest, both, result
    scores, inside = turned(panel.values, both), leading(len(both.rows), len(core.rows))
    size, profile = float(len(core.rows)), group_profile(scores, inside, 1.0, null)
    age = telling_window(profile, size)  # a tie from before that is not to this group
    coherence, standing = profile[CORRELATION, age], null.standing[: age + 2].copy()
    for step in range(len(standing)):
        standing[step] = min(least_fit(coherence, size, standing[step]), (1 + standing[step]) / 2)
    ties = member_ties(panel, both, scores, inside)
    pair, total = np.empty((2, scores.shape[1]), np.float32), sum_of(scores, inside)
    for row in range(int(size), len(scores)):
        new = least_fit(coherence, size, null.tight)
        step, found, is_tight = best_window(ties[row], 2.0, new, standing)
        fits = is_tight and found >= member_threshold(null) + math.log(LOOKS)
        for later in range(step):  # an old tie is not enough, or those who had left would return
            lately = ties[row, CORRELATION, later]
            fits &= null.windows[later] < FEWEST_MOVES or lately >= NEARLY * null.tight
        if fits and doubt(ties[row], 2.0, null.tight, null.tight)[0] < PLAUSIBLE:
            for bar in range(len(total)):
                pair[0, bar], pair[1, bar] = total[bar], scores[row, bar]
            signs = sign_evidence(pair, null.windows[step], ties[row, CORRELATION, step])
            least = min(found - math.log(null.accounts * LOOKS), signs - math.log(VOLATILITY_PEERS))
            result[0, row], result[1, row] = least - math.log(2), null.windows[step]
            strongest = max(strongest, result[0, row])
    return strongest, both, result
