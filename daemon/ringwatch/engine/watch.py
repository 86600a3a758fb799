"""One feed's detector: when it runs, and what a run changes."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from ringwatch.bars import Bars
from ringwatch.detectors.detection import Context, Detector
from ringwatch.feeds.holdings.book import HoldingsBook
from ringwatch.feeds.holdings.snapshot import HoldingsSnapshot
from ringwatch.feeds.returns.snapshot import ReturnsSnapshot
from ringwatch.feeds.returns.window import ReturnsWindow
from ringwatch.feeds.snapshot import LeftOut
from ringwatch.feeds.steps import Feed
from ringwatch.reference import Reference
from ringwatch.schedule import Schedule
from ringwatch.settings.detector import DetectorSettings
from ringwatch.tracking.alerts import Alert, AlertWriter
from ringwatch.tracking.attendance import Attendance
from ringwatch.tracking.casebook import Casebook
from ringwatch.tracking.coverage import assess
from ringwatch.tracking.groups import content_id
from ringwatch.tracking.holdback import Holdback, KnownSet
from ringwatch.tracking.matching import GroupIndex
from ringwatch.tracking.tracker import Sighting, live_groups, track

# A change to one of these alters no finding, so it must not hide a run's alerts by re-baselining.
_LEAVE_FINDINGS_ALONE = {
    *("join_after", "leave_after", "dissolve_after", "comeback_days"),
    *("critical_margin", "coverage_floor", "max_accounts", "forget_days"),
}


@dataclass(frozen=True)
class WatchStatus:
    newest: int | None  # the newest bar with data
    closed: int | None
    last_run: int | None  # in event time; None until there is enough data for a first run
    watched: int
    left_out: Mapping[LeftOut, int] = field(default_factory=dict)
    groups: int = 0
    reporting: int = 0
    usual: int = 0
    collapsed: bool = False
    failure: str | None = None  # why the latest run failed


class Watch:
    def __init__(
        self,
        feed: Feed,
        settings: DetectorSettings,
        bars: Bars,
        data: ReturnsWindow | HoldingsBook,
        casebook: Casebook,
        make_detector: Callable[[], Detector[Any]],
    ) -> None:
        self.feed, self.settings, self.data, self.casebook = feed, settings, data, casebook
        self._make_detector = make_detector
        self._schedule = Schedule(settings.schedule, bars)
        values = settings.model_dump(mode="json")
        self._settings_hash = content_id(12, sorted(values.items()), bars.length, str(bars.zone))
        self._method = {k: value for k, value in values.items() if k not in _LEAVE_FINDINGS_ALONE}
        self._left_out: Counter[LeftOut] = Counter()
        self.newest = data.newest
        self.failure: str | None = None
        self.snapshot: ReturnsSnapshot | HoldingsSnapshot | None = data.snapshot()
        if self._settings_changed():
            # Re-baseline on the stored data, so that what the next data brings is still news.
            self._set_pace(owed=True)

    @cached_property
    def detector(self) -> Detector[Any]:
        return self._make_detector()

    def status(self) -> WatchStatus:
        casebook, coverage = self.casebook, self.casebook.coverage
        return WatchStatus(
            newest=self.newest,
            closed=casebook.pace.closed,
            last_run=coverage.last_run,
            watched=coverage.watched,
            left_out=self._left_out,
            groups=sum(group.ended_at is None for group in casebook.groups.values()),
            reporting=coverage.reporting,
            usual=coverage.usual,
            collapsed=coverage.collapsed,
            failure=self.failure,
        )

    def note_data(self, bar: int) -> None:
        self.newest = bar if self.newest is None else max(bar, self.newest)
        if not self.casebook.pace.changed:
            self._set_pace(changed=True)

    def close(self, bar: int) -> None:
        """Close the bar, and owe a run if one is due."""
        pace, last_run = self.casebook.pace, self.casebook.coverage.last_run
        if pace.closed is None or bar > pace.closed:
            self.data.trim()
            due = pace.changed and self._schedule.due(last_run, bar)
            self._set_pace(closed=bar, owed=pace.owed or due)
        elif self.feed == "holdings" and bar == pace.closed == last_run and pace.changed:
            # The next holdings may be a quarter away, so late ones do not wait for them.
            self._set_pace(owed=True)

    @property
    def ready(self) -> bool:
        """Whether a run is owed, and would see no part of a bar that is still open."""
        pace = self.casebook.pace
        return pace.owed and pace.closed is not None and (self.newest or 0) <= pace.closed

    def context(self, reference: Reference) -> Context:
        casebook = self.casebook
        if self._settings_changed():
            return Context(reference=reference)
        known = [group.members for group in live_groups(casebook.groups)]
        return Context(known, casebook.memo, casebook.coverage.last_run, reference)

    def run(
        self, reference: Reference, known_sets: Sequence[KnownSet], other: "Watch"
    ) -> list[Alert]:
        """Nothing is remembered from a run that raises."""
        before, context = self.casebook, self.context(reference)
        self.snapshot = snapshot = self.data.snapshot()
        detection = self.detector.detect(snapshot, context) if snapshot else None
        if snapshot is None or detection is None:
            self._set_pace(changed=False, owed=False)
            return []

        left_out = {**getattr(snapshot, "left_out", {}), **detection.left_out}
        attendance = Attendance(snapshot, left_out, before.coverage.recovering(snapshot.time))
        watched = attendance.watched()
        coverage, arrivals = assess(
            before.coverage,
            attendance,
            len(watched),
            watched - before.watched,
            self.settings.coverage_floor,
        )
        rebaseline = self._settings_changed()
        advanced = snapshot.time != before.coverage.last_run
        issued = () if advanced else before.issued
        sighting = Sighting(
            self.feed,
            detection.findings,
            attendance,
            advanced=advanced,
            blind=coverage.collapsed,
            rebaseline=rebaseline,
        )
        groups, changes = track(before.groups, sighting, self.settings)

        holdback = Holdback(reference, known_sets, arrivals, rebaseline)
        writer = AlertWriter(
            self.feed,
            snapshot.time,
            detection.describe,
            GroupIndex(live_groups(other.casebook.groups) if changes else ()),
            self.settings.critical_margin,
            self._settings_hash,
            set(issued),
        )
        alerts = [writer.write(*holdback.judge(change)) for change in changes]
        memo = context.memo if detection.memo is None else detection.memo
        pace = replace(before.pace, changed=False, owed=False)
        issued += tuple(alert.id for alert in alerts)
        watched |= left_out.keys() & before.watched
        self.casebook = Casebook(pace, self._method, coverage, issued, memo, watched, groups)
        self._left_out = Counter(left_out.values())
        return alerts

    def _settings_changed(self) -> bool:
        """A setting that an upgrade adds or removes is no change."""
        stored = self.casebook.settings
        return any(stored.get(name, value) != value for name, value in self._method.items())

    def _set_pace(self, **fields: Any) -> None:
        self.casebook = replace(self.casebook, pace=replace(self.casebook.pace, **fields))
