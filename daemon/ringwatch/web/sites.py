"""Keeping other web sites out, and everyone beyond loopback until there are credentials."""

from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import Request

from ringwatch.settings.http import HttpSettings, is_loopback

HOW_TO_UNLOCK = (
    "Ringwatch listens beyond loopback, so the console and the API need credentials, and none are "
    "set. Set http.users_file, RINGWATCH_HTTP__TOKEN or http.token_file, and restart."
)


class SiteCheck:
    def __init__(self, settings: HttpSettings, *, has_credentials: bool) -> None:
        self._has_credentials = has_credentials
        self._loopback = is_loopback(settings.address[0])
        self._public = urlsplit((settings.public_url or "").lower())

    def check(self, request: Request) -> None:
        """Refuse whatever another web site may have caused, other than following a link."""
        host = request.headers.get("host", "").lower()
        if not self._has_credentials:
            if not self._loopback:
                raise HTTPException(403, HOW_TO_UNLOCK)
            # A site can point its own name at loopback. It cannot get a session for that name.
            name = _without_port(host)
            if not is_loopback(name) and name != self._public.hostname:
                raise HTTPException(
                    403, "Unknown host name. Use 127.0.0.1, or set http.public_url to this address."
                )
        if self._from_elsewhere(request, host) and not _follows_link(request):
            raise HTTPException(403, "Requests from other web sites are refused.")

    def _from_elsewhere(self, request: Request, host: str) -> bool:
        if site := request.headers.get("sec-fetch-site"):
            return site not in ("same-origin", "none")
        # Browsers leave that header out over plain HTTP, except to loopback. Scripts send neither.
        origin = request.headers.get("origin")
        public = f"{self._public.scheme}://{self._public.netloc}"
        return origin not in (None, f"http://{host}", f"https://{host}", public)


def _follows_link(request: Request) -> bool:
    return request.method == "GET" and request.headers.get("sec-fetch-dest") == "document"


def _without_port(host: str) -> str:
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
