"""The review log."""

from dataclasses import dataclass
from datetime import datetime
from sqlite3 import Connection

import msgspec

from ringwatch.bars import to_datetime
from ringwatch.store.queries.alerts import STATES
from ringwatch.store.queries.paging import NEWEST, Page, page_of_keys

ACTIONS = (*STATES, "assigned", "note", "known_set_added", "known_set_ended")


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
        "case_id = ?": filters.case and [filters.case],
        # What is said of a whole case is said of each of its groups.
        "case_id = (SELECT coalesce(case_id, subject) FROM alerts WHERE subject = ? LIMIT 1)"
        " AND coalesce(subject = ?, 1)": filters.group and [filters.group] * 2,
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
    query = "SELECT id FROM review_log WHERE case_id = ? AND id > ? ORDER BY id DESC"
    return [log_entry(sql, key) for (key,) in sql.execute(query, (case, seen))]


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
