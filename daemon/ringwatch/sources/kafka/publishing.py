"""Sends batches to the input topics, as the messages that a producer would send."""

import math
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, Self

import msgspec
import numpy as np
from kafka import errors
from kafka.partitioner.default import murmur2
from numpy.typing import NDArray

from ringwatch.bars import Bars, Stamp, format_short, format_time
from ringwatch.errors import UserError
from ringwatch.feeds.holdings.batch import HoldingsBatch
from ringwatch.feeds.returns.batch import ReturnBatch
from ringwatch.feeds.steps import Batch
from ringwatch.feeds.trades.batch import TradeBatch
from ringwatch.kafka_client import close_producer, create_topics, open_producer
from ringwatch.settings.root import Settings

# Kafka's default limit is 1 MiB for a whole batch, with its headers.
_LONGEST_MESSAGE = 1_000_000
_UNCONFIRMED_BYTES = 8 * 2**20
_OFFSET_MINUTES = sorted([*range(-23 * 60, 24 * 60, 60), -1439, 1439], key=abs)
_encode = msgspec.json.Encoder().encode


class Publisher:
    """Use it in a `with` block, whose end waits until Kafka has confirmed every message."""

    def __init__(self, settings: Settings) -> None:
        self._kafka, self._bars = settings.kafka, settings.bars
        options = {"compression_type": "zstd", "batch_size": 2**18, "linger_ms": 20}
        self._producer = open_producer(self._kafka, **options)
        self._partition_counts: dict[str, int] = {}
        self._homes: dict[str, tuple[Sequence[str], NDArray[Any], NDArray[np.intp]]] = {}
        self._unconfirmed: deque[tuple[Any, str, int]] = deque()
        self._unconfirmed_bytes = 0
        self.sent = dict.fromkeys(self._kafka.topics.values(), 0)  # confirmed messages

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failed: object, *_: object) -> None:
        try:
            if not failed:
                self.confirm()
        finally:
            close_producer(self._producer)

    def send(self, batch: Batch) -> None:
        if isinstance(batch, HoldingsBatch):
            self._send_holdings(batch)
            return
        topic = self._kafka.topics[batch.feed]
        names, homes = self._homes_of(batch, topic)
        order = np.argsort(homes, kind="stable")
        # Trades keep their order, because a correction may carry an earlier time.
        if isinstance(batch, ReturnBatch):
            order = np.lexsort((homes, batch.times))
        times = np.unique(batch.times).tolist()
        written = {time: write_time(Stamp(batch.bar, time), self._bars) for time in times}
        cuts = np.diff(homes[order]) | np.diff(batch.times[order]) * isinstance(batch, ReturnBatch)
        for part in np.split(order, np.flatnonzero(cuts) + 1) if len(order) else ():
            time, accounts = written[int(batch.times[part[0]])], names[part].tolist()
            if isinstance(batch, ReturnBatch):
                returns = list(zip(accounts, batch.values[part].tolist(), strict=True))
                messages = _split_to_fit(time, "returns", dict, returns)
            else:
                assert isinstance(batch, TradeBatch)
                trades = _trades(batch, part, accounts, written)
                messages = _split_to_fit(time, "trades", list, trades)
            for message in messages:
                self._send(topic, int(homes[part[0]]), None, message)

    def confirm(self, leaving: int = 0) -> None:
        """Wait until no more than this many bytes are unconfirmed."""
        while self._unconfirmed_bytes > leaving:
            future, topic, size = self._unconfirmed.popleft()
            try:
                future.get()
            except errors.KafkaError as error:
                raise _stopped(topic, error) from None
            self._unconfirmed_bytes -= size
            self.sent[topic] += 1

    def _homes_of(self, batch: Batch, topic: str) -> tuple[NDArray[Any], NDArray[np.intp]]:
        """Each item's account, and its partition."""
        accounts, names, homes = self._homes.get(topic, ((), np.empty(0), np.empty(0, np.intp)))
        if batch.accounts is not accounts or len(batch.accounts) > len(names):
            count, names = self._partitions(topic), np.array(batch.accounts, object)
            homes = np.array([home(account, count) for account in batch.accounts], np.intp)
            self._homes[topic] = batch.accounts, names, homes
        return names[batch.codes], homes[batch.codes]

    def _send_holdings(self, batch: HoldingsBatch) -> None:
        topic = self._kafka.holdings_topic
        count = self._partitions(topic)
        times = {time for time, *_ in batch.updates}
        written = {time: write_time(Stamp(batch.bar, time), self._bars) for time in times}
        for time, account, positions, whole in batch.updates:
            about = {"time": written[time], "account": account}
            partition = home(account, count)
            for message in _holdings_messages(about, positions, whole):
                self._send(topic, partition, account.encode(), message)

    def _partitions(self, topic: str) -> int:
        if topic not in self._partition_counts:
            found = create_topics(self._kafka, topic, partitions=self._kafka.partitions)
            self._partition_counts[topic] = found[topic].partitions
        return self._partition_counts[topic]

    def _send(self, topic: str, partition: int, key: bytes | None, message: bytes) -> None:
        try:
            future = self._producer.send(topic, message, key, partition=partition)
        except errors.KafkaError as error:
            raise _stopped(topic, error) from None
        self._unconfirmed.append((future, topic, len(message)))
        self._unconfirmed_bytes += len(message)
        self.confirm(leaving=_UNCONFIRMED_BYTES)


def home(account: str, partitions: int) -> int:
    """The partition that Kafka's Java producer and kafka-python give a message with this key."""
    return int(murmur2(account.encode()) & 0x7FFFFFFF) % partitions


def write_time(stamp: Stamp, bars: Bars) -> str:
    """The plainest text that is read back as the same bar and the same instant."""
    # A daily bar is the date as written, so the text may need the offset that the file had.
    with_offsets = (
        format_time(stamp.time + m * 60_000).removesuffix("Z")
        + f"{'-' if m < 0 else '+'}{abs(m) // 60:02}:{abs(m) % 60:02}"
        for m in _OFFSET_MINUTES
    )
    candidates = chain([format_short(stamp.bar), format_time(stamp.time)], with_offsets)
    return next(text for text in candidates if bars.parse(text) == stamp)


def _split_to_fit(time: str, field: str, shape: type, items: list[Any]) -> Iterator[bytes]:
    message = _encode({"time": time, field: shape(items)})
    if len(message) <= _LONGEST_MESSAGE:
        yield message
        return
    step = len(items) // (len(message) // _LONGEST_MESSAGE + 1) + 1
    for start in range(0, len(items), step):
        yield from _split_to_fit(time, field, shape, items[start : start + step])


def _trades(
    batch: TradeBatch, part: NDArray[np.intp], accounts: list[str], times: Mapping[int, str]
) -> list[dict[str, Any]]:
    columns = batch.times, batch.instrument_codes, batch.quantities, batch.prices
    trades = []
    for item, account, time, code, quantity, price in zip(
        part.tolist(), accounts, *(column[part].tolist() for column in columns), strict=True
    ):
        trade = {"account": account, "instrument": batch.instruments[code], "quantity": quantity}
        optional = {
            "time": times[time] if len(times) > 1 else None,
            "price": None if math.isnan(price) else price,
            "id": batch.ids[item] if batch.ids else None,
        }
        trades.append(
            trade | {name: value for name, value in optional.items() if value is not None}
        )
    return trades


def _holdings_messages(
    about: dict[str, str], positions: Mapping[str, float], whole: bool
) -> Iterator[bytes]:
    if whole:
        message = _encode(about | {"positions": positions})
        if len(message) <= _LONGEST_MESSAGE:
            yield message
            return
        yield _encode(about | {"positions": {}})
    for instrument, weight in positions.items():
        yield _encode(about | {"instrument": instrument, "weight": weight})


def _stopped(topic: str, error: Exception) -> UserError:
    return UserError(
        f"Kafka did not take a message for {topic}: {error}. Publish the same files again once "
        "that is put right: what arrives twice counts once."
    )
