"""Turns the health rules' readings into alerts: one when trouble begins, one when it ends."""

from contextlib import suppress
from threading import Lock

from ringwatch.bars import format_time
from ringwatch.errors import UserError
from ringwatch.service.conditions import CONDITIONS, take_readings
from ringwatch.service.metrics import Metrics
from ringwatch.service.status import DaemonStatus, Milestone
from ringwatch.store.health_log import HealthLog, Key, Trouble
from ringwatch.tracking.alerts import Alert
from ringwatch.tracking.groups import content_id

_LONGEST_SUMMARY = 600


class HealthWatch:
    def __init__(
        self, health_log: HealthLog, daemon: DaemonStatus, metrics: Metrics, now: int
    ) -> None:
        self._log, self._daemon, self._metrics = health_log, daemon, metrics
        self._lock = Lock()
        self._noticed: dict[Key, int] = {}
        self._saved = health_log.load_milestones()
        daemon.troubles = health_log.load_troubles()
        daemon.milestones = {(Milestone.FIRST_START, ""): now} | self._saved
        self.save_milestones()

    def check(self, now: int) -> None:
        with self._lock:
            troubles = self._daemon.troubles
            # What no rule speaks of any more, such as a sink that was removed, has ended.
            ended = set(troubles)
            for condition, about, problem, known, patience in take_readings(self._daemon, now):
                key = condition, about
                if problem or not known:
                    ended.discard(key)
                if not (problem and known):
                    self._noticed.pop(key, None)
                    continue
                since = min(self._noticed.setdefault(key, now), now)
                if key not in troubles and now - since >= patience:
                    self._begin(key, Trouble(CONDITIONS[condition][0], since), problem, now)
            for key in sorted(ended):
                self._end(key, now)

    def report_halt(self, error: Exception, now: int) -> None:
        """A last alert before exiting, unless the state folder is what has failed."""
        self._daemon.halt = f"Ringwatch has stopped: {error}"
        with suppress(UserError):
            self.check(now)

    def save_milestones(self) -> None:
        with self._lock:
            if (milestones := self._daemon.milestones.copy()) != self._saved:
                self._log.save_milestones(milestones)
                self._saved = milestones

    def _begin(self, key: Key, trouble: Trouble, problem: str, now: int) -> None:
        summary = " ".join(problem.split())[:_LONGEST_SUMMARY].rstrip(".") + "."
        self._log.save_trouble(key, trouble, _alert(key[0], key, trouble, summary, now))
        self._daemon.troubles[key] = trouble
        self._metrics.health_alerts.labels(key[0]).inc()
        self._daemon.nudge_sinks()

    def _end(self, key: Key, now: int) -> None:
        # It keeps the trouble's severity, so that whoever heard of that also hears of its end.
        summary = CONDITIONS[key[0]][1].format(about=key[1])
        alert = _alert("recovered", key, self._daemon.troubles[key], summary, now)
        self._log.save_trouble(key, None, alert)
        del self._daemon.troubles[key]
        self._daemon.nudge_sinks()


def _alert(kind: str, key: Key, trouble: Trouble, summary: str, now: int) -> Alert:
    kind, (condition, about) = f"ringwatch.health.{kind}", key
    data = {
        "condition": condition,
        "about": about,
        "severity": trouble.severity,
        "summary": summary,
        "since": format_time(trouble.since),
        "members": [],
    }
    return Alert(content_id(32, kind, key, now), kind, now, f"{condition}:{about}", data)
