"""Which accounts a run could see. No data is not the same as no group."""

from collections.abc import Mapping
from dataclasses import dataclass

from ringwatch.feeds.holdings.snapshot import HoldingsSnapshot
from ringwatch.feeds.returns.snapshot import ReturnsSnapshot
from ringwatch.feeds.snapshot import LeftOut, place_of

_SILENT_AFTER_BARS = 5
_TOO_LITTLE_DATA = (LeftOut.NEW, LeftOut.GAPPY)


@dataclass(frozen=True)
class Attendance:
    snapshot: ReturnsSnapshot | HoldingsSnapshot
    left_out: Mapping[str, LeftOut]
    recovering: bool = False  # from a collapse in coverage

    def updated(self, account: str) -> int | None:
        """The bar of the account's newest data, or None if it is closed or has aged out."""
        place = place_of(self.snapshot, account)
        return int(self.snapshot.updated[place]) if place >= 0 else None

    def silent(self, account: str) -> bool:
        """Still on the books, but with too little recent data to count for or against a group."""
        if self.left_out.get(account) in _TOO_LITTLE_DATA:
            return True
        if isinstance(self.snapshot, HoldingsSnapshot):
            stale = self.left_out.get(account) is LeftOut.STALE
            return stale and (self.recovering or account in self.snapshot.overdue)
        updated = self.updated(account)
        return updated is not None and updated < int(self.snapshot.bars[-_SILENT_AFTER_BARS:][0])

    def gone(self, account: str) -> bool:
        return self.updated(account) is None and not self.silent(account)

    def reporting(self) -> int:
        """How many accounts the feed is accounting for."""
        if isinstance(self.snapshot, ReturnsSnapshot):
            return int((self.snapshot.updated == self.snapshot.time).sum())
        closed = sum(reason is LeftOut.CLOSED for reason in self.snapshot.left_out.values())
        return len(self.snapshot.accounts) + closed

    def watched(self) -> set[str]:
        return set(self.snapshot.accounts).difference(self.left_out)
