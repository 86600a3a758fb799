"""Who is asking, and what they may do."""

from dataclasses import dataclass
from datetime import UTC, datetime

from starlette.exceptions import HTTPException
from starlette.requests import Request

from ringwatch.bars import to_millis
from ringwatch.settings.http import HttpSettings
from ringwatch.settings.users import MAX_NAME_LENGTH
from ringwatch.store.review import Signature


@dataclass(frozen=True)
class User:
    name: str | None  # None for one who types a name with each entry; blank if a proxy gave none
    supervisor: bool
    suffix: str = ""  # sets a typed name apart from the names of those who sign in

    def sign(self, typed_name: str, reason: str) -> Signature:
        if self.name == "":
            raise HTTPException(403, "The header that http.user_header names is missing.")
        if not (name := self.name or typed_name.strip()):
            raise HTTPException(422, "reviewer: give your name")
        return Signature(to_millis(datetime.now(UTC)), name + self.suffix, reason)

    def need_supervisor(self, to: str) -> None:
        if not self.supervisor:
            raise HTTPException(403, f"Only a supervisor can {to}.")


def user_of(request: Request) -> User:
    user: User = request.scope.get("user") or User(None, supervisor=False)
    return user


def proxy_user(request: Request, settings: HttpSettings) -> User:
    """The one whom a sign-on proxy vouches for. With no proxy, there are no roles."""
    if not settings.user_header:
        return User(None, supervisor=True)
    name = _header(request, settings.user_header)[:MAX_NAME_LENGTH]
    roles = _header(request, settings.role_header).split(",") if settings.role_header else []
    has_roles = bool(settings.role_header or settings.supervisors)
    listed = name in settings.supervisors or settings.supervisor_role in map(str.strip, roles)
    return User(name, supervisor=listed or not has_roles)


def _header(request: Request, name: str) -> str:
    sent = ",".join(request.headers.getlist(name))
    return sent.encode("latin-1").decode(errors="replace").strip()
