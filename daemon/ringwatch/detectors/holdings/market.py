"""A snapshot in the form in which its portfolios are compared."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain, pairwise

import numpy as np
from numpy.typing import NDArray

from ringwatch.detectors.analysis import Members
from ringwatch.detectors.holdings.groups import RowGroups
from ringwatch.detectors.holdings.null import Null, fit_null
from ringwatch.detectors.holdings.settings import HoldingsSettings
from ringwatch.detectors.holdings.significance import Scores, find_anchors, score_groups
from ringwatch.detectors.holdings.specialists import Specialists
from ringwatch.detectors.holdings.themes import given_sectors, infer_themes
from ringwatch.feeds.holdings.snapshot import HoldingsSnapshot
from ringwatch.feeds.snapshot import LeftOut, place_of
from ringwatch.reference import Instrument, Reference
from ringwatch_algorithms.duplicates import Distinct, distinct_rows
from ringwatch_algorithms.portfolios.distance import SparseRows, prepare

UNLISTED = Instrument()


class HoldingsMarket:
    """A position is an instrument and a side. A row is an account that is being compared.

    Share classes of one fund have one row between them, unless they list different positions.
    """

    def __init__(
        self, snapshot: HoldingsSnapshot, reference: Reference, settings: HoldingsSettings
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
        self._sectors = given_sectors(self.portfolios)

    @cached_property
    def _themes(self) -> NDArray[np.integer]:
        if self._sectors is not None:
            return self._sectors
        return infer_themes(self.portfolios.positions, self.lists.first, self.snapshot.instruments)

    @cached_property
    def null(self) -> Null:
        """Accounts that hold the same list of positions count once."""
        return fit_null(self.portfolios.positions, self._themes, self.lists)

    @cached_property
    def _literal_null(self) -> Null:
        """Every account counts, as it must where portfolios are so narrow that they repeat."""
        if self.null.kinds == self.size:
            return self.null
        return fit_null(
            self.portfolios.positions, self._themes, Distinct(*[np.arange(self.size)] * 2)
        )

    @cached_property
    def _specialists(self) -> Specialists:
        return Specialists(self.null, self.portfolios, self.lists.first, self.settings.cutoff)

    def scores(self, groups: RowGroups, anchors: NDArray[np.int64] | None = None) -> Scores:
        """Scores under whichever null is least surprised."""
        anchors = find_anchors(self.null, groups) if anchors is None else anchors
        scores = score_groups(self.null, groups, anchors)
        if self.null.kinds < self.size:
            literal = score_groups(self._literal_null, groups, anchors)
            scores = Scores(*map(np.minimum, scores, literal))
        return scores

    def group_scores(self, groups: RowGroups, search: bool = True) -> NDArray[np.float64]:
        """The final word on each group, with or without the cost of searching for it."""
        if not len(groups.rows):
            return np.full(groups.total, -np.inf)
        anchors = find_anchors(self.null, groups)
        scores = self.scores(groups, anchors)
        explained = (
            self._specialists.discounts(groups, anchors, self._literal_null)
            if self._sectors is None
            else 0
        )
        return (scores.group if search else scores.overlap) - explained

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
    funds, first = np.arange(len(accounts)), dict[str, int]()
    for place, account in enumerate(accounts if reference.accounts else ()):
        listed = reference.accounts.get(account)
        funds[place] = first.setdefault((listed and listed.portfolio) or account, place)
    return funds
