from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.daemon import wait_for
from ringwatch.bars import DAY
from ringwatch.catalog import DETECTORS
from ringwatch.settings.root import Settings
from ringwatch.sinks.alertmanager import AlertmanagerSink
from ringwatch.sinks.firing_alerts import FiringAlerts
from ringwatch.sinks.sink import DeliveryFailed, wall_clock
from ringwatch.store.alert_log import insert_alert
from ringwatch.store.database import Database
from ringwatch.store.delivery import Heading, Outbox
from ringwatch.store.deployment import name_deployment
from ringwatch.tracking.alerts import SEVERITIES, Alert
from tests.support.outbox import drain, store_alert, stored_events
from tests.support.receivers import Alertmanager

CONSOLE = "https://ringwatch.example.com"


@pytest.fixture
def alertmanager(tmp_path, receiver):
    with Alertmanager(tmp_path / "alertmanager", receiver) as started:
        yield started


def sink_for(alertmanager, outbox, caught_up_at=lambda: wall_clock() + 1, **own):
    settings = Settings(sinks={"alertmanager": {"urls": [alertmanager.url], **own}})
    (url,) = settings.sinks.alertmanager.urls
    return AlertmanagerSink(url, settings, outbox, CONSOLE, caught_up_at)


def firing(alertmanager):
    return sorted((a["labels"]["group"], a["labels"]["severity"]) for a in alertmanager.firing())


def test_a_group_notifies_once_and_resolves_when_it_dissolves(database, outbox, alertmanager):
    sink = sink_for(alertmanager, outbox, labels={"market": "equities"})
    formed = store_alert(database, data={"priority": 0, "case": "c-1", "pattern": "ahead"})
    drain(sink)
    (alert,) = wait_for(lambda: alertmanager.notified("firing"))
    assert alert["generatorURL"] == f"{CONSOLE}/alerts/{formed.id}"
    assert alert["annotations"]["members"] == "000001, 基金"
    passed_on = {"priority": "0", "case": "c-1", "pattern": "ahead"}
    assert alert["annotations"].items() >= passed_on.items()
    assert alert["labels"] == {
        "alertname": "RingwatchGroup",
        "service": "ringwatch",
        "group": "g-1",
        "detector": "returns",
        "severity": "warning",
        "market": "equities",
    }

    shrank = store_alert(database, "shrank", severity="info", members=tuple(map(str, range(40))))
    drain(sink)
    (alert,) = alertmanager.firing()
    assert alert["annotations"]["alert_id"] == shrank.id
    assert alert["annotations"]["members"].endswith("29 and 10 more")

    store_alert(database, "dissolved", severity="info")
    drain(sink)
    wait_for(lambda: alertmanager.notified("resolved"))
    assert alertmanager.firing() == []
    assert len(alertmanager.notified("firing")) == 1
    assert sink.backlog().depth == 0


def test_merging_holding_back_and_rising_severity(database, outbox, alertmanager):
    sink = sink_for(alertmanager, outbox)
    for group in "abcd":
        store_alert(database, group=group)
    store_alert(database, "existing", "e", held=True)
    drain(sink)
    assert firing(alertmanager) == [(group, "warning") for group in "abcd"]
    store_alert(database, "merged", "a", parents=("a", "b"))
    store_alert(database, "shrank", "c", held=True)
    store_alert(database, "split", "d", "critical", parents=("d",))
    store_alert(database, "split", "f", parents=("d",))
    drain(sink)
    expected = [("a", "warning"), ("c", "warning"), ("d", "critical"), ("f", "warning")]
    assert firing(alertmanager) == expected


def test_a_live_ring_keeps_firing_through_alerts_that_are_held_back(database, outbox, alertmanager):
    sink = sink_for(alertmanager, outbox)
    sent = {store_alert(database, group=group).id for group in "ab"}
    store_alert(database, "existing", "old", held=True)
    drain(sink)
    store_alert(database, "grew", "a", "critical", held=True, members=("not", "to", "be", "named"))
    store_alert(database, "merged", "old", held=True, parents=("old", "b"))
    for each in (sink, sink_for(alertmanager, outbox)):  # the second is after a restart
        drain(each)
        assert firing(alertmanager) == [("a", "warning"), ("b", "warning")]
        assert {alert["annotations"]["alert_id"] for alert in alertmanager.firing()} == sent
    for group in ("a", "old"):
        store_alert(database, "dissolved", group, held=True)
    drain(sink)
    assert alertmanager.firing() == []


def test_catching_up_notifies_only_for_what_is_recent_and_still_there(
    database, outbox, alertmanager
):
    caught_up_at = 0
    sink = sink_for(alertmanager, outbox, lambda: caught_up_at)
    store_alert(database, group="last-year", age=365 * DAY)
    store_alert(database, group="came-and-went", age=9 * DAY)
    store_alert(database, group="last-week", age=7 * DAY)
    store_alert(database, group="last-quarter", age=100 * DAY, detector="holdings")
    drain(sink)
    assert alertmanager.firing() == []
    assert sink.backlog().depth > 0
    store_alert(database, "dissolved", "came-and-went", age=2 * DAY)
    caught_up_at = wall_clock() + 1
    drain(sink)
    wait_for(lambda: len(alertmanager.notified("firing")) >= 2)
    notified = sorted(alert["labels"]["group"] for alert in alertmanager.notified("firing"))
    assert notified == [group for group, _ in firing(alertmanager)] == ["last-quarter", "last-week"]
    assert sink.backlog().depth == 0


def test_a_new_detector_takes_its_history_from_its_feeds(
    database, outbox, alertmanager, monkeypatch
):
    for name, feeds in {"quick": ("trades",), "slow": ("trades", "holdings")}.items():
        monkeypatch.setitem(DETECTORS, name, DETECTORS["returns"]._replace(feeds=feeds))
    sink = sink_for(alertmanager, outbox)
    for detector in ("quick", "slow", "removed"):
        for days in (7, 100, 200):
            store_alert(database, group=f"{detector}-{days}", age=days * DAY, detector=detector)
    drain(sink)
    groups = {group for group, _ in firing(alertmanager)}
    assert groups == {"quick-7", "slow-7", "slow-100", "removed-7", "removed-100"}


def test_resending_renews_the_lease_and_refills_a_restarted_instance(
    database, outbox, alertmanager
):
    sink = sink_for(alertmanager, outbox)
    for number in range(150):
        store_alert(database, group=f"g-{number}")
    drain(sink)
    first_end = max(alert["endsAt"] for alert in alertmanager.firing())
    alertmanager.stop()
    sink.resend()
    with pytest.raises(DeliveryFailed):
        sink.deliver()
    assert alertmanager.start().firing() == []
    drain(sink)
    assert len(alertmanager.firing()) == 150
    assert min(alert["endsAt"] for alert in alertmanager.firing()) > first_end


def test_a_group_that_dissolved_just_before_a_restart_is_resolved(database, outbox, alertmanager):
    for group in "ab":
        store_alert(database, group=group)
    drain(sink_for(alertmanager, outbox))
    assert len(alertmanager.firing()) == 2
    store_alert(database, "dissolved", "a")
    drain(sink_for(alertmanager, outbox, lambda: 0))
    assert firing(alertmanager) == [("b", "warning")]


def test_one_deployments_recovery_leaves_the_others_alert_firing(tmp_path, alertmanager):
    def report(folder, kind):
        with Database(folder, exclusive=True) as database, closing(Outbox(database)) as outbox:
            name = name_deployment(database, None)
            data = {"condition": "no_data", "about": "source", "severity": "warning", "summary": ""}
            alert = Alert(kind, f"ringwatch.health.{kind}", wall_clock(), "no_data:source", data)
            with database.write() as sql:
                insert_alert(sql, alert)
            drain(sink_for(alertmanager, outbox))
        assert {event["source"] for event in stored_events(folder)} == {f"ringwatch/{name}"}
        return name

    report(tmp_path / "equities", "no_data")
    bonds = report(tmp_path / "bonds", "no_data")
    assert len(alertmanager.firing()) == 2
    report(tmp_path / "equities", "recovered")
    assert [alert["labels"]["deployment"] for alert in alertmanager.firing()] == [bonds]


def test_an_upgrade_or_a_new_name_leaves_what_is_firing_alone(database, outbox, alertmanager):
    store_alert(database, group="before")
    drain(sink_for(alertmanager, outbox))
    assert name_deployment(database, "equities") == name_deployment(database, None) == "equities"
    store_alert(database, "grew", "before")
    store_alert(database, group="after")
    drain(sink_for(alertmanager, outbox))
    named = [(a["labels"]["group"], a["labels"].get("deployment")) for a in alertmanager.firing()]
    assert sorted(named) == [("after", "equities"), ("before", None)]


def test_a_wrong_address_shows_before_there_is_anything_to_send(outbox, alertmanager):
    alertmanager.url += "/wrong"
    with pytest.raises(DeliveryFailed, match="HTTP 404"):
        sink_for(alertmanager, outbox).deliver()


changes = st.tuples(
    st.sampled_from(["formed", "grew", "shrank", "dissolved"]),
    st.sampled_from("abc"),
    st.sampled_from(SEVERITIES),
    st.booleans(),
)


@given(st.lists(changes, max_size=30))
def test_each_live_group_fires_once_at_its_highest_severity(history):
    alerts, expected = FiringAlerts("info", lambda _: DAY), {}
    for seq, (kind, group, severity, deliver) in enumerate(history, 1):
        name = f"ringwatch.group.{kind}"
        alerts.read(Heading(seq, name, "returns", group, seq, severity, deliver, seq, None))
        if kind == "dissolved":
            expected.pop(group, None)
        elif deliver:
            expected[group] = max(expected.get(group, "info"), severity, key=SEVERITIES.index)
    alerts.forget_resolved(len(history), DAY)
    assert sorted(alerts.all) == sorted(expected.items())
