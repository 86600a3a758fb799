"""Numbers for ids, so that feeds and detectors can work on arrays."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

NEVER = np.iinfo(np.int64).min
_NO_CODE = -1


class Ids(NamedTuple):
    """The index as one run sees it. Codes follow arrival order, so no result may depend on them."""

    names: Sequence[str]  # by code; a code that is not in use has an empty name
    codes: Mapping[str, int]

    @classmethod
    def of(cls, names: Sequence[str]) -> "Ids":
        return cls(names, {name: code for code, name in enumerate(names) if name})


class IdIndex:
    """One code for each id, whichever feeds have it. A code is reused once none has."""

    def __init__(self, stored: Mapping[int, str] | None = None) -> None:
        stored = stored or {}
        self.names = [stored.get(code, "") for code in range(max(stored, default=-1) + 1)]
        self.codes = {name: code for code, name in stored.items()}
        self.users: list[LastSeen] = []
        self.releases = 0
        self._free = [code for code, name in enumerate(self.names) if not name]
        self._changes: dict[int, str | None] = {}
        self._frozen: Ids | None = None

    def enrol(self, name: str) -> int:
        code = self.codes.get(name)
        if code is None:
            code = self._free.pop() if self._free else len(self.names)
            self.names[code : code + 1] = [name]
            self.codes[name], self._changes[code], self._frozen = code, name, None
        return code

    def release(self, codes: NDArray[np.integer]) -> None:
        """Free those of these codes that no feed has."""
        for user in self.users:
            codes = codes[user.bars[codes] == NEVER]
        for code in codes.tolist():
            del self.codes[self.names[code]]
            self.names[code], self._changes[code], self._frozen = "", None, None
            self._free.append(code)
        self.releases += bool(len(codes))

    def release_unused(self) -> None:
        self.release(np.fromiter(self.codes.values(), np.intp))

    def freeze(self) -> Ids:
        self._frozen = self._frozen or Ids(self.names.copy(), self.codes.copy())
        return self._frozen

    def take_changes(self) -> dict[int, str | None]:
        """By code. None frees it."""
        changes, self._changes = self._changes, {}
        return changes


class IdIndexes(NamedTuple):
    accounts: IdIndex
    instruments: IdIndex

    @classmethod
    def empty(cls) -> "IdIndexes":
        return cls(IdIndex(), IdIndex())


class LastSeen:
    """The ids that one feed has, with the newest bar of each."""

    def __init__(self, index: IdIndex) -> None:
        self.index = index
        index.users.append(self)
        self._bars = np.empty(0, np.int64)
        self._count: int | None = 0
        self._looked_up: tuple[Sequence[str], int, NDArray[np.int32]] | None = None
        self._sorted: tuple[list[str], NDArray[np.intp]] | None = None

    def __len__(self) -> int:
        if self._count is None:
            self._count = int(np.count_nonzero(self._bars != NEVER))
        return self._count

    @property
    def bars(self) -> NDArray[np.int64]:
        """By code. It ends with a spare entry, so that the code -1 reads as never seen."""
        if len(self._bars) <= (size := len(self.index.names)):
            self._bars = np.append(self._bars, np.full(size + 64, NEVER))
        return self._bars

    def lacks(self, names: Sequence[str], places: NDArray[np.integer]) -> NDArray[np.bool_]:
        """For each place in a batch's list of ids, whether the feed has yet to see that id."""
        lacking: NDArray[np.bool_] = self.bars[self.find(names, places)] == NEVER
        return lacking

    def find(self, names: Sequence[str], places: NDArray[np.integer]) -> NDArray[np.int32]:
        """The codes of the ids at these places, with -1 for one that no feed has."""
        return self._look_up(names, places, False)

    def add(self, names: Sequence[str], places: NDArray[np.integer], bar: int) -> NDArray[np.int32]:
        """Note the ids at these places in a batch's list, and return their codes."""
        codes = self._look_up(names, places, True)
        self.note(codes, bar)
        return codes

    def note(self, codes: NDArray[np.integer], bars: int | NDArray[np.int64]) -> None:
        before = self.bars[codes]
        if (before == NEVER).any():
            self._count = self._sorted = None
        self._bars[codes] = np.maximum(before, bars)

    def expire(self, before: int) -> list[str]:
        """Forget the ids that were last seen before this bar, and return them."""
        gone = np.flatnonzero((self._bars < before) & (self._bars != NEVER))
        names = [self.index.names[code] for code in gone.tolist()]
        if names:
            self._bars[gone] = NEVER
            self._count = self._sorted = None
            self.index.release(gone)
        return names

    def in_order(self) -> tuple[list[str], NDArray[np.intp]]:
        """The ids, sorted, and their codes. Neither list is changed afterwards."""
        if self._sorted is None:
            name = self.index.names.__getitem__
            codes = sorted(np.flatnonzero(self._bars != NEVER).tolist(), key=name)
            self._sorted = list(map(name, codes)), np.array(codes, np.intp)
        return self._sorted

    def _look_up(
        self, names: Sequence[str], places: NDArray[np.integer], enrol: bool
    ) -> NDArray[np.int32]:
        index, known = self.index, self._looked_up
        reusable = known and known[0] is names and known[1] == index.releases
        code_at = known[2] if known and reusable else np.empty(0, np.int32)
        if len(code_at) < len(names):
            code_at = np.append(code_at, np.full(len(names) - len(code_at), _NO_CODE, np.int32))
            self._looked_up = names, index.releases, code_at
        codes = code_at.take(places)
        if (unknown := codes == _NO_CODE).any():
            new = np.unique(places[unknown])
            find = index.enrol if enrol else lambda name: index.codes.get(name, _NO_CODE)
            code_at[new] = [find(names[place]) for place in new.tolist()]
            codes = code_at.take(places)
        return codes
