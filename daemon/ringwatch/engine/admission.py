"""The limit on how many accounts a feed may have."""

from ringwatch.feeds.holdings.book import HoldingsBook
from ringwatch.feeds.returns.window import ReturnsWindow


class Admission:
    def __init__(self, data: ReturnsWindow | HoldingsBook, limit: int) -> None:
        self._data, self._limit = data, limit
        self._reserved: set[str] = set()  # admitted, though their records may still be queued
        self._size_when_pruned = len(data)

    def admit(self, account: str) -> bool:
        if account in self._data or account in self._reserved:
            return True
        if self._full() and len(self._data) != self._size_when_pruned:
            self.prune()
        if self._full():
            return False
        self._reserved.add(account)
        return True

    def prune(self) -> None:
        """Give up the places reserved for accounts that have since arrived."""
        self._reserved = {account for account in self._reserved if account not in self._data}
        self._size_when_pruned = len(self._data)

    def _full(self) -> bool:
        return len(self._data) + len(self._reserved) >= self._limit
