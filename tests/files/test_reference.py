"""The accounts and instruments files."""

import pytest

from ringwatch.errors import UserError
from ringwatch.reference import Account, Instrument, Reference
from ringwatch.settings.root import Settings
from ringwatch.sources.files.reference import read_reference
from tests.support.files import write, write_workbook


def accounts(path, **files):
    lines = []
    return read_reference(Settings(accounts=path, files=files), lines.append).accounts, lines


def test_no_files_give_an_empty_reference():
    assert read_reference(Settings()) == Reference()


def test_an_export_of_accounts(tmp_path):
    text = (
        "\ufeffFund list\r\nOwner;Compliance\r\n\r\n"
        " Fund Code ;Fund Name;Company;Index Tracker;x\r\n"
        '000001;"One; Growth";Alpha Ltd.;no;1\r\nNA;Two;ALPHA LTD;1,0;\r\n3;;n/a;;\r\n3;;;;\r\n'
        "4;;;;\r\nTotal;;;1;\r\nSource: a registry\r\n"
    )
    read, lines = accounts(write(tmp_path, text))
    assert read == {
        "000001": Account("One; Growth", "Alpha Ltd.", False),
        "NA": Account("Two", "Alpha Ltd.", True),
        "3": Account(),
        "4": Account(),
    }
    assert "line 10 ('Total')" in lines[-1]


def test_one_workbook_may_hold_both(tmp_path):
    path = write_workbook(
        tmp_path / "a.xlsx",
        Instruments=[["ticker", "sector"], [600519, "Drinks"]],
        Accounts=[["account", "passive"], ["007", True]],
    )
    assert read_reference(Settings(accounts=path, instruments=path)) == Reference(
        {"007": Account(passive=True)}, {"600519": Instrument(sector="Drinks")}
    )


def test_an_unknown_header_is_pointed_out_and_can_be_chosen(tmp_path):
    path = write(tmp_path, "account,Haus\nA,Alpha\n")
    assert "--column can choose from 'Haus'" in accounts(path)[1][-1]
    assert accounts(path, columns={"affiliation": "haus"})[0] == {"A": Account("", "Alpha")}
    with pytest.raises(UserError, match="--column affiliation="):
        accounts(path, columns={"affiliation": "house"})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("account,name\n", "found no accounts"),
        ("A,One\nB,Two\n", "--column account="),
        ("account,passive\nA,1\nB,maybe\n", "line 3: passive is 'maybe'"),
        ("account,affiliation\nA,X\nA,Y\n", "line 3: 'A' is listed again"),
        ("account,name,affiliation\nA,One, Two,X\n", "line 2 has more cells"),
        ("account,name\nA,Société\n".encode("cp1252"), "--encoding"),
    ],
)
def test_a_broken_file_is_refused(tmp_path, content, cause):
    with pytest.raises(UserError, match=cause):
        accounts(write(tmp_path, content))


def test_share_classes_name_their_portfolio(tmp_path):
    path = write(tmp_path, "ticker,portfolio\nA,P1\nB,n/a\n")
    accounts = read_reference(Settings(accounts=path)).accounts
    assert {name: each.portfolio for name, each in accounts.items()} == {"A": "P1", "B": ""}
