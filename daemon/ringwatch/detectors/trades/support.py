"""How a tracked group stands. Time counts in episodes, so a pause costs a member nothing."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaln

from ringwatch.detectors.analysis import AccountSet, Support
from ringwatch.detectors.trades.scoring import Scorer, powers_of_ten
from ringwatch_algorithms.cotrading import TOGETHER, Group, Test, Tester

LEAVING_CHANCE = 1e-4  # a member leaves when it would so seldom miss that many episodes in a row
DECISIONS_APART = 5  # fewer than these, with no episode in the window, are still a pause


def of(scorer: Scorer, accounts: AccountSet) -> Support:
    if (group := scorer.group_of(accounts)) is None:
        return _without_episodes(scorer, accounts, apart=False)
    tester, names = scorer.tester, scorer.names
    test, market = tester.test(group), tester.market
    if test.evidence < math.log(len(market.times)):  # no more than the stakes brought
        apart = np.all(market.by_account.lengths[list(group.accounts)] >= DECISIONS_APART)
        return _without_episodes(scorer, accounts, bool(apart))
    members = {
        names[code]: powers_of_ten(fit)
        for code, fit in zip(group.accounts, _fits(test), strict=True)
        if not math.isnan(fit)
    }
    staying = tester.changed(group, (a for a in group.accounts if members.get(names[a], 0) >= 0))
    candidates = scorer.search.candidates(staying) if len(staying.accounts) > 1 else {}
    # A tie counts an account's best stretch, so one who has left still has it.
    candidates = {
        code: tie
        for code, tie in candidates.items()
        if code not in group.accounts and _is_current(tester, staying, code)
    }
    whole = tester.changed(group, [*group.accounts, *candidates])
    return Support(
        dict(sorted(members.items())),
        dict(sorted((names[code], powers_of_ten(tie)) for code, tie in candidates.items())),
        {**scorer.sides(whole), **accounts.sides},
        bool(candidates) and all(scorer.from_start(whole, code) for code in candidates),
    )


def _without_episodes(scorer: Scorer, accounts: AccountSet, apart: bool) -> Support:
    """It is no pause if nothing has left the window yet: the episodes were cancelled."""
    ended = accounts.members if apart or scorer.whole_history else ()
    return Support(dict.fromkeys(ended, -1.0), sides=accounts.sides)


def _is_current(tester: Tester, group: Group, account: int) -> bool:
    whole = tester.changed(group, [*group.accounts, account])
    return _fits(tester.test(whole))[whole.accounts.index(account)] > -math.log(LEAVING_CHANCE) / 2


def _fits(test: Test) -> list[float]:
    """By member, how likely its latest run of absences is, given its turnout before that."""
    if not np.any(test.returns(test.way) > 0):
        return [math.nan] * len(test.group.accounts)
    bars, present = _by_bar(test)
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
    wins = test.returns(test.way)
    telling = wins[test.anchors["bar"]] > np.mean(wins, where=wins > 0) / 3
    if member is not None:
        telling &= test.present[:, member]
    bars, places = np.unique(test.anchors["bar"][telling], return_inverse=True)
    present = np.zeros((len(bars), len(test.group.accounts)), bool)
    np.logical_or.at(present, places, test.present[telling])
    return bars, present
