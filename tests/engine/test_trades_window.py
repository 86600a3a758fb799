"""The trades feed against an obvious model, from messages, with commits and restarts at random."""

import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.messages import START, date, day_of
from ringwatch.bars import DAY, Bars
from ringwatch.feeds.steps import BarClosed
from ringwatch.feeds.trades.messages import TradesDecoder
from tests.support.timeline import Timeline


def decode(*messages):
    records = [(offset, None, json.dumps(each).encode()) for offset, each in enumerate(messages)]
    return TradesDecoder(Bars()).decode(records, START + 999 * DAY)


def trade(day, account="a", instrument="X", quantity=1, **more):
    fields = {"account": account, "instrument": instrument, "quantity": quantity}
    return {"time": date(day)} | fields | more


def send(timeline, *messages):
    timeline.engine.apply(*(decoded.batch for decoded in decode(*messages)))


def stored(timeline):
    view = timeline.engine.market.views.get("trades")
    if view is None:
        return []
    snapshot = view.snapshot(view.newest)
    accounts, instruments = snapshot.accounts.names, snapshot.instruments.names
    return sorted(
        (day_of(bar), accounts[account], instruments[instrument], quantity)
        for bar, trades in snapshot.bars.items()
        for account, instrument, _, quantity, _ in zip(*trades, strict=True)
    )


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 2),
            st.sampled_from("ab"),
            st.sampled_from("XY"),
            st.sampled_from([0, 1, -2]),
            st.sampled_from([None, "1", "2"]),
            st.sampled_from(["", "", "commit", "close", "restart"]),
        ).filter(lambda record: record[3] or record[4]),
        max_size=20,
    )
)
def test_the_last_trade_with_an_id_wins_and_a_repeat_counts_once(records):
    latest = {}
    for day, account, instrument, quantity, key, _ in records:
        values = day, account, instrument, quantity
        latest[(account, key) if key else values] = values
    with tempfile.TemporaryDirectory() as folder:
        timeline = Timeline(Path(folder))
        for number, (*values, key, pause) in enumerate(records):
            send(timeline, trade(*values, id=key))
            if pause == "close":
                timeline.engine.apply(BarClosed("trades", START + (3 + number) * DAY))
            if pause:
                timeline.engine.commit()
            if pause == "restart":
                timeline.restart()
        timeline.engine.apply(BarClosed("trades", START + 99 * DAY))
        timeline.restart()
        assert stored(timeline) == sorted(values for values in latest.values() if values[3])
        timeline.close()


def test_old_bars_leave_with_their_accounts_and_instruments(tmp_path):
    timeline = Timeline(tmp_path)
    timeline.feed, timeline.settings = "trades", {}
    timeline.restart(history=20)
    for day in range(30):
        send(timeline, trade(day, f"a{day}", f"X{day}"))
        timeline.engine.apply(BarClosed("trades", START + day * DAY))
    send(timeline, trade(0, "outdated"))
    timeline.restart()
    assert [day for day, *_ in stored(timeline)] == list(range(10, 30))
    assert timeline.sql("SELECT count(*), max(code) FROM ids") == [(40, 20)]


def test_both_forms_and_both_ways_to_sell_agree():
    many = {"time": date(0), "trades": [trade(0, quantity=300, side="SELL", price=1.5, id=7)]}
    batches = [d.batch for d in decode(trade(0, quantity=-300, price=1.5, id="7"), many)]
    assert [(*b.quantities, *b.prices, *b.ids) for b in batches] == [(-300, 1.5, "7")] * 2


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"quantity": 0}, "needs that trade's id"),
        ({"quantity": -1, "side": "buy"}, "the quantity is negative"),
        ({"side": "hold"}, "'buy' or 'sell'"),
        ({"side": []}, "'buy' or 'sell'"),
        ({"price": "1.5"}, "price must be a number"),
        ({"instrument": 600519}, "instrument must be text"),
    ],
)
def test_a_bad_trade_costs_its_message_no_other(fields, reason):
    bad = trade(0) | fields
    alone, among = decode(bad, {"time": date(0), "trades": [trade(0, "b"), bad]})
    assert (alone.size, among.size) == (0, 1)
    assert reason in alone.flaw
    assert among.flaw == f"1 of 2 trades: trade 2: {alone.flaw}"


def test_the_rest_of_a_day_that_a_later_file_brings_is_searched_at_once(tmp_path):
    timeline = Timeline(tmp_path)
    for account in "ab":
        send(timeline, trade(1, account))
        runs = timeline.engine.apply(BarClosed("trades", START + DAY))
        assert [run.detector for run in runs] == ["trades"]
        timeline.restart()
