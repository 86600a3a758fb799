"""/metrics, /healthz and /readyz, in front of the console, which needs the state to be open."""

import asyncio

from prometheus_client.exposition import choose_encoder
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from ringwatch.service.metrics import Metrics
from ringwatch.service.status import DaemonStatus


class Probes:
    def __init__(self, daemon: DaemonStatus, metrics: Metrics) -> None:
        self._daemon, self._registry = daemon, metrics.registry
        self.console: ASGIApp | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer: ASGIApp
        match scope["path"].removeprefix(self._daemon.settings.http.path_prefix):
            case "/metrics":
                encode, media_type = choose_encoder(Request(scope).headers.get("accept", ""))
                # Not in the console's threads, where it could queue behind slow pages.
                body = await asyncio.to_thread(encode, self._registry)
                answer = Response(body, media_type=media_type)
            case "/healthz":
                answer = PlainTextResponse("ok\n")
            case "/readyz" if self._daemon.ready:
                answer = PlainTextResponse("ready\n")
            case path if self.console and path != "/readyz":
                answer = self.console
            case _:
                answer = PlainTextResponse("starting or stopping\n", 503, {"retry-after": "2"})
        await answer(scope, receive, send)
