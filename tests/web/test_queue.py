import html
import random
import re
from datetime import date

import pytest

from ringwatch.bars import DAY, to_datetime
from ringwatch.store import review
from ringwatch.store.queries import queue
from ringwatch.store.queries.alerts import STATES
from ringwatch.store.queries.cases import load_cases
from ringwatch.tracking.alerts import SEVERITIES
from ringwatch.web.queries import CaseQuery
from tests.support.console import SIGNED, make_alert, rows_of, store, text_of
from tests.support.timeline import FIRST_DAY


def listed(page):
    return re.findall(r"Summary of (\w+)", page.text)


def follow(client, page, link):
    return client.get(html.unescape(re.search(link, page.text)[1]))


def on_day(day):
    return to_datetime(FIRST_DAY + day * DAY).date()


def summarise(alerts, states, owner):
    """A case, worked out the slow way."""
    sent = [alert for alert in alerts if not alert.held] or alerts
    speaking = [alert for alert in sent if states[alert.id] != "closed"] or sent
    present = {states[alert.id] for alert in alerts}
    state = next((s for s in ("escalated", "in_review") if s in present), states[speaking[0].id])
    accounts = {account for alert in alerts for account in (*alert.members, *alert.data["left"])}
    return {
        "held": {"all", "yes" if sent[0].held else "no"},
        "state": {"all", state, state != "closed" and "open"},
        "severity": {"all", max((a.data["severity"] for a in speaking), key=SEVERITIES.index)},
        "detector": {"all", *(alert.detector for alert in alerts)},
        "pattern": {"all", *(alert.data["pattern"] for alert in alerts)},
        "type": {"all", *(alert.type.rpartition(".")[2] for alert in alerts)},
        "instrument": {each for alert in alerts for each in alert.data["instruments"]},
        "account": accounts,
        "affiliation": {account.upper() for account in accounts},
        "group": {alert.subject for alert in alerts},
        "owner": {owner or "(none)"},
        "days": [to_datetime(alert.time).date() for alert in alerts],
        "priority": max(alert.data["priority"] for alert in speaking),
        "newest": max(alert.time for alert in alerts),
        "oldest": -max(alert.time for alert in alerts),
        "largest": max(len(alert.members) for alert in alerts),
    }


@pytest.mark.parametrize("most_counted", [1000, 12])
def test_filters_orders_and_counts_agree_with_a_plain_scan(database, monkeypatch, most_counted):
    monkeypatch.setattr(queue, "_MOST_COUNTED", most_counted)
    draw, alerts, owners = random.Random(most_counted), [], {}
    options = {
        "held": ("no", "yes"),
        "state": (*STATES, "open"),
        "severity": SEVERITIES,
        "detector": ("returns", "holdings"),
        "pattern": ("together", "ahead"),
        "type": ("formed", "grew"),
        "instrument": "XYZ",
        "account": "abcdefgh",
        "affiliation": "ABCDEFGH",
        "group": ("g1", "g2"),
        "owner": ("one", "two", "(none)"),
    }
    store(database, accounts=[(account, "", account.upper()) for account in "abcd"])
    for number in range(150):
        group, pick = draw.randrange(80), {k: draw.choice(v) for k, v in options.items()}
        alert = make_alert(
            *(f"a{number}", f"g{group}", draw.sample("abcdefg", draw.randint(2, 3))),
            *(pick["detector"], draw.random() < 0.3, draw.randrange(60)),
            case=f"c{group // 2}",
            priority=draw.randrange(100),
            kind=pick["type"],
            severity=pick["severity"],
            pattern=pick["pattern"],
            instruments=[pick["instrument"]],
            left=["h"] * (number % 7 == 0),
        )
        alerts.append(alert)
        store(database, alert)
        case, signature = draw.choice(alerts).data["case"], review.Signature(1, "someone", "why")
        with database.write() as sql:
            if number % 2:
                review.set_state(sql, review.Reach(case, 10**6), draw.choice(STATES), signature)
            else:
                owners[case] = draw.choice(["one", "two", ""])
                review.assign(sql, case, owners[case], signature)
    store(database, accounts=[(account, "", account.upper()) for account in "abcdefgh"])

    with database.write() as sql:
        states = dict(sql.execute("SELECT id, state FROM alerts JOIN queue USING (seq)"))
        cases = {
            case: summarise([a for a in alerts if a.data["case"] == case], states, owners.get(case))
            for case in {alert.data["case"] for alert in alerts}
        }
        counted = 0
        for _ in range(300):
            chosen = {name: draw.choice(options[name]) for name in draw.sample(list(options), 2)}
            first = draw.randrange(60)
            days = on_day(first), on_day(first + draw.choice([2, 30]))
            days = days if draw.random() < 0.4 else (None, None)
            order = draw.choice(list(queue.ORDERS))
            query = CaseQuery(
                **{"held": "all", "state": "all"} | chosen, date_from=days[0], date_to=days[1]
            )
            expected = [
                case
                for case, facts in cases.items()
                if all(value in facts[name] for name, value in chosen.items())
                and any((days[0] or date.min) <= d <= (days[1] or date.max) for d in facts["days"])
            ]
            found = queue.Queue(sql, query.filters)
            numbers = found.numbers(order, 3) + found.numbers(order, offset=3)
            ids = [case.id for case in load_cases(sql, numbers)]
            assert sorted(ids) == sorted(expected)
            ranks = [cases[case][order] for case in ids]
            assert ranks == sorted(ranks, reverse=True)
            assert found.count() in (len(expected), None)
            counted += found.count() is not None
    assert (counted == 300) == (most_counted == 1000)


def test_a_row_tells_the_story_of_a_case_once(database, client):
    grew = {"kind": "grew", "joined": ["c"], "priority": 88, "instruments": ["600519"]}
    store(
        database,
        make_alert("first", members="ab"),
        make_alert("grew", priority_reason="3 separate parties.", pattern="ahead", **grew),
        make_alert("also", "g2", detector="holdings", case="c1"),
        make_alert("weaker", "g3", "xy", priority=60),
        accounts=[("a", "华夏成长", "华夏基金"), ("c", "Newcomer", "North")],
    )
    client.post("/api/v1/case-reviews", json=SIGNED | {"cases": ["c1"], "owner": "analyst 2"})
    page = client.get("/")
    assert listed(page) == ["grew", "weaker"]
    for fact in (
        *("88 Warning", "c1 Ahead Together Holdings and Returns · 3 separate parties."),
        *("Joined c Newcomer", "Companies 华夏基金 North", "Instruments 600519"),
        "3 alerts New analyst 2",
    ):
        assert fact in text_of(page)
    for typed in ("affiliation=华夏", "instrument=600519.SH", "account=A ", "owner=analyst 2"):
        assert listed(client.get(f"/?{typed}")) == ["grew"]
    first, second = rows_of(client.get("/api/v1/cases.csv"))
    assert (first["case"], first["owner"], first["joined"]) == ("c1", "analyst 2", "c")
    assert second["priority"] == "60"
    case = client.get("/api/v1/case?id=c1").json()
    assert [group["id"] for group in case["groups"]] == ["g1", "g2"]
    assert [alert["id"] for alert in case["alerts"]] == ["also", "grew", "first"]


def test_a_row_names_the_joiners_of_its_headline_and_the_company_asked_about(database, client):
    store(
        database,
        make_alert("lead", members="abcd", kind="grew", joined=["d"], priority=80),
        make_alert("lesser", members="abcde", kind="grew", joined=["e"]),
        make_alert("first", "g2", "xy", priority=70),
        make_alert("held", "g2", "xyz", held=True, kind="grew", joined=["z"]),
        accounts=[("d", "", "North")],
    )
    assert [row["joined"] for row in rows_of(client.get("/api/v1/cases.csv"))] == ["d", ""]
    assert "Accounts a b c +1 more" in text_of(client.get("/"))
    for path in ("/?affiliation=North", "/company?name=North"):
        assert "Accounts d a b +1 more" in text_of(client.get(path))


def test_the_home_page_says_what_is_new_since_yesterday(database, client):
    with database.write() as sql:  # as if they had been stored two days ago
        sql.execute(
            "CREATE TEMP TRIGGER earlier AFTER INSERT ON alerts WHEN NEW.id GLOB 'old*' BEGIN"
            f" UPDATE alerts SET stored_at = stored_at - {2 * DAY} WHERE seq = NEW.seq; END"
        )
    store(database, make_alert("old1"), make_alert("old2", "g2"))
    assert "Since yesterday: nothing new" in text_of(client.get("/"))
    store(
        database,
        make_alert("grew", kind="grew", priority=70),
        make_alert("fresh", "g3", severity="critical"),
        make_alert("held", "g4", held=True),
    )
    page = client.get("/")
    assert "1 new case , and new alerts in 1 older case . 1 critical" in text_of(page)
    assert listed(follow(client, page, r'href="([^"]+)">1 new case')) == ["fresh"]
    assert listed(follow(client, page, r'href="([^"]+)">new alerts')) == ["grew", "fresh"]


def test_pages_lead_both_ways_and_keep_the_filters(database, client):
    store(database, *(make_alert(f"a{n}", f"g{n}", priority=90 - n) for n in range(7)))
    for number in range(7):
        note = {"cases": ["c1"], "reviewer": "one", "reason": f"Summary of a{6 - number}"}
        client.post("/api/v1/case-reviews", json=note)
    store(database, make_alert("other", "g9", severity="info"))
    for path in ("/?limit=2&severity=warning", "/reviews?limit=2"):
        page, seen = client.get(path), []
        for direction in ("next",) * 3 + ("prev",) * 3:
            page = follow(client, page, f'rel="{direction}" href="([^"]+)"')
            seen.append("".join(listed(page)))
        assert seen == ["a2a3", "a4a5", "a6", "a4a5", "a2a3", "a0a1"]
        assert 'rel="prev"' not in page.text


def test_the_page_lists_open_alerts_and_points_to_the_rest(database, client):
    store(
        database,
        make_alert("open"),
        make_alert("done", "g2"),
        make_alert("held", "g3", held=True, suppressed="all members are index trackers"),
        make_alert("stall", "feed_stalled:returns", detector=None, kind="feed_stalled"),
    )
    client.post("/api/v1/reviews", json=SIGNED | {"group": "g2", "state": "closed"})
    page = client.get("/?utm_source=chat&severity=")
    assert listed(page) == ["open", "stall"]
    assert "1 new health case" in page.text
    held = follow(client, page, r'href="([^"]+)">Held back')
    assert listed(held) == ["held"]
    assert "Held back: all members are index trackers" in held.text
    assert listed(client.get("/?state=closed")) == ["done"]
    assert listed(client.get("/?account=a&held=all&state=all")) == ["held", "done", "open"]
