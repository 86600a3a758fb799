"""What a run's proposals add to the groups that are already known."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ringwatch.detectors.analysis import AccountSet, Analysis, Finding, Members, Support
from ringwatch.tracking.groups import Group, GroupIndex, subset, without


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
            old, fresh = self.overlapping(known, accounts), self.overlapping(accepted, accounts)
            margin = self._margin_beyond(finding, old + fresh, supports)
            continued = [g for g, shared in old + fresh if 2 * shared > len(g.members)]
            if margin < 0:
                if old and 2 * old[0][1] > len(accounts.members):
                    news.parts[old[0][0].id].append(finding)
            elif continued:
                news.extensions[continued[0].id].append((finding, margin))
            else:
                news.groups.append(finding)
                key = str(len(news.groups))
                accepted.add(Group(key, accounts.members, 0, 0, 0, 0, pattern=accounts.pattern))
        return news

    def _margin_beyond(
        self, finding: Finding, groups: list[tuple[Group, int]], supports: Mapping[str, Support]
    ) -> float:
        """What two members of one group share was known, so each group counts as one member."""
        if not groups:
            return finding.margin
        members: Members = finding.accounts.members
        for group, _ in groups:
            fits = supports[group.id].members if group.id in supports else {}
            shared = sorted(set(members).intersection(group.members))
            shared.sort(key=lambda member: -fits.get(member, 0))
            members = without(members, shared[1:])
        if len(members) < 2:
            return -1
        return self.analysis.score([subset(finding.accounts, members)])[0].margin
