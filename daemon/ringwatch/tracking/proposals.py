"""What a run's proposals add to the groups that are already known."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ringwatch.detectors.analysis import AccountSet, Analysis, Finding, Support
from ringwatch.tracking.groups import Group, GroupIndex, Hold, subset, without


@dataclass
class News:
    groups: list[Finding] = field(default_factory=list)
    # By group id: proposals that would extend it, with the margin of what they add.
    extensions: dict[str, list[tuple[Finding, float]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    # By group id: proposals that lie mostly inside it, along which it may split.
    parts: dict[str, list[Finding]] = field(default_factory=lambda: defaultdict(list))


@dataclass(frozen=True)
class Matcher:
    analysis: Analysis
    proposals: Sequence[Finding]
    separate_patterns: bool

    def overlapping(self, index: GroupIndex, accounts: AccountSet) -> list[tuple[Group, int]]:
        """The groups that may stand for some of these accounts, with how many they share."""
        return [
            (group, shared)
            for group, shared in index.overlapping(accounts.members)
            if group.pattern == accounts.pattern or not self.separate_patterns
        ]

    def sort_out(self, known: GroupIndex, supports: Mapping[str, Support]) -> News:
        news, accepted = News(), GroupIndex()
        proposals = [finding for finding in self.proposals if finding.margin >= 0]
        for finding in sorted(proposals, key=lambda each: (-each.margin, each.accounts.members)):
            accounts = finding.accounts
            overlaps = self.overlapping(known, accounts) + self.overlapping(accepted, accounts)
            # A crowd that was too weak to announce explains no ring that is a small part of it.
            overlaps = [
                (group, shared)
                for group, shared in overlaps
                if group.announced
                or group.hold != Hold.EVIDENCE
                or 2 * shared > len(group.members) - _apart(supports.get(group.id))
            ]
            continued = [group for group, shared in overlaps if 2 * shared > len(group.members)]
            explained = [_explained(g, accounts, supports, g in continued) for g, _ in overlaps]
            margin = self._margin_beyond(finding, explained)
            if margin < 0:
                if 2 * overlaps[0][1] > len(accounts.members):
                    news.parts[overlaps[0][0].id].append(finding)
            elif continued:
                news.extensions[continued[0].id].append((finding, margin))
            else:
                news.groups.append(finding)
                key = str(len(news.groups))
                accepted.add(Group(key, accounts.members, 0, 0, 0, 0, pattern=accounts.pattern))
        return news

    def _margin_beyond(self, finding: Finding, explained: list[list[str]]) -> float:
        """What two members of one group share was known, so each group counts as one member."""
        members = without(finding.accounts.members, (m for each in explained for m in each[1:]))
        if len(members) < 2:
            return -1
        if members == finding.accounts.members:
            return finding.margin
        return self.analysis.score([subset(finding.accounts, members)])[0].margin


def _apart(support: Support | None) -> int:
    return sum(fit < 0 for fit in support.members.values()) if support else 0


def _explained(
    group: Group, accounts: AccountSet, supports: Mapping[str, Support], continued: bool
) -> list[str]:
    """The accounts whose ties the group stands for, with the one that fits it best first."""
    fits = supports[group.id].members if group.id in supports else {}
    shared = sorted(set(accounts.members).intersection(group.members))
    shared.sort(key=lambda member: -fits.get(member, 0))
    fitting = [member for member in shared if fits.get(member, 0) >= 0]
    # One that is about to leave is tested as an outsider, or it would leave and join for ever.
    return fitting if continued and fitting else shared
