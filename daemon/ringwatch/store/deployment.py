"""The name that tells one deployment's alerts from another's.

Ids follow from the data alone, so two markets can raise the same one. The name is kept with the
state, and so outlasts restarts, restores and moves to another host.
"""

import secrets
import sqlite3

from ringwatch.store.database import Database


def name_deployment(database: Database, chosen: str | None) -> str:
    """Settle the name under which alerts are stored from now on, and return it."""
    with database.write() as sql:
        name = chosen or _stored_name(sql) or secrets.token_hex(6)
        sql.execute("REPLACE INTO deployment VALUES (1, ?)", (name,))
    return name


def event_source(sql: sqlite3.Connection) -> str:
    """The CloudEvents `source`. It has no name in it until a daemon has run on the state."""
    name = _stored_name(sql)
    return f"ringwatch/{name}" if name else "ringwatch"


def _stored_name(sql: sqlite3.Connection) -> str | None:
    row = sql.execute("SELECT name FROM deployment").fetchone()
    return row[0] if row else None
