"""Decides who joins, leaves, merges and splits. Quick to add, and slow to take away."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field, replace

from ringwatch.bars import DAY
from ringwatch.detectors.analysis import AccountSet, Finding, Support
from ringwatch.tracking.groups import (
    Change,
    Group,
    GroupIndex,
    Kind,
    content_id,
    live_groups,
    without,
)
from ringwatch.tracking.patience import Patience, Review
from ringwatch.tracking.proposals import Matcher


@dataclass
class _Outlook:
    """What one run holds for one live group."""

    review: Review
    support: Support
    joining: dict[str, float] = field(default_factory=dict)  # with their margins
    sides: dict[str, str] = field(default_factory=dict)
    from_start: bool = False

    @property
    def group(self) -> Group:
        return self.review.group

    @property
    def is_steady(self) -> bool:
        moves = self.joining or self.review.leaving or self.review.apart
        return not moves and self.sides == self.group.sides


class Tracker:
    """Makes one run's changes. The groups that it is given are left untouched."""

    def __init__(
        self, detector: str, groups: Mapping[str, Group], matcher: Matcher, patience: Patience
    ) -> None:
        self._detector, self._matcher, self._patience = detector, matcher, patience
        self._analysis, self._time = matcher.analysis, patience.time
        horizon = self._time - patience.settings.comeback_days * DAY
        self._groups = {
            key: group
            for key, group in groups.items()
            if group.ended_at is None or group.ended_at >= horizon
        }
        self._ended = GroupIndex(g for g in self._groups.values() if g.ended_at is not None)
        self._changes: list[Change] = []

    def run(self, advanced: bool) -> tuple[dict[str, Group], list[Change]]:
        """All groups, those lately ended too, and what changed. `advanced` means a newer bar."""
        live = live_groups(self._groups)
        scores = self._analysis.support([group.accounts for group in live]) if live else ()
        supports = dict(zip((group.id for group in live), scores, strict=True))
        self._live = GroupIndex(live)
        self._news = self._matcher.sort_out(self._live, supports)
        outlooks = {g.id: self._outlook(g, supports[g.id], advanced) for g in live}
        self._outlooks = outlooks
        for merging in self._mergers(outlooks):
            if merging[0].review.dissolves:
                self._record(Change(Kind.DISSOLVED, replace(merging[0].group, ended_at=self._time)))
            elif len(merging) == 1 and merging[0].is_steady:
                self._groups[merging[0].group.id] = merging[0].group
            else:
                self._update(*merging)
        for finding in sorted(self._news.groups, key=lambda finding: finding.accounts.members):
            self._record(self._start(finding))
        # Endings come first, so that whoever follows the alerts never sees too many groups.
        self._changes.sort(key=lambda change: change.kind is not Kind.DISSOLVED)
        return self._groups, self._scored()

    def _outlook(self, group: Group, support: Support, advanced: bool) -> _Outlook:
        extensions = self._news.extensions.get(group.id, ())
        if not (extensions or support.candidates or group.runs_along):
            sides = {**group.sides, **support.sides}
            return _Outlook(self._patience.review(group, support), support, {}, sides)
        proposed = {member for finding, _ in extensions for member in finding.accounts.members}
        fits = {m: max(fit, 0) if m in proposed else fit for m, fit in support.members.items()}
        review = self._patience.review(group, replace(support, members=fits))
        margins = {account: margin for account, margin in support.candidates.items() if margin >= 0}
        sides, from_start = {**group.sides, **support.sides}, support.from_start or not margins
        for finding, margin in extensions:
            if added := without(finding.accounts.members, (*group.members, *margins)):
                margins |= dict.fromkeys(added, margin / len(added))
                sides = _aligned(finding.accounts, sides) | sides
                from_start = from_start and finding.from_start
        counted = group.runs_along
        along = {
            account: counted.get(account, 0) + (advanced or account not in counted)
            for account in without(margins, group.members)
        }
        if max(along.values(), default=0) < self._patience.settings.join_after:
            review = review._replace(group=replace(review.group, runs_along=along))
            return _Outlook(review, support, {}, sides)
        # A group that others are joining is there, whatever its own members' scores say.
        group = replace(review.group, runs_along={}, seen_at=self._time, rounds_missing=0)
        review = review._replace(group=group, seen=True, dissolves=False)
        return _Outlook(review, support, {a: margins[a] for a in along}, sides, from_start)

    def _mergers(self, outlooks: Mapping[str, _Outlook]) -> list[list[_Outlook]]:
        """Every live group, in lists of those that become one. The largest of each comes first."""
        merging = {key: [outlook] for key, outlook in outlooks.items()}
        for key, outlook in outlooks.items():
            if not outlook.review.seen:
                continue
            if not outlook.joining and not self._live.shares_members(outlook.group):
                continue
            staying = without(outlook.group.members, outlook.review.apart)
            grown = outlook.group.part((*staying, *outlook.joining))
            for other, shared in self._matcher.overlapping(self._live, grown):
                same = shared == len(other.members) and 2 * shared > len(grown.members)
                comes = same or outlook.joining.keys() & other.members
                if comes and 2 * shared > len(other.members):
                    one, another = merging[key], merging[other.id]
                    if one is not another:
                        one += another
                        merging |= {each.group.id: one for each in another}
        distinct = {id(each): each for each in merging.values()}.values()
        return [sorted(each, key=_seniority) for each in distinct]

    def _update(self, first: _Outlook, *absorbed: _Outlook) -> None:
        group, everyone, silent = first.group, (first, *absorbed), self._patience.presence.silent
        margins, sides = dict(first.joining), dict(first.sides)
        arriving = set(margins)
        for other in absorbed:
            self._groups[other.group.id] = replace(other.group, ended_at=self._time)
            margins = other.joining | margins
            sides = _aligned(AccountSet((), other.group.pattern, other.sides), sides) | sides
            if other.review.seen:  # it brings the members that still fit it
                unfit = *other.review.apart, *other.review.leaving
                arriving.update(other.joining, without(other.group.members, unfit))
            arriving.update(filter(silent, other.group.members))
        staying = set(group.members) - first.review.leaving
        # A part that passes the test by itself is a gain in evidence, so it waits only as one.
        rounds, enough = group.rounds_apart, self._patience.settings.join_after
        parting = {m for m in first.review.apart if rounds.get(m, 0) >= enough}
        parts = self._parts(first, first.review.leaving - arriving, parting - arriving)
        staying.difference_update(*(part.accounts.members for part in parts))
        members = tuple(sorted(staying | arriving))
        joined, left = without(members, group.members), without(group.members, members)
        joined_at = {m: group.joined_at.get(m, self._time) for m in members}
        group = replace(
            group,
            members=members,
            sides={m: sides[m] for m in members if m in sides},
            joined_at=joined_at,
            rounds_apart={m: n for m, n in group.rounds_apart.items() if m in joined_at},
        )
        self._groups[group.id] = group
        if joined or left or absorbed:
            resized = Kind.GREW if joined else Kind.SHRANK
            kind = Kind.MERGED if absorbed else Kind.SPLIT if parts else resized
            parents = tuple(each.group.id for each in everyone) if absorbed or parts else ()
            from_start = all(each.from_start for each in everyone if each.joining)
            change = Change(kind, group, None, joined, left, parents, margins=margins)
            known = tuple(m for other in absorbed for m in other.group.announced)
            self._record(replace(change, from_start=from_start and bool(joined), known=known))
        offspring = [(first.group, part) for part in parts]
        for other in absorbed:
            behind = frozenset(other.group.members).difference(members)
            offspring += [(other.group, part) for part in self._parts(other, behind, set())]
        for parent, part in offspring:
            self._record(self._split_off(parent, part))

    def _parts(self, outlook: _Outlook, leaving: Set[str], parting: Set[str]) -> list[Finding]:
        """The groups that those who leave make by themselves, or that the search finds."""
        group, apart = outlook.group, {*leaving, *outlook.review.apart}
        parts: list[Finding] = []
        for part in self._news.parts.get(group.id, ()):
            inside = set(part.accounts.members).intersection(group.members)
            if inside <= apart and (inside & leaving or inside <= parting):
                parts.append(part)
                apart -= inside
        present = [m for m in apart & leaving if not self._patience.presence.gone(m)]
        if len(present) >= 2:
            parts += [f for f in self._analysis.score([group.part(present)]) if f.margin >= 0]
        return [part for part in parts if not self._tracked_elsewhere(part.accounts, group)]

    def _tracked_elsewhere(self, accounts: AccountSet, parent: Group) -> bool:
        homes = [
            {*without(each.group.members, each.review.apart), *each.joining}
            for each in self._outlooks.values()
            if each.review.seen and each.group.id != parent.id
        ]
        homes += [set(finding.accounts.members) for finding in self._news.groups]
        homes += [set(c.group.members) for c in self._changes if c.is_part]
        members = accounts.members
        return any(2 * len(home.intersection(members)) > len(members) for home in homes)

    def _split_off(self, parent: Group, part: Finding) -> Change:
        group = self._start(part).group
        inherited = {m: parent.joined_at[m] for m in group.members if m in parent.joined_at}
        group = replace(group, joined_at=group.joined_at | inherited)
        outsiders = without(group.members, parent.members)
        return Change(Kind.SPLIT, group, part, outsiders, (), (parent.id,), is_part=True)

    def _start(self, finding: Finding) -> Change:
        """A new group, under the id of a lately ended one if it is much the same."""
        accounts, time = finding.accounts, self._time
        members = accounts.members
        returning = (
            old
            for old, shared in self._matcher.overlapping(self._ended, accounts)
            if 3 * shared >= len(old.members) + len(members)  # Jaccard of a half or more
            and self._groups[old.id].ended_at is not None
        )
        pattern = [accounts.pattern] * self._matcher.separate_patterns
        group = Group(
            "g-" + content_id(12, self._detector, time, members, *pattern),
            *(members, time, time, finding.log10_p, self._patience.newest(members)),
            pattern=accounts.pattern,
            sides=dict(accounts.sides),
            joined_at=dict.fromkeys(members, time),
        )
        if old := next(returning, None):
            joined, left = without(members, old.members), without(old.members, members)
            group = replace(group, id=old.id, case=old.case)
            return Change(Kind.FORMED, group, finding, joined, left, comeback=True)
        return Change(Kind.FORMED, group, finding, from_start=finding.from_start)

    def _record(self, change: Change) -> None:
        self._groups[change.group.id] = change.group
        self._changes.append(change)

    def _scored(self) -> list[Change]:
        """The changes, each with the test of its group as it now is."""
        changes = self._changes
        due = [n for n, c in enumerate(changes) if not c.finding and c.kind is not Kind.DISSOLVED]
        findings = self._analysis.score([changes[n].group.accounts for n in due]) if due else ()
        for number, finding in zip(due, findings, strict=True):
            pattern, sides = finding.accounts.pattern, dict(finding.accounts.sides)
            group = changes[number].group
            group = replace(group, log10_p=finding.log10_p, pattern=pattern, sides=sides)
            self._groups[group.id] = group
            changes[number] = replace(changes[number], group=group, finding=finding)
        return changes


def _seniority(outlook: _Outlook) -> tuple[bool, int, bool, int, str]:
    group, review = outlook.group, outlook.review
    staying = len(group.members) - len(review.apart)
    return not review.seen, -staying, not group.announced, group.formed_at, group.id


def _aligned(accounts: AccountSet, known: Mapping[str, str]) -> dict[str, str]:
    """Sides `a` and `b` are only labels, so they are swapped if that agrees with those known."""
    sides: Iterable[tuple[str, str]] = accounts.sides.items()
    agreement = sum(1 if known[m] == side else -1 for m, side in sides if m in known)
    swap = {"a": "b", "b": "a"} if agreement < 0 else {}
    return {member: swap.get(side, side) for member, side in sides}
