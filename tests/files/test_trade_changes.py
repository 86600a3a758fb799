"""Rows of a blotter that cancel, correct or reverse others."""

import random

import pytest

from ringwatch.errors import UserError
from ringwatch.feeds.id_index import IdIndex, IdIndexes
from ringwatch.feeds.trades.window import TradesWindow
from ringwatch.settings.root import Settings
from ringwatch.sources.files.history import read_history
from tests.support.files import read_trades, write

HEADER = "date,account,instrument,side,quantity,price,ExecID,ExecRefID,status"
BUY = "03,A,X,Buy,100,9.5,101,,Filled"
CORRECTION = "03,A,X,Buy,110,9.5,102,101,Corrected"
CANCELLED = "04,A,X,Buy,100,9.5,102,,Cancelled"


def blotter(folder, rows, name="trades.csv"):
    """Each row starts with a day of March."""
    return write(folder, "\n".join([HEADER, *(f"2025-03-{row}" for row in rows)]), name)


def standing(*paths, **options):
    return sorted((trade[1], trade[3]) for trade in read_trades(*paths, **options) if trade[3])


@pytest.mark.parametrize(
    "rows",
    [
        ["04,A,,,,,102,101,Cancelled"],
        ["04,A,,,,,101,,Cancelled"],
        ["04,A,X,Cancel,100,9.5,102,101,"],
        ["04,A,X,Buy,-100,9.5,102,101,"],
        ["04,A,X,Sell,100,9.5,102,101,"],
        ["04,A,X,Sell,100,9.5,101,101,"],
        ["04,A,X,Cancel Buy,100,9.5,101,,"],
        ["04,HOUSE,X,Buy,100,9.5,102,101,Cancelled"],
        ["04,A,X,Buy,100,9.5,101,,Rejected"],
        [CORRECTION, "04,A,X,Buy,110,9.5,103,101,Cancelled"],
        [CORRECTION, "04,A,X,Buy,110,9.5,101,,Cancelled"],
        [CORRECTION, "04,A,X,Buy,110,9.5,102,,Cancelled"],
        [CORRECTION, "04,A,X,Sell,110,9.5,103,101,"],
        ["03,A,X,Sell,5,9,7,,Filled", "04,A,X,Sell,-5,9,8,7,", "04,A,X,,0,,9,101,"],
    ],
)
def test_a_named_trade_is_cancelled_and_its_twin_stays(tmp_path, rows):
    path = blotter(tmp_path, [BUY, "03,A,X,Buy,100,9.5,twin,,Filled", *rows])
    trades = read_trades(path, cancelled="undo")
    assert [trade[5] for trade in trades if trade[3]] == ["twin"]
    assert ("A", "X", 0, "101") in [(*trade[1:4], trade[5]) for trade in trades]


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize(
    ("rows", "last"),
    [
        (["03,C,X,Buy,100,9.5,102,101,Corrected"], ("C", 100)),
        (["03,A,X,Sell,100,9.5,102,101,Corrected"], ("A", -100)),
        (["03,A,X,Buy,120,9.5,,101,Corrected"], ("A", 120)),
        ([CORRECTION, "03,A,X,Buy,120,9.5,103,101,Corrected"], ("A", 120)),
        ([CORRECTION, "03,C,X,Buy,120,9.5,103,102,Corrected"], ("C", 120)),
        ([CORRECTION, "04,A,X,Buy,110,9.5,102,101,Rejected"], ("A", 100)),
        (["04,A,X,Sell,100,9.5,102,101,", "03,A,X,Buy,90,9.5,103,101,Filled"], ("A", 90)),
        (["04,A,X,Sell,100,9.5,102,101,", "05,A,X,Buy,90,9.5,103,102,Filled"], ("A", 90)),
    ],
)
def test_only_the_last_version_of_a_trade_counts(tmp_path, rows, last, newest_first):
    assert standing(blotter(tmp_path, [BUY, *rows][:: -1 if newest_first else 1])) == [last]


@pytest.mark.parametrize(
    "row",
    [
        "04,A,X,Buy,120,9.5,102,101,Rejected",
        "04,A,X,Buy,120,9.5,101,,Rejected",
        "04,A,X,Buy,100,9.5,101,,Cancel Rejected",
        "04,A,X,Buy,100,9.5,102,101,Pending Cancel",
        "04,A,X,Cancel Buy,100,9.5,102,55,",
        "04,A,X,Cancel Sell,100,9.5,102,,",
        "04,A,X,Sell,100,9.5,102,,Cancelled",
        "04,A,X,Buy,100,9.5,102,,Rejected",
        "04,A,X,Buy,100,9.5,102,,Expired",
    ],
)
def test_a_real_trade_is_not_taken_for_the_cancelled_one(tmp_path, row):
    assert standing(blotter(tmp_path, [BUY, row]), cancelled="undo") == [("A", 100)]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (["04,,X,Buy,100,9.5,102,101,Cancelled"], "Complete that row"),
        (["04,A,X,Sell,40,9.5,102,101,"], "another size or price"),
        (["04,A,X,Sell,100,9.5,102,55,"], "corrects or reverses"),
        (["04,C,Y,Buy,7,3,102,101,Corrected"], "only other accounts"),
        (["04,C,X,Buy,100,9.5,101,,Corrected"], "another account has too"),
        (["03,C,X,Buy,60,9.5,102,101,", "03,D,X,Buy,40,9.5,103,101,"], "add up to it"),
        (["06,A,X,,,,102,101,Cancelled", "05,A,X,Buy,9,9.5,103,101,Corrected"], "in order"),
        (["04,A,X,Buy,1,2,7,8,", "04,A,X,Buy,1,2,8,7,"], "leads back"),
        (["03,A,X,Sell,100,9.5,102,,Filled", "04,A,X,Cancel,100,9.5,103,,"], "purchase or a sale"),
        (["03,A,X,Buy,120,9.5,,,Corrected"], "correction with no id"),
    ],
)
def test_a_row_that_could_mean_two_things_is_refused(tmp_path, rows, cause):
    with pytest.raises(UserError, match=rf"line \d.*{cause}"):
        read_trades(blotter(tmp_path, [BUY, *rows]))


def test_an_original_cannot_be_found_among_trades_with_no_ids(tmp_path):
    with pytest.raises(UserError, match="--column id=HEADER"):
        read_trades(blotter(tmp_path, [BUY, CORRECTION]), columns={"id": ""})


def test_an_open_order_changes_nothing_for_other_rows(tmp_path):
    trades = blotter(tmp_path, [BUY, CANCELLED, "04,Z,Q,Buy,1,2,777,,Pending"])
    orders = blotter(tmp_path, ["05,Z,Q,Buy,1,2,778,,Pending"], "orders.csv")
    assert standing(trades, orders, cancelled="undo") == []
    with pytest.raises(UserError, match="--cancelled undo"):
        read_trades(trades, orders)


def test_a_cancelled_order_that_was_open_undoes_nothing(tmp_path):
    path = blotter(tmp_path, [BUY, "04,A,X,Buy,100,9.5,102,,Open", CANCELLED])
    assert standing(path) == [("A", 100)]


def stored(*runs):
    """The quantities that are kept after one run for each list of files."""
    settings = Settings(files={"cancelled": "undo"})
    window = TradesWindow(settings.trades, settings.bars, IdIndexes(IdIndex(), IdIndex()))
    for paths in runs:
        for batch in read_history(settings, trades=paths).batches():
            window.add(batch)
            window.close()
    bars = window.view().snapshot(window.newest).bars
    return sorted(quantity for bar in bars.values() for quantity in bar.quantities)


def test_a_late_file_with_new_trades_says_if_its_cancels_reach_nothing(tmp_path):
    late = blotter(tmp_path, [CANCELLED, "04,B,Y,Buy,7,3,900,,Filled"])
    history = read_history(Settings(files={"cancelled": "undo"}), trades=[late])
    assert "Give the earlier files too" in history.unreached


def test_cancelling_a_trade_of_an_earlier_run(tmp_path):
    early = blotter(tmp_path, [BUY, "03,B,Y,Buy,7,3,900,,Filled"], "1.csv")
    named = blotter(tmp_path, ["04,A,,,,,102,101,Cancelled"], "2.csv")
    assert stored([early], [named]) == [7]
    unnamed = blotter(tmp_path, [CANCELLED], "3.csv")
    with pytest.raises(UserError, match="Give the earlier files too"):
        stored([early], [unnamed])
    assert stored([early], [early, unnamed]) == [7]


@pytest.mark.parametrize("seed", range(3))
def test_any_run_of_corrections_leaves_the_last_version(tmp_path, seed):
    chance, rows, expected = random.Random(seed), [], []
    for trade in range(20):
        ids, account, size = [""], "A", 0
        for version in range(chance.randint(1, 4)):
            original = chance.choice(ids[1:] or ids)
            account, size = chance.choice("ABC"), chance.randrange(50, 99)
            ids.append(f"{trade}v{version}")
            rows.append(f"03,{account},X,Buy,{size},2,{ids[-1]},{original},{'Amended' * version}")
        if chance.random() < 0.3:
            rows.append(f"04,{account},,,,,{trade}c,{chance.choice(ids[1:])},Cancelled")
        else:
            expected.append((account, size))
    assert standing(blotter(tmp_path, rows)) == sorted(expected)
