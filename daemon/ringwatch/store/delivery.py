"""What waits for the sinks, and how far each has got."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from threading import Lock
from typing import Any, NamedTuple

from ringwatch.store.database import Database, transaction
from ringwatch.tracking.alerts import SEVERITIES

_REJECT_BYTES_AT_ONCE = 4 * 2**20
_ALERTS = "SELECT seq, id, subject, event FROM alerts JOIN alert_bodies USING (seq)"


class Backlog(NamedTuple):
    depth: int
    oldest: int | None = None  # when it was stored


class Outgoing(NamedTuple):
    seq: int
    id: str
    subject: str
    event: str


class Heading(NamedTuple):
    """An alert without its body."""

    seq: int
    type: str
    detector: str | None
    subject: str
    time: int
    severity: str
    deliver: bool
    stored_at: int
    parents: str | None  # other groups' ids, with commas between them


class StoredReject(NamedTuple):
    seq: int
    topic: str
    partition: int
    offset: int
    reason: str
    key: bytes | None
    value: bytes | None


class SharedConnection:
    """A connection on which threads take turns to read."""

    def __init__(self, database: Database) -> None:
        self._database, self._lock = database, Lock()
        with database.explaining_failures():
            self._sql = database.connect()

    def close(self) -> None:
        with self._lock:
            self._sql.close()

    @contextmanager
    def turn(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._database.explaining_failures(), transaction(self._sql, write=False):
            yield self._sql

    def read(self, query: str, *values: object) -> list[Any]:
        with self.turn() as sql:
            return sql.execute(query, values).fetchall()


class Outbox:
    """Safe to use from any thread."""

    def __init__(self, database: Database) -> None:
        self._database, self._reader = database, SharedConnection(database)

    def close(self) -> None:
        self._reader.close()

    def enrol(self, sink: str, *, backfill: bool) -> int:
        """The sink's cursor. A new one starts after the newest alert, or before the first."""
        with self._database.write() as sql:
            start = 0 if backfill else sql.execute("SELECT max(seq) FROM alerts").fetchone()[0]
            sql.execute("INSERT OR IGNORE INTO cursors VALUES (?, ?)", (sink, start or 0))
            return int(sql.execute("SELECT seq FROM cursors WHERE sink = ?", (sink,)).fetchone()[0])

    def advance(self, sink: str, seq: int, *, refused: bool = False) -> None:
        """Record that the sink has taken, or refused, this alert. The cursor never goes back."""
        with self._database.write() as sql:
            sql.execute("UPDATE cursors SET seq = max(seq, ?) WHERE sink = ?", (seq, sink))
            if refused:
                sql.execute("INSERT OR IGNORE INTO refusals VALUES (?, ?)", (sink, seq))
            else:
                sql.execute("DELETE FROM refusals WHERE (sink, seq) = (?, ?)", (sink, seq))

    def alerts(self, after: int, least: str | None, limit: int) -> list[Outgoing]:
        """Those to deliver of at least this severity. None takes all, held-back ones too."""
        query = f"{_ALERTS} WHERE seq > ? AND {_wanted(least)} ORDER BY seq LIMIT ?"
        return [Outgoing(*row) for row in self._reader.read(query, after, limit)]

    def alerts_at(self, seqs: Sequence[int]) -> list[Outgoing]:
        query = f"{_ALERTS} WHERE seq IN ({', '.join('?' * len(seqs))})"
        return [Outgoing(*row) for row in self._reader.read(query, *seqs)]

    def refused(self, sink: str) -> list[int]:
        rows = self._reader.read("SELECT seq FROM refusals WHERE sink = ? ORDER BY seq", sink)
        return [seq for (seq,) in rows]

    def headings(self, after: int, limit: int) -> list[Heading]:
        rows = self._reader.read(
            "SELECT seq, type, detector, subject, time, severity, deliver, stored_at, (SELECT"
            " group_concat(parent) FROM lineage WHERE child = subject AND lineage.seq = alerts.seq)"
            " FROM alerts WHERE seq > ? ORDER BY seq LIMIT ?",
            *(after, limit),
        )
        return [Heading(*row) for row in rows]

    def backlog(self, sink: str, least: str | None) -> Backlog:
        (row,) = self._reader.read(
            "SELECT count(*), min(stored_at) FROM (SELECT stored_at FROM alerts"
            f" WHERE seq > (SELECT seq FROM cursors WHERE sink = ?) AND {_wanted(least)} UNION ALL"
            " SELECT stored_at FROM refusals JOIN alerts USING (seq) WHERE sink = ?)",
            *(sink, sink),
        )
        return Backlog(*row)

    def rejects(self, limit: int) -> list[StoredReject]:
        found, size = [], 0
        query = "SELECT * FROM rejects ORDER BY seq LIMIT ?"
        with self._reader.turn() as sql, closing(sql.execute(query, (limit,))) as rows:
            for reject in map(StoredReject._make, rows):
                found.append(reject)
                size += len(reject.key or b"") + len(reject.value or b"")
                if size > _REJECT_BYTES_AT_ONCE:
                    break
        return found

    def count_rejects(self) -> int:
        """They leave oldest first, so the two ends give the count without a scan."""
        query = "SELECT (SELECT max(seq) FROM rejects) - (SELECT min(seq) FROM rejects) + 1"
        return int(self._reader.read(query)[0][0] or 0)

    def delete_rejects(self, up_to: int) -> None:
        with self._database.write() as sql:
            sql.execute("DELETE FROM rejects WHERE seq <= ?", (up_to,))


def _wanted(least: str | None) -> str:
    if least is None:
        return "TRUE"
    return (
        f"deliver AND severity IN ({', '.join(map(repr, SEVERITIES[SEVERITIES.index(least) :]))})"
    )
