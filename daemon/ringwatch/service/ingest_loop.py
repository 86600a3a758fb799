"""The loop that owns the engine: poll, apply, commit."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from threading import Event

import structlog

from ringwatch.engine.engine import Engine, Run
from ringwatch.feeds.holdings.batch import HoldingsBatch
from ringwatch.feeds.returns.batch import ReturnBatch
from ringwatch.feeds.steps import FEEDS, BarClosed, Feed, Rejected, Step
from ringwatch.service.backoff import Backoff
from ringwatch.service.metrics import Metrics
from ringwatch.service.status import DaemonStatus, Milestone
from ringwatch.sinks.sink import wall_clock
from ringwatch.sources.source import Source

log = structlog.get_logger()
# What a crash leaves to be read again, against the cost of waiting for the disk.
_COMMIT_SECONDS = 0.5
_REJECT_LOG_SECONDS = 10


class IngestLoop:
    def __init__(
        self,
        engine: Engine,
        source: Source,
        daemon: DaemonStatus,
        metrics: Metrics,
        stopping: Event,
    ) -> None:
        self._engine, self._source, self._stopping = engine, source, stopping
        self._daemon, self._metrics = daemon, metrics
        patience = 3 * daemon.settings.kafka.connect_timeout.total_seconds()
        self._connected_by = time.monotonic() + patience
        self._commit_by: float | None = None
        self._backoffs = {feed: Backoff(1, 300) for feed in FEEDS}
        self._retry_at = dict.fromkeys(FEEDS, 0.0)  # a crash may have left a run unfinished
        self._rejected, self._log_rejects_at = False, 0.0
        for feed in FEEDS:
            # Data from a replay, or from just before a crash, is news to the stall watch.
            newest = engine.status(feed).newest
            if newest is not None and newest != daemon.when(Milestone.BAR, feed):
                self._note_time(feed, newest, newest)

    def turn(self) -> None:
        """Take one poll. After `stopping` is set, the rest of it may be left for the next start."""
        for feed, due in list(self._retry_at.items()):
            if time.monotonic() >= due:
                self._retry_at[feed] = time.monotonic() + 1  # it may have to wait for an open bar
                self._run(feed, partial(self._engine.run_owed, feed))
                if self._engine.status(feed).failure is None:
                    self._retry_at.pop(feed, None)
        steps = self._source.poll()
        if steps:
            self._daemon.idle = False
            self._commit_by = self._commit_by or time.monotonic() + _COMMIT_SECONDS
            if not self._apply(steps):
                return
        status = self._source.status()
        if not steps or status.idle or time.monotonic() >= (self._commit_by or 0):
            self.commit()
        self._daemon.idle = status.idle
        if steps or status.idle or not status.reachable or time.monotonic() > self._connected_by:
            self._daemon.source_known = True
        if status.idle or (steps and not any(status.lag.values())):
            self._daemon.caught_up_at = wall_clock() + 1  # the store rounds its times

    def commit(self) -> None:
        if self._commit_by is None:
            return
        with self._metrics.commit_duration.time():
            self._engine.commit()
        self._commit_by = None
        self._source.committed()
        if self._rejected:
            self._rejected = False
            self._daemon.nudge_sinks()

    def _apply(self, steps: Sequence[Step]) -> bool:
        """Tell whether every step was applied."""
        for step in steps:
            if isinstance(step, BarClosed):
                self._run(step.feed, partial(self._engine.apply, step))
                if self._stopping.is_set():
                    # The close has committed. The source must not hear that the whole poll was.
                    self._commit_by = None
                    return False
                continue
            self._engine.apply(step)
            if isinstance(step, ReturnBatch) and len(step.times):
                self._note_time("returns", step.bar, int(step.times.max()))
            elif isinstance(step, HoldingsBatch) and step.updates:
                self._note_time("holdings", step.bar, max(update.time for update in step.updates))
            elif isinstance(step, Rejected):
                self._note_reject(step)
        return True

    def _run(self, feed: Feed, perhaps_run: Callable[[], Run | None]) -> None:
        daemon, began, failure = (
            self._daemon,
            time.monotonic(),
            self._engine.status(feed).failure,
        )
        daemon.running_since[feed] = wall_clock()
        run = perhaps_run()
        del daemon.running_since[feed]
        if run is None:
            return
        seconds = time.monotonic() - began
        self._metrics.count_run(run, seconds)
        if run.error:
            self._retry_at[feed] = time.monotonic() + self._backoffs[feed].next()
            if self._engine.status(feed).failure != failure:
                log.error("run failed", detector=feed, exc_info=run.error)
            return
        self._backoffs[feed].reset()
        daemon.has_run.add(feed)
        daemon.milestones[Milestone.RAN, feed] = wall_clock()
        report = log.info if failure else log.debug
        report("run finished", detector=feed, seconds=round(seconds, 3), alerts=len(run.alerts))
        if run.alerts:
            daemon.nudge_sinks()

    def _note_time(self, feed: Feed, bar: int, event_time: int) -> None:
        """A feed that only repeats itself is stalled, so only a newer time counts."""
        milestones, now = self._daemon.milestones, wall_clock()
        for milestone, value in ((Milestone.EVENT, min(event_time, now)), (Milestone.BAR, bar)):
            if value > milestones.get((milestone, feed), value - 1):
                milestones[milestone, feed], milestones[Milestone.HEARD, feed] = value, now

    def _note_reject(self, reject: Rejected) -> None:
        self._rejected = True
        if time.monotonic() >= self._log_rejects_at:
            self._log_rejects_at = time.monotonic() + _REJECT_LOG_SECONDS
            where = {"topic": reject.topic, "partition": reject.partition, "offset": reject.offset}
            total = sum(self._engine.tally[feed, "rejected"] for feed in FEEDS)
            log.warning("record rejected", **where, reason=reject.reason, since_start=total)
        if (Milestone.FIRST_REJECT, reject.feed) not in self._daemon.milestones:
            self._daemon.milestones[Milestone.FIRST_REJECT, reject.feed] = wall_clock()
