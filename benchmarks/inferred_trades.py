"""What inferring trades adds to a bar of holdings, and whether it follows the bar's own reports."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.figure import Figure
from ringwatch.bars import DAY
from ringwatch.feeds.holdings.batch import HoldingsBatch, HoldingsUpdate
from ringwatch.feeds.holdings.book import HoldingsBook
from ringwatch.feeds.id_index import IdIndexes
from ringwatch.settings.root import Settings

_POSITIONS, _CHOICES = 12, 400  # each position is one of its own set of instruments
_FULL_BARS = 4


def bar_times(accounts: int) -> Iterator[tuple[float, float]]:
    """CPU seconds to take in a bar and to infer from it. In the last, 1% of the accounts report."""
    rng, settings = np.random.default_rng(0), Settings()
    book = HoldingsBook(settings.holdings, settings.bars, IdIndexes.empty())
    names = np.array([f"S{number}" for number in range(_POSITIONS * _CHOICES)], object)
    held = rng.integers(_CHOICES, size=(accounts, _POSITIONS)) + _CHOICES * np.arange(_POSITIONS)
    values = rng.lognormal(8, 1, held.shape)
    for day, reporting in enumerate([accounts] * _FULL_BARS + [accounts // 100]):
        bar, trading = day * DAY, rng.random(accounts) < 0.1
        held[trading, 0] = rng.integers(_CHOICES, size=trading.sum())
        values *= rng.lognormal(0, 0.02, len(names))[held]
        updates = [
            HoldingsUpdate(bar, f"A{row}", dict(zip(names[held[row]], weights, strict=True)), True)
            for row, weights in enumerate(values[:reporting].tolist())
        ]
        start = time.process_time()
        book.add(HoldingsBatch(bar, updates))
        added, book.closed = time.process_time(), bar
        book.close()
        book.view()
        yield added - start, time.process_time() - added


def figures(data: Path | None, accounts: int = 200_000) -> Iterator[Figure]:
    *_, (taking_in, full), (_, small) = bar_times(accounts)
    work = f"Inferring trades from {accounts:,} portfolios"
    detail = f"{full:.2f} s against {taking_in:.2f} s of CPU"
    yield Figure(f"{work}: times the cost of taking them in", full / taking_in, detail, most=1)
    yield Figure(f"{work}: share of that when 1% report", small / full, f"{small:.3f} s", most=0.05)
