"""Why a change is stored for review but not sent."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ringwatch.reference import Account, Reference
from ringwatch.tracking.coverage import Arrivals
from ringwatch.tracking.groups import Change, Kind


class KnownSet(NamedTuple):
    """Accounts that an analyst has marked as known to be related."""

    accounts: frozenset[str]
    reason: str


@dataclass(frozen=True)
class Holdback:
    reference: Reference
    known_sets: Sequence[KnownSet]
    arrivals: Arrivals
    rebaseline: bool

    def judge(self, change: Change) -> tuple[Change, str | None]:
        """The change, as `existing` if it is not new, and any reason to suppress it."""
        members, reason = change.group.members, None
        added = members if change.kind is Kind.FORMED else change.joined
        if self.rebaseline:
            reason = "the detector's settings changed"
        elif not change.comeback and self.arrivals.explain(members, added):
            reason = "its accounts are still being loaded"
        elif change.joined and change.finding and change.finding.from_start:
            reason = "those who joined have been with it from the start"
        if reason and change.kind is Kind.FORMED:
            change = replace(change, kind=Kind.EXISTING)
        if change.kind is Kind.EXISTING and not self.rebaseline:
            reason = None
        if change.left and self._relation(members):
            change = replace(change, explained=True)
        # Those who left count, so an outsider's leaving is sent, as its joining was.
        return change, self._relation({*members, *change.left}) or reason

    def _relation(self, accounts: Iterable[str]) -> str | None:
        facts = [self.reference.accounts.get(account, Account()) for account in accounts]
        if facts[0].affiliation and len({fact.affiliation for fact in facts}) == 1:
            return f"all members share the affiliation {facts[0].affiliation[:200]}"
        if all(fact.passive for fact in facts):
            return "all members are index trackers"
        for known in self.known_sets:
            if known.accounts.issuperset(accounts):
                return f"the members are known to be related: {known.reason[:200]}"
        return None
