"""Late and unordered data through a real broker and the real daemon."""

import json
import shutil

import pytest

from harness.fault_market import FIRST_BAR
from harness.forked_daemon import ForkedDaemon
from harness.topics import environment, read_topic, send
from ringwatch.bars import DAY, format_short
from ringwatch.engine.engine import Engine
from ringwatch.engine.offline import replay
from ringwatch.kafka_client import create_topics
from ringwatch.settings.root import Settings
from ringwatch.sources.demo_market import CALM_BARS, DemoMarket
from ringwatch.store.backup import back_up
from ringwatch.store.database import Database
from ringwatch_algorithms.pool import ThreadPool

pytestmark = pytest.mark.xdist_group("kafka")
MARKET, START = DemoMarket(), CALM_BARS - 45
EVERYONE, RING = range(300), set(MARKET.cast(0)[:8].tolist())


def bars(start, stop):
    return [MARKET.batches(number, FIRST_BAR + number * DAY)[0] for number in range(start, stop)]


def send_by_account(kafka, start, stop, rows):
    batches = bars(start, stop)
    for partition in (0, 1):
        messages = [
            {"time": format_short(b.bar), "account": b.accounts[row], "return": b.values[row]}
            for row in rows
            for b in batches
            if row % 2 == partition
        ]
        send(kafka, kafka.returns_topic, messages, partition)


def catch_up(kafka, state):
    """The group alerts that this start sends."""
    before = len(read_topic(kafka, kafka.alerts_topic))
    env = environment(kafka) | {"RINGWATCH_KAFKA__QUIET": "200ms"}
    with ForkedDaemon(state, env, until_idle=True) as daemon:
        assert daemon.wait() == 0
    sent = [record.value for record in read_topic(kafka, kafka.alerts_topic)[before:]]
    return [alert for alert in sent if json.loads(alert)["type"].startswith("ringwatch.group.")]


def in_time_order(stop):
    alerts = replay(Engine(Settings(), ThreadPool(1)), bars(START, stop))
    return [alert.id for alert in alerts if not alert.held]


def ids(alerts):
    return [json.loads(alert)["id"] for alert in alerts]


def test_a_backfill_by_account_alerts_as_a_replay_and_a_restore_repeats_late_runs(kafka, tmp_path):
    state, backup = tmp_path / "state", tmp_path / "backup"
    create_topics(kafka, kafka.returns_topic, partitions=2)
    send_by_account(kafka, START, CALM_BARS + 18, EVERYONE)
    first = catch_up(kafka, state)
    assert ids(first) == in_time_order(CALM_BARS + 18) != []
    with Database(state, exclusive=True) as database:
        back_up(database, backup)

    # The ring's returns come weeks late, so it is seen to grow later than a replay sees it.
    send_by_account(kafka, CALM_BARS + 18, CALM_BARS + 42, [r for r in EVERYONE if r not in RING])
    live = catch_up(kafka, state)
    send_by_account(kafka, CALM_BARS + 18, CALM_BARS + 42, RING)
    send_by_account(kafka, CALM_BARS + 42, CALM_BARS + 46, EVERYONE)
    live += catch_up(kafka, state)
    assert live and ids(first + live) != in_time_order(CALM_BARS + 46)

    shutil.rmtree(state)
    assert catch_up(kafka, backup) == live
