"""The state folder: its lock, its format version and connections to its database."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.resources import files
from pathlib import Path
from typing import IO, Self

from filelock import lock_descriptor

from ringwatch.errors import UserError
from ringwatch.store.writer import Writer

# Entry n takes format n to n + 1. A released entry never changes: add another.
MIGRATIONS: tuple[tuple[str, ...], ...] = (
    ("engine.sql", "delivery.sql", "review.sql"),
    ("engine_2.sql", "delivery_2.sql", "review_2.sql", "source_2.sql"),
)
FILE_NAME = "ringwatch.db"
LOCK_TEXT = f"This folder's state is in {FILE_NAME}.\n"


class DamagedState(Exception):
    """Stored bytes are not those that were written."""


class Database:
    def __init__(self, folder: Path, *, exclusive: bool) -> None:
        """Only the engine's process is exclusive. Others open state that already exists."""
        self.folder, self.path = folder, folder / FILE_NAME
        self._lock: IO[str] | None = None
        self._writer = Writer(folder / "write.lock", self._open)
        try:
            with self.explaining_failures():
                if exclusive:
                    self._take_lock()
                elif not self.path.is_file():
                    raise UserError(f"{folder} holds no state: give the --state of a run or replay")
                self._prepare()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._writer.close()
        if self._lock:
            self._lock.close()

    def connect(self) -> sqlite3.Connection:
        """A connection for reading, by one thread at a time. `transaction` gives one moment."""
        connection = self._open()
        connection.execute("PRAGMA query_only = ON")
        return connection

    @contextmanager
    def write(self) -> Iterator[sqlite3.Connection]:
        """A transaction on the one connection that writes. Threads wait for their turn."""
        with self.explaining_failures(), self._writer.turn() as sql, transaction(sql):
            yield sql

    def _open(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self.path, timeout=120, isolation_level=None, check_same_thread=False
        )
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute(f"PRAGMA journal_size_limit = {16 * 2**20}")
        return connection

    @contextmanager
    def explaining_failures(self) -> Iterator[None]:
        """Turn a full disk or a damaged file into a message that gives the way out."""
        try:
            yield
        except (sqlite3.DatabaseError, DamagedState, OSError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if isinstance(error, DamagedState) or code in _DAMAGE:
                raise UserError(
                    f"the state in {self.folder} is damaged ({error}). Move that folder aside. "
                    "Then restore a backup as the state folder, or start with an empty one to "
                    "rebuild from what Kafka still holds."
                ) from error
            if isinstance(error, OSError) or code in _NO_ROOM:
                raise UserError(
                    f"cannot write to {self.folder} ({error}). If the disk is full or read-only, "
                    "put that right and start again: nothing that was committed is lost."
                ) from error
            raise

    def _take_lock(self) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = (self.folder / "lock").open("a+")
        if not lock_descriptor(self._lock.fileno(), blocking=False):
            raise UserError(
                f"another Ringwatch is using {self.folder}: stop it, or give another --state"
            )

    def _prepare(self) -> None:
        # The lock file is written once there is a database, so that a lost one is noticed.
        had_database = self._lock is None or self._lock.tell() > 0
        with closing(self.connect()) as connection:
            version = _format(connection)
        if version == 0 and had_database:
            raise DamagedState(f"{FILE_NAME} is missing or empty")
        if version > len(MIGRATIONS):
            raise UserError(
                f"the state in {self.folder} has format {version}, and this Ringwatch reads "
                f"up to {len(MIGRATIONS)}: upgrade it"
            )
        if self._lock or version < len(MIGRATIONS):
            with self._writer.turn() as connection:
                if self._lock:
                    connection.execute("PRAGMA journal_mode = WAL")
                    check_integrity(connection)
                _migrate(connection)
        if self._lock and not had_database:
            self._lock.write(LOCK_TEXT)
            self._lock.flush()


_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_NO_ROOM = (
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_CANTOPEN,
)


def _format(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _migrate(connection: sqlite3.Connection) -> None:
    version = _format(connection)  # another process may have just done it
    for number, names in enumerate(MIGRATIONS[version:], version + 1):
        script = "\n".join((files(__package__) / name).read_text("utf-8") for name in names)
        connection.executescript(
            f"BEGIN IMMEDIATE; {script}\n; PRAGMA user_version = {number}; COMMIT;"
        )


def check_integrity(connection: sqlite3.Connection) -> None:
    (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
    if verdict != "ok":
        raise DamagedState(" ".join(verdict.split()))


@contextmanager
def transaction(connection: sqlite3.Connection, *, write: bool = True) -> Iterator[None]:
    """All of the block's statements or none. A reading one sees a single moment."""
    connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
    with connection:
        yield
