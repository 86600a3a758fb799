"""Recall and delay of the returns detector by ring size and strength, beside the paper's method.

A ring is found when a sent alert has at least half of its members in the ring, and at least two.
"""

import argparse
import math
from collections import defaultdict
from itertools import product
from statistics import median
from typing import Any

import numpy as np

from harness import returns_markets as markets
from ringwatch_algorithms.pool import ThreadPool

SIZES, CORRELATIONS = (2, 3, 5, 10), (0.6, 0.75, 0.9)
START, HORIZON = 250, 80
Delays = dict[tuple[int, float], list[float]]


def grid_of_rings(seed: int, accounts: int) -> list[markets.Ring]:
    """A ring of each size and strength for every 500 accounts, all starting together."""
    cells = list(product(SIZES, CORRELATIONS)) * max(accounts // 500, 1)
    ends = np.cumsum([size for size, _ in cells])
    members = np.split(np.random.default_rng(seed).permutation(accounts), ends)[:-1]
    return [
        markets.Ring(rows.tolist(), correlation, START)
        for rows, (_, correlation) in zip(members, cells, strict=True)
    ]


def measure(accounts: int, seeds: int, **settings: Any) -> tuple[Delays, int]:
    """Each ring's delay in bars, and how many alerts brought together accounts of no ring."""
    delays: Delays = defaultdict(list)
    false_alerts = 0
    for seed in range(seeds):
        rings = grid_of_rings(seed, accounts)
        returns = markets.market(seed, accounts, START + HORIZON + 1, rings)
        first = [math.inf] * len(rings)
        for alert in markets.replay(returns, ThreadPool(), START - 1, **settings):
            members = set(alert.data["members"])
            if alert.held or alert.kind not in ("formed", "grew", "merged", "split"):
                continue
            shared = [len(members.intersection(ring.members)) for ring in rings]
            best = int(np.argmax(shared))
            if shared[best] >= max(2, len(members) / 2):
                first[best] = min(first[best], alert.bar - START)
            else:
                false_alerts += 1
        for ring, delay in zip(rings, first, strict=True):
            delays[len(ring.rows), ring.correlation].append(delay)
    return delays, false_alerts


def cell(delays: list[float]) -> str:
    found = [delay for delay in delays if delay <= HORIZON]
    return f"{len(found)}/{len(delays)}" + (f", {median(found):.0f} bars" if found else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accounts", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--paper-resamples", type=int, default=200)
    options = parser.parse_args()
    paper = {"method": "paper", "paper_resamples": options.paper_resamples, "schedule": "every 7d"}
    print("| Method | Ring size |", *(f"Correlation {rho:g} |" for rho in CORRELATIONS))
    print("|---" * (2 + len(CORRELATIONS)) + "|")
    totals = []
    for name, settings in ("default", {}), ("paper", paper):
        delays, false_alerts = measure(options.accounts, options.seeds, **settings)
        for size in SIZES:
            cells = (f"{cell(delays[size, rho])} |" for rho in CORRELATIONS)
            print(f"| {name} | {size} |", *cells, flush=True)
        totals.append(f"{name} {false_alerts:,}")
    print(f"\nFalse alerts: {', '.join(totals)}.")


if __name__ == "__main__":
    main()
