"""What is known about accounts and instruments: their files, and analysts' known sets."""

from sqlite3 import Connection

import msgspec

from ringwatch.reference import Account, Instrument, Reference
from ringwatch.tracking.relations import KnownSet


def load_reference(sql: Connection) -> Reference:
    accounts = {
        key: Account(name, affiliation, bool(passive), portfolio)
        for key, name, affiliation, passive, portfolio in sql.execute("SELECT * FROM accounts")
    }
    instruments = sql.execute("SELECT * FROM instruments")
    return Reference(accounts, {key: Instrument(*facts) for key, *facts in instruments})


def save_reference(sql: Connection, reference: Reference) -> None:
    sql.execute("DELETE FROM accounts")
    sql.execute("DELETE FROM instruments")
    accounts = ((key, *facts) for key, facts in reference.accounts.items())
    sql.executemany("INSERT INTO accounts VALUES (?, ?, ?, ?, ?)", accounts)
    instruments = ((key, *facts) for key, facts in reference.instruments.items())
    sql.executemany("INSERT INTO instruments VALUES (?, ?, ?)", instruments)


def load_known_sets(sql: Connection, time: int) -> list[KnownSet]:
    query = "SELECT accounts, reason FROM known_sets WHERE expires > ? ORDER BY id"
    rows = sql.execute(query, (time,))
    return [KnownSet(frozenset(msgspec.json.decode(names)), reason) for names, reason in rows]
