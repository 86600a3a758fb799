"""The sets of accounts that are known to be related."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from sqlite3 import Connection

from ringwatch.store.queries.paging import NEWEST, Page, page_of_keys
from ringwatch.store.queries.reference import NamedAccount, is_account, named_accounts
from ringwatch.store.queries.reviews import LogEntry, log_entry


@dataclass(frozen=True)
class KnownSet:
    id: int
    status: str  # in_force, expired or ended
    accounts: list[NamedAccount]
    unknown: list[str]  # ids with no data, and not in the accounts file
    reason: str
    expires: datetime
    reviewer: str
    added_at: datetime
    group: str | None
    case: str | None
    ended: LogEntry | None


def list_known_sets(sql: Connection, limit: int, before: int = NEWEST) -> Page[KnownSet]:
    added = "SELECT id FROM review_log WHERE action = 'known_set_added'"
    keys = page_of_keys(sql, added, (), limit, before)
    return Page([known_set(sql, key) for key in keys.items], keys.next, keys.previous)


def known_sets_with(sql: Connection, accounts: Iterable[str]) -> list[KnownSet]:
    """The sets that hold any of these accounts and have not been ended."""
    query = "SELECT id FROM known_members JOIN known_sets ON id = known_set WHERE account = ?"
    keys = {key for account in accounts for (key,) in sql.execute(query, (account,))}
    return [known_set(sql, key) for key in sorted(keys, reverse=True)]


def known_set(sql: Connection, key: int) -> KnownSet:
    added = log_entry(sql, key)
    assert added.accounts and added.expires
    query = "SELECT id FROM review_log WHERE known_set = ?1 AND id > ?1"
    ending = sql.execute(query, (key,)).fetchone()
    in_force = added.expires > datetime.now(UTC)
    return KnownSet(
        id=key,
        status="ended" if ending else "in_force" if in_force else "expired",
        accounts=named_accounts(sql, added.accounts),
        unknown=[account for account in added.accounts if not is_account(sql, account)],
        reason=added.reason,
        expires=added.expires,
        reviewer=added.reviewer,
        added_at=added.at,
        group=added.group,
        case=added.case,
        ended=log_entry(sql, ending[0]) if ending else None,
    )
