"""How closely a market's accounts are tied anyway, once the market itself is taken out."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from ringwatch.detectors.returns.factors import beyond_market
from ringwatch.detectors.returns.regression import unit_rows
from ringwatch.detectors.returns.settings import ReturnsSettings
from ringwatch_algorithms.alc.scores import Rows
from ringwatch_algorithms.alc.search import Floats
from ringwatch_algorithms.compiled import kernel

Mask = NDArray[np.bool_]

FEWEST_ACCOUNTS = 15  # with fewer, the market cannot be told from a ring
COPY = 0.95  # the correlation, over the whole history, of two accounts that count as one
NEARLY = 0.85  # a correlation is measured roughly, so this share of a level is as good as it
_PROBES = 256  # accounts from which a share of the market is estimated
# An unusual tie is this share of the way from the usual one to 1, and so many times as far above
# the usual one as the lower quartile is below it.
_ABOVE_USUAL, _SPREADS = 1 / 3, 2.5
_SPELL, _TIED, _APART = 30, 0.8, 0.3  # bars, and correlations over them
# Rings are rare. What these shares of the accounts do, in so many separate groups, is ordinary.
_MANY_LOOKALIKES, _MANY_COPIES, _FEWEST_GROUPS = 0.03, 0.15, 3


class Ties(NamedTuple):
    untied: Mask  # the accounts from which factors may be estimated
    standing: Floats  # by window, the correlation that stands out from the usual closest tie
    many_copies: bool


def least_tied(rows: Rows) -> Rows:
    """The half of some rows that is least like any other. A ring would bend the market's mean."""
    closest = _ties(rows[:_PROBES]).max(axis=1)
    return rows[np.flatnonzero(closest <= np.median(closest))]


def survey_ties(scores: Rows, windows: list[int], settings: ReturnsSettings) -> Ties:
    """Leave out copies, and accounts with a tie that is unusually close, or is new and close.

    A sector is thus a factor if the market is full of such sectors, and a ring never is.
    """
    bars, tight = scores.shape[1], settings.min_correlation
    whole, oldest = _ties(scores), _ties(scores[:, : bars // 3])
    originals = np.where(whole.max(axis=1) >= COPY, (whole >= COPY).argmax(axis=1), len(whole))
    single = originals > np.arange(len(whole))
    untied, standing = single.copy(), np.zeros(len(windows))
    for index, window in enumerate(windows):
        ties = _ties(scores[:, -window:]) if window < bars else whole
        closest = _closest(ties, oldest, single)
        standing[index] = settings.standing_correlation or _unusual(closest[0, single])
        unusual = standing[index] if ties is whole else np.inf, _unusual(closest[1, single])
        floors = np.maximum(unusual, tight)
        tied = (closest >= floors[:, None]) & single
        for kind, more in enumerate(tied):
            # A large ring's loosest members are closest to its tighter ones.
            follows = (closest[kind] >= NEARLY * floors[kind]) & single & ~more
            room = 2 * more.sum()  # a few tight pairs must not take a whole sector with them
            while more.any() and (room := room - more.sum()) >= 0:
                untied &= ~more
                more = follows & (_closest(ties, oldest, more)[kind] == closest[kind])
                follows &= ~more
    many = len(np.unique(originals[~single])) >= _FEWEST_GROUPS and np.mean(~single) >= _MANY_COPIES
    return Ties(untied, standing, bool(many))


def lookalike_shares(rows: Rows, scores: Rows, market: Rows, free: Mask) -> tuple[float, float]:
    """The shares of accounts that moved with, and against, another for a while. Each is 0 unless
    that is ordinary.

    Strangers who hold the same stock are tied until one sells. Rings and sectors stay tied. Copies
    show it soonest, and count even in tracked groups, which may be just such strangers.
    """
    bars = rows.shape[1]
    long, short = min(_SPELL, bars // 2), min(_SPELL // 2, bars // 4)
    spells = [scores[free, end - long : end] for end in range(bars, long - 1, -long)]
    parts = [slice(end - short, end) for end in range(bars, short - 1, -short)]
    brief = [beyond_market(np.ascontiguousarray(rows[:, p]), market[:, p]) for p in parts]
    # Real industries also draw together now and then, though never as closely as copies.
    share = _passing_share(spells, _TIED, 1)
    share = max(share * (share >= 3 * _MANY_LOOKALIKES), _passing_share(brief, COPY, 1))
    return share, share and max(_passing_share(spells, _TIED, -1), _passing_share(brief, COPY, -1))


def _passing_share(spells: list[Rows], tied: float, sign: int) -> float:
    """Of ties in an earlier spell that are gone in the first, which is the latest."""
    accounts, window = spells[0].shape
    spells = [
        unit_rows(spell, window) * (2 * np.count_nonzero(spell, axis=1) > window)[:, None]
        for spell in map(np.ascontiguousarray, spells)
    ]
    # Chance may give a tenth of the share that counts.
    t = float(stdtrit(window - 2, _MANY_LOOKALIKES / 10 / accounts / len(spells)))
    tight = max(-t / math.sqrt(window - 2 + t * t), tied)
    ended: set[int] = set()
    groups: set[int] = set()  # each by its first account
    for units in spells[1:]:
        first, second = np.divmod(
            np.flatnonzero(sign * units[:_PROBES] @ units.T >= tight), accounts
        )
        ties = sign * np.array([np.vecdot(other[first], other[second]) for other in spells])
        ties[ties == 0] = 1  # a spell in which one was absent does not part them
        loosest = np.sort(ties, axis=0)[: len(spells) // 2].mean(axis=0)
        apart = first[(ties[0] < _APART) & (loosest < _APART / 2)]
        ended.update(apart.tolist())
        groups.update(second[first.searchsorted(apart)].tolist())
    share = len(ended) / min(accounts, _PROBES)
    return share if share >= _MANY_LOOKALIKES and len(groups) >= _FEWEST_GROUPS else 0.0


def _ties(scores: Rows) -> Rows:
    units = unit_rows(np.ascontiguousarray(scores), scores.shape[1])
    ties = units @ units.T.copy()  # numpy is slow to mirror a symmetric product
    np.fill_diagonal(ties, 0)
    return ties


def _unusual(ties: Rows) -> float:
    """Well above the usual, judged by the lower half alone: the upper half may be rings."""
    if 2 * len(ties) < FEWEST_ACCOUNTS:
        return 0.0
    low, usual = np.sort(ties)[[len(ties) // 4, len(ties) // 2]].tolist()
    return float(usual + max(_ABOVE_USUAL * (1 - usual), _SPREADS * (usual - low)))


@kernel()
def _closest(ties: Rows, oldest: Rows, counted: Mask) -> Rows:
    """Each account's closest tie to a `counted` one, and the closest that has at least doubled."""
    result = np.zeros((2, len(ties)), np.float32)
    closest, risen = result[0], result[1]
    for other in range(len(ties)):
        now, then = ties[other], oldest[other]
        for account in range(len(ties) if counted[other] else 0):
            tie, before = abs(now[account]), abs(then[account])
            new = tie if tie > before + before else np.float32(0)
            closest[account] = tie if tie > closest[account] else closest[account]
            risen[account] = new if new > risen[account] else risen[account]
    return result
