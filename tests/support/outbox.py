"""Putting alerts into a state folder, and reading them back."""

import json
import sqlite3
import uuid
from contextlib import closing

from ringwatch.sinks.sink import wall_clock
from ringwatch.store.alert_log import insert_alert
from ringwatch.store.database import FILE_NAME
from ringwatch.tracking.alerts import Alert


def store_alert(
    database, kind="formed", group="g-1", severity="warning", age=0, detector="returns", **fields
):
    members = fields.pop("members", ("000001", "基金"))
    data = {
        "members": members,
        "member_count": len(members),
        "severity": severity,
        "summary": f"It {kind}.",
        **fields.pop("data", {}),
    }
    name, time = f"ringwatch.group.{kind}", wall_clock() - age
    alert = Alert(uuid.uuid4().hex, name, time, group, data, detector, members, **fields)
    with database.write() as connection:
        insert_alert(connection, alert)
    return alert


def stored_events(state, where="TRUE"):
    query = f"SELECT event FROM alerts JOIN alert_bodies USING (seq) WHERE {where} ORDER BY seq"
    with closing(sqlite3.connect(state / FILE_NAME)) as connection:
        return [json.loads(event) for (event,) in connection.execute(query)]


def drain(sink):
    while sink.deliver():
        pass
