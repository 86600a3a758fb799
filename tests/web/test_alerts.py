import itertools
import random
from dataclasses import replace

import pytest

from ringwatch.store.queries.alerts import FACETS, STATES, Selection, count_alerts, list_alerts
from ringwatch.store.queries.paging import NEWEST
from ringwatch.store.review import Signature, review_through
from ringwatch.tracking.alerts import SEVERITIES
from ringwatch.web.spreadsheet import as_text
from tests.support.console import make_alert, rows_of, store


def test_every_filter_and_count_agrees_with_a_plain_scan(database):
    draw = random.Random(1)
    alerts = [
        make_alert(
            *(f"a{number}", f"g{draw.randrange(9)}", draw.sample("abcde", 2)),
            *(draw.choice(["returns", "holdings", None]), draw.random() < 0.4),
            severity=draw.choice(SEVERITIES),
        )
        for number in range(120)
    ]
    store(database, *alerts)
    states = {alert.id: "new" for alert in alerts}

    def expected(selection):
        return [
            alert.id
            for alert in reversed(alerts)
            if selection.held in ("all", "yes" if alert.held else "no")
            and selection.state
            in ("all", states[alert.id], states[alert.id] != "closed" and "open")
            and selection.severity in ("all", alert.data["severity"])
            and selection.detector in ("all", alert.detector or "health")
            and selection.account in ("", *alert.members)
            and selection.group in ("", alert.subject)
        ]

    with database.write() as sql:
        for place in draw.sample(range(len(alerts)), 25):
            last, state = alerts[place], draw.choice(STATES)
            review_through(sql, last.id, state, Signature(1, "someone", "some reason"))
        states |= dict(sql.execute("SELECT id, state FROM alerts JOIN queue USING (seq)"))
        assert set(states.values()) == set(STATES)
        for choices in itertools.product(*FACETS.values(), ("", "a"), ("", "g1")):
            selection, found, before = Selection(*choices), [], NEWEST
            while before:
                page = list_alerts(sql, selection, 7, before)
                found, before = found + [item.id for item in page.items], page.next
            assert found == expected(selection)
            facet = draw.choice(list(FACETS))
            assert count_alerts(sql, selection)[facet] == {
                choice: len(expected(replace(selection, **{facet: choice})))
                for choice in FACETS[facet]
            }


def test_paging_neither_skips_nor_repeats_while_alerts_arrive(database, client):
    store(database, *(make_alert(f"a{number}") for number in range(5)))
    first = client.get("/api/v1/alerts?limit=3").json()
    store(database, make_alert("late"), make_alert("other", severity="info"))
    second = client.get("/api/v1/alerts", params={"limit": 3, "before": first["next"]}).json()
    assert [item["id"] for item in first["items"] + second["items"]] == [
        f"a{n}" for n in range(4, -1, -1)
    ]
    assert (first["total"], second["total"], second["next"]) == (5, 7, None)


def test_a_mistaken_filter_is_named(client):
    for query in ("severity=high", "sevrity=info", "limit=0", "limit=1001", f"before={2**63}"):
        answer = client.get(f"/api/v1/alerts?{query}")
        assert answer.status_code == 422
        assert answer.json()["error"].startswith(query.partition("=")[0] + ": ")


def test_the_csv_holds_every_match_as_text(database, client):
    names = [("000001", "=1+1", "华夏基金"), ("000002", "华夏成长混合", "")]
    alerts = [make_alert(f"a{n}", f"g{n}", ["000001", "000002"]) for n in range(520)]
    store(database, make_alert("held", held=True), *alerts, accounts=names)
    review = {"group": "g519", "state": "closed", "reviewer": "007", "reason": 'a, "b"\nc'}
    client.post("/api/v1/reviews", json=review)
    answer = client.get("/api/v1/alerts.csv")
    assert answer.content.startswith(b"\xef\xbb\xbf")
    rows = rows_of(answer)
    assert [row["alert"] for row in rows] == [alert.id for alert in reversed(alerts)]
    assert rows[0]["members"] == "000001 | 000002"
    assert rows[0]["names"] == "'=1+1 | 华夏成长混合"
    assert (rows[0]["reviewer"], rows[0]["reason"]) == ("'007", 'a, "b"\nc')


def test_the_csv_says_who_moved_and_why_an_alert_is_held_and_keeps_names_in_line(database, client):
    evidence = {"existing_because": "its accounts were loaded together"}
    store(
        database,
        make_alert("a1", kind="existing", held=True, evidence=evidence),
        make_alert("a2", kind="grew", joined=["b", "c"], left=["z"]),
        accounts=[("b", "Growth | Income", "North"), ("c", "Value", "")],
    )
    for path in ("alerts.csv?held=all", "cases.csv?rows=alerts"):
        grew, existing = rows_of(client.get(f"/api/v1/{path}"))
        assert existing["suppressed"] == evidence["existing_because"]
        assert (grew["joined"], grew["left"], grew["case"]) == ("b | c", "z", "c1")
        assert grew["names"].split(" | ") == ["(none)", r"Growth \| Income", "Value"]
        assert grew["affiliations"].split(" | ") == ["(none)", "North", "(none)"]


@pytest.mark.parametrize(
    "cell",
    ["=A1", "+1", "-2+3", "@SUM(1)", " =1", "\t=1", "\uff1d1", "000001", "12e45", "1/2", "MAR1"],
)
def test_formulas_numbers_and_dates_are_marked_as_text(cell):
    assert as_text(cell).startswith("'")
    assert as_text(cell).replace("'", "") == cell


def test_a_formula_cannot_hide_behind_another_separator():
    assert as_text("a;=1+1\n@b") == "a;'=1+1\n'@b"
    assert as_text("g-12ab, 3 of them") == "g-12ab, 3 of them"
