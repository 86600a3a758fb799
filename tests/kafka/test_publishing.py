import json

import numpy as np
import pytest

from harness.messages import START, date
from harness.topics import read_topic
from ringwatch.errors import UserError
from ringwatch.feeds.holdings.batch import HoldingsBatch, HoldingsUpdate
from ringwatch.feeds.returns.batch import ReturnBatch
from ringwatch.kafka_client import create_topics, open_admin, open_producer
from ringwatch.settings.root import Settings
from ringwatch.sources.kafka.publishing import Publisher

pytestmark = pytest.mark.xdist_group("kafka")


def publish(kafka, *batches):
    with Publisher(Settings(kafka=kafka)) as publisher:
        for batch in batches:
            publisher.send(batch)


def bar_of(accounts, times=START):
    count = len(accounts)
    values = np.random.default_rng(0).normal(0, 0.01, count)
    return ReturnBatch(START, accounts, np.arange(count), np.resize(times, count), values)


def test_an_account_goes_where_a_keyed_message_would(kafka):
    accounts = [f"{number:06}" for number in range(30)] + ["易方达"]
    create_topics(kafka, kafka.returns_topic, partitions=5)
    batch = bar_of(accounts, [START + 1, START])
    publish(kafka, batch)
    found, times = {}, {}
    for record in read_topic(kafka, kafka.returns_topic):
        message = json.loads(record.value)
        times.setdefault(record.partition, []).append(message["time"])
        found |= {key: (record.partition, value) for key, value in message["returns"].items()}
    assert times[0] == [date(0), date(0) + "T00:00:00.001Z"]
    with open_producer(kafka) as producer:
        keyed = [producer.send(kafka.returns_topic, b"", key.encode()) for key in accounts]
        homes = [future.get(60).partition for future in keyed]
    assert [found[key] for key in accounts] == list(zip(homes, batch.values, strict=True))


def test_a_large_bar_is_split_to_fit(kafka):
    accounts = [f"{number:0200}" for number in range(10_000)]
    publish(kafka.model_copy(update={"partitions": 1}), bar_of(accounts))
    records = read_topic(kafka, kafka.returns_topic)
    assert [len(record.value) < 2**20 for record in records] == [True] * 3
    assert [key for record in records for key in json.loads(record.value)["returns"]] == accounts


def test_a_portfolio_too_large_for_one_message_goes_position_by_position(kafka):
    positions = {f"{number:0250}": number + 1.0 for number in range(4000)}
    publish(kafka, HoldingsBatch(START, [HoldingsUpdate(START, "a", positions, True)]))
    records = read_topic(kafka, kafka.holdings_topic)
    first, *rest = (json.loads(record.value) for record in records)
    assert first == {"time": date(0), "account": "a", "positions": {}}
    assert {message["instrument"]: message["weight"] for message in rest} == positions
    assert {record.key for record in records} == {b"a"}


def test_a_message_that_kafka_refuses_is_an_error(kafka):
    with open_admin(kafka) as admin:
        topic = {"num_partitions": 1, "configs": {"max.message.bytes": "200"}}
        admin.create_topics({kafka.returns_topic: topic}, wait_for_metadata=True)
    with pytest.raises(UserError, match=f"did not take a message for {kafka.returns_topic}"):
        publish(kafka, bar_of([str(number) for number in range(100)]))
