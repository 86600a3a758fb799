"""Dates, numbers, units and ids, as people write them."""

import pytest

from ringwatch.sources.files.spellings import read_time
from tests.support.files import read, refusal, write, write_workbook


@pytest.mark.parametrize(
    "written",
    [
        *("2024-01-31", "2024/1/31", "2024.01.31", "20240131", "2024年1月31日", "45322"),
        *("31/01/2024", "1/31/2024", "31.01.2024", "31 Jan 2024", "31-JAN-24", "31JAN2024"),
        *("Jan 31, 2024", "Wed, January 31st, 2024", "2024-01", "Jan 2024", "202401"),
    ],
)
def test_spellings_of_one_day(written):
    assert {moment.isoformat() for moment in read_time(written).values()} == {"2024-01-31T00:00:00"}


@pytest.mark.parametrize(
    ("written", "moment"),
    [
        ("2024Q1", "2024-03-31T00:00:00"),
        ("Q4 2023", "2023-12-31T00:00:00"),
        ("1/31/2024 12:05 AM", "2024-01-31T00:05:00"),
        ("2024-01-31 09:30:00.250-0500", "2024-01-31T09:30:00.250000-05:00"),
        ("2024-01-31T09:30Z", "2024-01-31T09:30:00+00:00"),
        ("1706693400", "2024-01-31T09:30:00+00:00"),
        ("1706693400000", "2024-01-31T09:30:00+00:00"),
        ("1706693400000000000", "2024-01-31T09:30:00+00:00"),
    ],
)
def test_quarters_and_times_of_day(written, moment):
    assert [each.isoformat() for each in read_time(written).values()] == [moment]


@pytest.mark.parametrize(
    "written", ["2024", "Jan-24", "2024-02-30", "2024.5", "600519", "Total", "1-2", "31/31/2024"]
)
def test_what_is_no_date(written):
    assert not read_time(written)


def dated(folder, *days, name="data.csv"):
    return write(folder, "time,A\n" + "".join(f"{day},0.01\n" for day in days), name)


def days(reading):
    return [day for day, _ in reading]


def test_an_ambiguous_day_and_month_is_asked(tmp_path):
    path = dated(tmp_path, "01/02/2024", "01/03/2024")
    assert "'01/02/2024'. Give --date-order dmy or --date-order mdy" in refusal("returns", path)
    assert days(read("returns", path, date_order="mdy")) == ["2024-01-02", "2024-01-03"]
    assert days(read("returns", path, date_order="dmy")) == ["2024-02-01", "2024-03-01"]


def test_one_date_or_a_similar_file_settles_the_order(tmp_path):
    dated(tmp_path, "01/02/2024", "13/02/2024", name="a.csv")
    dated(tmp_path, "01/03/2024", name="b.csv")
    assert days(read("returns", tmp_path)) == ["2024-02-01", "2024-02-13", "2024-03-01"]


def test_mixed_orders_are_refused(tmp_path):
    path = dated(tmp_path, "13/01/2024", "01/14/2024")
    assert "no one order" in refusal("returns", path)


def test_the_far_future_is_skipped(tmp_path):
    reading = read("returns", dated(tmp_path, "2024-01-15", "2924-01-16"))
    assert days(reading) == ["2024-01-15"]
    assert "in the future: data.csv line 3" in reading.summary


def weights(folder, *cells, separator="\t"):
    rows = ["time,account,instrument,weight".replace(",", separator)]
    rows += [
        separator.join(["2024-01-15", "A", f"I{at}", f'"{cell}"']) for at, cell in enumerate(cells)
    ]
    return write(folder, "\n".join(rows))


def amounts(path, **options):
    return list(read("holdings", path, **options)["2024-01-15", "A"].values())


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "1,234", "1.234", "12,34,567"], [1234.5, 1234, 1.234, 1234567]),
        (["1.234,5", "1,234", "1.234", "0,125"], [1234.5, 1.234, 1234, 0.125]),
        (["1\xa0234,5", "1'234.5", "\uff11\uff12", "1,5E+3"], [1234.5, 1234.5, 12, 1500]),
        (["($1,200.5)", "3.5-", "\u22122", "+4 EUR", "-$7"], [-1200.5, -3.5, -2, 4, -7]),
        (["9.01%", "0.5 %", "(1.25%)"], [9.01, 0.5, -1.25]),
        (["1.234", "2.345"], [1.234, 2.345]),
    ],
)
def test_spellings_of_numbers(tmp_path, cells, expected):
    assert amounts(weights(tmp_path, *cells)) == expected


@pytest.mark.parametrize(
    ("cells", "separator", "with_point", "with_comma"),
    [
        (["1,234", "5"], ",", 1234, 1.234),
        (["1.234", "5"], ";", 1.234, 1234),
        (["1.234", "987"], "\t", 1.234, 1234),
        (["1.234", "0.5", "0,5"], ",", 1.234, 1234),
    ],
)
def test_an_ambiguous_mark_is_asked(tmp_path, cells, separator, with_point, with_comma):
    path = weights(tmp_path, *cells, separator=separator)
    assert "--decimal" in refusal("holdings", path)
    assert amounts(path, decimal="point")[0] == with_point
    assert amounts(path, decimal="comma")[0] == with_comma


def test_a_mark_given_for_one_file_does_not_spoil_another(tmp_path):
    assert amounts(weights(tmp_path, "1.234", "0.5"), decimal=",") == [1.234, 0.5]
    rows = [["time", "account", "instrument", "weight"]]
    rows += [["2024-01-15", "A", "X", 1.234], ["2024-01-15", "A", "Y", 987]]
    assert amounts(write_workbook(tmp_path / "a.xlsx", Data=rows), decimal=",") == [1.234, 987]


def test_a_few_bad_cells_are_skipped_and_many_are_refused(tmp_path):
    reading = read(
        "holdings", weights(tmp_path, "1", "about 2", "inf", "1e30", "4", "1 2", "6", "7")
    )
    assert reading["2024-01-15", "A"] == {"I0": 1, "I4": 4, "I6": 6, "I7": 7}
    assert "not numbers: data.csv line 3 ('about 2'), data.csv line 4 ('inf')" in reading.summary
    assert "beyond ±1e+18: data.csv line 5" in reading.summary
    message = refusal("holdings", weights(tmp_path, "1", *["5 bp"] * 5))
    assert "5 of 6 values" in message
    assert "line 3 ('5 bp')" in message


def test_ragged_rows_are_reported(tmp_path):
    text = "time,A,B\n2024-01-15,0.01,0.02\n2024-01-16,0,03,0.02\n2024-01-17,0.01\n"
    reading = read("returns", write(tmp_path, text))
    assert days(reading) == ["2024-01-15", "2024-01-15", "2024-01-17"]
    assert "more cells than the header: data.csv line 3" in reading.summary
    assert "last ones were blank: data.csv line 4" in reading.summary


def returns(folder, cells, header="return"):
    rows = [f"2024-01-{day:02},A,{cell}" for day, cell in enumerate(cells, 1)]
    return write(folder, "\n".join([f"time,account,{header}", *rows]))


PERCENT = [0.4, -0.7, 0.2, 0.9, -0.3, 0.15, -0.5, 0.6]


def test_percentages_become_fractions(tmp_path):
    expected = pytest.approx([value / 100 for value in PERCENT])
    signed = read("returns", returns(tmp_path, [f"{value}%" for value in PERCENT]))
    assert list(signed.values()) == expected
    assert list(read("returns", returns(tmp_path, PERCENT, "Return (%)")).values()) == expected
    bare = returns(tmp_path, PERCENT)
    assert "--units percent" in refusal("returns", bare)
    assert list(read("returns", bare, units="percent").values()) == expected
    assert list(read("returns", bare, units="fraction").values()) == PERCENT


def test_values_with_and_without_a_sign_are_asked(tmp_path):
    path = returns(tmp_path, ["1%", "0.02"])
    assert "line 3 ('0.02')" in refusal("returns", path)
    assert list(read("returns", path, units="fraction").values()) == [0.01, 0.02]
    assert list(read("returns", returns(tmp_path, ["1%", "0"])).values()) == [0.01, 0]


def test_a_percent_in_a_name_is_no_unit(tmp_path):
    path = write(tmp_path, "time,Equity 60%\n2024-01-15,0.01\n")
    assert read("returns", path) == {("2024-01-15", "Equity 60%"): 0.01}


def test_a_workbook_may_hold_fractions_under_a_percent_header(tmp_path):
    rows = [["time", "account", "return %"], ["2024-01-15", "A", 0.012]]
    path = write_workbook(tmp_path / "a.xlsx", Data=rows)
    assert "--units fraction" in refusal("returns", path)
    assert read("returns", path, units="fraction") == {("2024-01-15", "A"): 0.012}


def test_prices_and_returns_are_not_taken_for_each_other(tmp_path):
    assert "as --prices" in refusal("returns", returns(tmp_path, [1.01, 1.02, 0.99] * 3))
    assert "as --prices" in refusal("returns", returns(tmp_path, [5, 6], "price"))
    assert "as --returns" in refusal("prices", returns(tmp_path, PERCENT, "price"))


def test_ids_stay_text_and_spoiled_ones_are_pointed_out(tmp_path):
    names = ["000001", "1", "NULL", "1.10", "6.00519E+05", "Cafe\u0301\xa0A "]
    path = write(tmp_path, f"time,{','.join(names)}\n2024-01-15{',0.01' * 6}\n")
    reading = read("returns", path)
    assert {account for _, account in reading} == {*names[:5], "Café A"}
    assert "like amounts, and kept as they are: '6.00519E+05'" in reading.summary
    assert "case or a final point: '000001', '1'" in reading.summary
