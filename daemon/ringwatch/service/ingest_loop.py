"""The loop that reads: poll, apply, and hand checkpoints to the run worker."""

import time
from collections.abc import Sequence
from threading import Event

import structlog

from ringwatch.catalog import FEEDS
from ringwatch.engine.engine import Engine
from ringwatch.feeds.decoding import newest
from ringwatch.feeds.steps import Batch, Rejected, Step
from ringwatch.service.metrics import Metrics
from ringwatch.service.run_worker import COMMIT_SECONDS, RunWorker
from ringwatch.service.status import DaemonStatus, Milestone
from ringwatch.sinks.sink import wall_clock
from ringwatch.sources.source import Source

log = structlog.get_logger()
_REJECT_LOG_SECONDS = 10
_MOST_REJECT_BYTES = 8 * 2**20  # in memory, for each checkpoint that waits
_BYTES_PER_REJECT = 400


class IngestLoop:
    def __init__(
        self,
        engine: Engine,
        source: Source,
        daemon: DaemonStatus,
        metrics: Metrics,
        stopping: Event,
    ) -> None:
        self._ingestion, self._source, self._daemon = engine.ingestion, source, daemon
        self.worker = RunWorker(engine, daemon, metrics, stopping, source.committed)
        patience = 3 * daemon.settings.kafka.connect_timeout.total_seconds()
        self._connected_by = time.monotonic() + patience
        self._commit_at = self._log_rejects_at = 0.0
        self._uncommitted, self._reject_bytes = True, 0
        for feed in FEEDS:
            # Data from a replay, or from just before a crash, is news to the stall watch.
            bar = engine.feed_status(feed).newest
            if bar is not None and bar != daemon.when(Milestone.BAR, feed):
                self._note_time(feed, bar, bar)

    def turn(self) -> None:
        """Take one poll."""
        # An empty checkpoint also makes the runs that a crash, a failure or an analyst calls for.
        if not self.worker.busy and time.monotonic() >= self._commit_at:
            self._checkpoint()
        if steps := self._source.poll():
            self._daemon.idle, self._uncommitted = False, True
            self._apply(steps)
            if self._reject_bytes > _MOST_REJECT_BYTES:  # this waits if the worker is far behind
                self._checkpoint()
        status = self._source.status()
        if self._uncommitted and (status.idle or not steps) and not self.worker.busy:
            self._checkpoint()
        settled = self._daemon.idle or not (self._uncommitted or self.worker.busy)
        self._daemon.idle = status.idle and settled
        if steps or status.idle or not status.reachable or time.monotonic() > self._connected_by:
            self._daemon.source_known = True
        # A bar of trades may stay open all day, with nothing left to read.
        all_read = self._daemon.source_known and status.reachable and not any(status.lag.values())
        if status.idle or all_read:
            self._daemon.caught_up_at = wall_clock() + 1  # the store rounds its times

    def finish(self) -> None:
        """Commit what has been applied. After `stopping` is set, no more runs begin."""
        self._checkpoint()
        self.worker.wait()

    def _checkpoint(self) -> None:
        self.worker.submit(self._ingestion.checkpoint())
        self._commit_at, self._uncommitted = time.monotonic() + COMMIT_SECONDS, False
        self._reject_bytes = 0

    def _apply(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if isinstance(step, Batch) and step.size:
                self._note_time(step.feed, step.bar, newest(step))
            elif isinstance(step, Rejected):
                self._note_reject(step)
        for checkpoint in self._ingestion.apply(steps):
            self.worker.submit(checkpoint)
            self._commit_at = time.monotonic() + COMMIT_SECONDS

    def _note_time(self, feed: str, bar: int, event_time: int) -> None:
        """A feed that only repeats itself is stalled, so only a newer time counts."""
        milestones, now = self._daemon.milestones, wall_clock()
        for milestone, value in ((Milestone.EVENT, min(event_time, now)), (Milestone.BAR, bar)):
            if value > milestones.get((milestone, feed), value - 1):
                milestones[milestone, feed], milestones[Milestone.HEARD, feed] = value, now

    def _note_reject(self, reject: Rejected) -> None:
        self._reject_bytes += len(reject.key or b"") + len(reject.value or b"") + _BYTES_PER_REJECT
        if time.monotonic() >= self._log_rejects_at:
            self._log_rejects_at = time.monotonic() + _REJECT_LOG_SECONDS
            where = {"topic": reject.topic, "partition": reject.partition, "offset": reject.offset}
            total = sum(self._ingestion.tally[feed, "rejected"] for feed in FEEDS) + 1
            log.warning("record rejected", **where, reason=reject.reason, since_start=total)
        if (Milestone.FIRST_REJECT, reject.feed) not in self._daemon.milestones:
            self._daemon.milestones[Milestone.FIRST_REJECT, reject.feed] = wall_clock()
