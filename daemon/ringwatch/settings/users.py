"""The users file: each person's role, and digests of their password and API token."""

import hashlib
import hmac
import os
import secrets
import stat
import tempfile
import unicodedata
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from ringwatch.errors import UserError

MAX_NAME_LENGTH = 100
MIN_PASSWORD_LENGTH = 12
_PASSWORD = msgspec.Meta(pattern=r"^scrypt:[0-9a-f]{32}:[0-9a-f]{64}$")


class StoredUser(msgspec.Struct, forbid_unknown_fields=True):
    role: Literal["analyst", "supervisor"] = "analyst"
    password: Annotated[str, _PASSWORD] | None = None
    token: str | None = None


def read_users(file: Path) -> dict[str, StoredUser]:
    try:
        return msgspec.json.decode(file.read_bytes(), type=dict[str, StoredUser])
    except (OSError, msgspec.DecodeError) as error:
        raise UserError(
            f"cannot read http.users_file ({error}): `ringwatch user NAME` writes it"
        ) from None


def write_users(file: Path, users: dict[str, StoredUser]) -> None:
    """In one step, because a running daemon reads it for each request."""
    file = file.resolve()
    try:
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:
            draft = Path(folder) / file.name
            draft.touch(0o600)
            if file.exists():
                before = file.stat()
                os.chown(draft, before.st_uid, before.st_gid)
                draft.chmod(stat.S_IMODE(before.st_mode))
            draft.write_bytes(msgspec.json.format(msgspec.json.encode(users)) + b"\n")
            draft.replace(file)
    except OSError as error:
        raise UserError(f"cannot write {file}: {error.strerror}") from None


def hash_password(password: str, salt: bytes | None = None) -> str:
    salt = salt or secrets.token_bytes(16)
    typed = unicodedata.normalize("NFKC", password).encode()
    digest = hashlib.scrypt(typed, salt=salt, n=2**14, r=8, p=5, dklen=32)
    return f"scrypt:{salt.hex()}:{digest.hex()}"


def is_password(offered: str, stored: str | None) -> bool:
    """Takes as long for someone who has no password, so that names cannot be told by timing."""
    salt = bytes.fromhex(stored.split(":")[1]) if stored else None
    return hmac.compare_digest(hash_password(offered, salt), stored or "")


def hash_token(token: str) -> str:
    return "sha256:" + hashlib.sha256(token.encode()).hexdigest()
