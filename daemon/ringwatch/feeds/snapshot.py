"""The market as one run sees it. A snapshot never changes, so any thread may read it."""

from bisect import bisect_left
from collections.abc import Sequence
from enum import StrEnum
from typing import Protocol


class LeftOut(StrEnum):
    """Why an account is not being compared with others."""

    NEW = "new"
    GAPPY = "gappy"
    FLAT = "flat"
    IDLE = "idle"
    STALE = "stale"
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
    LeftOut.CLOSED: "Its portfolio is closed.",
    LeftOut.THIN: "It holds too few positions to compare.",
}


class SortedAccounts(Protocol):
    @property
    def accounts(self) -> Sequence[str]: ...


def place_of(snapshot: SortedAccounts, account: str) -> int:
    """The account's index in `snapshot.accounts`, or -1."""
    accounts = snapshot.accounts
    place = bisect_left(accounts, account)
    return place if place < len(accounts) and accounts[place] == account else -1
