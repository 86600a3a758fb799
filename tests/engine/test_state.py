"""The window and the book against obvious models, with commits and restarts at random."""

import math
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ringwatch.bars import DAY
from ringwatch.feeds.snapshot import LeftOut
from ringwatch.feeds.steps import BarClosed
from tests.support.timeline import FIRST_DAY, Timeline, holdings, returns

ACCOUNTS = st.sampled_from(["a", "b", "007", "7", "中"])
PAUSES = st.sampled_from(["", "", "commit", "restart"])


def play(feed, batches, pauses, last_day):
    with tempfile.TemporaryDirectory() as folder:
        timeline = Timeline(Path(folder), feed)
        for batch, pause in zip(batches, pauses, strict=True):
            timeline.engine.apply(batch)
            if pause:
                timeline.engine.commit()
            if pause == "restart":
                timeline.restart()
        timeline.engine.commit()
        timeline.restart()
        timeline.engine.apply(BarClosed(feed, FIRST_DAY + last_day * DAY))
        timeline.close()
        return timeline.snapshot(feed)


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 3),
            st.sampled_from([-3_600_000, 0, 1, 50_000_000]),
            st.dictionaries(ACCOUNTS, st.floats(-0.5, 0.5, width=32), min_size=1),
            PAUSES,
        ),
        min_size=1,
        max_size=25,
    )
)
def test_returns_compound_and_the_last_correction_wins(records):
    latest = {}
    for day, offset, values, _ in records:
        for account, value in values.items():
            latest.setdefault((day, account), {})[offset] = value
    batches = [returns(day, values, offset) for day, offset, values, _ in records]
    snapshot = play("returns", batches, [record[-1] for record in records], 3)

    days, accounts = (sorted({key[part] for key in latest}) for part in (0, 1))
    expected = np.full((len(days), len(accounts)), np.nan)
    for (day, account), values in latest.items():
        growth = math.prod(1 + value for value in values.values())
        expected[days.index(day), accounts.index(account)] = growth - 1
    assert list(snapshot.accounts) == accounts
    assert list(snapshot.bars) == [FIRST_DAY + day * DAY for day in days]
    np.testing.assert_allclose(snapshot.values, expected, rtol=1e-6, atol=1e-12)


@settings(max_examples=100)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 4),
            st.sampled_from("ab"),
            st.dictionaries(st.sampled_from("XYZ"), st.sampled_from([0.0, 1.0, -2.0, 3.5])),
            st.booleans(),
            PAUSES,
        ),
        min_size=1,
        max_size=15,
    ).filter(lambda records: any(whole or held for _, _, held, whole, _ in records))
)
def test_holdings_in_any_order_equal_holdings_in_time_order(records):
    expected = {}
    for _, account, positions, whole, _ in sorted(records, key=lambda record: record[0]):
        expected[account] = ({} if whole else expected.get(account, {})) | positions
    expected = {a: {i: w for i, w in held.items() if w} for a, held in expected.items()}
    batches = [holdings(day, {account: held}, whole) for day, account, held, whole, _ in records]
    snapshot = play("holdings", batches, [record[-1] for record in records], 4)

    found = {}
    for row, account in enumerate(snapshot.accounts):
        span = slice(*snapshot.indptr[row : row + 2])
        assert list(snapshot.indices[span]) == sorted(snapshot.indices[span])
        names = [snapshot.instruments[column] for column in snapshot.indices[span]]
        found[account] = dict(zip(names, snapshot.weights[span], strict=True))
    assert found == {account: held for account, held in expected.items() if held}


def test_the_working_state_levels_off_as_accounts_come_and_go(tmp_path):
    watch, sizes = Timeline(tmp_path, history=20), []
    for day in range(120):
        watch.sees(reporting=[f"{number:04d}" for number in range(day, day + 10)])
        if day % 7 == 0:
            watch.restart()
        sizes.append(
            watch.sql(
                "SELECT count(*), max(code), (SELECT count(*) FROM feed_data),"
                " (SELECT count(*) FROM watched) FROM ids"
            )
        )
    snapshot = watch.snapshot()
    assert list(snapshot.accounts) == [f"{number:04d}" for number in range(100, 129)]
    assert np.isfinite(snapshot.values).sum(axis=1).tolist() == [10] * 20
    assert max(sizes[60:]) <= max(sizes[:60])


def test_repeated_corrections_do_not_pile_up(watch):
    for correction in range(300):
        watch.engine.apply(returns(0, {"a": correction / 1000}))
        watch.engine.commit()
    assert watch.sql("SELECT count(*) < 40 FROM feed_data") == [(1,)]
    watch.restart()
    watch.sees()
    assert watch.snapshot().values[0, 0] == np.float32(0.299)


def test_a_value_older_than_the_window_is_counted_and_not_used(tmp_path):
    watch = Timeline(tmp_path, history=20)
    for _ in range(25):
        watch.sees()
    watch.engine.apply(returns(2, {"old": 0.1}))
    watch.engine.apply(returns(22, {"late": 0.1}))
    watch.sees()
    assert (
        watch.engine.ingestion.tally["returns", "outdated"],
        watch.engine.ingestion.tally["returns", "late"],
    ) == (
        1,
        1,
    )
    assert {"old", "late"} & {*watch.snapshot().accounts} == {"late"}


def test_portfolios_go_stale_and_are_later_forgotten(book):
    book.restart(stale_days=10, forget_days=20)
    book.closes(holdings(2, {"old": {"X": 1}, "closed": {}}))
    book.closes(holdings(13, {"new": {"Y": 1}}))
    snapshot = book.snapshot("holdings")
    assert (snapshot.accounts, snapshot.instruments) == (["new"], ["Y"])
    assert (snapshot.left_out["old"], snapshot.left_out["closed"]) == (
        LeftOut.STALE,
        LeftOut.CLOSED,
    )
    book.closes(holdings(33, {"new": {"Y": 1}}))
    assert book.sql("SELECT key FROM feed_data WHERE key > ''") == [("new",)]
    assert book.sql("SELECT name FROM ids ORDER BY name") == [("Y",), ("new",)]


def test_accounts_beyond_the_limit_are_refused(watch):
    watch.restart(max_accounts=28)
    refuse = watch.engine.ingestion.refuse
    assert refuse(returns(2, dict.fromkeys("ABa", 0.1))) == {}
    assert refuse(returns(2, dict.fromkeys("ACb", 0.1))) == {1: "C"}


def test_an_account_whose_records_were_all_outdated_keeps_no_place(tmp_path):
    watch = Timeline(tmp_path, history=20, max_accounts=27)
    for _ in range(25):
        watch.sees()
    outdated = returns(0, {"old": 0.1})
    assert watch.engine.ingestion.refuse(outdated) == {}
    watch.engine.apply(outdated)
    assert watch.engine.ingestion.refuse(returns(25, {"new": 0.1})) == {}


HOUR = DAY // 24


@pytest.mark.parametrize(("history", "live"), [(0, 16 * HOUR), (16 * HOUR, 0)])
def test_a_day_sent_again_under_another_stamp_is_not_counted_twice(tmp_path, history, live):
    watch = Timeline(tmp_path)
    for day in range(3):
        watch.closes(returns(day, {"a": 0.005483, "b": 0.01, "c": 0.1}, history))
        watch.engine.apply(returns(day, {"c": 0.1}, live))  # one account has both all along
    watch.restart()
    for day in range(4):
        watch.closes(returns(day, {"a": 0.005483}, live))
    watch.restart()
    watch.closes(returns(4, {"a": 0.005483}, live))
    np.testing.assert_allclose(watch.snapshot().values[:, 0], 0.005483, rtol=1e-6)
    np.testing.assert_allclose(watch.snapshot().values[:3, 1], 0.01, rtol=1e-6)


def test_late_instalments_still_compound_where_the_first_is_at_midnight(tmp_path):
    watch = Timeline(tmp_path)
    for day in range(3):
        for hour in 0, 1:
            watch.closes(returns(day, {"a": 0.1}, hour * HOUR))
    watch.closes(returns(3, {"a": 0.1}))
    np.testing.assert_allclose(watch.snapshot().values[:3, 0], 0.21, rtol=1e-6)


def test_a_run_reads_another_feed_as_of_its_own_time(tmp_path):
    watch = Timeline(tmp_path)
    watch.closes(holdings(0, {"a": {"X": 1}}))
    watch.closes(holdings(2, {"a": {"Y": 1}, "b": {"Y": 1}}))
    watch.restart()
    watch.closes(returns(1, {"a": 0.1}))
    snapshot = watch.snapshot("holdings")
    assert (snapshot.accounts, snapshot.instruments) == (["a"], ["X"])


def test_a_snapshot_is_not_changed_by_what_is_read_after_it(book):
    ingestion = book.engine.ingestion
    batch = holdings(2, {"a": {"Y": 1}})
    (checkpoint,) = ingestion.apply([batch, BarClosed("holdings", batch.bar)])
    list(ingestion.apply([holdings(2, {"a": {"Z": 1}}, whole=False, offset=1)]))
    book.engine.run_owed(checkpoint)
    assert book.snapshot("holdings").instruments == ["X", "Y"]
