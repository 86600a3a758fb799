"""Which accounts a run could see. No data is not the same as no group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ringwatch.feeds.snapshot import LeftOut, Snapshot

_TOO_LITTLE_DATA = (LeftOut.NEW, LeftOut.GAPPY)


class _Account(NamedTuple):
    last_bar: int | None
    silent: bool


@dataclass(frozen=True)
class Presence:
    snapshots: Sequence[Snapshot]  # of the detector's feeds
    left_out: Mapping[str, LeftOut]
    blind: bool = False  # coverage has collapsed, so a miss proves nothing
    recovering: bool = False  # from such a collapse
    inferred: Snapshot | None = None  # trades, which outlast a portfolio that was sold off
    _known: dict[str, _Account] = field(default_factory=dict)

    def last_bar(self, account: str) -> int | None:
        return (self._known.get(account) or self._look_up(account)).last_bar

    def silent(self, account: str) -> bool:
        """Still on the books, but with too little recent data to count for or against a group."""
        return (self._known.get(account) or self._look_up(account)).silent

    def gone(self, account: str) -> bool:
        """Closed, or aged out."""
        return self.last_bar(account) is None and not self.silent(account)

    def _look_up(self, account: str) -> _Account:
        newest, overdue, heard = None, False, False
        for snapshot in self.snapshots:
            bar, silent = snapshot.last_bar(account), snapshot.silent(account, self.recovering)
            overdue |= silent
            if bar is not None:
                newest, heard = bar if newest is None else max(newest, bar), heard or not silent
        silent = (overdue and not heard) or self.left_out.get(account) in _TOO_LITTLE_DATA
        if newest is None and not silent and self.inferred:
            newest = self.inferred.last_bar(account)
        self._known[account] = found = _Account(newest, silent)
        return found
