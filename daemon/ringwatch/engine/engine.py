"""Steps in, alerts out. One thread calls it, except for `status` and `explain`."""

from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ringwatch.bars import DAY
from ringwatch.detectors.detection import Detector
from ringwatch.engine.admission import Admission
from ringwatch.engine.assembly import make_detector
from ringwatch.engine.exhibits import exhibit
from ringwatch.engine.explanation import explain
from ringwatch.engine.watch import Watch, WatchStatus
from ringwatch.feeds.holdings.batch import HoldingsBatch
from ringwatch.feeds.holdings.book import HoldingsBook
from ringwatch.feeds.returns.batch import ReturnBatch
from ringwatch.feeds.returns.window import ReturnsWindow
from ringwatch.feeds.steps import FEEDS, BarClosed, Feed, PartitionOffset, Progress, Rejected, Step
from ringwatch.reference import Reference
from ringwatch.settings.root import Settings
from ringwatch.store.state_store import StateStore
from ringwatch.tracking.alerts import Alert
from ringwatch.tracking.casebook import Casebook
from ringwatch_algorithms.pool import Pool


@dataclass(frozen=True)
class Run:
    detector: Feed
    alerts: list[Alert] = field(default_factory=list)  # already committed, held-back ones included
    error: Exception | None = None  # the groups are unchanged, and the run is still owed


class Engine:
    def __init__(
        self,
        settings: Settings,
        pool: Pool,
        store: StateStore | None = None,
        detectors: Callable[[Feed, Settings, Pool], Detector[Any]] = make_detector,
    ) -> None:
        """Resume from the store. Without one, nothing is kept."""
        self._store, self._bars = store, settings.bars
        stale, forget = settings.holdings.stale_days, settings.holdings.forget_days
        with store.transaction(write=False) if store else nullcontext():
            if store:
                store.check_bars(self._bars)
            self.positions = store.load_positions() if store else {}
            self.reference = store.load_reference() if store else Reference()
            window = store.load_window() if store else ({}, {})
            book = store.load_book() if store else {}
            casebooks = {f: store.load_casebook(f) if store else Casebook() for f in FEEDS}
        self._window = ReturnsWindow(settings.returns.history, *window)
        self._book = HoldingsBook(round(stale * DAY), round(forget * DAY), book)
        self._watches = {
            feed: Watch(
                feed,
                getattr(settings, feed),
                self._bars,
                self._window if feed == "returns" else self._book,
                casebooks[feed],
                partial(detectors, feed, settings, pool),
            )
            for feed in FEEDS
        }
        self._admissions = {
            feed: Admission(watch.data, getattr(settings, feed).max_accounts)
            for feed, watch in self._watches.items()
        }
        self._moved: dict[tuple[str, int], PartitionOffset] = {}
        self._rejects: list[Rejected] = []
        # Values and portfolio updates, by feed and by outcome: applied, late, outdated or rejected.
        self.tally: Counter[tuple[Feed, str]] = Counter()

    def status(self, feed: Feed) -> WatchStatus:
        return self._watches[feed].status()

    def explain(self, account: str) -> dict[str, Any]:
        return explain(account, self._watches.values(), self.reference)

    def use_reference(self, reference: Reference) -> None:
        if self._store and reference != self.reference:
            with self._store.transaction():
                self._store.save_reference(reference)
        self.reference = reference

    def admit(self, feed: Feed, account: str) -> bool:
        """Whether there is room for the account. A yes reserves its place."""
        return self._admissions[feed].admit(account)

    def apply(self, step: Step) -> Run | None:
        """Closing a bar commits, and runs the detector if it is due."""
        match step:
            case ReturnBatch():
                self._count("returns", step.bar, self._window.add(step), len(step.values))
            case HoldingsBatch():
                self._count("holdings", step.bar, self._book.add(step), len(step.updates))
            case Rejected():
                self._rejects.append(step)
                self.tally[step.feed, "rejected"] += 1
            case Progress():
                self._moved.update(step.positions)
            case BarClosed():
                self._admissions[step.feed].prune()
                self._watches[step.feed].close(step.bar)
                # Committed first, so that after a crash the same run is made on the same data.
                self.commit()
                return self.run_owed(step.feed)
        return None

    def run_owed(self, feed: Feed) -> Run | None:
        """Make the run that a crash or a failure left unfinished, if there is one."""
        return self._run(feed) if self._watches[feed].ready else None

    def load(self, batch: ReturnBatch | HoldingsBatch) -> None:
        """Take in history for a `scan`, holding no more of it than the window does."""
        self.apply(batch)
        self._window.trim()
        self.commit()

    def scan(self) -> list[Run]:
        """Run both detectors on the data as it stands, whatever the schedule."""
        return [self._run(feed) for feed in FEEDS]

    def commit(self, alerts: list[Alert] | None = None) -> None:
        """Store the data, offsets, groups, alerts and rejects, all together or not at all."""
        if store := self._store:
            exhibits = [(a, exhibit(a, self._window, self._book)) for a in alerts or ()]
            with store.transaction():
                store.save_bars(self._bars)
                store.save_window(self._window.take_changes())
                store.save_book(self._book.take_changes())
                store.save_positions(self._moved)
                store.save_rejects(self._rejects)
                for feed, watch in self._watches.items():
                    store.save_casebook(feed, watch.casebook)
                for alert, shown in exhibits:
                    store.save_alert(alert, shown)
        else:
            self._window.forget_changes()
            self._book.forget_changes()
        self.positions.update(self._moved)
        self._moved, self._rejects = {}, []

    def _count(self, feed: Feed, bar: int, used: int, offered: int) -> None:
        watch = self._watches[feed]
        closed = watch.casebook.pace.closed
        self.tally[feed, "late" if closed is not None and bar <= closed else "applied"] += used
        self.tally[feed, "outdated"] += offered - used
        if used:
            watch.note_data(bar)

    def _run(self, feed: Feed) -> Run:
        watch = self._watches[feed]
        (other,) = (each for each in self._watches.values() if each is not watch)
        known_sets = []
        if self._store:
            with self._store.transaction(write=False):
                known_sets = self._store.load_known_sets(watch.newest or 0)
        try:
            alerts = watch.run(self.reference, known_sets, other)
        except Exception as error:
            watch.failure = f"{type(error).__name__}: {error}"
            return Run(feed, error=error)
        watch.failure = None
        self.commit(alerts)
        return Run(feed, alerts)
