"""The console over what the real engine stores and answers."""

import gzip
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from typer.testing import CliRunner

from ringwatch.bars import DAY
from ringwatch.cli.app import app
from ringwatch.feeds.returns.chart_data import returns_chart_data
from ringwatch.reference import Account, Reference
from ringwatch.store.database import FILE_NAME, Database
from ringwatch.web.charts.returns_chart import chart_returns
from tests.support.console import serving, text_of
from tests.support.state_sample import SAMPLES
from tests.support.timeline import Timeline, returns


@pytest.fixture
def timeline(tmp_path):
    with closing(Timeline(tmp_path, critical_margin=7.5)) as timeline:
        timeline.sees()
        timeline.sees("abc")
        yield timeline


def test_compare_answers_yes_no_or_what_is_wrong(timeline):
    with serving(timeline.database, timeline.engine) as client:
        assert "Yes. They are more alike" in text_of(client.get("/compare?accounts=a, B"))
        assert "No. No detector finds" in text_of(client.get("/compare?accounts=a%0Ax"))
        assert "no recent data for 'zz'" in text_of(client.get("/compare?accounts=a zz"), 422)
        answer = client.get("/api/v1/compare?account=a&account=b").json()
        assert (answer["related"], answer["detectors"]["returns"]["log10_p"]) == (True, -7)
        assert client.get("/api/v1/compare?account=a").status_code == 422
        # It is in no file and no alert, but it has data.
        assert client.get("/search?q=X").headers["location"] == "/account?id=x"


def test_compare_says_at_the_top_that_a_likeness_has_a_known_reason(timeline):
    timeline.engine.use_reference(Reference(dict.fromkeys("ab", Account(affiliation="North"))))
    timeline.sees("abc")
    with serving(timeline.database, timeline.engine) as client:
        shown = text_of(client.get("/compare?accounts=a b"))
    assert "Yes, but all members share the affiliation North" in shown


def test_an_instruments_page_has_its_holders_and_traders_though_they_are_in_no_case(tmp_path):
    (tmp_path / "holdings.csv").write_text(
        "time,account,instrument,weight\n2024-01-02,small,X,2\n2024-01-02,small,A,9\n"
        "2024-01-02,other,A,9\n2024-01-02,short,X,-7.5\n"
    )
    (tmp_path / "trades.csv").write_text(
        "time,account,instrument,quantity\n2024-01-02,dealer,X,300\n2024-01-02,other,A,5\n"
        "2024-01-03,dealer,X,200\n2024-01-03,dealer,X,-40\n"
    )
    files = [f"--{feed}={tmp_path / feed}.csv" for feed in ("holdings", "trades")]
    assert not CliRunner().invoke(app, ["replay", *files, f"--state={tmp_path}/state"]).exit_code
    with Database(tmp_path / "state", exclusive=False) as database, serving(database) as client:
        shown = text_of(client.get("/instrument?id=X")).replace(" \N{EN DASH}", "")
    assert "Held by 2. Traded by 1 in the window." in shown and "other" not in shown
    assert "dealer 500 40 2024-01-03 short -7.5 2024-01-02 small 2 2024-01-02" in shown


def test_an_exported_case_states_its_settings(timeline):
    (alert,) = timeline.alerts
    timeline.restart(critical_margin=3)
    with serving(timeline.database) as client:
        assert "critical_margin 7.5" in text_of(client.get(f"/api/v1/cases/{alert.data['case']}"))


def test_a_long_window_is_charted_whole(timeline):
    timeline.restart(history=300)
    for day in range(2, 290):
        timeline.engine.apply(returns(day, {"a": 0.01}))
    timeline.sees(after=289)
    snapshot = timeline.snapshot()
    start, end = (f"{np.datetime64(snapshot.time - n * DAY, 'ms')}"[:19] + "Z" for n in (249, 0))
    window = {"bars": 250, "start": start, "end": end}
    chart = chart_returns(
        returns_chart_data(snapshot, "a", {"evidence": {"window": window}}), window
    )
    assert chart.zero_at_window and not chart.late_start
    assert chart.lines[0].change == pytest.approx(1.01**250 - 1, rel=1e-4)


def test_reviews_and_known_sets_of_format_1_show_up_in_their_cases(tmp_path):
    (tmp_path / FILE_NAME).write_bytes(gzip.decompress((SAMPLES / "format-1.db.gz").read_bytes()))
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as sql, sql:
        (group,) = sql.execute("SELECT subject FROM review_log WHERE action = 'closed'").fetchone()
        sql.executescript(
            f"""INSERT INTO review_log VALUES
                (3, 0, 'analyst', 'known_set_added', 'one family', '{group}', 3, '["u","v"]', 4e12);
            INSERT INTO known_sets VALUES (3, '["u","v"]', 'one family', 4e12);
            INSERT INTO known_members VALUES ('u', 3), ('v', 3);"""
        )
    with Database(tmp_path, exclusive=False) as database, serving(database) as client:
        (case,) = client.get("/api/v1/cases?state=closed").json()["items"]
        assert case["lead"]["group"] == group
        shown = text_of(client.get(f"/cases/{case['id']}"))
        for fact in ("Closed analyst", "one desk", "Marked as related", "In force 2 accounts"):
            assert fact in shown
        assert "only the hash" in text_of(client.get(f"/api/v1/cases/{case['id']}"))
        for query in ("account=a", "affiliation=North"):
            assert client.get(f"/api/v1/cases?held=all&{query}").json()["total"] == 1
