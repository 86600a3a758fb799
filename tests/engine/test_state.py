"""The window and the book against obvious models, with commits and restarts at random."""

import math
import tempfile
from pathlib import Path

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from ringwatch.bars import DAY
from ringwatch.feeds.holdings.book import HoldingsBook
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
        return timeline.script.runs[-1][0]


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
                "SELECT count(*), max(row), (SELECT count(*) FROM return_entries),"
                " (SELECT count(*) FROM watched) FROM return_accounts"
            )
        )
    snapshot = watch.script.runs[-1][0]
    assert list(snapshot.accounts) == [f"{number:04d}" for number in range(100, 129)]
    assert np.isfinite(snapshot.values).sum(axis=1).tolist() == [10] * 20
    assert max(sizes[60:]) <= max(sizes[:60])


def test_repeated_corrections_do_not_pile_up(watch):
    for correction in range(300):
        watch.engine.apply(returns(0, {"a": correction / 1000}))
        watch.engine.commit()
    assert watch.sql("SELECT count(*) < 40 FROM return_entries") == [(1,)]
    watch.restart()
    watch.sees()
    assert watch.script.runs[-1][0].values[0, 0] == np.float32(0.299)


def test_a_value_older_than_the_window_is_counted_and_not_used(tmp_path):
    watch = Timeline(tmp_path, history=20)
    for _ in range(25):
        watch.sees()
    watch.engine.apply(returns(2, {"old": 0.1}))
    watch.engine.apply(returns(22, {"late": 0.1}))
    watch.sees()
    assert (watch.engine.tally["returns", "outdated"], watch.engine.tally["returns", "late"]) == (
        1,
        1,
    )
    assert {"old", "late"} & {*watch.script.runs[-1][0].accounts} == {"late"}


def test_portfolios_go_stale_and_are_later_forgotten():
    book = HoldingsBook(stale_after=10 * DAY, forget_after=20 * DAY)
    book.add(holdings(0, {"old": {"X": 1}, "closed": {}}))
    book.add(holdings(11, {"new": {"Y": 1}}))
    snapshot = book.snapshot()
    assert (snapshot.accounts, snapshot.instruments) == (["new"], ["Y"])
    assert snapshot.left_out == {"old": LeftOut.STALE, "closed": LeftOut.CLOSED}
    book.add(holdings(31, {"new": {"Y": 1}}))
    book.trim()
    assert len(book) == 1
    assert book.take_changes()["old"] is None


def test_accounts_beyond_the_limit_are_not_admitted(watch):
    watch.restart(max_accounts=28)
    assert [watch.engine.admit("returns", account) for account in "ABCAa"] == [1, 1, 0, 1, 1]
    watch.sees(reporting="A")
    assert [watch.engine.admit("returns", account) for account in "ABC"] == [1, 1, 0]
