"""Who is signed in. Only digests are stored, so a copy of the state signs no one in."""

from sqlite3 import Connection


def start_session(sql: Connection, digest: bytes, now: int, expires: int) -> None:
    sql.execute("DELETE FROM sessions WHERE expires <= ?", (now,))
    sql.execute("INSERT INTO sessions VALUES (?, ?)", (digest, expires))


def has_session(sql: Connection, digest: bytes, now: int) -> bool:
    query = "SELECT 1 FROM sessions WHERE digest = ? AND expires > ?"
    return bool(sql.execute(query, (digest, now)).fetchone())


def end_session(sql: Connection, digest: bytes) -> None:
    sql.execute("DELETE FROM sessions WHERE digest = ?", (digest,))
