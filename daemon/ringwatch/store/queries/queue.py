"""The queue: alerts with their review states, filtered and counted."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from sqlite3 import Connection

from ringwatch.bars import to_datetime
from ringwatch.catalog import FEEDS
from ringwatch.store.queries.paging import NEWEST, Page
from ringwatch.store.queries.reference import NamedAccount, named
from ringwatch.tracking.alerts import SEVERITIES

STATES = ("new", "in_review", "escalated", "closed")
# For each facet, the choices and the stored values that they admit.
FACETS: Mapping[str, Mapping[str, Sequence[object]]] = {
    "held": {"no": (0,), "yes": (1,), "all": (0, 1)},
    "state": {"open": STATES[:3], **{state: (state,) for state in STATES}, "all": STATES},
    "severity": {"all": SEVERITIES, **{severity: (severity,) for severity in SEVERITIES[::-1]}},
    "detector": {"all": (*FEEDS, "health"), **{name: (name,) for name in (*FEEDS, "health")}},
}
_COLUMNS = ", ".join(FACETS)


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
class QueueItem:
    seq: int  # the order in which alerts were stored
    id: str
    type: str
    time: datetime
    group: str
    detector: str
    severity: str
    held: bool
    suppressed: str | None
    summary: str
    log10_p: float | None
    member_count: int
    state: str
    reviewer: str | None
    reviewed_at: datetime | None
    reason: str | None
    members: list[NamedAccount]  # perhaps only the first few


def list_alerts(
    sql: Connection, selection: Selection, limit: int, before: int = NEWEST, members: int = 3
) -> Page[QueueItem]:
    where, values = _scope(selection)
    # Even a facet that admits everything is spelled out, so that SQLite reads the newest few
    # from each part of the listings and never scans for rare alerts.
    for facet in FACETS:
        where += f" AND {facet} IN ({_marks(selection.admitted(facet))})"
        values.extend(selection.admitted(facet))
    rows = sql.execute(
        f"SELECT seq FROM listings WHERE {where} AND seq < ? ORDER BY seq DESC LIMIT ?",
        (*values, before, limit + 1),
    )
    seqs = [seq for (seq,) in rows]
    following = seqs[limit - 1] if len(seqs) > limit else None
    return Page(load_items(sql, seqs[:limit], members), following)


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


def load_items(sql: Connection, seqs: Sequence[int], members: int) -> list[QueueItem]:
    """Newest first, each with up to that many members, or with all of them for -1."""
    listed = defaultdict(list)
    for seq, *facts in sql.execute(
        "SELECT alerts.seq, account, name, affiliation, passive FROM alerts"
        " CROSS JOIN alert_members AS member LEFT JOIN accounts USING (account)"
        f" WHERE alerts.seq IN ({_marks(seqs)}) AND member.seq = alerts.seq AND account IN"
        " (SELECT account FROM alert_members WHERE seq = alerts.seq ORDER BY account LIMIT ?)"
        " ORDER BY account",
        (*seqs, members),
    ):
        listed[seq].append(named(*facts))
    cursor = sql.execute(
        'SELECT seq, alerts.id, type, time, alerts.subject AS "group", log10_p, member_count,'
        " queue.held, state, queue.severity, queue.detector, suppressed, summary,"
        " reviewer, at AS reviewed_at, reason"
        " FROM queue JOIN alerts USING (seq) LEFT JOIN review_log ON review_log.id = review"
        f" WHERE seq IN ({_marks(seqs)}) ORDER BY seq DESC",
        seqs,
    )
    names, items = [column[0] for column in cursor.description], []
    for row in cursor:
        fields = dict(zip(names, row, strict=True))
        fields["time"], fields["held"] = to_datetime(fields["time"]), bool(fields["held"])
        fields["reviewed_at"] = fields["reviewed_at"] and to_datetime(fields["reviewed_at"])
        items.append(QueueItem(**fields, members=listed[fields["seq"]]))
    return items


def _scope(selection: Selection) -> tuple[str, list[object]]:
    """The condition on the listings that narrows them to a group, an account or both."""
    if selection.group and selection.account:
        member = "SELECT 1 FROM alert_members WHERE seq = listings.seq AND account = ?"
        return f"scope = ? AND EXISTS ({member})", [f"group {selection.group}", selection.account]
    if selection.group:
        return "scope = ?", [f"group {selection.group}"]
    return "scope = ?", [selection.account and f"account {selection.account}"]


def _marks(values: Sequence[object]) -> str:
    return ",".join("?" * len(values))
