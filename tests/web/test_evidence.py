import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ringwatch.store.queries.reference import NamedInstrument
from ringwatch.web.charts.heat_map import map_correlations
from ringwatch.web.charts.holdings_table import tabulate_holdings
from ringwatch.web.charts.returns_chart import ReturnsChart, chart_returns
from ringwatch.web.formats import p_value
from tests.support.console import (
    TIMES,
    make_alert,
    make_evidence,
    make_exhibit,
    make_trades_evidence,
    store,
    text_of,
)


def page_of(database, client, members="abc", chart_data=None, **data):
    store(database, make_alert("a1", members=members, **data), chart_data=chart_data)
    return client.get("/alerts/a1")


def section(page, name):
    return re.search(f'id="{name}".*?</section>', page.text, re.S)[0]


def test_trades_are_drawn_for_each_member_with_links_and_episodes(database, client):
    sides = {"c": "leader", "a": "follower", "b": "follower"}
    trades = {"detector": "trades", "pattern": "ahead", "sides": sides}
    page = page_of(database, client, evidence=make_trades_evidence("cab"), **trades)
    timeline, shown = section(page, "timeline"), text_of(page)
    assert re.findall(r'class="name".*?>(\w)<', timeline) == ["c", "a", "b"]
    marks = re.findall(r'class="trade ([a-z ]+)" d="M([\d.]+)', timeline)
    assert [kind for kind, _ in marks] == ["buy", "sell", "sell inferred"] * 3
    first, second, last = (float(x) for _, x in marks[::3])
    assert 0 < 10 * (second - first) < last - second  # a day apart, and then 46
    assert section(page, "links").count('class="arrow"') == 2
    for fact in (
        *("Matches 6 chance would give 0.04", "186,300 lost 410.5", "c Leader Core 3"),
        *(
            "c ahead of a: 3",
            "Episodes 3 of the 6",
            f"1 {TIMES[3][:10]} Rare stock Rare stock 1 bought 1,200 at 17.25",
        ),
        "3 sold 1,200 at 17.25 (inferred) 09:31:30 1.5 minutes 7 0.0021",
    ):
        assert fact in shown


def test_a_detector_with_no_panel_of_its_own_shows_all_of_its_evidence(database, client):
    logins = [{"address": "office 4", "accounts": ["a", "b"]}, {"address": "<b>", "count": 9}]
    evidence = {"shared_logins": logins, "period": {"days": 30}, "rate": 0.25, "unused": None}
    page = page_of(database, client, detector="logins", evidence=evidence)
    assert "Shared logins Address Accounts Count office 4 a ; b" in text_of(page)
    assert "<b> \N{EN DASH} 9 Period days 30 Rate 0.25" in text_of(page)
    assert "Summary of a1" in client.get("/").text


def test_a_chart_names_the_members_that_it_leaves_out(database, client):
    members = [f"m{number:02}" for number in range(22)]
    evidence, chart_data = make_evidence(members[:20]), make_exhibit([*members[3:], "gone"])
    page = page_of(
        database, client, members, chart_data, evidence=evidence, joined=["m21"], left=["gone"]
    )
    assert "Shows 20 of the 22 members. Not shown: m21 (joined), m20" in text_of(page)
    assert "Shows 19 of the 22 members. Not shown: m00 , m01 , m02" in text_of(page)
    assert page.text.count('class="line gone') == 1


def test_one_who_left_is_no_member_in_the_heat_map_or_the_holdings(database, client):
    chart_data = make_exhibit("abz")
    chart_data["holdings"]["b"] = {"time": TIMES[0], "position_count": 1, "positions": {"Z": 1.0}}
    page = page_of(database, client, "ab", chart_data, left=["z"], kind="shrank")
    assert section(page, "correlations").count("<rect") == 4
    assert "No two members share a position" in text_of(page)
    # The older portfolio has its own date.
    assert f"on {TIMES[-1][:10]} or the date shown" in text_of(page)
    assert f"Sector 1 2 {TIMES[0][:10]} 3 left" in text_of(page)


def test_a_long_table_drops_no_row_and_leaves_no_column_blank():
    def portfolio(*names):
        return {"time": TIMES[0], "position_count": 30, "positions": dict.fromkeys(names, 1.0)}

    common = [f"S{number}" for number in range(30)]
    held = dict.fromkeys("abc", portfolio(*common)) | dict.fromkeys("de", portfolio("T", "U"))
    found = [{"instrument": name, "weights": dict.fromkeys("abc", 1.0)} for name in common]
    for evidence in ({}, {"shared_positions": found}):
        table = tabulate_holdings(evidence, {"holdings": held}, {}, set(held), NamedInstrument)
        assert {account for row in table.shared for account in row.weights} == set(held)
        assert {row.instrument for row in table.shared + table.others} == {*common, "T", "U"}


def test_a_chart_that_starts_after_its_window_says_so(database, client):
    evidence = {"window": {"bars": 250, "start": "2001-01-01T00:00:00Z", "end": TIMES[-1]}}
    shown = text_of(page_of(database, client, chart_data=make_exhibit("abc"), evidence=evidence))
    assert f"began on 2001-01-01, but returns were kept only from {TIMES[0][:10]}" in shown


def test_a_group_that_lost_more_than_it_gained_is_not_said_to_have_grown(database, client):
    shown = text_of(page_of(database, client, kind="grew", joined=["c"], left=list("wxyz")))
    assert "1 joined, 4 left" in shown and "Members 3 from 6" in shown
    assert "Grew" not in shown


def test_a_group_from_a_later_load_is_not_said_to_be_there_from_the_start(database, client):
    because = "its accounts came in a later load"
    evidence = {"existing_because": because}
    page = page_of(database, client, kind="existing", held=True, evidence=evidence)
    for shown in map(text_of, (page, client.get("/?held=yes"))):
        assert f"Held back: {because}" in shown and "from the start" not in shown


@pytest.mark.parametrize(("log", "written"), [(0.4, "1"), (-2, "0.01"), (-5.0001, "1.0&times;10")])
def test_p_values_are_rounded_sensibly(log, written):
    assert p_value(log).partition("<")[0] == written


def test_returns_compound_from_the_start_of_the_window():
    chart_data = {"times": TIMES[:4], "returns": {"a": [0.5, None, 0.1, 0.1]}}
    chart = chart_returns(chart_data, {"start": TIMES[2], "end": TIMES[3]})
    assert chart.lines[0].change == pytest.approx(0.21)
    assert chart.lines[0].path.count("M") == 2
    assert chart.window == ((chart.left + chart.right) / 2, chart.right)


@given(
    st.lists(st.none() | st.sampled_from([0, -1, 1e6]) | st.floats(-2, 2), min_size=2, max_size=60),
    st.integers(0, 59),
)
def test_any_returns_stay_inside_the_chart(values, start):
    chart_data = {"times": TIMES[: len(values)], "returns": {"a": values}}
    chart = chart_returns(chart_data, {"start": TIMES[start], "end": TIMES[-1]})
    for x, y in re.findall(r"[ML]([^ ]+) ([^MLh]+)", chart.lines[0].path) if chart else ():
        assert ReturnsChart.left <= float(x) <= ReturnsChart.right
        assert ReturnsChart.top <= float(y) <= ReturnsChart.bottom


def test_raw_correlations_use_the_bars_that_both_reported():
    a, b = np.random.default_rng(0).normal(size=(2, 30)).tolist()
    chart_data = {"returns": {"a": a, "b": [None] * 5 + b[5:], "flat": [0.01] * 30}}
    rows = map_correlations({}, chart_data, ["a", "b", "flat"]).rows
    assert rows[0][1].value == pytest.approx(np.corrcoef(a[5:], b[5:])[0, 1])
    assert rows[0][2].value is None


def test_one_who_left_still_shows_what_it_shares():
    evidence = {"shared_positions": [{"instrument": "X", "weights": {"a": 3.0, "b": 3.0}}]}
    table = tabulate_holdings(evidence, make_exhibit("abz"), {}, {"a", "b"}, NamedInstrument)
    assert table.shared[0].weights == {"a": 3.0, "b": 3.0, "z": 3.0}
    assert [position.instrument for position in table.others] == ["Y"]


def test_returns_evidence_says_who_is_left_out_and_on_which_side(database, client):
    evidence = make_evidence("ab") | {"left_out": {"c": "Its returns do not vary."}}
    evidence["members"][0]["side"], evidence["members"][1]["side"] = "b", "a"
    store(database, make_alert("a1", evidence=evidence))
    shown = text_of(client.get("/alerts/a1"))
    for fact in ("1 b A Edge", "c Left out. Its returns do not"):
        assert fact in shown


def test_index_trackers_are_listed_after_the_other_members(database, client):
    store(database, make_alert("a1"))
    with database.write() as sql:
        sql.execute("INSERT INTO accounts VALUES ('a', '', '', 1, '')")
    assert "1 b 2 c 3 a index tracker" in text_of(client.get("/alerts/a1"))


def test_the_episodes_of_one_day_are_labelled_with_their_times(database, client):
    evidence = make_trades_evidence("abc")
    for hour, episode in enumerate(evidence["episodes"], 10):
        episode["time"] = f"2020-02-10T{hour}:15:00Z"
    store(database, make_alert("a1", detector="trades", evidence=evidence))
    assert ">11:15:00</text>" in client.get("/alerts/a1").text
