"""Where each close cut the input. Kafka keeps these, so a restored state repeats the same runs."""

import hashlib
import math
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from threading import Event, Thread

import msgspec
import structlog
from kafka import TopicPartition, errors

from ringwatch.kafka_client import describe_inputs, open_admin, open_consumer
from ringwatch.settings.kafka import KafkaSettings

LAST_CUT = "last cut"  # its name in the source's memory
_PATIENCE_SECONDS = 60

log = structlog.get_logger()


class FeedCut(msgspec.Struct, frozen=True):
    """The records below these offsets had been applied, up to this bar."""

    bar: int | None = None
    closes: bool = False
    topic_id: str = ""
    horizons: dict[int, int] = {}
    wrong_times: tuple[tuple[int, int], ...] = ()  # rejected since the last cut


class Cut(msgspec.Struct, frozen=True):
    after: str  # the id of the cut before. Each new state folder starts a chain of its own.
    feeds: dict[str, FeedCut]

    @property
    def id(self) -> str:
        return hashlib.sha256(self.encode()).hexdigest()[:24]

    def encode(self) -> bytes:
        return msgspec.json.encode(self)


def cuts_after(last: str, messages: Iterable[bytes]) -> Iterator[Cut]:
    """Where a chain forks, the branch that was written last is taken."""
    following = {}
    for message in messages:
        with suppress(ValueError, RecursionError):  # not one of ours
            cut = msgspec.json.decode(message, type=Cut)
            following[cut.after] = cut
    while last in following:
        yield following[last]
        last = following[last].id


class RecordedCuts:
    """Reads the topic once, on a thread, because an outage would block it."""

    def __init__(self, settings: KafkaSettings, last: str) -> None:
        self._settings, self._last, self._stopping = settings, last, Event()
        self.found: list[Cut] | None = None if last else []
        self._due, self._failure = math.inf, "the broker sends none of its records"
        self._thread = Thread(target=self._work, name="kafka-cuts", daemon=True)

    @property
    def problem(self) -> str:
        """No bar closes until the topic is read, so a long wait must not pass for a quiet feed."""
        if self.found is not None or time.monotonic() < self._due:
            return ""
        return f"cannot read {self._settings.cuts_topic}: {self._failure}"

    def start(self) -> None:
        if self._thread.ident is None:
            self._due = time.monotonic() + _PATIENCE_SECONDS
            self._thread.start()

    def close(self) -> None:
        self._stopping.set()

    def _work(self) -> None:
        while self.found is None and not self._stopping.is_set():
            try:
                self.found = list(cuts_after(self._last, self._read()))
            except (errors.AuthorizationError, errors.InvalidTopicError) as error:
                log.warning("earlier runs cannot be looked up", problem=str(error))
                self.found = []
            except Exception as error:
                self._failure = str(error) or type(error).__name__
                self._stopping.wait(0.5)

    def _read(self) -> Iterator[bytes]:
        topic = self._settings.cuts_topic
        with open_admin(self._settings) as admin:
            found, denied = describe_inputs(admin, [topic])
        if denied:
            raise errors.TopicAuthorizationFailedError(topic)
        if not found:
            return
        partition = TopicPartition(topic, 0)
        with open_consumer(self._settings, fetch_max_wait_ms=50) as consumer:
            consumer.assign([partition])
            consumer.seek(partition, consumer.beginning_offsets([partition])[partition])
            end = consumer.end_offsets([partition])[partition]
            while consumer.position(partition) < end and not self._stopping.is_set():
                records = consumer.poll(100).get(partition, ())
                yield from (record.value for record in records if record.value)
        if self._stopping.is_set():
            raise InterruptedError
