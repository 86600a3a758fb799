"""Blotters and deal lists."""

import random
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from ringwatch.errors import UserError
from ringwatch.settings.root import Settings
from ringwatch.sources.files.history import read_history
from tests.support.files import read_trades, refusal, write

HEADER = "time,account,instrument,quantity"


def quantities(path, **options):
    return [trade[3] for trade in read_trades(path, **options)]


def test_an_exchange_list_of_bulk_deals(tmp_path):
    text = (
        '"Date ","Symbol ","Security Name ","Client Name ","Buy / Sell ","Quantity Traded ",'
        '"Trade Price / Wght. Avg. Price ","Remarks "\n'
        '"25-APR-2025","ZED","Zed Ltd","ONE LLP","SELL","1,20,58,807","1,005.52","-"\n'
        '"24-APR-2025","ZED","Zed Ltd","TWO LLP","BUY","5,000","","-"\n'
    )
    assert read_trades(write(tmp_path, text)) == [
        ("2025-04-24", "TWO LLP", "ZED", 5000, None, None),
        ("2025-04-25", "ONE LLP", "ZED", -12058807, 1005.52, None),
    ]


@pytest.mark.parametrize(
    "words",
    ["B S", "P S", "BOT SLD", "1 2", "1 -1", "Kauf Verkauf", "证券买入 证券卖出", "Cover Short"],
)
def test_words_and_codes_for_a_side(tmp_path, words):
    rows = "".join(f"2024-01-15,A,X,5,{word}\n" for word in words.split())
    assert quantities(write(tmp_path, f"{HEADER},side\n{rows}")) == [5, -5]


def test_the_side_is_found_by_its_cells(tmp_path):
    rows = ["5,Limit,Buy to Open", "6,Limit,Sell Short", "-7,Limit,Sell", "1,,Reinvest Dividend"]
    rows += ["8,Cash,YOU SOLD BEST BUY", "9,Cash,DIVIDEND BEST BUY"]
    text = f"{HEADER},Type,What\n" + "".join(f"2024-01-15,A,X,{row}\n" for row in rows)
    assert quantities(write(tmp_path, text)) == [5, -6, -7, -8]


def test_sides_that_cannot_be_read_are_asked_for(tmp_path):
    rows = "".join(f"2024-01-15,A,X,{size},{size % 2}\n" for size in range(1, 21))
    assert "neither buy nor sell" in refusal("trades", write(tmp_path, f"{HEADER},side\n{rows}"))
    path = write(tmp_path, f"{HEADER},flag\n{rows}")
    assert "every trade would be a purchase" in refusal("trades", path)
    assert len(quantities(path, columns={"side": ""})) == 20


def test_cancelled_rows_corrections_and_reversals(tmp_path):
    rows = ["1,Buy,,Filled", "2,Buy,,Cancelled", "3,Buy,a,Busted", "3,Buy,a,Filled"]
    rows += ["4,Sell,b,", "5,Sell,b,", "6,Buy,c,", "6,Buy,d,", "-6,BUY (Ca.),e,"]
    text = f"{HEADER},side,Trade ID,Status\n" + "".join(f"2024-01-15,A,X,{r}\n" for r in rows)
    kept = [(trade[3], trade[5]) for trade in read_trades(write(tmp_path, text))]
    assert kept == [(1, None), (0, "a"), (-5, "b"), (6, "c"), (0, "d")]


def test_a_row_that_names_its_original_cancels_or_replaces_it(tmp_path):
    rows = ["1,Buy,a,,Filled", "1,Buy,b,0,Filled", "1,Buy,c,a,Cancelled"]
    rows += ["2,Buy,d,,Filled", "3,Buy,e,d,Corrected", "4,Buy,f,e,Corrected"]
    rows += ["5,Sell,g,,Filled", ",,h,g,Cancelled", "6,Sell,i,g,Filled"]
    rows += ["7,Buy,j,,", "7,Buy,k,,", "-7,BUY (Ca.),l,j,", "8,Buy,m,earlier,Corrected"]
    trades = read_trades(blotter(tmp_path, "qty,side,ExecID,ExecRefID,status", *rows))
    standing = {trade[5]: trade[3] for trade in trades if trade[3]}
    assert standing == {"b": 1, "f": 4, "i": -6, "k": 7, "m": 8}
    assert {trade[5] for trade in trades if not trade[3]} == {*"adegj", "earlier"}


@pytest.mark.parametrize(
    "cancel", ["101.0,Cancelled", "101,H", "101,TRADE_CANCEL", "101,TradeCancel"]
)
def test_ways_to_write_the_cancellation_of_a_named_trade(tmp_path, cancel):
    rows = ["5,101,,F", "6,102,,F", f"5,103,{cancel}"]
    path = blotter(tmp_path, "qty,ExecID,ExecRefID,ExecType", *rows)
    assert {trade[5]: trade[3] for trade in read_trades(path)} == {"101": 0, "102": 6}


@pytest.mark.parametrize("ids", ["abcd", [""] * 4])
def test_a_cancelled_row_that_matches_an_earlier_trade_is_asked_about(tmp_path, ids):
    rows = ["5,9.5,Filled", "6,9.5,Filled", "5,9.5,Cancelled", "6,9.6,Cancelled"]
    path = blotter(tmp_path, "qty,price,status,id", *map(",".join, zip(rows, ids, strict=True)))
    with pytest.raises(UserError, match=r"1 cancelled row .* line 4 .* --cancelled undo"):
        read_trades(path)
    for answer, standing in ("undo", [6]), ("skip", [5, 6]):
        assert list(filter(None, quantities(path, cancelled=answer))) == standing


def test_only_the_filled_part_of_an_order_is_a_trade(tmp_path):
    rows = ["9,9,Filled", "9,4,Partially Filled", "9,0,Open", "9,0,User Cancelled"]
    lines = "".join(f"2024-01-15,A,X,{row},Buy\n" for row in rows)
    assert quantities(write(tmp_path, f"{HEADER},Filled,Status,side\n{lines}")) == [9, 4]
    path = write(tmp_path, f"{HEADER},other,Status,side\n{lines}")
    assert quantities(path, cancelled="skip") == [9, 9]


def test_ids_that_start_again_each_day_do_not_erase_trades(tmp_path):
    rows = [f"2024-01-{day},A,X,-{day},{number}" for day in range(15, 20) for number in (1, 2)]
    path = write(tmp_path, "\n".join([f"{HEADER},id", *rows]))
    assert "--column id= " in refusal("trades", path)
    assert len(read_trades(path, columns={"id": ""})) == 10
    rows = [f"2024-01-{15 + n // 95},A,X{n},-{n + 1},{n % 95}" for n in range(100)]
    assert "--column id= " in refusal("trades", write(tmp_path, "\n".join([f"{HEADER},id", *rows])))


@pytest.mark.parametrize("settings", [{}, {"bar": "10s"}, {"timezone": "Asia/Kathmandu"}])
@pytest.mark.parametrize("form", ["text", "epoch", "parquet"])
def test_times_inside_the_day_are_placed_as_on_the_topic(tmp_path, settings, form):
    chance, start = random.Random(0), datetime(2024, 3, 9, tzinfo=UTC)
    moments = [start + timedelta(milliseconds=chance.randrange(2 * 10**8)) for _ in range(300)]
    bars = Settings(**settings).bars
    expected = sorted(map(bars.place, moments))
    times = {
        "text": [moment.isoformat() for moment in moments],
        "epoch": [stamp.time for stamp in expected],
        "parquet": moments,
    }
    frame = pl.DataFrame({"time": times[form], "account": "A", "instrument": "X", "quantity": 1})
    path = tmp_path / ("t.parquet" if form == "parquet" else "t.csv")
    (frame.write_parquet if form == "parquet" else frame.write_csv)(path)
    batches = read_history(Settings(**settings), trades=[path]).batches()
    assert sorted((batch.bar, time) for batch in batches for time in batch.times) == expected


@pytest.mark.parametrize(
    "cells",
    [
        "20240115;213102,",
        "1705354262,",
        "20240115-21:31:02,",
        "1/15/2024,9:31:02 PM",
        "20240115,213102",
        "1/16/2024 as of 1/15/2024,16:31:02 EST",
    ],
)
def test_a_blotter_s_times(tmp_path, cells):
    text = f"Trade Date,Time,account,symbol,qty\n{cells},A,X,1\n"
    assert read_trades(write(tmp_path, text))[0][0] == "2024-01-15T21:31:02Z"


def test_until_takes_a_date_s_whole_day_as_it_is_written(tmp_path):
    times = ["2024-01-15T09:00:01Z", "2024-01-15T23:00-05:00", "2024-01-16T00:00+08:00"]
    rows = [f"{time},A{size},X,{size}" for size, time in enumerate(times, 1)]
    path = write(tmp_path, "\n".join([HEADER, *rows]))
    assert quantities(path, until="2024-01-15") == [1, 2]
    assert quantities(path, until="2024-01-15T09:00:01") == [1]
    assert read_history(Settings(), trades=[path], until="2024-01-15").ids()[0] == ["A1", "A2"]


def blotter(folder, header, *rows):
    lines = [f"date,account,symbol,{header}", *(f"2024-01-15,A,X,{row}" for row in rows)]
    return write(folder, "\n".join(lines))


def test_a_column_of_purchases_and_a_column_of_sales(tmp_path):
    header = "Buy Qty,Buy Rate,Sell Qty,Sell Rate,Volume,Trade ID"
    rows = ['"1,500",2.5,,,9,a', "0,0,(30),3.5,9,b", "7,4.5,8,5.5,9,c", "-,,-,,9,d"]
    trades = read_trades(blotter(tmp_path, header, *rows))
    assert [trade[3:5] for trade in trades] == [(1500, 2.5), (-30, 3.5), (7, 4.5), (-8, 5.5)]
    path = blotter(tmp_path, "In,Out", "5,", ",6")
    assert quantities(path, columns={"bought": "In", "sold": "Out"}) == [5, -6]
    assert quantities(blotter(tmp_path, "qty,side,Bought,Sold", "5,B,50,", "6,S,,60")) == [5, -6]


def test_buy_and_sell_come_before_long_and_short(tmp_path):
    path = blotter(tmp_path, "qty,Side,Action", "5,Long,Sell", "6,Short,Buy")
    assert quantities(path) == [-5, 6]
    words = ["Close Long", "Close Short", "Short Cover", "Redemption", "Subscription"]
    path = blotter(tmp_path, "qty,side", *(f"1,{word}" for word in words))
    assert quantities(path) == [-1, 1, 1, -1, 1]


@pytest.mark.parametrize(
    ("header", "stands", "falls"),
    [
        ("qty,filled,status", "9,4,Cancelled", "9,5,Busted"),
        ("qty,remarks", "4,client will not cancel", "5,Deal cancelled"),
        ("qty,ExecType", "4,Trade", "5,Canceled"),
    ],
)
def test_what_is_no_cancellation(tmp_path, header, stands, falls):
    assert quantities(blotter(tmp_path, header, stands, falls)) == [4]


def test_a_trade_counts_from_its_trade_date_and_before_it_settles(tmp_path):
    rows = ["5,2024-01-11,Completed", "6,2024-01-12,Pending settlement"]
    trades = read_trades(blotter(tmp_path, "qty,Trade Date,status", *rows))
    assert [trade[0] for trade in trades] == ["2024-01-11", "2024-01-12"]


def test_ids_that_count_from_one_are_still_ids(tmp_path):
    rows = "2024-01-15,A,X,5,1\n2024-01-16,A,X,6,2\n"
    trades = read_trades(write(tmp_path, f"{HEADER},id\n{rows}"))
    assert [trade[-1] for trade in trades] == ["1", "2"]


def test_a_clock_of_hours_and_minutes_is_joined_to_its_date(tmp_path):
    rows = "2024-01-15,931,A,X,5\n2024-01-15,1405,A,X,6\n"
    path = write(tmp_path, f"date,time,account,instrument,quantity\n{rows}")
    (batch,) = read_history(Settings(), trades=[path]).batches()
    assert ((batch.times - batch.bar) // 60_000).tolist() == [9 * 60 + 31, 14 * 60 + 5]


def test_a_status_that_could_mean_cancelled_is_asked_about(tmp_path):
    path = write(tmp_path, f"{HEADER},status\n2024-01-15,A,X,5,F\n2024-01-15,A,X,6,C\n")
    with pytest.raises(UserError, match="cancelled or complete"):
        read_trades(path)
    assert quantities(path, columns={"status": ""}) == [5, 6]
