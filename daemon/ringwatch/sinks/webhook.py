"""Webhooks, signed as Standard Webhooks specifies."""

import base64
import hmac
import time
from collections import deque
from collections.abc import Sequence

from ringwatch.errors import UserError
from ringwatch.settings.service import WebhookSettings
from ringwatch.sinks.http_client import HttpClient, Refused
from ringwatch.sinks.sink import CONTENT_TYPE, AlertSink, DeliveryFailed
from ringwatch.store.delivery import Outbox, Outgoing


def signed_headers(keys: Sequence[bytes], alert_id: str, body: bytes, now: int) -> dict[str, str]:
    content = f"{alert_id}.{now}.".encode() + body
    signatures = (base64.b64encode(hmac.digest(key, content, "sha256")).decode() for key in keys)
    return {
        "content-type": CONTENT_TYPE,
        "webhook-id": alert_id,
        "webhook-timestamp": str(now),
        "webhook-signature": " ".join(f"v1,{signature}" for signature in signatures),
    }


class WebhookSink(AlertSink):
    """Sends in order, except that a refused alert is set aside until nothing newer waits."""

    def __init__(self, name: str, settings: WebhookSettings, outbox: Outbox) -> None:
        self._settings, self._client = settings, HttpClient(settings)
        super().__init__(
            f"webhook:{name}", outbox, settings.min_severity, backfill=settings.backfill
        )
        self._refused = deque(outbox.refused(self.name))

    def deliver(self) -> bool:
        for alert in self._waiting(1):
            try:
                self._post(alert)
            except Refused:
                self._advance(alert.seq, 0, refused=True)
                self._refused.append(alert.seq)
                raise
            return True
        if not self._refused:
            return False
        self._refused.rotate(-1)  # each takes its turn
        self._post(*self._outbox.alerts_at([self._refused[-1]]))
        self._refused.pop()
        return True

    def close(self) -> None:
        self._client.close()

    def _post(self, alert: Outgoing) -> None:
        try:
            url, keys = self._settings.read_url(), self._settings.read_keys()
        except UserError as error:
            raise DeliveryFailed(str(error)) from None
        body = alert.event.encode()
        self._client.post(url, body, signed_headers(keys, alert.id, body, int(time.time())))
        self._advance(alert.seq, 1)
