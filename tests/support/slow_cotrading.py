"""The co-trading bets, written as plain loops over every decision.

It covers daily trades with no times, all of one size, and none bought and sold in one bar.
"""

import math
from collections import Counter
from typing import NamedTuple

from scipy.special import beta

TOGETHER, AHEAD, OPPOSITE = range(3)
LAG_WEIGHTS = {TOGETHER: {0: 1, 1: 0.4}, AHEAD: {1: 1, 2: 1, 3: 1}, OPPOSITE: {0: 1}}


class Decision(NamedTuple):
    bar: int
    instrument: int
    buys: bool
    account: int


class SlowMarket:
    def __init__(self, decisions, days):
        self.all, self.days = sorted(decisions), days

    def of(self, account):
        return [d for d in self.all if d.account == account]

    def places(self, instrument, buys, first, last):
        alike = [d for d in self.all if (d.instrument, d.buys) == (instrument, buys)]
        return [d for d in alike if first <= d.bar <= last]

    def earlier(self, decision):
        own = self.of(decision.account)
        return [d for d in own if d.instrument == decision.instrument and d.bar < decision.bar]

    def closes(self, decision):
        earlier = self.earlier(decision)
        return bool(earlier) and earlier[-1].buys and not decision.buys

    def continues(self, decision):
        return decision._replace(bar=decision.bar - 1) in self.all

    def on_calendar(self, decision):
        earlier, bars = self.earlier(decision), {d.bar for d in self.of(decision.account)}
        if not earlier or 3 * len(bars) > len(self.days) > 30:
            return False
        gap = self.days[decision.bar] - self.days[earlier[-1].bar]
        return gap in (7, 14) or 27 <= gap <= 35 or 87 <= gap <= 95

    def flow(self, instruments):
        return sum(d.instrument in instruments for d in self.all) / len(self.all)

    def loyalty(self, account):
        own = self.of(account)
        openings = [d for d in own if not self.closes(d)]
        returns = sum(bool(self.earlier(d)) for d in openings)
        by_chance = sum(
            1 - math.exp(-self.flow([d.instrument]) * sum(e.bar < d.bar for e in own) / 2)
            for d in openings
        )
        return (max(returns - by_chance, 0) + 4 * 0.3) / (len(openings) - by_chance + 4)

    def theme(self, account, group):
        theirs = [d for d in self.all if d.account in group]
        met = {
            d.instrument
            for d in theirs
            for e in theirs
            if d.account != e.account and d.instrument == e.instrument and abs(d.bar - e.bar) <= 3
        }
        others = {d.instrument for d in theirs if d.account != account} - met
        apart = [d for d in self.of(account) if d.instrument not in met]
        expected = len(apart) * self.flow(others) / max(1 - self.flow(met), 1e-9)
        return max((sum(d.instrument in others for d in apart) + 4) / (expected + 4), 1)

    def activity(self, decision):
        side = [d for d in self.all if d.buys == decision.buys]

        def counts(reach):
            near = [d for d in side if abs(d.bar - decision.bar) <= reach]
            own = [d for d in near if d.account == decision.account]
            return sum(d.instrument != decision.instrument for d in own), len(near)

        (ever, total), (nearby, around), (now, in_bar) = counts(math.inf), counts(15), counts(0)
        share = max((ever + 1) / total, nearby / around)
        return max(share, (now - 2 * math.sqrt(share * in_bar)) / in_bar)

    def for_crowds(self, decision):
        def crowd_class(d):
            crowd = len(self.places(d.instrument, d.buys, d.bar, d.bar))
            return int(max(math.log2(crowd) - 1.5, 0) / 2)

        alike = [d for d in self.all if crowd_class(d) == crowd_class(decision)]
        share, own = len(alike) / len(self.all), sum(d.account == decision.account for d in alike)
        return max((own - 1 + 6 * share) / ((len(self.of(decision.account)) + 5) * share), 1)

    def for_its_like(self, decision, group, afresh):
        bar, instrument, buys, account = decision
        counts = Counter(d.account for d in self.all)
        crowd = [d.account for d in self.places(instrument, buys, bar, bar)]
        novelty = max(1 - len(self.places(instrument, buys, 0, bar - 1)) / (2 * len(crowd)), 0)
        weights = {other: novelty if other in group else 1 for other in crowd if other != account}
        like = {
            a for a in counts if abs(counts[a].bit_length() - counts[account].bit_length()) <= 1
        }
        usual = min(sum(counts[a] for a in like) / len(self.all), 0.999)
        alike = sum(weight for other, weight in weights.items() if other in like)
        unlike = sum(weights.values()) - alike
        odds = 0.2 * usual * beta(alike + 1, unlike + 1) / (usual**alike * (1 - usual) ** unlike)
        share = (alike + 1) / (alike + unlike + 2)
        afresh *= max((1 + odds * share / usual) / (1 + odds) / 1.1, 1)
        quiet = {a for a in counts if counts[a] <= len(self.all) / len(counts) / 2}
        if account not in quiet:
            return afresh
        odds = 0.01 * math.prod(
            (0.2 + 0.8 * (other in quiet) * len(self.all) / counts[other] / len(quiet)) ** weight
            for other, weight in weights.items()
        )
        return max(afresh, odds / (1 + odds) / len(quiet))

    def place_chance(self, decision, group):
        bar, instrument, buys, account = decision
        loyalty, earlier, own = self.loyalty(account), self.earlier(decision), self.of(account)
        afresh = self.activity(decision) * self.for_crowds(decision) * self.theme(account, group)
        afresh = self.for_its_like(decision, group, afresh)
        afresh *= max(1 - loyalty, 0.5) if buys else 1
        if not earlier:
            later = [d for d in own if d.instrument == instrument and d.bar > bar]
            later = later[bool(later) and self.closes(later[0]) :]
            if not later:
                return min(afresh, 1)
            unseen = loyalty * math.exp(-bar / (later[0].bar - bar))
            return min(
                afresh + unseen / len(self.places(instrument, buys, bar, later[0].bar - 1)), 1
            )
        weight = 1 if self.closes(decision) else loyalty / 4
        if self.continues(decision):
            openings = sum(not self.closes(d) for d in own)
            weight = max(weight, min((2 * sum(map(self.continues, own)) + 4) / (openings + 4), 1))
        chances = [afresh + weight / len(self.places(instrument, buys, earlier[-1].bar + 1, bar))]
        for count, last in enumerate([d for d in reversed(earlier) if d.buys == buys][:8]):
            weight = max(loyalty, count / 8)
            habit = (count + 0.25) / len(self.places(instrument, buys, last.bar + 1, bar))
            chances.append(afresh * (1 - weight) / (1 - loyalty) + weight * habit)
        return min(max(chances), 1)

    def stake(self, decision, group, pattern):
        share = min(len(self.of(account)) for account in group) / len(self.of(decision.account))
        routine = pattern != OPPOSITE and (self.closes(decision) or self.on_calendar(decision))
        return share / 4 if routine else share

    def pair_returns(self, pair, pattern, stake, turnout):
        """By bar, the logarithm of what one way of betting on a pair returned."""
        bars, weights, used = len(self.days), LAG_WEIGHTS[pattern], set()
        wins, losses = [0.0] * bars, [0.0] * bars
        turnout = 0.98 if pattern == OPPOSITE else turnout
        theirs = [d for d in self.all if d.account in pair]
        for anchor in sorted(theirs, key=lambda d: (d.bar, pair.index(d.account))):
            opens = {TOGETHER: True, AHEAD: anchor.account == pair[0], OPPOSITE: not anchor.buys}
            if anchor in used or not opens[pattern]:
                continue
            side = anchor.buys != (pattern == OPPOSITE)
            usual = (len(self.places(anchor.instrument, side, 0, bars)) + 1) / bars
            crowds = {
                lag: set(self.places(anchor.instrument, side, *[anchor.bar + lag] * 2)) - {anchor}
                for lag in weights
            }
            sizes = {lag: len(crowds[lag]) if anchor.bar + lag < bars else usual for lag in weights}
            if not (crowd := sum(weights[lag] * sizes[lag] for lag in weights)):
                continue
            matches = [d for lag in weights for d in crowds[lag] - used if d.account in pair]
            match = next((d for d in matches if d.account != anchor.account), None)
            used |= {anchor, match}
            own = self.stake(anchor, pair, pattern)
            odds = stake * own * min(crowd / (usual * sum(weights.values())), 4)
            share, ratio, anchors = odds / (odds + 1 - stake * own), 0, 1
            if match:
                lag, chance, ratio = match.bar - anchor.bar, self.place_chance(match, pair), 1
                turns = any(d.buys != match.buys for d in self.earlier(match)[-1:])
                if not self.on_calendar(match) or (pattern == OPPOSITE and turns):
                    chance = min(chance, 1 / sizes[lag])
                    ratio = weights[lag] / (crowd * chance)
                if pattern == TOGETHER and lag == 0:
                    reverse = chance / self.place_chance(anchor, pair)
                    reverse = min(reverse, len(self.of(match.account)))
                    anchors += self.stake(match, pair, pattern) * reverse / own
            if ratio > 1:
                won = math.log(1 + anchors * share * turnout * (ratio - 1))
                wins[anchor.bar] = max(wins[anchor.bar], won)
            else:
                losses[anchor.bar] += math.log(1 + share * turnout * (ratio - 1))
        return [win + loss for win, loss in zip(wins, losses, strict=True)]


def peak(returns):
    """The highest mean wealth after a win, summing over every bar at which betting could start."""
    wealths = [
        sum(math.exp(sum(way[start : bar + 1])) for way in returns for start in range(bar + 1))
        for bar in range(len(returns[0]))
        if any(way[bar] > 0 for way in returns)
    ]
    return math.log(max(wealths) / len(returns)) if wealths else -math.inf
