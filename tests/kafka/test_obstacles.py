"""The source on compacted, denied and stuck topics, and on a cluster that gains topic ids."""

import pytest
from kafka import errors
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ResourcePattern, ResourceType
from kafka.consumer.fetcher import Fetcher
from structlog.testing import capture_logs

from harness.broker import PASSWORD, USER
from harness.daemon import Daemon, wait_for
from harness.messages import date, flatten, many, one, outline, portfolio
from harness.topics import environment, read_topic, send
from ringwatch import kafka_client, kafka_consumer
from ringwatch.errors import UserError
from ringwatch.feeds.steps import Rejected
from ringwatch.kafka_client import create_topics, describe_inputs, open_admin
from ringwatch.settings.kafka import KafkaSettings
from ringwatch.sources.kafka import metadata, stuck
from tests.support.compaction import compact_until, create_compacted
from tests.support.follower import Follower

pytestmark = pytest.mark.xdist_group("kafka")


def position(day, account, instrument):
    return {"time": date(day), "account": account, "instrument": instrument, "weight": 1}


def compact(kafka, topic, keyed, survivors, filler):
    for key, message in keyed:
        send(kafka, topic, [message], key=key)
    compact_until(kafka, topic, filler, lambda records: len(records) == survivors)


def test_messages_that_survive_compaction_are_read(kafka):
    topic = kafka.holdings_topic
    create_compacted(kafka, topic)
    keyed = [(b"a", portfolio(0, "a", x=1)), (b"a", portfolio(1, "a", y=1))]
    keyed += [(b"b x", position(1, "b", "x")), (b"b y", position(1, "b", "y"))]
    compact(kafka, topic, keyed, 3, portfolio(1, "filler", z=1))
    with capture_logs() as logs, Follower(kafka).running() as follower:
        events = flatten(follower.until(lambda status: status.idle))
    held = [event[2:] for event in events if event[0] == "held" and event[2] != "filler"]
    assert held == [("a", {"y": 1}), ("b", {"x": 1}), ("b", {"y": 1})]
    assert sum("compaction has removed" in line["event"] for line in logs) == 1


def test_one_surviving_position_is_not_taken_for_the_portfolio(kafka):
    create_compacted(kafka, kafka.holdings_topic)
    keyed = [(b"a", position(0, "a", name)) for name in "xy"]
    compact(kafka, kafka.holdings_topic, keyed, 1, portfolio(0, "filler", z=1))
    with pytest.raises(UserError, match=r"offset 1 is keyed by the account alone.*longer keys"):
        Follower(kafka).catch_up()
    assert Follower(kafka).catch_up(accept_gaps=True).startswith("a0")


def test_returns_lost_to_compaction_stop_a_reader_that_was_owed_them(kafka):
    create_compacted(kafka, kafka.returns_topic)
    send(kafka, kafka.returns_topic, [one(0, "a")], key=b"a")
    follower = Follower(kafka)
    assert follower.catch_up() == "a0 |0"
    compact(kafka, kafka.returns_topic, [(b"a", one(d, "a")) for d in (1, 2)], 1, many(2, "z"))
    with pytest.raises(UserError, match="is compacted"):
        follower.catch_up()
    assert Follower(kafka).catch_up().startswith("a2")


def test_a_batch_that_unpacks_too_far_is_rejected_and_reading_goes_on(kafka):
    values = [one(0, "a"), bytes(kafka_consumer.MAX_BATCH_BYTES), one(1, "a")]
    send(kafka, kafka.returns_topic, values, compression_type="zstd", batch_size=0)
    with Follower(kafka).running() as follower:
        steps = follower.read_to(3)
    assert outline(steps) == "x a0 |0 a1 |1"
    (reject,) = (step for step in steps if isinstance(step, Rejected))
    assert reject.reason.endswith("offsets 1 to 1 cannot be read: it unpacks to more than 64 MiB")


@pytest.mark.parametrize("cause", ["MemoryError", "the broker answers KafkaStorageError"])
def test_a_stuck_partition_is_reported_with_its_cause(kafka, monkeypatch, cause):
    def run_out_of_memory(_):
        raise MemoryError

    def from_a_bad_disk(fetcher, *request, handle=Fetcher._handle_fetch_response):
        for topic in request[-1].responses:
            for partition in topic.partitions:
                partition.error_code = errors.KafkaStorageError.errno
        handle(fetcher, *request)

    send(kafka, kafka.returns_topic, [one(0, "a") | {"": "z" * 999}], compression_type="zstd")
    monkeypatch.setattr(stuck, "_STUCK_SECONDS", 0.5)
    if cause == "MemoryError":
        monkeypatch.setattr(kafka_consumer._BoundedBatch, "_unpack", run_out_of_memory)
    else:
        monkeypatch.setattr(Fetcher, "_handle_fetch_response", from_a_bad_disk)
    with Follower(kafka).running() as follower:
        follower.until(lambda status: status.problem.endswith(f"0 at offset 0: {cause}"))
        assert not follower.source.status().reachable
        monkeypatch.undo()
        assert outline(follower.read_to(1)) == "a0 |0"


def test_a_cluster_that_gains_topic_ids_has_recreated_nothing(kafka, monkeypatch):
    def speaking_kafka_2_7(settings):
        return kafka_client._open(kafka_client.KafkaAdminClient, settings, {"api_version": (2, 7)})

    follower = Follower(kafka)
    send(kafka, kafka.returns_topic, [one(0, "a")])
    with monkeypatch.context() as patch:
        patch.setattr(metadata, "open_admin", speaking_kafka_2_7)
        assert follower.catch_up() == "a0 |0"
    assert [stored.topic_id for stored in follower.positions.values()] == [""]
    send(kafka, kafka.returns_topic, [one(1, "a")])
    assert follower.catch_up() == "a1 |1"
    assert all(stored.topic_id for stored in follower.positions.values())


@pytest.fixture
def login(broker):
    user = {"sasl": "SCRAM-SHA-512", "username": USER, "password": PASSWORD}
    return {"brokers": broker.secure_address, "tls": True, "ca_file": broker.certificate} | user


def allow(kafka, login, topic, operation, user=USER):
    """Once a topic has an ACL, the test broker denies whatever the ACLs do not allow."""
    pattern = ResourcePattern(ResourceType.TOPIC, topic)
    acl = ACL(f"User:{user}", "*", ACLOperation[operation], ACLPermissionType.ALLOW, pattern)
    with open_admin(kafka) as admin, open_admin(KafkaSettings(**login)) as restricted:
        assert not admin.create_acls([acl])["failed"]
        readable = (user, operation) == (USER, "READ")
        wait_for(lambda: bool(describe_inputs(restricted, [topic])[1]) != readable)


def follower_with(kafka, login):
    return Follower(KafkaSettings(**kafka.model_dump() | login))


@pytest.mark.parametrize("granted", [("READ", "another"), ("DESCRIBE", USER)])
def test_a_denied_topic_stops_no_other_and_is_read_once_allowed(kafka, login, granted):
    trade = {"time": date(0), "account": "a", "instrument": "x", "quantity": 1}
    send(kafka, kafka.returns_topic, [one(0, "a")])
    send(kafka, kafka.trades_topic, [trade])
    allow(kafka, login, kafka.trades_topic, *granted)
    with capture_logs() as logs, follower_with(kafka, login).running() as follower:
        assert outline(follower.read_to(1)) == "a0 |0"
        assert any(f"to read topic {kafka.trades_topic}" in line["event"] for line in logs)
        allow(kafka, login, kafka.trades_topic, "READ")
        follower.read_to(2)


def test_being_denied_the_only_topic_or_one_in_use_is_a_problem(kafka, login):
    def is_denied(follower, topic):
        with follower.running():
            follower.until(lambda status: status.problem.endswith(f"to read topic {topic}"))
            return not follower.source.status().reachable

    allow(kafka, login, kafka.trades_topic, "READ", "another")
    assert is_denied(follower_with(kafka, login), kafka.trades_topic)
    create_topics(kafka, kafka.holdings_topic)
    unread = kafka.model_copy(update={"returns_topic": f"{kafka.returns_topic}.unread"})
    allow(kafka, login, unread.returns_topic, "READ", "another")
    assert is_denied(follower_with(unread, login), unread.returns_topic)
    send(kafka, kafka.returns_topic, [one(0, "a")])
    follower = follower_with(kafka, login)
    assert follower.catch_up() == "a0 |0"
    allow(kafka, login, kafka.returns_topic, "DESCRIBE")
    assert is_denied(follower, kafka.returns_topic)


def test_the_daemon_needs_only_the_documented_rights_and_none_to_trades(kafka, login, tmp_path):
    create_topics(kafka, kafka.holdings_topic, kafka.alerts_topic, kafka.rejects_topic)
    send(kafka, kafka.returns_topic, [many(0, "abc"), b"rubbish", many(1, "abc")])
    allow(kafka, login, kafka.trades_topic, "READ", "another")
    allow(kafka, login, kafka.cuts_topic, "READ", "another")
    for topic in (kafka.returns_topic, kafka.holdings_topic):
        allow(kafka, login, topic, "READ")
    for topic in (kafka.alerts_topic, kafka.rejects_topic):
        allow(kafka, login, topic, "WRITE")
    own = {f"RINGWATCH_KAFKA__{k.upper()}": str(v) for k, v in (login | {"quiet": "200ms"}).items()}
    with Daemon(tmp_path, "run", "--until-idle", env=environment(kafka) | own) as daemon:
        assert daemon.wait() == 0
    assert [record.value for record in read_topic(kafka, kafka.rejects_topic)] == [b"rubbish"]
    assert not daemon.logs("alert")
    assert daemon.logs("cuts are not recorded, so a restore may differ")
