"""The pages in which analysts work: the queue, a case, the log and the known sets."""

from sqlite3 import Connection
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from fastapi.responses import Response

from ringwatch.store.queries import groups, known_sets, reference, reviews
from ringwatch.store.queries.queue import Filters, Queue, list_owners
from ringwatch.web.case_list import list_cases
from ringwatch.web.case_view import current_alert, view_case
from ringwatch.web.context import Context, RequestContext
from ringwatch.web.queries import CaseQuery, LogQuery, Paging
from ringwatch.web.rendering import render
from ringwatch.web.typed_ids import match_ids

router = APIRouter(include_in_schema=False)


@router.get("/")
def queue_page(
    request: Request, context: Context, query: Annotated[CaseQuery, Query()]
) -> Response:
    with context.read() as sql:
        query = _as_stored(sql, query)
        queue = Queue(sql, query.filters)
        values: dict[str, Any] = {
            "page": list_cases(sql, query, queue),
            "people": _people(context, sql),
            "health": Queue(sql, Filters(state="new", detector="health")).count(),
            "news": {
                name: Queue(sql, CaseQuery(news=name).filters) for name in ("cases", "alerts")
            },
        }
    chosen = query.model_dump(exclude_defaults=True, exclude={"page"})
    return render(request, "queue.html", asked=query, chosen=chosen, count=queue.count, **values)


@router.get("/cases/{case:path}")
def case_page(request: Request, context: Context, case: str, whole: bool = False) -> Response:
    with context.read() as sql:
        view = view_case(sql, current_alert(sql, case), whole=whole, covers="case")
        return render(request, "case.html", view=view, people=_people(context, sql))


@router.get("/groups/{group:path}")
def group_page(request: Request, context: Context, group: str, whole: bool = False) -> Response:
    with context.read() as sql:
        alert = groups.newest_alert(sql, group, with_evidence=True)
        view = view_case(sql, alert, whole=whole, covers="group")
        return render(request, "case.html", view=view, people=_people(context, sql))


@router.get("/alerts/{alert:path}")
def alert_page(request: Request, context: Context, alert: str, whole: bool = False) -> Response:
    with context.read() as sql:
        view = view_case(sql, alert, whole=whole)
        return render(request, "case.html", view=view, people=_people(context, sql))


@router.get("/reviews")
def log_page(request: Request, context: Context, query: Annotated[LogQuery, Query()]) -> Response:
    with context.read() as sql:
        page = reviews.list_log(sql, query.filters, query.limit, query.before)
        people = reviews.list_reviewers(sql)
    chosen = query.model_dump(exclude_defaults=True, exclude={"before", "limit"})
    return render(request, "log.html", page=page, people=people, asked=query, chosen=chosen)


@router.get("/known-sets")
def known_page(request: Request, context: Context, query: Annotated[Paging, Query()]) -> Response:
    with context.read() as sql:
        page = known_sets.list_known_sets(sql, query.limit, query.before)
    return render(request, "known.html", page=page)


def _people(context: RequestContext, sql: Connection) -> list[str]:
    others = context.sign_in.users() or reviews.list_reviewers(sql)
    return sorted({*list_owners(sql), *others})


def _as_stored(sql: Connection, query: CaseQuery) -> CaseQuery:
    """A typed filter may be a name, or part of one, if only one thing can be meant."""
    stored = {"account": match_ids(sql, [query.account])[0]} if query.account else {}
    if (text := query.affiliation.strip()) and not reference.is_affiliation(sql, query.affiliation):
        names = [name for name, _ in reference.search_affiliations(sql, text, 2)]
        stored["affiliation"] = names[0] if len(names) == 1 else text
    if (text := query.instrument.strip()) and not reference.is_instrument(sql, query.instrument):
        found = reference.search_instruments(sql, text, 2)
        only = len(found) == 1 or (found and found[0].name == text)
        stored["instrument"] = found[0].instrument if only else text
    return query.model_copy(update=stored)
