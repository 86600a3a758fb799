"""What the daemon remembers about its own health."""

from collections.abc import Mapping
from typing import NamedTuple

from ringwatch.store.alert_log import insert_alert
from ringwatch.store.database import Database
from ringwatch.store.delivery import SharedConnection
from ringwatch.tracking.alerts import Alert

Key = tuple[str, str]  # a condition or an event, and what it is about


class Trouble(NamedTuple):
    severity: str
    since: int


class HealthLog:
    def __init__(self, database: Database) -> None:
        self._database, self._connection = database, SharedConnection(database)

    def close(self) -> None:
        self._connection.close()

    def load_troubles(self) -> dict[Key, Trouble]:
        rows = self._connection.read("SELECT * FROM troubles")
        return {(condition, about): Trouble(*rest) for condition, about, *rest in rows}

    def save_trouble(self, key: Key, trouble: Trouble | None, alert: Alert) -> None:
        """Store that trouble began, or with None that it ended, together with its alert."""
        with self._database.write() as sql:
            insert_alert(sql, alert)
            sql.execute("DELETE FROM troubles WHERE (condition, about) = (?, ?)", key)
            if trouble:
                sql.execute("INSERT INTO troubles VALUES (?, ?, ?, ?)", (*key, *trouble))

    def load_milestones(self) -> dict[Key, int]:
        rows = self._connection.read("SELECT * FROM milestones")
        return {(event, about): time for event, about, time in rows}

    def save_milestones(self, milestones: Mapping[Key, int]) -> None:
        rows = [(*key, time) for key, time in milestones.items()]
        with self._database.write() as sql:
            sql.executemany("REPLACE INTO milestones VALUES (?, ?, ?)", rows)
