"""The Prometheus registry, and the metrics that count events as they happen."""

import platform
from itertools import product

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    Info,
    ProcessCollector,
    disable_created_metrics,
)

from ringwatch import __version__
from ringwatch.catalog import DETECTORS
from ringwatch.engine.engine import Run
from ringwatch.service.conditions import CONDITIONS
from ringwatch.service.gauges import StatusCollector
from ringwatch.service.status import DaemonStatus
from ringwatch.tracking.alerts import SEVERITIES
from ringwatch.tracking.groups import Kind

_OUTCOMES = ("success", "failure")
_RUN_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600)
_COMMIT_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30)


class Metrics:
    def __init__(self, daemon: DaemonStatus) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]  # they double the series
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(StatusCollector(daemon))
        build = Info("ringwatch_build", "The versions that are running.", registry=registry)
        build.info({"version": __version__, "python": platform.python_version()})
        self._runs = self._counter(
            "runs", "Detector runs that have ended.", detector=tuple(DETECTORS), outcome=_OUTCOMES
        )
        self._alerts = self._counter(
            "alerts",
            "Alerts on groups, sent or held back.",
            detector=tuple(DETECTORS),
            type=tuple(Kind),
            severity=SEVERITIES,
            held=("false", "true"),
        )
        self.health_alerts = self._counter(
            "health_alerts", "Health conditions raised.", condition=tuple(CONDITIONS)
        )
        self.reloads = self._counter(
            "reference_reloads", "Reloads of the accounts and instruments files.", outcome=_OUTCOMES
        )
        self._run_duration = Histogram(
            "ringwatch_run_duration_seconds",
            "Time from a run's start until its alerts are committed.",
            ["detector"],
            registry=registry,
            buckets=_RUN_BUCKETS,
        )
        for detector in DETECTORS:
            self._run_duration.labels(detector)
        self.commit_duration = Histogram(
            "ringwatch_commit_duration_seconds",
            "Time to commit records.",
            registry=registry,
            buckets=_COMMIT_BUCKETS,
        )

    def count_run(self, run: Run, seconds: float) -> None:
        self._runs.labels(run.detector, "failure" if run.error else "success").inc()
        self._run_duration.labels(run.detector).observe(seconds)
        for alert in run.alerts:
            kind, held = alert.type.rpartition(".")[2], str(alert.held).lower()
            self._alerts.labels(run.detector, kind, alert.data["severity"], held).inc()

    def _counter(self, name: str, text: str, **labels: tuple[str, ...]) -> Counter:
        """Every series starts at zero, because Prometheus sees no increase in one born at 1."""
        counter = Counter(f"ringwatch_{name}", text, list(labels), registry=self.registry)
        for values in product(*labels.values()):
            counter.labels(*values)
        return counter
