"""A case: the alerts of the groups that concern much the same accounts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from sqlite3 import Connection

import msgspec

from ringwatch.bars import to_datetime
from ringwatch.store.queries.alerts import AlertItem, load_items
from ringwatch.store.queries.paging import NotFound, marks
from ringwatch.store.queries.reference import (
    NamedAccount,
    NamedInstrument,
    named_accounts,
    named_instrument,
)


@dataclass(frozen=True)
class Case:
    id: str
    priority: int
    severity: str  # the gravest of its open alerts
    state: str
    outcome: str | None
    owner: str | None
    held: bool  # all of its alerts are held back
    detectors: list[str]
    patterns: list[str]
    time: datetime  # of its latest alert
    lead: AlertItem  # the alert that gives it its priority, with all of its members
    affiliations: list[str]  # of the lead's members, by how many are not trackers
    instruments: list[NamedInstrument]  # of the lead, the most telling first
    newcomers: list[NamedAccount]  # who joined in the lead, or else in the last open growth
    alert_count: int
    new_alerts: int  # sent, and not yet reviewed
    absorbed: list[str]  # the cases that merged into it


def locate_case(sql: Connection, case: str) -> int:
    """Its number, or that of the case that it merged into."""
    query = "SELECT coalesce(merged_into, number) FROM cases WHERE id = ?"
    if row := sql.execute(query, (case,)).fetchone():
        return int(row[0])
    raise NotFound(f"There is no case {case}.")


def load_case(sql: Connection, case: str) -> Case:
    return load_cases(sql, [locate_case(sql, case)])[0]


def load_cases(sql: Connection, numbers: Sequence[int]) -> list[Case]:
    rows = sql.execute(
        "SELECT number, lead, id, priority, severity, state, owner, held, detectors, patterns, time"
        f" FROM cases JOIN case_kinds USING (kind) WHERE number IN ({marks(numbers)})",
        numbers,
    ).fetchall()
    leads = {item.seq: item for item in load_items(sql, [row[1] for row in rows], members=-1)}
    cases = {}
    for number, seq, key, priority, severity, state, owner, held, *lists, time in rows:
        lead = leads[seq]
        detectors, patterns = (sorted(msgspec.json.decode(written)) for written in lists)
        alerts, new, closing = sql.execute(
            "SELECT count(*), sum(state = 'new' AND NOT held), max(review) FROM queue"
            " WHERE case_number = ?",
            (number,),
        ).fetchone()
        affiliations: Counter[str] = Counter()
        for who in lead.members:
            affiliations[who.affiliation] += not who.passive
        cases[number] = Case(
            id=key,
            priority=priority,
            severity=severity,
            state=state,
            outcome=_outcome(sql, closing) if state == "closed" else None,
            owner=owner or None,
            held=bool(held),
            detectors=detectors,
            patterns=patterns,
            time=to_datetime(time),
            lead=lead,
            affiliations=[name for name, _ in affiliations.most_common() if name],
            instruments=_instruments(sql, seq),
            newcomers=_newcomers(sql, number, lead),
            alert_count=alerts,
            new_alerts=new,
            absorbed=_absorbed(sql, number),
        )
    return [cases[number] for number in numbers]


def alerts_of_case(sql: Connection, number: int, limit: int = -1) -> list[int]:
    query = "SELECT seq FROM queue WHERE case_number = ? ORDER BY seq DESC LIMIT ?"
    return [seq for (seq,) in sql.execute(query, (number, limit))]


def waiting_after(sql: Connection, number: int, seq: int, limit: int) -> list[int]:
    """The gravest of a case's later alerts that were sent and are still open."""
    rows = sql.execute(
        "SELECT seq FROM queue WHERE case_number = ? AND seq > ? AND state != 'closed' AND NOT held"
        " ORDER BY severity = 'critical' DESC, severity = 'warning' DESC, seq DESC LIMIT ?",
        (number, seq, limit),
    )
    return [seq for (seq,) in rows]


def groups_of_case(sql: Connection, number: int) -> list[str]:
    query = "SELECT substr(tag, 7) FROM case_tags WHERE number = ? AND tag GLOB 'group *'"
    return [group for (group,) in sql.execute(query, (number,))]


def count_open(sql: Connection, accounts: Sequence[str]) -> dict[str, int]:
    """How many open cases each account is in, not counting those that are held back."""
    query = (
        "SELECT coalesce(sum(cases), 0) FROM case_counts JOIN case_kinds USING (kind)"
        " WHERE tag = 'account ' || ? AND state != 'closed' AND NOT held"
    )
    return {account: sql.execute(query, (account,)).fetchone()[0] for account in accounts}


def _outcome(sql: Connection, entry: int) -> str | None:
    (outcome,) = sql.execute("SELECT outcome FROM review_log WHERE id = ?", (entry,)).fetchone()
    return str(outcome) if outcome else None


def _instruments(sql: Connection, seq: int) -> list[NamedInstrument]:
    # Alerts of format 1 name their instruments only in the evidence.
    (listed,) = sql.execute(
        "SELECT coalesce(json_extract(event, '$.data.instruments'), ("
        " SELECT json_group_array(json_extract(value, '$.instrument'))"
        " FROM json_each(event, '$.data.evidence.shared_positions') WHERE type = 'object'))"
        " FROM alert_bodies WHERE seq = ?",
        (seq,),
    ).fetchone()
    return [named_instrument(sql, key) for key in msgspec.json.decode(listed)]


def _newcomers(sql: Connection, number: int, lead: AlertItem) -> list[NamedAccount]:
    row = sql.execute(
        "SELECT json_extract(event, '$.data.joined')"
        " FROM queue JOIN alerts USING (seq) JOIN alert_bodies USING (seq)"
        " WHERE case_number = ? AND state != 'closed' AND queue.held = ?"
        " AND type IN ('ringwatch.group.grew', 'ringwatch.group.merged')"
        " ORDER BY seq = ? DESC, seq DESC LIMIT 1",
        (number, lead.held, lead.seq),
    ).fetchone()
    return named_accounts(sql, msgspec.json.decode(row[0] or "[]") if row else ())


def _absorbed(sql: Connection, number: int) -> list[str]:
    return [key for (key,) in sql.execute("SELECT id FROM cases WHERE merged_into = ?", (number,))]
