"""Each way of holding an alert back."""

import json

from ringwatch.bars import DAY
from ringwatch.reference import Account, Reference
from tests.support.timeline import EVERYONE, FIRST_DAY, Timeline, finding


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
    assert [watch.sees("abcd") for _ in range(2)][-1] == ["grew abcd"]
    assert (watch.alerts[0].data["left"], watch.alerts[0].data["severity"]) == (["z"], "info")


def test_blank_affiliations_are_not_one_affiliation(watch):
    watch.engine.use_reference(Reference(dict.fromkeys("ab", Account("A fund"))))
    assert watch.sees("ab") == ["formed ab"]


def test_index_trackers_are_held_back_until_an_outsider_joins(watch):
    trackers = {account: Account(affiliation=account, passive=True) for account in "abc"}
    watch.engine.use_reference(Reference(trackers))
    assert watch.sees("abc") == ["(formed abc)"]
    assert [watch.sees("abcz") for _ in range(2)][-1] == ["grew abcz"]


def test_a_known_set_is_held_back_until_it_expires(watch):
    expires = FIRST_DAY + 10 * DAY
    watch.sql(
        "INSERT INTO known_sets VALUES (1, ?, 'one desk', ?)", json.dumps([*"abcde"]), expires
    )
    assert watch.sees("ab", "cz") == ["(formed ab)", "formed cz"]
    assert "one desk" in watch.alerts[0].data["suppressed"]
    assert watch.sees("ab", "cz", "de", after=10) == ["formed de"]


def test_new_settings_rebaseline_at_once_and_only_once(watch):
    watch.sees("abc", "de", "fg")
    kept = watch.alerts[0].subject
    watch.script.findings = [finding("abcz"), finding("fg"), finding("xy")]
    assert watch.restart(false_alerts_per_year=5) == [
        "(dissolved de)",
        "(grew abcz)",
        "(existing xy)",
    ]
    assert watch.alerts[1].subject == kept
    assert {alert.data["suppressed"] for alert in watch.alerts} == {
        "the detector's settings changed"
    }
    assert watch.script.runs[-1][1].memo == {}
    assert watch.restart() == []
    assert watch.sees("abcz", "fg", "xy", "mn") == ["formed mn"]


def test_new_settings_leave_the_other_detector_alone(watch):
    watch.sees(feed="holdings")
    watch.restart(false_alerts_per_year=5)
    assert watch.engine.run_owed("holdings") is None
    assert watch.sees("ab", feed="holdings") == ["formed ab"]


def test_a_setting_that_alters_no_finding_does_not_rebaseline(watch):
    watch.restart(max_accounts=999)
    assert watch.sees("abc") == ["formed abc"]
