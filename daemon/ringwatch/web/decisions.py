"""Recording what an analyst decides, whether it comes from a form or from the API."""

from sqlite3 import Connection

from fastapi import HTTPException, Request

from ringwatch.store import review as log
from ringwatch.store.queries.cases import locate_case
from ringwatch.store.queries.groups import newest_alert
from ringwatch.store.queries.known_sets import KnownSet, known_set, known_sets_with
from ringwatch.store.queries.reviews import LogEntry, entries_after, log_entry
from ringwatch.web.context import context_of
from ringwatch.web.inputs import CaseReview, Decision, NewKnownSet, Review, Signed
from ringwatch.web.queries import NO_ONE, start_of
from ringwatch.web.typed_ids import check_ids
from ringwatch.web.users import User, user_of


class Overtaken(Exception):
    """Someone wrote in the case's log after the caller last saw it."""

    def __init__(self, entries: list[LogEntry]) -> None:
        newest = entries[0]
        super().__init__(
            f"Case {newest.case} has a newer entry in its log, by {newest.reviewer}. "
            "Read it, and save again if your decision stands."
        )
        self.entries = entries


def review_group(request: Request, review: Review) -> LogEntry:
    user = user_of(request)
    signature = user.sign(review.reviewer, review.reason)
    with context_of(request).database.write() as sql:
        reach = log.reach_of_alert(sql, review.alert or newest_alert(sql, review.group or ""))
        if repeated := _check_seen(sql, [reach.case], review, None, signature):
            return repeated[0]
        return log_entry(sql, _set_state(sql, user, reach, review, signature))


def review_cases(request: Request, review: CaseReview) -> list[LogEntry]:
    """All of the cases, or none."""
    context, user = context_of(request), user_of(request)
    signature = user.sign(review.reviewer, review.reason)
    owner = "" if review.owner == NO_ONE else review.owner or None
    if owner and context.sign_in.by_name and owner not in context.sign_in.users():
        raise HTTPException(422, f"owner: there is no user {owner}")
    cases, entries = list(dict.fromkeys(review.cases)), []
    with context.database.write() as sql:
        if repeated := _check_seen(sql, cases, review, owner, signature):
            return repeated
        for case in cases:
            locate_case(sql, case)
            if owner is not None:
                reason = "" if review.state else review.reason
                entries.append(log.assign(sql, case, owner, signature._replace(reason=reason)))
            if review.state:
                reach = log.Reach(case, review.through)
                entries.append(_set_state(sql, user, reach, review, signature))
            elif owner is None:
                entries.append(log.add_note(sql, case, signature))
        return [log_entry(sql, key) for key in entries]


def add_known_set(request: Request, new: NewKnownSet) -> KnownSet:
    context, user = context_of(request), user_of(request)
    signature, accounts = user.sign(new.reviewer, new.reason), set(new.accounts)
    user.need_supervisor("add a known set")
    with context.read() as sql:  # it may read every id, so it must not hold up writers
        check_ids(sql, new.accounts, allow_unknown=new.allow_unknown)
    if len(accounts) < 2:
        raise HTTPException(422, "accounts: name at least two")
    with context.database.write() as sql:
        for known in known_sets_with(sql, new.accounts[:1]):
            same = {who.account for who in known.accounts} == accounts
            if same and (known.expires.date(), known.reason) == (new.expires, new.reason):
                return known  # a double click, or a retry
        key = log.add_known_set(sql, accounts, start_of(new.expires), new.group, signature)
        return known_set(sql, key)


def end_known_set(request: Request, key: int, signed: Signed) -> KnownSet:
    signature = user_of(request).sign(signed.reviewer, signed.reason)
    with context_of(request).database.write() as sql:
        log.end_known_set(sql, key, signature)
        return known_set(sql, key)


def _set_state(
    sql: Connection, user: User, reach: log.Reach, decision: Decision, signature: log.Signature
) -> int:
    assert decision.state
    if not (covered := log.covered(sql, reach)):
        raise HTTPException(422, f"through: case {reach.case} has no alert that early")
    # Otherwise an analyst could lower the state first, and close the case afterwards.
    if decision.state != "escalated" and log.is_escalated(sql, reach.case, covered):
        user.need_supervisor(f"close or take back an escalated case, such as {reach.case}")
    return log.set_state(sql, reach, decision.state, signature, decision.outcome)


def _check_seen(
    sql: Connection,
    cases: list[str],
    decision: Decision,
    owner: str | None,
    signature: log.Signature,
) -> list[LogEntry]:
    """Stop a decision that was made on an old page. If it is already saved, give its entries."""
    if decision.seen is None:
        return []
    action = decision.state or ("note" if owner is None else "assigned")
    ours = action, signature.reviewer, signature.reason, decision.outcome
    newer = [entry for case in cases for entry in entries_after(sql, case, decision.seen)]
    repeated = [
        entry
        for entry in newer
        if (entry.action, entry.reviewer, entry.reason, entry.outcome) == ours
    ]
    assigned = {
        entry.case for entry in newer if entry.action == "assigned" and entry.owner == owner
    }
    if {entry.case for entry in repeated} == set(cases) and (owner is None or assigned >= {*cases}):
        return repeated
    if newer and action != "note":  # a note undoes nothing
        raise Overtaken(newer)
    return []
