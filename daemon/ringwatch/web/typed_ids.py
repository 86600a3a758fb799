"""Account ids as people type or paste them."""

import re
from collections.abc import Iterable
from sqlite3 import Connection

from fastapi import HTTPException

from ringwatch.store.queries.reference import accounts_like, is_account

_SEPARATORS = re.compile(r"[\s,;|\uff0c\uff1b\u3001]+")
_MOST_NAMED = 5


def split_ids(sql: Connection, text: str) -> list[str]:
    """One a line. A line that is not an id, but holds one, is a list."""
    ids = []
    for line in text.splitlines():
        ids += [line] if is_account(sql, line) else _parts(sql, line.strip()) or [line.strip()]
    return [account for account in dict.fromkeys(ids) if account]


def match_ids(sql: Connection, typed: Iterable[str]) -> list[str]:
    """Each as the data spells it, where only one account can be meant. For looking things up."""
    like = accounts_like(sql, _unknown(sql, typed := list(typed)))
    return [like[text][0] if len(like.get(text, ())) == 1 else text for text in typed]


def check_ids(sql: Connection, typed: Iterable[str], *, allow_unknown: bool) -> None:
    """Guess nothing: a wrong guess here would hold back alerts about someone else."""
    problems = []
    for text, like in accounts_like(sql, _unknown(sql, typed)).items():
        if like:
            problems.append(f"there is no account “{text}”: did you mean {' or '.join(like)}?")
        elif _parts(sql, text):
            problems.append(f"“{text}” is several ids: list them one by one.")
        elif not allow_unknown:
            problems.append(f"there is no account “{text}”.")
    if problems:
        raise HTTPException(422, "accounts: " + " ".join(problems[:_MOST_NAMED]))


def _unknown(sql: Connection, typed: Iterable[str]) -> list[str]:
    return [text for text in typed if not is_account(sql, text)]


def _parts(sql: Connection, line: str) -> list[str]:
    """The ids in a list, or nothing if the line is not one."""
    parts = [part for part in _SEPARATORS.split(line) if part]
    if parts == [line] or is_account(sql, line):
        return []
    listed = any(is_account(sql, part) for part in parts) or any(accounts_like(sql, parts).values())
    return parts if listed else []
