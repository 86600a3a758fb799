"""A page of the queue, as the console and the API both give it."""

from dataclasses import dataclass
from sqlite3 import Connection

from ringwatch.store.queries.cases import Case, load_cases
from ringwatch.store.queries.queue import Queue
from ringwatch.store.queries.reviews import latest
from ringwatch.web.queries import CaseQuery


@dataclass(frozen=True)
class CasePage:
    items: list[Case]
    total: int | None  # None if several broad filters make it too slow to count
    next: int | None  # the `page` that follows
    seen: int  # these two go with a review of the cases
    through: int


def list_cases(sql: Connection, query: CaseQuery, queue: Queue | None = None) -> CasePage:
    queue, skipped = queue or Queue(sql, query.filters), (query.page - 1) * query.limit
    numbers, now = queue.numbers(query.sort, query.limit + 1, skipped), latest(sql)
    following = query.page + 1 if len(numbers) > query.limit else None
    total = queue.count()
    if total is None and not following and (numbers or not skipped):
        total = skipped + len(numbers)
    return CasePage(load_cases(sql, numbers[: query.limit]), total, following, now.entry, now.alert)
