"""`ringwatch user`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, prompt

from ringwatch.cli import options
from ringwatch.cli.terminal import note, printable
from ringwatch.errors import UserError


class Role(StrEnum):
    ANALYST = "analyst"
    SUPERVISOR = "supervisor"


def user(
    name: Annotated[str | None, Argument(metavar="[NAME]", help="Without it, list them.")] = None,
    role: Annotated[Role | None, Option("--role", help="A new user is an analyst.")] = None,
    token: Annotated[bool, Option("--token", help="Print a new API token instead.")] = False,
    remove: Annotated[bool, Option("--remove", help="Remove the user.")] = False,
    file: Annotated[
        Path | None, Option("--users-file", metavar="FILE", help="By default, http.users_file.")
    ] = None,
    config: options.Config = None,
) -> None:
    """Add a user of the console, or change one's password, role or API token.

    It asks for the password, or reads it from standard input. A running daemon needs no restart.
    """
    import secrets

    from ringwatch.settings import users as stored
    from ringwatch.settings.root import load_settings

    if not (file := file or load_settings(config).http.users_file):
        raise UserError("set http.users_file, or give --users-file")
    users = stored.read_users(file) if file.exists() or name is None else {}
    if name is None:
        for each, entry in sorted(users.items()):
            print(printable(f"{each} ({entry.role})"))
        return
    if remove:
        if not users.pop(name, None):
            raise UserError(f"there is no user {name} in {file}")
        stored.write_users(file, users)
        note(printable(f"Removed {name}."))
        return

    if not (0 < len(name) <= stored.MAX_NAME_LENGTH and name == name.strip() == printable(name)):
        raise UserError(f"a name is 1 to {stored.MAX_NAME_LENGTH} characters, with no outer spaces")
    only_role = role is not None and name in users
    entry = users.setdefault(name, stored.StoredUser())
    if role:
        entry.role = role.value
    secret = secrets.token_urlsafe(32)
    if token:
        entry.token = stored.hash_token(secret)
    elif not only_role:
        entry.password = stored.hash_password(_ask_password(stored.MIN_PASSWORD_LENGTH))
    stored.write_users(file, users)
    note(printable(f"Saved {name} ({entry.role}) in {file}."))
    if token:
        print(secret)


def _ask_password(shortest: int) -> str:
    if sys.stdin.isatty():
        password = str(prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    else:
        password = sys.stdin.readline().rstrip("\r\n")
    if len(password) < shortest:
        raise UserError(f"a password needs {shortest} characters or more")
    return password
