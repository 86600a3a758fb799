"""Testing a set of accounts, with a charge for every choice that a search could have made."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import breadth_first_order, connected_components, minimum_spanning_tree

from ringwatch_algorithms.cotrading.closeness import AHEAD, OPPOSITE, TOGETHER
from ringwatch_algorithms.cotrading.companions import companions
from ringwatch_algorithms.cotrading.decisions import BUY, DECISION, Records
from ringwatch_algorithms.cotrading.episodes import LAST_LAGS, place_bets
from ringwatch_algorithms.cotrading.history import LONGEST_LAG
from ringwatch_algorithms.cotrading.lists import listed
from ringwatch_algorithms.cotrading.wealth import LEAST_KEPT, Floats, peak
from ringwatch_algorithms.cotrading.window import Market

PATTERN_PRIORS = {TOGETHER: 0.25, AHEAD: 0.2, OPPOSITE: 0.25}  # `AHEAD` is spent 2.5 times
# Chance wins L times the stake at most once in L tries, and in fact far less often: most pairs
# trade too little ever to win that much, and the null errs on the safe side. This much of the slack
# is taken back, and benchmarks/trades_alerts.py measures the rate that results.
SLACK = 100
DIGITS = 6  # evidence is rounded, since the order of a sum follows the codes
TELLING_TURNS = 4  # episodes in which a member keeps its turn, before that is more than luck
KEPT_TESTS = 1024
MOST_CANDIDATES = 200
ROUGH_ERROR = 3.0  # the rough score of a tie is seldom too low by more
CANDIDATE_READS = 300_000  # decisions read in testing one group's candidates, past the first
BUSIEST_SEARCHED = 2000  # an account with more decisions has dealt with almost everyone


class Group(NamedTuple):
    accounts: tuple[int, ...]  # leaders first
    pattern: int
    leaders: int = 0  # for `AHEAD`


class Test:
    """A group's bets. Evidence is the natural logarithm of a likelihood ratio."""

    def __init__(self, market: Market, group: Group) -> None:
        self.group, self._market = group, market
        accounts = np.array(group.accounts, np.int32)
        bets = place_bets(market, accounts, group.pattern, group.leaders)
        self._wins, self._kept, self.counted, self.participation, self._bet_on = bets
        self._among = None
        if group.leaders > 1:  # that the leaders keep meeting is evidence too
            among = self._among = Test(market, Group(group.accounts[: group.leaders], TOGETHER))
            self._wins, self._kept = self._wins + among._wins, self._kept * among._kept
            self.counted = self.counted & among.counted
            self.participation = _with_other_leaders(self.participation, among.participation)
        evidence, self.peak_bar, self.way = peak(self._wins, self._kept, self.counted)
        self.evidence = round(evidence, DIGITS)

    def returns(self, way: int) -> Floats:
        """By bar, the logarithm of what one way of betting returned."""
        return self._wins[:, way] + np.log(np.maximum(self._kept[:, way], LEAST_KEPT))

    @cached_property
    def expected(self) -> float:
        """The matches that chance would give."""
        group, market, anchors = self.group, self._market, self._bet_on
        shares = market.by_account.lengths[list(group.accounts)] / market.decisions
        shares[: group.leaders] = 0
        places, place_of = np.unique(anchors["places"], return_inverse=True)
        chances = -np.expm1(-np.outer(places, shares))
        anyway = chances.sum(axis=1)[place_of] - chances[place_of, anchors["member"]]
        among = self._among.expected if self._among else 0
        return float(np.maximum(anyway, anchors["matched"]).sum() + among)

    @cached_property
    def starts(self) -> NDArray[np.intp]:
        """Each episode's first row of `participation`."""
        episodes = self.participation["episode"]
        return np.flatnonzero(episodes != np.append(-1, episodes[:-1]))

    @cached_property
    def anchors(self) -> Records:
        return self.participation[self.starts]

    @cached_property
    def episode_of_row(self) -> NDArray[np.int64]:
        return np.searchsorted(self.starts, np.arange(len(self.participation)), "right") - 1

    @cached_property
    def present(self) -> NDArray[np.bool_]:
        """By episode and member."""
        present = np.zeros((len(self.starts), len(self.group.accounts)), bool)
        present[self.episode_of_row, self.participation["member"]] = True
        return present

    @cached_property
    def links(self) -> NDArray[np.int64]:
        """The episodes that two members share. Across sides, the leader or seller is the row."""
        present = self.present.astype(np.int64)
        if self.group.pattern == TOGETHER:
            return np.triu(present.T @ present, 1)
        first = np.zeros_like(present)
        first[np.arange(len(first)), self.anchors["member"]] = 1
        first[:, : self.group.leaders] = present[:, : self.group.leaders]
        return first.T @ (present - first)

    @cached_property
    def occasions(self) -> set[tuple[int, int]]:
        """The instruments and bars within reach of its episodes."""
        reach = range(-LONGEST_LAG, LONGEST_LAG + 1)
        anchors = self.anchors[["key", "bar"]].tolist()
        return {(key >> 1, bar + lag) for key, bar in anchors for lag in reach}

    def repeats(self, other: "Test") -> bool:
        """Whether most of its episodes are the other's, seen again."""
        anchors = self.anchors[["key", "bar"]].tolist()
        return 2 * sum((key >> 1, bar) in other.occasions for key, bar in anchors) > len(anchors)


def _with_other_leaders(ahead: Records, among: Records) -> Records:
    """Add to each episode the leaders who matched its anchor in the same bar."""
    episodes = {
        (key, bar): number for number, key, bar in ahead[["episode", "key", "bar"]].tolist()
    }
    present = set(ahead[["episode", "member"]].tolist())
    among = among.copy()
    among["episode"] = [episodes.get(place, -1) for place in among[["key", "bar"]].tolist()]
    new = [row[0] >= 0 and row not in present for row in among[["episode", "member"]].tolist()]
    rows = np.concatenate([ahead, among[np.array(new, bool)]])
    return rows[np.argsort(rows["episode"], kind="stable")]


class Tester:
    """Tests groups in one market. `name` sorts accounts, so that no tie is broken by a code."""

    def __init__(self, market: Market, name: Callable[[int], Any]) -> None:
        self.market, self.name = market, name
        self.test: Callable[[Group], Test] = lru_cache(KEPT_TESTS)(partial(Test, market))

    def group(self, accounts: Iterable[int], pattern: int, leaders: Iterable[int] = ()) -> Group:
        leading = set(leaders) if pattern == AHEAD else set()
        ordered = sorted(accounts, key=lambda account: (account not in leading, self.name(account)))
        return Group(tuple(ordered), pattern, len(leading.intersection(ordered)))

    def changed(self, group: Group, accounts: Iterable[int]) -> Group:
        """The same pattern and leaders, among these accounts."""
        return self.group(accounts, group.pattern, group.accounts[: group.leaders])

    def naming_costs(self, accounts: Any) -> NDArray[np.float64]:
        """Minus the logarithm of each account's prior. The few busy ones are cheap to name."""
        market = self.market
        shares = market.by_account.lengths[np.asarray(accounts)] / market.decisions
        return -np.log((1 / market.accounts + shares) / 2)  # type: ignore[no-any-return]

    def evidence(self, group: Group) -> float:
        """What is left after paying for the pattern, the size and the names."""
        size = len(group.accounts)
        if size < 2:
            return -math.inf
        orders = math.lgamma(group.leaders + 1) + math.lgamma(size - group.leaders + 1)
        names = -self.naming_costs(group.accounts).sum()
        if group.pattern != AHEAD:
            names = math.log(0.5) + np.logaddexp(names, self._prior_if_alike(group.accounts))
        prior = orders - math.log(size * (size - 1)) + names
        if group.pattern == AHEAD and size == 2:
            # Most often it is any account, just ahead of a busy one or just behind it.
            leader, follower = self.market.by_account.lengths[list(group.accounts)]
            beside_busy = (0.3 * leader + 0.7 * follower) / self.market.decisions
            prior = np.logaddexp(prior, math.log(1.5 * beside_busy / self.market.accounts))
        prior += math.log(PATTERN_PRIORS[group.pattern])
        return round(self.test(group).evidence + float(prior) + math.log(SLACK), DIGITS)

    def _prior_if_alike(self, accounts: tuple[int, ...]) -> float:
        """For names drawn from one band of activity, which spans a factor of four.

        Accounts run by one hand tend to be about equally active. Each account is in two bands.
        """
        market = self.market
        classes = np.frexp(market.by_account.lengths[list(accounts)])[1]
        lowest = np.arange(classes.max() - 1, classes.min() + 1)
        bands = np.maximum(market.activity_counts[lowest] + market.activity_counts[lowest + 1], 2)
        chances = (1 - len(accounts)) * np.log(bands) - math.log(2 * market.accounts)
        return float(np.logaddexp.reduce(chances))

    def tie(self, group: Group, account: int) -> float:
        """What one account adds to the rest over its best stretch, after paying for its name."""
        whole = self.test(self.changed(group, {*group.accounts, account}))
        rest = self.changed(group, set(group.accounts) - {account})
        with_it, without = whole.returns(whole.way), self.test(rest).returns(whole.way)
        # Its mere presence changes the others' stakes and losses, but only wins are to its credit.
        attended = whole.anchors["bar"][whole.present[:, whole.group.accounts.index(account)]]
        added = np.minimum(with_it - without, 0)
        added[attended] = np.minimum(with_it - without, np.maximum(with_it, 0))[attended]
        running = np.cumsum(np.append(0, added * whole.counted))
        # One who trades a bar early moves the others' win to that bar, so no stretch ends there.
        moved = (with_it[:-1] > without[:-1]) & (without[1:] > np.maximum(with_it[1:], 0))
        running = np.delete(running, np.flatnonzero(moved) + 1)
        best = (running - np.minimum.accumulate(running)).max()
        return round(float(best - self.naming_costs([account])[0]), DIGITS)

    def lifelong_tie(self, group: Group, account: int) -> float:
        """What a member adds over the group's whole life, the episodes that it missed included."""
        rest = self.test(self.changed(group, set(group.accounts) - {account}))
        added = self.test(group).evidence - max(rest.evidence, 0)
        return round(float(added - self.naming_costs([account])[0]), DIGITS)

    def candidates(self, group: Group, least: float) -> dict[int, float]:
        """The outsiders whose tie is at least that. For `AHEAD`, they would be followers."""
        counts = self.market.by_account.lengths
        ranked = self._best_first(*self.prospects(group, least))[:MOST_CANDIDATES]
        reads = np.cumsum(counts[ranked] + counts[list(group.accounts)].sum())
        ranked = ranked[: np.searchsorted(reads, CANDIDATE_READS) + 1]
        return {account: tie for account in ranked if (tie := self.tie(group, account)) >= least}

    def prospects(self, group: Group, least: float) -> tuple[NDArray[np.int64], Floats]:
        """The outsiders whose tie may be at least that, and by how much more at best."""
        counts = self.market.by_account.lengths
        if group.pattern == OPPOSITE:
            keys, firsts = self.decisions_of(
                a for a in group.accounts if counts[a] <= BUSIEST_SEARCHED
            )
            crowds = keys ^ 1, firsts, firsts
        else:
            anchors = self.test(group).anchors
            keys, bars = anchors["key"].copy(), anchors["bar"].copy()
            crowds = keys, bars - (group.pattern == TOGETHER), bars + LAST_LAGS[group.pattern]
        accounts, rough = companions(self.market, *crowds)
        surplus = rough + ROUGH_ERROR - self.naming_costs(accounts) - least
        members = list(group.accounts)
        likely = (surplus >= 0) & (accounts[:, None] != members).all(axis=1)
        likely &= counts[accounts] <= max(BUSIEST_SEARCHED, 20 * counts[members].max())
        return accounts[likely], surplus[likely]

    def frequent_company(self, account: int) -> list[int]:
        """The accounts that are most surprisingly often near this one, on either side."""
        keys, bars = self.decisions_of([account])
        firsts, lasts = np.append(bars - LONGEST_LAG, bars), np.append(bars + LONGEST_LAG, bars)
        accounts, rough = companions(self.market, np.append(keys, keys ^ 1), firsts, lasts)
        return self._best_first(accounts[accounts != account], rough[accounts != account])

    def _best_first(self, accounts: NDArray[np.int64], scores: NDArray[np.float64]) -> list[int]:
        ranked = sorted(zip(-scores, map(self.name, accounts), accounts.tolist(), strict=True))
        return [account for _, _, account in ranked]

    def decisions_of(self, accounts: Iterable[int]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Their keys and bars."""
        market = self.market
        records = np.concatenate(
            [np.empty(0, DECISION), *(listed(market.by_account, a) for a in accounts)]
        )
        return records["other"].astype(np.int64), market.positions[records["slot"]].astype(np.int64)

    def readings(self, accounts: Iterable[int]) -> Iterator[Group]:
        """These accounts under each pattern."""
        together = self.group(accounts, TOGETHER)
        yield together
        yield self.group(together.accounts, OPPOSITE)
        leaders = together.accounts
        if len(leaders) > 2:
            led = [self.test(self.group(leaders, AHEAD, [account])).evidence for account in leaders]
            leaders = (leaders[int(np.argmax(led))],)
        for leader in leaders:
            yield self.group(together.accounts, AHEAD, [leader])
        last = [account for account in together.accounts if self.trails(together, account)]
        if last and len(together.accounts) > 2:
            yield self.group(together.accounts, AHEAD, set(together.accounts) - {last[0]})

    def leads(self, together: Group, account: int, least: int = 2) -> bool:
        """Whether a member is nearly always first, in at least that many episodes."""
        first, _, buys = self._turns(together, account)
        # Its exit comes after the others have moved the price, so only its purchases need lead.
        return any(len(lead) >= least and lead.mean() > 0.75 for lead in (first, first[buys]))

    def trails(self, together: Group, account: int, least: int = TELLING_TURNS) -> bool:
        """Whether a member is nearly always last, in at least that many episodes."""
        last = self._turns(together, account)[1]
        return bool(len(last) >= least and last.mean() > 0.75)

    def _turns(self, together: Group, account: int) -> tuple[NDArray[np.bool_], ...]:
        """For each of a member's episodes, whether it came first, came last, and bought."""
        test = self.test(together)
        rows = test.participation
        moments = rows["bar"] * 2.0**33 + rows["offset"]
        own = rows["member"] == together.accounts.index(account)
        earliest = np.minimum.reduceat(np.where(own, np.inf, moments), test.starts)
        latest = np.maximum.reduceat(np.where(own, -np.inf, moments), test.starts)
        episodes, moments = test.episode_of_row[own], moments[own]
        return moments < earliest[episodes], moments > latest[episodes], rows["key"][own] & 1 == BUY

    def best_reading(self, groups: Iterable[Group]) -> Group:
        """Trading together has no fixed order, so each episode in one order doubles the odds.

        The first three prove little, since some member has to be first.
        """

        def merit(group: Group) -> float:
            test = self.test(group)
            telling = np.count_nonzero(test.participation["chance"] < 0.05) / (
                len(group.accounts) - 1
            )
            evidence = self.evidence(group)
            if group.pattern != AHEAD:
                return evidence
            together = self.group(group.accounts, TOGETHER)
            followers = group.accounts[group.leaders :]
            if all(self.trails(together, account, 2 * TELLING_TURNS) for account in followers):
                evidence = max(evidence, self.evidence(together))  # they are the same meetings
            return evidence + math.log(2) * float(telling - 3)

        return max(groups, key=merit)

    def halves(self, group: Group) -> list[Group]:
        """The group, cut where its members share fewest episodes."""
        links = self.test(group).links
        tree = minimum_spanning_tree(1 / (1 + links + links.T)).toarray()
        tree[np.unravel_index(tree.argmax(), tree.shape)] = 0
        labels = connected_components(tree, directed=False)[1]
        accounts = np.array(group.accounts)
        return [self.changed(group, accounts[labels == label].tolist()) for label in range(2)]

    def buyers(self, group: Group) -> set[int] | None:
        """For `OPPOSITE`, the side that mostly takes stock, or took it first.

        None if two sides cannot hold all of its dealings, as in a triangle.
        """
        rows = self.test(group).participation
        weights = np.where(rows["key"] & 1 == BUY, 1, -1) * (1 - rows["bar"] * 1e-9)
        net = np.bincount(rows["member"], weights, len(group.accounts)).round(12)
        sides, links = np.where(net > 0, 1, -1), self.test(group).links
        linked = links + links.T > 0
        for part in range((parts := connected_components(linked, directed=False))[0]):
            root = int(np.where(parts[1] == part, np.abs(net), -1).argmax())
            order, parents = breadth_first_order(linked, root, directed=False)
            for member in order[1:]:
                sides[member] = -sides[parents[member]]
        if np.any(linked & (sides[:, None] == sides)):
            return None
        return {account for account, side in zip(group.accounts, sides, strict=True) if side > 0}
