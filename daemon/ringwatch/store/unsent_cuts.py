"""The cuts that wait to be recorded in Kafka."""

import sqlite3
from collections.abc import Sequence

from ringwatch.store.delivery import Outbox

_MOST_KEPT = 100_000  # where Kafka never takes them
_AT_ONCE = 1000


def insert_cuts(sql: sqlite3.Connection, cuts: Sequence[bytes]) -> None:
    for cut in cuts:
        seq = sql.execute("INSERT INTO unsent_cuts VALUES (NULL, ?)", (cut,)).lastrowid
        sql.execute("DELETE FROM unsent_cuts WHERE seq <= ? - ?", (seq, _MOST_KEPT))


class OutboxWithCuts(Outbox):
    def cuts(self) -> list[tuple[int, bytes]]:
        return self._reader.read("SELECT * FROM unsent_cuts ORDER BY seq LIMIT ?", _AT_ONCE)

    def delete_cuts(self, up_to: int) -> None:
        with self._database.write() as sql:
            sql.execute("DELETE FROM unsent_cuts WHERE seq <= ?", (up_to,))
