"""A snapshot in the form in which its portfolios are compared."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ringwatch.detectors.detection import Members
from ringwatch.detectors.holdings.groups import Groups
from ringwatch.detectors.holdings.null import Null, fit_null
from ringwatch.detectors.holdings.settings import HoldingsSettings
from ringwatch.detectors.holdings.significance import score_groups
from ringwatch.detectors.holdings.themes import themes
from ringwatch.feeds.holdings.snapshot import HoldingsSnapshot
from ringwatch.feeds.snapshot import LeftOut, place_of
from ringwatch.reference import Instrument, Reference
from ringwatch_algorithms.portfolios.distance import Portfolios, Rows, prepare
from ringwatch_algorithms.portfolios.duplicates import Distinct, distinct_rows

UNLISTED = Instrument()


@dataclass(frozen=True)
class Market:
    """A row is an account that is being compared. A position is an instrument and a side."""

    snapshot: HoldingsSnapshot
    reference: Reference
    source: NDArray[np.int64]  # each row's place in the snapshot
    sent: Rows  # weights as sent; instrument i is column 2i when long and 2i + 1 when short
    portfolios: Portfolios

    @classmethod
    def of(
        cls, snapshot: HoldingsSnapshot, reference: Reference, settings: HoldingsSettings
    ) -> "Market":
        columns = (2 * snapshot.indices + (snapshot.weights < 0)).astype(np.int32, copy=False)
        sent = Rows(snapshot.indptr, columns, snapshot.weights, 2 * len(snapshot.instruments))
        source = np.flatnonzero(np.diff(snapshot.indptr) >= settings.min_positions)
        if len(source) < sent.height:
            sent = sent.take(source)
        codes = {"": -1}
        names = (reference.instruments.get(i, UNLISTED).sector for i in snapshot.instruments)
        sectors = np.array([codes.setdefault(name, len(codes)) for name in names], int).repeat(2)
        portfolios = prepare(sent.matrix(), sectors, settings.alpha, settings.beta)
        return cls(snapshot, reference, source, sent, portfolios)

    @property
    def size(self) -> int:
        return len(self.source)

    @cached_property
    def lists(self) -> Distinct:
        return distinct_rows(self.portfolios.positions, compare_weights=False)

    @cached_property
    def _themes(self) -> NDArray[np.integer]:
        return themes(self.portfolios, self.lists.first, self.snapshot.instruments)

    @cached_property
    def null(self) -> Null:
        """Accounts that hold the same list of positions count once."""
        return fit_null(self.portfolios.positions, self._themes, self.lists)

    @cached_property
    def _literal_null(self) -> Null:
        """Every account counts, as it must where portfolios are so narrow that they repeat."""
        if self.null.kinds == self.size:
            return self.null
        rows = np.arange(self.size)
        return fit_null(self.portfolios.positions, self._themes, Distinct(rows, rows))

    def scores(self, groups: Groups) -> NDArray[np.float64]:
        """Each group's score, search included, under the null that is less surprised by it."""
        first, second = (score_groups(n, *groups).group for n in (self.null, self._literal_null))
        return np.minimum(first, second)

    def left_out(self) -> dict[str, LeftOut]:
        thin = np.ones(len(self.snapshot.accounts), bool)
        thin[self.source] = False
        names = (self.snapshot.accounts[place] for place in np.flatnonzero(thin).tolist())
        return {**self.snapshot.left_out, **dict.fromkeys(names, LeftOut.THIN)}

    def names(self, rows: NDArray[np.integer]) -> Members:
        return tuple(map(self.snapshot.accounts.__getitem__, self.source[rows].tolist()))

    def rows(self, names: Iterable[str]) -> NDArray[np.int64]:
        """The row of each account, or -1 for one that is not being compared."""
        found = [place_of(self.snapshot, name) for name in names]
        return self._row_of[np.array(found, np.int64)]

    @cached_property
    def _row_of(self) -> NDArray[np.int64]:
        rows = np.full(len(self.snapshot.accounts) + 1, -1)
        rows[self.source] = np.arange(self.size)
        return rows
