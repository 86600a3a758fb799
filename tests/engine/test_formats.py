"""State stored in any released format opens whole, and the work carries on from it."""

import gzip
import sqlite3
from contextlib import closing

import pytest

from ringwatch.reference import Reference
from ringwatch.store import database
from ringwatch.store.database import FILE_NAME, MIGRATIONS, Database
from tests.support.state_sample import LAST_DAY, POSITIONS, REFERENCE, SAMPLES
from tests.support.timeline import Timeline

SCHEMA = "SELECT type, name, sql FROM sqlite_master ORDER BY name"


@pytest.fixture(params=sorted(SAMPLES.glob("format-*.gz")), ids=lambda path: path.name)
def sample(request, tmp_path):
    packed = request.param.read_bytes()
    (tmp_path / FILE_NAME).write_bytes(gzip.decompress(packed))
    return tmp_path


def test_a_sample_opens_with_the_schema_of_new_state(sample):
    assert Timeline(sample).sql(SCHEMA) == Timeline(sample / "new").sql(SCHEMA)


def test_a_sample_keeps_its_data_alerts_and_reviews(sample):
    watch = Timeline(sample)
    assert (watch.engine.offsets, watch.engine.market.reference) == (POSITIONS, REFERENCE)
    kinds = [event["type"].rpartition(".")[2] for event in watch.stored()]
    assert kinds == ["existing"] * 4 + ["merged"]
    assert watch.sql("SELECT action FROM review_log") == [("closed",), ("known_set_added",)]
    assert watch.sql("SELECT value FROM rejects") == [(b"\xff",)]
    assert watch.sql("SELECT * FROM cursors") == [("kafka", 2)]

    watch.day = LAST_DAY
    watch.sees("mn", reporting="z", feed="holdings")
    assert watch.snapshot("holdings").weights.tolist().count(-2) == 1
    watch.sees()
    assert watch.snapshot().values[0, 0] == pytest.approx(1.01 * 1.1 - 1)


def test_a_sample_carries_on_where_it_stopped(sample):
    watch = Timeline(sample)
    watch.day = LAST_DAY
    ids = {event["subject"] for event in watch.stored()}
    assert watch.sees("abcd", "pq") == ["dissolved uvwx", "grew abcd", "(formed pq)"]
    assert {alert.subject for alert in watch.alerts[:2]} < ids


def test_groups_of_format_1_keep_their_dates_cases_and_holds(tmp_path):
    """`ab` is held back for its affiliation, `wx` grew by `y`, and holdings bore that out."""
    packed = (SAMPLES / "held-back-in-format-1.db.gz").read_bytes()
    (tmp_path / FILE_NAME).write_bytes(gzip.decompress(packed))
    watch = Timeline(tmp_path)
    watch.day = 7
    assert watch.sees("ab", "wxy") == []
    groups = {
        (account, detector): part["groups"][0]
        for account in "xy"
        for detector, part in watch.engine.explain(account)["detectors"].items()
        if part["groups"]
    }
    assert [groups[a, "returns"]["since"][:10] for a in "xy"] == ["2020-01-10", "2020-01-12"]
    assert groups["x", "returns"]["case"] == groups["x", "holdings"]["case"]
    watch.engine.use_reference(Reference())
    assert watch.runs_owed() == ["formed ab"]


def test_a_migration_is_applied_whole_or_not_at_all(sample, monkeypatch):
    def version_and_columns():
        with closing(sqlite3.connect(sample / FILE_NAME)) as sql:
            columns = [name for _, name, *_ in sql.execute("PRAGMA table_info(facts)")]
            return sql.execute("PRAGMA user_version").fetchone()[0], columns

    Database(sample, exclusive=True).close()
    script = sample / "next.sql"
    monkeypatch.setattr(database, "MIGRATIONS", (*MIGRATIONS, (str(script),)))
    script.write_text("ALTER TABLE facts ADD note; DROP TABLE absent;")
    with pytest.raises(sqlite3.OperationalError):
        Database(sample, exclusive=True)
    assert version_and_columns() == (len(MIGRATIONS), ["name", "value"])
    script.write_text("ALTER TABLE facts ADD note;")
    Database(sample, exclusive=True).close()
    assert version_and_columns() == (len(MIGRATIONS) + 1, ["name", "value", "note"])
