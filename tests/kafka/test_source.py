import time
from contextlib import suppress
from datetime import timedelta

import pytest
from kafka import TopicPartition
from kafka.errors import RetriableError
from structlog.testing import capture_logs

from harness.daemon import wait_for
from harness.messages import START, day_of, flatten, many, one, outline, portfolio, trade
from harness.topics import encode, send
from ringwatch.bars import DAY
from ringwatch.errors import UserError
from ringwatch.kafka_client import create_topics, describe_topics, open_admin, open_producer
from ringwatch.sinks.sink import wall_clock
from ringwatch.sources.kafka import cuts, reader, stuck, watermark
from tests.support.follower import Follower

pytestmark = pytest.mark.xdist_group("kafka")


@pytest.fixture
def follower(kafka):
    return Follower(kafka)


def test_all_forms_over_several_partitions_and_an_empty_one(kafka, follower):
    create_topics(kafka, *kafka.topics.values(), partitions=3)
    send(kafka, kafka.returns_topic, [one(0, "a"), b"rubbish", one(1, "a")], partition=0)
    send(kafka, kafka.returns_topic, [many(0, "bc"), many(1, "bc")], partition=2)
    assert follower.catch_up() == "x a0 b0 c0 |0 a1 b1 c1 |1"

    position = {"time": "2020-01-03", "account": "a", "instrument": "y", "weight": 2}
    send(kafka, kafka.holdings_topic, [portfolio(0, "a", x=1), position, None], 1, key=b"a")
    with follower.running():
        assert flatten(follower.read_to(8)) == [
            ("held", 0, "a", {"x": 1}),
            ("close", 0),
            ("held", 2, "a", {"y": 2}),
            ("held", 2, "a", {}),
            ("close", 2),
        ]
        assert follower.source.status().lag == dict.fromkeys(kafka.topics, 0)


def test_todays_trades_stay_open_through_a_pause_and_late_ones_are_counted(kafka, follower):
    today = day_of(wall_clock())
    send(kafka, kafka.trades_topic, [trade(today - 7, "a"), trade(today - 7, "b")])
    with follower.running(until_idle=False, quiet_trades=timedelta(seconds=0.2)):
        assert outline(follower.read_to(2)).endswith(f"|{today - 7}")
        send(kafka, kafka.trades_topic, [trade(today, "a")])
        follower.until(lambda _: follower.applied() == 3)
        lunch_ends = time.monotonic() + 1.5
        assert outline(follower.until(lambda _: time.monotonic() > lunch_ends)) == ""
        send(kafka, kafka.trades_topic, [trade(today - 7, "c")])
        follower.until(lambda status: status.delays["trades"].late == 1)
        assert follower.closed == {"trades": START + (today - 7) * DAY}


def test_every_codec_is_read(kafka, follower):
    for day, codec in enumerate(["gzip", "snappy", "lz4", "zstd", None]):
        # Long enough to shrink, or the producer would send it as it is.
        message = one(day, "a") | {"note": "z" * 2000}
        send(kafka, kafka.returns_topic, [message], compression_type=codec)
    assert follower.catch_up() == "a0 |0 a1 |1 a2 |2 a3 |3 a4 |4"


def test_aborted_records_are_skipped_and_an_open_transaction_holds_the_bar(
    kafka, follower, monkeypatch
):
    monkeypatch.setattr(stuck, "_STUCK_SECONDS", 1)
    create_topics(kafka, kafka.returns_topic, partitions=2)
    send(kafka, kafka.returns_topic, [one(0, "a"), one(1, "a")])

    def begin(message):
        producer.begin_transaction()
        producer.send(kafka.returns_topic, encode(message), partition=1).get(60)

    with open_producer(kafka, transactional_id=kafka.group) as producer:
        producer.init_transactions()
        begin(one(0, "aborted"))
        producer.abort_transaction()
        begin(one(0, "b"))
        with follower.running():
            early = follower.until(lambda _: follower.applied() == 2)
            early += follower.until(lambda status: "partition 1 at offset 2" in status.problem)
            assert "transaction is still open" in follower.source.status().problem
            assert (outline(early), follower.source.status().idle) == ("", False)
            producer.commit_transaction()
            begin(one(9, "aborted"))
            producer.abort_transaction()
            assert outline(follower.read_to(8)) == "a0 b0 |0 a1 |1"


def test_a_topic_and_a_partition_that_come_later_are_picked_up(kafka, follower):
    with capture_logs() as logs, follower.running():
        follower.until(lambda status: status.idle)
        assert any(f"{kafka.returns_topic} does not exist" in line["event"] for line in logs)
        send(kafka, kafka.returns_topic, [one(0, "a")])
        assert outline(follower.read_to(1)) == "a0 |0"
        with open_admin(kafka) as admin:
            assert kafka.holdings_topic not in admin.list_topics()
            admin.create_partitions({kafka.returns_topic: 2})
            wait_for(lambda: partition_count(admin, kafka.returns_topic) == 2)
        send(kafka, kafka.returns_topic, [one(1, "b")], partition=1)
        assert outline(follower.read_to(2)) == "b1 |1"


def partition_count(admin, topic):
    return next((found.partitions for found in describe_topics(admin, [topic]).values()), 0)


def test_a_partition_that_runs_ahead_is_paused(kafka, follower, monkeypatch):
    monkeypatch.setattr(reader, "_READ_AHEAD_BYTES", 1000)
    monkeypatch.setattr(watermark, "_READ_AHEAD_BYTES", 1000)
    create_topics(kafka, kafka.returns_topic, partitions=2)
    bulky = [one(day, "a") | {"note": "z" * 600_000} for day in range(12)]
    send(kafka, kafka.returns_topic, bulky)
    with follower.running(quiet=timedelta(seconds=3)):
        buffers = follower.source._watermarks[kafka.returns_topic].buffers
        steps = follower.until(lambda _: follower.closed)
        assert buffers[0].read < 6
        steps += follower.read_to(12)
    assert outline(steps) == " ".join(f"a{day} |{day}" for day in range(12))


def test_offsets_are_committed_for_lag_monitors(kafka, follower):
    send(kafka, kafka.returns_topic, [one(0, "a"), one(1, "a")])
    key = TopicPartition(kafka.returns_topic, 0)
    with follower.running(), open_admin(kafka) as admin:
        follower.read_to(2)

        def committed():
            with suppress(RetriableError):  # the broker is still creating its offsets topic
                found = admin.list_group_offsets(kafka.group)[kafka.group]
                return key in found and found[key].offset == 2

        wait_for(committed, 60)


def test_offsets_lost_to_retention_are_loud_until_the_gap_is_accepted(kafka, follower):
    send(kafka, kafka.returns_topic, [one(0, "a")])
    follower.catch_up()
    send(kafka, kafka.returns_topic, [one(day, "a") for day in (1, 2, 3)])
    with open_admin(kafka) as admin:
        admin.delete_records({TopicPartition(kafka.returns_topic, 0): 3})
    with pytest.raises(UserError, match=r"lost offsets 1 to 2 .*RINGWATCH_KAFKA__ACCEPT_GAPS"):
        follower.catch_up()
    with capture_logs() as logs:
        assert follower.catch_up(accept_gaps=True) == "a3 |3"
    assert [line["loss"] for line in logs if line["log_level"] == "error"]
    assert follower.catch_up() == ""
    assert Follower(kafka).catch_up() == "a3 |3"


def test_a_recreated_topic_is_loud_until_the_gap_is_accepted(kafka, follower):
    send(kafka, kafka.returns_topic, [one(0, "a")], partition=1)
    with follower.running(), open_admin(kafka) as admin:
        follower.read_to(1)
        admin.delete_topics([kafka.returns_topic])
        follower.until(lambda status: "has been deleted" in status.problem)
        assert not follower.source.status().idle
        send(kafka, kafka.returns_topic, [one(1, "a"), one(2, "a")])
        with pytest.raises(UserError, match="was recreated"):
            follower.until(lambda _: False)
    with pytest.raises(UserError, match="was recreated"):
        follower.catch_up()
    assert follower.catch_up(accept_gaps=True) == "a1 |1 a2 |2"
    assert follower.catch_up() == ""


def test_a_stored_offset_past_the_end_is_loud(kafka, follower):
    send(kafka, kafka.returns_topic, [one(0, "a")])
    follower.catch_up()
    key = kafka.returns_topic, 0
    follower.positions[key] = follower.positions[key]._replace(offset=7)
    with pytest.raises(UserError, match="read to offset 7, but ends at 1"):
        follower.catch_up()


def test_an_outage_closes_no_bar_and_is_ridden_out_also_from_the_start(broker, kafka, follower):
    send(kafka, kafka.returns_topic, [one(0, "a"), one(1, "a")])
    latecomer = Follower(kafka)
    with follower.running(quiet=timedelta(seconds=6)), latecomer.running():
        assert outline(follower.until(lambda status: status.lag["returns"] == 2)) == ""
        with broker.down():
            assert outline(follower.until(lambda status: not status.reachable)) == ""
            assert outline(latecomer.until(lambda status: not status.reachable)) == ""
            assert broker.address in latecomer.source.status().problem
            assert not latecomer.source.status().idle
        send(kafka, kafka.returns_topic, [one(1, "b"), one(2, "a")])
        assert outline(follower.read_to(4)) == "a0 |0 a1 b1 |1 a2 |2"
        assert outline(latecomer.read_to(4)) == "a0 |0 a1 b1 |1 a2 |2"


def test_a_cuts_topic_that_cannot_be_read_is_named_as_the_cause(kafka, follower, monkeypatch):
    def refuse(*_, **__):
        raise RetriableError("no leader")

    send(kafka, kafka.returns_topic, [many(0, "ab")])
    create_topics(kafka, kafka.cuts_topic)
    monkeypatch.setattr(cuts, "_PATIENCE_SECONDS", 0)
    follower.memory = {cuts.LAST_CUT: "earlier"}
    with monkeypatch.context() as broken:
        broken.setattr(cuts, "open_consumer", refuse)
        with follower.running():
            assert not follower.until(lambda status: "no leader" in status.problem)
            assert kafka.cuts_topic in follower.source.status().problem
            broken.undo()
            assert outline(follower.until(lambda status: status.idle)) == "a0 b0 |0"
