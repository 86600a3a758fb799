"""What a detector is given, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar

from numpy.typing import NDArray

from ringwatch.detectors import analysis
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


class Adapter:
    """Puts a detector that still decides membership itself behind the `Analysis` contract."""

    def __init__(self, feed: str, detector: Detector[Any]) -> None:
        self.feed, self.detector = feed, detector

    def analyse(self, context: analysis.Context) -> "_Adapted":
        known = [group.members for group in context.known]
        old = Context(known, {}, context.previous_time, context.reference)
        return _Adapted(self.detector, context.snapshots[self.feed], old)


class _Adapted:
    def __init__(self, detector: Detector[Any], snapshot: Any, context: Context) -> None:
        self._detector, self._snapshot, self._context = detector, snapshot, context
        detection = detector.detect(snapshot, context)
        if detection is None:
            raise analysis.TooLittleData("There is too little data.")
        self._detection = detection
        self.left_out = {**getattr(snapshot, "left_out", {}), **detection.left_out}
        self._home = {m: found for found in detection.findings for m in found.members}

    def _best(self, members: Members) -> Finding | None:
        homes = [self._home[m] for m in members if m in self._home]
        return max(homes, key=lambda found: len(set(found.members) & set(members)), default=None)

    def propose(self) -> list[analysis.Finding]:
        return self.score([analysis.AccountSet(f.members) for f in self._detection.findings])

    def support(self, groups: Sequence[analysis.AccountSet]) -> list[analysis.Support]:
        supports = []
        for group in groups:
            best = self._best(group.members) or Finding((), 0, -1)
            fits = {m: 1.0 if m in best.members else -1.0 for m in group.members}
            shared = sum(fit > 0 for fit in fits.values())
            if 2 * shared < len(fits) and 2 * shared <= len(best.members):
                fits, shared = dict.fromkeys(fits, -1.0), 0
            outsiders = [m for m in best.members if m not in fits and 2 * shared > len(fits)]
            candidates = dict.fromkeys(outsiders, best.margin)
            supports.append(analysis.Support(fits, candidates, from_start=best.from_start))
        return supports

    def score(self, sets: Sequence[analysis.AccountSet]) -> list[analysis.Finding]:
        findings = []
        for accounts in sets:
            best = self._best(accounts.members) or Finding((), 0, -1)
            whole = set(best.members).issuperset(accounts.members)
            margin = best.margin if whole else min(best.margin, -1)
            findings.append(analysis.Finding(accounts, best.log10_p, margin, best.from_start))
        return findings

    def describe(self, finding: analysis.Finding, joined: Members) -> analysis.Evidence:
        best = self._best(finding.accounts.members)
        assert best
        return analysis.Evidence(*self._detection.describe(best))

    def compare(self, members: Members) -> analysis.Comparison:
        raise analysis.TooLittleData("This detector cannot test a named set yet.")

    def nearest(self, account: str) -> list[analysis.Neighbour]:
        nearest = self._detector.explain(self._snapshot, self._context, account).nearest
        return [analysis.Neighbour(*each) for each in nearest]
