"""What analysts write. Call these inside a transaction; each returns its log entry's id."""

from collections.abc import Iterable
from sqlite3 import Connection
from typing import NamedTuple

import msgspec

from ringwatch.store.queries.cases import locate_case
from ringwatch.store.queries.groups import case_of_group, locate_alert
from ringwatch.store.queries.paging import NotFound
from ringwatch.store.queries.reviews import was_escalated

OUTCOMES = ("reported", "explained", "unrelated", "inconclusive", "duplicate")


class Signature(NamedTuple):
    at: int
    reviewer: str
    reason: str


class Reach(NamedTuple):
    """The alerts that a review is about. Later ones are still to be seen."""

    case: str
    through: int
    group: str | None = None  # None for all of the case's groups


def reach_of_alert(sql: Connection, alert: str) -> Reach:
    seq, group = locate_alert(sql, alert)
    return Reach(case_of_group(sql, group), seq, group)


def covered(sql: Connection, reach: Reach) -> dict[int, str]:
    """The alerts that a review would change, with their states.

    Closed alerts keep the review that closed them. Only when none is waiting does a review reach
    back, to reopen or amend the last closing.
    """
    # Cases that merged only after `through` were still apart on the reviewer's page.
    apart = (
        "SELECT seq FROM cases AS own, cases AS other JOIN alerts ON case_id = other.id"
        " WHERE own.id = ?4 AND other.id != ?4 AND (other.number = ?1 OR other.merged_into = ?1)"
        " AND max(own.merged_at, other.merged_at) > ?2"
    )
    rows = sql.execute(
        "SELECT seq, state, review, held FROM queue WHERE case_number = ?1 AND seq <= ?2 AND iif("
        f"?3 IS NULL, seq NOT IN ({apart}), seq IN (SELECT seq FROM alerts WHERE subject = ?3))",
        (locate_case(sql, reach.case), reach.through, reach.group, reach.case),
    ).fetchall()
    any_sent = not all(held for *_, held in rows)
    still_open = any(
        state != "closed" and (review or not (held and any_sent)) for _, state, review, held in rows
    )
    last = None if still_open else max((review or 0 for _, _, review, _ in rows), default=0)
    return {seq: state for seq, state, review, _ in rows if state != "closed" or review == last}


def is_escalated(sql: Connection, case: str, covered: dict[int, str]) -> bool:
    """Whether a review would change an escalation, or the closing of one."""
    states = covered.values()
    return "escalated" in states or ("closed" in states and was_escalated(sql, case))


def set_state(
    sql: Connection, reach: Reach, state: str, signature: Signature, outcome: str | None = None
) -> int:
    entry = _append(sql, signature, state, case_id=reach.case, subject=reach.group, outcome=outcome)
    changes = [(state, entry, seq) for seq in covered(sql, reach)]
    sql.executemany("UPDATE queue SET state = ?, review = ? WHERE seq = ?", changes)
    sql.execute("INSERT INTO refresh_case VALUES (?)", (locate_case(sql, reach.case),))
    return entry


def review_through(sql: Connection, alert: str, state: str, signature: Signature) -> int:
    """Set the state of an alert and its group's earlier ones."""
    return set_state(sql, reach_of_alert(sql, alert), state, signature)


def assign(sql: Connection, case: str, owner: str, signature: Signature) -> int:
    sql.execute("UPDATE cases SET owner = ? WHERE number = ?", (owner, locate_case(sql, case)))
    return _append(sql, signature, "assigned", case_id=case, owner=owner)


def add_note(sql: Connection, case: str, signature: Signature) -> int:
    return _append(sql, signature, "note", case_id=case)


def add_known_set(
    sql: Connection, accounts: Iterable[str], expires: int, group: str | None, signature: Signature
) -> int:
    members = sorted(set(accounts))
    listed = msgspec.json.encode(members).decode()
    (key,) = sql.execute("SELECT coalesce(max(id), 0) + 1 FROM review_log").fetchone()
    about = {"subject": group, "case_id": case_of_group(sql, group) if group else None}
    _append(
        sql, signature, "known_set_added", **about, known_set=key, accounts=listed, expires=expires
    )
    sql.execute(
        "INSERT INTO known_sets VALUES (?, ?, ?, ?)", (key, listed, signature.reason, expires)
    )
    sql.executemany("INSERT INTO known_members VALUES (?, ?)", ((m, key) for m in members))
    return int(key)


def end_known_set(sql: Connection, key: int, signature: Signature) -> int:
    # An earlier expiry would not do: it is compared with event time, which may be months behind.
    if not sql.execute("DELETE FROM known_sets WHERE id = ?", (key,)).rowcount:
        raise NotFound(f"There is no known set {key}, or it has already been ended.")
    group, case, listed = sql.execute(
        "SELECT subject, case_id, accounts FROM review_log WHERE id = ?", (key,)
    ).fetchone()
    about = {"subject": group, "case_id": case}
    return _append(sql, signature, "known_set_ended", **about, known_set=key, accounts=listed)


def _append(sql: Connection, signature: Signature, action: str, **columns: object) -> int:
    columns |= {"action": action, **signature._asdict()}
    cursor = sql.execute(
        f"INSERT INTO review_log ({', '.join(columns)}) VALUES (:{', :'.join(columns)})", columns
    )
    assert cursor.lastrowid
    return cursor.lastrowid
