"""The limit on how many accounts a feed may have."""

import numpy as np

from ringwatch.feeds.id_index import LastSeen
from ringwatch.feeds.steps import Batch


class AccountLimit:
    def __init__(self, accounts: LastSeen, limit: int) -> None:
        self._accounts, self._limit = accounts, limit
        self._reserved: set[str] = set()

    def refuse(self, batch: Batch) -> dict[int, str]:
        """The accounts for which there is no room, by item. The others' places are reserved."""
        accounts, codes, refused = batch.accounts, batch.codes, {}
        new = np.flatnonzero(self._accounts.lacks(accounts, codes))
        room = self._limit - len(self._accounts)
        for item, code in zip(new.tolist(), codes[new].tolist(), strict=True):
            if len(self._reserved) < room:
                self._reserved.add(accounts[code])
            elif accounts[code] not in self._reserved:
                refused[item] = accounts[code]
        return refused

    def end_reservations(self) -> None:
        """Call once the batches are applied: an account with nothing usable gives up its place."""
        self._reserved.clear()
