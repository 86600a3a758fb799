"""Steps in, alerts out.

`ingestion` cuts checkpoints. Another thread may commit them and make their runs, and the store then
sees the same transactions, in the same order, as if one thread did everything.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pkgutil import resolve_name
from typing import Any

from ringwatch.catalog import DETECTORS, FEEDS
from ringwatch.detectors.analysis import Detector
from ringwatch.engine import inquiries
from ringwatch.engine.ingestion import Checkpoint, Ingestion, Market
from ringwatch.engine.runner import DetectorRunner, DetectorStatus
from ringwatch.feeds.steps import Batch, Step
from ringwatch.reference import Reference
from ringwatch.settings.detector import DetectorSettings
from ringwatch.settings.root import Settings
from ringwatch.store.state_store import FeedChanges, StateStore, StoredState
from ringwatch.tracking.alerts import Alert
from ringwatch.tracking.coverage import Coverage
from ringwatch.tracking.detector_state import DetectorState
from ringwatch.tracking.relations import Relations
from ringwatch_algorithms.pool import Pool

_CHARTED_ACCOUNTS = 20


@dataclass(frozen=True)
class Run:
    detector: str
    alerts: list[Alert] = field(default_factory=list)  # already committed, held-back ones included
    error: Exception | None = None  # the groups are unchanged, and the run is still owed


@dataclass(frozen=True)
class FeedStatus:
    newest: int | None = None  # the newest bar with data
    closed: int | None = None
    coverage: Coverage = field(default_factory=Coverage)


def make_detector(name: str, settings: DetectorSettings, pool: Pool) -> Detector:
    detector: Detector = resolve_name(DETECTORS[name].detector)(settings, pool)
    return detector


class Engine:
    def __init__(
        self,
        settings: Settings,
        pool: Pool,
        store: StateStore | None = None,
        detectors: Callable[[str, DetectorSettings, Pool], Detector] = make_detector,
    ) -> None:
        """Resume from the store. Without one, nothing is kept."""
        self._store, self._settings = store, settings
        with store.loading(settings.bars) if store else nullcontext(StoredState()) as stored:
            self.ingestion = Ingestion(settings, stored, durable=store is not None)
        self.offsets = stored.offsets  # as committed
        self.source_memory = stored.source_memory  # as it was at the start
        self._coverage = {feed: stored.coverage.get(feed, Coverage()) for feed in FEEDS}
        self._runners = {
            name: DetectorRunner(
                *(name, getattr(settings, name), settings.bars),
                stored.detectors.get(name, DetectorState()),
                partial(lambda name, own: detectors(name, own, pool), name),
            )
            for name in DETECTORS
        }
        self.market = self.ingestion.market()

    def apply(self, *steps: Step) -> list[Run]:
        """Do everything on the caller's thread. Closing a bar commits, and makes the runs due."""
        return [run for cut in self.ingestion.apply(steps) for run in self.run_owed(cut)]

    def load(self, batches: Iterable[Batch]) -> None:
        """Take in history, a whole bar at a time. One run is then owed, at its end."""
        for batch in batches:
            self.ingestion.load(batch)
        self.commit()

    def run_owed(self, checkpoint: Checkpoint | None = None) -> list[Run]:
        self.commit(checkpoint)
        return [self.run(detector) for detector in self.owed()]

    def use_reference(self, reference: Reference) -> None:
        """It takes effect with the next checkpoint."""
        if reference != self.ingestion.reference:
            self.ingestion.reference = reference

    def commit(self, checkpoint: Checkpoint | None = None) -> None:
        """Store the data and the runs that it calls for, so that a crash repeats them exactly."""
        checkpoint = checkpoint or self.ingestion.checkpoint()
        self.note(checkpoint)
        self.save(checkpoint.changes)

    def note(self, checkpoint: Checkpoint) -> None:
        """The first half of a commit. Its changes must be saved before any run is made."""
        changes = checkpoint.changes
        if changes.reference is not None:
            self.market = replace(self.market, reference=changes.reference)
        self.market = checkpoint.market or self.market
        for feed, changed_from in checkpoint.closed_from.items():
            self._assess_coverage(feed, changed_from)
        for runner in self._runners.values():
            runner.note(checkpoint)

    def save(self, changes: FeedChanges) -> None:
        """Store the changes of every checkpoint that has been noted since the last save."""
        if self._store:
            states = {name: runner.state for name, runner in self._runners.items()}
            self._store.save_feeds(changes, self._coverage, states)
        self.offsets = {**self.offsets, **changes.offsets}

    def owed(self) -> list[str]:
        """The detectors with a run to make: for a bar, after a failure, or for new relations."""
        owed = []
        for name, runner in self._runners.items():
            if (time := self.market.time(runner.entry.feeds)) is not None:
                known_sets = self._store.known_sets(time) if self._store else ()
                runner.use_relations(Relations(self.market.reference, known_sets))
                owed += [name] * runner.state.owed
        return owed

    def run(self, detector: str) -> Run:
        runner, market = self._runners[detector], self.market
        read = market.views.keys() & runner.entry.feeds
        independent = {name for name, entry in DETECTORS.items() if read.isdisjoint(entry.feeds)}
        groups = {name: each.state.groups for name, each in self._runners.items()}
        try:
            alerts = runner.run(market, self._coverage, groups, independent)
        except Exception as error:
            runner.failure = f"{type(error).__name__}: {error}"
            return Run(detector, error=error)
        runner.failure = None
        if self._store:
            charted = [(alert, _chart_data(alert, market)) for alert in alerts]
            settings = runner.settings_hash, runner.settings_values
            self._store.save_run(detector, runner.state, charted, *settings)
        return Run(detector, alerts)

    def look_back(self, until: int | None, reference: Reference | None = None) -> None:
        """From now on, answer questions as of this instant, and with this reference."""
        if until is not None:
            self.market = self.market.until(until, self._settings.bars)
        self.market = replace(self.market, reference=reference or self.market.reference)

    def status(self, detector: str) -> DetectorStatus:
        return self._runners[detector].status()

    def feed_status(self, name: str) -> FeedStatus:
        feed = self.ingestion.feeds[name]
        return FeedStatus(feed.newest, feed.closed, self._coverage[name])

    def explain(self, account: str) -> dict[str, Any]:
        return inquiries.explain(account, self._runners.values(), self.market)

    def compare(self, accounts: Sequence[str]) -> dict[str, Any]:
        return inquiries.compare(accounts, self._runners.values(), self.market)

    def _assess_coverage(self, feed: str, changed_from: int) -> None:
        if (bar := self.market.time([feed])) is not None:
            view = self.market.views[feed]
            floor = getattr(self._settings, feed).coverage_floor
            coverage = replace(self._coverage[feed], cadence=view.cadence(bar))
            self._coverage[feed] = coverage.after(bar, changed_from, view.reporting, floor)


def _chart_data(alert: Alert, market: Market) -> dict[str, Any]:
    moved = [*alert.data["joined"], *alert.data["left"]][: _CHARTED_ACCOUNTS // 2]
    accounts = sorted(list(dict.fromkeys([*moved, *alert.members]))[:_CHARTED_ACCOUNTS])
    parts = (view.chart_data(alert.time, accounts, alert.data) for view in market.views.values())
    return {name: value for part in parts for name, value in part.items()}
