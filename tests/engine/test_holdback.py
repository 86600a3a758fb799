"""Each way of holding an alert back."""

import json

import pytest

from harness.scripted import Script, finding
from ringwatch.bars import DAY
from ringwatch.feeds.snapshot import LeftOut
from ringwatch.reference import Account, Reference
from tests.support.timeline import EVERYONE, FIRST_DAY, Timeline


def crowd(prefix, count=40):
    return [f"{prefix}{number:02d}" for number in range(count)]


def test_groups_from_the_start_are_stored_but_their_changes_are_sent(tmp_path):
    watch = Timeline(tmp_path)
    assert watch.sees("abc") == ["(existing abc)"]
    assert watch.sql("SELECT held, deliver FROM alerts") == [(1, 0)]
    assert watch.sees("abcd", "xy") == ["formed xy"]
    assert watch.sees("abcd", "xy") == ["grew abcd"]


def test_a_group_that_the_detector_dates_to_the_start_is_existing(watch):
    assert watch.sees(finding("abc", from_start=True)) == ["(existing abc)"]
    assert [watch.sees(finding("abcd", from_start=True)) for _ in range(2)][-1] == ["(grew abcd)"]
    assert [watch.sees("abcde") for _ in range(2)][-1] == ["grew abcde"]


def test_a_first_load_in_pieces_floods_nobody(tmp_path):
    book = Timeline(tmp_path, "holdings", join_after=1)
    assert book.sees("ab") == ["(existing ab)"]
    assert book.sees("abc", "de", reporting="A", after=0) == ["(grew abc)", "(existing de)"]
    groups = ["abc", "de"]
    for piece, size in zip("BCDE", (40, 3, 13, 40), strict=True):
        groups.append(crowd(piece, 2))
        told = book.sees(*groups, reporting=crowd(piece, size), after=11)
        assert told == [f"(existing {piece}00{piece}01)"]
    assert book.sees(*groups, "xyz") == ["formed xyz"]


def test_a_later_load_hides_only_its_own_groups(watch):
    market = [*EVERYONE, *crowd("N")]
    assert watch.sees("abc", ["N00", "N01"], reporting=market) == [
        "(existing N00N01)",
        "formed abc",
    ]


def test_a_ring_that_is_what_remains_of_a_held_back_crowd_is_announced_once(watch):
    watch.sees(finding("abcdef", explained_by="they may just be funds of one sector"))
    told = [line for _ in range(8) for line in watch.sees("abc")]
    assert [line for line in told if not line.startswith("(")] == ["formed abc"]


def test_a_ring_of_new_accounts_is_not_taken_for_a_load(watch):
    ring = EVERYONE.upper()
    assert watch.sees(ring, reporting=EVERYONE + ring) == [f"formed {ring}"]


def test_one_affiliation_is_held_back_until_an_outsider_joins(watch):
    watch.engine.use_reference(Reference(dict.fromkeys("abc", Account(affiliation="North"))))
    assert watch.sees("ab") == ["(formed ab)"]
    assert watch.alerts[0].data["suppressed"] == "all members share the affiliation North"
    assert [watch.sees("abc") for _ in range(2)][-1] == ["(grew abc)"]
    assert [watch.sees("abcz") for _ in range(2)][-1] == ["grew abcz"]
    assert [watch.sees("abc") for _ in range(2)][-1] == ["shrank abc"]
    assert [watch.sees() for _ in range(3)][-1] == ["(dissolved abc)"]


def test_losing_its_outsider_is_no_warning_even_as_an_insider_joins(watch):
    watch.engine.use_reference(Reference(dict.fromkeys("abcd", Account(affiliation="North"))))
    watch.sees("abcz")
    assert [watch.sees("abcd") for _ in range(2)][-1] == ["shrank abc", "(grew abcd)"]
    assert (watch.alerts[0].data["left"], watch.alerts[0].data["severity"]) == (["z"], "info")


def test_blank_affiliations_are_not_one_affiliation(watch):
    watch.engine.use_reference(Reference(dict.fromkeys("ab", Account("A fund"))))
    assert watch.sees("ab") == ["formed ab"]


def test_index_trackers_are_held_back_until_two_outsiders_are_tied(watch):
    trackers = {account: Account(affiliation=account, passive=True) for account in "abc"}
    watch.engine.use_reference(Reference(trackers))
    assert watch.sees("abc") == ["(formed abc)"]
    assert [watch.sees("abcz") for _ in range(2)][-1] == ["(grew abcz)"]
    assert [watch.sees("abcyz") for _ in range(2)][-1] == ["grew abcyz"]


def test_a_known_set_is_held_back_until_it_expires(watch):
    expires = FIRST_DAY + 10 * DAY
    watch.sql(
        "INSERT INTO known_sets VALUES (1, ?, 'one desk', ?)", json.dumps([*"abcde"]), expires
    )
    assert watch.sees("ab", "cz") == ["(formed ab)", "formed cz"]
    assert "one desk" in watch.alerts[0].data["suppressed"]
    assert watch.sees("ab", "cz", "de", after=10) == ["formed de", "formed ab"]


def test_a_ring_held_back_by_a_known_set_alerts_when_that_expires(watch):
    known = json.dumps([*"abc"]), FIRST_DAY + 10 * DAY
    watch.sql("INSERT INTO known_sets VALUES (1, ?, 'one desk', ?)", *known)
    assert watch.sees("ab") == ["(formed ab)"]
    group = watch.alerts[0].subject
    assert [watch.sees("abc") for _ in range(2)][-1] == ["(grew abc)"]
    assert watch.sees("abc", after=10) == ["formed abc"]
    assert watch.alerts[0].subject == group
    assert watch.sees("abc") == []


def test_ending_a_known_set_alerts_without_waiting_for_the_next_bar(book):
    book.sql("INSERT INTO known_sets VALUES (1, '[\"a\", \"b\"]', 'one desk', ?)", 2 * FIRST_DAY)
    assert book.sees("ab") == ["(formed ab)"]
    assert book.runs_owed() == []
    book.sql("DELETE FROM known_sets")
    assert book.runs_owed() == ["formed ab"]
    assert len({event["id"] for event in book.stored()}) == 2


def test_a_corrected_affiliation_alerts_on_those_whom_it_held_back(watch):
    watch.engine.use_reference(Reference(dict.fromkeys("abxy", Account(affiliation="North"))))
    assert watch.sees("ab", "wx") == ["(formed ab)", "formed wx"]
    assert [watch.sees("ab", "wxy") for _ in range(2)][-1] == ["(grew wxy)"]
    watch.engine.use_reference(Reference())
    assert sorted(watch.runs_owed()) == ["formed ab", "grew wxy"]
    assert sorted(alert.data["joined"] for alert in watch.alerts) == [[], ["y"]]


def test_share_classes_are_one_account_and_trackers_are_none(watch):
    accounts = dict.fromkeys("ab", Account(portfolio="p")) | {"t": Account(passive=True)}
    watch.engine.use_reference(Reference(accounts))
    assert watch.sees("ab", "ct") == ["(formed ab)", "(formed ct)"]


def test_a_group_is_judged_on_its_ties_across_affiliations(watch):
    watch.engine.use_reference(Reference(dict.fromkeys("abc", Account(affiliation="North"))))
    watch.script.margins = {"az": -1}
    assert watch.sees(finding("abcz", 50)) == ["(formed abcz)"]
    watch.script.margins = {"az": 1}
    assert watch.sees(finding("abcz", 50)) == ["formed abcz"]
    assert watch.alerts[0].data["severity"] == "warning"


def test_a_held_group_is_not_sent_once_it_fails_the_test(watch):
    watch.sees(finding("ab", explained_by="they hold X"))
    assert [watch.sees(finding("ab", -4)) for _ in range(3)] == [[]] * 3


def test_a_ring_inside_a_held_back_crowd_is_sent(watch):
    crowd = finding("abcdefghij", explained_by="they hold X")
    assert watch.sees(crowd) == ["(formed abcdefghij)"]
    assert watch.sees(crowd, finding("abc", 60)) == ["formed abc"]
    assert [watch.sees(crowd, finding("abc", 60)) for _ in range(3)] == [[]] * 3


def test_a_ring_that_leaves_an_old_crowd_is_a_lead_in_its_first_round(tmp_path):
    book = Timeline(tmp_path, "holdings", join_after=1, leave_after=3)
    book.sees("abcdefghij")
    assert book.sees("defghij", finding("abc", 70), after=90) == ["split defghij", "split abc"]
    assert [alert.data["severity"] for alert in book.alerts] == ["info", "critical"]


def test_a_restart_makes_no_extra_run_for_a_hold_that_has_ended(watch):
    watch.engine.use_reference(Reference(dict.fromkeys("ab", Account(affiliation="North"))))
    watch.sees("ab")
    watch.engine.use_reference(Reference())
    watch.sees()
    runs = len(watch.script.runs)
    watch.restart()
    assert len(watch.script.runs) == runs


def test_accounts_that_new_settings_let_in_are_no_load(watch):
    young, ring = crowd("N"), ["N00", "N01"]
    watch.script.left_out = dict.fromkeys(young, LeftOut.NEW)
    watch.sees(reporting=[*EVERYONE, *young])
    watch.earlier, watch.script.left_out, watch.script.findings = Script(), {}, [finding(ring)]
    assert watch.restart(false_alerts_per_year=5) == ["(existing N00N01)"]
    watch.earlier.findings = [finding(ring)]
    assert watch.sees(ring, reporting=[*EVERYONE, *young]) == ["formed N00N01"]


def test_an_affiliation_does_not_excuse_trading_ahead_or_opposite(watch):
    watch.engine.use_reference(Reference(dict.fromkeys("abcd", Account(affiliation="North"))))
    found = finding("ab", pattern="ahead"), finding("cd", pattern="opposite")
    assert watch.sees(*found) == ["formed ab", "formed cd"]


def test_a_group_with_an_innocent_cause_alerts_once_that_is_gone(watch):
    assert watch.sees(finding("ab", explained_by="they hold X")) == ["(formed ab)"]
    assert watch.sees(finding("ab", explained_by="they hold X")) == []
    assert watch.sees("ab") == ["formed ab"]


@pytest.mark.parametrize("change", [{"schedule": "every bar"}, {"paper_window": 30}])
def test_no_change_of_settings_swallows_a_ring_that_appeared_between_runs(watch, change):
    watch.restart(schedule="every 7d")
    lines = watch.sees("abc") + watch.restart(**change) + watch.sees("abc", after=7)
    assert lines == ["formed abc"]


def test_what_only_new_settings_find_is_held_back_until_the_old_ones_pass_it(watch):
    watch.sees("abc")
    watch.earlier = Script()
    watch.earlier.findings = [finding("abc"), finding("mn")]
    watch.script.findings = [finding("abcz"), finding("mn"), finding("xy")]
    told = watch.restart(false_alerts_per_year=5, join_after=1)
    assert told == ["(grew abcz)", "formed mn", "(existing xy)"]
    assert watch.restart() == []
    assert watch.sees("abcz", "mn", "xy", "pq") == ["formed pq"]
    watch.earlier.findings = watch.script.findings
    assert sorted(watch.sees("abcz", "mn", "xy", "pq")) == ["formed xy", "grew abcz"]
    watch.earlier.runs.clear()
    watch.sees("abcz", "mn", "xy", "pq", "uv")
    assert not watch.earlier.runs


def test_new_settings_leave_the_other_detector_alone(watch):
    watch.sees(feed="holdings")
    watch.restart(false_alerts_per_year=5)
    assert watch.engine.run_owed() == []
    assert watch.sees("ab", feed="holdings") == ["formed ab"]
