"""Which cohorts are a sector's funds, and what such funds hold by chance.

A sector's funds each pick for themselves from one pool of stocks, so what two of them share, a
third often lacks. A ring's members all hold one basket, and share nothing else. Two or three
accounts are too few to tell by, so they count as a sector in a market that is seen to have sectors,
unless their stocks belong to other sectors.
"""

import numpy as np
from numpy.typing import NDArray

from ringwatch.detectors.holdings.cohorts import Tally
from ringwatch.detectors.holdings.groups import RowGroups
from ringwatch.detectors.holdings.null import Null, Sectors
from ringwatch.detectors.holdings.significance import find_anchors, score_groups
from ringwatch_algorithms.portfolios.distance import Portfolios, SparseRows

# How often a third member of a ring may lack what two share. In a sector of 12 it is twice that.
_RING_GAPS = 0.1
# The gaps, more or fewer than a ring's, with which a cohort settles the matter by itself.
_CLEAR_GAPS = 3.0
# The score from which a cohort says something about the market. Chance seldom gives one so high.
_BEYOND_CHANCE = -2.0
# A pair that shares less of its positions than this is a sign that the market has sectors.
_LOOSE_PAIR = 0.75
# Where two funds of a sector share less than this, each one's own taste in sectors explains it.
_NARROW = 0.4


def given_sectors(portfolios: Portfolios) -> NDArray[np.int64] | None:
    """Each position's sector, or -1 if unknown. None if most holdings have none."""
    held, sector_of = portfolios.positions.indices, portfolios.sector_of.astype(np.int64)
    known = np.bincount(sector_of)[sector_of] > 1
    return np.where(known, sector_of, -1) if 2 * known[held].sum() > len(held) else None


def find_sectors(null: Null, cohorts: RowGroups, given: NDArray[np.int64] | None = None) -> Sectors:
    """`null` counts every account, and knows of no sectors."""
    tally = Tally.of(null, cohorts)
    gaps, overlap = _excess_gaps(tally), tally.sum(tally.members * tally.others)
    overlap = overlap / tally.sum(tally.members)
    beyond_chance = score_groups(null, cohorts, find_anchors(null, cohorts)).group > _BEYOND_CHANCE
    signs = beyond_chance & np.where(cohorts.sizes > 2, gaps > 0, overlap < _LOOSE_PAIR)
    is_sector = gaps > np.where(signs.sum() > signs, -_CLEAR_GAPS, _CLEAR_GAPS)

    own = tally.favoured & (tally.members > 1)
    rivals = _rivals(tally, own & (is_sector & beyond_chance)[tally.cohort], gaps)
    # One rival may come of two funds making the same stray pick, so it takes two to settle it.
    is_sector &= gaps - rivals * _CLEAR_GAPS / 2 > -_CLEAR_GAPS

    narrow = is_sector & (overlap > _NARROW)
    # A named sector whose funds clearly act like one leaves no doubt. Any other may be a ring.
    in_doubt = narrow & ((given is None) | (gaps <= _CLEAR_GAPS))
    return Sectors(
        cohorts.keep(in_doubt[cohorts.labels]).label_rows(null.kinds),
        tally.owners(own & is_sector[tally.cohort], cohorts.sizes) if given is None else given,
        *_chances(null, tally, cohorts.keep(narrow[cohorts.labels])),
    )


def _excess_gaps(tally: Tally) -> NDArray[np.float64]:
    """Of the holdings that a second member shares beyond chance, how many a third lacks.

    What a ring may lack is taken off, so a ring comes out below 0. A pair has no third, and gets 0.
    """
    shared = ((tally.members > 1) & (tally.size > 2)) * (tally.others - tally.usual)
    lacking = (tally.size - tally.members) / np.maximum(tally.size - 2, 1)
    return tally.sum(tally.members * shared * (lacking - _RING_GAPS))


def _rivals(
    tally: Tally, claims: NDArray[np.bool_], gaps: NDArray[np.float64]
) -> NDArray[np.int64]:
    """For each cohort, how many others have a better claim to some position that it claims.

    A stock is in one sector, so a basket whose stocks go to several is no sector.
    """
    contested = claims & (np.bincount(tally.position, claims)[tally.position] > 1)
    owner = tally.owners(claims, gaps - tally.sum(contested))[tally.position]
    lost = claims & (owner != tally.cohort)
    losers, _ = np.unique([tally.cohort[lost], owner[lost]], axis=1)
    return np.bincount(losers, minlength=len(gaps))


def _chances(
    null: Null, tally: Tally, funds: RowGroups
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """The entries of these funds, and the share of each one's fellows that hold the same."""
    spans, entries = SparseRows(null.indptr, null.indices, null.entry_odds, tally.width).entries(
        funds.rows
    )
    cells = tally.cohort * tally.width + tally.position
    wanted = funds.labels.repeat(np.diff(spans)) * tally.width + null.indices[entries]
    order = cells.argsort()
    places = order[cells[order].searchsorted(wanted)]
    # Half a fund more, so that nothing is certain.
    return entries, (tally.members[places] - 1) / (tally.size[places] - 0.5)
