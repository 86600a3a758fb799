"""The one connection that writes.

Before SQLite 3.51.3, a commit on one connection during a checkpoint on another can corrupt the
database. SQLite's own locks allow that, because it checkpoints just after a commit has released
them. So threads share one connection, and processes hold a file lock until their commit returns.
"""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import RLock

from filelock import lock_descriptor, unlock_descriptor


class Writer:
    def __init__(self, lock_file: Path, connect: Callable[[], sqlite3.Connection]) -> None:
        self._lock_file, self._connect = lock_file, connect
        self._threads = RLock()  # so that a nested transaction is an error, and not a deadlock
        self._connection: sqlite3.Connection | None = None  # opened by the first write

    def close(self) -> None:
        with self._threads:
            if self._connection:
                self._connection.close()

    @contextmanager
    def turn(self) -> Iterator[sqlite3.Connection]:
        """The connection, while no other thread or process writes."""
        with self._threads:
            self._connection = self._connection or self._connect()
            if self._connection.in_transaction:
                raise RuntimeError("this thread is already writing")
            descriptor = os.open(self._lock_file, os.O_RDONLY | os.O_CREAT, 0o666)
            try:
                lock_descriptor(descriptor, poll_interval=0.002)
                try:
                    yield self._connection
                finally:
                    unlock_descriptor(descriptor)
            finally:
                os.close(descriptor)
