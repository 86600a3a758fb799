"""From the tracker's sets of named accounts to rows with signs, and back."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ringwatch.detectors.analysis import AccountSet, Pattern
from ringwatch.detectors.returns.panel import Signed, those
from ringwatch.detectors.returns.regression import unit_rows
from ringwatch.detectors.returns.scores import Scores


def signed(scores: Scores, accounts: AccountSet) -> Signed:
    """Those of the accounts that are being compared, on the sides that they are given."""
    rows, sides = scores.rows(accounts.members), accounts.sides
    signs = np.array([-1 if sides.get(each) == "b" else 1 for each in accounts.members], np.float32)
    return those(Signed(rows, signs), rows >= 0)


def possible_sides(scores: Scores, accounts: Signed) -> Iterator[Signed]:
    """The given sides, and those that the leading component of each window shows."""
    seen = {accounts.signs.tobytes()}
    yield accounts
    for window in scores.measured:
        units = unit_rows(accounts.of(scores.values), window)
        left, strengths, _ = np.linalg.svd(units, full_matrices=False)
        fits = left[:, 0] * strengths[0] * np.copysign(1, left[:, 0].sum())
        signs = np.where(fits < -scores.null.tight, -accounts.signs, accounts.signs)
        if signs.tobytes() not in seen:
            seen.add(signs.tobytes())
            yield Signed(accounts.rows, signs)


def side_labels(scores: Scores, accounts: Signed) -> dict[str, str]:
    labels = np.where(accounts.signs > 0, "a", "b").tolist()
    return dict(zip(scores.names(accounts.rows), labels, strict=True))


def with_sides(scores: Scores, accounts: AccountSet, settled: Signed) -> AccountSet:
    """The set with the pattern and sides that were settled for those that are being compared."""
    if not accounts.sides:
        settled = Signed(settled.rows, settled.signs * settled.signs[0])
    sides = dict(accounts.sides) | side_labels(scores, settled)
    if len(set(sides.values())) < 2:
        return replace(accounts, pattern=Pattern.TOGETHER, sides={})
    return replace(accounts, pattern=Pattern.OPPOSITE, sides=dict(sorted(sides.items())))
