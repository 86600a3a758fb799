"""How a tracked group stands. It takes more to enter than to stay, so membership holds still."""

import math

import numpy as np

from ringwatch.detectors.analysis import Support
from ringwatch.detectors.returns.correlation import (
    CORRELATION,
    PLAUSIBLE,
    Mask,
    best_window,
    doubt,
    group_profile,
    member_profiles,
    sign_evidence,
    sum_of,
    telling_window,
)
from ringwatch.detectors.returns.members import (
    counted_bars,
    least_fit,
    loosening,
    member_doubts,
    member_threshold,
    strongest_part,
)
from ringwatch.detectors.returns.onset import Onset, onset
from ringwatch.detectors.returns.refit import confirmation, refit_doubt
from ringwatch.detectors.returns.regression import to_scores
from ringwatch.detectors.returns.scores import Null, Scores, Signed
from ringwatch.detectors.returns.series import FEWEST_MOVES
from ringwatch.detectors.returns.sides import side_labels
from ringwatch.detectors.returns.significance import LOOKS, VOLATILITY_PEERS, Trial
from ringwatch.detectors.returns.stability import nearest_outsiders, stability
from ringwatch.detectors.returns.ties import NEARLY
from ringwatch_algorithms.alc.scores import Rows
from ringwatch_algorithms.alc.search import Floats
from ringwatch_algorithms.compiled import kernel

_DOUBT_TO_LEAVE = 2 * PLAUSIBLE


def standing_members(scores: Scores, group: Signed) -> tuple[dict[str, float], Signed]:
    """The support of each member that the newest bar can judge, and the part that holds."""
    values, worth, null = group.of(scores.values), scores.worth[group.rows], scores.null
    core = strongest_part(values, PLAUSIBLE, null)
    if core.any():
        doubts = member_doubts(values, counted_bars(scores, group, core), worth, core, null)
        if doubts.max() > _DOUBT_TO_LEAVE:  # those about to follow go now, which makes one alert
            doubts[~core & (doubts > 0)] += _DOUBT_TO_LEAVE
        inside = group.only(core)
        returns, factors = inside.of(scores.returns), scores.factors_without(inside.rows)
        profile = group_profile(values, core, 1.0, null)
        step = telling_window(profile, float(len(returns)))
        window, seen = min(int(null.windows[step]), scores.searched[-1]), profile[CORRELATION, step]
        if (refuted := refit_doubt(returns, factors, window, seen, null.tight)) > _DOUBT_TO_LEAVE:
            doubts[:] = refuted
    else:  # a group ends as a whole, rather than wasting away one member at a time
        doubts = np.full(len(values), loosening(values, null.tight, null)[0])
    present = scores.reported(group.rows)[:, -1] & values[:, -1].any()
    names, supports = scores.names(group.rows), (_DOUBT_TO_LEAVE - doubts).tolist()
    members = {names[place]: supports[place] for place in np.flatnonzero(present).tolist()}
    return members, group.only(core & (doubts < _DOUBT_TO_LEAVE))


def with_candidates(
    scores: Scores, support: Support, core: Signed, nearby: Signed, needed: float, stable: float
) -> Support:
    """One outsider must pass the test. Others then come along on a founding member's evidence."""
    both = core.plus(nearby)
    values, inside = both.of(scores.values), np.arange(len(both.rows)) < len(core.rows)
    ties = _ties(
        values, inside, counted_bars(scores, both, inside), scores.worth[both.rows], scores.null
    )
    surprises, windows = ties[:, len(core.rows) :]
    if surprises.max() < needed:
        return support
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
    if scores.model.lookalike_share and Trial(scores, core.plus(joining)).margin(needed) < 0:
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
def _ties(scores: Rows, inside: Mask, moved: Mask, worth: Floats, null: Null) -> Floats:
    """Each outsider's evidence once every account has been tried, and its window if it fits."""
    size, profile = float(np.sum(inside)), group_profile(scores, inside, 1.0, null)
    age = telling_window(profile, size)  # a tie from before that is not to this group
    coherence, standing = profile[CORRELATION, age], null.standing[: age + 2].copy()
    for step in range(len(standing)):
        standing[step] = min(least_fit(coherence, size, standing[step]), (1 + standing[step]) / 2)
    ties, result = member_profiles(scores, inside, moved, worth, null), np.zeros((2, len(scores)))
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
    return result
