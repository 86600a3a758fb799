"""The test that a set of accounts must pass to form a group, once the search is paid for."""

import math
from functools import cached_property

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
    shared_volatility,
    sign_evidence,
)
from ringwatch.detectors.returns.lookalikes import Rarity, came_together, rarity
from ringwatch.detectors.returns.members import originals
from ringwatch.detectors.returns.onset import Onset, onset
from ringwatch.detectors.returns.panel import Signed
from ringwatch.detectors.returns.passing_ties import too_little_seen
from ringwatch.detectors.returns.refit import confirmation
from ringwatch.detectors.returns.scores import Scores

LOOKS = 3.0  # overlapping windows count as this many separate chances for one given tie
# How many accounts may share the sizes of one account's moves, and how many if they did before.
VOLATILITY_PEERS, _FAMILIAR_PEERS = 2, 30
_WINDOWS_CHARGED = 2
_FAINT_FACTOR = 3.0  # over the number of accounts, the correlation that it may give


def sides_charge(accounts: Signed) -> float:
    """Half of the budget is for groups on one side, and half for all other ways to take sides."""
    return math.log(2 ** len(accounts.rows) - 2 if accounts.has_sides else 2)


class Trial:
    """Two or more accounts as a possible group, in their most telling window."""

    def __init__(self, scores: Scores, accounts: Signed, must_be_tight: bool = True) -> None:
        self.scores, self.accounts = scores, accounts
        values = accounts.of(scores.values)
        # Copies tell the same thing, unless there is nothing else to tell.
        distinct = originals(values) == np.arange(len(values))
        self.tested = accounts.only(distinct) if 1 < distinct.sum() < len(values) else accounts
        self.values = values if self.tested is accounts else values[distinct]
        self.size, null = len(self.values), scores.null
        worth = scores.panel.worth[self.tested.rows].min()
        self.profile = group_profile(self.values, everyone(self.values), worth, null)
        self.step, self.evidence, self.is_tight = best_window(
            self.profile,
            float(self.size),
            null.tight * must_be_tight,
            null.standing * must_be_tight,
        )
        self.window = int(null.windows[self.step])
        self.correlation = float(self.profile[CORRELATION, self.step])

    @cached_property
    def surprise(self) -> float:
        """The evidence that is left once every group of every size has been paid for."""
        accounts, size = self.scores.accounts, self.size
        groups = log_choices(accounts, size)
        strangers = shared_volatility(self.values, self.window) < 3  # standard errors
        peers = VOLATILITY_PEERS if strangers else _FAMILIAR_PEERS
        among_peers = min(groups, math.log(accounts) + (size - 1) * math.log(peers))
        signs = sign_evidence(self.values, self.window, self.correlation)
        # A factor too faint to estimate still ties the few accounts that load on it most.
        faint = _FAINT_FACTOR / accounts if len(self.scores.model.loadings) else 0.0
        freedom = self.profile[FREEDOM, self.step]
        beyond_faint = evidence(float(size), self.correlation, freedom, faint)
        # Each run counts as a fresh chance, though runs overlap. That pays for most of the windows.
        least = min(self.evidence - groups, beyond_faint - groups, signs - among_peers)
        return least - math.log(_WINDOWS_CHARGED * size * (size - 1)) - sides_charge(self.tested)

    def is_beyond_chance(self, needed: float) -> bool:
        """The conditions that a part of the set is unlikely to meet if the whole does not."""
        strong = self.is_tight and self.surprise >= needed
        return strong and self._rarity.to_store >= min(needed, 0)

    def margin(self, needed: float) -> float:
        """By how many nats the set passes. Below zero, the first condition that it fails."""
        margin, tight = self.surprise - needed, self.scores.null.tight
        if margin < 0:
            return margin
        if not self.is_beyond_chance(needed):
            return -1.0
        if doubt(self.profile, float(self.size), tight, tight)[0] > PLAUSIBLE:
            return -1.0
        # A fit across a change of exposures would suit neither the old ones nor the new.
        window = min(self.window, self.scores.bars - self.onset.bar)
        confirmed = refitted_evidence(self.scores, self.tested, window, self.correlation)
        return margin if confirmed >= needed + self.size else -1.0

    def ordinary_because(self, needed: float) -> str | None:
        if self._rarity.to_send < needed:
            return "such ties come and go in this market, as they do among holders of one stock"
        if self.scores.model.copies_are_common and self.onset.from_start:
            return "many accounts in this market have always had a copy, as holders of one stock do"
        is_market = len(self.scores.model.loadings) > 0
        unknown = is_market and too_little_seen(self.scores.accounts, self.scores.bars)
        if unknown and self._came_singly():
            return "the market is too small or too young to show that such ties are rare in it"
        return None

    def _came_singly(self) -> bool:
        """Whether one account's move into a stock that the others held would give the same."""
        if self.accounts.has_sides or self.onset.from_start:
            return False
        return self.size == 2 or came_together(self.values, self.window, self.onset) < 2

    @cached_property
    def _rarity(self) -> Rarity:
        return rarity(self.scores, self.tested, self.window, self.onset)

    @cached_property
    def onset(self) -> Onset:
        null = self.scores.null
        return onset(self.values, null.standing[-1], null.tight)


def refitted_evidence(scores: Scores, accounts: Signed, window: int, seen: float) -> float:
    """What a model that is fitted without these accounts, in this window, leaves of their tie."""
    returns, factors = accounts.of(scores.returns), scores.factors_without(accounts.rows)
    return confirmation(returns, factors, window, seen, min(seen, scores.null.tight))
