"""What is already known about how accounts are related."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ringwatch.detectors.analysis import Members, Pattern
from ringwatch.reference import Account, Reference

_UNLISTED = Account()
Party = tuple[str, str]


class KnownSet(NamedTuple):
    """Accounts that an analyst has marked as known to be related."""

    accounts: frozenset[str]
    reason: str


@dataclass(frozen=True)
class Relations:
    reference: Reference
    known_sets: Sequence[KnownSet] = ()

    def parties(self, accounts: Iterable[str], pattern: Pattern) -> dict[Party, list[str]]:
        """The accounts by who decides for them. Only ties between parties are unexplained.

        An affiliation explains acting together, and an index tracker decides nothing. Neither
        excuses trading ahead or opposite, which is the offence itself.
        """
        together, parties = pattern is Pattern.TOGETHER, dict[Party, list[str]]()
        for account in accounts:
            facts = self.reference.accounts.get(account, _UNLISTED)
            if together and facts.passive:
                continue
            owner = ("affiliation", facts.affiliation) if together and facts.affiliation else None
            party = owner or ("portfolio", facts.portfolio or account)
            parties.setdefault(party, []).append(account)
        return parties

    def one_for_each_party(
        self, members: Members, pattern: Pattern, fits: Mapping[str, float]
    ) -> Members:
        """The member of each party that fits the group best."""
        parties = self.parties(members, pattern).values()
        return tuple(sorted(max(each, key=lambda m: fits.get(m, 0)) for each in parties))

    def explain(self, members: Members, pattern: Pattern) -> str | None:
        """Why it is no news that these accounts are a group."""
        parties = self.parties(members, pattern)
        if len(parties) < 2:
            return self._one_party(members, parties)
        for known in self.known_sets:
            if known.accounts.issuperset(m for each in parties.values() for m in each):
                return f"the members are known to be related: {known.reason[:200]}"
        return None

    def affiliations(self, members: Members) -> list[str]:
        names = (self.reference.accounts.get(m, _UNLISTED).affiliation for m in members)
        return sorted(set(filter(None, names)))

    def _one_party(self, members: Members, parties: Mapping[Party, list[str]]) -> str:
        facts = [self.reference.accounts.get(member, _UNLISTED) for member in members]
        if facts[0].affiliation and len({each.affiliation for each in facts}) == 1:
            return f"all members share the affiliation {facts[0].affiliation[:200]}"
        if not parties:
            return "all members are index trackers"
        if any(each.passive for each in facts):
            return "all members but those of one affiliation are index trackers"
        return "all members are share classes of one portfolio"
