"""The holdings detector's false alerts and recall, beside the paper's plain method."""

import argparse
import csv
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from harness.holdings_markets import (
    analyse,
    narrow_sectors,
    plant_ring,
    real_funds,
    sectors,
    snapshot_of,
    unrelated,
)
from ringwatch.bars import format_short
from ringwatch.detectors.analysis import AccountSet, Members
from ringwatch.feeds.holdings.snapshot import HoldingsSnapshot
from ringwatch.reference import Reference

SECTORS = sectors()
YEARS = {100: 100, 500: 100, 3000: 50, 30_000: 10}
SHARED = range(4, 10)
RING_SIZES = 2, 3, 5, 8, 20
SECTOR_MARKETS = (100, 15), (300, 15), (300, 40), (3000, 15)  # accounts, and stocks in a sector
Draw = Callable[[np.random.Generator, int], csr_array]


def top_ten(random: np.random.Generator, accounts: int) -> csr_array:
    return unrelated(random, [10] * accounts)


def narrow(random: np.random.Generator, accounts: int) -> csr_array:
    return unrelated(random, random.integers(1, 6, accounts), 500, spread=0)


def customers(random: np.random.Generator, accounts: int) -> csr_array:
    return unrelated(random, random.geometric(0.35, accounts).clip(1, 5), 100)


def varied(random: np.random.Generator, accounts: int) -> csr_array:
    return unrelated(random, np.geomspace(2, 40, accounts).astype(int), 1000, shorts=0.1)


def specialists(random: np.random.Generator, accounts: int) -> csr_array:
    return unrelated(random, [10] * accounts, 1000, specialists=0.3)


def narrow_specialists(random: np.random.Generator, accounts: int) -> csr_array:
    return unrelated(random, [10] * accounts, 500, specialists=0.3)


# Each with its reference, and the share of its accounts that are in rings already known.
NULL_MARKETS: dict[str, tuple[Draw, Reference, float]] = {
    "Top-ten lists": (top_ten, SECTORS, 0),
    "The same, a tenth of them in known rings": (top_ten, SECTORS, 0.1),
    "1 to 5 positions of equal weight": (narrow, SECTORS, 0),
    "1 to 5 of 100 stocks, sectors not given": (customers, Reference(), 0),
    "2 to 40 positions, with shorts": (varied, SECTORS, 0),
    "30% sector funds": (specialists, SECTORS, 0),
    "30% sector funds, sectors not given": (specialists, Reference(), 0),
    "The same, in sectors of only 20 stocks": (narrow_specialists, Reference(), 0),
    "The same, in 40 sectors of only 15": (narrow_sectors, Reference(), 0),
    "The same, in 40 sectors of only 12": (partial(narrow_sectors, stocks=12), Reference(), 0),
    "40 sectors of 12, given": (partial(narrow_sectors, stocks=12), sectors(480, 40), 0),
    "3% sector funds, in 40 sectors of 15, not given": (
        partial(narrow_sectors, funds=0.03),
        Reference(),
        0,
    ),
}


def new_groups(snapshot: HoldingsSnapshot, reference: Reference, method: str) -> list[Members]:
    """Those that would be sent."""
    findings = analyse(snapshot, reference, method=method).propose()
    return [found.accounts.members for found in findings if not found.explained_by]


def print_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    print("\n|", " | ".join(map(str, header)), "|\n" + "|---" * len(header) + "|")
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)


def false_alerts(random: np.random.Generator, name: str, accounts: int) -> str:
    """Every portfolio is drawn afresh each quarter, which gives chance the most tries."""
    (draw, reference, in_rings), count = NULL_MARKETS[name], 0
    for _ in range(4 * YEARS[accounts]):
        market = draw(random, accounts)
        starts = range(0, int(in_rings * accounts), 5)
        rings = [plant_ring(random, market, range(start, start + 5), 8) for start in starts]
        known = {account for ring in rings for account in ring}
        analysis = analyse(snapshot_of(market), reference, rings)
        for found in analysis.propose():
            count += not found.explained_by and len(set(found.accounts.members) - known) > 1
        count += sum(bool(s.candidates) for s in analysis.support(list(map(AccountSet, rings))))
    return f"{count / YEARS[accounts]:.2g} ({count})"


def is_found(ring: set[str], group: Members) -> bool:
    return len(ring.intersection(group)) >= 0.75 * len(ring.union(group))


def recall(random: np.random.Generator, size: int, shared: int) -> str:
    """Of 100 rings, how many each method finds with an overlap (Jaccard) of 0.75 or more."""
    found = Counter[str]()
    for _ in range(10):
        market = top_ten(random, 3000)
        starts = range(0, 10 * size, size)
        rings = [set(plant_ring(random, market, range(s, s + size), shared)) for s in starts]
        for method in "tested", "paper":
            groups = new_groups(snapshot_of(market), SECTORS, method)
            found[method] += sum(any(is_found(ring, group) for group in groups) for ring in rings)
    return f"{found['tested']} / {found['paper']}"


def recall_among_sectors(random: np.random.Generator, accounts: int, stocks: int, size: int) -> str:
    """Of 100 rings that share 8 positions, each in a market of its own: sent / held back."""
    held = Counter[bool]()
    for _ in range(100):
        market = narrow_sectors(random, accounts, stocks)
        ring = set(plant_ring(random, market, range(size), 8))
        for found in analyse(snapshot_of(market), Reference()).propose():
            held[bool(found.explained_by)] += is_found(ring, found.accounts.members)
    return f"{held[False]} / {held[True]}"


def company_pairs(data: Path) -> Iterable[list[str]]:
    """Among active funds, one share class each: grouped pairs of one company, and their share."""
    with (data / "funds" / "accounts.csv").open(encoding="utf-8") as file:
        listed = [row for row in csv.DictReader(file) if row["passive"] == "0"]
    company = {
        row["account"]: row["affiliation"] or row["account"]
        for row in listed
        if row["portfolio"] == row["account"]
    }
    quarters, reference = real_funds(data, company)
    for quarter in quarters:
        cells = [format_short(quarter.time), f"{len(quarter.accounts):,}"]
        for method, known in ("tested", reference), ("tested", Reference()), ("paper", reference):
            groups = new_groups(quarter, Reference({}, known.instruments), method)
            families = (n for group in groups for n in Counter(map(company.get, group)).values())
            same = sum(math.comb(size, 2) for size in families)
            cells.append(f"{same:,} at {same / sum(math.comb(len(g), 2) for g in groups):.0%}")
        yield cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["false-alerts", "recall", "funds"])
    parser.add_argument("--data", type=Path, help="the folder that holds funds/")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    random = np.random.default_rng(options.seed)
    if options.table == "false-alerts":
        print_table(
            ["Market", *(f"{size:,} accounts, {years} years" for size, years in YEARS.items())],
            ([name, *(false_alerts(random, name, n) for n in YEARS)] for name in NULL_MARKETS),
        )
    elif options.table == "recall":
        print_table(
            ["Ring size", *(f"{shared} shared" for shared in SHARED)],
            ([size, *(recall(random, size, shared) for shared in SHARED)] for size in RING_SIZES),
        )
        print_table(
            ["Accounts", "Stocks in a sector", *(f"Ring of {size}" for size in RING_SIZES)],
            (
                [*shape, *(recall_among_sectors(random, *shape, size) for size in RING_SIZES)]
                for shape in SECTOR_MARKETS
            ),
        )
    elif options.data:
        header = ["Quarter", "Funds", "Ringwatch", "Ringwatch, no sectors", "The paper"]
        print_table(header, company_pairs(options.data))
    else:
        parser.error("the funds table needs --data")


if __name__ == "__main__":
    main()
