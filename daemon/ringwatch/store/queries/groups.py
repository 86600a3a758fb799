"""One alert with its evidence, and the group that it is about."""

from dataclasses import dataclass
from datetime import datetime
from sqlite3 import Connection
from typing import Any

import msgspec

from ringwatch.bars import to_datetime
from ringwatch.store.alert_log import unpack_chart_data
from ringwatch.store.queries.alerts import AlertItem, Selection, count_alerts, load_items
from ringwatch.store.queries.paging import NotFound
from ringwatch.store.queries.reviews import LogEntry, last_review


@dataclass(frozen=True)
class StoredAlert(AlertItem):
    event: dict[str, Any]  # as it was sent
    chart_data: dict[str, Any]  # the members' returns and holdings at the time


@dataclass(frozen=True)
class Relative:
    group: str
    case: str
    type: str  # of the alert that links the two
    time: datetime
    alert: str


@dataclass(frozen=True)
class GroupRecord:
    id: str
    case: str
    live: bool
    last_seen: datetime | None  # by the detector; known only while it is live
    state: str  # of its latest review
    review: LogEntry | None
    alert_count: int
    new_alerts: int
    newest_alert: str
    evidence_alert: str  # the newest that has evidence
    parents: list[Relative]
    children: list[Relative]

    @property
    def absorbed_by(self) -> Relative | None:
        """The group that took this one in, if that was the last thing to happen to it."""
        mergers = (child for child in self.children if child.type.endswith("merged"))
        return None if self.live else next(mergers, None)


def load_alert(sql: Connection, key: str) -> StoredAlert:
    seq, _ = locate_alert(sql, key)
    (item,) = load_items(sql, [seq], members=-1)
    query = "SELECT exhibit FROM alert_bodies WHERE seq = ?"
    chart_data = unpack_chart_data(sql.execute(query, (seq,)).fetchone()[0])
    return StoredAlert(**vars(item), event=load_event(sql, seq), chart_data=chart_data)


def load_event(sql: Connection, seq: int) -> dict[str, Any]:
    (event,) = sql.execute("SELECT event FROM alert_bodies WHERE seq = ?", (seq,)).fetchone()
    return msgspec.json.decode(event, type=dict)


def load_settings(sql: Connection, settings_hash: str) -> dict[str, Any] | None:
    """A detector's settings. Format 1 kept only their hash."""
    row = sql.execute("SELECT json FROM settings WHERE hash = ?", (settings_hash,)).fetchone()
    return msgspec.json.decode(row[0], type=dict) if row else None


def locate_alert(sql: Connection, key: str) -> tuple[int, str]:
    """Its place in the order of alerts, and its group."""
    row = sql.execute("SELECT seq, subject FROM alerts WHERE id = ?", (key,)).fetchone()
    if row is None:
        raise NotFound(f"There is no alert {key}.")
    return row[0], row[1]


def newest_alert(sql: Connection, group: str, *, with_evidence: bool = False) -> str:
    query = "SELECT id FROM alerts WHERE subject = ? AND type != ? ORDER BY seq DESC LIMIT 1"
    for skipped in ("ringwatch.group.dissolved" if with_evidence else "", ""):
        if row := sql.execute(query, (group, skipped)).fetchone():
            return str(row[0])
    raise NotFound(f"There is no group {group}.")


def case_of_group(sql: Connection, group: str, *, before_mergers: bool = False) -> str:
    query = (
        "SELECT iif(?, coalesce(case_id, subject), cases.id) FROM alerts JOIN queue USING (seq)"
        " JOIN cases ON number = case_number WHERE subject = ? LIMIT 1"
    )
    if row := sql.execute(query, (before_mergers, group)).fetchone():
        return str(row[0])
    raise NotFound(f"There is no group {group}.")


def load_group(sql: Connection, group: str) -> GroupRecord:
    seen = sql.execute(
        "SELECT json_extract(state, '$.seen_at') FROM groups WHERE id = ? AND live", (group,)
    ).fetchone()
    counts = count_alerts(sql, Selection(group=group))["state"]
    review = last_review(sql, group)
    return GroupRecord(
        id=group,
        case=case_of_group(sql, group),
        live=seen is not None,
        last_seen=to_datetime(seen[0]) if seen else None,
        state=review.action if review else "new",
        review=review,
        alert_count=counts["all"],
        new_alerts=counts["new"],
        newest_alert=newest_alert(sql, group),
        evidence_alert=newest_alert(sql, group, with_evidence=True),
        parents=_relatives(sql, "parent", "child", group),
        children=_relatives(sql, "child", "parent", group),
    )


def _relatives(sql: Connection, theirs: str, ours: str, group: str) -> list[Relative]:
    rows = sql.execute(
        f"SELECT {theirs}, type, time, id FROM lineage JOIN alerts USING (seq) WHERE {ours} = ?"
        " ORDER BY seq DESC",
        (group,),
    )
    return [
        Relative(other, case_of_group(sql, other), kind, to_datetime(time), key)
        for other, kind, time, key in rows
    ]
