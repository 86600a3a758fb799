"""Posting over HTTP, with failures that never quote an address or an answer."""

import asyncio
import os
from collections.abc import Mapping

import httpx

from ringwatch import __version__
from ringwatch.errors import UserError
from ringwatch.settings.service import HttpSinkSettings
from ringwatch.sinks.proxies import proxy_for
from ringwatch.sinks.sink import DeliveryFailed
from ringwatch.tls import client_context

_ABOUT_THE_BODY = (400, 403, 409, 413, 422)
_LONGEST_RETRY_AFTER = 3600
_ANSWER_BYTES = 2**16


class Refused(DeliveryFailed):
    """The receiver is up, and may well take a different body."""


class HttpClient:
    """Asynchronous inside, because httpx's own timeouts start again with every byte received."""

    def __init__(self, settings: HttpSinkSettings) -> None:
        try:
            self._trust = client_context(settings.ca_file)
        except OSError as error:
            raise UserError(f"cannot read {settings.ca_file} as PEM: {error}") from None
        self._timeout = settings.timeout.total_seconds()
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._clients: dict[str | None, httpx.AsyncClient] = {}  # by proxy

    def close(self) -> None:
        while self._clients:
            self._runner.run(self._clients.popitem()[1].aclose())
        self._runner.close()

    def post(self, url: str, body: bytes, headers: Mapping[str, str]) -> None:
        try:
            answer = self._runner.run(self._exchange(httpx.URL(url), body, headers))
        except TimeoutError:
            raise DeliveryFailed(f"no complete answer within {self._timeout:g} s") from None
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
            raise DeliveryFailed(type(error).__name__ + _system_cause(error)) from None
        if answer.is_success:
            return
        status = answer.status_code
        cause = f"HTTP {status} {httpx.codes.get_reason_phrase(status)}".strip()
        if status in _ABOUT_THE_BODY:
            raise Refused(cause)
        wait = answer.headers.get("retry-after", "")
        raise DeliveryFailed(
            cause, min(float(wait), _LONGEST_RETRY_AFTER) if wait.isdecimal() else 0
        )

    async def _exchange(
        self, url: httpx.URL, body: bytes, headers: Mapping[str, str]
    ) -> httpx.Response:
        request = self._client(proxy_for(url)).stream("POST", url, content=body, headers=headers)
        async with asyncio.timeout(self._timeout), request as answer:
            async for _ in answer.aiter_raw():  # read to the end, so that the connection is kept
                if answer.num_bytes_downloaded > _ANSWER_BYTES:
                    break
        return answer

    def _client(self, proxy: str | None) -> httpx.AsyncClient:
        if proxy not in self._clients:
            try:
                # It follows no redirect, which would take the alert to a place nobody configured.
                self._clients[proxy] = httpx.AsyncClient(
                    verify=self._trust,
                    proxy=proxy,
                    trust_env=False,
                    timeout=None,
                    headers={"user-agent": f"ringwatch/{__version__}"},
                )
            except (ValueError, httpx.InvalidURL):
                raise DeliveryFailed(
                    "the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY must be an address that "
                    "starts with http://, https://, socks5:// or socks5h://"
                ) from None
        return self._clients[proxy]


def _system_cause(error: BaseException | None) -> str:
    """The system's or OpenSSL's reason. Other messages can quote the request or the answer."""
    while error and not (isinstance(error, OSError) and error.errno):
        several = error.exceptions if isinstance(error, BaseExceptionGroup) else [None]
        error = several[0] or error.__cause__ or error.__context__
    if not isinstance(error, OSError):
        return ""
    # asyncio's wording of a plain system error holds the address.
    plain = type(error).__module__ == "builtins"
    return f": {os.strerror(error.errno or 0) if plain else error}"
