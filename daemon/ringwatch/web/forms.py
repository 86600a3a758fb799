"""The forms that analysts send. One that cannot be saved comes back with what was typed."""

import re
from collections.abc import Callable
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Depends, Request
from fastapi.responses import Response
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException

from ringwatch.store.queries.groups import load_alert
from ringwatch.web import decisions
from ringwatch.web.context import Context, context_of
from ringwatch.web.inputs import CaseReview, NewKnownSet, Signed
from ringwatch.web.problems import EXPECTED, describe
from ringwatch.web.queries import Key
from ringwatch.web.rendering import REVIEWER_COOKIE, redirect, render
from ringwatch.web.sign_in import SESSION_COOKIE, SESSION_SECONDS
from ringwatch.web.typed_ids import split_ids
from ringwatch.web.users import user_of

_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")
_YEAR_SECONDS = 365 * 86_400
router = APIRouter(include_in_schema=False)


async def _read_form(request: Request) -> QueryParams:
    return QueryParams(await request.body())  # a form is encoded as a query is


Form = Annotated[QueryParams, Depends(_read_form)]


@router.post("/reviews")
def review(request: Request, form: Form) -> Response:
    fields = _fields(form, "state", "outcome", "owner", "seen", "through")
    fields["cases"] = form.getlist("listed" if "all" in form else "case")
    if fields.get("state") != "closed":
        fields.pop("outcome", None)  # its menu is hidden
    if "take" in form:
        fields["owner"] = user_of(request).name or form.get("reviewer")
    return _save(
        request, form, "review", lambda: decisions.review_cases(request, CaseReview(**fields))
    )


@router.post("/known-sets")
def add_known_set(request: Request, context: Context, form: Form) -> Response:
    fields = _fields(form, "expires") | {"allow_unknown": "allow_unknown" in form}
    with context.read() as sql:
        if "alert" in form:
            alert = load_alert(sql, form["alert"])
            # Members are ticked by position, because browsers rewrite line breaks that they send.
            ticked = set(form.getlist("member"))
            members = [m for i, m in enumerate(alert.members) if ticked & {str(i), "all"}]
            fields |= {"group": alert.group, "accounts": [member.account for member in members]}
        else:
            fields["accounts"] = split_ids(sql, form.get("accounts", ""))
    return _save(
        request, form, "known_set", lambda: decisions.add_known_set(request, NewKnownSet(**fields))
    )


@router.post("/known-sets/{key}/end")
def end_known_set(request: Request, key: Key, form: Form) -> Response:
    fields = _fields(form)
    return _save(
        request, form, "ending", lambda: decisions.end_known_set(request, key, Signed(**fields))
    )


@router.get("/sign-in")
def sign_in_page(request: Request, context: Context) -> Response:
    if not context.sign_in.needed:
        return redirect(request, "/")
    return render(request, "sign_in.html", back="/")


@router.post("/sign-in")
def sign_in(request: Request, context: Context, form: Form) -> Response:
    name, secret = form.get("name", "").strip(), form.get("password", form.get("token", ""))
    try:
        session = context.sign_in.start_session(name, secret)
    except HTTPException as refusal:
        typed = {"back": form.get("back", "/"), "name": name, "wrong": refusal.detail}
        return render(request, "sign_in.html", refusal.status_code, **typed)
    response = redirect(request, _back(form))
    _set_cookie(request, response, SESSION_COOKIE, session, SESSION_SECONDS)
    return response


@router.post("/sign-out")
def sign_out(request: Request, context: Context) -> Response:
    context.sign_in.end_session(request.cookies.get(SESSION_COOKIE, ""))
    response = redirect(request, "/sign-in")
    _set_cookie(request, response, SESSION_COOKIE, "", 0)
    return response


def _fields(form: QueryParams, *names: str) -> dict[str, Any]:
    given = {name: form[name] for name in ("reviewer", *names) if form.get(name)}
    return given | {"reason": form.get("reason", "").replace("\r\n", "\n")}


def _save(request: Request, form: QueryParams, kind: str, write: Callable[[], object]) -> Response:
    """Return to the page that held the form, and remember the name for next time."""
    try:
        write()
    except EXPECTED as error:
        status, message = describe(error)
        newer = error.entries if isinstance(error, decisions.Overtaken) else []
        seen = max((entry.id for entry in newer), default=form.get("seen"))
        typed = {"form": form, "kind": kind, "back": _back(form), "newer": newer, "seen": seen}
        return render(request, "unsaved.html", status, message=message, **typed)
    response = redirect(request, _back(form))
    if name := form.get("reviewer", "").strip():
        _set_cookie(request, response, REVIEWER_COOKIE, quote(name, safe=""), _YEAR_SECONDS)
    return response


def _back(form: QueryParams) -> str:
    back = form.get("back", "")
    return back if _OWN_PATH.fullmatch(back) else "/"


def _set_cookie(request: Request, response: Response, name: str, value: str, age: int) -> None:
    settings = context_of(request).settings
    secure = request.headers.get("origin", "").startswith("https:")
    # Lax, so that a link from a chat opens a page without another sign-in.
    response.set_cookie(
        name, value, age, path=settings.path_prefix or "/", secure=secure, httponly=True
    )
