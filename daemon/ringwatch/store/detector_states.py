"""Each detector's state, with its groups and the accounts that it has compared."""

from dataclasses import replace
from sqlite3 import Connection

import msgspec

from ringwatch.tracking.detector_state import DetectorState
from ringwatch.tracking.groups import Group


def load_detector_states(sql: Connection) -> dict[str, DetectorState]:
    states = {}
    for name, state in sql.execute("SELECT detector, state FROM detectors").fetchall():
        rows = sql.execute("SELECT id, state FROM groups WHERE detector = ?", (name,))
        groups = {key: msgspec.json.decode(group, type=Group) for key, group in rows}
        rows = sql.execute("SELECT account FROM watched WHERE detector = ?", (name,))
        compared = {account for (account,) in rows}
        decoded = msgspec.json.decode(state, type=DetectorState)
        states[name] = replace(decoded, compared=compared, groups=groups)
    return states


def save_detector_state(
    sql: Connection, name: str, now: DetectorState, stored: DetectorState
) -> None:
    """Write only what differs from the stored one."""
    state = to_json(replace(now, compared=frozenset(), groups={}))
    sql.execute("REPLACE INTO detectors VALUES (?, ?)", (name, state))
    if now.compared is not stored.compared:
        new, gone = sorted(now.compared - stored.compared), stored.compared - now.compared
        sql.executemany("INSERT INTO watched VALUES (?, ?)", ((name, each) for each in new))
        deletion = "DELETE FROM watched WHERE (detector, account) = (?, ?)"
        sql.executemany(deletion, ((name, each) for each in gone))
    if now.groups is not stored.groups:
        forgotten = stored.groups.keys() - now.groups.keys()
        sql.executemany("DELETE FROM groups WHERE id = ?", zip(forgotten))
        sql.executemany(
            "REPLACE INTO groups VALUES (?, ?, ?, ?)",
            (
                (key, name, group.ended_at is None, to_json(group))
                for key, group in now.groups.items()
                if group != stored.groups.get(key)
            ),
        )


def to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()
