import sqlite3

import pytest

from tests.support.console import SIGNED, in_days, make_alert, rows_of, store, text_of


def states(client):
    return {item["id"]: item["state"] for item in client.get("/api/v1/alerts").json()["items"]}


def test_a_review_covers_only_the_alerts_that_were_there_to_see(database, client):
    store(database, make_alert("first"), make_alert("seen"), make_alert("other", "g2"))
    store(database, make_alert("later", kind="grew"))
    answer = client.post("/api/v1/reviews", json=SIGNED | {"alert": "seen", "state": "closed"})
    assert answer.status_code == 201
    assert states(client) == {"first": "closed", "seen": "closed", "other": "new", "later": "new"}
    assert "1 new alert since the last review" in client.get("/groups/g1").text

    client.post(
        "/api/v1/reviews",
        json=SIGNED | {"group": "g1", "state": "escalated", "reviewer": "analyst 2"},
    )
    items = client.get("/api/v1/alerts?group=g1").json()["items"]
    assert [(item["state"], item["reviewer"]) for item in items] == [
        ("escalated", "analyst 2"),
        *[("closed", "analyst 1")] * 2,
    ]
    newest = client.get("/api/v1/reviews?group=g1&limit=1").json()
    older = client.get(f"/api/v1/reviews?group=g1&before={newest['next']}").json()
    assert [(e["action"], e["reviewer"]) for e in newest["items"] + older["items"]] == [
        ("escalated", "analyst 2"),
        ("closed", "analyst 1"),
    ]
    assert client.get("/reviews").text.count(SIGNED["reason"]) == 2


def review(client, *cases, **fields):
    return client.post("/api/v1/case-reviews", json=SIGNED | {"cases": cases or ["c1"]} | fields)


def test_a_closed_case_comes_back_with_a_new_alert_and_can_be_reopened(database, client):
    store(database, make_alert("first", priority=90), make_alert("other", "g2", case="c1"))
    assert "outcome: choose one of" in review(client, state="closed").text
    review(client, state="closed", outcome="explained")
    store(database, make_alert("quiet", held=True))
    case = client.get("/api/v1/case?id=c1").json()
    assert (case["state"], case["outcome"]) == ("closed", "explained")
    assert client.get("/api/v1/groups/g2").json()["state"] == "closed"
    assert len(client.get("/api/v1/reviews?group=g2").json()["items"]) == 1

    store(database, make_alert("later", priority=40))
    (case,) = client.get("/api/v1/cases").json()["items"]
    assert (case["state"], case["priority"], case["outcome"]) == ("new", 40, None)
    review(client, state="closed", outcome="reported")
    review(client, state="in_review")
    assert states(client) == {"first": "closed", "other": "closed", "later": "in_review"}


def test_a_review_of_several_cases_saves_all_or_none(database, client):
    store(database, *(make_alert(f"a{number}", f"g{number}") for number in (1, 2, 3)))
    page = client.get("/api/v1/cases").json()
    seen = {"seen": page["seen"], "through": page["through"]}
    closing = {"state": "closed", "outcome": "unrelated", "owner": "analyst 3"}
    store(database, make_alert("unseen", "g2"))
    review(client, "c3", state="escalated", reviewer="analyst 2")
    assert review(client, "c1", "missing", **closing).status_code == 404
    stale = review(client, "c1", "c3", **closing, **seen)
    assert (stale.status_code, "by analyst 2" in stale.json()["error"]) == (409, True)
    assert states(client) == {"a1": "new", "a2": "new", "a3": "escalated", "unseen": "new"}

    for _ in range(2):  # a retry adds nothing
        assert review(client, "c1", "c2", **closing, **seen).status_code == 201
    assert states(client) == {"a1": "closed", "a2": "closed", "a3": "escalated", "unseen": "new"}
    assert review(client, "c3", reason="A note undoes nothing", **seen).status_code == 201
    assert len(client.get("/api/v1/reviews").json()["items"]) == 6
    review(client, "c2", owner="(none)", reason="")
    owned = client.get("/api/v1/cases?state=all&owner=analyst 3").json()["items"]
    assert [case["id"] for case in owned] == ["c1"]


def test_the_log_is_filtered_and_exported(database, client):
    store(database, make_alert("a1"))
    review(client, reason="=1+1", reviewer="分析员")
    review(client, state="closed", outcome="duplicate")
    for query, actions in [
        ("", ["closed", "note"]),
        ("reviewer=分析员", ["note"]),
        ("action=closed&case=c1", ["closed"]),
        (f"date_from={in_days(-1)}&date_to={in_days(0)}", ["closed", "note"]),
        (f"date_to={in_days(-2)}", []),
        (f"date_from={in_days(1)}", []),
    ]:
        found = client.get(f"/api/v1/reviews?{query}").json()["items"]
        rows = rows_of(client.get(f"/api/v1/reviews.csv?{query}"))
        assert [e["action"] for e in found] == [row["action"] for row in rows] == actions
        assert ("=1+1" in text_of(client.get(f"/reviews?{query}"))) == ("note" in actions)
    closed, note = rows_of(client.get("/api/v1/reviews.csv"))
    assert (closed["outcome"], closed["case"], note["reason"]) == ("duplicate", "c1", "'=1+1")


def test_a_bad_review_is_explained_and_changes_nothing(database, client):
    store(database, make_alert("a1"))
    for change, status, cause in [
        ({"reason": " \n"}, 422, "reason: give a reason"),
        ({"reason": "x" * 4001}, 422, "at most 4000"),
        ({"reviewer": " "}, 422, "reviewer: give your name"),
        ({"state": "done"}, 422, "state: "),
        ({"alert": "missing"}, 404, " missing"),
    ]:
        review = SIGNED | {"alert": "a1", "state": "in_review"} | change
        for answer in (
            client.post("/api/v1/reviews", json=review),
            client.post("/reviews", data=review | {"case": review["alert"].replace("a1", "c1")}),
        ):
            assert (answer.status_code, cause in answer.text) == (status, True)
    for body in (
        b"{",
        b"[]",
        b"[" * 100_000,
        rb'{"group":"g1","state":"new","reviewer":"a","reason":"\ud800"}',
    ):
        headers = {"content-type": "application/json"}
        answer = client.post("/api/v1/reviews", content=body, headers=headers)
        assert answer.is_client_error and answer.json()["error"]
    assert client.get("/api/v1/reviews").json()["items"] == []
    assert states(client) == {"a1": "new"}


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE review_log SET reason = 'other'",
        "DELETE FROM review_log",
        "REPLACE INTO review_log (id, at, reviewer, action, reason) VALUES (1, 0, 'a', 'new', 'b')",
    ],
)
def test_the_log_cannot_be_rewritten(database, statement):
    with database.write() as sql:
        sql.execute(
            "INSERT INTO review_log (at, reviewer, action, reason) VALUES (0, 'a', 'new', 'r')"
        )
        with pytest.raises(sqlite3.IntegrityError, match="append-only"):
            sql.execute(statement)


def test_a_form_sent_again_is_saved_once_but_a_new_owner_is_not_dropped(database, client):
    store(database, make_alert("a1"))
    form = SIGNED | {"case": "c1", "state": "in_review", "seen": 0}
    assert [client.post("/reviews", data=form).status_code for _ in range(2)] == [303, 303]
    assert len(client.get("/api/v1/reviews").json()["items"]) == 1
    assert client.post("/reviews", data=form | {"take": 1}).status_code == 409
