"""One Alertmanager instance, through its v2 API."""

from collections.abc import Callable
from typing import Any

import msgspec
from pydantic import SecretStr

from ringwatch.bars import MILLISECOND, format_time
from ringwatch.errors import UserError
from ringwatch.settings.root import Settings
from ringwatch.settings.service import host_and_port
from ringwatch.sinks.firing_alerts import FiringAlerts, Page
from ringwatch.sinks.http_client import HttpClient
from ringwatch.sinks.sink import AlertSink, DeliveryFailed, evidence_url, wall_clock
from ringwatch.store.delivery import Outbox, Outgoing

_AT_ONCE = 64
_MEMBERS_SHOWN = 30
# An instance whose clock is behind ignores an end time that it has not reached, so repeat it.
_REPEAT_RESOLVED = 15 * 60_000
# A daemon that never quite catches up must still page.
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
        self._pages = FiringAlerts(
            own.min_severity,
            {
                "returns": (own.returns_history + settings.bar) // MILLISECOND,
                "holdings": (own.holdings_history + settings.bar) // MILLISECOND,
            },
        )
        self._sent: dict[tuple[str, str], int] = {}  # the alert that each page last went with
        self._rounds_asked, self._rounds_sent = 1, 0

    def resend(self) -> None:
        """Have the next delivery repeat everything. Safe to call from any thread."""
        self._rounds_asked += 1

    def deliver(self) -> bool:
        while headings := self._outbox.headings(self._pages.seq, 10_000):
            for heading in headings:
                self._pages.read(heading)
        asked, now = self._rounds_asked, wall_clock()
        everything = asked > self._rounds_sent
        if not everything and self._pages.seq <= self._cursor:
            return False
        if everything:
            self._pages.forget_resolved(self._cursor, now - _REPEAT_RESOLVED)
            self._sent = {}
        # In a catch-up, a group may form and dissolve within moments. Wait to see which last.
        ripe = max(self._caught_up_at(), now - _LONGEST_CATCH_UP)
        due, unripe = [], []
        for key, page in self._pages.all.items():
            new = page.opened.detector and page.opened.seq > self._cursor and not page.resolved
            if new and page.opened.stored_at > ripe:
                unripe.append(page.opened.seq)
            elif self._sent.get(key) != page.latest.seq:
                due.append(page)
        # A round with nothing in it is still posted, so that a wrong address shows at once.
        for start in range(0, max(len(due), everything), _AT_ONCE):
            self._post(due[start : start + _AT_ONCE], now)
        self._rounds_sent = asked
        if (told := min(unripe, default=self._pages.seq + 1) - 1) > self._cursor:
            self._advance(told, 0)
        return False

    def close(self) -> None:
        self._client.close()

    def _post(self, pages: list[Page], now: int) -> None:
        headers = {"content-type": "application/json"}
        try:
            if token := self._settings.read_token():
                headers["authorization"] = f"Bearer {token}"
        except UserError as error:
            raise DeliveryFailed(str(error)) from None
        alerts = {a.seq: a for a in self._outbox.alerts_at([page.latest.seq for page in pages])}
        body = [self._describe(page, alerts[page.latest.seq], now) for page in pages]
        self._client.post(self._url, msgspec.json.encode(body), headers)
        self._sent |= {(page.subject, page.severity): page.latest.seq for page in pages}
        self.delivered += len(pages)

    def _describe(self, page: Page, alert: Outgoing, now: int) -> dict[str, Any]:
        data, url = msgspec.json.decode(alert.event)["data"], evidence_url(self._console, alert.id)
        annotations = {"summary": data["summary"], "alert_id": alert.id, "evidence_url": url}
        if detector := page.opened.detector:
            labels = {"alertname": "RingwatchGroup", "group": page.subject, "detector": detector}
            shown = data["members"][:_MEMBERS_SHOWN]
            others = data["member_count"] - len(shown)
            annotations["members"] = ", ".join(shown) + f" and {others} more" * (others > 0)
            annotations["change"] = page.latest.type.rpartition(".")[2]
        else:
            labels = {"alertname": "RingwatchHealth"} | {k: data[k] for k in ("condition", "about")}
        # Event time would have passed already, and Alertmanager would notify no one.
        start = page.opened.stored_at
        end = page.latest.stored_at if page.resolved else now + self._settings.lease // MILLISECOND
        labels["severity"] = page.severity
        return {
            "labels": {"service": "ringwatch"} | self._settings.labels | labels,
            "annotations": annotations,
            "startsAt": format_time(min(start, end)),
            "endsAt": format_time(end),
            "generatorURL": url,
        }
