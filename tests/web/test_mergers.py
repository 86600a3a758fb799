"""When groups merge, their cases become one."""

import re

from ringwatch.bars import DAY
from tests.support.console import SIGNED, make_alert, store, text_of

CLOSING = SIGNED | {"state": "closed", "outcome": "explained"}


def merger(key, group, *absorbed):
    return make_alert(key, group, "abcdef", kind="merged", parents=[group, *absorbed])


def review(client, case, **fields):
    return client.post("/api/v1/case-reviews", json=SIGNED | {"cases": [case]} | fields)


def queue(client, query=""):
    page = client.get(f"/api/v1/cases?{query}").json()
    assert page["total"] == len(page["items"])
    return page["items"]


def states(client):
    return {alert["id"]: alert["state"] for alert in client.get("/api/v1/alerts").json()["items"]}


def test_one_row_keeps_the_alerts_reviews_owner_and_ids_of_all(database, client):
    store(database, make_alert("one"), make_alert("two", "g2", "dx", priority=90))
    store(database, make_alert("three", "g3", "fy", instruments=["Z"]))
    review(client, "c3", state="escalated", owner="analyst 3", reason="Looks staged")
    store(database, merger("first", "g2", "g3"), merger("second", "g1", "g2"))
    # Another detector's group still bears the old id.
    store(database, make_alert("late", "g4", "fy", "holdings", case="c3"))

    (case,) = queue(client, "state=all&held=all")
    assert (case["id"], case["absorbed"], case["alert_count"]) == ("c1", ["c2", "c3"], 6)
    assert (case["state"], case["owner"], case["priority"]) == ("escalated", "analyst 3", 90)
    for query in ("account=x", "instrument=Z", "group=g3", "owner=analyst 3", "news=cases"):
        assert queue(client, query) == [case]
    assert not queue(client, "owner=(none)")
    for key in ("c1", "c3"):
        page = text_of(client.get(f"/cases/{key}"))
        assert "Case c1" in page and "took in cases c2, c3" in page and "Looks staged" in page
        assert len(client.get(f"/api/v1/reviews?case={key}").json()["items"]) == 2
    review(client, "c3", **CLOSING)
    assert set(states(client).values()) == {"closed"}


def test_a_page_from_before_the_merger_closes_only_what_it_showed(database, client):
    store(database, make_alert("one"), make_alert("two", "g2"), make_alert("three", "g3"))
    before = client.get("/api/v1/cases").json()
    store(database, merger("merger", "g1", "g2", "g3"))
    review(client, "c1", **CLOSING, through=before["through"])
    assert states(client) == {"one": "closed", "two": "new", "three": "new", "merger": "new"}
    assert review(client, "c2", state="in_review", seen=before["seen"]).status_code == 409

    form = dict(re.findall(r'hidden" name="(\w+)" value="(.*?)"', client.get("/alerts/three").text))
    assert client.post("/reviews", data=form | CLOSING).status_code == 303
    assert states(client) == {"one": "closed", "two": "new", "three": "closed", "merger": "new"}


def test_an_old_story_is_not_new_for_merging_and_a_split_joins_no_cases(database, client):
    store(database, make_alert("old", "g2"))
    with database.write() as sql:
        sql.execute("UPDATE alerts SET stored_at = stored_at - ?", (5 * DAY,))
    store(database, make_alert("part", "g3", kind="split", parents=["g2"]))
    store(database, make_alert("one"), merger("merger", "g1", "g2"))
    assert {case["id"] for case in queue(client, "news=alerts")} == {"c1", "c3"}
    assert [case["id"] for case in queue(client, "news=cases")] == ["c3"]
