"""Credentials: the shared token, users' own passwords and tokens, and browsers' sessions."""

import hmac
import secrets
import time
from threading import Lock
from urllib.parse import quote, unquote

from starlette.exceptions import HTTPException
from starlette.requests import Request

from ringwatch.settings.http import HttpSettings
from ringwatch.settings.users import StoredUser, hash_token, is_password, read_users
from ringwatch.store import sessions
from ringwatch.store.database import Database
from ringwatch.web.storage import reading
from ringwatch.web.users import User, proxy_user

SESSION_COOKIE = "ringwatch_session"
SESSION_SECONDS = 12 * 3600
MOST_FAILURES = 5
FAILURE_SECONDS = 60


class SignIn:
    def __init__(self, settings: HttpSettings, database: Database) -> None:
        self._settings, self._database, self._token = settings, database, settings.read_token()
        self.by_name = settings.users_file is not None
        self.needed = self.by_name or self._token is not None
        self._failures: list[tuple[float, str]] = []
        self._checking = Lock()

    def users(self) -> dict[str, StoredUser]:
        """Read afresh, so that removing someone or changing a role takes effect at once."""
        return read_users(self._settings.users_file) if self._settings.users_file else {}

    def identify(self, request: Request) -> User:
        if not self.needed:
            return proxy_user(request, self._settings)
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        bearer = bearer.strip() if scheme.lower() == "bearer" else ""
        cookie, users = request.cookies.get(SESSION_COOKIE, ""), self.users()
        if not self.by_name:
            if self._is_shared_token(bearer) or self._has_session(cookie, users):
                return proxy_user(request, self._settings)
        elif self._is_shared_token(bearer):
            return User(None, supervisor=False, suffix=" (shared token)")
        elif name := _holder_of(bearer, users) or self._has_session(cookie, users):
            return User(name, users[name].role == "supervisor")
        raise HTTPException(
            401,
            "Send the token in the header `Authorization: Bearer TOKEN`.",
            {"WWW-Authenticate": "Bearer"},
        )

    def start_session(self, name: str, secret: str) -> str:
        """The cookie, given a user's name and password, or else the shared token."""
        users = self.users()
        if self.by_name:
            self._check_password(name, secret, users.get(name, StoredUser()))
        elif not self._is_shared_token(secret.strip()):
            raise HTTPException(401, "That is not the token.")
        cookie = f"{secrets.token_urlsafe(32)}.{quote(name if self.by_name else '-', safe='')}"
        digest, now = self._digest(cookie, users), int(time.time())
        assert digest
        with self._database.write() as sql:
            sessions.start_session(sql, digest, now, now + SESSION_SECONDS)
        return cookie

    def end_session(self, cookie: str) -> None:
        if digest := self._digest(cookie, self.users()):
            with self._database.write() as sql:
                sessions.end_session(sql, digest)

    def _check_password(self, name: str, password: str, user: StoredUser) -> None:
        with self._checking:  # one at a time, as each takes a core and 16 MB
            now = time.time()
            self._failures = [each for each in self._failures if each[0] > now - FAILURE_SECONDS]
            if sum(who == name for _, who in self._failures) >= MOST_FAILURES:
                raise HTTPException(429, "Too many wrong passwords. Try again in a minute.")
            if not is_password(password, user.password):
                self._failures.append((now, name))
                raise HTTPException(401, "The name or the password is wrong.")

    def _is_shared_token(self, offered: str) -> bool:
        return self._token is not None and _same(offered, self._token)

    def _has_session(self, cookie: str, users: dict[str, StoredUser]) -> str | None:
        """The name in the cookie, if its session is open."""
        if digest := self._digest(cookie, users):
            with reading(self._database) as sql:
                if sessions.has_session(sql, digest, int(time.time())):
                    return _name_in(cookie)
        return None

    def _digest(self, cookie: str, users: dict[str, StoredUser]) -> bytes | None:
        """Keyed with the credential, so that changing a password or the token ends its sessions."""
        key = users.get(_name_in(cookie), StoredUser()).password if self.by_name else self._token
        return hmac.digest(key.encode(), cookie.encode(), "sha256") if key and cookie else None


def _holder_of(token: str, users: dict[str, StoredUser]) -> str | None:
    digest = hash_token(token)
    return next((name for name, user in users.items() if _same(digest, user.token or "")), None)


def _name_in(cookie: str) -> str:
    return unquote(cookie.partition(".")[2])


def _same(offered: str, expected: str) -> bool:
    return hmac.compare_digest(offered.encode(), expected.encode())
