"""Which changes are sent, and which are only stored for review.

A group remembers which of its members have been announced. So when a reason for holding the others
back ends, they are announced then.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from ringwatch.detectors.analysis import Analysis, Finding, Members
from ringwatch.tracking.groups import Change, Group, Hold, Kind, without
from ringwatch.tracking.loading import Loading
from ringwatch.tracking.relations import Relations

_FROM_THE_START = "they have been together since the data began"


@dataclass(frozen=True)
class Verdict:
    change: Change
    suppressed: str | None = None
    existing_because: str | None = None
    is_lead: bool = False  # it tells of a tie that is new and unexplained
    margin: float = 0  # of that tie, in powers of ten beyond the budget

    @property
    def held(self) -> bool:
        return self.change.kind is Kind.EXISTING or self.suppressed is not None


@dataclass(frozen=True)
class Holdback:
    time: int
    analysis: Analysis
    relations: Relations
    loading: Loading
    # After a change of settings: whether the earlier ones pass a group's unannounced members too.
    passed_before: Callable[[Group], bool]

    def judge(self, changes: Sequence[Change], groups: dict[str, Group]) -> list[Verdict]:
        """Verdicts on the changes, and on the groups whose hold has ended. It updates the holds."""
        changed = {change.group.id for change in changes}
        waiting = [g for key, g in sorted(groups.items()) if key not in changed and self._due(g)]
        findings = self.analysis.score([group.accounts for group in waiting]) if waiting else ()
        releases = list(map(_release, waiting, findings))
        margins = self._margins_across_parties([*changes, *releases])
        verdicts = [
            v for change in changes for v in self._judge(change, margins.get(change.group.id))
        ]
        for change in releases:
            verdict, key = self._weigh(change, margins.get(change.group.id)), change.group.id
            if verdict.held:
                groups[key] = replace(groups[key], hold=verdict.change.group.hold)
            else:
                verdicts.append(verdict)
        return verdicts

    def _due(self, group: Group) -> bool:
        seen = group.hold and group.ended_at is None and group.seen_at == self.time
        return bool(seen) and related(group, self.relations) is None

    def _margins_across_parties(self, changes: Sequence[Change]) -> dict[str, float]:
        """For groups with trackers or related members, the margin of the ties that remain."""
        groups = [
            group
            for group in (change.group for change in changes if change.finding)
            if 1 < len(self.relations.parties(group.members, group.pattern)) < len(group.members)
        ]
        if not groups:
            return {}
        supports = self.analysis.support([group.accounts for group in groups])
        sets = [
            group.part(self.relations.one_for_each_party(group.members, group.pattern, fits))
            for group, fits in zip(groups, (each.members for each in supports), strict=True)
        ]
        findings = self.analysis.score(sets)
        return {group.id: found.margin for group, found in zip(groups, findings, strict=True)}

    def _judge(self, change: Change, across: float | None) -> Iterator[Verdict]:
        group = change.group
        added = group.members if change.kind is Kind.FORMED or change.is_part else change.joined
        if not added:
            yield (loss := self._loss(change))
            if change.finding and self._due(loss.change.group):  # those who stay may now pass
                release = self._weigh(_release(loss.change.group, change.finding), across)
                yield from [release] * (not release.held)
            return
        verdict = self._gain(change, added, across)
        if not (verdict.held and change.left) or change.kind is Kind.FORMED:
            yield verdict
            return
        # The loss is told by itself, so that it names nobody who is being held back.
        staying = without(group.members, change.joined)
        kind, parents = (
            (change.kind, change.parents) if change.kind is Kind.SPLIT else (Kind.SHRANK, ())
        )
        shrunk = Change(kind, replace(group, members=staying), None, (), change.left, parents)
        if len(staying) < 2 or self._loss(shrunk).held:
            yield verdict
            return
        (finding,) = self.analysis.score([group.part(staying)])
        sides = dict(finding.accounts.sides)
        yield Verdict(replace(shrunk, group=replace(shrunk.group, sides=sides), finding=finding))
        kind, parents = (Kind.GREW, ()) if parents else (change.kind, change.parents)
        yield replace(verdict, change=replace(verdict.change, kind=kind, left=(), parents=parents))

    def _gain(self, change: Change, added: Members, across: float | None) -> Verdict:
        group, verdict = change.group, self._weigh(change, across)
        old = None if change.comeback else self.loading.explain(group.members, added)
        if not old and change.from_start:
            old = _FROM_THE_START
        if old is None:
            return verdict
        # Ties that are too weak to count now would still be news if they came to pass the test.
        if verdict.change.group.hold is not Hold.EVIDENCE:
            verdict = replace(
                verdict, change=_announce(change, (*group.announced, *added), group.hold)
            )
        if change.kind is Kind.FORMED:
            existing = replace(verdict.change, kind=Kind.EXISTING)
            return replace(verdict, change=existing, existing_because=old)
        return Verdict(verdict.change, verdict.suppressed or old)

    def _weigh(self, change: Change, across: float | None) -> Verdict:
        """Is there anything unexplained in the members who have not been announced?"""
        group, finding = change.group, change.finding
        assert finding, "only a dissolved group has none"
        known = *group.announced, *change.known
        if reason := related(group, self.relations):
            return Verdict(_announce(change, known, Hold.RELATION), reason)
        if reason := finding.explained_by:
            return Verdict(_announce(change, known, Hold.EVIDENCE), reason)
        if across is not None and across < 0:
            reason = "its ties across affiliations, without index trackers, may be chance"
            return Verdict(_announce(change, known, Hold.EVIDENCE), reason)
        if finding.margin < 0 and len(group.announced) < 2:
            reason = "the group as it now stands may be chance"
            return Verdict(_announce(change, known, Hold.EVIDENCE), reason)
        if finding.from_start and group.hold is Hold.EVIDENCE and not group.announced:
            return Verdict(change, _FROM_THE_START)
        if not self.passed_before(group):
            reason = "only the detector's new settings find it"
            change = _announce(change, known, Hold.SETTINGS)
            if change.kind is Kind.FORMED:
                return Verdict(replace(change, kind=Kind.EXISTING), reason, reason)
            return Verdict(change, reason)
        margin = finding.margin if across is None else across
        if group.announced and change.margins:
            # An old group's strength is known. What is new is the newcomers' tie to it.
            parties = _new_parties(group, self.relations)
            margin = min(margin, sum(max(change.margins.get(m, 0) for m in p) for p in parties))
        return Verdict(_announce(change, group.members, None), is_lead=True, margin=max(margin, 0))

    def _loss(self, change: Change) -> Verdict:
        """Leaving is told if the joining was, and if more than a known relation ends."""
        group = change.group
        before = (*without(group.members, change.joined), *change.left)
        reason = self.relations.explain(before, group.pattern)
        concerned = change.left or (change.known if change.kind is Kind.MERGED else group.members)
        known = *group.announced, *change.known
        if not reason and set(known).isdisjoint(concerned):
            reason = "these accounts were never announced as members"
        return Verdict(_announce(change, known, group.hold or Hold.EVIDENCE), reason)


def related(group: Group, relations: Relations) -> str | None:
    """Why the group's unannounced members are no news, going by known relations alone."""
    if reason := relations.explain(group.members, group.pattern):
        return reason
    # Two announced members are needed to stand for a group that analysts have heard of.
    if len(set(group.announced) & set(group.members)) > 1 and not _new_parties(group, relations):
        return "those who joined are index trackers, or related to earlier members"
    return None


def _new_parties(group: Group, relations: Relations) -> list[list[str]]:
    announced = set(group.announced)
    parties = relations.parties(group.members, group.pattern).values()
    return [party for party in parties if announced.isdisjoint(party)]


def _release(group: Group, finding: Finding) -> Change:
    group = replace(group, log10_p=finding.log10_p)
    if len(group.announced) < 2:
        return Change(Kind.FORMED, group, finding)
    return Change(Kind.GREW, group, finding, without(group.members, group.announced))


def _announce(change: Change, accounts: Members, hold: Hold | None) -> Change:
    members = change.group.members
    announced = tuple(sorted(set(accounts).intersection(members)))
    hold = None if announced == members else hold
    return replace(change, group=replace(change.group, announced=announced, hold=hold))
