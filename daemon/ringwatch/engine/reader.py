"""Answering questions from a state folder, while any other process may be writing to it."""

from collections.abc import Sequence
from contextlib import closing
from threading import Lock
from typing import Any
from zoneinfo import ZoneInfo

from ringwatch.bars import MILLISECOND
from ringwatch.engine.engine import Engine
from ringwatch.engine.ingestion import Market
from ringwatch.settings.root import Settings
from ringwatch.store.database import Database
from ringwatch.store.state_store import StateStore
from ringwatch_algorithms.pool import ThreadPool


class StateReader:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings, self._database = settings, database
        self._lock = Lock()
        self._engine: Engine | None = None
        self._revision: object = None

    @property
    def market(self) -> Market:
        return self.engine().market

    def explain(self, account: str) -> dict[str, Any]:
        return self.engine().explain(account)

    def compare(self, accounts: Sequence[str]) -> dict[str, Any]:
        return self.engine().compare(accounts)

    def engine(self) -> Engine:
        """The stored state as of now. It is only for questions."""
        with self._lock, closing(StateStore(self._database)) as store:
            revision, bars = store.revision(), store.stored_bars()
            if self._engine is None or revision != self._revision:
                settings = self._settings
                if bars:
                    zone = ZoneInfo(bars[1]) if bars[1] else None
                    stored = {"bar": bars[0] * MILLISECOND, "timezone": zone}
                    settings = settings.model_copy(update=stored)
                pool = ThreadPool(settings.compute.threads)
                self._engine, self._revision = Engine(settings, pool, store), revision
            return self._engine
