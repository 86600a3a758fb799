"""From pairs that met to groups that beat the false-alert budget."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ringwatch_algorithms.budget import needed_evidence
from ringwatch_algorithms.cotrading.closeness import AHEAD, TOGETHER
from ringwatch_algorithms.cotrading.decisions import CROWD_STEPS
from ringwatch_algorithms.cotrading.episodes import pair_peaks
from ringwatch_algorithms.cotrading.groups import (
    DIGITS,
    ROUGH_ERROR,
    SLACK,
    TELLING_TURNS,
    Group,
    Tester,
)
from ringwatch_algorithms.cotrading.history import LONGEST_LAG
from ringwatch_algorithms.cotrading.seeds import Task, seed_pairs
from ringwatch_algorithms.pool import Pool

# A large group multiplies any small error in the null, so each member must prove its own tie.
FOUNDING_TIE = 3.0
GROWING_TIE = -2.0  # lower, as a tie looks weak until the rest of the ring is in the group
GROWING_ROUNDS = 6  # a circle grows by only two members a round
FRUITLESS_PER_BAR = 30  # after so many seeds came to nothing, only pairs that pass are grown
LIKELY_TIE = -5.0  # enough to put an outsider's episodes down to the group
BETTER_READING = 7.0  # by which another pattern must beat a group's, to be a finding of its own
JOINING_TRIES = 20  # the groups and moments at which an outsider gets a chance to join, a year
SEEDING_READS = 30_000_000  # of past decisions in one search, as far as the depths allow
DEPTHS = 24, 512
# Testing a pair reads all of its decisions, and has a fixed cost besides.
READS_PER_BAR, READS_PER_DECISION, READS_PER_TEST = 30_000, 6, 100
READS_FOR_CHEAP_PAIRS = 30_000  # in each search, for those that promise most for each read
PAIRS_PER_ACCOUNT = 3  # under each pattern, since a circle seems to suit all of them
TASKS = 8


class Search:
    def __init__(self, tester: Tester, false_alerts_per_year: float) -> None:
        self.tester, self._budget = tester, false_alerts_per_year
        self.joining_tie = max(math.log(JOINING_TRIES / false_alerts_per_year), FOUNDING_TIE)
        self._candidates: dict[Group, dict[int, float]] = {}

    @cached_property
    def needed(self) -> float:
        """The evidence that chance reaches no more often than the budget allows."""
        return round(needed_evidence(self.tester.market.times, self._budget), DIGITS)

    def margin(self, group: Group) -> float:
        """By how much a group beats the budget, or else by how much it fails any condition."""
        tester = self.tester
        margin = tester.evidence(group) - self.needed
        if margin < 0 or len(group.accounts) == 2:
            return margin
        slack = min(self._ties(group).values()) - FOUNDING_TIE
        if group.pattern != AHEAD:  # two rings are not one
            apart = sum(map(tester.evidence, tester.halves(group)))
            slack = min(slack, tester.evidence(group) - apart + math.log(SLACK))
        return margin if slack >= 0 else slack

    def candidates(self, group: Group) -> dict[int, float]:
        """Outsiders that may join, with the margin of each."""
        if group not in self._candidates:
            ties = self.tester.candidates(group, self.joining_tie)
            self._candidates[group] = {
                account: tie - self.joining_tie
                for account, tie in ties.items()
                if not self._keeps_its_turn(account, group)
            }
        return self._candidates[group]

    def find(
        self, keys_by_bar: Mapping[int, NDArray[np.int32]], known: Sequence[Group], pool: Pool
    ) -> list[Group]:
        """New groups that gained evidence in these bars, strongest first."""
        tester = self.tester
        earliest = min(keys_by_bar, default=0) - LONGEST_LAG
        grown: list[Group] = []
        tries = FRUITLESS_PER_BAR * len(keys_by_bar)
        for seed in self._seeds(keys_by_bar, known, pool):
            if tries <= 0 and self.margin(seed) < 0:
                continue
            if tester.test(seed).peak_bar >= earliest and not self._explained(seed, known, grown):
                group = self._grow(seed)
                if group not in grown and self.margin(group) >= 0:
                    grown.append(group)
                else:
                    tries -= 1
        found: list[Group] = []
        for group in sorted(grown, key=lambda group: -tester.evidence(group)):
            if not self._explained(group, known, found):
                found.append(group)
        return found

    def _seeds(
        self, keys_by_bar: Mapping[int, NDArray[np.int32]], known: Sequence[Group], pool: Pool
    ) -> Iterator[Group]:
        tester, market = self.tester, self.tester.market
        decisions = int(np.diff(market.kinds_before.sum(axis=1))[list(keys_by_bar)].sum())
        depth = int(np.clip(SEEDING_READS / ((LONGEST_LAG + 1) * max(decisions, 1)), *DEPTHS))
        # The busier the market, the more pairs meet twice by chance.
        busy = max(market.decisions / len(market.times) / 500, 1)
        least = int(CROWD_STEPS * (0.7 * math.log2(market.accounts) + 1.5 * math.log2(busy)))
        # One instrument's bars are read in a row, since they have most of their accounts in common.
        labels = [(keys >> 1).astype(np.int64) << 16 | bar for bar, keys in keys_by_bar.items()]
        ordered = np.sort(np.concatenate([np.empty(0, np.int64), *labels]))
        ordered = ordered[np.diff(ordered, prepend=-1) > 0]
        crowds = np.column_stack([ordered >> 16, ordered & 0xFFFF])
        parts = TASKS if decisions > 10_000 else 1
        tasks = [Task(crowds[crowds[:, 0] % parts == part], depth, least) for part in range(parts)]
        pairs = np.concatenate([np.empty((0, 4), np.int32), *pool.map(seed_pairs, tasks, market)])
        # Over many bars the same pairs come up again and again, and are tested once.
        allowance = READS_PER_BAR * math.isqrt(len(keys_by_bar)) + READS_PER_DECISION * decisions
        pairs = _most_promising(tester, _outside(pairs, known), allowance)
        # A pair can be the start of a group if it pays for one of its names.
        wanted = tester.naming_costs(pairs[:, :2]).min(axis=1) + math.log(len(market.times)) / 2
        rows = np.array_split(np.arange(len(pairs)), TASKS if len(pairs) > 100 else 1)
        batches = [(pairs[part].astype(np.int64), wanted[part]) for part in rows]
        surplus = (np.concatenate(pool.map(pair_peaks, batches, market)) - wanted).round(DIGITS)
        promising = surplus >= 0
        ranked = sorted(
            (-score, tester.name(first), tester.name(second), pattern, first, second)
            for score, (first, second, pattern) in zip(
                surplus[promising].tolist(), pairs[promising].tolist(), strict=True
            )
        )
        for *_, pattern, first, second in ranked:
            yield tester.group([first, second], pattern, [first])

    def _grow(self, seed: Group) -> Group:
        """Add all who are likely, then drop the weakest until every member proves its tie."""
        tester = self.tester
        group = self._with_fellow_leaders(seed)
        for _ in range(GROWING_ROUNDS):
            at_best = tester.evidence(group) + tester.prospects(group, 0)[1].sum() + ROUGH_ERROR
            if at_best < self.needed:
                break
            newcomers = [
                account
                for account in tester.candidates(group, GROWING_TIE)
                if not self._keeps_its_turn(account, group, TELLING_TURNS)
            ]
            if not newcomers:
                break
            group = tester.changed(group, [*group.accounts, *newcomers])
        while len(group.accounts) > 2:
            ties = self._ties(group)
            weak = sorted((a for a in ties if ties[a] < FOUNDING_TIE), key=ties.__getitem__)
            if not weak:
                break
            group = tester.changed(group, set(group.accounts) - set(weak[: 1 + len(weak) // 4]))
        if len(group.accounts) > 3 and tester.evidence(group) >= self.needed > self.margin(group):
            group = max([group, *tester.halves(group)], key=self.margin)
        if tester.evidence(group) < self.needed:
            if self.margin(seed) < 0:
                return group
            group = seed  # a passing companion must not spoil a pair that stands alone
        # The same episodes may fit another pattern better, which must then pass on its own.
        others = [
            other
            for other in tester.readings(group.accounts)
            if tester.test(group).repeats(tester.test(other))
        ]
        return self._with_fellow_leaders(tester.best_reading([group, *others]))

    def _with_fellow_leaders(self, group: Group) -> Group:
        """Several may trade ahead of one account, and each is seeded as a pair."""
        tester = self.tester
        if group.pattern != AHEAD or len(group.accounts) != group.leaders + 1:
            return group
        together = tester.group(group.accounts, TOGETHER)
        if not tester.trails(together, group.accounts[-1]):
            return group
        fellows = tester.candidates(together, self.joining_tie)
        leaders = [*group.accounts[:-1], *fellows]
        wider = tester.group([*leaders, group.accounts[-1]], AHEAD, leaders)
        return wider if self.margin(wider) > max(self.margin(group), 0) else group

    def _ties(self, group: Group) -> dict[int, float]:
        """A member proves itself over the group's whole life, or else as a newcomer would."""
        ties, newcomer = {}, self.joining_tie - FOUNDING_TIE
        for account in group.accounts[group.leaders == 1 :]:
            tie = self.tester.tie(group, account)
            ties[account] = min(tie, max(self.tester.lifelong_tie(group, account), tie - newcomer))
        return ties

    def _keeps_its_turn(self, account: int, group: Group, least: int = 2) -> bool:
        """One who is nearly always first, or last, is no member but ahead of it, or behind."""
        if group.pattern != TOGETHER:
            return False
        whole = self.tester.changed(group, [*group.accounts, account])
        return self.tester.leads(whole, account, least) or self.tester.trails(whole, account)

    def _explained(self, group: Group, known: Sequence[Group], found: Sequence[Group]) -> bool:
        tester, accounts = self.tester, set(group.accounts)
        for other in [*known, *found]:
            outsiders = accounts.difference(other.accounts)
            if group.pattern == other.pattern and not outsiders:
                return True
            if other.pattern != TOGETHER and outsiders == accounts:
                continue
            if not tester.test(group).repeats(tester.test(other)):
                continue
            if group.pattern == other.pattern == TOGETHER:
                return True  # its outsiders will join when they have proved their ties
            if group.pattern != other.pattern and (
                tester.evidence(group) > tester.evidence(other) + BETTER_READING
            ):
                continue
            if all(
                tester.tie(other, account) > LIKELY_TIE and not self._keeps_its_turn(account, other)
                for account in outsiders
            ) and (group.pattern != other.pattern or outsiders <= self.candidates(other).keys()):
                return True
        return False


def _outside(pairs: NDArray[np.int32], groups: Sequence[Group]) -> NDArray[np.int32]:
    """The pairs that are not in one group of their own pattern."""
    inside = np.zeros(len(pairs), bool)
    members = [account for group in groups for account in group.accounts]
    rows = np.flatnonzero(np.isin(pairs[:, :2], members).all(axis=1))
    for group in groups if len(rows) else ():
        both = np.isin(pairs[rows, :2], group.accounts).all(axis=1)
        inside[rows] |= both & (pairs[rows, 2] == group.pattern)
    return pairs[~inside]


def _most_promising(tester: Tester, pairs: NDArray[np.int32], allowance: int) -> NDArray[np.int32]:
    """The best pairs, without their scores, whose tests fit the allowance, and some cheap ones."""
    accounts, places = np.unique(pairs[:, :2], return_inverse=True)
    accounts = accounts.tolist()
    by_name = sorted(range(len(accounts)), key=lambda place: tester.name(accounts[place]))
    # From here on accounts go by the order of their names, so that no tie follows a code.
    ranks, patterns = np.argsort(by_name)[places.reshape(-1, 2)], pairs[:, 2]
    ranks[patterns != AHEAD] = np.sort(ranks[patterns != AHEAD], axis=1)
    labels = ranks[:, 0] << 33 | ranks[:, 1] << 2 | patterns
    order = np.lexsort((labels, -pairs[:, 3]))
    order = order[np.sort(np.unique(labels[order], return_index=True)[1])]
    # A few pairs for each account are enough, so that a crowd of clones cannot take every place.
    listed = (ranks[order] << 2 | patterns[order, None]).ravel()
    by_account, turns = np.argsort(listed, kind="stable"), np.empty(len(listed), np.int64)
    turns[by_account] = np.arange(len(listed)) - np.searchsorted(
        listed[by_account], listed[by_account]
    )
    order = order[turns.reshape(-1, 2).min(axis=1) < PAIRS_PER_ACCOUNT]
    codes = np.array(accounts, np.int32)[by_name][ranks[order]]
    reads = tester.market.by_account.lengths[codes].sum(axis=1) + READS_PER_TEST
    best = np.searchsorted(reads.cumsum(), allowance) + 1
    # Dealers and funds meet every day, and their long histories would use up every allowance.
    rest = best + np.argsort(-pairs[order[best:], 3] / reads[best:], kind="stable")
    cheap = rest[: np.searchsorted(reads[rest].cumsum(), READS_FOR_CHEAP_PAIRS)]
    chosen = np.column_stack([codes, patterns[order]])
    return np.concatenate([chosen[:best], chosen[cheap]])
