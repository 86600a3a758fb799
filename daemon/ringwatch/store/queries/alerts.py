"""Alerts with their review states, filtered and counted."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from sqlite3 import Connection
from typing import Any

import msgspec

from ringwatch.bars import to_datetime
from ringwatch.catalog import DETECTORS
from ringwatch.store.queries.paging import NEWEST, Page, marks, page_of_keys
from ringwatch.store.queries.reference import NamedAccount, named
from ringwatch.tracking.alerts import SEVERITIES

STATES = ("new", "in_review", "escalated", "closed")
SOURCES = (*DETECTORS, "health")
# For each facet, the choices and the stored values that they admit.
FACETS: Mapping[str, Mapping[str, Sequence[object]]] = {
    "held": {"no": (0,), "yes": (1,), "all": (0, 1)},
    "state": {"open": STATES[:3], **{state: (state,) for state in STATES}, "all": STATES},
    "severity": {"all": SEVERITIES, **{severity: (severity,) for severity in SEVERITIES[::-1]}},
    "detector": {"all": SOURCES, **{name: (name,) for name in SOURCES}},
}
_COLUMNS = ", ".join(FACETS)
_OLD_EXISTING = "the group was already there when its accounts were first compared"


@dataclass(frozen=True)
class Selection:
    held: str = "all"
    state: str = "all"
    severity: str = "all"
    detector: str = "all"
    account: str = ""
    group: str = ""

    def admitted(self, facet: str) -> Sequence[object]:
        return FACETS[facet][getattr(self, facet)]


@dataclass(frozen=True)
class AlertItem:
    seq: int  # the order in which alerts were stored
    id: str
    type: str
    time: datetime
    group: str
    case: str
    detector: str
    pattern: str | None
    priority: int | None
    severity: str
    held: bool
    suppressed: str | None
    held_because: str | None  # `suppressed`, or else why the group is not new
    summary: str
    priority_reason: str | None
    joined: list[str]
    left: list[str]
    log10_p: float | None
    member_count: int
    state: str
    reviewer: str | None
    reviewed_at: datetime | None
    reason: str | None
    outcome: str | None
    members: list[NamedAccount]  # perhaps only the first few


def list_alerts(
    sql: Connection, selection: Selection, limit: int, before: int = NEWEST, members: int = 3
) -> Page[AlertItem]:
    where, values = _scope(selection)
    # Even a facet that admits everything is spelled out, so that SQLite reads the newest few
    # from each part of the listings and never scans for rare alerts.
    for facet in FACETS:
        where += f" AND {facet} IN ({marks(selection.admitted(facet))})"
        values.extend(selection.admitted(facet))
    admitted = f"SELECT seq AS id FROM listings WHERE {where}"
    keys = page_of_keys(sql, admitted, values, limit, before)
    return Page(load_items(sql, keys.items, members), keys.next, keys.previous)


def count_alerts(sql: Connection, selection: Selection) -> dict[str, dict[str, int]]:
    """For each facet, how many alerts each of its choices would list."""
    where, values = _scope(selection)
    query = f"SELECT {_COLUMNS}, alerts FROM listing_counts WHERE {where}"
    if selection.group and selection.account:
        query = f"SELECT {_COLUMNS}, count(*) FROM listings WHERE {where} GROUP BY {_COLUMNS}"
    admitted = [selection.admitted(facet) for facet in FACETS]
    tallies: list[defaultdict[object, int]] = [defaultdict(int) for _ in FACETS]
    for *cell, alerts in sql.execute(query, values):
        failing = [i for i, value in enumerate(cell) if value not in admitted[i]]
        if len(failing) < 2:
            for i in failing or range(len(cell)):
                tallies[i][cell[i]] += alerts
    return {
        facet: {choice: sum(tally[v] for v in stored) for choice, stored in choices.items()}
        for (facet, choices), tally in zip(FACETS.items(), tallies, strict=True)
    }


def load_items(sql: Connection, seqs: Sequence[int], members: int) -> list[AlertItem]:
    """Newest first, each with up to that many members, or with all of them for -1."""
    listed = defaultdict(list)
    for seq, *facts in sql.execute(
        "SELECT alerts.seq, account, name, affiliation, passive FROM alerts"
        " CROSS JOIN alert_members AS member LEFT JOIN accounts USING (account)"
        f" WHERE alerts.seq IN ({marks(seqs)}) AND member.seq = alerts.seq AND account IN"
        " (SELECT account FROM alert_members WHERE seq = alerts.seq ORDER BY account LIMIT ?)"
        " ORDER BY account",
        (*seqs, members),
    ):
        listed[seq].append(named(*facts))
    cursor = sql.execute(
        'SELECT seq, alerts.id, type, alerts.time, alerts.subject AS "group", cases.id AS "case",'
        " log10_p, member_count, queue.held, state, queue.severity, queue.detector, suppressed,"
        " summary, pattern, alerts.priority, reviewer, at AS reviewed_at, reason, outcome,"
        " json_extract(event, '$.data.joined', '$.data.left', '$.data.priority_reason',"
        " '$.data.evidence.existing_because') AS details"
        " FROM queue JOIN alerts USING (seq) JOIN alert_bodies USING (seq)"
        " JOIN cases ON number = case_number LEFT JOIN review_log ON review_log.id = review"
        f" WHERE seq IN ({marks(seqs)}) ORDER BY seq DESC",
        seqs,
    )
    names = [column[0] for column in cursor.description]
    return [_item(dict(zip(names, row, strict=True)), listed[row[0]]) for row in cursor]


def alerts_naming(sql: Connection, account: str, limit: int, before: int) -> Page[AlertItem]:
    """Those in which the account is a member, or leaves."""
    naming = (
        "SELECT seq AS id FROM alert_members WHERE account = ?"
        " UNION ALL SELECT seq FROM alert_leavers WHERE account = ?"
    )
    keys = page_of_keys(sql, naming, [account, account], limit, before)
    return Page(load_items(sql, keys.items, members=0), keys.next, keys.previous)


def _item(fields: dict[str, Any], members: list[NamedAccount]) -> AlertItem:
    joined, left, priority_reason, existing_because = msgspec.json.decode(fields.pop("details"))
    # Format 1 kept no reason for an `existing` alert.
    held_because = fields["suppressed"] or existing_because or _OLD_EXISTING
    fields["time"], fields["held"] = to_datetime(fields["time"]), bool(fields["held"])
    fields["reviewed_at"] = fields["reviewed_at"] and to_datetime(fields["reviewed_at"])
    return AlertItem(
        **fields,
        held_because=held_because if fields["held"] else None,
        priority_reason=priority_reason,
        joined=joined or [],
        left=left or [],
        members=members,
    )


def _scope(selection: Selection) -> tuple[str, list[object]]:
    """The condition on the listings that narrows them to a group, an account or both."""
    if selection.group and selection.account:
        member = "SELECT 1 FROM alert_members WHERE seq = listings.seq AND account = ?"
        return f"scope = ? AND EXISTS ({member})", [f"group {selection.group}", selection.account]
    if selection.group:
        return "scope = ?", [f"group {selection.group}"]
    return "scope = ?", [selection.account and f"account {selection.account}"]
