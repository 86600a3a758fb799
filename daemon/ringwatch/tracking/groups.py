"""A tracked group, and the changes that it goes through."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property

from ringwatch.detectors.analysis import AccountSet, Finding, Members, Pattern


class Kind(StrEnum):
    FORMED = "formed"
    GREW = "grew"
    SHRANK = "shrank"
    MERGED = "merged"
    SPLIT = "split"
    DISSOLVED = "dissolved"
    EXISTING = "existing"


class Hold(StrEnum):
    """What must change before the members who are being held back are announced."""

    RELATION = "relation"  # the accounts file or a known set
    EVIDENCE = "evidence"
    SETTINGS = "settings"  # the evidence, until the earlier settings pass it too


@dataclass(frozen=True)
class Group:
    id: str
    members: Members
    formed_at: int
    seen_at: int  # the last run that found it
    log10_p: float  # at its last change
    # Doubts are counted in rounds. One ends when every member has data newer than this.
    round_after: int
    doubted_at: int | None = None  # when the current round first missed a member
    rounds_missing: int = 0
    rounds_apart: dict[str, int] = field(default_factory=dict)  # by member
    runs_along: dict[str, int] = field(default_factory=dict)  # by would-be member
    ended_at: int | None = None  # it is remembered for a while, in case it comes back
    pattern: Pattern = Pattern.TOGETHER
    sides: dict[str, str] = field(default_factory=dict)
    joined_at: dict[str, int] = field(default_factory=dict)  # by member
    case: str = ""
    announced: Members = ()  # the members that are no longer news
    hold: Hold | None = None  # why the others have not been announced

    @cached_property
    def accounts(self) -> AccountSet:
        return self.part(self.members)

    def confirmed(self, time: int, newest: int) -> "Group":
        """With every doubt cleared by a run, in which its newest data was of that bar."""
        return replace(
            self,
            seen_at=time,
            round_after=newest,
            doubted_at=None,
            rounds_missing=0,
            rounds_apart={},
        )

    def part(self, members: Iterable[str]) -> AccountSet:
        return subset(AccountSet((), self.pattern, self.sides, self.joined_at), members)


@dataclass(frozen=True)
class Change:
    kind: Kind
    group: Group  # after the change
    finding: Finding | None = None
    joined: Members = ()
    left: Members = ()
    parents: tuple[str, ...] = ()
    comeback: bool = False
    is_part: bool = False  # the group has just split from its parent
    known: Members = ()  # those who joined from a group in which they had been announced
    # For those who joined a live group, the powers of ten by which their ties beat the budget.
    margins: Mapping[str, float] = field(default_factory=dict)
    from_start: bool = False  # it has been so since the data began, though only now provable


class GroupIndex:
    """Groups by member."""

    def __init__(self, groups: Iterable[Group] = ()) -> None:
        self._groups: dict[str, Group] = {}
        self._ids_of: defaultdict[str, set[str]] = defaultdict(set)
        for group in groups:
            self.add(group)

    def add(self, group: Group) -> None:
        self._groups[group.id] = group
        for member in group.members:
            self._ids_of[member].add(group.id)

    def shares_members(self, group: Group) -> bool:
        return any(len(self._ids_of[member]) > 1 for member in group.members)

    def overlapping(self, members: Iterable[str]) -> list[tuple[Group, int]]:
        """Groups with two or more of these members, and how many. The most come first."""
        shared = Counter(key for member in members for key in self._ids_of.get(member, ()))
        ranked = sorted(shared.items(), key=lambda item: (-item[1], item[0]))
        return [(self._groups[key], count) for key, count in ranked if count >= 2]


def live_groups(groups: Mapping[str, Group]) -> list[Group]:
    return [group for _, group in sorted(groups.items()) if group.ended_at is None]


def subset(accounts: AccountSet, members: Iterable[str]) -> AccountSet:
    members = tuple(sorted(members))
    sides = {m: accounts.sides[m] for m in members if m in accounts.sides}
    joined_at = {m: accounts.joined_at[m] for m in members if m in accounts.joined_at}
    return AccountSet(members, accounts.pattern, sides, joined_at)


def without(members: Iterable[str], others: Iterable[str]) -> Members:
    return tuple(sorted(set(members).difference(others)))


def content_id(length: int, *content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:length]
