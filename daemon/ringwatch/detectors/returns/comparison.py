"""The test of a set that was named in advance, so that no search is charged for."""

import math

import numpy as np

from ringwatch.detectors.returns.correlation import (
    CORRELATION,
    FREEDOM,
    everyone,
    evidence,
    group_profile,
    sign_evidence,
)
from ringwatch.detectors.returns.panel import Signed
from ringwatch.detectors.returns.regression import unit_rows
from ringwatch.detectors.returns.scores import Scores
from ringwatch.detectors.returns.significance import LOOKS, refitted_evidence, sides_charge

_MARKET_SAMPLE = 1024


def named_surprise(scores: Scores, accounts: Signed) -> float:
    """The evidence, in the best window, by the weakest of the tests that a group must pass."""
    values, size = accounts.of(scores.values), len(accounts.rows)
    profile = group_profile(
        values, everyone(values), scores.panel.worth[accounts.rows].min(), scores.null
    )
    best = 0.0
    for step, window in enumerate(scores.null.windows.tolist()):
        mean, freedom = profile[CORRELATION, step], profile[FREEDOM, step]
        found = evidence(float(size), mean, freedom, 0.0)
        if found > best:
            found = min(found, sign_evidence(values, window, mean) + math.log(LOOKS))
        if found > best:
            found = min(found, refitted_evidence(scores, accounts, window, mean))
        if found > best:
            best = max(best, min(found, _rarity(scores, accounts, window, mean)))
    return best - 2 * math.log(LOOKS) - sides_charge(accounts)


def _rarity(scores: Scores, accounts: Signed, window: int, correlation: float) -> float:
    """The evidence from how often two of the market's other accounts are as closely tied."""
    rows = np.random.default_rng(0).permutation(scores.accounts)[:_MARKET_SAMPLE]
    units = unit_rows(scores.values[np.setdiff1d(rows, accounts.rows)], window)
    # The rest of their own ring would otherwise make the tie look ordinary.
    own = unit_rows(scores.values[accounts.rows], window)
    units = units[np.abs(units @ own.T).mean(axis=1) < scores.null.tight]
    ties = np.triu(units @ units.T, 1)
    close = np.count_nonzero(
        (np.abs(ties) if accounts.has_sides else ties) >= max(correlation, 1e-6)
    )
    pairs = len(units) * (len(units) - 1) / 2
    return (len(accounts.rows) - 1) * math.log(pairs / close) if close else math.inf
