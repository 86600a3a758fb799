"""Holdings to measure on: markets of unrelated accounts, rings to plant, and real funds."""

from collections.abc import Container, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array

from ringwatch.detectors.analysis import AccountSet, Analysis, Context, Members
from ringwatch.detectors.holdings.detector import HoldingsDetector
from ringwatch.detectors.holdings.settings import HoldingsSettings
from ringwatch.feeds.holdings.batch import HoldingsBatch, HoldingsUpdate
from ringwatch.feeds.holdings.snapshot import HoldingsSnapshot
from ringwatch.reference import Instrument, Reference
from ringwatch_algorithms.pool import ThreadPool

START = 1_640_908_800_000  # 2021-12-31
SECTORS = 25


def popularity(instruments: int) -> NDArray[np.float64]:
    """Each instrument's share of all picks.

    Among 5,000 instruments, top-ten lists hold the first about 30% of the time, the 30th 5% and the
    300th 0.6%, as Chinese public funds did at the end of 2021.
    """
    odds = (np.arange(instruments) + 6.0) ** -1.1
    return odds / odds.sum()


def unrelated(
    random: np.random.Generator,
    breadths: ArrayLike,
    instruments: int = 5000,
    *,
    shorts: float = 0,
    specialists: float = 0,
    spread: float = 0.4,
) -> csr_array:
    """Portfolios picked independently, by popularity.

    A share `specialists` of the accounts make nine picks in ten from one sector. `spread` is the
    standard deviation of the log weights, so 0 gives equal weights.
    """
    breadths = np.asarray(breadths)
    size, shares = len(breadths), popularity(instruments).cumsum()
    sector = np.where(random.random(size) < specialists, random.integers(SECTORS, size=size), -1)
    picks, missing = np.empty(0, np.int64), breadths
    while missing.any():
        rows = np.arange(size).repeat(missing)
        columns = shares.searchsorted(random.random(len(rows)) * shares[-1])
        narrowed = (sector[rows] >= 0) & (random.random(len(rows)) < 0.9)
        columns += narrowed * (sector[rows] - columns % SECTORS)
        picks = np.append(picks, rows * instruments + columns % instruments)
        picks.sort()
        picks = picks[np.append(True, picks[1:] != picks[:-1])]
        missing = breadths - np.bincount(picks // instruments, minlength=size)
    weights = 5 * random.lognormal(0, spread, len(picks))
    weights[random.random(len(picks)) < shorts] *= -1
    indptr = np.append(0, breadths.cumsum())
    return csr_array((weights, picks % instruments, indptr), (size, instruments))


def narrow_sectors(
    random: np.random.Generator,
    accounts: int,
    stocks: int = 15,
    count: int = 40,
    funds: float = 0.3,
) -> csr_array:
    """A share `funds` hold nine stocks of one sector, mostly its largest, and one other.

    There are `count` sectors of `stocks` each. The other accounts hold any ten stocks.
    """
    rows = np.flatnonzero(random.random(accounts) < funds)
    # Sorting exponential draws by their rates picks without replacement.
    ranks = random.exponential(np.arange(1, stocks + 1), (len(rows), stocks)).argsort()[:, :9]
    turns = random.random((accounts, count * stocks), np.float32)
    turns[rows[:, None], count * ranks + random.integers(count, size=(len(rows), 1))] = -1
    picks = np.sort(turns.argpartition(9)[:, :10])
    weights, indptr = random.uniform(3, 8, picks.size), 10 * np.arange(accounts + 1)
    return csr_array((weights, picks.ravel(), indptr), (accounts, count * stocks))


def plant_ring(
    random: np.random.Generator, market: csr_array, rows: Sequence[int], shared: int
) -> Members:
    """Swap positions of these accounts, in place, for one basket at about the same weights.

    The basket is picked by the square root of popularity, so it mixes well-known and rare names.
    """
    odds = np.sqrt(popularity(market.shape[1]))
    basket = random.choice(len(odds), shared, replace=False, p=odds / odds.sum())
    sides = np.sign(random.choice(market.data, shared))
    weights = 5 * sides * random.lognormal(0, 0.4, shared)
    for row in rows:
        span = slice(market.indptr[row], market.indptr[row + 1])
        own = random.permutation(np.flatnonzero(~np.isin(market.indices[span], basket)))
        own = span.start + own[: span.stop - span.start - shared]
        columns = np.append(market.indices[own], basket)
        values = np.append(market.data[own], weights * random.lognormal(0, 0.15, shared))
        market.indices[span], market.data[span] = np.sort(columns), values[columns.argsort()]
    return tuple(sorted(map(account, rows)))


def account(row: int) -> str:
    return f"A{row:07d}"


def instrument(column: int) -> str:
    return f"S{column:05d}"


def sectors(instruments: int = 5000, count: int = SECTORS) -> Reference:
    listed = {instrument(c): Instrument("", f"sector {c % count}") for c in range(instruments)}
    return Reference(instruments=listed)


def snapshot_of(market: csr_array, time: int = START) -> HoldingsSnapshot:
    held = np.bincount(market.indices) > 0
    return HoldingsSnapshot(
        time=time,
        accounts=[account(row) for row in range(market.shape[0])],
        updated=np.full(market.shape[0], time),
        instruments=[instrument(column) for column in np.flatnonzero(held)],
        indptr=market.indptr.astype(np.int64),
        indices=(held.cumsum(dtype=np.int32) - 1)[market.indices],
        weights=market.data.copy(),
        left_out={},
    )


def analyse(
    snapshot: HoldingsSnapshot,
    reference: Reference,
    known: Sequence[Members] = (),
    *,
    previous_time: int | None = None,
    threads: int | None = None,
    **settings: Any,
) -> Analysis:
    groups = list(map(AccountSet, known))
    context = Context(snapshot.time, {"holdings": snapshot}, groups, previous_time, None, reference)
    return HoldingsDetector(HoldingsSettings(**settings), ThreadPool(threads)).analyse(context)


def updates_of(market: csr_array, time: int = START) -> Iterator[HoldingsUpdate]:
    names = [instrument(column) for column in range(market.shape[1])]
    for row, (start, stop) in enumerate(pairwise(market.indptr.tolist())):
        held = map(names.__getitem__, market.indices[start:stop].tolist())
        positions = dict(zip(held, market.data[start:stop].tolist(), strict=True))
        yield HoldingsUpdate(time, account(row), positions, whole=True)


def real_funds(
    data: Path, only: Container[str] | None = None
) -> tuple[list[HoldingsSnapshot], Reference]:
    """A snapshot of each quarter in `data/funds`, of the funds that reported in it."""
    from ringwatch.feeds.holdings.book import HoldingsBook
    from ringwatch.feeds.id_index import IdIndexes
    from ringwatch.settings.root import Settings
    from ringwatch.sources.files.history import read_history
    from ringwatch.sources.files.reference import read_reference

    funds, quarters = data / "funds", []
    settings = Settings(accounts=funds / "accounts.csv", instruments=funds / "instruments.csv")
    for batch in read_history(settings, holdings=[funds / "holdings.csv.gz"]).batches():
        book = HoldingsBook(settings.holdings, settings.bars, IdIndexes.empty())
        updates = [update for update in batch.updates if only is None or update.account in only]
        book.add(HoldingsBatch(batch.bar, updates))
        quarters.append(book.view().snapshot(batch.bar))
    return quarters, read_reference(settings)
