"""Posting over HTTP, with failures that never quote an address or an answer."""

import ssl
from collections.abc import Mapping

import httpx

from ringwatch import __version__
from ringwatch.errors import UserError
from ringwatch.settings.service import HttpSinkSettings
from ringwatch.sinks.sink import DeliveryFailed

_ABOUT_THE_BODY = (400, 403, 409, 413, 422)
_LONGEST_RETRY_AFTER = 3600
_ANSWER_BYTES = 2**16


class Refused(DeliveryFailed):
    """The receiver is up, and may well take a different body."""


class HttpClient:
    def __init__(self, settings: HttpSinkSettings) -> None:
        try:
            trust = ssl.create_default_context(cafile=settings.ca_file)
        except OSError as error:
            raise UserError(f"cannot read {settings.ca_file} as PEM: {error}") from None
        # Redirects are not followed: they would take the alert to a place that nobody configured.
        self._client = httpx.Client(
            verify=trust,
            timeout=settings.timeout.total_seconds(),
            headers={"user-agent": f"ringwatch/{__version__}"},
        )

    def close(self) -> None:
        self._client.close()

    def post(self, url: str, body: bytes, headers: Mapping[str, str]) -> None:
        try:
            with self._client.stream("POST", url, content=body, headers=headers) as answer:
                for _ in answer.iter_raw():  # read to the end, so that the connection is kept
                    if answer.num_bytes_downloaded > _ANSWER_BYTES:
                        break
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            # Other messages can quote the request or the answer.
            detail = f": {error}" if isinstance(error, httpx.NetworkError) else ""
            raise DeliveryFailed(type(error).__name__ + detail) from None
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
