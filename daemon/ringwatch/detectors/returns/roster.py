"""One run's disjoint groups: those kept from before, those just found, and who joins them."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ringwatch.detectors.returns.candidates import candidates
from ringwatch.detectors.returns.market import Market
from ringwatch.detectors.returns.membership import Membership, current, mostly_known
from ringwatch.detectors.returns.series import Accounts
from ringwatch.detectors.returns.settings import ReturnsSettings
from ringwatch.detectors.returns.significance import Bond, Group, needed_evidence
from ringwatch.detectors.returns.stability import nearest_outsiders, stability
from ringwatch_algorithms.alc.scores import Rows
from ringwatch_algorithms.alc.search import Floats
from ringwatch_algorithms.pool import Pool

_JOINING_SHARE = 0.25  # of the budget; the rest is for new groups
_FOLLOWER_CHARGE = 1.0  # nats; a follower is tried in every window, a founding member in one
_POOLING_CHARGE = 2.0
_LONGEST_CONTEST = 40  # bars; between two groups, only the present counts
_CLEARLY_BETTER = 0.15  # the gain in fit for which an account changes its group


@dataclass(frozen=True)
class Entry:
    group: Group
    margin: float  # nats beyond what the budget needs
    from_start: bool = False
    is_new: bool = False  # found in this run
    stability: Floats | None = None  # worked out for the evidence, unless it is given
    newcomers: Accounts | None = None  # those who joined a known group in this run


class Roster:
    def __init__(self, market: Market, settings: ReturnsSettings) -> None:
        self.market, self.min_stability = market, settings.min_stability
        self.rules = Membership(market)
        needed = needed_evidence(market.snapshot.bars, settings.false_alerts_per_year)
        self.to_form = needed - math.log(1 - _JOINING_SHARE)
        self.to_join = needed - math.log(_JOINING_SHARE)
        self.recent = market.step_of(market.searched[0])
        self._stabilities: dict[Group, Floats] = {}
        self.entries: dict[int, Entry] = {}
        self.owners = np.full(market.size, -1)  # each account's key in `entries`

    def build(self, pool: Pool) -> list[Entry]:
        self._keep_known()
        self._add_new(self.rules.complete(candidates(self.market, self.owners, pool), self.owners))
        self._grow()
        return list(self.entries.values())

    def _keep_known(self) -> None:
        for rows in self.market.known:
            for group in self.rules.keep(rows):
                # The tracker lists an account twice while it moves from one group to another.
                held = self._held_elsewhere(group, self.recent, 0.0)
                for part in self.rules.keep(group.rows[~held]) if held.any() else [group]:
                    self._enter(self._entry(part))

    def _add_new(self, groups: list[Group]) -> None:
        groups = [group for group in groups if group.surprise >= self.to_form]
        groups.sort(key=lambda group: -float(group.evidence[group.step]))
        sums, steps = [group.sums[group.step] for group in groups], [group.step for group in groups]
        for group, similarities in zip(groups, self.market.similarities(sums, steps), strict=True):
            if new := self._new_part(group, similarities):
                self._enter(replace(self._entry(new), from_start=new.from_start, is_new=True))

    def _new_part(self, group: Group | None, similarities: Rows) -> Group | None:
        """What remains of a candidate that is stable, not taken, and still passes the test."""
        while (
            group and group.surprise >= self.to_form and not mostly_known(group.rows, self.owners)
        ):
            failing = self._held_elsewhere(group, group.step, _CLEARLY_BETTER)
            if not failing.any():
                failing = self._unstable(group, similarities)
            if not failing.any():
                # What two members of one group share was known, and is no evidence for another.
                owners = self.owners[group.rows]
                _, firsts = np.unique(owners[owners >= 0], return_index=True)
                apart = np.append(group.rows[owners < 0], group.rows[owners >= 0][firsts])
                tested = group if len(apart) == group.size else Group(self.market, apart)
                return group if tested.surprise >= self.to_form else None
            group = self.rules.trim(group.rows[~failing])
        return None

    def _grow(self) -> None:
        """Try every account against every group, in windows of several lengths."""
        market, entries = self.market, dict(self.entries)
        near: dict[int, set[int]] = {key: set() for key in entries}
        promising = set()
        for step in {market.step_of(window) for window in (*market.searched, market.bars)}:
            sums = [entry.group.sums[step] for entry in entries.values()]
            to_follow = self.rules.least_fit(step, self.rules.member_bar + _FOLLOWER_CHARGE)
            to_lead = self.rules.least_fit(step, math.log(market.size) + self.to_join)
            similar = market.similarities(sums, [step] * len(sums))
            for key, fits in zip(entries, similar, strict=True):
                fits[entries[key].group.rows] = 0
                near[key].update(np.flatnonzero(fits >= to_follow).tolist())
                if fits.max() >= to_lead:
                    promising.add(key)
        for key, entry in entries.items():
            if key in promising and near[key] and self.entries.get(key) is entry:
                self._admit(entry, np.array(sorted(near[key])), len(entries))

    def _admit(self, entry: Entry, near: Accounts, groups: int) -> None:
        """One newcomer must pass the test. Others then come along on a member's evidence."""
        inside, needed = entry.group.rows, self.to_join + math.log(groups)
        joining: list[Accounts] = []
        bonds: list[Bond] = []
        pooled_signs = 0.0
        for key in np.unique(self.owners[near]):
            if key >= 0:
                other = self.entries[key].group.rows
                bond = Bond(self.market, inside, other)
                if self._holds(bond) and min(bond.surprises) >= needed:
                    joining.append(other)
                    bonds.append(bond)
                    continue
            for row in near[self.owners[near] == key, None]:
                bond = Bond(self.market, inside, row)
                if self._holds(bond) and (key < 0 or self._wins(row[0], bond.mean, bond.step)):
                    joining.append(row)
                    bonds.append(bond)
                    # Signs give at most a bit a bar, but unrelated accounts toss their own coins.
                    pooled_signs += max(bond.surprises[1] - _POOLING_CHARGE, 0) * (key < 0)
        surprises = (bond.surprises for bond in bonds)
        strengths = (min(correlation, max(signs, pooled_signs)) for correlation, signs in surprises)
        margin = max(strengths, default=0.0) - needed
        if margin >= 0 and (grown := self._with_stable(inside, np.concatenate(joining))):
            margin = max(margin, self._entry(grown).margin)
            old = entry.from_start if entry.is_new else all(bond.from_start for bond in bonds)
            newcomers = None if entry.is_new else np.setdiff1d(grown.rows, inside)
            self._enter(Entry(grown, margin, old, entry.is_new, newcomers=newcomers))

    def _with_stable(self, inside: Accounts, newcomers: Accounts) -> Group | None:
        """The group with those newcomers that pass the bootstrap over the bars since they came."""
        grown = Group(self.market, np.union1d(inside, newcomers))
        grown.step = Bond(self.market, inside, newcomers).step
        (similarities,) = self.market.similarities([grown.sums[grown.step]], [grown.step])
        rows = np.union1d(inside, grown.rows[~self._unstable(grown, similarities)])
        return Group(self.market, rows, established=True) if len(rows) > len(inside) else None

    def _holds(self, bond: Bond) -> bool:
        strong = bond.evidence[bond.step] >= self.rules.member_bar + _FOLLOWER_CHARGE
        return bool(bond.is_tight and strong and current(bond)[0])

    def _unstable(self, group: Group, similarities: Rows) -> NDArray[np.bool_]:
        self._stabilities[group] = stability(group, nearest_outsiders(group, similarities))
        return self._stabilities[group] < self.min_stability

    def _wins(self, row: int, fits: Floats, step: int, lead: float = _CLEARLY_BETTER) -> bool:
        """Whether an account lately fits a rival group better than the one that it is in."""
        own = self.entries[self.owners[row]].group
        own_fits = own.fits[:, np.searchsorted(own.rows, row)]
        step = min(step, self.market.step_of(_LONGEST_CONTEST))
        gains = fits - own_fits
        return bool(gains[step] > lead and gains[min(step, self.recent)] > 0)

    def _held_elsewhere(self, group: Group, step: int, lead: float) -> NDArray[np.bool_]:
        held = self.owners[group.rows] >= 0
        for place in np.flatnonzero(held):
            held[place] = not self._wins(group.rows[place], group.fits[:, place], step, lead)
        return held

    def _entry(self, group: Group) -> Entry:
        return Entry(group, group.surprise - self.to_form, stability=self._stabilities.get(group))

    def _enter(self, entry: Entry) -> None:
        """Add a group, taking its members out of any that they were in."""
        rows = entry.group.rows
        losers = [self.entries.pop(key) for key in np.unique(self.owners[rows]) if key >= 0]
        for loser in losers:
            self.owners[loser.group.rows] = -1
        self.entries[int(rows[0])], self.owners[rows] = entry, rows[0]
        for loser in losers:
            for part in self.rules.keep(np.setdiff1d(loser.group.rows, rows)):
                self._enter(
                    replace(self._entry(part), from_start=loser.from_start, is_new=loser.is_new)
                )
