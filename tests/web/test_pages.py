import html
import re
from urllib.parse import quote

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ringwatch.reference import Instrument
from ringwatch.web.charts.heat_map import map_correlations
from ringwatch.web.charts.holdings_table import tabulate_holdings
from ringwatch.web.charts.returns_chart import ReturnsChart, chart_returns
from ringwatch.web.formats import p_value
from tests.support.console import SIGNED, TIMES, make_alert, make_evidence, make_exhibit, store


def text_of(answer):
    assert answer.status_code == 200
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", answer.text)).split())


def test_an_alerts_page_and_its_export_show_the_evidence(database, client):
    alert = make_alert("a1", evidence=make_evidence("abc"), joined=["c"], left=["z"])
    store(database, alert, exhibit=make_exhibit("abcz"), accounts=[("a", "华夏成长", "华夏基金")])
    client.post("/api/v1/reviews", json=SIGNED | {"alert": "a1", "state": "escalated"})
    export = client.get("/api/v1/cases/a1")
    for answer in (client.get("/alerts/a1"), client.get("/groups/g1"), export):
        shown = text_of(answer)
        for fact in (
            *("Summary of a1.", "3.2\u00d710 \u2212401", "Correlation 0.83 background 0.02"),
            *(
                "a 华夏成长 华夏基金 Edge 0.97",
                "c joined",
                "z left",
                "near a 0.41",
                "a and b: 0.77",
            ),
            *("4 5.3 6.25 6.25 6.25", "Escalated analyst 1", SIGNED["reason"]),
        ):
            assert fact in shown
        assert answer.text.count('class="line ') == 4
        assert 'class="window"' in answer.text
    assert export.headers["content-disposition"] == 'attachment; filename="ringwatch-case-g1.html"'
    assert not re.search(r"href=|src=|url\(|<form|<script", export.text)
    assert "specversion" in export.text


def test_a_member_that_the_run_missed_is_not_called_an_outsider(database, client):
    store(database, make_alert("a1", members=["a", "b", "near a"], evidence=make_evidence("ab")))
    shown = text_of(client.get("/alerts/a1"))
    assert "near a Not seen" in shown
    assert "Near outsiders" not in shown


def test_any_part_of_the_evidence_may_be_missing(database, client):
    whole = make_evidence("abc")
    variants = [{}, None, *({**whole, key: None} for key in whole), *({k: whole[k]} for k in whole)]
    for number, evidence in enumerate(variants):
        exhibit = make_exhibit("abc") if number % 2 else None
        store(database, make_alert(f"a{number}", evidence=evidence), exhibit=exhibit)
        assert "None" not in text_of(client.get(f"/alerts/a{number}"))


def test_history_and_lineage_lead_to_the_other_pages(database, client):
    store(
        database,
        make_alert("old", "g2", "de"),
        make_alert("merge", "g1", "abcde", kind="merged", parents=["g1", "g2"]),
        make_alert("end", "g1", "abcde", kind="dissolved"),
    )
    page = text_of(client.get("/groups/g1"))
    assert "Summary of merge" in page and "The latest alert is dissolved" in page
    assert "Took in g2" in page
    assert "Merged into g1" in text_of(client.get("/alerts/old"))
    assert "See its last evidence" in text_of(client.get("/alerts/end"))
    group = client.get("/api/v1/groups/g1").json()
    assert [parent["group"] for parent in group["parents"]] == ["g2"]
    assert (group["live"], group["alert_count"], len(group["members"])) == (False, 2, 5)


def test_a_large_group_is_listed_in_full_on_request(database, client):
    store(database, make_alert("a1", members=[f"m{n:03}" for n in range(300)], joined=["m250"]))
    page = text_of(client.get("/alerts/a1"))
    assert "m250 joined" in page and "m299" not in page
    for path in ("/alerts/a1?whole=1", "/api/v1/cases/a1", "/api/v1/alerts/a1"):
        assert "m299" in client.get(path).text


def test_a_health_alert_has_a_page_whatever_its_id(database, client):
    key, subject = "a/b?c#d %2F", "sink_failing:webhook:a/b"
    store(database, make_alert(key, subject, detector=None, kind="sink_failing", about="chat"))
    for path in (f"/alerts/{quote(key)}", f"/groups/{quote(subject, safe='')}"):
        assert f"Health {subject} Warning Sink failing" in text_of(client.get(path))
    assert client.get(f"/api/v1/alerts/{quote(key, safe='')}").json()["event"]["id"] == key
    for path in ("/alerts/no", "/groups/no", "/api/v1/cases/no", "/docs", "/redoc"):
        assert client.get(path).status_code == 404


def test_search_finds_ids_and_names(database, client):
    store(database, make_alert("a1"), accounts=[("01", "华夏成长", ""), ("011", "100% Fund", "")])
    for text, found in [("a1", "/alerts/a1"), (" g1 ", "/groups/g1"), ("01", "/account?id=01")]:
        assert client.get("/search", params={"q": text}).headers["location"] == found
    assert "01 华夏成长" in text_of(client.get("/search?q=华夏"))
    assert [who["account"] for who in client.get("/api/v1/accounts?q=%25").json()] == ["011"]
    assert "There are no returns for this account" in text_of(client.get("/account?id=01"))


def test_every_api_route_is_in_the_manual(client, pytestconfig):
    manual = (pytestconfig.rootpath / "docs" / "api.md").read_text("utf-8")
    paths = client.get("/api/v1/openapi.json").json()["paths"]
    served = {
        f"{verb.upper()} {path.removeprefix('/api/v1')}" for path in paths for verb in paths[path]
    }
    assert served == set(re.findall(r"^\| `((?:GET|POST) [^`?]+)", manual, re.M))


@pytest.mark.parametrize(("log", "written"), [(0.4, "1"), (-2, "0.01"), (-5.0001, "1.0&times;10")])
def test_p_values_are_rounded_sensibly(log, written):
    assert p_value(log).partition("<")[0] == written


def test_returns_compound_from_the_start_of_the_window():
    exhibit = {"times": TIMES[:4], "returns": {"a": [0.5, None, 0.1, 0.1]}}
    chart = chart_returns(exhibit, {"start": TIMES[2], "end": TIMES[3]})
    assert chart.lines[0].change == pytest.approx(0.21)
    assert chart.lines[0].path.count("M") == 2
    assert chart.window == ((chart.left + chart.right) / 2, chart.right)


@given(
    st.lists(st.none() | st.sampled_from([0, -1, 1e6]) | st.floats(-2, 2), min_size=2, max_size=60),
    st.integers(0, 59),
)
def test_any_returns_stay_inside_the_chart(values, start):
    exhibit = {"times": TIMES[: len(values)], "returns": {"a": values}}
    chart = chart_returns(exhibit, {"start": TIMES[start], "end": TIMES[-1]})
    for x, y in re.findall(r"[ML]([^ ]+) ([^MLh]+)", chart.lines[0].path) if chart else ():
        assert ReturnsChart.left <= float(x) <= ReturnsChart.right
        assert ReturnsChart.top <= float(y) <= ReturnsChart.bottom


def test_raw_correlations_use_the_bars_that_both_reported():
    a, b = np.random.default_rng(0).normal(size=(2, 30)).tolist()
    exhibit = {"returns": {"a": a, "b": [None] * 5 + b[5:], "flat": [0.01] * 30}}
    rows = map_correlations({}, exhibit, {}).rows
    assert rows[0][1].value == pytest.approx(np.corrcoef(a[5:], b[5:])[0, 1])
    assert rows[0][2].value is None


def test_one_who_left_still_shows_what_it_shares():
    evidence = {"shared_positions": [{"instrument": "X", "weights": {"a": 3.0, "b": 3.0}}]}
    table = tabulate_holdings(evidence, make_exhibit("abz"), {}, lambda _: Instrument())
    assert table.shared[0].weights == {"a": 3.0, "b": 3.0, "z": 3.0}
    assert [position.instrument for position in table.others] == ["Y"]
