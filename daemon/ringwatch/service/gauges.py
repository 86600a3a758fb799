"""The metrics that are read off the running parts at each scrape."""

import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import product
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ringwatch.catalog import DETECTORS, FEEDS
from ringwatch.feeds.snapshot import LeftOut
from ringwatch.service.conditions import take_readings
from ringwatch.service.status import DaemonStatus, Milestone
from ringwatch.sinks.sink import wall_clock
from ringwatch.sources.source import FeedDelay, SourceStatus
from ringwatch.store.database import FILE_NAME

_OUTCOMES = ("applied", "late", "outdated", "rejected")


class StatusCollector(Collector):
    def __init__(self, daemon: DaemonStatus) -> None:
        self._daemon = daemon

    def collect(self) -> Iterator[Metric]:
        now = wall_clock()
        yield from self._feeds()
        yield from self._detectors(now)
        yield from self._sinks(now)
        yield from self._process(now)

    def _feeds(self) -> Iterator[Metric]:
        daemon, engine = self._daemon, self._daemon.engine
        source = (
            daemon.source.status() if daemon.source and daemon.source_known else SourceStatus(False)
        )
        yield _single("source_up", "Whether Kafka can be reached.", source.reachable)
        yield _family(
            "source_lag_records{feed}",
            "Records that wait in Kafka.",
            {feed: source.lag.get(feed, 0) for feed in FEEDS},
        )
        delays = {feed: source.delays.get(feed, FeedDelay()) for feed in FEEDS}
        yield _family(
            "source_lag_bars{feed}",
            "Bars that wait in Kafka.",
            {feed: delay.bars for feed, delay in delays.items()},
        )
        yield _family(
            "source_lag_seconds{feed}",
            "How long the first of them has waited.",
            {feed: delay.seconds for feed, delay in delays.items()},
        )
        yield _family(
            "records_total{feed,outcome}",
            "Returns, portfolio updates and trades read, and records rejected.",
            {
                key: engine.ingestion.tally[key] if engine else 0
                for key in product(FEEDS, _OUTCOMES)
            },
        )
        yield _family(
            "last_event_timestamp_seconds{feed}",
            "The newest event time.",
            self._times(Milestone.EVENT),
        )
        yield _family(
            "last_data_timestamp_seconds{feed}",
            "When the newest event time arrived, by the wall clock.",
            self._times(Milestone.HEARD),
        )
        yield _family(
            "stall_limit_seconds{feed}",
            "How long a feed may bring no newer event time.",
            {feed: daemon.stall_limit(feed) / 1000 for feed in FEEDS},
        )
        coverage = {feed: daemon.feed_status(feed).coverage for feed in FEEDS}
        yield _family(
            "accounts_reporting{feed}",
            "Accounts with current data when the last bar closed.",
            {feed: each.reporting for feed, each in coverage.items()},
        )
        yield _family(
            "accounts_usual{feed}",
            "The usual number of accounts reporting.",
            {feed: each.usual for feed, each in coverage.items()},
        )

    def _detectors(self, now: int) -> Iterator[Metric]:
        running = self._daemon.running_since
        status = {name: self._daemon.detector_status(name) for name in DETECTORS}
        yield _family(
            "accounts_watched{detector}",
            "Accounts that the last run compared.",
            {name: each.watched for name, each in status.items()},
        )
        yield _family(
            "groups{detector}",
            "Live groups, held-back ones included.",
            {name: each.groups for name, each in status.items()},
        )
        yield _family(
            "accounts_left_out{detector,reason}",
            "Accounts that the last run could not compare.",
            {(f, why): status[f].left_out.get(why, 0) for f, why in product(DETECTORS, LeftOut)},
        )
        yield _family(
            "run_last_success_timestamp_seconds{detector}",
            "When a run last succeeded, by the wall clock.",
            self._times(Milestone.RAN, DETECTORS),
        )
        yield _family(
            "run_in_progress_seconds{detector}",
            "How long the current run has taken so far.",
            {name: max(now - running.get(name, now), 0) / 1000 for name in DETECTORS},
        )

    def _sinks(self, now: int) -> Iterator[Metric]:
        sink_workers = {worker.sink.name: worker for worker in self._daemon.sink_workers}
        backlogs = {name: worker.sink.backlog() for name, worker in sink_workers.items()}
        yield _family(
            "outbox_depth{sink}",
            "Alerts or rejects that wait for a sink.",
            {name: backlog.depth for name, backlog in backlogs.items()},
        )
        yield _family(
            "outbox_age_seconds{sink}",
            "How long the oldest of them has waited.",
            {name: max(now - (b.oldest or now), 0) / 1000 for name, b in backlogs.items()},
        )
        yield _family(
            "deliveries_total{sink}",
            "Alerts or rejects that a sink has taken.",
            {name: worker.sink.delivered for name, worker in sink_workers.items()},
        )
        yield _family(
            "delivery_failures_total{sink}",
            "Attempts at delivery that failed.",
            {name: worker.failures for name, worker in sink_workers.items()},
        )

    def _process(self, now: int) -> Iterator[Metric]:
        daemon, folder = self._daemon, self._daemon.settings.state
        yield _single("ready", "Whether the state is loaded and the daemon at work.", daemon.ready)
        keys = [(reading.condition, reading.about) for reading in take_readings(daemon, now)]
        yield _family(
            "health_condition{condition,about,deployment}",
            "Whether a health condition is raised.",
            {(*key, daemon.deployment): key in daemon.troubles for key in keys},
        )
        yield _single(
            "backup_last_success_timestamp_seconds",
            "When a scheduled backup last succeeded.",
            (daemon.when(Milestone.BACKUP) or 0) / 1000,
        )
        with suppress(FileNotFoundError):  # before the first start has made the folder
            size = sum(file.stat().st_size for file in folder.glob(f"{FILE_NAME}*"))
            yield _single("state_size_bytes", "The size of the database.", size)
            yield _single("state_free_bytes", "Room on its disk.", shutil.disk_usage(folder).free)

    def _times(self, milestone: Milestone, names: Iterable[str] = FEEDS) -> dict[str, float]:
        return {name: (self._daemon.when(milestone, name) or 0) / 1000 for name in names}


def _single(name: str, text: str, value: float) -> Metric:
    return GaugeMetricFamily(f"ringwatch_{name}", text, value)


def _family(series: str, text: str, values: Mapping[Any, float]) -> Metric:
    """`values` is keyed by the one label, or by a tuple of them."""
    name, labels = series.rstrip("}").split("{")
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"ringwatch_{name}", text, labels=labels.split(","))
    for key, value in values.items():
        family.add_metric([key] if isinstance(key, str) else key, value)
    return family
