"""`publish`, then `run --until-idle`, against `replay`."""

import csv
import json

import pytest

from harness.broker import PASSWORD, USER, free_ports
from harness.daemon import Daemon
from harness.messages import START, date
from harness.topics import environment, read_topic, send
from ringwatch.sources.demo_market import CALM_BARS, DemoMarket

pytestmark = pytest.mark.xdist_group("kafka")


def finish(folder, *arguments, env=None):
    """The exit status, stdout and stderr."""
    with Daemon(folder, *arguments, env=env) as command:
        return command.wait(), command.stdout.read_text(), command.stderr.read_text()


def write_market(folder, days):
    """As a desk in Shanghai would write it, so that the date as written is not the UTC date."""
    market = DemoMarket()
    returns, holdings = [["time", *market.accounts]], [["time", "account", "instrument", "weight"]]
    for day in days:
        time = date(day) + "T00:00:00+08:00"
        bar, *reports = market.batches(day, START)
        returns.append([time, *bar.values.tolist()])
        for update in (update for report in reports for update in report.updates):
            holdings += [[time, update.account, *held] for held in update.positions.items()]
    for name, rows in {"returns.csv": returns, "holdings.csv": holdings}.items():
        with (folder / name).open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    return "--returns", "returns.csv", "--holdings", "holdings.csv"


def test_the_daemon_sends_what_replay_prints_over_scram_and_tls(broker, kafka, tmp_path):
    files = write_market(tmp_path, range(CALM_BARS - 60, CALM_BARS + 45))
    status, printed, notes = finish(tmp_path, "replay", *files)
    assert status == 0, notes
    replayed = [json.loads(line) for line in printed.splitlines()]
    assert {alert["data"]["detector"] for alert in replayed} == {"returns", "holdings"}

    secure = {
        "BROKERS": broker.secure_address,
        "TLS": "true",
        "CA_FILE": str(broker.certificate),
        "SASL": "SCRAM-SHA-512",
        "USERNAME": USER,
        "PASSWORD": PASSWORD,
        "QUIET": "200ms",
    }
    env = environment(kafka) | {f"RINGWATCH_KAFKA__{name}": text for name, text in secure.items()}
    status, _, notes = finish(tmp_path, "publish", *files, env=env)
    assert status == 0, notes
    assert f"Published 420 messages to {kafka.returns_topic}." in notes
    bad = [b"rubbish", b'{"time": "2999-01-01", "account": "F0001", "return": 0.5}']
    send(kafka, kafka.returns_topic, bad, partition=2)
    env["RINGWATCH_LOG__LEVEL"] = "debug"
    status, _, logs = finish(tmp_path, "run", "--until-idle", env=env)
    assert status == 0, logs
    assert PASSWORD not in notes + logs

    sent = [json.loads(record.value) for record in read_topic(kafka, kafka.alerts_topic)]
    ids = [alert["id"] for alert in sent if alert["type"].startswith("ringwatch.group.")]
    assert sorted(ids) == sorted(alert["id"] for alert in replayed)
    rejects = read_topic(kafka, kafka.rejects_topic)
    assert [record.value for record in rejects] == bad
    assert {name: value.decode() for name, value in rejects[1].headers} == {
        "topic": kafka.returns_topic,
        "partition": "2",
        "offset": "106",
        "reason": "time 2999-01-01T00:00:00Z is in the future",
    }


def test_publish_without_a_broker_says_so(tmp_path):
    address, env = f"127.0.0.1:{free_ports(1)[0]}", {"RINGWATCH_KAFKA__CONNECT_TIMEOUT": "300ms"}
    files = write_market(tmp_path, range(2))
    status, _, notes = finish(tmp_path, "publish", *files, "--brokers", address, env=env)
    assert status == 1
    assert f"ringwatch: cannot connect to Kafka at {address}" in notes
    assert "Traceback" not in notes
