"""Errors, as JSON under the API and as pages elsewhere."""

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from pydantic import ValidationError
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from ringwatch.errors import UserError
from ringwatch.store.queries.paging import NotFound
from ringwatch.web.decisions import Overtaken
from ringwatch.web.rendering import here, render

EXPECTED = (
    HTTPException,
    RequestValidationError,
    ValidationError,
    NotFound,
    Overtaken,
    UserError,
    ClientDisconnect,
)


def answer_problem(request: Request, error: Exception) -> Response:
    status, message = describe(error)
    if request.scope["path"].startswith("/api/") and not _in_browser(request):
        return JSONResponse({"error": message}, status, getattr(error, "headers", None))
    if status == 401:
        if "reason" in (form := QueryParams(request.scope.get("unsaved", ""))):
            return render(request, "signed_out.html", status, form=form)
        back = here(request) if request.method == "GET" else "/"
        return render(request, "sign_in.html", status, back=back)
    return render(request, "problem.html", status, message=message, sent=request.method != "GET")


def _in_browser(request: Request) -> bool:
    return request.headers.get("accept", "").startswith("text/html")


def describe(error: Exception) -> tuple[int, str]:
    match error:
        case HTTPException():
            return error.status_code, error.detail
        case Overtaken():
            return 409, str(error)
        case RequestValidationError() | ValidationError():
            lines = []
            for problem in error.errors()[:5]:
                where = [str(p) for p in problem["loc"] if p not in ("query", "body", "path")]
                cause = problem["msg"].removeprefix("Value error, ")
                lines.append(f"{'.'.join(where)}: {cause}" if where else cause)
            return 422, "; ".join(lines)
    return 404 if isinstance(error, NotFound) else 503, str(error)
