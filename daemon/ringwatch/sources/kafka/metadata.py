"""A thread for every call that an outage can block, so that polling never waits for one."""

import threading
import time
from collections.abc import Mapping, Set
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any

import structlog
from kafka import OffsetAndMetadata, OffsetSpec, TopicPartition, errors

from ringwatch.errors import UserError
from ringwatch.kafka_client import (
    TopicInfo,
    describe_inputs,
    open_admin,
    open_consumer,
    security_options,
)
from ringwatch.settings.kafka import KafkaSettings

Key = tuple[str, int]
_COMMIT_EVERY = 1.0
_RENEW_EVERY = 3600  # Kafka forgets the offsets of a topic that is quiet for a week
_FAREWELL = 2.0

log = structlog.get_logger()


@dataclass(frozen=True)
class Metadata:
    """What the brokers said. To a consumer, an outage looks just like a quiet topic."""

    asked_at: float
    reachable_since: float
    topics: Mapping[str, TopicInfo]
    starts: Mapping[Key, int]
    ends: Mapping[Key, int]  # past any open transaction, whose records must be waited for
    stable_ends: Mapping[Key, int] = field(default_factory=dict)  # before one; of `suspects` only
    denied: Set[str] = frozenset()  # topics that may not be read; they are not in `topics`

    def why_absent(self, topic: str) -> str:
        if topic in self.denied:
            return f"Kafka does not allow this user to read topic {topic}"
        return f"topic {topic} does not exist"


class MetadataPoller:
    def __init__(self, settings: KafkaSettings, consumer_options: Mapping[str, Any]) -> None:
        security_options(settings)  # a file that cannot be read is a mistake, not an outage
        self._settings, self._consumer_options = settings, consumer_options
        self.interval = min(0.5, settings.quiet.total_seconds() / 4)
        self.latest: Metadata | None = None  # None while the brokers are out of reach
        self.problem = ""
        self.to_commit: Mapping[Key, int] = {}
        self.suspects: list[Any] = []  # partitions that may be stuck
        self._committed: Mapping[Key, int] = {}
        self._next_commit = self._renew_at = 0.0
        self._commit_failed = False
        self._admin: Any = None
        self._consumer_wanted = True
        self._consumers: SimpleQueue[Any] = SimpleQueue()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._work, name="kafka-metadata", daemon=True)

    def start(self) -> None:
        if self._thread.ident is None:
            self._thread.start()

    def order_consumer(self) -> None:
        self._consumer_wanted = True

    def take_consumer(self) -> Any:
        """The consumer that was ordered, or None if it is not ready."""
        with suppress(Empty):
            return self._consumers.get_nowait()

    def close(self) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(_FAREWELL)

    def _work(self) -> None:
        while not self._stopping.is_set():
            try:
                self._round()
            except Exception as error:  # kafka-python raises more than its own errors
                self._fail(error)
            self._stopping.wait(self.interval)
        if self._admin:
            self._commit()
            self._admin.close()
        if consumer := self.take_consumer():
            consumer.close()

    def _round(self) -> None:
        self._admin = self._admin or open_admin(self._settings)
        if self._consumer_wanted:
            consumer = open_consumer(self._settings, **self._consumer_options)
            self._consumer_wanted = False
            self._consumers.put(consumer)
        asked_at = time.monotonic()
        topics, denied = describe_inputs(self._admin, self._settings.topics.values())
        keys = [TopicPartition(name, n) for name in topics for n in range(topics[name].partitions)]
        starts = self._offsets(keys, OffsetSpec.EARLIEST)
        ends = self._offsets(keys, OffsetSpec.LATEST)
        suspects = [key for key in self.suspects if key in ends]
        stable_ends = self._offsets(suspects, OffsetSpec.LATEST, "read_committed")
        now = time.monotonic()
        # A broker that hung has kept the producers waiting too.
        prompt = now - asked_at < self._settings.connect_timeout.total_seconds()
        since = self.latest.reachable_since if self.latest and prompt else now
        if self.problem:
            log.info("Kafka is reachable again")
        self.latest = Metadata(asked_at, since, topics, starts, ends, stable_ends, denied)
        self.problem = ""
        if now >= self._next_commit:
            self._next_commit = now + _COMMIT_EVERY
            self._commit()

    def _offsets(
        self, keys: list[Any], spec: Any, level: str = "read_uncommitted"
    ) -> dict[Key, int]:
        found = self._admin.list_partition_offsets(dict.fromkeys(keys, spec), level)
        return {key: found[key].offset for key in keys}

    def _fail(self, error: Exception) -> None:
        problem = str(error) if isinstance(error, UserError) else f"Kafka failed: {error}"
        if problem != self.problem:
            log.warning("Kafka is out of reach", problem=problem)
        self.latest, self.problem = None, problem
        if self._admin:  # a new client asks the bootstrap servers where the brokers are now
            admin, self._admin = self._admin, None
            admin.close()

    def _commit(self) -> None:
        """Only lag monitors read these offsets, so a failure stops nothing."""
        wanted = self.to_commit
        if not wanted or (wanted == self._committed and time.monotonic() < self._renew_at):
            return
        offsets = {
            TopicPartition(*key): OffsetAndMetadata(at, "", -1) for key, at in wanted.items()
        }
        try:
            for error in self._admin.alter_group_offsets(self._settings.group, offsets).values():
                if error is not errors.NoError:
                    raise error
            self._committed, self._commit_failed = wanted, False
            self._renew_at = time.monotonic() + _RENEW_EVERY
        except errors.KafkaError as error:
            if not (self._commit_failed or isinstance(error, errors.RetriableError)):
                log.warning("offsets for lag monitors are not committed", problem=str(error))
                self._commit_failed = True
