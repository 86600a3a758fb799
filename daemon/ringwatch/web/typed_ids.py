"""Account ids as people type or paste them."""

import re
from collections.abc import Iterable
from sqlite3 import Connection

from fastapi import HTTPException

from ringwatch.store.queries.reference import accounts_like, is_account

_PART = re.compile(r"[^\s,;|\uff0c\uff1b\u3001]+")
_MOST_NAMED = 5


def split_ids(sql: Connection, text: str) -> list[str]:
    """One a line. A line that is not an id, but holds one, is a list."""
    lines = [line if is_account(sql, line) else line.strip() for line in text.splitlines()]
    lists = _lists_among(sql, lines)
    return list(dict.fromkeys(part for line in lines if line for part in lists.get(line, [line])))


def match_ids(sql: Connection, typed: Iterable[str]) -> list[str]:
    """Each as the data spells it, where only one account can be meant. For looking things up."""
    like = accounts_like(sql, _unknown(sql, typed := list(typed)))
    return [like[text][0] if len(like.get(text, ())) == 1 else text for text in typed]


def check_ids(sql: Connection, typed: Iterable[str], *, allow_unknown: bool) -> None:
    """Guess nothing: a wrong guess here would hold back alerts about someone else."""
    problems, unknown = [], _unknown(sql, typed)
    lists = _lists_among(sql, unknown)
    for text, like in accounts_like(sql, unknown).items():
        if like:
            problems.append(f"there is no account “{text}”: did you mean {' or '.join(like)}?")
        elif text in lists:
            problems.append(f"“{text}” is several ids: list them one by one.")
        elif not allow_unknown:
            problems.append(f"there is no account “{text}”.")
    if problems:
        raise HTTPException(422, "accounts: " + " ".join(problems[:_MOST_NAMED]))


def _unknown(sql: Connection, typed: Iterable[str]) -> list[str]:
    return [text for text in typed if not is_account(sql, text)]


def _lists_among(sql: Connection, texts: Iterable[str]) -> dict[str, list[str]]:
    """The texts that are not an id but hold one, each with its parts."""
    split = {text: _PART.findall(text) for text in _unknown(sql, texts)}
    split = {text: parts for text, parts in split.items() if parts != [text]}
    like = accounts_like(sql, [part for parts in split.values() for part in parts])
    return {text: parts for text, parts in split.items() if any(like[part] for part in parts)}
