"""The Python functions, against the commands."""

import doctest
import json
import subprocess
import sys
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from typer.testing import CliRunner

import ringwatch
from ringwatch.cli.app import app
from ringwatch.frames.arguments import in_python_terms
from ringwatch.frames.tables import to_input
from ringwatch.settings.root import Settings
from ringwatch.sources.files.reference import read_reference
from tests.support.files import read, read_trades

NAMES = [f"{number:06}" for number in range(30)]


@pytest.fixture(scope="module")
def returns():
    rng = np.random.default_rng(3)
    own = rng.standard_normal((110, len(NAMES)))
    own[65:, :4] = 0.3 * own[65:, :4] + rng.standard_normal((45, 1))
    return pd.DataFrame(0.01 * own, pd.bdate_range("2024-01-01", periods=110), NAMES)


def command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return list(map(json.loads, result.stdout.splitlines()))


def test_the_functions_give_what_the_commands_give(returns, tmp_path):
    accounts = pl.DataFrame({"fund": NAMES, "company": [f"House {name}" for name in NAMES]})
    returns.to_csv(tmp_path / "r.csv")
    accounts.write_csv(tmp_path / "a.csv")
    files = "--returns", tmp_path / "r.csv", "--accounts", tmp_path / "a.csv"
    files += "--until", "2024-05-29"
    frames = {"returns": returns, "accounts": accounts, "until": date(2024, 5, 29)}

    groups = ringwatch.scan(**frames)
    assert groups["members"].to_list() == [NAMES[:4]]
    assert list(map(json.loads, groups["data"])) == command("scan", "--json", *files)
    alerts, printed = ringwatch.replay(**frames), command("replay", *files)
    assert alerts["id"].to_list() == [alert["id"] for alert in printed] != []
    assert list(map(json.loads, alerts["data"])) == [alert["data"] for alert in printed]
    assert [ringwatch.compare(NAMES[:2], **frames)] == command(
        "compare", "--json", *NAMES[:2], *files
    )


def long(wide):
    return wide.rename_axis(index="date", columns="fund").stack().rename("return")


LAYOUTS = {
    "dates across": lambda wide: wide.T,
    "a series with two levels": long,
    "stacked": lambda wide: wide.stack(),
    "unstacked": lambda wide: wide.unstack(),
    "long": lambda wide: long(wide).reset_index(),
    "long and shuffled": lambda wide: long(wide).reset_index().sample(frac=1, random_state=0),
    "categories": lambda wide: long(wide).reset_index().astype({"fund": "category"}),
    "nullable": lambda wide: wide.convert_dtypes(),
    "objects": lambda wide: wide.astype(object).set_axis(wide.index.date),
    "periods": lambda wide: wide.to_period("D"),
    "dates as numbers": lambda wide: wide.set_axis(wide.index.strftime("%Y%m%d").astype(int)),
    "zone": lambda wide: wide.tz_localize("UTC"),
    "fields over tickers": lambda wide: pd.concat({"Return": wide, "Volume": wide + 9}, axis=1),
    "polars": lambda wide: pl.from_pandas(wide.reset_index(names="day")),
    "lazy": lambda wide: pl.from_pandas(long(wide).reset_index()).lazy(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_reads_as_the_file_does(returns, tmp_path, layout):
    wide = returns.iloc[:5, :3].copy()
    wide.iloc[1, 1] = np.nan
    wide.to_csv(tmp_path / "r.csv")
    frame = to_input("returns", LAYOUTS[layout](wide))
    assert read("returns", frame) == read("returns", tmp_path / "r.csv")


def test_trades_with_local_times_and_missing_cells():
    times = pd.to_datetime(["2024-01-15 00:31:02", "2024-01-15 09:00:00"])
    frame = pd.DataFrame(
        {"account": [1, 2], "symbol": "X", "qty": [5, -6], "price": [None, 2.5], "id": ["a", None]},
        index=times.tz_localize("Asia/Tokyo"),
    )
    assert read_trades(to_input("trades", frame.assign(tags=[[1], [2]]))) == [
        ("2024-01-14T15:31:02Z", "1", "X", 5, None, "a"),
        ("2024-01-15", "2", "X", -6, 2.5, None),
    ]


def test_weeks_months_and_ids_as_pandas_holds_them():
    weeks = pd.DataFrame({101.0: [0.01]}, pd.period_range("2024-01-08", periods=1, freq="W-FRI"))
    assert read("returns", to_input("returns", weeks)) == {("2024-01-12", "101"): 0.01}
    months = pd.DataFrame({"A": [0.01]}, [202401])
    assert read("returns", to_input("returns", months)) == {("2024-01-31", "A"): 0.01}
    accounts = to_input("accounts", pd.DataFrame({"company": ["House"]}, ["A"]))
    assert read_reference(Settings(), accounts=accounts).accounts["A"].affiliation == "House"


def test_a_time_of_day_may_be_the_time_since_midnight():
    trade = {"date": "2024-01-15", "account": "A", "symbol": "X", "qty": -5}
    frame = pd.DataFrame(trade | {"time": pd.to_timedelta(["09:30:01"])})
    assert read_trades(to_input("trades", frame))[0][0] == "2024-01-15T09:30:01Z"


def test_no_groups_is_a_table_with_the_same_columns_and_quiet_is_quiet(returns, capsys):
    none = ringwatch.scan(returns=returns, until=pd.Timestamp("2024-03-29"), quiet=True)
    assert capsys.readouterr() == ("", "")
    assert none.is_empty()
    assert none.schema == ringwatch.scan(returns=returns).schema
    assert "Scanning" in capsys.readouterr().err


def test_mistakes_are_named_in_python_s_terms(returns):
    for arguments, cause in [
        ({}, "give returns, prices, holdings or trades"),
        ({"returns": returns.to_numpy()}, "or a path, not ndarray"),
        ({"returns": "absent.csv"}, "cannot read absent.csv"),
        ({"returns": returns.iloc[:0]}, "the returns DataFrame"),
        ({"holdings": returns}, "columns={'instrument': 'HEADER'}"),
        ({"returns": returns, "settings": {"returns": {"budget": 1}}}, "returns.budget"),
    ]:
        with pytest.raises(ringwatch.UserError) as error:
            ringwatch.scan(**arguments)
        assert cause in str(error.value)
    with pytest.raises(TypeError, match="'retruns'"):
        ringwatch.scan(retruns=returns)
    assert in_python_terms("--file-names '{account}', --date-order dmy or --layout wide") == (
        "file_names='{account}', date_order='dmy' or layout='wide'"
    )


def test_importing_the_package_imports_nothing_heavy():
    script = "import sys, ringwatch; sys.exit(bool({'numpy', 'pydantic'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_the_manual_s_examples_give_what_it_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    manual = Path(__file__).parents[2] / "docs" / "python.md"
    results = doctest.testfile(
        str(manual), module_relative=False, encoding="utf-8", optionflags=doctest.ELLIPSIS
    )
    assert results.attempted
    assert not results.failed
    assert (tmp_path / "group.png").stat().st_size
