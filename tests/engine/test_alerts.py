import json

import pytest

from harness.scripted import finding
from ringwatch import __version__
from ringwatch.reference import Account, Reference
from tests.support.timeline import EVERYONE, Timeline


def test_an_alert_is_a_cloud_event_with_its_evidence(watch):
    watch.sees("abc")
    (event,) = watch.stored()
    data = event.pop("data")
    assert event == {
        "specversion": "1.0",
        "id": watch.alerts[0].id,
        "source": "ringwatch",
        "subject": data["group"],
        "type": "ringwatch.group.formed",
        "time": "2020-01-08T00:00:00Z",
        "datacontenttype": "application/json",
    }
    assert (data["detector"], data["members"], data["suppressed"]) == ("returns", [*"abc"], None)
    assert (data["evidence"]["p_value"], data["evidence"]["version"]) == (1e-7, __version__)


def test_the_settings_hash_follows_the_settings(watch):
    watch.sees("ab")
    watch.restart(critical_margin=99)
    watch.sees("ab", "cd")
    assert len({event["data"]["evidence"]["settings_hash"] for event in watch.stored()}) == 2


def test_other_facts_about_a_member_give_another_id_but_the_same_group(watch, tmp_path):
    other = Timeline(tmp_path / "other")
    other.sees(), other.sees()
    other.engine.use_reference(Reference({"a": Account(affiliation="North")}))
    assert watch.sees("ab") == other.sees("ab")
    assert watch.alerts[0].subject == other.alerts[0].subject
    assert watch.alerts[0].id != other.alerts[0].id


def test_severity_follows_the_margin(watch):
    watch.restart(critical_margin=10)
    watch.sees(finding("ab", 0.1), finding("cd", 3), finding("ef", 30))
    assert [alert.data["severity"] for alert in watch.alerts] == ["warning", "warning", "critical"]


def test_stronger_and_wider_leads_come_first_and_other_news_last(watch):
    watch.sees("wxyz")
    watch.sees("wxy")
    found = finding("ab", 1), finding("cd", 20), finding("efghi", 20)
    assert watch.sees("wxy", *found) == ["shrank wxy", "formed ab", "formed cd", "formed efghi"]
    priorities = [alert.data["priority"] for alert in watch.alerts]
    assert priorities == sorted(set(priorities))
    assert "5 separate parties" in watch.alerts[-1].data["priority_reason"]


def test_groups_of_two_detectors_share_a_case(watch):
    watch.sees(feed="holdings")
    watch.sees("abc", "xy")
    cases = [alert.data["case"] for alert in watch.alerts]
    watch.sees("abcd", "mn", feed="holdings")
    assert [alert.data["case"] in cases for alert in watch.alerts] == [True, False]


def test_a_group_of_one_company_corroborates_nothing(watch):
    watch.engine.use_reference(Reference(dict.fromkeys("abc", Account(affiliation="North"))))
    watch.sees("abc", feed="holdings")
    assert watch.sees("abz") == ["formed abz"]
    data = watch.alerts[0].data
    assert (data["severity"], data["evidence"]["corroborated_by"]) == ("warning", [])


def test_the_other_detector_raises_severity_and_changes_no_id(watch, book):
    book.sees("abc", feed="returns")
    book.sees("abcd")
    watch.sees(feed="holdings")
    watch.sees("abcd", feed="holdings")
    (agreed,), (alone,) = book.alerts, watch.alerts
    assert (alone.data["severity"], agreed.data["severity"]) == ("warning", "critical")
    assert len(agreed.data["evidence"]["corroborated_by"]) == 1
    assert agreed.id == alone.id


@pytest.mark.parametrize(("size", "id_length", "whole"), [(3000, 6, True), (3000, 256, False)])
def test_a_huge_group_stays_under_64_kib(tmp_path, size, id_length, whole):
    members = [f"{number:0{id_length}d}" for number in range(size)]
    watch = Timeline(tmp_path)
    watch.sees(members, reporting=[*members, *EVERYONE])
    (alert,) = watch.alerts
    assert len(alert.to_json()) < 64 * 1024
    data = json.loads(alert.to_json())["data"]
    assert (data["members"] == members, "members" in data["shortened"]) == (whole, not whole)
    assert data["member_count"] == size
    assert watch.sql("SELECT count(*) FROM alert_members") == [(size,)]
