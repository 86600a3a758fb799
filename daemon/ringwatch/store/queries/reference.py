"""Names, from the accounts and instruments files."""

from collections.abc import Iterable
from dataclasses import dataclass
from sqlite3 import Connection

from ringwatch.reference import Instrument


@dataclass(frozen=True)
class NamedAccount:
    account: str
    name: str = ""
    affiliation: str = ""
    passive: bool = False


def named_accounts(sql: Connection, accounts: Iterable[str]) -> list[NamedAccount]:
    query = "SELECT account, name, affiliation, passive FROM accounts WHERE account = ?"
    return [named(*sql.execute(query, (key,)).fetchone() or (key,)) for key in accounts]


def search_accounts(sql: Connection, text: str, limit: int) -> list[NamedAccount]:
    """Those whose id, name or affiliation holds the text. An exact id comes first."""
    rows = sql.execute(
        "SELECT account, name, affiliation, passive FROM accounts"
        " WHERE instr(lower(account), lower(:text))"
        " OR instr(lower(name), lower(:text)) OR instr(lower(affiliation), lower(:text))"
        " ORDER BY account != :text, account LIMIT :limit",
        {"text": text, "limit": limit},
    )
    return [named(*row) for row in rows]


def named_instrument(sql: Connection, instrument: str) -> Instrument:
    query = "SELECT name, sector FROM instruments WHERE instrument = ?"
    return Instrument(*sql.execute(query, (instrument,)).fetchone() or ())


def named(
    account: str, name: str | None = None, affiliation: str | None = None, passive: int | None = 0
) -> NamedAccount:
    return NamedAccount(account, name or "", affiliation or "", bool(passive))
