"""The pages that answer a question: search, an account, a company, an instrument, and compare.

Ids are in the query, because browsers rewrite a path that holds "." or "..".
"""

from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.responses import Response

from ringwatch.store.queries import alerts, cases, groups, known_sets, reference
from ringwatch.store.queries.paging import NEWEST, NotFound
from ringwatch.web.case_list import list_cases
from ringwatch.web.context import Context
from ringwatch.web.evidence_view import view_evidence
from ringwatch.web.instrument_accounts import interests_in
from ringwatch.web.queries import CaseQuery, Id, Key, PageNumber
from ringwatch.web.rendering import address, redirect, render
from ringwatch.web.typed_ids import match_ids, split_ids

_ACCOUNTS_A_PAGE = 100
_MOST_MATCHES = 20
_MOST_CASES = 5
router = APIRouter(include_in_schema=False)


@router.get("/search")
def search_page(request: Request, context: Context, q: Id, page: PageNumber = 1) -> Response:
    text = q.strip() or q
    with context.read() as sql:
        for path, find in (
            ("/cases", cases.locate_case),
            ("/alerts", groups.locate_alert),
            ("/groups", groups.newest_alert),
        ):
            with suppress(NotFound):
                find(sql, text)
                return redirect(request, address(path, text))
        exact = [q] if reference.is_account(sql, q) else reference.accounts_like(sql, [q])[q]
        # A fund and a stock may have the same code.
        if len(exact) == 1 and not reference.is_instrument(sql, exact[0]):
            return redirect(request, address("/account", id=exact[0]))
        instruments = reference.search_instruments(sql, text, _MOST_MATCHES)
        companies = reference.search_affiliations(sql, text, _MOST_MATCHES)
        found = reference.named_accounts(sql, exact) or reference.search_ids(
            sql, text, _ACCOUNTS_A_PAGE + 1, (page - 1) * _ACCOUNTS_A_PAGE
        )
    values: dict[str, Any] = {"companies": companies, "instruments": instruments, "number": page}
    values |= {"accounts": found[:_ACCOUNTS_A_PAGE], "more": len(found) > _ACCOUNTS_A_PAGE}
    return render(request, "search.html", text=text, most=_MOST_MATCHES, **values)


@router.get("/account")
def account_page(request: Request, context: Context, id: Id, before: Key = NEWEST) -> Response:
    with context.read() as sql:
        (account,) = match_ids(sql, [id])
        if account != id:
            return redirect(request, address("/account", id=account))
        listed = reference.is_account(sql, id)
        values: dict[str, Any] = {
            "cases": list_cases(sql, _all_cases(account=id)),
            "page": alerts.alerts_naming(sql, id, 20, before),
            "known": known_sets.known_sets_with(sql, [id]),
        }
    standing = context.engine.explain(id)
    if not listed and all(part["status"] == "unknown" for part in standing["detectors"].values()):
        raise NotFound(f"There is no account {id} in the data, the alerts or the accounts file.")
    return render(request, "account.html", standing=standing, **values)


@router.get("/company")
def company_page(request: Request, context: Context, name: str, page: PageNumber = 1) -> Response:
    with context.read() as sql:
        skipped = (page - 1) * _ACCOUNTS_A_PAGE
        accounts, total = reference.accounts_of(sql, name, _ACCOUNTS_A_PAGE, skipped)
        values: dict[str, Any] = {
            "cases": list_cases(sql, _all_cases(affiliation=name)),
            "open_cases": cases.count_open(sql, [who.account for who in accounts]),
        }
    if not (name and (total or values["cases"].items)):
        raise NotFound(f"No account has the affiliation {name}.")
    values |= {"accounts": accounts, "total": total, "more": skipped + len(accounts) < total}
    return render(request, "company.html", name=name, number=page, **values)


@router.get("/instrument")
def instrument_page(request: Request, context: Context, id: Id, page: PageNumber = 1) -> Response:
    views, skipped = context.engine.market.views.values(), (page - 1) * _ACCOUNTS_A_PAGE
    interests = interests_in(id, (view.snapshot(view.newest) for view in views))
    shown = list(interests)[skipped : skipped + _ACCOUNTS_A_PAGE]
    with context.read() as sql:
        if not (interests or reference.is_instrument(sql, id)):
            raise NotFound(f"There is no instrument {id} in the data or the instruments file.")
        values: dict[str, Any] = {
            "instrument": reference.named_instrument(sql, id),
            "cases": list_cases(sql, _all_cases(instrument=id)),
            "accounts": reference.named_accounts(sql, shown),
            "open_cases": cases.count_open(sql, shown),
        }
    more = skipped + len(shown) < len(interests)
    return render(request, "instrument.html", interests=interests, number=page, more=more, **values)


@router.get("/compare")
def compare_page(
    request: Request, context: Context, accounts: Annotated[str, Query(max_length=20_000)] = ""
) -> Response:
    with context.read() as sql:
        ids = match_ids(sql, split_ids(sql, accounts))
    if not ids:
        return render(request, "compare.html", typed=accounts)
    try:
        answer = context.compare(ids)
    except HTTPException as refusal:
        return render(request, "compare.html", 422, typed=accounts, wrong=refusal.detail)
    with context.read() as sql:
        members = reference.named_accounts(sql, ids)
        views = {
            detector: view_evidence(sql, detector, part, {}, members)
            for detector, part in answer["detectors"].items()
        }
    values: dict[str, Any] = {"members": members, "views": views}
    return render(request, "compare.html", typed=accounts, answer=answer, **values)


def _all_cases(**scope: Any) -> CaseQuery:
    return CaseQuery(state="all", held="all", limit=_MOST_CASES, **scope)
