"""`ringwatch run` from outside, on a real broker."""

import base64
import json
import resource
import signal

import pytest

from harness.daemon import Daemon, wait_for
from harness.topics import environment, read_topic, send
from ringwatch.bars import DAY
from ringwatch.feeds.holdings.batch import HoldingsBatch
from ringwatch.kafka_client import create_topics, describe_topics, open_admin
from ringwatch.settings.root import Settings
from ringwatch.sinks.sink import wall_clock
from ringwatch.sources.demo_market import CALM_BARS, REPORT_EVERY, DemoMarket
from ringwatch.sources.kafka.publishing import Publisher
from ringwatch.store.backup import back_up
from ringwatch.store.database import Database
from tests.support.outbox import stored_events
from tests.support.receivers import Alertmanager, Receiver, dead_end

pytestmark = pytest.mark.xdist_group("kafka")
SECRET = "whsec_" + base64.b64encode(b"hunter2-" * 4).decode()
# Reports of holdings, one a day up to today: three calm ones, the first ring, and so on.
REPORTS = range(CALM_BARS, CALM_BARS + 450, REPORT_EVERY)
CALM, FIRST_RING, STORY = 3, 4, 15
TODAY = wall_clock() // DAY * DAY


def publish(kafka, start, stop):
    market = DemoMarket()
    with Publisher(Settings(kafka=kafka)) as publisher:
        for day in range(start, stop):
            batches = market.batches(REPORTS[day], TODAY - (len(REPORTS) - day) * DAY)
            publisher.send(*(batch for batch in batches if isinstance(batch, HoldingsBatch)))


def run(folder, kafka, *flags, state="state", preexec_fn=None, **settings):
    settings = {"kafka__quiet": "200ms", "kafka__quiet_holdings": "200ms"} | settings
    env = environment(kafka) | {f"RINGWATCH_{k.upper()}": v for k, v in settings.items()}
    return Daemon(folder, "run", "--state", state, *flags, env=env, preexec_fn=preexec_fn)


def run_until_idle(folder, kafka, **options):
    with run(folder, kafka, "--until-idle", **options) as daemon:
        assert daemon.wait() == 0
    return daemon


def on_topic(kafka):
    return [json.loads(record.value) for record in read_topic(kafka, kafka.alerts_topic)]


def ids(events):
    return [event["id"] for event in events]


def test_the_published_demo_is_reported_on_the_topic_and_in_the_log(kafka, tmp_path):
    flags = "--publish", "--until-idle", "--write-reference", tmp_path
    with Daemon(tmp_path, "demo", *flags, env=environment(kafka)) as feed:
        assert feed.wait() == 0
    send(kafka, kafka.returns_topic, [b"not JSON"])
    daemon = run_until_idle(tmp_path, kafka, accounts="accounts.csv", returns__schedule="every 7d")
    events = on_topic(kafka)
    assert {event["data"]["detector"] for event in events} == {"returns", "holdings", "trades"}
    assert ids(events) == ids(daemon.logs("alert"))
    assert any("affiliation" in entry["reason"] for entry in daemon.logs("alert held back"))
    assert [record.value for record in read_topic(kafka, kafka.rejects_topic)] == [b"not JSON"]
    assert len(daemon.logs()) == len(daemon.stderr.read_text().splitlines())
    assert daemon.stdout.read_text() == ""


def test_a_stop_a_backup_and_a_full_disk_all_lead_to_the_same_alerts(kafka, tmp_path):
    def found(state):
        return ids(stored_events(tmp_path / state, "detector IS NOT NULL"))

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))

    publish(kafka, 0, STORY)
    with run(tmp_path, kafka, "--until-idle") as daemon:
        daemon.wait_for_log("alert")
        with Database(tmp_path / "state", exclusive=False) as database:
            back_up(database, tmp_path / "copy")
        assert daemon.wait() == 0
    publish(kafka, STORY, len(REPORTS))
    run_until_idle(tmp_path, kafka)
    assert len(found("state")) > 20

    with run(tmp_path, kafka, state="copy", preexec_fn=fill_the_disk) as daemon:
        assert daemon.wait() == 1
    assert "If the disk is full" in daemon.stderr.read_text().splitlines()[-1]
    assert "Traceback" not in daemon.stderr.read_text()
    with run(tmp_path, kafka, state="copy") as daemon:
        daemon.wait_for_log("alert", detector="holdings")
        assert daemon.stop() == 0
    run_until_idle(tmp_path, kafka, state="copy")
    assert found("copy") == found("state")
    sent = {json.dumps(event) for event in on_topic(kafka) if event["data"]["members"]}
    assert sent == set(map(json.dumps, stored_events(tmp_path / "state", "deliver")))


def test_every_sink_is_told_though_one_is_dead_and_no_secret_is_logged(kafka, tmp_path, receiver):
    publish(kafka, 0, FIRST_RING)
    with (
        dead_end() as dead,
        Receiver() as pager,
        Alertmanager(tmp_path / "first", pager) as first,
        Alertmanager(tmp_path / "second", pager) as second,
        run(
            tmp_path,
            kafka,
            log__level="debug",
            health__grace="1s",
            sinks__webhooks__desk__url=f"{receiver.url}/hunter2",
            sinks__webhooks__desk__secret=SECRET,
            sinks__webhooks__dead__url=f"http://a:hunter2@127.0.0.1:{dead.getsockname()[1]}/hunter2",
            sinks__webhooks__dead__secret=SECRET,
            sinks__alertmanager__urls=f"{first.url},http://a:hunter2@{second.address}",
            sinks__alertmanager__resend="1s",
        ) as daemon,
    ):

        def firing(name):
            alerts = first.firing() + second.firing()
            return [alert for alert in alerts if alert["labels"]["alertname"] == name]

        daemon.wait_for(
            lambda: len(firing("RingwatchGroup")) == len(firing("RingwatchHealth")) == 2
        )
        assert firing("RingwatchHealth")[0]["labels"]["about"] == "webhook:dead"
        link = firing("RingwatchGroup")[0]["generatorURL"]
        assert daemon.get(link.removeprefix(daemon.url), follow_redirects=True).is_success
        second.stop()
        daemon.wait_for(second.start().firing)

        publish(kafka, FIRST_RING, STORY)
        daemon.wait_for(lambda: first.notified("resolved") and not firing("RingwatchGroup"))
        assert daemon.metric("outbox_age_seconds", sink="webhook:dead") > 0
        assert daemon.metric("delivery_failures_total", sink="webhook:dead") > 0
        public = daemon.get("/metrics").text
        assert daemon.stop() == 0
    assert ids(receiver.taken) == ids(on_topic(kafka))
    public += daemon.stderr.read_text() + json.dumps(receiver.taken)
    assert "hunter2" not in public
    assert SECRET[6:] not in public


def test_sighup_takes_a_new_accounts_file_but_not_a_broken_one(kafka, tmp_path):
    accounts = tmp_path / "accounts.csv"
    accounts.write_text("account,affiliation\nF0001,Alone\n")
    publish(kafka, 0, CALM)
    with run(tmp_path, kafka, "--accounts", accounts) as daemon:
        daemon.wait_ready()
        rows = (f"{account},Everyone\n" for account in DemoMarket().accounts)
        accounts.write_text("account,affiliation\n" + "".join(rows))
        daemon.process.send_signal(signal.SIGHUP)
        assert daemon.wait_for_log("reloaded")["accounts"] == 300
        accounts.write_bytes(b"")
        daemon.process.send_signal(signal.SIGHUP)
        daemon.wait_for(lambda: daemon.metric("reference_reloads_total", outcome="failure"))
        publish(kafka, CALM, FIRST_RING)
        held = daemon.wait_for_log("alert held back", type="ringwatch.group.formed")
        with Daemon(tmp_path, "backup", "copy", "--state", "state") as backup:
            assert backup.wait() == 0
        assert daemon.stop(signal.SIGINT) == 0
    assert held["id"] in ids(stored_events(tmp_path / "copy"))
    assert "Everyone" in held["reason"]


def test_a_recreated_topic_halts_it_with_one_alert_until_that_is_put_right(kafka, tmp_path):
    send(kafka, kafka.returns_topic, [{"time": "2026-01-05", "account": "a", "return": 0.1}])
    run_until_idle(tmp_path, kafka)
    with open_admin(kafka) as admin:
        admin.delete_topics([kafka.returns_topic])
        wait_for(lambda: not describe_topics(admin, [kafka.returns_topic]))
    create_topics(kafka, kafka.returns_topic)
    for _ in range(2):
        with run(tmp_path, kafka) as daemon:
            assert daemon.wait() == 1
        assert "ACCEPT_GAPS" in daemon.stderr.read_text().splitlines()[-1]
    run_until_idle(tmp_path, kafka, kafka__accept_gaps="true")
    halted, recovered = on_topic(kafka)
    assert (halted["type"], recovered["subject"]) == ("ringwatch.health.halted", "halted:daemon")
    assert "ACCEPT_GAPS" in halted["data"]["summary"]


def test_with_no_broker_it_stays_up_says_so_and_refuses_a_twin(kafka, tmp_path):
    with dead_end() as dead:
        nowhere = "--brokers", f"127.0.0.1:{dead.getsockname()[1]}"
        quick = {"health__grace": "100ms", "kafka__connect_timeout": "300ms"}
        with run(tmp_path, kafka, *nowhere, **quick) as daemon:
            daemon.wait_for_log("alert", type="ringwatch.health.broker_unreachable")
            assert daemon.get("/healthz").is_success and daemon.get("/readyz").is_success
            assert daemon.metric("source_up") == 0
            same_port = "--listen", daemon.url.removeprefix("http://")
            for state, cause in (("state", "another Ringwatch"), ("other", "another --listen")):
                with run(tmp_path, kafka, *same_port, state=state) as twin:
                    assert twin.wait() == 1
                assert cause in twin.stderr.read_text()
            assert daemon.stop() == 0
    run_until_idle(tmp_path, kafka)
    about_source = [
        e["type"] for e in wait_for(lambda: on_topic(kafka)) if e["data"]["about"] == "source"
    ]
    assert about_source == ["ringwatch.health.broker_unreachable", "ringwatch.health.recovered"]
