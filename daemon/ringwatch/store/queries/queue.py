"""The queue: which cases the filters admit, in which order, and how many there are."""

from collections import Counter
from dataclasses import dataclass, replace
from sqlite3 import Connection
from typing import NamedTuple

import msgspec

from ringwatch.store.queries.alerts import FACETS
from ringwatch.store.queries.paging import NEWEST, marks

# Each is the order of an index on case_tags.
ORDERS = {
    "priority": "priority DESC, time DESC, number DESC",
    "newest": "time DESC, priority DESC, number DESC",
    "oldest": "time, priority, number",
    "largest": "size DESC, priority DESC, number DESC",
}
_MOST_COUNTED = 500
# In this index one tag's cases lie side by side, so that few pages of the file are read.
_TAGGED = (
    " AND EXISTS (SELECT 1 FROM case_tags INDEXED BY case_tags_by_priority WHERE tag = ? AND"
    " (kind, priority, time, number) = (found.kind, found.priority, found.time, found.number))"
)
_IN_PERIOD = "USING (seq) WHERE alerts.time >= ? AND alerts.time < ?"
# The times of a case's first and last alerts are at hand, and mostly settle it. The plus sign
# keeps SQLite to the index that has the order.
_DATED = (
    " AND +found.time >= ? AND start < ? AND (start >= ? OR found.time < ? OR EXISTS"
    f" (SELECT 1 FROM queue CROSS JOIN alerts {_IN_PERIOD} AND case_number = found.number))"
)


class Kind(NamedTuple):
    held: int
    state: str
    severity: str
    detectors: list[str]
    patterns: list[str]


@dataclass(frozen=True)
class Filters:
    held: str = "all"
    state: str = "all"
    severity: str = "all"
    detector: str = "all"
    pattern: str = "all"
    tags: tuple[str, ...] = ()  # such as "account ID": see review_2.sql
    period: tuple[int, int] | None = None  # a case needs an alert from the first, before the second

    def admit(self, kind: Kind) -> bool:
        return (
            kind.held in FACETS["held"][self.held]
            and kind.state in FACETS["state"][self.state]
            and self.severity in ("all", kind.severity)
            and self.detector in ("all", *kind.detectors)
            and self.pattern in ("all", *kind.patterns)
        )


class Queue:
    def __init__(self, sql: Connection, filters: Filters) -> None:
        self._sql, self._filters = sql, filters
        counts = {tag: self._count_tagged(tag) for tag in filters.tags or ("",)}
        self._kinds = load_kinds(sql)
        # Start from the rarest tag, or from the period if it has few alerts, and check the rest.
        rarest, *others = sorted(counts, key=lambda tag: counts[tag].total())
        self._where = "tag = ?" + _TAGGED * len(others)
        self._values: list[object] = [rarest, *others]
        self._source, few = "case_tags AS found", counts[rarest].total() <= _MOST_COUNTED
        if filters.period and not few and self._has_few_alerts(filters.period):
            dated = (
                f"SELECT DISTINCT case_number AS number FROM alerts CROSS JOIN queue {_IN_PERIOD}"
            )
            self._source, few = f"({dated}) CROSS JOIN case_tags AS found USING (number)", True
            self._values[:0] = filters.period
        elif filters.period:
            self._where += _DATED
            self._values += 3 * filters.period

        self._counts: Counter[int] | None = counts[rarest]
        self._possible = [
            kind
            for kind in counts[rarest]
            if filters.admit(self._kinds[kind]) and all(kind in counts[tag] for tag in others)
        ]
        if others or filters.period:
            query = f"SELECT kind FROM {self._source} WHERE {self._where}"
            found = sql.execute(query, self._values) if few else None
            self._counts = Counter(kind for (kind,) in found) if found else None

    def numbers(self, order: str, limit: int = NEWEST, offset: int = 0) -> list[int]:
        # With the kinds spelled out, SQLite reads only the first few of each.
        rows = self._sql.execute(
            f"SELECT number FROM {self._source} WHERE {self._where}"
            f" AND kind IN ({marks(self._possible)}) ORDER BY {ORDERS[order]} LIMIT ? OFFSET ?",
            (*self._values, *self._possible, limit, offset),
        )
        return [number for (number,) in rows]

    def count(self, **changes: str) -> int | None:
        """With these other choices. None if that would mean reading too many cases."""
        if self._counts is None:
            return None
        filters = replace(self._filters, **changes)  # type: ignore[arg-type]
        return sum(n for kind, n in self._counts.items() if filters.admit(self._kinds[kind]))

    def _count_tagged(self, tag: str) -> Counter[int]:
        query = "SELECT kind, cases FROM case_counts WHERE tag = ? AND cases"
        return Counter(dict(self._sql.execute(query, (tag,))))

    def _has_few_alerts(self, period: tuple[int, int]) -> bool:
        query = "SELECT 1 FROM alerts WHERE time >= ? AND time < ? LIMIT 1 OFFSET ?"
        return not self._sql.execute(query, (*period, _MOST_COUNTED)).fetchone()


def load_kinds(sql: Connection) -> dict[int, Kind]:
    return {
        kind: Kind(held, state, severity, *map(_sorted_list, lists))
        for kind, held, state, severity, *lists in sql.execute("SELECT * FROM case_kinds")
    }


def list_owners(sql: Connection) -> list[str]:
    query = "SELECT DISTINCT substr(tag, 7) FROM case_counts WHERE tag GLOB 'owner ?*' AND cases"
    return [owner for (owner,) in sql.execute(query)]


def _sorted_list(written: str) -> list[str]:
    return sorted(msgspec.json.decode(written))
