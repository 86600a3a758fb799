import logging
import socket
import threading

import pytest
from kafka import KafkaAdminClient
from kafka.errors import MessageSizeTooLargeError

from harness.broker import PASSWORD, USER, free_ports
from harness.topics import read_topic, send
from ringwatch.errors import UserError
from ringwatch.kafka_client import (
    Unreachable,
    create_topics,
    describe_topics,
    open_admin,
    open_consumer,
    open_producer,
)
from ringwatch.settings.kafka import KafkaSettings
from ringwatch.settings.root import load_settings
from ringwatch.sources.kafka.source import KafkaSource

pytestmark = pytest.mark.xdist_group("kafka")


def secure(broker, **changes):
    login = {"sasl": "SCRAM-SHA-512", "username": USER, "password": PASSWORD}
    tls = {"brokers": broker.secure_address, "tls": True, "ca_file": broker.certificate}
    return KafkaSettings(**tls | login | changes)


def test_only_missing_topics_are_created(kafka):
    create_topics(kafka, kafka.returns_topic, partitions=2)
    create_topics(kafka, *kafka.topics.values(), partitions=3)
    with open_admin(kafka) as admin:
        found = describe_topics(admin, [*kafka.topics.values(), kafka.alerts_topic])
    counts = {name: topic.partitions for name, topic in found.items()}
    assert counts == {kafka.returns_topic: 2, kafka.holdings_topic: 3, kafka.trades_topic: 3}
    assert len({topic.id for topic in found.values()}) == 3


def test_a_large_topic_takes_the_longest_message(kafka):
    create_topics(kafka, kafka.rejects_topic, message_bytes=kafka.max_reject_bytes)
    send(kafka, kafka.rejects_topic, [bytes(16 * 2**20)])
    assert len(read_topic(kafka, kafka.rejects_topic)[0].value) == 16 * 2**20


@pytest.mark.parametrize(("cap", "granted"), [(8 * 2**20, 8 * 2**20), (2 * 2**20, 1_048_588)])
def test_a_large_topic_is_created_where_messages_are_capped(kafka, monkeypatch, cap, granted):
    def capped(admin, topics, create=KafkaAdminClient.create_topics, **options):
        (topic,) = topics.values()
        if int(topic["configs"].get("max.message.bytes", 0)) > cap:
            topic["configs"]["max.message.bytes"] = "-1"  # which this broker refuses
        return create(admin, topics, **options)

    monkeypatch.setattr(KafkaAdminClient, "create_topics", capped)
    create_topics(kafka, kafka.rejects_topic, message_bytes=kafka.max_reject_bytes)
    send(kafka, kafka.rejects_topic, [bytes(granted - 100)])
    with pytest.raises(MessageSizeTooLargeError):
        send(kafka, kafka.rejects_topic, [bytes(granted)])


def test_clients_keep_within_the_limits_of_event_hubs(kafka):
    for open_client in (open_admin, open_consumer, open_producer):
        with open_client(kafka) as client:
            assert client.config["request_timeout_ms"] > 20_000
            assert client.config["metadata_max_age_ms"] < 240_000
            assert client.config["connections_max_idle_ms"] < 240_000
            assert client.config.get("max_request_size", 0) < 1_046_528


def test_scram_over_tls_works_and_logs_no_password(broker, kafka, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, logger="kafka")
    (tmp_path / "password").write_text(PASSWORD + "\r\n")
    from_file = secure(broker, password=None, password_file=tmp_path / "password")
    send(from_file, kafka.returns_topic, [b"hello"])
    assert [record.value for record in read_topic(secure(broker), kafka.returns_topic)] == [
        b"hello"
    ]
    assert "SCRAM-SHA-512" in caplog.text
    assert PASSWORD not in caplog.text + repr(secure(broker))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"password": "a-wrong-one"}, "wrong username or password"),
        ({"ca_file": None}, "certificate"),
    ],
)
def test_a_refused_connection_names_its_cause(broker, change, cause):
    with pytest.raises(Unreachable, match=cause) as caught:
        open_admin(secure(broker, connect_timeout="2s", **change))
    assert "a-wrong-one" not in str(caught.value)


@pytest.mark.parametrize("open_client", [open_admin, open_consumer, open_producer])
def test_a_failed_attempt_leaves_no_thread(open_client):
    before = set(threading.enumerate())
    with pytest.raises(Unreachable, match="REFUSED"):
        open_client(KafkaSettings(brokers=f"127.0.0.1:{free_ports(1)[0]}", connect_timeout="200ms"))
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("tls", [False, True])
def test_a_server_that_never_answers_is_given_up(tls):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(Unreachable, match=r"no answer|timed out"):
            open_admin(KafkaSettings(brokers=address, tls=tls, connect_timeout="200ms"))


def test_a_certificate_that_cannot_be_read_stops_the_source_at_once(tmp_path):
    settings = load_settings(flags={"kafka": {"tls": True, "ca_file": tmp_path / "missing.pem"}})
    with pytest.raises(UserError, match=r"cannot read kafka\.ca_file"):
        KafkaSource(settings, {}, {}, lambda *_: True, until_idle=False)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"brokers": "kafka"}, "HOST:PORT"),
        ({"brokers": "kafka:99999"}, "HOST:PORT"),
        ({"returns_topic": "my returns"}, "topic's name"),
        ({"rejects_topic": "ringwatch.returns"}, "different names"),
        ({"ca_file": "ca.pem"}, "need tls"),
        ({"username": "u", "password": PASSWORD}, "a login needs sasl"),
    ],
)
def test_settings_that_cannot_work_are_refused(flags, cause):
    with pytest.raises(UserError, match=cause) as caught:
        load_settings(flags={"kafka": flags})
    assert PASSWORD not in str(caught.value)
