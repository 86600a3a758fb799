"""Accounts, companies and instruments: their names, and finding them from what was typed."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from sqlite3 import Connection

_NAMED = "SELECT account, name, affiliation, passive FROM accounts"
# An account need not be in the accounts file.
_ALL_IDS = (
    "SELECT account FROM accounts UNION ALL SELECT name FROM ids WHERE kind = 'accounts'"
    " UNION ALL SELECT account FROM alert_members UNION ALL SELECT account FROM alert_leavers"
)
_ALL_INSTRUMENTS = (
    "SELECT instrument, name FROM instruments"
    " UNION ALL SELECT name, '' FROM ids WHERE kind = 'instruments'"
    " UNION ALL SELECT substr(tag, 12), '' FROM case_counts WHERE tag GLOB 'instrument *'"
)
_VENUE = re.compile(r"(?<=\d)\.[a-z]{2,4}$")  # as in 000312.OF


@dataclass(frozen=True)
class NamedAccount:
    account: str
    name: str = ""
    affiliation: str = ""
    passive: bool = False


@dataclass(frozen=True)
class NamedInstrument:
    instrument: str
    name: str = ""
    sector: str = ""


def named(
    account: str, name: str | None = None, affiliation: str | None = None, passive: int | None = 0
) -> NamedAccount:
    return NamedAccount(account, name or "", affiliation or "", bool(passive))


def named_accounts(sql: Connection, accounts: Iterable[str]) -> list[NamedAccount]:
    query = f"{_NAMED} WHERE account = ?"
    return [named(*sql.execute(query, (key,)).fetchone() or (key,)) for key in accounts]


def named_instrument(sql: Connection, instrument: str) -> NamedInstrument:
    query = "SELECT instrument, name, sector FROM instruments WHERE instrument = ?"
    return NamedInstrument(*sql.execute(query, (instrument,)).fetchone() or (instrument,))


def is_account(sql: Connection, account: str) -> bool:
    query = f"SELECT 1 FROM ({_ALL_IDS}) WHERE account = ? LIMIT 1"
    return bool(sql.execute(query, (account,)).fetchone())


def is_instrument(sql: Connection, instrument: str) -> bool:
    return bool(
        sql.execute(
            "SELECT 1 FROM instruments WHERE instrument = ?1"
            " UNION ALL SELECT 1 FROM ids WHERE (kind, name) = ('instruments', ?1)"
            " UNION ALL SELECT 1 FROM case_counts WHERE tag = 'instrument ' || ?1",
            (instrument,),
        ).fetchone()
    )


def is_affiliation(sql: Connection, name: str) -> bool:
    query = "SELECT 1 FROM accounts WHERE affiliation = ? AND affiliation != ''"
    return bool(sql.execute(query, (name,)).fetchone())


def accounts_like(sql: Connection, typed: Sequence[str]) -> dict[str, list[str]]:
    """For each text, the ids that differ from it only in case, width, spaces or a venue."""
    alike: dict[str, list[str]] = {_bare(text): [] for text in typed}
    for (account,) in sql.execute(f"SELECT DISTINCT account FROM ({_ALL_IDS})") if typed else ():
        if (same := alike.get(_bare(account))) is not None:
            same.append(account)
    # One code at two venues is two things.
    return {
        text: sorted(
            account
            for account in alike[_bare(text)]
            if len({_plain(text), _plain(account), _bare(text)}) < 3
        )
        for text in typed
    }


def accounts_of(
    sql: Connection, affiliation: str, limit: int, offset: int = 0
) -> tuple[list[NamedAccount], int]:
    """A page of a company's accounts, and how many it has."""
    where = "WHERE affiliation = ? AND affiliation != ''"
    query = f"{_NAMED} {where} ORDER BY account LIMIT ? OFFSET ?"
    listed = [named(*row) for row in sql.execute(query, (affiliation, limit, offset))]
    (total,) = sql.execute(f"SELECT count(*) FROM accounts {where}", (affiliation,)).fetchone()
    return listed, total


def search_accounts(sql: Connection, text: str, limit: int, offset: int = 0) -> list[NamedAccount]:
    """Entries of the accounts file whose id, name or affiliation holds the text."""
    holds = _holds("account", "name", "affiliation")
    query = f"{_NAMED} WHERE {holds} ORDER BY account != ?1, account LIMIT ?3 OFFSET ?4"
    return [named(*row) for row in sql.execute(query, (text, _plain(text), limit, offset))]


def search_ids(sql: Connection, text: str, limit: int, offset: int = 0) -> list[NamedAccount]:
    """The same, together with the matching ids that only the data has."""
    rows = sql.execute(
        f"SELECT account FROM accounts WHERE {_holds('name', 'affiliation')}"
        f" UNION SELECT account FROM ({_ALL_IDS}) WHERE {_holds('account')}"
        " ORDER BY account LIMIT ?3 OFFSET ?4",
        (text, _plain(text), limit, offset),
    )
    return named_accounts(sql, (account for (account,) in rows))


def search_affiliations(sql: Connection, text: str, limit: int) -> list[tuple[str, int]]:
    """With the number of accounts in each."""
    return sql.execute(
        f"SELECT affiliation, count(*) FROM accounts WHERE affiliation != ''"
        f" AND ({_holds('affiliation')}) GROUP BY 1 ORDER BY affiliation != ?1, 2 DESC LIMIT ?3",
        (text, _plain(text), limit),
    ).fetchall()


def search_instruments(sql: Connection, text: str, limit: int) -> list[NamedInstrument]:
    rows = sql.execute(
        f"SELECT instrument FROM ({_ALL_INSTRUMENTS}) WHERE {_holds('instrument', 'name')}"
        " GROUP BY 1 ORDER BY instrument != ?1, max(name = ?1) DESC, 1 LIMIT ?3",
        (text, _bare(text), limit),
    )
    return [named_instrument(sql, key) for (key,) in rows]


def _holds(*columns: str) -> str:
    """The text is parameter 1 as it was typed, and parameter 2 in its plain form."""
    return " OR ".join(f"instr({c}, ?1) OR instr(lower({c}), ?2)" for c in columns)


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().lower() or text


def _bare(text: str) -> str:
    return _VENUE.sub("", _plain(text))
