"""How a tracked group stands. Time counts in episodes, so a pause costs a member nothing."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaln

from ringwatch.detectors.analysis import AccountSet, Support
from ringwatch.detectors.trades.scoring import Scorer, powers_of_ten
from ringwatch_algorithms.cotrading import TOGETHER, Test

LEAVING_CHANCE = 1e-4  # a member leaves when it would so seldom miss that many episodes in a row
DECISIONS_APART = 5  # fewer than these, with no episode in the window, are still a pause


def of(scorer: Scorer, accounts: AccountSet) -> Support:
    if (group := scorer.group_of(accounts)) is None:
        return Support({}, sides=accounts.sides)
    tester, names = scorer.tester, scorer.names
    test, market = tester.test(group), tester.market
    if test.evidence < math.log(len(market.times)):  # no more than the stakes brought
        apart = np.all(market.by_account.lengths[list(group.accounts)] >= DECISIONS_APART)
        return Support(dict.fromkeys(accounts.members if apart else (), -1.0), sides=accounts.sides)
    members = {
        names[code]: powers_of_ten(fit)
        for code, fit in zip(group.accounts, _fits(test), strict=True)
        if not math.isnan(fit)
    }
    staying = tester.changed(group, (a for a in group.accounts if members.get(names[a], 0) >= 0))
    candidates = scorer.search.candidates(staying) if len(staying.accounts) > 1 else {}
    candidates = {code: tie for code, tie in candidates.items() if code not in group.accounts}
    whole = tester.changed(group, [*group.accounts, *candidates])
    return Support(
        dict(sorted(members.items())),
        dict(sorted((names[code], powers_of_ten(tie)) for code, tie in candidates.items())),
        {**scorer.sides(whole), **accounts.sides},
        bool(candidates) and all(scorer.from_start(whole, code) for code in candidates),
    )


def _fits(test: Test) -> list[float]:
    """By member, how likely its latest run of absences is, given its turnout before that."""
    bars, present = _by_bar(test)
    if not len(bars):
        return [math.nan] * present.shape[1]
    if test.group.pattern == TOGETHER:
        # If the group has come apart, the part that counts is around its steadiest member.
        steadiest = (0.9 ** np.arange(len(bars))[::-1] @ present).round(9).argmax()
        present = _by_bar(test, int(steadiest))[1]
    fits = []
    for attended in present.T:
        seen = np.flatnonzero(attended)
        first, stop = (seen[0], seen[-1] + 1) if len(seen) else (0, 0)
        came, missed, run = len(seen) + 1, stop - first - len(seen) + 1, len(attended) - stop
        if not len(seen):  # all of its episodes have expired, or it never had one in this part
            came = missed = 4
        fits.append(betaln(came, missed + run) - betaln(came, missed) - math.log(LEAVING_CHANCE))
    return fits


def _by_bar(test: Test, member: int | None = None) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """The bars with an episode that chance does not explain, and who was at one in each."""
    telling = np.minimum.reduceat(test.attendance["chance"], test.starts) < 0.5
    if member is not None:
        telling &= test.present[:, member]
    bars, places = np.unique(test.anchors["bar"][telling], return_inverse=True)
    present = np.zeros((len(bars), len(test.group.accounts)), bool)
    np.logical_or.at(present, places, test.present[telling])
    return bars, present
