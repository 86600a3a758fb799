"""Which accounts a run could see. No data is not the same as no group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ringwatch.feeds.snapshot import LeftOut, Snapshot

_TOO_LITTLE_DATA = (LeftOut.NEW, LeftOut.GAPPY)


@dataclass(frozen=True)
class Presence:
    snapshots: Sequence[Snapshot]  # of the detector's feeds
    left_out: Mapping[str, LeftOut]
    blind: bool = False  # coverage has collapsed, so a miss proves nothing
    recovering: bool = False  # from such a collapse

    def last_bar(self, account: str) -> int | None:
        bars = (snapshot.last_bar(account) for snapshot in self.snapshots)
        return max((bar for bar in bars if bar is not None), default=None)

    def silent(self, account: str) -> bool:
        """Still on the books, but with too little recent data to count for or against a group."""
        if self.left_out.get(account) in _TOO_LITTLE_DATA:
            return True
        silent = [snapshot.silent(account, self.recovering) for snapshot in self.snapshots]
        others = (s for s, quiet in zip(self.snapshots, silent, strict=True) if not quiet)
        return any(silent) and all(snapshot.last_bar(account) is None for snapshot in others)

    def gone(self, account: str) -> bool:
        """Closed, or aged out."""
        return self.last_bar(account) is None and not self.silent(account)
