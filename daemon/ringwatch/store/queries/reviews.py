"""The review log."""

from dataclasses import dataclass
from datetime import datetime
from sqlite3 import Connection

import msgspec

from ringwatch.bars import to_datetime
from ringwatch.store.queries.alerts import STATES
from ringwatch.store.queries.paging import NEWEST, Page, page_of_keys

ACTIONS = (*STATES, "assigned", "note", "known_set_added", "known_set_ended")
# An entry keeps the id under which it was written, even after that case has merged into another.
_IN_CASE = (
    "case_id IN (SELECT cases.id FROM ({}) AS wanted"
    " JOIN cases ON number = wanted.found OR merged_into = wanted.found)"
)
_OF_CASE = _IN_CASE.format("SELECT coalesce(merged_into, number) AS found FROM cases WHERE id = ?")
_OF_GROUP = _IN_CASE.format(
    "SELECT case_number AS found FROM alerts JOIN queue USING (seq) WHERE subject = ? LIMIT 1"
)


@dataclass(frozen=True)
class LogEntry:
    id: int
    at: datetime
    reviewer: str
    action: str
    reason: str
    group: str | None
    known_set: int | None
    accounts: list[str] | None
    expires: datetime | None
    case: str | None
    outcome: str | None
    owner: str | None  # to whom it was assigned; blank for no one


@dataclass(frozen=True)
class LogFilters:
    case: str = ""
    group: str = ""
    reviewer: str = ""
    action: str = ""
    period: tuple[int, int] | None = None


def list_log(
    sql: Connection, filters: LogFilters, limit: int, before: int = NEWEST
) -> Page[LogEntry]:
    conditions = {
        _OF_CASE: filters.case and [filters.case],
        # What is said of a whole case is said of each of its groups.
        f"{_OF_GROUP} AND coalesce(subject = ?, 1)": filters.group and [filters.group] * 2,
        "reviewer = ?": filters.reviewer and [filters.reviewer],
        "action = ?": filters.action and [filters.action],
        "at >= ? AND at < ?": filters.period,
    }
    where = " AND ".join(condition for condition, given in conditions.items() if given) or "1"
    values = [value for given in conditions.values() for value in given or ()]
    keys = page_of_keys(sql, f"SELECT id FROM review_log WHERE {where}", values, limit, before)
    return Page([log_entry(sql, key) for key in keys.items], keys.next, keys.previous)


def log_entry(sql: Connection, key: int) -> LogEntry:
    row = sql.execute("SELECT * FROM review_log WHERE id = ?", (key,)).fetchone()
    key, at, reviewer, action, reason, group, known, accounts, expires, case, outcome, owner = row
    return LogEntry(
        *(key, to_datetime(at), reviewer, action, reason, group, known),
        *(accounts and msgspec.json.decode(accounts), expires and to_datetime(expires)),
        *(case, outcome, owner),
    )


def entries_after(sql: Connection, case: str, seen: int) -> list[LogEntry]:
    query = f"SELECT id FROM review_log WHERE {_OF_CASE} AND id > ? ORDER BY id DESC"
    return [log_entry(sql, key) for (key,) in sql.execute(query, (case, seen))]


def was_escalated(sql: Connection, case: str) -> bool:
    """Whether that was its last state, other than closed."""
    query = (
        f"SELECT action FROM review_log WHERE {_OF_CASE}"
        " AND +action IN ('new', 'in_review', 'escalated') ORDER BY id DESC LIMIT 1"
    )
    return bool(sql.execute(query, (case,)).fetchone() == ("escalated",))


def last_review(sql: Connection, group: str) -> LogEntry | None:
    query = (
        "WITH own AS (SELECT seq FROM alerts WHERE subject = ?)"
        " SELECT max(review) FROM queue WHERE review NOT NULL AND +seq IN own AND case_number ="
        " (SELECT case_number FROM queue WHERE seq = (SELECT seq FROM own LIMIT 1))"
    )
    (key,) = sql.execute(query, (group,)).fetchone()
    return log_entry(sql, key) if key else None


def list_reviewers(sql: Connection) -> list[str]:
    # Steps from name to name in the index, where DISTINCT would read every entry.
    rows = sql.execute(
        "WITH RECURSIVE names (name) AS (SELECT min(reviewer) FROM review_log UNION ALL"
        " SELECT (SELECT min(reviewer) FROM review_log WHERE reviewer > name) FROM names"
        " WHERE name NOT NULL) SELECT name FROM names WHERE name NOT NULL"
    )
    return [name for (name,) in rows]


@dataclass(frozen=True)
class Seen:
    """How far the log and the alerts went when something was read."""

    entry: int
    alert: int


def latest(sql: Connection) -> Seen:
    query = "SELECT (SELECT max(id) FROM review_log), (SELECT max(seq) FROM alerts)"
    entry, alert = sql.execute(query).fetchone()
    return Seen(entry or 0, alert or 0)
