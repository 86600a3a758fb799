"""Sends each close's cut to Kafka ahead of the alerts that came of it."""

import time

import structlog

from ringwatch.settings.kafka import KafkaSettings
from ringwatch.sinks.kafka import KafkaAlertSink, Message, TopicWriter
from ringwatch.store.delivery import Outgoing
from ringwatch.store.unsent_cuts import OutboxWithCuts

log = structlog.get_logger()
_RETRY_SECONDS = 10


class AlertAndCutSink(KafkaAlertSink):
    """Cuts only make a restore exact, so a failure to send them holds no alert back."""

    def __init__(self, settings: KafkaSettings, outbox: OutboxWithCuts) -> None:
        super().__init__(settings, outbox)
        self._cuts, self._cut_writer = outbox, TopicWriter(settings, settings.cuts_topic)
        self._retry_at, self._failing = 0.0, False

    def close(self) -> None:
        super().close()
        self._cut_writer.close()

    def _waiting(self, limit: int) -> list[Outgoing]:
        alerts = super()._waiting(limit)  # first, so that all of their cuts are stored by now
        while (alerts or time.monotonic() >= self._retry_at) and (unsent := self._cuts.cuts()):
            written, failure = self._cut_writer.write([Message(cut, None, []) for _, cut in unsent])
            if written:
                self._cuts.delete_cuts(up_to=unsent[written - 1][0])
            if failure and not self._failing:
                log.warning("cuts are not recorded, so a restore may differ", cause=str(failure))
            self._failing = failure is not None
            if failure:
                self._retry_at = time.monotonic() + _RETRY_SECONDS
                break
        return alerts
