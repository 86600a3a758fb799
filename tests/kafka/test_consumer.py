"""What the consumer makes of batches that kafka-python's own cannot get past."""

import tracemalloc
from contextlib import closing

import pytest
from kafka import KafkaConsumer, TopicPartition
from kafka.record.default_records import DefaultRecordBatchBuilder

from harness.topics import read_topic, send
from ringwatch import kafka_client, kafka_consumer
from ringwatch.kafka_client import describe_topics, open_admin, open_consumer, open_producer
from ringwatch.kafka_consumer import UnreadableBatch
from tests.support.compaction import compact_until, create_compacted

pytestmark = pytest.mark.xdist_group("kafka")
MIB = 2**20


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(kafka_consumer, "MAX_BATCH_BYTES", MIB)


def test_the_empty_marker_that_compaction_leaves_is_passed(kafka, monkeypatch):
    topic = kafka.holdings_topic
    create_compacted(kafka, topic)
    with open_producer(kafka, transactional_id=kafka.group) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        producer.send(topic, b"old", b"a").get(60)
        # A successor ends it under a new epoch, as a Java producer of Kafka 4 ends every one.
        with open_producer(kafka, transactional_id=kafka.group) as successor:
            successor.init_transactions()
    send(kafka, topic, [b"new"], key=b"a")

    def stalls_the_plain_consumer(_):
        with monkeypatch.context() as patch:
            patch.setattr(kafka_client, "Consumer", KafkaConsumer)
            try:
                read_topic(kafka, topic)
            except RuntimeError as error:
                return "StopIteration" in str(error)

    compact_until(kafka, topic, b"", stalls_the_plain_consumer)
    assert [r.value for r in read_topic(kafka, topic) if r.key == b"a"] == [b"new"]


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_a_batch_that_unpacks_too_far_is_stood_in_for(kafka, small_batches, codec):
    values = [b"before", bytes(8 * MIB), b"after"]
    send(kafka, kafka.returns_topic, values, compression_type=codec, batch_size=0)
    before, large, after = (record.value for record in read_topic(kafka, kafka.returns_topic))
    assert (before, after, type(large)) == (b"before", b"after", UnreadableBatch)
    assert "offsets 1 to 1 cannot be read: it unpacks to more than 1 MiB" in large.reason


def test_a_poll_unpacks_little_and_loses_nothing(kafka, small_batches):
    values = [bytes([number]) * (MIB // 2) for number in range(40)]
    send(kafka, kafka.returns_topic, [bytes(60 * MIB), *values], compression_type="zstd")
    key, seen = TopicPartition(kafka.returns_topic, 0), []
    with closing(open_consumer(kafka)) as consumer:
        consumer.assign([key])
        consumer.seek(key, 0)
        tracemalloc.start()
        try:
            while consumer.position(key) <= len(values):
                seen += [record.value[-1] for record in consumer.poll(100).get(key, [])]
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        assert not consumer.compacted
    assert seen[1:] == list(range(40))
    assert peak < 10 * MIB


def test_a_malformed_record_stops_nothing_after_its_batch(kafka, monkeypatch):
    class Latin1(str):
        def encode(self, *_):
            return super().encode("latin-1")

    def with_a_header(builder, offset, timestamp, key, value, headers, **options):
        headers = [(Latin1("é"), b"")] if value == b"bad" else headers
        return append(builder, offset, timestamp, key, value, headers, **options)

    append = DefaultRecordBatchBuilder.append
    monkeypatch.setattr(DefaultRecordBatchBuilder, "append", with_a_header)
    send(kafka, kafka.returns_topic, [b"bad", b"good"], batch_size=0)
    bad, good = (record.value for record in read_topic(kafka, kafka.returns_topic))
    assert "utf-8" in bad.reason and good == b"good"


def test_a_broker_without_topic_ids_is_described(kafka):
    send(kafka, kafka.returns_topic, [b""])
    older = kafka_client._open(kafka_client.KafkaAdminClient, kafka, {"api_version": (2, 7)})
    with older, open_admin(kafka) as newer:
        (without,), (known,) = (
            describe_topics(admin, [kafka.returns_topic]).values() for admin in (older, newer)
        )
    assert known.id and without == known._replace(id="")
