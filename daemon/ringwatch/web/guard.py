"""What every request passes through: the access checks, a size limit and protective headers."""

from collections.abc import Callable
from contextlib import suppress

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ringwatch.errors import UserError
from ringwatch.settings.http import HttpSettings
from ringwatch.web.sign_in import SignIn
from ringwatch.web.sites import SiteCheck

MAX_BODY_BYTES = 2**20
_BEFORE_SIGN_IN = ("/sign-in", "/static/console.css", "/static/icon.svg")
# The daemon answers these before they get here. `serve` is ready as soon as it listens.
_PROBES = {
    "/healthz": ("ok\n", 200),
    "/readyz": ("ready\n", 200),
    "/metrics": ("`ringwatch serve` has no metrics\n", 404),
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(
        self,
        app: ASGIApp,
        settings: HttpSettings,
        sign_in: SignIn,
        refuse: Callable[[Request, Exception], Response],
    ) -> None:
        self._app, self._sign_in, self._refuse = app, sign_in, refuse
        self._prefix = settings.path_prefix
        self._sites = SiteCheck(settings, has_credentials=sign_in.needed)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A proxy may or may not pass on the prefix of `http.public_url`.
        if f"{scope['path']}/".startswith(f"{self._prefix}/"):
            scope["path"] = scope["path"].removeprefix(self._prefix) or "/"
        request, received = Request(scope), 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            _check_size(received)
            return message

        async def send_protected(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            answer = await self._admit(request)
        except (HTTPException, UserError) as refusal:
            if _is_unsigned_form(request, refusal):
                with suppress(HTTPException, ClientDisconnect):  # then there is nothing to keep
                    scope["unsaved"] = await Request(scope, receive_within_limit).body()
            answer = self._refuse(request, refusal)
        await answer(scope, receive_within_limit, send_protected)

    async def _admit(self, request: Request) -> ASGIApp:
        path = request.scope["path"]
        if path in _PROBES:
            return PlainTextResponse(*_PROBES[path])
        self._sites.check(request)
        if path not in _BEFORE_SIGN_IN:
            request.scope["user"] = await run_in_threadpool(self._sign_in.identify, request)
        _check_size(int(request.headers.get("content-length", 0)))
        return self._app


def _is_unsigned_form(request: Request, refusal: Exception) -> bool:
    is_form = request.headers.get("content-type") == "application/x-www-form-urlencoded"
    return is_form and isinstance(refusal, HTTPException) and refusal.status_code == 401


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise HTTPException(413, f"A request may hold at most {MAX_BODY_BYTES:,} bytes.")
