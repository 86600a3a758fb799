"""kafka-python's consumer, mended for compacted topics and for batches that unpack to gigabytes.

This reaches into private parts of kafka-python, which is why its minor version is pinned.
"""

import gzip
from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO
from typing import Any

import lz4.frame  # type: ignore[import-untyped]
import zstandard
from kafka import KafkaConsumer, errors
from kafka.codec import snappy_decode
from kafka.consumer.fetcher import Fetcher
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch

from ringwatch.limits import MAX_MESSAGE_BYTES

MAX_BATCH_BYTES = 4 * MAX_MESSAGE_BYTES
_OPENERS: dict[int, Callable[[BytesIO], Any]] = {
    DefaultRecordBatch.CODEC_GZIP: gzip.open,
    # Snappy has no stream, and needs none: its format cannot expand more than 22 times.
    DefaultRecordBatch.CODEC_SNAPPY: lambda packed: BytesIO(snappy_decode(packed.getvalue())),
    DefaultRecordBatch.CODEC_LZ4: lz4.frame.open,
    DefaultRecordBatch.CODEC_ZSTD: lambda packed: zstandard.ZstdDecompressor().stream_reader(
        packed, read_across_frames=True
    ),
}


class UnreadableBatch(bytes):
    """The value of a record that stands in for a whole batch: the batch as Kafka stores it."""

    reason: str


class Consumer(KafkaConsumer):  # type: ignore[misc]  # kafka-python has no types
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.unpacked = 0  # bytes, in this poll
        self.refusals: dict[Any, str] = {}  # partitions whose last fetch the broker refused
        self.compacted: set[Any] = set()  # partitions whose offsets were seen to have gaps
        self._fetcher.PartitionRecords = partial(_PartitionRecords, self)
        self._parse = self._fetcher._parse_fetched_data
        self._fetcher._parse_fetched_data = self._note_refusal

    def poll(self, *arguments: Any, **options: Any) -> Any:
        self.unpacked = 0
        return super().poll(*arguments, **options)

    def _note_refusal(self, fetch: Any) -> Any:
        """kafka-python retries most of them for ever, and says nothing."""
        self.refusals.pop(fetch.topic_partition, None)
        if code := fetch.partition_data.error_code:
            self.refusals[fetch.topic_partition] = errors.for_code(code).__name__
        return self._parse(fetch)


class _PartitionRecords(Fetcher.PartitionRecords):  # type: ignore[misc]
    """One partition's part of a fetch. It stands between kafka-python and the batches."""

    def __init__(self, consumer: Consumer, offset: int, key: Any, batches: Any, **options: Any):
        self._consumer, self._batches, self._expected = consumer, batches, offset
        super().__init__(offset, key, self, **options)

    def next_batch(self) -> Any:
        if self._consumer.unpacked > MAX_BATCH_BYTES:
            return None  # the rest is fetched again, so that one poll's memory is bounded
        batch = self._batches.next_batch()
        if not isinstance(batch, DefaultRecordBatch):
            return batch
        if batch.base_offset > self._expected or batch.records_count <= batch.last_offset_delta:
            self._consumer.compacted.add(self.topic_partition)
        self._expected = batch.next_offset
        return batch if batch.is_control_batch else _BoundedBatch(batch._buffer, self._consumer)

    def drain(self) -> None:
        self._batches = None  # the cycle through the iterator would keep the fetch in memory
        super().drain()

    def _contains_abort_marker(self, batch: Any) -> bool:
        """Compaction empties a transaction's marker, and leaves its batch."""
        return batch.records_count > 0 and bool(super()._contains_abort_marker(batch))


class _BoundedBatch(DefaultRecordBatch):  # type: ignore[misc]
    _buffer: bytearray
    _pos: int

    def __init__(self, stored: bytes, consumer: Consumer) -> None:
        super().__init__(stored)
        self._consumer = consumer

    def __iter__(self) -> Iterator[Any]:
        """The checksum has passed by now, so fetching a bad batch again could not help."""
        stored = self._buffer
        try:
            if self.compression_type and self.records_count:
                self._unpack()
            for _ in range(self.records_count):
                yield self._read_msg()
        except MemoryError:  # no fault of the batch
            raise
        except Exception as error:  # each codec has errors of its own
            value = UnreadableBatch(stored)
            span = f"offsets {self.base_offset} to {self.last_offset}"
            value.reason = f"the batch of {span} cannot be read: {error}"
            yield DefaultRecord(len(value), self.last_offset, 0, 0, None, value, [])

    def _unpack(self) -> None:
        unpacked = bytearray()
        with _OPENERS[self.compression_type](BytesIO(self._buffer[self._pos :])) as stream:
            while piece := stream.read(2**20):
                unpacked += piece
                self._consumer.unpacked += len(piece)
                if len(unpacked) > MAX_BATCH_BYTES:
                    raise ValueError(f"it unpacks to more than {MAX_BATCH_BYTES // 2**20} MiB")
        self._buffer, self._pos = unpacked, 0
