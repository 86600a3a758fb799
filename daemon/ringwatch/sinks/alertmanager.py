"""One Alertmanager instance, through its v2 API."""

from collections.abc import Callable
from typing import Any

import msgspec
from pydantic import SecretStr

from ringwatch.bars import MILLISECOND, format_time
from ringwatch.catalog import DETECTORS
from ringwatch.errors import UserError
from ringwatch.settings.root import Settings
from ringwatch.settings.service import host_and_port
from ringwatch.sinks.firing_alerts import FiringAlert, FiringAlerts
from ringwatch.sinks.http_client import HttpClient
from ringwatch.sinks.sink import AlertSink, DeliveryFailed, evidence_url, wall_clock
from ringwatch.store.delivery import Heading, Outbox

Event = dict[str, Any]

_AT_ONCE = 64
_MEMBERS_SHOWN = 30
_PASSED_ON = ("priority", "case", "pattern")
# An instance whose clock is behind ignores an end time that it has not reached, so repeat it.
_REPEAT_RESOLVED = 15 * 60_000
# A daemon that never quite catches up must still notify.
_LONGEST_CATCH_UP = 10 * 60_000


class AlertmanagerSink(AlertSink):
    def __init__(
        self,
        url: SecretStr,
        settings: Settings,
        outbox: Outbox,
        console: str,
        caught_up_at: Callable[[], int],
    ) -> None:
        self._settings = own = settings.sinks.alertmanager
        super().__init__(f"alertmanager:{host_and_port(url)}", outbox, None, backfill=False)
        base = url.get_secret_value().rstrip("/").removesuffix("/api/v2/alerts")
        self._url, self._client = f"{base}/api/v2/alerts", HttpClient(own)
        self._console, self._caught_up_at = console, caught_up_at
        self._bar = settings.bar
        self._alerts = FiringAlerts(own.min_severity, self._history)
        self._sent: dict[tuple[str, str], int] = {}  # the version that each was last sent in
        self._rounds_asked, self._rounds_sent = 1, 0

    def resend(self) -> None:
        """Have the next delivery repeat everything. Safe to call from any thread."""
        self._rounds_asked += 1

    def deliver(self) -> bool:
        while headings := self._outbox.headings(self._alerts.seq, 10_000):
            for heading in headings:
                self._alerts.read(heading)
        asked, now = self._rounds_asked, wall_clock()
        everything = asked > self._rounds_sent
        if not everything and self._alerts.seq <= self._cursor:
            return False
        if everything:
            self._alerts.forget_resolved(self._cursor, now - _REPEAT_RESOLVED)
            self._sent = {}
        # In a catch-up, a group may form and dissolve within moments. Wait to see which last.
        settled = max(self._caught_up_at(), now - _LONGEST_CATCH_UP)
        due, deferred = [], []
        for alert in self._alerts.all.values():
            opened = alert.opened
            new = opened.detector and opened.seq > self._cursor and not alert.resolved_by
            if new and opened.stored_at > settled:
                deferred.append(opened.seq)
            elif self._sent.get(alert.key) != alert.version:
                due.append(alert)
        # A round with nothing in it is still posted, so that a wrong address shows at once.
        for start in range(0, max(len(due), everything), _AT_ONCE):
            self._post(due[start : start + _AT_ONCE], now)
        self._rounds_sent = asked
        if (told := min(deferred, default=self._alerts.seq + 1) - 1) > self._cursor:
            self._advance(told, 0)
        return False

    def close(self) -> None:
        self._client.close()

    def _history(self, detector: str) -> int:
        feeds = DETECTORS[detector].feeds if detector in DETECTORS else ()
        return (self._settings.history(feeds) + self._bar) // MILLISECOND

    def _post(self, alerts: list[FiringAlert], now: int) -> None:
        headers = {"content-type": "application/json"}
        try:
            if token := self._settings.read_token():
                headers["authorization"] = f"Bearer {token}"
        except UserError as error:
            raise DeliveryFailed(str(error)) from None
        seqs = [heading.seq for alert in alerts for heading in (alert.opened, alert.latest)]
        events = {a.seq: msgspec.json.decode(a.event) for a in self._outbox.alerts_at(seqs)}
        body = [self._describe(a, events[a.opened.seq], events[a.latest.seq], now) for a in alerts]
        self._client.post(self._url, msgspec.json.encode(body), headers)
        self._sent |= {alert.key: alert.version for alert in alerts}
        self.delivered += len(alerts)

    def _describe(self, alert: FiringAlert, first: Event, latest: Event, now: int) -> Event:
        url = evidence_url(self._console, latest["id"])
        # Event time would have passed already, and Alertmanager would notify no one.
        start, lease = alert.opened.stored_at, self._settings.lease // MILLISECOND
        end = alert.resolved_by.stored_at if alert.resolved_by else now + lease
        return {
            "labels": _labels(alert.opened, first, self._settings.labels),
            "annotations": _annotations(alert.latest, latest) | {"evidence_url": url},
            "startsAt": format_time(min(start, end)),
            "endsAt": format_time(end),
            "generatorURL": url,
        }


def _labels(opened: Heading, event: Event, added: dict[str, str]) -> dict[str, str]:
    """Labels are an alert's identity. They come from its first event, so no upgrade alters them."""
    labels = {"service": "ringwatch"}
    if deployment := event["source"].partition("/")[2]:
        labels["deployment"] = deployment
    labels |= added | {"severity": opened.severity}
    if detector := opened.detector:
        return labels | {
            "alertname": "RingwatchGroup",
            "group": opened.subject,
            "detector": detector,
        }
    condition = {key: event["data"][key] for key in ("condition", "about")}
    return labels | {"alertname": "RingwatchHealth"} | condition


def _annotations(latest: Heading, event: Event) -> dict[str, str]:
    data = event["data"]
    annotations = {"summary": data["summary"], "alert_id": event["id"]}
    annotations |= {key: str(data[key]) for key in _PASSED_ON if data.get(key) is not None}
    if latest.detector:
        shown = data["members"][:_MEMBERS_SHOWN]
        others = data["member_count"] - len(shown)
        annotations["members"] = ", ".join(shown) + f" and {others} more" * (others > 0)
        annotations["change"] = latest.type.rpartition(".")[2]
    return annotations
