"""Templates, and the addresses that they use."""

from datetime import UTC, datetime, timedelta
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import quote, unquote, urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import ChainableUndefined, Environment, PackageLoader

from ringwatch import __version__
from ringwatch.limits import MAX_ID_LENGTH
from ringwatch.store.queries.alerts import SOURCES, STATES
from ringwatch.store.queries.queue import ORDERS
from ringwatch.store.queries.reviews import ACTIONS
from ringwatch.store.review import OUTCOMES
from ringwatch.web import formats, inputs, queries
from ringwatch.web.context import context_of
from ringwatch.web.users import user_of

REVIEWER_COOKIE = "ringwatch_reviewer"


def render(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    context, user = context_of(request), user_of(request)
    page = _environment(context.settings.path_prefix).get_template(template)
    text = page.render(
        values,
        path=request.scope["path"],
        here=here(request),
        query=dict(request.query_params),
        here_with=lambda **changes: context.settings.path_prefix + here(request, **changes),
        now=datetime.now(UTC),
        sign_in=context.sign_in,
        user=user,
        me=user.name or unquote(request.cookies.get(REVIEWER_COOKIE, "")),
    )
    return HTMLResponse(text, status)


def redirect(request: Request, to: str) -> RedirectResponse:
    return RedirectResponse(context_of(request).settings.path_prefix + to, 303)


def address(path: str, key: str | None = None, /, **query: object) -> str:
    """An address inside the console. Blank parts of the query are left out."""
    if key is not None:
        path = f"{path}/{formats.segment(key)}"
    given = {name: value for name, value in query.items() if value}
    return f"{path}?{urlencode(given)}" if given else path


def here(request: Request, **changes: object) -> str:
    return address(quote(request.scope["path"]), **{**request.query_params, **changes})


@cache
def asset(name: str) -> str:
    return (files(__package__) / "static" / name).read_text("utf-8")


@cache
def _environment(prefix: str) -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=ChainableUndefined,  # any part of the evidence may be missing
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(formats.FILTERS)
    environment.globals.update(
        url=lambda *parts, **query: prefix + address(*parts, **query),
        asset=asset,
        zip=zip,
        version=__version__,
        prefix=prefix,
        limits=inputs,
        MAX_ID_LENGTH=MAX_ID_LENGTH,
        NO_ONE=queries.NO_ONE,
        choices={
            "state": STATES,
            "outcome": OUTCOMES,
            "action": ACTIONS,
            "sort": ORDERS,
            "detector": SOURCES,
            "pattern": queries.PATTERNS,
            "type": queries.TYPES,
        },
        day=timedelta(days=1),
    )
    return environment
