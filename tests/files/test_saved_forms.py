"""However a table was saved, it reads as the clean one does."""

import gzip
import json
from datetime import date, datetime

import polars as pl
import pytest

from tests.support.files import read, refusal, write, write_workbook

LONG = """time,account,return
2024-01-15,000001,0.0125
2024-01-15,NA,-0.004
2024-01-16,000001,-0.02
2024-01-16,NA,0.0031
"""
WIDE = """time,000001,NA
2024-01-15,0.0125,-0.004
2024-01-16,-0.02,0.0031
"""
CLEAN = {
    ("2024-01-15", "000001"): 0.0125,
    ("2024-01-15", "NA"): -0.004,
    ("2024-01-16", "000001"): -0.02,
    ("2024-01-16", "NA"): 0.0031,
}


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


FORMS = {
    "clean": lambda text: text,
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no last line end": str.strip,
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", "|"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "separator line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "padding": lambda text: text.replace(",", " , "),
    "quotes": each_line(lambda line: ",".join(f'"{cell}"' for cell in line.split(","))),
    "spaced quotes": each_line(lambda line: ", ".join(f'"{cell}"' for cell in line.split(","))),
    "reversed columns": each_line(lambda line: ",".join(reversed(line.split(",")))),
    "last separator": each_line(lambda line: line + ","),
    "empty rows": lambda text: text.replace("\n", "\n\n,,\n \n"),
    "usual names": lambda text: text.replace("time", " As_Of ").replace("account", "SYMBOL"),
    "title": lambda text: "Daily returns, all funds\n\n" + text,
    "details": lambda text: "Date,2024-02-01\nFund,All\nRows,4\n" + text,
    "footer": lambda text: text + '\nTotal,,0.1\n"Source: a vendor,\nwho ""disclaims"" it"\n',
    "units": lambda text: text.replace("\n", "\n(date),(x),(x)\n", 1),
    "joined exports": lambda text: text + text,
    "brackets": lambda text: text.replace("-0.004", "(0.004)").replace("-0.02", "\u22120.02"),
    "kept zeros": lambda text: text.replace("000001", '="000001"'),
    "us dates": lambda text: text.replace("2024-01-15", "1/15/2024").replace(
        "2024-01-16", "1/16/2024"
    ),
    "compact dates": lambda text: text.replace("2024-01-", "202401"),
    "pandas index": lambda text: "".join(
        f"{at - 1 if at else ''},{line}\n" for at, line in enumerate(text.splitlines())
    ),
    "notes column": lambda text: text.replace("\n", ',3.5" disk\n').replace('3.5" disk', "note", 1),
}


@pytest.mark.parametrize("table", [LONG, WIDE], ids=["long", "wide"])
@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_reads_as_the_clean_file(tmp_path, table, form):
    assert read("returns", write(tmp_path, FORMS[form](table))) == CLEAN


@pytest.mark.parametrize("table", [LONG, WIDE], ids=["long", "wide"])
def test_every_format_reads_alike(tmp_path, table):
    frame = pl.read_csv(table.encode(), try_parse_dates=True)
    frame.write_parquet(tmp_path / "data [1].PARQUET")
    frame.write_ndjson(tmp_path / "data.jsonl")
    frame.write_json(tmp_path / "data.json")
    write(tmp_path, gzip.compress((tmp_path / "data.jsonl").read_bytes()), "data.jsonl.gz")
    write(tmp_path, gzip.compress(table.encode()), "data.csv.gz")
    write_workbook(tmp_path / "data.xlsx", Data=[["A title"], [], frame.columns, *frame.rows()])
    assert [read("returns", path) for path in tmp_path.iterdir()] == [CLEAN] * 6


def test_dates_may_run_across(tmp_path):
    text = "Returns\nfund,2024-01-15,2024-01-16\n000001,0.0125,-0.02\nNA,-0.004,0.0031\n"
    assert read("returns", write(tmp_path, text)) == CLEAN


def test_topic_messages_can_be_read_from_a_file(tmp_path):
    messages = [
        {"time": "2024-01-15", "returns": {"000001": 0.0125, "NA": -0.004, "X": float("nan")}},
        {"time": 1705363200000, "account": "000001", "return": -0.02},
        {"time": "2024-01-16", "account": "NA", "return": 0.0031, "more": [1]},
    ]
    path = write(tmp_path, "\n\n".join(map(json.dumps, messages)), "data.jsonl")
    assert read("returns", path) == CLEAN


def test_typed_parquet_columns(tmp_path):
    frame = pl.DataFrame(
        {
            "return": pl.Series([0.5, None], dtype=pl.Float32),
            "account": [600519.0, 7.0],
            "__index_level_0__": pl.Series([datetime.fromisoformat("2024-01-15T00:30")] * 2),
        }
    ).with_columns(pl.last().dt.replace_time_zone("Asia/Shanghai"))
    frame.write_parquet(tmp_path / "data.parquet")
    reading = read("returns", tmp_path / "data.parquet")
    assert reading == {("2024-01-14T16:30:00Z", "600519"): 0.5}
    assert "2024-01-15 to 2024-01-15" in reading.summary


def test_a_workbook_keeps_every_digit_and_its_row_numbers(tmp_path):
    rows = [[], ["time", *(f"{number:03}" for number in range(1200))]]
    rows += [[date(2024, 1, 15), 1e-12, 0.0123456789012345, "soon", *[0.01] * 1197]]
    rows += [[date(2024, 1, 16), *[0.01] * 1200]]
    reading = read("returns", write_workbook(tmp_path / "a.xlsx", Notes=[["Read me"]], Data=rows))
    assert reading["2024-01-15", "000"] == 1e-12
    assert reading["2024-01-15", "001"] == 0.0123456789012345
    assert "a.xlsx row 3 ('soon')" in reading.summary


def test_one_of_several_sheets_must_be_chosen(tmp_path):
    sheets = {name: [["time", name], ["2024-01-15", 0.01]] for name in ("East", "West")}
    path = write_workbook(tmp_path / "a.xlsx", **sheets)
    assert "--sheet" in refusal("returns", path)
    assert "'East', 'West'" in refusal("returns", path, sheet="North")
    assert read("returns", path, sheet="west") == {("2024-01-15", "West"): 0.01}


@pytest.mark.parametrize("encoding", ["cp1252", "gb18030", "utf-16", "utf-16-le"])
def test_another_encoding_must_be_named(tmp_path, encoding):
    name = "NA" if encoding == "utf-16-le" else "Société"
    path = write(tmp_path, f"time,{name}\n2024-01-15,0.01\n".encode(encoding))
    assert "--encoding" in refusal("returns", path)
    assert read("returns", path, encoding=encoding) == {("2024-01-15", name): 0.01}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "time,account,return\n", "found no returns"),
        ("a.csv", "2024-01-15,A,0.01\n2024-01-16,A,0.02\n", "found no header"),
        ("a.csv", LONG + '2024-01-17,"A,0.1\n2024-01-18,A,0.1\n', "quotes on line 6"),
        ("a.csv", WIDE + "time,NA,B\n2024-01-17,0.1,0.2\n", "second table"),
        ("a.csv", LONG.replace(".", ","), "more cells than the header"),
        ("a.csv.gz", gzip.compress(LONG.encode())[:-12], "cannot read"),
        ("a.parquet", LONG, "cannot read"),
        ("a.xlsx", LONG, "cannot read"),
        ("a.xls", LONG, "not a workbook"),
        ("a.zip", LONG, "cannot read"),
        ("a.pdf", LONG, "save it as"),
        ("a.jsonl", '{"time": "2024-01-15", "A": 0.1}\n\n{"time": }\n', "line 3"),
        ("a.jsonl", '{"time": "2024-01-15", "A": 0.1}\n7\n', "line 2"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_broken_file_is_refused_with_its_cause(tmp_path, name, content, cause):
    message = refusal("returns", write(tmp_path, content, name))
    assert name in message
    assert cause in message


def test_a_typed_time_beyond_the_calendar_is_refused(tmp_path):
    frame = pl.DataFrame({"time": pl.Series([3_000_000]).cast(pl.Date), "A": 0.01})
    frame.write_parquet(tmp_path / "a.parquet")
    assert "out of range" in refusal("returns", tmp_path / "a.parquet")


def test_a_missing_file_and_an_empty_folder(tmp_path):
    assert "No such file" in refusal("returns", tmp_path / "absent.parquet")
    assert "holds no CSV" in refusal("returns", tmp_path)
