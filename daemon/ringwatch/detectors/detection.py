"""What a detector is given, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar

from numpy.typing import NDArray

from ringwatch.feeds.snapshot import LeftOut
from ringwatch.reference import Reference

Snapshot = TypeVar("Snapshot", contravariant=True)
Members = tuple[str, ...]  # sorted
# Arrays that a detector reuses from run to run. They are stored, so a restart gets the same ones.
Memo = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Context:
    known: Sequence[Members] = ()  # this detector's live groups, in a fixed order
    memo: Memo = field(default_factory=dict)
    previous_time: int | None = None  # of the last run; a rerun on late holdings repeats it
    reference: Reference = field(default_factory=Reference)


@dataclass(frozen=True)
class Finding:
    members: Members
    log10_p: float  # allows for the search
    # Powers of ten by which it beats the false-alert budget. One below zero can keep a known group
    # alive, but cannot form a group or add to one.
    margin: float
    from_start: bool = False  # there since the data began, though only now provable


class Evidence(NamedTuple):
    # Completes "These 5 accounts ...": plain, with no full stop, accusing no one.
    observation: str
    details: dict[str, Any]  # plain JSON values; lists come most telling first


@dataclass(frozen=True)
class Detection:
    findings: Sequence[Finding]  # disjoint
    left_out: Mapping[str, LeftOut]  # the snapshot's other accounts were compared
    describe: Callable[[Finding], Evidence]  # called only for findings that raise an alert
    memo: Memo | None = None  # None keeps the stored one


class Neighbour(NamedTuple):
    account: str
    similarity: float  # 1 is identical


class Standing(NamedTuple):
    left_out: LeftOut | None
    nearest: Sequence[Neighbour]


class Detector(Protocol[Snapshot]):
    """A pure function of its settings, the snapshot and the context."""

    def detect(self, snapshot: Snapshot, context: Context) -> Detection | None:
        """None means that there is too little data for a run."""

    def explain(self, snapshot: Snapshot, context: Context, account: str) -> Standing:
        """Where one of the snapshot's accounts stands. Far cheaper than a run; thread-safe."""
