import re
from urllib.parse import quote

import pytest

from tests.support.console import (
    SIGNED,
    make_alert,
    make_evidence,
    make_exhibit,
    make_trades_evidence,
    store,
    text_of,
)


def test_an_alerts_page_and_its_export_show_the_evidence(database, client):
    alert = make_alert("a1", evidence=make_evidence("abc"), joined=["c"], left=["z"])
    store(
        database, alert, chart_data=make_exhibit("abcz"), accounts=[("a", "华夏成长", "华夏基金")]
    )
    client.post("/api/v1/reviews", json=SIGNED | {"alert": "a1", "state": "escalated"})
    export = client.get("/api/v1/cases/a1")
    for answer in (client.get("/alerts/a1"), client.get("/cases/c1"), export):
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
    assert export.headers["content-disposition"] == 'attachment; filename="ringwatch-case-c1.html"'
    assert not re.search(r"href=|src=|url\(|<form|<script", export.text)
    assert "specversion" in export.text


def test_a_member_that_the_run_missed_is_not_called_an_outsider(database, client):
    store(database, make_alert("a1", members=["a", "b", "near a"], evidence=make_evidence("ab")))
    shown = text_of(client.get("/alerts/a1"))
    assert "near a Not seen" in shown
    assert "Near outsiders" not in shown


@pytest.mark.parametrize(
    ("detector", "whole"),
    [("holdings", make_evidence("abc")), ("trades", make_trades_evidence("abc"))],
)
def test_any_part_of_the_evidence_may_be_missing(database, client, detector, whole):
    variants = [{}, None, *({**whole, key: None} for key in whole), *({k: whole[k]} for k in whole)]
    for number, evidence in enumerate(variants):
        chart_data = make_exhibit("abc") if number % 2 else None
        store(
            database,
            make_alert(f"a{number}", detector=detector, evidence=evidence),
            chart_data=chart_data,
        )
        assert "None" not in text_of(client.get(f"/alerts/a{number}"))


def test_history_and_lineage_lead_to_the_other_pages(database, client):
    store(
        database,
        make_alert("old", "g2", "de"),
        make_alert("merge", "g1", "abcde", kind="merged", parents=["g1", "g2"]),
        make_alert("end", "g1", "abcde", kind="dissolved"),
    )
    page = text_of(client.get("/groups/g1"))
    assert "Summary of merge" in page and "still open include: Dissolved" in page
    assert "Took in g2" in page
    absorbed = text_of(client.get("/groups/g2"))
    assert absorbed.index("became part of g1") < absorbed.index("Summary")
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
        assert f"Health {subject} Warning Export case Sink failing" in text_of(client.get(path))
    assert client.get(f"/api/v1/alerts/{quote(key, safe='')}").json()["event"]["id"] == key
    for path in ("/alerts/no", "/groups/no", "/api/v1/cases/no", "/docs", "/redoc"):
        assert client.get(path).status_code == 404


def test_every_api_route_is_in_the_manual(client, pytestconfig):
    manual = (pytestconfig.rootpath / "docs" / "api.md").read_text("utf-8")
    paths = client.get("/api/v1/openapi.json").json()["paths"]
    served = {
        f"{verb.upper()} {path.removeprefix('/api/v1')}" for path in paths for verb in paths[path]
    }
    assert served == set(re.findall(r"`((?:GET|POST) [^`?]+)", manual))
