"""The daemon: a source, the engine, sinks, the health watch and HTTP, wired together."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass

import structlog

from ringwatch import __version__
from ringwatch.catalog import DETECTORS
from ringwatch.compute import open_pool
from ringwatch.engine.engine import Engine
from ringwatch.errors import UserError
from ringwatch.reference import Reference
from ringwatch.service.backups import back_up_if_due
from ringwatch.service.health import HealthWatch
from ringwatch.service.ingest_loop import IngestLoop
from ringwatch.service.jobs import Job, scheduled
from ringwatch.service.metrics import Metrics
from ringwatch.service.probes import Probes
from ringwatch.service.sink_worker import SinkWorker, delivering
from ringwatch.service.sinks import open_http_sinks
from ringwatch.service.status import DaemonStatus
from ringwatch.service.supervisor import Supervisor
from ringwatch.settings.root import Settings
from ringwatch.sinks.sink import Sink, wall_clock
from ringwatch.sources.source import Source
from ringwatch.store.database import Database
from ringwatch.store.deployment import name_deployment
from ringwatch.store.health_log import HealthLog
from ringwatch.store.state_store import StateStore
from ringwatch.store.unsent_cuts import OutboxWithCuts
from ringwatch.web.server import HttpServer

log = structlog.get_logger()


@dataclass(frozen=True)
class Plan:
    """What differs between `run` and `demo`."""

    settings: Settings
    open_source: Callable[[Engine], Source]
    read_reference: Callable[[], Reference]
    open_sinks: Callable[[OutboxWithCuts, str], list[Sink]]  # also given the console's address
    until_idle: bool = False


class Daemon:
    def __init__(self, plan: Plan, supervisor: Supervisor) -> None:
        self._plan, self._settings, self._supervisor = plan, plan.settings, supervisor
        self._daemon = DaemonStatus(plan.settings)
        self._metrics = Metrics(self._daemon)
        self._probes = Probes(self._daemon, self._metrics)

    def serve(self) -> None:
        """Return after a signal to stop or, if the plan says so, once there is nothing to do."""
        try:
            server = HttpServer(self._settings.http)
        except UserError:
            if (self._settings.state / "lock").exists():
                # A second daemon fails on both counts, and another port would not help it.
                Database(self._settings.state, exclusive=True).close()
            raise
        with server:
            server.start(self._probes)
            self._supervisor.run(lambda: self._work(server.url))

    def _work(self, console: str) -> None:
        from ringwatch.web.app import create_app  # slow to import, and the probes need not wait

        settings, daemon, stopping = self._settings, self._daemon, self._supervisor.stopping
        reference = self._plan.read_reference()
        with ExitStack() as stack:
            keep = stack.enter_context
            database = keep(Database(settings.state, exclusive=True))
            daemon.deployment = name_deployment(database, settings.sinks.deployment)
            engine = Engine(
                settings, keep(open_pool(settings)), keep(closing(StateStore(database)))
            )
            source = keep(closing(self._plan.open_source(engine)))
            engine.use_reference(reference)
            self._probes.console = create_app(database, settings.http, engine)

            health = HealthWatch(
                keep(closing(HealthLog(database))), daemon, self._metrics, wall_clock()
            )
            ingest = IngestLoop(engine, source, daemon, self._metrics, stopping)
            stack.callback(ingest.worker.close)
            outbox = keep(closing(OutboxWithCuts(database)))
            sinks, resends = open_http_sinks(daemon, outbox, console)
            sinks += self._plan.open_sinks(outbox, console)
            longest_backoff = settings.sinks.longest_backoff.total_seconds()
            daemon.sink_workers = [SinkWorker(sink, longest_backoff) for sink in sinks]
            stack.callback(setattr, daemon, "sink_workers", ())
            daemon.engine, daemon.source = engine, source
            keep(delivering(daemon.sink_workers))
            keep(scheduled([*resends, *self._jobs(database, health)], self._supervisor.fail))

            daemon.ready = True
            stack.callback(setattr, daemon, "ready", False)
            names = [sink.name for sink in sinks]
            log.info("ready", version=__version__, state=str(settings.state), sinks=names)
            while not stopping.is_set() and not self._finished(engine, health):
                if self._supervisor.reload_wanted.is_set():
                    self._reload(engine)
                try:
                    ingest.turn()
                except Exception as error:
                    health.report_halt(error, wall_clock())
                    raise
            ingest.finish()
            health.save_milestones()

    def _jobs(self, database: Database, health: HealthWatch) -> Iterator[Job]:
        yield Job(lambda: health.check(wall_clock()), 1)
        yield Job(health.save_milestones, 5)
        if folder := self._settings.backup.folder:
            check = min(60, self._settings.backup.every.total_seconds() / 2)
            yield Job(
                lambda: back_up_if_due(database, folder, self._daemon, wall_clock()),
                check,
                True,
            )

    def _reload(self, engine: Engine) -> None:
        self._supervisor.reload_wanted.clear()
        try:
            reference = self._plan.read_reference()
        except Exception as error:
            self._metrics.reloads.labels("failure").inc()
            details = {"cause": str(error), "exc_info": not isinstance(error, UserError)}
            log.error("reload failed: keeping the old accounts and instruments", **details)
            return
        engine.use_reference(reference)
        self._metrics.reloads.labels("success").inc()
        log.info(
            "reloaded", accounts=len(reference.accounts), instruments=len(reference.instruments)
        )

    def _finished(self, engine: Engine, health: HealthWatch) -> bool:
        if not (self._plan.until_idle and self._daemon.idle):
            return False
        health.check(wall_clock())
        self._daemon.nudge_sinks()
        if any(worker.sink.backlog().depth for worker in self._daemon.sink_workers):
            return False
        for name in DETECTORS:
            if failure := engine.status(name).failure:
                raise UserError(f"the {name} detector is failing, and its run is owed: {failure}")
        return True
