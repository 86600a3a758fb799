"""Lists that are read a page at a time, newest first."""

from collections.abc import Sequence
from dataclasses import dataclass
from sqlite3 import Connection
from typing import Generic, TypeVar

NEWEST = 2**63 - 1
Item = TypeVar("Item")


class NotFound(LookupError):
    """The message says what was asked for."""


@dataclass(frozen=True)
class Page(Generic[Item]):
    items: list[Item]
    next: int | None  # the `before` of the next page
    previous: int | None  # that of the page before, unless it is the first


def page_of_keys(
    sql: Connection, query: str, values: Sequence[object], limit: int, before: int
) -> Page[int]:
    """The query selects a column `id`. One row more than the limit shows that a page follows."""

    def read(side: str) -> list[int]:
        ordered = f"SELECT id FROM ({query}) WHERE id {side} LIMIT ?"
        return [key for (key,) in sql.execute(ordered, (*values, before, limit + 1))]

    older = read("< ? ORDER BY id DESC")
    newer = read(">= ? ORDER BY id") if before < NEWEST else []
    return Page(
        older[:limit],
        older[limit - 1] if len(older) > limit else None,
        newer[limit] if len(newer) > limit else None,
    )


def marks(values: Sequence[object]) -> str:
    return ",".join("?" * len(values))
