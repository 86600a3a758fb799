"""A snapshot in the form in which its portfolios are compared."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain, count, pairwise

import numpy as np
from numpy.typing import NDArray

from ringwatch.detectors.analysis import Members
from ringwatch.detectors.holdings.cohorts import linked_cohorts, main_sectors
from ringwatch.detectors.holdings.groups import RowGroups
from ringwatch.detectors.holdings.links import find_links
from ringwatch.detectors.holdings.null import Null, Sectors, fit_null, with_sectors
from ringwatch.detectors.holdings.sectors import find_sectors, given_sectors
from ringwatch.detectors.holdings.settings import HoldingsSettings
from ringwatch.detectors.holdings.significance import Scores, find_anchors, score_groups
from ringwatch.feeds.holdings.snapshot import HoldingsSnapshot
from ringwatch.feeds.snapshot import LeftOut, place_of
from ringwatch.reference import Instrument, Reference
from ringwatch_algorithms.duplicates import Distinct, distinct_rows
from ringwatch_algorithms.pool import Pool
from ringwatch_algorithms.portfolios.distance import SparseRows, prepare

UNLISTED = Instrument()
# Wide enough to link two top-ten lists that share four stocks at unlike weights.
_COHORT_CUTOFF = 0.35


class HoldingsMarket:
    """A position is an instrument and a side. A row is an account that is being compared.

    Share classes of one fund have one row between them, unless they list different positions.
    """

    def __init__(
        self,
        snapshot: HoldingsSnapshot,
        reference: Reference,
        settings: HoldingsSettings,
        pool: Pool,
    ) -> None:
        self.snapshot, self.reference, self.settings = snapshot, reference, settings
        # Weights as sent, by account. Instrument i is column 2i when long and 2i + 1 when short.
        columns = (2 * snapshot.indices + (snapshot.weights < 0)).astype(np.int32, copy=False)
        width = 2 * len(snapshot.instruments)
        self.sent = SparseRows(snapshot.indptr, columns, snapshot.weights, width)

        compared = np.flatnonzero(np.diff(snapshot.indptr) >= settings.min_positions)
        funds = _funds(snapshot.accounts, reference)[compared]
        lists = distinct_rows(self.sent, compare_weights=False).kind[compared]
        rows = Distinct.of(funds * len(snapshot.accounts) + lists)
        self.size = len(rows.first)
        self.source = compared[rows.first]  # each row's first account, as a place in the snapshot
        self.fund = Distinct.of(funds[rows.first]).kind  # by row
        self.lists = Distinct.of(lists[rows.first])  # rows with the same positions
        self._row_of = np.full(len(snapshot.accounts) + 1, -1)
        self._row_of[compared] = rows.kind

        codes = {"": -1}
        names = (reference.instruments.get(i, UNLISTED).sector for i in snapshot.instruments)
        sectors = np.array([codes.setdefault(name, len(codes)) for name in names], int).repeat(2)
        held = self.sent.take(self.source) if self.size < self.sent.height else self.sent
        self.portfolios = prepare(held.matrix(), sectors, settings.alpha, settings.beta)
        self._given = given_sectors(self.portfolios)
        self._pool = pool

    @cached_property
    def _plain_nulls(self) -> list[Null]:
        """Without sectors. Accounts with one list of positions count once, and then in full.

        They must count in full where portfolios are so narrow that they repeat.
        """
        countings = [self.lists]
        if len(self.lists.first) < self.size:
            countings.append(Distinct(*[np.arange(self.size)] * 2))
        return [fit_null(self.portfolios.positions, counted) for counted in countings]

    @cached_property
    def sectors(self) -> Sectors:
        once, in_full = self._plain_nulls[0], self._plain_nulls[-1]
        if self._given is not None:
            cohorts = RowGroups.of_clusters(main_sectors(in_full, self._given))
            return find_sectors(in_full, cohorts, self._given)
        links = find_links(once, self.portfolios, self.lists.first, _COHORT_CUTOFF, self._pool)
        return find_sectors(in_full, linked_cohorts(in_full, links, self.lists.kind))

    @cached_property
    def _nulls(self) -> list[Null]:
        return [with_sectors(null, self.sectors) for null in self._plain_nulls]

    @property
    def null(self) -> Null:
        """Accounts that hold the same list of positions count once."""
        return self._nulls[0]

    def scores(
        self, groups: RowGroups, anchors: NDArray[np.int64] | None = None, *, plain: bool = False
    ) -> Scores:
        """Scores under whichever null is least surprised. `plain` ignores sectors."""
        anchors = find_anchors(self.null, groups) if anchors is None else anchors
        nulls = self._plain_nulls if plain else self._nulls
        each = [score_groups(null, groups, anchors) for null in nulls]
        return Scores(*map(np.minimum, each[0], each[-1]))

    def in_one_sector(self, groups: RowGroups) -> NDArray[np.bool_]:
        """Whether each group's members are all funds of one sector that may be a ring."""
        sectors = self.sectors.in_doubt[groups.rows]
        same = (sectors >= 0) & (sectors == sectors[groups.indptr[groups.labels]])
        return np.bincount(groups.labels, same, groups.total) >= np.maximum(groups.sizes, 2)

    def one_per_fund(self, groups: RowGroups) -> RowGroups:
        return groups.keep(groups.first_of_each(self.fund))

    def same_fund(self, groups: RowGroups, others: RowGroups) -> NDArray[np.bool_]:
        """Whether each member, or a share class of it, is in the same group of `others`."""
        ours, theirs = (part.labels * self.size + self.fund[part.rows] for part in (groups, others))
        return np.isin(ours, theirs)

    def left_out(self) -> dict[str, LeftOut]:
        thin = np.flatnonzero(self._row_of[:-1] < 0).tolist()
        names = map(self.snapshot.accounts.__getitem__, thin)
        return {**self.snapshot.left_out, **dict.fromkeys(names, LeftOut.THIN)}

    def rows(self, names: Sequence[str]) -> NDArray[np.int64]:
        """The row of each account, or -1 for one that is not being compared."""
        return self._row_of[np.array([place_of(self.snapshot, name) for name in names], np.int64)]

    def groups(self, sets: Sequence[Members]) -> RowGroups:
        """The rows of those members that are being compared, in the members' order."""
        rows = self.rows(list(chain.from_iterable(sets)))
        labels = np.arange(len(sets)).repeat([len(members) for members in sets])
        return RowGroups(rows, labels, len(sets)).keep(rows >= 0)

    def name(self, row: int) -> str:
        return self.snapshot.accounts[int(self.source[row])]

    def members(self, groups: RowGroups) -> list[Members]:
        """Each group's accounts, with every share class."""
        indptr, entries = self._accounts.entries(groups.rows)
        places = self._accounts.indices[entries].tolist()
        names = [self.snapshot.accounts[place] for place in places]
        spans = pairwise(indptr[groups.indptr].tolist())
        return [tuple(sorted(names[start:stop])) for start, stop in spans]

    @cached_property
    def _accounts(self) -> SparseRows:
        """For each row, the places of its accounts."""
        places = np.flatnonzero(self._row_of >= 0)
        order = places[self._row_of[places].argsort(kind="stable")]
        indptr = self._row_of[order].searchsorted(np.arange(self.size + 1))
        return SparseRows(indptr, order.astype(np.int32), np.ones(len(order)), len(self._row_of))


def _funds(accounts: Sequence[str], reference: Reference) -> NDArray[np.int64]:
    """For each account, the place of the first that has the same `portfolio`, or else id."""
    if not reference.accounts:
        return np.arange(len(accounts))
    listed = zip(accounts, map(reference.accounts.get, accounts), strict=True)
    funds = [(known and known.portfolio) or account for account, known in listed]
    return np.fromiter(map(dict[str, int]().setdefault, funds, count()), np.int64, len(funds))
