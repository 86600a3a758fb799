from contextlib import closing

from tests.support.console import SIGNED, in_days, make_alert, serving, store, text_of
from tests.support.timeline import Timeline


def test_a_known_set_holds_back_the_engines_alerts_until_it_is_ended(tmp_path):
    with closing(Timeline(tmp_path)) as timeline, serving(timeline.database) as client:
        for _ in range(20):
            timeline.sees()
        new = SIGNED | {"accounts": list("abcdefghi"), "expires": in_days(30)}
        known = client.post("/api/v1/known-sets", json=new).json()
        assert known["status"] == "in_force"
        assert timeline.sees("abc", "dez") == ["(formed abc)", "formed dez"]
        assert (
            SIGNED["reason"]
            in client.get("/api/v1/alerts?held=yes").json()["items"][0]["suppressed"]
        )
        assert client.get(f"/api/v1/groups/{timeline.alerts[0].subject}").json()["live"]

        ending = f"/api/v1/known-sets/{known['id']}/end"
        assert client.post(ending, json=SIGNED).json()["status"] == "ended"
        assert client.post(ending, json=SIGNED).status_code == 404
        assert timeline.sees("abc", "dez", "ghi") == ["formed ghi", "formed abc"]
        log = client.get("/api/v1/reviews").json()["items"]
        assert [entry["action"] for entry in log] == ["known_set_ended", "known_set_added"]
        assert log[1]["accounts"] == new["accounts"]


def test_known_sets_come_from_ticks_or_from_typed_ids(database, client):
    store(database, make_alert("a1", members=["a\nb", "c", "d"]))
    form = SIGNED | {"expires": in_days(1), "allow_unknown": "on"}
    client.post("/known-sets", data=form | {"alert": "a1", "member": ["0", "2"]})
    client.post("/known-sets", data=form | {"accounts": " 007 \r\n\r\n008\r\n007"})
    sets = client.get("/api/v1/known-sets").json()["items"]
    assert [([who["account"] for who in s["accounts"]], s["group"]) for s in sets] == [
        (["007", "008"], None),
        (["a\nb", "d"], "g1"),
    ]
    for change, cause in [
        ({"accounts": "a\na"}, "accounts: name at least two"),
        ({"expires": in_days(0)}, "expires: choose a day after today"),
        ({"expires": "2999-01-01"}, "within ten years"),
        ({"reason": ""}, "give a reason"),
    ]:
        assert cause in client.post("/known-sets", data=form | {"accounts": "a\nb"} | change).text
    assert len(client.get("/api/v1/known-sets").json()["items"]) == 2

    ending = f"/known-sets/{sets[1]['id']}/end"
    assert f'action="{ending}"' in client.get("/alerts/a1").text
    assert client.post(ending, data=SIGNED).status_code == 303
    assert ending not in client.get("/known-sets").text
    assert f"Ended by analyst 1 · {in_days(0)}" in text_of(client.get("/known-sets"))
    assert "Known set ended" in client.get("/alerts/a1").text


def test_a_mistyped_id_is_refused_and_a_typed_list_is_understood(database, client):
    store(database, make_alert("a1", members=["A180", "A181", "B 1, B 2"]))
    new = SIGNED | {"expires": in_days(1)}
    for typed, cause in [("a180", "did you mean A180?"), ("A180, A181", "is several ids")]:
        answer = client.post("/api/v1/known-sets", json=new | {"accounts": [typed, "A181"]})
        assert (answer.status_code, cause in answer.json()["error"]) == (422, True)
    for typed, cause in [("a180\nA181", "did you mean A180?"), ("A180\nZ9", "no account “Z9”")]:
        shown = text_of(client.post("/known-sets", data=new | {"accounts": typed}), 422)
        assert cause in shown and " ".join(typed.split()) in shown and SIGNED["reason"] in shown
    for _ in range(2):  # a double click
        answer = client.post("/known-sets", data=new | {"accounts": "A180, A181\nB 1, B 2"})
        assert answer.status_code == 303
    (known,) = client.get("/api/v1/known-sets").json()["items"]
    assert [who["account"] for who in known["accounts"]] == ["A180", "A181", "B 1, B 2"]

    early = client.post("/api/v1/known-sets", json=new | {"accounts": ["A180", "Z9"]})
    assert early.json()["unknown"] == ["Z9"]
    assert "Z9 no such account" in text_of(client.get("/known-sets"))
