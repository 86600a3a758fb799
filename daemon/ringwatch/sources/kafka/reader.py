"""Fetches records into their buffers, and pauses the partitions that run ahead."""

import gc
import time
from collections.abc import Mapping
from operator import attrgetter
from typing import Any

from kafka import TopicPartition, errors

from ringwatch.feeds.decoding import Decoded, Decoder, Record
from ringwatch.kafka_consumer import UnreadableBatch
from ringwatch.sources.kafka.compaction import CompactionCheck
from ringwatch.sources.kafka.continuity import report_loss
from ringwatch.sources.kafka.metadata import Metadata, MetadataPoller
from ringwatch.sources.kafka.partition_buffer import PartitionBuffer
from ringwatch.sources.kafka.stuck import StuckPartitions
from ringwatch.sources.kafka.watermark import Watermark

CONSUMER_OPTIONS = {
    "max_poll_records": 10_000,
    "fetch_max_bytes": 8 * 2**20,  # however many partitions there are; a longer message still comes
    # A broker has one fetch at a time, so a resumed partition waits this long behind idle ones.
    "fetch_max_wait_ms": 100,
}
# Shared between all partitions. Decoded, it takes a few times as much memory.
_READ_AHEAD_BYTES = 16 * 2**20
_essentials = attrgetter("offset", "key", "value")


class Reader:
    def __init__(
        self,
        poller: MetadataPoller,
        watermarks: Mapping[str, Watermark],
        decoders: Mapping[str, Decoder],
        accept_gaps: bool,
    ) -> None:
        self._poller, self._watermarks, self._decoders = poller, watermarks, decoders
        self._accept_gaps = accept_gaps
        self._consumer: Any = None
        self._buffers: dict[Any, PartitionBuffer] = {}
        self._paused: set[Any] = set()
        self._stuck = StuckPartitions(poller)
        self._compaction: dict[Any, CompactionCheck] = {}
        self._polled_metadata = False
        self.last_read = float("-inf")
        self.problem = ""

    def follow(self, metadata: Metadata, changed: bool) -> None:
        """Take in metadata that the buffers have been checked against."""
        if changed:
            self.drop_consumer()
        self._buffers = {
            TopicPartition(topic, number): buffer
            for topic in metadata.topics
            for number, buffer in self._watermarks[topic].buffers.items()
        }
        for key in self._buffers.keys() - self._compaction.keys():
            buffer = self._buffers[key]
            history_end = buffer.end if buffer.bar is None else 0
            self._compaction[key] = CompactionCheck(key, history_end, self._accept_gaps)
        if self._consumer is None and self._buffers and metadata.asked_at > self.last_read:
            self._connect()
        awaited = {key: self._buffers[key].read for key in self._awaited()}
        refusals = self._consumer.refusals if self._consumer else {}
        self.problem = self._stuck.find_problem(metadata, awaited, refusals)
        self._polled_metadata = True

    def read(self, wait: float) -> None:
        if self._consumer is None:
            time.sleep(wait)
            return
        if not wait and not self._awaited():  # there are bars in hand, and polling is not free
            return
        try:
            fetched = self._fetch(wait)
        except errors.LogTruncationError as error:
            report_loss(
                f"Kafka has lost records that were already read: {error}", self._accept_gaps
            )
            for key, diverged in error.divergent_offsets.items():
                self._buffers[key].seek(diverged.offset if diverged else 0)
            self.drop_consumer()
            return
        except Exception as error:  # after any error, its next poll may spin for ever
            self._stuck.note_failure(error)
            self.drop_consumer()
            return
        self.last_read, now = time.monotonic(), time.time_ns() // 1_000_000
        for key, records in fetched.items():
            if key in self._consumer.compacted:
                self._consumer.compacted.remove(key)
                self._compaction[key].note_gap(max(self._buffers[key].end, records[-1][0] + 1))
            self._compaction[key].check(records)
            self._buffers[key].add(_decode(self._decoders[key.topic], records, now), self.last_read)
            self._stuck.note_progress(key)

    def drop_consumer(self) -> None:
        """The next one starts where the buffers end, after they have been checked again."""
        if self._consumer:
            self.close()
            self._poller.order_consumer()

    def close(self) -> None:
        if self._consumer:
            self._consumer.close()
        self._consumer, self._paused = None, set()

    def _connect(self) -> None:
        self._consumer = self._poller.take_consumer()
        if self._consumer:
            self._consumer.assign(list(self._buffers))
            for key, buffer in self._buffers.items():
                self._consumer.seek(key, buffer.read)

    def _fetch(self, wait: float) -> dict[Any, list[Record]]:
        share = _READ_AHEAD_BYTES // len(self._buffers)
        paused = {
            key
            for key, buffer in self._buffers.items()
            if buffer.queued_bytes > share and self._watermarks[key.topic].ahead(buffer)
        }
        self._consumer.pause(*paused - self._paused)
        self._consumer.resume(*self._paused - paused)
        self._paused = paused
        fetched = _poll(self._consumer, wait)
        if self._polled_metadata or not fetched:
            self._polled_metadata = False
            # Transaction markers and aborted records move only the position.
            for key in set(self._awaited()) - fetched.keys():
                position = self._consumer.position(key, timeout_ms=0)
                if position > self._buffers[key].read:
                    self._buffers[key].read = position
                    self._stuck.note_progress(key)
        return fetched

    def _awaited(self) -> list[Any]:
        """The partitions whose unread records hold their feed back."""
        return [
            key
            for key, buffer in self._buffers.items()
            if buffer.read < buffer.end and not self._watermarks[key.topic].ahead(buffer)
        ]


def _decode(decoder: Decoder, records: list[Record], now: int) -> list[Decoded]:
    results = decoder.decode(records, now)
    for decoded in results:
        if isinstance(value := decoded.records[0][2], UnreadableBatch):
            decoded.flaw = value.reason  # the decoder has only found that it is not JSON
    return results


def _poll(consumer: Any, wait: float) -> dict[Any, list[Record]]:
    # kafka-python's records die here. Collections while they live would cost a quarter of the time.
    collecting = gc.isenabled()
    gc.disable()
    try:
        polled = consumer.poll(wait * 1000)
        return {key: list(map(_essentials, polled.pop(key))) for key in list(polled)}
    finally:
        if collecting:
            gc.enable()
