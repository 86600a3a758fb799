"""The SEC's data set, on made-up filings."""

import zipfile

import pytest

from harness.form_13f import Filing, write_data_set
from ringwatch.cli.inputs import Inputs
from ringwatch.settings.root import Settings
from tests.support.files import read, write

X, Y, Z = "11111A101", "22222B102", "33333C103"


@pytest.mark.parametrize("folder", ["", "01MAR2024-31MAY2024_form13f/"])
def test_amendments_are_applied_in_the_order_of_filing(tmp_path, folder):
    filings = [
        Filing(1, [(Z, 9, ""), (X, 1, "")], "20-MAY-2024", amendment="NEW HOLDINGS"),
        Filing(1, [(X, 5, ""), (X.lower(), 2, ""), (X, 3, "Put"), ("000000000", 4, "")]),
        Filing(2, [(Y, 8, "")], "02-JUN-2024", amendment="RESTATEMENT"),
        Filing(2, [(Z, 7, "")], "30-MAY-2024", amendment="NEW HOLDINGS"),
        Filing(2, [(X, 6, "")]),
        Filing(3, []),
        Filing(4, [(X, 1, "")], period="31-DEC-2023", amendment="NEW HOLDINGS"),
    ]
    path = write_data_set(tmp_path / "13f.zip", filings, folder)
    zipfile.ZipFile(path).extractall(tmp_path / "unpacked")
    expected = {
        ("2024-03-31", "0000000001"): {X: 8, f"{X} PUT": 3, Z: 9},
        ("2024-03-31", "0000000002"): {Y: 8},
    }
    assert read("holdings", path) == read("holdings", tmp_path / "unpacked") == expected


def test_an_amendment_reaches_into_an_earlier_data_set_in_other_units(tmp_path):
    period = "30-SEP-2022"
    write_data_set(tmp_path / "2022q4.zip", [Filing(1, [(X, 5, "")], "14-NOV-2022", period)])
    added = Filing(1, [(X, 70, "")], "03-JAN-2023", period, "NEW HOLDINGS")
    write_data_set(tmp_path / "2023q1.zip", [added])
    assert read("holdings", tmp_path) == {("2022-09-30", "0000000001"): {X: 5070}}


def test_filers_and_issuers_have_their_names(tmp_path):
    path = write_data_set(tmp_path / "13f.zip", [Filing(cik, [(X, 5, "")]) for cik in (1, 2)])
    settings = Settings(accounts=write(tmp_path, "account,affiliation\n0000000001,House\n"))
    inputs = Inputs({"returns": [], "prices": [], "holdings": [path], "trades": []}, {})
    inputs.read(settings)
    reference = inputs.reference(settings)
    assert [each[:2] for each in reference.accounts.values()] == [
        ('"Filer" 1', "House"),
        ('"Filer" 2', ""),
    ]
    assert reference.instruments[X].name == f"ISSUER {X}"
