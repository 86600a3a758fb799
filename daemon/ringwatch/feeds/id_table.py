"""Numbers for the ids in messages. Batches share the list of names, so each is looked up once."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from ringwatch.feeds.rules import check_id


class IdTable(dict[str, int]):
    """Asking for a new id adds it, or raises ValueError if it is bad."""

    def __init__(self, kind: str) -> None:
        self.names: list[str] = []
        self._kind = kind
        self._lists: dict[str, tuple[list[str], NDArray[np.intp]]] = {}  # by their first id
        self._listed = 0

    def __missing__(self, written: str) -> int:
        self.names.append(check_id(self._kind, written))
        self[written] = code = len(self)
        return code

    def code(self, written: object) -> int:
        return self[written if type(written) is str else check_id(self._kind, written)]

    def codes(self, ids: Iterable[str]) -> NDArray[np.intp]:
        return np.fromiter(map(self.__getitem__, ids), np.intp)

    def codes_of_bar(self, ids: list[str]) -> NDArray[np.intp]:
        """Bar after bar lists the same accounts, and comparing them is cheaper than look-ups."""
        known = self._lists.get(ids[0])
        if known is None or known[0] != ids:
            if self._listed > 2 * len(self):
                self._lists, self._listed = {}, 0
            known = self._lists[ids[0]] = ids, self.codes(ids)
            self._listed += len(ids)
        return known[1]
