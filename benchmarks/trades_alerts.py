"""The trades detector's false alerts beside its budget, and its recall beside a published method.

A budget of 0.1 a year would take centuries of data to measure, so larger ones are measured too.
Each bar gets one run, at the largest budget. A smaller budget only raises the evidence that a group
needs, so it keeps those findings whose margin is wide enough.
"""

import argparse
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.stats import hypergeom

from benchmarks.figure import Figure
from harness.trades_markets import RINGS, Ring, Tape, TradingMarket, with_rings
from ringwatch.detectors.analysis import Context
from ringwatch.detectors.trades.detector import TradesDetector
from ringwatch.detectors.trades.settings import TradesSettings
from ringwatch_algorithms.pool import ThreadPool

BUDGETS = (100, 10, 1, 0.1)
BARS_A_YEAR = 261  # these markets have no holidays
FIRST_SEED = 7000  # tune the method on other seeds, so that these can measure it
WITHIN = 60  # bars
Sighting = tuple[int, frozenset[str], float]  # a bar, the members, and the margin


def detected(tape: Tape, budget: float, keep_groups: bool = False) -> Iterator[Sighting]:
    settings, known = TradesSettings(false_alerts_per_year=budget), []
    detector = TradesDetector(settings, ThreadPool(1))
    for bar, time in enumerate(tape.bars):
        snapshots = {"trades": tape.snapshot(bar + 1, settings.history)}
        for finding in detector.analyse(Context(time, snapshots, known, None, time)).propose():
            known += [finding.accounts] * keep_groups
            yield bar, frozenset(finding.accounts.members), finding.margin


def validated_network(tape: Tape, window: int = 60, step: int = 5) -> Iterator[Sighting]:
    """The statistically validated network of Tumminello, Lillo, Piilo and Mantegna.

    Each pair's common days, instruments and sides get a hypergeometric test, with a Bonferroni cut
    at 1%. Instruments are pooled, since a ring may use each of them only once.
    """
    bars, names, keys = (
        list(tape.bars.values()),
        tape.accounts.names,
        2 * len(tape.instruments.names),
    )
    for stop in range(window, len(bars) + 1, step):
        recent = bars[stop - window : stop]
        rows = np.concatenate([bar.accounts for bar in recent])
        cells = np.concatenate(
            [n * keys + 2 * bar.instruments + (bar.quantities > 0) for n, bar in enumerate(recent)]
        )
        traded = sparse.csr_array(
            (np.ones(len(rows)), (rows, cells)), (len(names), window * keys)
        ).sign()
        counts, common = traded.sum(axis=1), sparse.triu(traded @ traded.T, 1).tocoo()
        first, second, shared = (part[common.data > 1] for part in (*common.coords, common.data))
        cases = np.stack([shared, counts[first], counts[second]])
        cases, places = np.unique(cases, axis=1, return_inverse=True)
        chances = hypergeom.sf(cases[0] - 1, window * keys, *cases[1:])[places]
        valid = chances < 0.01 / math.comb(np.count_nonzero(counts), 2)
        # Links, not components: habits chain most accounts into one, which would match no ring.
        for pair in zip(first[valid], second[valid], strict=True):
            yield stop - 1, frozenset(names[account] for account in pair), 0.0


def distinct(sightings: Sequence[Sighting], least_margin: float = 0) -> list[frozenset[str]]:
    """Sets that share two members with an earlier one are the same alert."""
    groups: list[frozenset[str]] = []
    for members in dict.fromkeys(m for _, m, margin in sightings if margin >= least_margin):
        if all(len(members & group) < 2 for group in groups):
            groups.append(members)
    return groups


def false_alerts(
    accounts: int, markets: int, bars: int = BARS_A_YEAR, budgets: Sequence[float] = BUDGETS
) -> Iterator[Figure]:
    counts: Counter[float] = Counter()
    years = markets * bars / BARS_A_YEAR
    for seed in range(markets):
        market = TradingMarket(FIRST_SEED + seed, accounts, bars, stocks=min(accounts, 3000))
        sightings = list(detected(market.tape(timed=seed % 2 == 0), max(budgets)))
        for budget in budgets:
            counts[budget] += len(distinct(sightings, math.log10(max(budgets) / budget)))
    for budget in budgets:
        work = f"Trades: false alerts a year among {accounts:,} accounts, at a budget of {budget:g}"
        yield Figure(
            work, counts[budget] / years, f"{counts[budget]} in {years:.2g} years", most=budget
        )


def _shows(members: frozenset[str], ring: Ring) -> bool:
    return len(members & ring.members) >= max(2, len(members) / 2)


def recall(markets: int) -> Iterator[Figure]:
    found, strays, planted = [Counter(), Counter()], [0, 0], Counter()
    for seed in range(markets):
        market = with_rings(2000 + seed)
        tape = market.tape()
        planted.update(ring.kind for ring in market.rings)
        for method, stream in enumerate([detected(tape, 0.1, True), validated_network(tape)]):
            sightings = list(stream)
            for ring in market.rings:
                found[method][ring.kind] += any(
                    ring.start <= bar <= ring.start + WITHIN and _shows(members, ring)
                    for bar, members, _ in sightings
                )
            others = {m for _, m, _ in sightings if not any(_shows(m, r) for r in market.rings)}
            strays[method] += len(frozenset().union(*others))
    for kind in RINGS:
        own, peer = (counts[kind] / planted[kind] for counts in found)
        detail = f"of {planted[kind]}; the validated network finds {peer:.2f}"
        yield Figure(f"Trades: `{kind}` rings found within {WITHIN} bars", own, detail, least=peer)
    detail = f"the validated network names {strays[1] / markets:.0f}"
    yield Figure("Trades: accounts named wrongly in a market", strays[0] / markets, detail, most=1)


def figures(data: Path | None = None) -> Iterator[Figure]:
    yield from recall(1)
    yield from false_alerts(500, 6)
    yield from false_alerts(30_000, 1, bars=60)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accounts", type=int, help="measure false alerts; otherwise, recall")
    parser.add_argument("--markets", type=int, default=3, help="how many markets")
    parser.add_argument("--bars", type=int, default=BARS_A_YEAR, help="in each, for false alerts")
    options = parser.parse_args()
    for figure in (
        false_alerts(options.accounts, options.markets, options.bars)
        if options.accounts
        else recall(options.markets)
    ):
        print(figure, flush=True)
