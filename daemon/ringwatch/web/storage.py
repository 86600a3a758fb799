"""How a request reads the state."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from sqlite3 import Connection

from ringwatch.store.database import Database, transaction


@contextmanager
def reading(database: Database) -> Iterator[Connection]:
    """A connection that sees a single moment."""
    with (
        database.explaining_failures(),
        closing(database.connect()) as sql,
        transaction(sql, write=False),
    ):
        yield sql
