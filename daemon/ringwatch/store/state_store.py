"""The engine's state in the database: read whole at the start, then written as it changes."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec

from ringwatch.bars import MILLISECOND, Bars
from ringwatch.errors import UserError
from ringwatch.feeds.holdings.book import Portfolio
from ringwatch.feeds.returns.bar_values import Entries
from ringwatch.feeds.returns.window import WindowChanges
from ringwatch.feeds.steps import Feed, PartitionOffset, Rejected
from ringwatch.reference import Account, Instrument, Reference
from ringwatch.settings.section import format_duration
from ringwatch.store import blobs
from ringwatch.store.alert_log import insert_alert
from ringwatch.store.database import DamagedState, Database, transaction
from ringwatch.tracking.alerts import Alert
from ringwatch.tracking.casebook import Casebook, Pace
from ringwatch.tracking.coverage import Coverage
from ringwatch.tracking.groups import Group
from ringwatch.tracking.holdback import KnownSet


class StateStore:
    def __init__(self, database: Database, *, deliver: bool = True) -> None:
        """With `deliver` off, alerts are stored for review and no sink will ever send them."""
        self._database, self._deliver = database, deliver
        self._sql: sqlite3.Connection = database.connect()
        self._stored: dict[Feed, Casebook] = {}

    def close(self) -> None:
        self._sql.close()

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[None]:
        """Every other method is called inside one."""
        with self._database.explaining_failures(), transaction(self._sql, write=write):
            try:
                yield
            except msgspec.DecodeError as error:
                raise DamagedState(str(error)) from error

    def stored_bars(self) -> tuple[int, str | None] | None:
        """The bar length and time zone under which the stored data was placed."""
        row = self._sql.execute("SELECT value FROM facts WHERE name = 'bars'").fetchone()
        return msgspec.json.decode(row[0], type=tuple[int, str | None]) if row else None

    def check_bars(self, bars: Bars) -> None:
        stored = self.stored_bars()
        if stored and stored != _identity(bars):
            bar = format_duration(stored[0] * MILLISECOND)
            zone = f'timezone = "{stored[1]}"' if stored[1] else "no timezone"
            raise UserError(
                f'the state in {self._database.folder} was built with bar = "{bar}" and {zone}, '
                "and its bars cannot be cut again: restore those settings, or give another --state"
            )

    def save_bars(self, bars: Bars) -> None:
        self._sql.execute(
            "INSERT OR IGNORE INTO facts VALUES ('bars', ?)", (_json(_identity(bars)),)
        )

    def revision(self) -> list[Any]:
        """Differs after any run."""
        return self._sql.execute("SELECT * FROM detectors").fetchall()

    def load_positions(self) -> dict[tuple[str, int], PartitionOffset]:
        rows = self._sql.execute("SELECT * FROM positions")
        return {(topic, partition): PartitionOffset(*rest) for topic, partition, *rest in rows}

    def save_positions(self, positions: Mapping[tuple[str, int], PartitionOffset]) -> None:
        rows = [(*partition, *position) for partition, position in positions.items()]
        self._sql.executemany("REPLACE INTO positions VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def load_window(self) -> tuple[dict[int, str], dict[int, list[Entries]]]:
        entries = defaultdict(list)
        for bar, sealed in self._sql.execute("SELECT bar, sealed FROM return_entries ORDER BY seq"):
            entries[bar].append(blobs.unpack_entries(sealed))
        return dict(self._sql.execute("SELECT * FROM return_accounts")), entries

    def save_window(self, changes: WindowChanges) -> None:
        self._save_rows("return_accounts", "row", changes.accounts)
        cleared = [(bar,) for bar in changes.cleared_bars]
        self._sql.executemany("DELETE FROM return_entries WHERE bar = ?", cleared)
        self._sql.executemany(
            "INSERT INTO return_entries (bar, sealed) VALUES (?, ?)",
            ((bar, blobs.pack_entries(entries)) for bar, entries in changes.entries.items()),
        )

    def load_book(self) -> dict[str, Portfolio]:
        rows = self._sql.execute("SELECT * FROM portfolios")
        return {account: blobs.unpack_portfolio(sealed) for account, sealed in rows}

    def save_book(self, changes: Mapping[str, Portfolio | None]) -> None:
        packed = {account: held and blobs.pack_portfolio(held) for account, held in changes.items()}
        self._save_rows("portfolios", "account", packed)

    def load_casebook(self, feed: Feed) -> Casebook:
        def column(name: str, table: str) -> list[Any]:
            rows = self._sql.execute(f"SELECT {name} FROM {table} WHERE detector = ?", (feed,))
            return [value for (value,) in rows]

        casebook = Casebook()
        for standing in column("standing", "detectors"):
            groups = [msgspec.json.decode(state, type=Group) for state in column("state", "groups")]
            casebook = Casebook(
                *msgspec.json.decode(
                    standing, type=tuple[Pace, dict[str, Any], Coverage, tuple[str, ...]]
                ),
                memo=next(map(blobs.unpack_memo, column("sealed", "memos")), {}),
                watched=set(column("account", "watched")),
                groups={group.id: group for group in groups},
            )
        self._stored[feed] = casebook
        return casebook

    def save_casebook(self, feed: Feed, now: Casebook) -> None:
        """Write only what differs from the stored one."""
        stored, self._stored[feed] = self._stored[feed], now
        if now is stored:
            return
        standing = _json((now.pace, now.settings, now.coverage, now.issued))
        self._sql.execute("REPLACE INTO detectors VALUES (?, ?)", (feed, standing))
        if now.memo is not stored.memo:
            self._sql.execute("REPLACE INTO memos VALUES (?, ?)", (feed, blobs.pack_memo(now.memo)))
        if now.watched is not stored.watched:
            for statement, accounts in (
                ("INSERT INTO watched VALUES (?, ?)", now.watched - stored.watched),
                (
                    "DELETE FROM watched WHERE (detector, account) = (?, ?)",
                    stored.watched - now.watched,
                ),
            ):
                self._sql.executemany(statement, ((feed, account) for account in sorted(accounts)))
        if now.groups is not stored.groups:
            self._save_rows("groups", "id", dict.fromkeys(stored.groups.keys() - now.groups.keys()))
            self._sql.executemany(
                "REPLACE INTO groups VALUES (?, ?, ?, ?)",
                (
                    (key, feed, group.ended_at is None, _json(group))
                    for key, group in now.groups.items()
                    if group != stored.groups.get(key)
                ),
            )

    def load_reference(self) -> Reference:
        accounts = self._sql.execute("SELECT * FROM accounts").fetchall()
        instruments = self._sql.execute("SELECT * FROM instruments").fetchall()
        return Reference(
            {key: Account(a, b, bool(passive), c) for key, a, b, passive, c in accounts},
            {key: Instrument(name, sector) for key, name, sector in instruments},
        )

    def save_reference(self, reference: Reference) -> None:
        self._sql.execute("DELETE FROM accounts")
        self._sql.execute("DELETE FROM instruments")
        accounts = ((key, *facts) for key, facts in reference.accounts.items())
        self._sql.executemany("INSERT INTO accounts VALUES (?, ?, ?, ?, ?)", accounts)
        instruments = ((key, *facts) for key, facts in reference.instruments.items())
        self._sql.executemany("INSERT INTO instruments VALUES (?, ?, ?)", instruments)

    def load_known_sets(self, time: int) -> list[KnownSet]:
        rows = self._sql.execute(
            "SELECT accounts, reason FROM known_sets WHERE expires > ? ORDER BY id", (time,)
        )
        return [KnownSet(frozenset(msgspec.json.decode(names)), reason) for names, reason in rows]

    def save_alert(self, alert: Alert, exhibit: dict[str, Any]) -> None:
        insert_alert(self._sql, alert, exhibit, deliver=self._deliver)

    def save_rejects(self, rejects: Sequence[Rejected]) -> None:
        self._sql.executemany(
            "INSERT INTO rejects VALUES (NULL, ?, ?, ?, ?, ?, ?)",
            [(r.topic, r.partition, r.offset, r.reason, r.key, r.value) for r in rejects],
        )

    def _save_rows(self, table: str, key: str, values: Mapping[Any, object]) -> None:
        """Write a table of two columns. None deletes the row."""
        if kept := [item for item in values.items() if item[1] is not None]:
            self._sql.executemany(f"REPLACE INTO {table} VALUES (?, ?)", kept)
        deleted = [(name,) for name, value in values.items() if value is None]
        self._sql.executemany(f"DELETE FROM {table} WHERE {key} = ?", deleted)


def _identity(bars: Bars) -> tuple[int, str | None]:
    return bars.length, str(bars.zone) if bars.zone else None


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
