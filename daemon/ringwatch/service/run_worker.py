"""The thread that commits checkpoints and makes their runs, while reading goes on."""

import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Event

import structlog

from ringwatch.catalog import DETECTORS
from ringwatch.engine.engine import Engine
from ringwatch.engine.ingestion import Checkpoint
from ringwatch.feeds.steps import Partition, PartitionOffset
from ringwatch.service.backoff import Backoff
from ringwatch.service.merged_changes import merge_changes
from ringwatch.service.metrics import Metrics
from ringwatch.service.status import DaemonStatus, Milestone
from ringwatch.sinks.sink import wall_clock
from ringwatch.store.state_store import FeedChanges

log = structlog.get_logger()
# Each bar that waits holds a view of the feeds, so in a backlog reading must not get far ahead.
_MOST_WAITING = 4
# What a crash leaves to be read again, against the cost of waiting for the disk.
COMMIT_SECONDS = 0.5


class RunWorker:
    def __init__(
        self,
        engine: Engine,
        daemon: DaemonStatus,
        metrics: Metrics,
        stopping: Event,
        committed: Callable[[Mapping[Partition, PartitionOffset]], None],
    ) -> None:
        self._engine, self._daemon, self._metrics = engine, daemon, metrics
        self._stopping, self._committed = stopping, committed
        self._thread = ThreadPoolExecutor(1, "runs")
        self._waiting: list[Future[None]] = []
        self._halted = False
        self._unsaved: list[FeedChanges] = []
        self._save_at = 0.0
        self._backoffs = {name: Backoff(1, 300) for name in DETECTORS}
        self._retry_at = dict.fromkeys(DETECTORS, 0.0)

    @property
    def busy(self) -> bool:
        """Raises whatever has stopped the work."""
        while self._waiting and self._waiting[0].done():
            self._waiting.pop(0).result()
        return bool(self._waiting)

    def submit(self, checkpoint: Checkpoint) -> None:
        if self.busy:
            self._waiting.append(self._thread.submit(self._process, checkpoint))
        elif (runs := self._note(checkpoint)) is not None:  # cheaper here than waking the thread
            self._waiting.append(self._thread.submit(self._commit_and_run, runs))
        self.wait(leaving=_MOST_WAITING)

    def wait(self, leaving: int = 0) -> None:
        while len(self._waiting) > leaving:
            self._waiting.pop(0).result()

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _process(self, checkpoint: Checkpoint) -> None:
        if (runs := self._note(checkpoint)) is not None:
            self._commit_and_run(runs)

    def _note(self, checkpoint: Checkpoint) -> list[str] | None:
        """The runs to make after a commit, or None if there is no need for either yet."""
        # Once anything is left undone, a later commit would change what the next start repeats.
        if self._halted:
            return None
        self._halted = True
        self._engine.note(checkpoint)
        self._unsaved.append(checkpoint.changes)
        owed, now = self._engine.owed(), time.monotonic()
        # Bars that call for no run share a commit. A crash only has them read again.
        if checkpoint.market and not (owed or checkpoint.changes.rejects) and now < self._save_at:
            self._halted = False
            return None
        return [name for name in owed if checkpoint.market or now >= self._retry_at[name]]

    def _commit_and_run(self, runs: list[str]) -> None:
        self._save()
        for name in runs:
            if self._stopping.is_set():
                return
            self._run(name)
        self._halted = False

    def _save(self) -> None:
        changes, self._unsaved = merge_changes(self._unsaved), []
        with self._metrics.commit_duration.time():
            self._engine.save(changes)
        self._save_at = time.monotonic() + COMMIT_SECONDS
        self._committed(self._engine.offsets)
        if changes.rejects:
            self._daemon.nudge_sinks()

    def _run(self, name: str) -> None:
        daemon, began, failure = self._daemon, time.monotonic(), self._engine.status(name).failure
        daemon.running_since[name] = wall_clock()
        run = self._engine.run(name)
        del daemon.running_since[name]
        seconds = time.monotonic() - began
        self._metrics.count_run(run, seconds)
        if run.error:
            self._retry_at[name] = time.monotonic() + self._backoffs[name].next()
            if self._engine.status(name).failure != failure:
                log.error("run failed", detector=name, exc_info=run.error)
            return
        self._backoffs[name].reset()
        daemon.has_run.add(name)
        daemon.milestones[Milestone.RAN, name] = wall_clock()
        report = log.info if failure else log.debug
        report("run finished", detector=name, seconds=round(seconds, 3), alerts=len(run.alerts))
        if run.alerts:
            daemon.nudge_sinks()
