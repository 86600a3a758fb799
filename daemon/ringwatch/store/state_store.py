"""The engine's state in the database: read whole at the start, then written as it changes."""

import sqlite3
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from ringwatch.bars import MILLISECOND, Bars
from ringwatch.errors import UserError
from ringwatch.feeds.feed import Changes, Key, Stored
from ringwatch.feeds.id_index import IdIndex, IdIndexes
from ringwatch.feeds.steps import Partition, PartitionOffset, Rejected
from ringwatch.reference import Reference
from ringwatch.settings.section import format_duration
from ringwatch.store.alert_log import insert_alert
from ringwatch.store.database import DamagedState, Database, transaction
from ringwatch.store.detector_states import load_detector_states, save_detector_state, to_json
from ringwatch.store.reference_tables import load_known_sets, load_reference, save_reference
from ringwatch.store.unsent_cuts import insert_cuts
from ringwatch.tracking.alerts import Alert
from ringwatch.tracking.coverage import Coverage
from ringwatch.tracking.detector_state import DetectorState
from ringwatch.tracking.relations import KnownSet


class FeedClock(NamedTuple):
    closed: int | None = None  # the newest closed bar
    changed_from: int | None = None  # the oldest bar that has had records since it closed


class FeedChanges(NamedTuple):
    data: Mapping[str, Changes]
    ids: Mapping[str, Mapping[int, str | None]]  # by kind and code
    clocks: Mapping[str, FeedClock]
    offsets: Mapping[Partition, PartitionOffset]
    rejects: Sequence[Rejected]
    reference: Reference | None  # None if it has not changed
    source_memory: Mapping[str, str]
    cuts: Sequence[bytes]


@dataclass(frozen=True)
class StoredState:
    data: Callable[[str], Stored] = lambda feed: ()
    indexes: IdIndexes = field(default_factory=IdIndexes.empty)
    clocks: Mapping[str, FeedClock] = field(default_factory=dict)
    coverage: Mapping[str, Coverage] = field(default_factory=dict)
    offsets: Mapping[Partition, PartitionOffset] = field(default_factory=dict)
    reference: Reference = field(default_factory=Reference)
    detectors: Mapping[str, DetectorState] = field(default_factory=dict)
    source_memory: Mapping[str, str] = field(default_factory=dict)


class StateStore:
    """One thread at a time uses it."""

    def __init__(self, database: Database, *, deliver: bool = True) -> None:
        """With `deliver` off, alerts are stored for review and no sink will ever send them."""
        self._database, self._deliver = database, deliver
        self._sql = database.connect()
        self._detectors: dict[str, DetectorState] = {}  # as stored
        self._feeds: dict[str, tuple[FeedClock, Coverage]] = {}

    def close(self) -> None:
        self._sql.close()

    def stored_bars(self) -> tuple[int, str | None] | None:
        """The bar length and time zone under which the stored data was placed."""
        row = self._sql.execute("SELECT value FROM facts WHERE name = 'bars'").fetchone()
        return msgspec.json.decode(row[0], type=tuple[int, str | None]) if row else None

    def revision(self) -> list[Any]:
        """Differs after any close or run."""
        query = "SELECT state FROM detectors UNION ALL SELECT closed FROM feeds"
        return self._sql.execute(query).fetchall()

    @contextmanager
    def loading(self, bars: Bars) -> Iterator[StoredState]:
        """The state at one moment. The feeds' data can be read only inside the block."""
        sql, self._bars = self._sql, (bars.length, str(bars.zone) if bars.zone else None)
        with self._database.explaining_failures(), transaction(sql, write=False):
            try:
                self._check_bars()
                self._detectors = load_detector_states(sql)
                self._feeds = {
                    feed: (FeedClock(*clock), msgspec.json.decode(coverage, type=Coverage))
                    for feed, *clock, coverage in sql.execute("SELECT * FROM feeds")
                }
                ids = "SELECT code, name FROM ids WHERE kind = ?"
                offsets = sql.execute("SELECT * FROM partition_offsets")
                yield StoredState(
                    self._data,
                    IdIndexes._make(
                        IdIndex(dict(sql.execute(ids, [k]))) for k in IdIndexes._fields
                    ),
                    {feed: clock for feed, (clock, _) in self._feeds.items()},
                    {feed: coverage for feed, (_, coverage) in self._feeds.items()},
                    {(topic, number): PartitionOffset(*rest) for topic, number, *rest in offsets},
                    load_reference(sql),
                    dict(self._detectors),
                    dict(sql.execute("SELECT * FROM source_memory")),
                )
            except msgspec.DecodeError as error:
                raise DamagedState(str(error)) from error

    def known_sets(self, time: int) -> list[KnownSet]:
        with self._database.explaining_failures():
            return load_known_sets(self._sql, time)

    def save_feeds(
        self,
        changes: FeedChanges,
        coverage: Mapping[str, Coverage],
        detectors: Mapping[str, DetectorState],
    ) -> None:
        """Store data, offsets, rejects and the runs that they call for: all, or nothing."""
        with self._database.write() as sql:
            sql.execute("INSERT OR IGNORE INTO facts VALUES ('bars', ?)", (to_json(self._bars),))
            for kind, names in changes.ids.items():
                freed = [(kind, code) for code, name in names.items() if name is None]
                sql.executemany("DELETE FROM ids WHERE (kind, code) = (?, ?)", freed)
                named = ((kind, code, name) for code, name in names.items() if name is not None)
                sql.executemany("REPLACE INTO ids VALUES (?, ?, ?)", named)
            for feed, data in changes.data.items():
                _save_data(sql, feed, data)
                clock = changes.clocks[feed]
                if (clock, coverage[feed]) != self._feeds.get(feed):
                    self._feeds[feed] = clock, coverage[feed]
                    row = feed, *clock, to_json(coverage[feed])
                    sql.execute("REPLACE INTO feeds VALUES (?, ?, ?, ?)", row)
            sql.executemany(
                "REPLACE INTO partition_offsets VALUES (?, ?, ?, ?, ?, ?, ?)",
                [(*partition, *offset) for partition, offset in changes.offsets.items()],
            )
            memory = changes.source_memory.items()
            sql.executemany("REPLACE INTO source_memory VALUES (?, ?)", memory)
            insert_cuts(sql, changes.cuts)
            sql.executemany(
                "INSERT INTO rejects VALUES (NULL, ?, ?, ?, ?, ?, ?)",
                [
                    (r.topic, r.partition, r.offset, r.reason, r.key, r.value)
                    for r in changes.rejects
                ],
            )
            if changes.reference is not None:
                save_reference(sql, changes.reference)
            for name, state in detectors.items():
                self._save_detector(sql, name, state)

    def save_run(
        self,
        detector: str,
        state: DetectorState,
        alerts: Sequence[tuple[Alert, dict[str, Any]]],
        settings_hash: str,
        settings: Mapping[str, Any],
    ) -> None:
        """Store a run's groups, and its alerts with their chart data: all, or nothing."""
        with self._database.write() as sql:
            self._save_detector(sql, detector, state)
            row = settings_hash, to_json(settings)
            sql.execute("INSERT OR IGNORE INTO settings VALUES (?, ?)", row)
            for alert, chart_data in alerts:
                insert_alert(sql, alert, chart_data, deliver=self._deliver)

    def _save_detector(self, sql: sqlite3.Connection, name: str, state: DetectorState) -> None:
        if state is not (stored := self._detectors.get(name)):
            save_detector_state(sql, name, state, stored or DetectorState())
            self._detectors[name] = state

    def _data(self, feed: str) -> Iterator[tuple[Key, memoryview]]:
        # The plus keeps SQLite off the index, which would have it sort every blob.
        query = "SELECT key, sealed FROM feed_data WHERE +feed = ? ORDER BY seq"
        for key, sealed in self._sql.execute(query, (feed,)):
            payload = memoryview(sealed)[4:]
            if _checksum(payload) != sealed[:4]:
                raise DamagedState("a checksum does not match")
            yield key, payload

    def _check_bars(self) -> None:
        stored = self.stored_bars()
        if stored and stored != self._bars:
            bar = format_duration(stored[0] * MILLISECOND)
            zone = f'timezone = "{stored[1]}"' if stored[1] else "no timezone"
            raise UserError(
                f'the state in {self._database.folder} was built with bar = "{bar}" and {zone}, '
                "and its bars cannot be cut again: restore those settings, or give another --state"
            )


def _save_data(sql: sqlite3.Connection, feed: str, changes: Changes) -> None:
    cleared = ((feed, key) for key in changes.cleared)
    sql.executemany("DELETE FROM feed_data WHERE (feed, key) = (?, ?)", cleared)
    added = ((feed, key, _checksum(blob) + blob) for key, blob in changes.added)
    sql.executemany("INSERT INTO feed_data VALUES (NULL, ?, ?, ?)", added)


def _checksum(payload: bytes | memoryview) -> bytes:
    """SQLite alone would not notice a flipped bit in a blob."""
    return zlib.crc32(payload).to_bytes(4)
