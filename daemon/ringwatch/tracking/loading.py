"""What a run finds only because its accounts have just been loaded, which is not news."""

from collections.abc import Set

from ringwatch.detectors.analysis import Members
from ringwatch.feeds.snapshot import RegularSnapshot, Snapshot
from ringwatch.tracking.coverage import FILING_SEASON
from ringwatch.tracking.detector_state import DetectorState

# A load brings at least this many accounts besides a group's own, so a new ring is not one.
_SMALLEST_LOAD = 20
_GROWTH_AT_START = 0.05
_GROWTH_LATER = 0.25


class Loading:
    def __init__(
        self,
        before: DetectorState,
        time: int,
        snapshot: Snapshot | None,
        left_out: Set[str],
        new_settings: bool,
    ) -> None:
        """`snapshot` is of the detector's first feed. Only regular reports can come as a load."""
        self._time, self._snapshot = time, snapshot
        self._first_run = before.first_run is None or time == before.first_run
        self._starting = False
        self._newcomers: Set[str] = frozenset()
        self._smallest_load: float = _SMALLEST_LOAD
        self.settled, self.compared = before.settled, before.compared
        if not isinstance(snapshot, RegularSnapshot):
            return
        compared = set(snapshot.accounts) - left_out
        # Accounts that only new settings make comparable have not been loaded.
        self._newcomers = frozenset() if new_settings else compared - before.compared
        self.compared = compared | (before.compared & left_out)
        starting = not before.settled and time - (before.first_run or time) <= FILING_SEASON
        growth = _GROWTH_AT_START if starting else _GROWTH_LATER
        self._smallest_load = max(_SMALLEST_LOAD, growth * before.watched)
        # The first load is over when most accounts have reported again, and few new ones came.
        renewed = int((snapshot.updated == time).sum()) - len(self._newcomers)
        if time != before.last_run and 2 * renewed >= before.watched > 0:
            self.settled = before.settled or len(self._newcomers) < self._smallest_load
        self._starting = starting and not self.settled

    def explain(self, members: Members, added: Members) -> str | None:
        """Why loading accounts for a change to this group, which gained `added`."""
        if self._first_run:
            return "the detector's first run found them"
        old = [member for member in members if member not in self._newcomers]
        snapshot = self._snapshot
        if snapshot and self._starting and self._time not in map(snapshot.last_bar, old):
            return "they came with the first load of accounts"
        others = len(self._newcomers) - (len(members) - len(old))
        mostly_new = 2 * sum(account in self._newcomers for account in added) > len(added)
        if mostly_new and others >= self._smallest_load:
            return "they came with a later load of accounts"
        return None
