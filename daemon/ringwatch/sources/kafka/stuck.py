"""Finds a partition that makes no progress, and the reason."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import structlog

from ringwatch.sources.kafka.metadata import Metadata, MetadataPoller

_STUCK_SECONDS = 120

log = structlog.get_logger()


class StuckPartitions:
    def __init__(self, poller: MetadataPoller) -> None:
        self._poller = poller
        self._rounds: Counter[Any] = Counter()  # of metadata, since a partition last moved
        self._failure = ""

    def note_progress(self, partition: Any) -> None:
        del self._rounds[partition]

    def note_failure(self, error: Exception) -> None:
        name = type(error).__name__  # a MemoryError has no words of its own
        failure = str(error) if name in str(error) else f"{name}: {error}".rstrip(": ")
        if failure != self._failure:
            log.warning("reading from Kafka failed", problem=failure)
        self._failure = failure

    def find_problem(
        self, metadata: Metadata, awaited: Mapping[Any, int], refusals: Mapping[Any, str]
    ) -> str:
        """Call once for each metadata, with the next offset of each partition that is awaited."""
        self._rounds = Counter({key: self._rounds[key] + 1 for key in awaited})
        self._failure = self._failure if awaited else ""
        waited = {key: count * self._poller.interval for key, count in self._rounds.most_common()}
        self._poller.suspects = [key for key in waited if waited[key] > _STUCK_SECONDS / 2]
        for key in waited:
            if waited[key] > _STUCK_SECONDS and key in metadata.stable_ends:
                if awaited[key] >= metadata.stable_ends[key]:
                    cause = "a producer's transaction is still open"
                elif key in refusals:
                    cause = f"the broker answers {refusals[key]}"
                else:
                    cause = self._failure or "the broker sends none of the records that it has"
                where = f"{key.topic} partition {key.partition} at offset {awaited[key]}"
                return f"cannot read {where}: {cause}"
        return ""
