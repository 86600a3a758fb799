"""The market as one run sees it. A snapshot never changes, so any thread may read it."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

import numpy as np
from numpy.typing import NDArray


class LeftOut(StrEnum):
    """Why an account is not being compared with others."""

    NEW = "new"
    GAPPY = "gappy"
    FLAT = "flat"
    IDLE = "idle"
    STALE = "stale"
    ABSENT = "absent"
    CLOSED = "closed"
    THIN = "thin"

    @property
    def sentence(self) -> str:
        return _SENTENCES[self]


_SENTENCES = {
    LeftOut.NEW: "Its history is still too short.",
    LeftOut.GAPPY: "Too many of its recent returns are missing.",
    LeftOut.FLAT: "Its returns do not vary.",
    LeftOut.IDLE: "It is idle in most recent bars.",
    LeftOut.STALE: "Its portfolio has not been updated for too long.",
    LeftOut.ABSENT: "It is missing from the latest holdings, so it may be in cash.",
    LeftOut.CLOSED: "Its portfolio is closed.",
    LeftOut.THIN: "It holds too few positions to compare.",
}


class Snapshot(Protocol):
    """What the tracker needs to know of any feed. No data is not the same as no group."""

    @property
    def time(self) -> int:
        """The newest bar."""

    @property
    def size(self) -> int:
        """How many accounts have data that can be used."""

    def last_bar(self, account: str) -> int | None:
        """The bar of the account's newest data, or None if it has none that can be used."""

    def silent(self, account: str, recovering: bool) -> bool:
        """Whether its data is overdue. `recovering` follows a collapse in the feed's coverage."""

    def left_out_because(self, account: str) -> LeftOut | None: ...


@dataclass(frozen=True)
class RegularSnapshot:
    """The snapshot of a feed whose accounts are expected to report again and again."""

    time: int
    accounts: Sequence[str]  # sorted
    updated: NDArray[np.int64]  # the bar of each account's newest data

    @property
    def size(self) -> int:
        return len(self.accounts)

    def last_bar(self, account: str) -> int | None:
        place = place_of(self, account)
        return int(self.updated[place]) if place >= 0 else None

    def left_out_because(self, account: str) -> LeftOut | None:
        return None


def place_of(snapshot: RegularSnapshot, account: str) -> int:
    """The account's index in `snapshot.accounts`, or -1."""
    accounts = snapshot.accounts
    place = bisect_left(accounts, account)
    return place if place < len(accounts) and accounts[place] == account else -1
