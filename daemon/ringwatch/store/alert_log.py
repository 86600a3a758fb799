"""Adding to the alerts, which are also the outbox."""

import sqlite3
import zlib
from typing import Any

import msgspec

from ringwatch.store.deployment import event_source
from ringwatch.tracking.alerts import Alert


def insert_alert(
    connection: sqlite3.Connection,
    alert: Alert,
    chart_data: dict[str, Any] | None = None,
    *,
    deliver: bool = True,
) -> None:
    """Call inside a transaction. An id that is already stored is left as it is."""
    cursor = connection.execute(
        "INSERT OR IGNORE INTO alerts"
        " (id, type, detector, subject, time, severity, held, deliver, member_count,"
        " case_id, priority, pattern) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            *(alert.id, alert.type, alert.detector, alert.subject, alert.time),
            *(alert.data["severity"], alert.held, deliver and not alert.held, len(alert.members)),
            *map(alert.data.get, ("case", "priority", "pattern")),
        ),
    )
    if not cursor.rowcount:
        return
    seq = cursor.lastrowid
    packed = zlib.compress(msgspec.json.encode(chart_data), 1) if chart_data else None
    event = alert.to_json(event_source(connection)).decode()
    connection.execute("INSERT INTO alert_bodies VALUES (?, ?, ?)", (seq, event, packed))
    connection.executemany(
        "INSERT INTO alert_members VALUES (?, ?)", [(member, seq) for member in alert.members]
    )
    connection.executemany(
        "INSERT INTO lineage VALUES (?, ?, ?)",
        [(parent, alert.subject, seq) for parent in alert.parents if parent != alert.subject],
    )


def unpack_chart_data(packed: bytes | None) -> dict[str, Any]:
    return msgspec.json.decode(zlib.decompress(packed), type=dict) if packed else {}
