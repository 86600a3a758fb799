"""What a detector is given, and what it must answer. It scores; only the tracker decides."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple, Protocol

from ringwatch.feeds.snapshot import LeftOut
from ringwatch.reference import Reference

Members = tuple[str, ...]  # sorted


class Pattern(StrEnum):
    TOGETHER = "together"
    AHEAD = "ahead"
    OPPOSITE = "opposite"


@dataclass(frozen=True)
class AccountSet:
    """Two or more accounts, and how they relate."""

    members: Members
    pattern: Pattern = Pattern.TOGETHER
    # By member, where the pattern has sides: `leader` or `follower`, or else `a` or `b`.
    sides: Mapping[str, str] = field(default_factory=dict)
    # For a tracked group, the time of the run in which each member joined.
    joined_at: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Finding:
    accounts: AccountSet
    log10_p: float  # allows for the search
    # Powers of ten by which it beats the false-alert budget. It is below zero if the set fails
    # any condition for forming a group.
    margin: float
    from_start: bool = False  # there since the data began, though only now provable
    # An innocent cause, such as "they all hold S0042". The group is stored, and held back.
    explained_by: str | None = None


@dataclass(frozen=True)
class Support:
    """How a tracked group stands in this run.

    Members are measured against the strongest part of the group that still holds together. If no
    part does, all are below zero. A member that is absent from `members`, as during a pause in
    trading, counts neither for nor against.
    """

    members: Mapping[str, float]  # zero or more to stay, and higher for a closer fit
    # Outsiders, with the powers of ten by which their tie to the group beats the budget.
    candidates: Mapping[str, float] = field(default_factory=dict)
    sides: Mapping[str, str] = field(default_factory=dict)  # of members and candidates
    from_start: bool = False  # the candidates have been with it since the data began


class Evidence(NamedTuple):
    # Completes "These 5 accounts ...": plain, with no full stop, accusing no one.
    observation: str
    details: dict[str, Any]  # plain JSON values; lists come most telling first
    instruments: Sequence[str] = ()  # those that the finding rests on, most telling first


class Comparison(NamedTuple):
    """The test of a set that was named in advance, so no search is charged for."""

    log10_p: float | None  # None if these accounts cannot be compared
    # If so, `observation` is a whole sentence that says why.
    evidence: Evidence
    pattern: Pattern = Pattern.TOGETHER
    explained_by: str | None = None


class Neighbour(NamedTuple):
    account: str
    similarity: float  # 1 is identical


@dataclass(frozen=True)
class Context:
    time: int
    # By feed, as of `time`. A feed with no data by then is absent. Each is built on first use.
    snapshots: Mapping[str, Any]
    known: Sequence[AccountSet] = ()  # this detector's live groups, in a fixed order
    previous_time: int | None = None  # of the last run that was dated before this one
    # The oldest bar that has had new records since the last run. None asks for a search of
    # everything, as in a first run or a scan.
    changed_from: int | None = None
    reference: Reference = field(default_factory=Reference)


class Analysis(Protocol):
    """The market at one time. Only `propose` searches it, and the rest must be far cheaper."""

    @property
    def left_out(self) -> Mapping[str, LeftOut]:
        """The accounts that have data but cannot be compared."""

    def propose(self) -> Sequence[Finding]:
        """Sets that beat the budget. They may overlap each other, and repeat known groups.

        It may raise TooLittleData, where a market is too small to search but not to ask about.
        """

    def support(self, groups: Sequence[AccountSet]) -> Sequence[Support]: ...

    def score(self, sets: Sequence[AccountSet]) -> Sequence[Finding]:
        """Test each set whole, as if the search had found it, and settle its pattern and sides.

        Members that cannot be compared add no evidence, and stay in the set.
        """

    def describe(self, finding: Finding, joined: Members) -> Evidence:
        """Called only for alerts. `joined` are those who have just been added to a group."""

    def compare(self, members: Members) -> Comparison: ...

    def nearest(self, account: str) -> Sequence[Neighbour]: ...


class TooLittleData(Exception):
    """A detector cannot run yet. The message is a sentence that says why."""


class Detector(Protocol):
    """Built from its settings and a pool. It may cache, but a fresh one must answer the same."""

    def analyse(self, context: Context) -> Analysis:
        """May raise TooLittleData. Several threads may call it at once."""
