"""The JSON API. Each docstring is its route's description in the OpenAPI document."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request

from ringwatch.store.queries import alerts, cases, groups, known_sets, reference, reviews
from ringwatch.store.queries.known_sets import KnownSet
from ringwatch.store.queries.paging import Page
from ringwatch.store.queries.reviews import LogEntry
from ringwatch.web import case_list, decisions
from ringwatch.web.context import Context
from ringwatch.web.inputs import CaseReview, NewKnownSet, Review, Signed
from ringwatch.web.queries import AlertQuery, CaseQuery, Id, Key, LogQuery, Paging

API = "/api/v1"


@dataclass(frozen=True)
class Problem:
    error: str


@dataclass(frozen=True)
class AlertPage(Page[alerts.AlertItem]):
    total: int


@dataclass(frozen=True)
class GroupDetail(groups.GroupRecord):
    members: list[reference.NamedAccount]
    known_sets: list[KnownSet]


@dataclass(frozen=True)
class CaseDetail(cases.Case):
    groups: list[groups.GroupRecord]
    alerts: list[alerts.AlertItem]
    known_sets: list[KnownSet]
    seen: int
    through: int


router = APIRouter(prefix=API, responses={"4XX": {"model": Problem}})


@router.get("/cases")
def list_cases(context: Context, query: Annotated[CaseQuery, Query()]) -> case_list.CasePage:
    """The queue: by default the open cases, the highest priority first."""
    with context.read() as sql:
        return case_list.list_cases(sql, query)


@router.get("/case")
def get_case(context: Context, id: Id) -> CaseDetail:
    """A case with its groups, its alerts and its members' known sets."""
    with context.read() as sql:
        number, case, now = (
            cases.locate_case(sql, id),
            cases.load_case(sql, id),
            reviews.latest(sql),
        )
        return CaseDetail(
            **vars(case),
            groups=[groups.load_group(sql, group) for group in cases.groups_of_case(sql, number)],
            alerts=alerts.load_items(sql, cases.alerts_of_case(sql, number, 1000), members=3),
            known_sets=known_sets.known_sets_with(sql, (m.account for m in case.lead.members)),
            seen=now.entry,
            through=now.alert,
        )


@router.post("/case-reviews", status_code=201)
def review_cases(request: Request, review: CaseReview) -> list[LogEntry]:
    """Set the state or the owner of one or more cases, or add a note to them."""
    return decisions.review_cases(request, review)


@router.get("/alerts")
def list_alerts(context: Context, query: Annotated[AlertQuery, Query()]) -> AlertPage:
    """Alerts, most recently stored first. Each item lists its first three members."""
    with context.read() as sql:
        page = alerts.list_alerts(sql, query.selection, query.limit, query.before)
        total = alerts.count_alerts(sql, query.selection)["held"][query.held]
    return AlertPage(**vars(page), total=total)


@router.get("/alerts/{alert:path}")
def get_alert(context: Context, alert: str) -> groups.StoredAlert:
    """An alert as it was sent, with all of its members and the data behind its charts."""
    with context.read() as sql:
        return groups.load_alert(sql, alert)


@router.get("/groups/{group:path}")
def get_group(context: Context, group: str) -> GroupDetail:
    """A group's latest members, its review and its lineage."""
    with context.read() as sql:
        record = groups.load_group(sql, group)
        members = groups.load_alert(sql, record.newest_alert).members
        known = known_sets.known_sets_with(sql, (member.account for member in members))
    return GroupDetail(**vars(record), members=members, known_sets=known)


@router.get("/account")
def explain_account(context: Context, id: Id) -> dict[str, Any]:
    """An account's groups and nearest accounts, or why it is being left out."""
    return context.engine.explain(id)


@router.get("/compare")
def compare_accounts(context: Context, account: Annotated[list[Id], Query()]) -> dict[str, Any]:
    """Test accounts that were named in advance against their market, under each detector."""
    return context.compare(account)


@router.get("/accounts")
def search_accounts(
    context: Context,
    q: Id,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> list[reference.NamedAccount]:
    """Entries of the accounts file whose id, name or affiliation holds the text."""
    with context.read() as sql:
        return reference.search_accounts(sql, q, limit, offset)


@router.get("/reviews")
def list_reviews(context: Context, query: Annotated[LogQuery, Query()]) -> Page[LogEntry]:
    """The review log, newest first."""
    with context.read() as sql:
        return reviews.list_log(sql, query.filters, query.limit, query.before)


@router.post("/reviews", status_code=201)
def add_review(request: Request, review: Review) -> LogEntry:
    """Set the review state of one group's alerts."""
    return decisions.review_group(request, review)


@router.get("/known-sets")
def list_known_sets(context: Context, query: Annotated[Paging, Query()]) -> Page[KnownSet]:
    """Sets of accounts that are known to be related, newest first."""
    with context.read() as sql:
        return known_sets.list_known_sets(sql, query.limit, query.before)


@router.post("/known-sets", status_code=201)
def add_known_set(request: Request, new: NewKnownSet) -> KnownSet:
    """Hold back later alerts whose members are all in this set."""
    return decisions.add_known_set(request, new)


@router.post("/known-sets/{key}/end")
def end_known_set(request: Request, key: Key, signed: Signed) -> KnownSet:
    """Stop holding back alerts for this set."""
    return decisions.end_known_set(request, key, signed)
