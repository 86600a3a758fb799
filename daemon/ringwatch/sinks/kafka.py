"""The alerts topic and the rejects topic."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import structlog
from kafka import errors

from ringwatch.kafka_client import DELIVERY_SECONDS, close_producer, create_topics, open_producer
from ringwatch.settings.kafka import KafkaSettings
from ringwatch.sinks.sink import CONTENT_TYPE, AlertSink, DeliveryFailed, wall_clock
from ringwatch.store.delivery import Backlog, Outbox, StoredReject

log = structlog.get_logger()
_AT_ONCE = 1000
_ANSWER_SECONDS = DELIVERY_SECONDS + 15
_STAND_IN_BYTES = 256
# These are about the record, so sending the same one again cannot help.
_REFUSALS = (
    errors.MessageSizeTooLargeError,
    errors.RecordListTooLargeError,
    errors.InvalidRecordError,
)


class Message(NamedTuple):
    value: bytes | None
    key: bytes | None
    headers: list[tuple[str, bytes]]


class TopicWriter:
    """Connects when it has to, and starts afresh after any failure."""

    def __init__(
        self, settings: KafkaSettings, topic: str, message_bytes: int | None = None
    ) -> None:
        self._settings, self._topic, self._message_bytes = settings, topic, message_bytes
        self._producer: Any = None

    def write(self, messages: Sequence[Message]) -> tuple[int, Exception | None]:
        """How many messages Kafka has for certain, from the first on, and why no more."""
        futures, written, failure = [], 0, None
        try:
            if self._producer is None:
                create_topics(self._settings, self._topic, message_bytes=self._message_bytes)
                limit = {"max_request_size": self._message_bytes} if self._message_bytes else {}
                self._producer = open_producer(self._settings, **limit)
            for message in messages:
                futures.append(self._producer.send(self._topic, *message))
        except Exception as error:  # whatever it is, this producer is not to be trusted
            failure = error
        try:
            for future in futures:
                future.get(_ANSWER_SECONDS)
                written += 1
        except errors.KafkaError as error:
            failure = error
        if failure:
            self.close()
        return written, failure

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            close_producer(producer)


class KafkaAlertSink(AlertSink):
    def __init__(self, settings: KafkaSettings, outbox: Outbox) -> None:
        super().__init__("kafka", outbox, "info", backfill=True)
        self._writer = TopicWriter(settings, settings.alerts_topic)

    def deliver(self) -> bool:
        waiting, headers = self._waiting(_AT_ONCE), [("content-type", CONTENT_TYPE.encode())]
        # Keyed by group, so that a group's alerts stay in order on any number of partitions.
        messages = [Message(a.event.encode(), a.subject.encode(), headers) for a in waiting]
        written, failure = self._writer.write(messages)
        if written:
            self._advance(waiting[written - 1].seq, written)
        if failure:
            raise DeliveryFailed(str(failure))
        return bool(waiting)

    def close(self) -> None:
        self._writer.close()


class KafkaRejectSink:
    name = "rejects"

    def __init__(self, settings: KafkaSettings, outbox: Outbox) -> None:
        self.delivered, self._outbox = 0, outbox
        self._writer = TopicWriter(settings, settings.rejects_topic, settings.max_reject_bytes)
        self._waiting_since: int | None = None

    def deliver(self) -> bool:
        waiting = self._outbox.rejects(_AT_ONCE)
        self._waiting_since = (self._waiting_since or wall_clock()) if waiting else None
        written, failure = self._writer.write([_whole(reject) for reject in waiting])
        if isinstance(failure, _REFUSALS):
            failure = self._write_alone(waiting[written])
            written += failure is None
        if written:
            self.delivered += written
            self._outbox.delete_rejects(up_to=waiting[written - 1].seq)
            self._waiting_since = None
        if failure:
            raise DeliveryFailed(str(failure))
        return bool(waiting)

    def backlog(self) -> Backlog:
        return Backlog(self._outbox.count_rejects(), self._waiting_since)

    def close(self) -> None:
        self._writer.close()

    def _write_alone(self, reject: StoredReject) -> Exception | None:
        """Kafka refuses a batch as a whole, so find out whether this record is the cause."""
        _, failure = self._writer.write([_whole(reject)])
        if not isinstance(failure, _REFUSALS):
            return failure
        where = {"topic": reject.topic, "partition": reject.partition, "offset": reject.offset}
        log.warning("the rejects topic refused a record: sending its start", **where, cause=failure)
        return self._writer.write([_stand_in(reject)])[1]


def _whole(reject: StoredReject) -> Message:
    names = ("topic", "partition", "offset", "reason")
    headers = [(name, str(getattr(reject, name)).encode()) for name in names]
    # kafka-python wants a key or a value, and a compacted topic a key.
    key = reject.key or f"{reject.topic}/{reject.partition}/{reject.offset}".encode()
    return Message(reject.value, key, headers)


def _stand_in(reject: StoredReject) -> Message:
    value = reject.value or b""
    message = _whole(reject._replace(key=None, value=value[:_STAND_IN_BYTES]))
    message.headers.append(("truncated_from", str(len(value)).encode()))
    return message
