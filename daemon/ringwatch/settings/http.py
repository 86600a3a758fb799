"""The `[http]` settings."""

import re
from ipaddress import ip_address
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator

from ringwatch.errors import UserError
from ringwatch.settings.section import Section

_ADDRESS = re.compile(r"(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]*)):([0-9]{1,5})")
_PUBLIC_URL = re.compile(r"https?://(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(:[0-9]{1,5})?(/[\w.~-]+)*", re.A)
_TOKEN = re.compile(r"[!-~]{16,1024}")


class HttpSettings(Section):
    listen: str = "127.0.0.1:9750"
    """The address of the console, the API, metrics and health checks."""
    public_url: str | None = None
    """Where analysts reach the console, for links in alerts. By default, the listen address."""
    token: SecretStr | None = None
    """A shared token of 16 characters or more. Beyond loopback, set it or `users_file`."""
    token_file: Path | None = None
    """A file that holds the token."""
    user_header: str | None = Field(None, pattern=r"^[A-Za-z0-9-]+$")
    """A header in which your sign-on proxy names the analyst. By default, analysts type a name."""
    role_header: str | None = Field(None, pattern=r"^[A-Za-z0-9-]+$")
    """A header in which the proxy lists the analyst's roles or groups, parted by commas."""
    supervisor_role: str = Field("supervisor", min_length=1)
    """The entry of `role_header` that makes a supervisor."""
    supervisors: tuple[str, ...] = ()
    """The names from `user_header` that are supervisors. With no `role_header` either, all are."""
    users_file: Path | None = None
    """A file of users who sign in with their own passwords. `ringwatch user` writes it."""

    @model_validator(mode="after")
    def _check_users(self) -> Self:
        if self.user_header and self.users_file:
            raise ValueError("set only one of user_header and users_file")
        if (self.role_header or self.supervisors) and not self.user_header:
            raise ValueError("role_header and supervisors need user_header")
        return self

    @field_validator("listen")
    @classmethod
    def _check_listen(cls, listen: str) -> str:
        _split(listen)
        return listen

    @field_validator("public_url")
    @classmethod
    def _check_public_url(cls, url: str | None) -> str | None:
        if url and not _PUBLIC_URL.fullmatch(url.rstrip("/")):
            raise ValueError("write an address such as https://ringwatch.example.com")
        return url.rstrip("/") if url else None

    @property
    def address(self) -> tuple[str, int]:
        return _split(self.listen)

    @property
    def path_prefix(self) -> str:
        return urlsplit(self.public_url or "").path

    def read_token(self) -> str | None:
        token = self.token.get_secret_value().strip() if self.token else ""
        if self.token_file:
            if token:
                raise UserError("set only one of http.token and http.token_file")
            try:
                token = self.token_file.read_text("utf-8-sig", errors="replace").strip()
            except OSError as error:
                raise UserError(f"cannot read http.token_file: {error}") from None
        elif not token:
            return None
        if not _TOKEN.fullmatch(token):
            raise UserError(
                "the HTTP token must be 16 to 1,024 ASCII characters with no spaces: "
                "`openssl rand -hex 24` makes one"
            )
        return token


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _split(listen: str) -> tuple[str, int]:
    parts = _ADDRESS.fullmatch(listen)
    if not parts or int(parts[3]) > 65535:
        raise ValueError("write HOST:PORT, such as 127.0.0.1:9750, 0.0.0.0:9750 or [::1]:9750")
    return parts[1] or parts[2] or "0.0.0.0", int(parts[3])
