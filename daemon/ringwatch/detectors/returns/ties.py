"""How closely a market's accounts are tied anyway, once the market itself is taken out."""

from typing import NamedTuple

import numpy as np

from ringwatch.detectors.returns.panel import COPY, FEWEST_GROUPS, NEARLY, Mask
from ringwatch.detectors.returns.partners import Partners, find_partners
from ringwatch.detectors.returns.regression import dot, unit_rows
from ringwatch.detectors.returns.series import Indices
from ringwatch.detectors.returns.settings import ReturnsSettings
from ringwatch_algorithms.alc.scores import Rows
from ringwatch_algorithms.alc.search import Floats
from ringwatch_algorithms.compiled import kernel
from ringwatch_algorithms.pool import ThreadPool

FEWEST_ACCOUNTS = 15  # with fewer, the market cannot be told from a ring
_MARKET_SAMPLE = 256
# An unusual tie is this share of the way from the usual one to 1, and so many times as far above
# the usual one as the lower quartile is below it.
_ABOVE_USUAL, _SPREADS = 1 / 3, 2.5
_MANY_COPIES = 0.15  # the share of the accounts from which copies are ordinary


class Ties(NamedTuple):
    untied: Mask  # the accounts from which factors may be estimated
    standing: Floats  # by window, the correlation that stands out from the usual closest tie
    many_copies: bool


def least_tied(rows: Rows) -> Rows:
    """The half of some rows that is least like any other. A ring would bend the market's mean."""
    units = unit_rows(rows[:_MARKET_SAMPLE], rows.shape[1])
    ties = units @ units.T
    np.fill_diagonal(ties, 0)
    closest = ties.max(axis=1)
    return rows[np.flatnonzero(closest <= np.median(closest))]


def survey_ties(scores: Rows, windows: list[int], settings: ReturnsSettings) -> Ties:
    """Leave out copies, and accounts with a tie that is unusually close, or is new and close.

    A sector is thus a factor if the market is full of such sectors, and a ring never is.
    """
    bars, pool = scores.shape[1], ThreadPool(1)
    originals, single = np.arange(len(scores)), np.arange(len(scores))
    while True:  # an account may have more copies than partners
        whole = unit_rows(scores[single], bars)
        partners = find_partners(whole, bars, pool)
        firsts = _first_copies(whole, partners)
        originals[single] = single[firsts]
        if (is_first := firsts == np.arange(len(single))).all():
            break
        single = single[is_first]
    scores = scores[single]
    oldest = unit_rows(np.ascontiguousarray(scores[:, : bars // 3]), bars // 3)
    untied, standing = np.zeros(len(originals), bool), np.zeros(len(windows))
    untied[single] = True
    for index, window in enumerate(windows):
        units = unit_rows(scores, window) if window < bars else whole
        near = find_partners(units, window, pool) if window < bars else partners
        closest, to_whom = _closest(units, oldest, near)
        standing[index] = settings.standing_correlation or _unusual(closest[0])
        new = _set_apart(closest[1], to_whom[1], None, settings.min_correlation)
        untied[single[new]] = False
        if units is whole:
            old = _set_apart(closest[0], to_whom[0], standing[index], settings.min_correlation)
            untied[single[old]] = False
    copied = np.delete(originals, single)
    many = len(np.intersect1d(copied, single)) >= FEWEST_GROUPS
    return Ties(untied, standing, many and len(copied) >= _MANY_COPIES * len(originals))


def _set_apart(closest: Rows, to_whom: Indices, unusual: float | None, tight: float) -> Mask:
    """Those whose tie is unusual, and a large ring's looser members, who are closest to them."""
    if unusual is None:  # a large ring raises what is usual, so its tightest members go first
        unusual = _unusual(closest[closest > 0])
        unusual = _unusual(closest[(closest > 0) & (closest < unusual)])
    floor = max(unusual, tight)
    apart = more = closest >= floor
    room = more.sum()  # a few tight pairs must not take a whole sector with them
    while (more := (closest >= NEARLY * floor) & ~apart & more[to_whom]).any():
        if (room := room - more.sum()) < 0:
            break
        apart = apart | more
    return apart


def _unusual(ties: Rows) -> float:
    """Well above the usual, judged by the lower half alone: the upper half may be rings."""
    if 2 * len(ties) < FEWEST_ACCOUNTS:
        return 0.0
    low, usual = np.sort(ties)[[len(ties) // 4, len(ties) // 2]].tolist()
    return float(usual + max(_ABOVE_USUAL * (1 - usual), _SPREADS * (usual - low)))


@kernel()
def _first_copies(units: Rows, partners: Partners) -> Indices:
    """For each account, the first of itself and those of its partners that are copies of it."""
    firsts = np.empty(len(units), np.int64)
    for account in range(len(units)):
        firsts[account] = account
        for other in partners[account]:
            if 0 <= other < firsts[account] and dot(units[account], units[other]) >= COPY:
                firsts[account] = other
    return firsts


@kernel()
def _closest(units: Rows, oldest: Rows, partners: Partners) -> tuple[Rows, Indices]:
    """Each account's closest tie, the closest that has at least doubled, and who they are to."""
    ties, others = np.zeros((2, len(units)), np.float32), np.zeros((2, len(units)), np.int64)
    for account in range(len(units)):
        for other in partners[account]:
            if other < 0 or ties[1, account]:
                break
            tie = abs(dot(units[account], units[other]))
            if not ties[0, account]:
                ties[0, account], others[0, account] = tie, other
            if tie > 2 * abs(dot(oldest[account], oldest[other])):
                ties[1, account], others[1, account] = tie, other
    return ties, others
