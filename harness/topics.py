"""Writing to and reading from topics, for tests and benchmarks."""

import json
import uuid

from kafka import TopicPartition

from ringwatch.kafka_client import (
    create_topics,
    describe_topics,
    open_admin,
    open_consumer,
    open_producer,
)
from ringwatch.settings.kafka import KafkaSettings

_TOPICS = ("returns_topic", "holdings_topic", "trades_topic", "alerts_topic", "rejects_topic")


def unique_topics(address):
    """Settings for topics that do not exist yet, and a consumer group of their own."""
    name = uuid.uuid4().hex[:8]
    topics = {setting: f"{name}.{setting.removesuffix('_topic')}" for setting in _TOPICS}
    return KafkaSettings(brokers=address, group=name, **topics)


def environment(kafka):
    """The variables that point a ringwatch command at these topics."""
    names = ("brokers", "group", *_TOPICS)
    return {f"RINGWATCH_KAFKA__{name.upper()}": getattr(kafka, name) for name in names}


def encode(value):
    return json.dumps(value).encode() if isinstance(value, dict) else value


def send(kafka, topic, values, partition=0, key=None, **options):
    """Dicts go as JSON, and bytes and None as they are. A missing topic is created."""
    create_topics(kafka, topic, partitions=partition + 1)
    with open_producer(kafka, **{"max_request_size": 2**31 - 1} | options) as producer:
        futures = [producer.send(topic, encode(v), key, partition=partition) for v in values]
        for future in futures:
            future.get(60)


def read_topic(kafka, topic):
    with open_admin(kafka) as admin:
        found = describe_topics(admin, [topic])
    if not found:
        return []
    partitions = [TopicPartition(topic, number) for number in range(found[topic].partitions)]
    records = []
    with open_consumer(kafka, fetch_max_wait_ms=50) as consumer:
        consumer.assign(partitions)
        for partition, start in consumer.beginning_offsets(partitions).items():
            consumer.seek(partition, start)
        ends = consumer.end_offsets(partitions)
        while any(consumer.position(partition) < end for partition, end in ends.items()):
            for fetched in consumer.poll(100).values():
                records += fetched
    return sorted(records, key=lambda record: (record.partition, record.offset))
