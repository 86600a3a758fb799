"""The co-trading tests, in the tracker's terms: names for codes, and powers of ten."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ringwatch.detectors.analysis import AccountSet, Finding, Members, Neighbour, Pattern
from ringwatch.detectors.trades.settings import TradesSettings
from ringwatch.feeds.id_index import Ids
from ringwatch_algorithms.cotrading import AHEAD, OPPOSITE, TOGETHER, Group, Market, Search, Tester

PATTERNS = {TOGETHER: Pattern.TOGETHER, AHEAD: Pattern.AHEAD, OPPOSITE: Pattern.OPPOSITE}
_CODES = {pattern: code for code, pattern in PATTERNS.items()}
NO_EVIDENCE = -100.0  # a margin that stays finite, for JSON
NEIGHBOURS = 10


def powers_of_ten(evidence: float) -> float:
    return max(round(evidence / math.log(10), 4), NO_EVIDENCE)


class Scorer:
    def __init__(self, market: Market, accounts: Ids, settings: TradesSettings) -> None:
        self.names, self._codes = accounts
        self.tester = Tester(market, self.names.__getitem__)
        self.search = Search(self.tester, settings.false_alerts_per_year)
        # Once the window slides, its start is no longer the start of the data.
        self.whole_history = (
            len(market.times) < settings.history and 2 * market.decisions < settings.max_trades
        )

    def trading(self, members: Iterable[str]) -> list[int]:
        """The codes of those with trades in the window."""
        counts = self.tester.market.by_account.lengths
        codes = (self._codes.get(member, len(counts)) for member in members)
        return [code for code in codes if code < len(counts) and counts[code]]

    def group_of(self, accounts: AccountSet) -> Group | None:
        """None if too few of them trade for the pattern to show."""
        codes = self.trading(accounts.members)
        leaders = [code for code in codes if accounts.sides.get(self.names[code]) == "leader"]
        if len(codes) < 2 or (
            accounts.pattern == Pattern.AHEAD and len(leaders) in (0, len(codes))
        ):
            return None
        return self.tester.group(codes, _CODES[accounts.pattern], leaders)

    def sides(self, group: Group) -> dict[str, str]:
        if group.pattern == TOGETHER:
            return {}
        if group.pattern == AHEAD:
            second, words = set(group.accounts[group.leaders :]), ("leader", "follower")
        elif (buyers := self.tester.buyers(group)) is None:
            return {}
        else:
            second, words = buyers, ("a", "b")
        return dict(sorted((self.names[code], words[code in second]) for code in group.accounts))

    def account_set(self, group: Group) -> AccountSet:
        members = tuple(sorted(self.names[code] for code in group.accounts))
        return AccountSet(members, PATTERNS[group.pattern], self.sides(group))

    def finding(self, group: Group) -> Finding:
        log10_p = min(-powers_of_ten(self.tester.evidence(group)), 0.0)
        margin = powers_of_ten(self.search.margin(group))
        return Finding(self.account_set(group), log10_p, margin, self.from_start(group))

    def from_start(self, group: Group, account: int | None = None) -> bool:
        """Whether the wait for its first episode, or that member's, was no longer than usual."""
        test = self.tester.test(group)
        rows = test.participation
        if account is not None:
            rows = rows[test.present[:, group.accounts.index(account)][test.episode_of_row]]
        bars = np.unique(rows["bar"][rows["chance"] < 0.5])
        if len(bars) < 2 or not self.whole_history:
            return False
        gaps = np.sort(np.diff(bars))
        usual = gaps[(len(gaps) - 1) // 2]
        # One early match by chance, and then a long gap, is not a beginning.
        return bool(bars[0] <= 1.5 * usual and gaps[-1] <= 6 * usual)

    def score(self, accounts: AccountSet) -> Finding:
        """A set keeps its pattern for as long as that passes. Otherwise the best one is taken."""
        codes = self.trading(accounts.members)
        if len(codes) < 2:
            return Finding(accounts, 0.0, NO_EVIDENCE)
        group = self.group_of(accounts)
        if group is None or self.search.margin(group) < 0:
            best = self._best_pattern(codes)
            if group is None or self.search.margin(best) >= 0:
                group = best
        finding = self.finding(group)
        pattern, sides = finding.accounts.pattern, finding.accounts.sides
        if sides and pattern == accounts.pattern:
            sides = {**accounts.sides, **sides}
        return replace(finding, accounts=replace(accounts, pattern=pattern, sides=sides))

    def named_in_advance(self, members: Members) -> tuple[AccountSet, float] | None:
        """The best pattern, and a log10 p-value that pays only for that choice and its start."""
        codes = self.trading(members)
        if len(codes) < 2:
            return None
        group = self._best_pattern(codes)
        choices = (2 + len(codes)) * len(self.tester.market.times)
        test = self.tester.test(group)
        # Whoever asks has often seen the one meeting already, so it cannot be the proof.
        evidence = test.evidence - math.log(choices) if len(set(test.anchors["bar"])) > 1 else 0
        return replace(self.account_set(group), members=members), min(-powers_of_ten(evidence), 0.0)

    def nearest(self, account: str) -> list[Neighbour]:
        """Those with most evidence. Similarity is the share of a pair's decisions that match."""
        tester, ranked = self.tester, []
        for code in self.trading([account]):
            for other in tester.frequent_company(code)[: 5 * NEIGHBOURS]:
                test = tester.test(self._best_pattern([code, other]))
                decisions = tester.market.by_account.lengths[[code, other]].sum()
                if len(test.participation):
                    similarity = round(float(len(test.participation) / decisions), 4)
                    ranked.append((-test.evidence, Neighbour(self.names[other], similarity)))
        nearest = [neighbour for _, neighbour in sorted(ranked)[:NEIGHBOURS]]
        return sorted(nearest, key=lambda neighbour: -neighbour.similarity)

    def _best_pattern(self, codes: list[int]) -> Group:
        return self.tester.best_reading(self.tester.readings(codes))
