"""Each type of alert. Joining and leaving take two runs here, and dissolving takes three."""

from harness.scripted import finding
from ringwatch.feeds.snapshot import LeftOut
from tests.support.timeline import EVERYONE, holdings


def without(accounts):
    return [account for account in EVERYONE if account not in accounts]


def test_a_group_forms_once(watch):
    assert watch.sees("abc") == ["formed abc"]
    assert watch.alerts[0].data["summary"] == "These 3 accounts have moved together."
    assert [watch.sees("abc") for _ in range(5)] == [[]] * 5


def test_a_pair_is_a_group(watch):
    assert watch.sees("ab") == ["formed ab"]


def test_weak_evidence_keeps_a_group_but_neither_forms_nor_grows_one(watch):
    assert watch.sees(finding("abc", -1)) == []
    watch.sees("abc")
    assert [watch.sees(finding("abcd", -1)) for _ in range(5)] == [[]] * 5


def test_it_grows_when_the_newcomer_stays(watch):
    watch.sees("abc")
    group = watch.alerts[0].subject
    assert [watch.sees(seen) for seen in ("abcd", "abc", "abcd")] == [[]] * 3
    assert watch.sees("abcd") == ["grew abcd"]
    assert (watch.alerts[0].subject, watch.alerts[0].data["joined"]) == (group, ["d"])


def test_it_shrinks_when_one_member_stays_away(watch):
    watch.sees("abcde")
    assert [watch.sees(seen) for seen in ("abcd", "bcde", "abcde", "abcd")] == [[]] * 4
    assert watch.sees("abcd") == ["shrank abcd"]
    assert watch.alerts[0].data["left"] == ["e"]
    assert watch.alerts[0].data["severity"] == "info"


def test_a_merger_keeps_the_larger_id_and_names_both_parents(watch):
    watch.sees("ab", "cde")
    small, large = (alert.subject for alert in watch.alerts)
    assert watch.sees("abcde") == []
    assert watch.sees("abcde") == ["merged abcde"]
    assert watch.alerts[0].subject == large
    assert watch.alerts[0].data["parents"] == [large, small]
    assert watch.sql("SELECT parent, child FROM lineage") == [(small, large)]
    assert [watch.sees("abcde") for _ in range(4)] == [[]] * 4


def test_a_split_gives_an_alert_for_each_part(watch):
    watch.sees("abcdefg")
    whole = watch.alerts[0].subject
    assert watch.sees("abc", "defg") == []
    assert watch.sees("abc", "defg") == ["split defg", "split abc"]
    assert [alert.subject == whole for alert in watch.alerts] == [True, False]
    assert [alert.data["parents"] for alert in watch.alerts] == [[whole], [whole]]
    assert [watch.sees("abc", "defg") for _ in range(4)] == [[]] * 4


def test_a_merger_that_comes_apart_gives_back_the_old_ids(watch):
    watch.sees("ab", "cde")
    before = {alert.subject for alert in watch.alerts}
    for seen in ["abcde"], ["abcde"], ["ab", "cde"], ["ab", "cde"]:
        watch.sees(*seen)
    assert {alert.subject for alert in watch.alerts} == before


def test_it_dissolves_with_its_last_members(watch):
    watch.sees("abc")
    assert [watch.sees(), watch.sees(), watch.sees("abc"), watch.sees(), watch.sees()] == [[]] * 5
    assert watch.sees() == ["dissolved abc"]
    assert watch.sees() == []


def test_it_keeps_its_id_only_if_it_comes_back_soon(watch):
    ids = []
    for days_away in 1, 10, 400:
        assert watch.sees("abc", after=days_away) == ["formed abc"]
        ids.append(watch.alerts[0].subject)
        assert [watch.sees() for _ in range(3)][-1] == ["dissolved abc"]
    assert ids[0] == ids[1] != ids[2]


def test_a_new_ring_that_borrows_two_members_is_reported_at_once(watch):
    watch.sees("abcdef")
    assert watch.sees("abcd", "efuvwxy") == ["formed efuvwxy"]


def test_members_without_data_neither_leave_nor_dissolve_their_group(watch):
    watch.sees("abc", "uvwx")
    quiet = [watch.sees("uvw", reporting=without("abcx")) for _ in range(60)]
    assert quiet == [[]] * 60
    assert watch.sees("abc", "uvwx") == []


def test_gappy_members_are_unobserved_but_flat_ones_have_stopped(watch):
    watch.sees("abc", "xyz")
    watch.script.left_out = dict.fromkeys("abc", LeftOut.GAPPY) | dict.fromkeys("xyz", LeftOut.FLAT)
    assert [line for _ in range(10) for line in watch.sees()] == ["dissolved xyz"]


def test_a_collapse_in_coverage_dissolves_nothing_however_long(watch):
    watch.restart(history=20)
    watch.sees("abc", "xyz")
    assert [watch.sees(reporting="abcde") for _ in range(50)] == [[]] * 50
    assert watch.engine.feed_status("returns").coverage.collapsed
    assert watch.sees("abc", "xyz") == []
    assert not watch.engine.feed_status("returns").coverage.collapsed


def test_a_failed_run_changes_nothing_and_is_still_owed(watch):
    watch.sees("abc")
    watch.script.error = RuntimeError("no workers")
    assert [watch.sees() for _ in range(5)] == [[]] * 5
    assert watch.engine.status("returns").failure == "RuntimeError: no workers"
    watch.script.error, watch.script.findings = None, [finding("abc"), finding("de")]
    assert watch.runs_owed() == ["formed de"]
    assert watch.engine.status("returns").failure is None
    assert watch.engine.run_owed() == []


def test_members_who_file_on_different_days_do_not_break_their_group(book):
    book.restart(leave_after=1, dissolve_after=1)
    book.sees("ab")
    assert book.sees(reporting="a", after=90) == []
    assert book.sees(reporting="z") == []
    assert book.sees("ab", reporting="b") == []
    assert book.sees(reporting="a", after=30) == []
    assert book.sees(reporting="b") == ["dissolved ab"]


def test_a_member_that_never_files_again_is_not_awaited_for_ever(book):
    book.restart(dissolve_after=1)
    book.sees("ab")
    assert book.sees(reporting="a") == []
    assert book.sees(reporting="z", after=30) == ["dissolved ab"]


def test_stale_portfolios_age_out(book):
    book.sees("ab", "wxyz")
    assert book.sees("ab", "wxyz", reporting=without("abz"), after=130) == []
    assert book.sees("wxy", reporting=without("abz"), after=30) == []  # they may be filing late
    assert book.sees("wxy", reporting=without("abz")) == ["dissolved ab", "shrank wxy"]


def test_a_feed_that_comes_back_in_pieces_dissolves_nothing(book):
    book.sees("ab", "yz")
    assert book.sees("ab", reporting="abcde", after=180) == []
    assert book.sees("ab", reporting=without("yz")) == []
    assert book.sees("ab", "yz", reporting="yz", after=20) == []


def test_two_of_four_moving_to_another_group_is_no_merger(watch):
    watch.sees("abcdef", "wxyz")
    lines = [line for _ in range(4) for line in watch.sees("abcdefwx", "yz")]
    assert lines == ["grew abcdefwx", "shrank yz"]


def test_a_merger_leaves_out_those_who_did_not_come_along(watch):
    watch.sees("abcdef", "wxyz")
    assert [watch.sees("abcdefwxy") for _ in range(2)][-1] == ["merged abcdefwxy"]
    assert watch.alerts[0].data["left"] == []  # z was never in this group


def test_a_merger_brings_the_members_that_still_fit(watch):
    watch.sees("abcdef", "ghij")
    assert [watch.sees("abcdefghi", "ghij") for _ in range(2)][-1] == ["merged abcdefghij"]


def test_rival_findings_of_one_ring_settle(watch):
    watch.script.margins = {"bi": 1, "bf": 1}
    lines = [watch.sees("bcdfjk", "bcdijk") for _ in range(12)]
    assert lines[4:] == [[]] * 8


def test_a_part_names_only_the_group_that_it_was_in(watch):
    watch.sees("abcdefgh", "uvw")
    large, small = (alert.subject for alert in watch.alerts)
    watch.sees("abcdeuvw", "fgh")
    assert watch.sees("abcdeuvw", "fgh") == ["merged abcdeuvw", "split fgh"]
    merged, part = (alert.data for alert in watch.alerts)
    assert (merged["parents"], merged["left"]) == ([large, small], [*"fgh"])
    assert (part["parents"], part["case"]) == ([large], merged["case"])


def test_a_comeback_says_who_is_new(watch):
    watch.sees("abcd")
    assert [watch.sees() for _ in range(3)][-1] == ["dissolved abcd"]
    assert watch.sees("abce") == ["formed abce"]
    assert (watch.alerts[0].data["joined"], watch.alerts[0].data["left"]) == (["e"], ["d"])


def test_each_member_has_its_own_date(watch):
    watch.sees("abc")
    watch.sees("abcd")
    watch.sees("abcd")
    since = {m["account"]: m["since"][:10] for m in watch.alerts[0].data["evidence"]["members"]}
    assert since == dict.fromkeys("abc", "2020-01-08") | {"d": "2020-01-10"}
    for account in "ad":
        (group,) = watch.engine.explain(account)["detectors"]["returns"]["groups"]
        assert group["since"][:10] == since[account]


def test_groups_may_overlap_and_have_sides(watch):
    runners = [
        finding(r + "f", pattern="ahead", sides={r: "leader", "f": "follower"}) for r in "ab"
    ]
    assert watch.sees(*runners) == ["formed af", "formed bf"]
    data = watch.alerts[0].data
    assert (data["pattern"], data["sides"]) == ("ahead", {"a": "leader", "f": "follower"})
    assert [watch.sees(*runners) for _ in range(5)] == [[]] * 5


def test_two_findings_of_one_ring_make_one_group(watch):
    assert watch.sees(finding("abcd", 3), finding("abc", 2)) == ["formed abcd"]


def test_a_pause_counts_neither_for_nor_against(watch):
    watch.sees("abc")
    watch.script.paused = set("abc")
    assert [watch.sees() for _ in range(20)] == [[]] * 20
    watch.script.paused = set()
    assert watch.sees("abc") == []


def test_a_change_undone_and_made_again_in_one_bar_is_told_again(book):
    book.sees("ab")
    book.script.findings = []
    closing = holdings(book.day, {"a": {}})
    book.closes(closing)
    book.restart()
    book.sees("ab", after=0)
    kinds = [event["type"].rpartition(".")[2] for event in book.stored()]
    assert kinds == ["formed", "dissolved", "formed"]


def test_a_closed_portfolio_leaves_at_once(book):
    book.sees("abc")
    closing = holdings(book.day, {"c": {}})
    book.script.findings = [finding("ab")]
    assert book.closes(closing) == ["shrank ab"]


def test_reruns_on_late_holdings_do_not_use_up_patience(book):
    book.sees("abc", "xyz")
    assert [book.sees("abcd", reporting=[f"late{n}"], after=0) for n in range(6)] == [[]] * 6


def test_repeated_holdings_cause_no_run(book):
    runs = len(book.script.runs)
    assert book.sees("abc", after=0) == []
    assert len(book.script.runs) == runs


def test_late_returns_wait_for_the_next_bar(watch):
    assert watch.sees("abc", reporting=["late"], after=0) == []
    assert watch.sees("abc") == ["formed abc"]
    assert "late" in watch.snapshot().accounts
