"""Exports that hold more than data, or hold it in more than one column or table."""

import lzma
import zipfile
from datetime import date, timedelta

import pytest

from tests.support.files import read, read_trades, refusal, write, write_workbook

HOLDINGS = "time,account,instrument,weight"
DAY = "2024-01-15"


def table(folder, header, rows, name="data.csv"):
    return write(folder, "\n".join([header, *(f"{DAY},{row}" for row in rows)]), name)


def held(*paths, **options):
    return {key[1]: each for key, each in read("holdings", *paths, **options).items()}


def series(folder, cells):
    rows = [f"2024-01-{day:02},{cell}" for day, cell in enumerate(cells, 1)]
    return write(folder, "\n".join(["time,A", *rows]))


@pytest.mark.parametrize("code", [-99, -99.99, -999, -9999.0, -66, -1.5, -0.9999, 999, 9999.99])
def test_codes_for_a_missing_return(tmp_path, code):
    reading = read("returns", series(tmp_path, [0.01, -1, -0.02] + [code] * 9))
    assert list(reading.values()) == [0.01, -1, -0.02]
    assert "losses of over 100%: data.csv line 5" in reading.summary


def test_codes_among_percentages_prices_and_weights(tmp_path):
    percent = series(tmp_path, [1, -99.99, -99, -66])
    assert list(read("returns", percent, units="percent").values()) == [0.01, -0.66]
    prices = series(tmp_path, [1, 2, -99, -99, 3, 99999, 4, 5])
    assert list(read("prices", prices).values()) == [1, 0.25]
    assert len(read("prices", series(tmp_path, [9998, 9999, 10_000]))) == 2
    assert held(table(tmp_path, HOLDINGS, ["A,X,5", "A,Y,-999"])) == {"A": {"X": 5}}
    assert len(held(table(tmp_path, HOLDINGS, ["A,X,-5", "A,Y,-999"]))["A"]) == 2


@pytest.mark.parametrize("label", ["Account Total", "Total equities", "Portefeuille", "ALL"])
def test_totals_under_any_label(tmp_path, label):
    rows = ["X,300", "Y,200", "Z,70", f"{label},570.01"]
    path = table(tmp_path, HOLDINGS, [f"{account},{row}" for account in "ABC" for row in rows])
    assert held(path) == {account: {"X": 300, "Y": 200, "Z": 70} for account in "ABC"}


def test_subtotals_and_a_total_of_accounts(tmp_path):
    rows = ["X,60", "Y,30", "Equities,90", "B1,7", "B2,4", "Fixed income,11", "Net worth,101"]
    path = table(tmp_path, HOLDINGS, [f"A,{row}" for row in rows] + ["Grand Total,X,60"])
    assert held(path) == {"A": {"X": 60, "Y": 30, "B1": 7, "B2": 4}}


def test_a_position_of_one_half_is_no_total(tmp_path):
    model = [f"{account},{row}" for account in "ABC" for row in ("W,50", "X,25", "Y,15", "Z,10")]
    by_chance = ["D,V,600", "D,X,300", "D,Y,200", "D,Z,100", "E,Total Energies,5", "E,X,9"]
    assert sum(map(len, held(table(tmp_path, HOLDINGS, model + by_chance)).values())) == 18


def test_cash_and_filler_ids_are_no_positions(tmp_path):
    names = ["Cash & Cash Investments", "USD CASH", "$CASH", "EUR", "000000000", "999999999"]
    kept = ["Cash America", "000000", "9999", "X"]
    rows = [f"A,{name},1," for name in names + kept] + ["A,FUNDX,1,Money Market", "A,CASH,1,Equity"]
    assert set(held(table(tmp_path, f"{HOLDINGS},Asset Class", rows))["A"]) == {*kept, "CASH"}


def test_puts_calls_and_shares_are_apart(tmp_path):
    path = table(tmp_path, f"{HOLDINGS},Put/Call", ["A,X,1,", "A,X,2,Put", "A,X,4,C"])
    assert held(path) == {"A": {"X": 1, "X PUT": 2, "X CALL": 4}}
    assert "the role is option" in refusal("holdings", path, columns={"side": "Put/Call"})
    path = table(tmp_path, "time,account,symbol,qty,right,strike", ["A,X,1,P,50", "A,X,1,,"])
    assert [trade[2] for trade in read_trades(path)] == ["X PUT 50", "X"]


def test_an_empty_column_gives_way_and_columns_that_disagree_are_asked(tmp_path):
    header = f"{HOLDINGS},Market Value"
    assert held(table(tmp_path, header, ["A,X,0.0,7", "A,Y,0.0,3"])) == {"A": {"X": 7, "Y": 3}}
    path = table(tmp_path, header, [f"A,I{size},{size},{20 - size}" for size in range(1, 9)])
    assert "'weight', 'Market Value' disagree" in refusal("holdings", path)
    assert held(path, columns={"weight": "weight"})["A"]["I1"] == 1
    zeros = table(tmp_path, f"{HOLDINGS},size", [f"A,I{size},0,{size}" for size in range(9)])
    assert "every weight is zero" in refusal("holdings", zeros)


def test_tickers_are_used_only_while_they_agree_with_a_permanent_id(tmp_path):
    path = table(tmp_path, "date,TICKER,PERMNO,RET", ["OLD,10001,0.01"])
    assert read("returns", path) == {(DAY, "10001"): 0.01}
    header = "time,account,ticker,isin,weight"
    assert held(table(tmp_path, header, ["A,MRK,US1,1", "B,MRK,US1,1"]))["B"] == {"MRK": 1}
    path = table(tmp_path, header, ["A,MRK,US1,1", "B,MRK,DE1,1"])
    assert "'MRK' goes with 'DE1', 'US1'" in refusal("holdings", path)
    assert held(path, columns={"instrument": "isin"})["B"] == {"DE1": 1}


def test_the_accumulated_nav_is_not_the_price(tmp_path):
    path = write(tmp_path, "净值日期,累计净值,单位净值\n2024-01-15,3,1\n2024-01-16,3.5,1.5\n")
    assert read("prices", path, account="A") == {("2024-01-16", "A"): 0.5}


def test_sections_for_several_accounts_are_named_and_never_merged(tmp_path):
    section = "Savings {}\nSymbol,Market Value\nX,5\nY,7\n\n"
    path = write(tmp_path, section.format(1) + section.format(2))
    for options in ({}, {"account": "A"}):
        message = refusal("holdings", path, time=DAY, **options)
        assert "('Savings 1', 'Savings 2'), and the second starts on line 7" in message
        assert "--account" not in message
    path = write(tmp_path, "Symbol,Market Value\nX,5\nAccount 77\nY,7\n")
    assert "'Account 77'" in refusal("holdings", path, time=DAY, account="A")


def test_a_second_table_is_named(tmp_path):
    path = write(tmp_path, f"{HOLDINGS}\n{DAY},A,X,1\n\nfund,trade date,symbol,shares\nA,{DAY},X,9")
    assert "other columns, starts on line 4" in refusal("holdings", path)
    rows = "".join(f"2024-01-{day},0.0{{0}},0.0{{0}}\n" for day in range(15, 19))
    path = write(tmp_path, f"Gross\n,A,B\n{rows.format(1)}\nNet\n,A,B\n{rows.format(2)}")
    message = refusal("returns", path)
    assert "second table starts on data.csv line 9" in message
    assert "--duplicates" not in message


def test_one_account_is_not_given_to_the_files_of_several(tmp_path):
    for name in "AB":
        write(tmp_path, "symbol,weight\nX,1\nY,2\n", f"{name}.csv")
    assert "Only if all files have one account" in refusal("holdings", tmp_path, time=DAY)
    assert "--file-names" in refusal("holdings", tmp_path, time=DAY, account="A")


def test_local_midnights_in_utc_are_asked(tmp_path):
    days = [date(2024, 1, 1) + timedelta(days) for days in range(28) if days % 7 < 5]
    rows = [f"{day - timedelta(1)} 23:00Z,BER,0.01\n{day} 21:00Z,NYC,0.01" for day in days]
    path = write(tmp_path, "\n".join(["time,account,return", *rows]))
    assert "--timezone" in refusal("returns", path)
    reading = read("returns", path, settings={"timezone": "Europe/Berlin"})
    assert "20 bars, 2024-01-01 to 2024-01-26" in reading.summary


def test_a_market_that_opens_on_sundays_is_known_by_its_offset(tmp_path):
    rows = [f"2024-01-{day}T15:00:00+03:00,0.01" for day in (14, 15, 18, 21, 22, 25)]
    assert len(read("returns", write(tmp_path, "\n".join(["time,A", *rows])))) == 6


def test_an_amendment_adds_or_restates_as_it_says(tmp_path):
    header = f"{HOLDINGS},amendment type"
    table(tmp_path, header, ["A,X,1,", "A,Y,2,", "B,X,3,"], "1.csv")
    added = ["A,X,4,NEW HOLDINGS", "B,Z,5,RESTATEMENT", "C,X,1,NEW HOLDINGS"]
    table(tmp_path, header, added, "2.csv")
    assert held(tmp_path) == {"A": {"X": 5, "Y": 2}, "B": {"Z": 5}}


def test_a_terminal_s_three_header_rows(tmp_path):
    text = "Start Date,1/15/2024\n\n,A Equity,B Equity\n,Last Price,Last Price\n"
    text += "Dates,PX_LAST,PX_LAST\n1/15/2024,1,4\n1/16/2024,2,5\n"
    assert read("prices", write(tmp_path, text)) == {
        ("2024-01-16", "A Equity"): 1,
        ("2024-01-16", "B Equity"): 0.25,
    }


def test_zips_globs_and_other_files_in_a_folder(tmp_path):
    clean, text = {(DAY, "A"): 0.01}, f"time,A\n{DAY},0.01\n"
    book = write_workbook(tmp_path / "r.xlsx", Data=[["time", "A"], [DAY, 0.01]])
    for name, content in [("r.csv", text), ("in/r.xlsx", book.read_bytes())]:
        with zipfile.ZipFile(tmp_path / "r.zip", "w") as archive:
            archive.writestr(name, content)
            archive.writestr("README.txt", "Daily returns of one fund.\n")
        assert read("returns", tmp_path / "r.zip") == clean
    write(tmp_path, lzma.compress(text.encode()), "nav/a.csv.xz")
    write(tmp_path, '{\n "page": 3\n}', "nav/a_cache.json")
    reading = read("returns", tmp_path / "nav")
    assert reading == clean
    assert "a_cache.json" in reading.summary
    write(tmp_path, "A broken download", "nav/b.csv")
    assert "b.csv" in refusal("returns", tmp_path / "nav")
    assert read("returns", tmp_path / "n*/a.*") == clean
    assert "no file matches" in refusal("returns", tmp_path / "*.tsv")


@pytest.mark.parametrize(
    "text",
    [
        f"date,A,Total Return Fund,Total\n{DAY},0.01,0.02,0.03\n",
        f"date,Portfolio total,A,Total Return Fund\n{DAY},0.03,0.01,0.02\n",
        f"date,fund,return\n{DAY},A,0.01\n{DAY},Total Return Fund,0.02\n{DAY},TOTAL,0.03\n",
        f"fund,2024-01-12,{DAY},Total\nA,,0.01,0.01\nTotal Return Fund,,0.02,0.02\nSum,,0.03,0.03",
    ],
)
def test_a_total_of_returns_is_no_account(tmp_path, text):
    reading = read("returns", write(tmp_path, text))
    assert reading == {(DAY, "A"): 0.01, (DAY, "Total Return Fund"): 0.02}
    assert "skipped totals of accounts" in reading.summary


def test_large_positions_are_not_taken_for_totals(tmp_path):
    funds = ["A,Total Stock Market,6000", "A,Gold Trust,2500", "A,Property Fund,1500"]
    assert len(held(table(tmp_path, HOLDINGS, funds))["A"]) == 3
    assert len(held(table(tmp_path, HOLDINGS, [*funds, "A,Total invested,10400"]))["A"]) == 3
    model = [
        f"{account},{row}" for account in "ABC" for row in ("W,500", "X,250", "Y,150", "Z,100")
    ]
    assert sum(map(len, held(table(tmp_path, HOLDINGS, model)).values())) == 12


def test_a_subtotal_among_names(tmp_path):
    rows = ["A,Acme Inc,30", "A,Zed Corp,20", "A,Total equities,50", "A,State bond,50"]
    assert sum(held(table(tmp_path, HOLDINGS, rows))["A"].values()) == 100


def test_what_an_asset_class_says(tmp_path):
    rows = ["A,X,1,Cash Equity,", "A,Y,2,Cash Equivalents,", "A,Z,3,Callable bond,"]
    rows += ["A,X,4,Put Option,52.50", "A,X,5,Puts,52.5"]
    path = table(tmp_path, f"{HOLDINGS},Security Type,Strike", rows)
    assert held(path) == {"A": {"X": 1, "Z": 3, "X PUT 52.5": 9}}


def test_joined_exports_of_one_fund_are_not_sections(tmp_path):
    export = "date,ticker,weight\n{0},X,1\n{0},Y,2\n"
    path = write(tmp_path, export.format(DAY) + export.format("2024-02-15"))
    assert list(read("holdings", path, account="A").values()) == [{"X": 1, "Y": 2}] * 2
    assert "several sections" in refusal(
        "holdings", write(tmp_path, export.format(DAY) * 2), account="A"
    )
