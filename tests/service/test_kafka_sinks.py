from contextlib import closing

import pytest

from harness.topics import read_topic
from ringwatch.engine.engine import Engine
from ringwatch.feeds.steps import Rejected
from ringwatch.kafka_client import open_admin
from ringwatch.limits import MAX_MESSAGE_BYTES
from ringwatch.settings.kafka import KafkaSettings
from ringwatch.settings.root import Settings
from ringwatch.sinks.kafka import KafkaAlertSink, KafkaRejectSink
from ringwatch.sinks.sink import DeliveryFailed
from ringwatch.store.state_store import StateStore
from ringwatch_algorithms.pool import ThreadPool
from tests.support.outbox import drain, store_alert
from tests.support.receivers import dead_end

pytestmark = pytest.mark.xdist_group("kafka")


def deliver_rejects(kafka, database, outbox, records):
    rejects = [Rejected("returns", "in", 2, n, "坏", *record) for n, record in enumerate(records)]
    with closing(StateStore(database)) as store:
        engine = Engine(Settings(), ThreadPool(1), store)
        engine.apply(*rejects)
        engine.commit()
    with closing(KafkaRejectSink(kafka, outbox)) as sink:
        assert sink.backlog().depth == len(records)
        drain(sink)
        assert sink.backlog() == (0, None)
    return read_topic(kafka, kafka.rejects_topic)


def test_alerts_wait_out_an_outage_and_arrive_once_in_order(kafka, database, outbox):
    alerts = [store_alert(database, group=f"g-{number}") for number in range(5)]
    store_alert(database, held=True)
    with dead_end() as dead:
        down = KafkaSettings(brokers=f"127.0.0.1:{dead.getsockname()[1]}", connect_timeout="200ms")
        with pytest.raises(DeliveryFailed, match="cannot connect"):
            KafkaAlertSink(down, outbox).deliver()
    for _ in range(2):
        with closing(KafkaAlertSink(kafka, outbox)) as sink:
            drain(sink)
    records = read_topic(kafka, kafka.alerts_topic)
    assert [(r.key.decode(), r.value) for r in records] == [
        (a.subject, a.to_json()) for a in alerts
    ]
    assert records[0].headers == [("content-type", b"application/cloudevents+json")]


def test_rejects_keep_their_bytes_and_say_where_they_came_from(kafka, database, outbox):
    sent = [(b"key", b"\xff\x00{"), (None, None), (None, b""), (None, b"x" * MAX_MESSAGE_BYTES)]
    records = deliver_rejects(kafka, database, outbox, sent)
    assert [record.value for record in records] == [value for _, value in sent]
    assert records[0].key == b"key"
    headers = {name: value.decode() for name, value in records[1].headers}
    assert headers == {"topic": "in", "partition": "2", "offset": "1", "reason": "坏"}


def test_a_reject_too_large_for_the_topic_blocks_no_other(kafka, database, outbox):
    with open_admin(kafka) as admin:
        small = {"num_partitions": 1, "configs": {"max.message.bytes": "2000"}}
        admin.create_topics({kafka.rejects_topic: small})
        admin.wait_for_topics([kafka.rejects_topic])
    values = [b"a", b"b" * 5000, b"c", b"d" * (2 * MAX_MESSAGE_BYTES), *[b"e" * 900] * 4]
    records = deliver_rejects(kafka, database, outbox, [(None, value) for value in values])
    headers = [dict(record.headers) for record in records]
    arrived = {int(h["offset"]): r.value for h, r in zip(headers, records, strict=True)}
    assert arrived == dict(enumerate(values)) | {1: b"b" * 256, 3: b"d" * 256}
    cut = {int(h["truncated_from"]) for h in headers if "truncated_from" in h}
    assert cut == {len(values[1]), len(values[3])}
