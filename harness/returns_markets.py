"""Synthetic markets of returns, rings to plant in them, and a replay through the engine.

A market is an array with one account a row and one business day a column.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ringwatch.detectors.analysis import AccountSet, Analysis, Context
from ringwatch.detectors.returns.detector import ReturnsDetector
from ringwatch.detectors.returns.settings import ReturnsSettings
from ringwatch.engine.engine import Engine
from ringwatch.feeds.returns.batch import ReturnBatch
from ringwatch.feeds.returns.snapshot import ReturnsSnapshot
from ringwatch.feeds.steps import BarClosed
from ringwatch.settings.root import Settings
from ringwatch_algorithms.pool import Pool, ThreadPool

Returns = NDArray[np.float64]

BARS_A_YEAR = 365.25 * 5 / 7


@dataclass(frozen=True)
class Ring:
    rows: Sequence[int]
    correlation: float
    start: int = 0
    stop: int | None = None
    opposed: int = 0  # how many of the first members lose what the others gain

    @property
    def members(self) -> tuple[str, ...]:
        return tuple(sorted(map(account, self.rows)))

    def overlap(self, members: Sequence[str]) -> float:
        """The Jaccard index."""
        return len({*members} & {*self.members}) / len({*members, *self.members})


class Seen(NamedTuple):
    bar: int
    kind: str  # the end of the alert's type
    held: bool
    data: dict[str, Any]


def account(row: int) -> str:
    return f"a{row:06d}"


def shocks(rng: np.random.Generator, *shape: int) -> Returns:
    """Unit variance, with the tails of Student's t at five degrees of freedom."""
    return rng.standard_t(5, shape) * np.sqrt(3 / 5)


def volatility(rng: np.random.Generator, paths: int, bars: int, spread: float) -> Returns:
    """Log-normal paths with a memory of about a month. `spread` is the deviation of their log."""
    logs = spread * rng.standard_normal((bars, paths))
    for bar in range(1, bars):
        logs[bar] = 0.96 * logs[bar - 1] + 0.28 * logs[bar]
    return np.exp(logs.T)


def market(
    seed: int,
    accounts: int,
    bars: int,
    rings: Sequence[Ring] = (),
    *,
    styles: int = 6,
    sectors: int = 0,
    sector_correlation: float = 0.25,
    rough: bool = False,
) -> Returns:
    """A market factor, styles, sectors, shared volatility, fat tails and a few gaps.

    `rough` adds what breaks a textbook test: volatility of each account's own and of each cohort
    of ten, days of news in a cohort, and one account in ten whose returns are smoothed.
    """
    rng = np.random.default_rng(seed)
    own = shocks(rng, accounts, bars)
    if rough:
        cohorts = -(-accounts // 10)
        news = np.where(rng.random((cohorts, bars)) < 0.03, 4, 1)
        own *= (volatility(rng, cohorts, bars, 0.3) * news)[np.arange(accounts) // 10]
        own *= volatility(rng, accounts, bars, 0.3)
    for ring in rings:
        acting = own[ring.rows, ring.start : ring.stop]
        shared = np.sqrt(ring.correlation) * shocks(rng, acting.shape[1])
        own[ring.rows, ring.start : ring.stop] = shared + np.sqrt(1 - ring.correlation) * acting
        own[ring.rows[: ring.opposed], ring.start : ring.stop] *= -1
    returns = own + rng.normal(1, 0.3, (accounts, 1)) * shocks(rng, bars)
    returns += rng.normal(0, 0.2, (accounts, styles)) @ shocks(rng, styles, bars)
    if sectors:
        weight = np.sqrt(sector_correlation / (1 - sector_correlation))
        returns += weight * shocks(rng, sectors, bars)[np.arange(accounts) % sectors]
    returns *= volatility(rng, 1, bars, 0.35) * rng.uniform(0.003, 0.02, (accounts, 1))
    if rough:
        for bar in range(1, bars):
            returns[9::10, bar] = 0.7 * returns[9::10, bar - 1] + 0.3 * returns[9::10, bar]
    returns[rng.random(returns.shape) < 0.01] = np.nan
    return returns


def retail_market(
    seed: int, accounts: int, bars: int, *, breadth: float = 3, stocks: int = 400
) -> tuple[Returns, NDArray[np.int64]]:
    """Strangers who hold about `breadth` stocks each, favour famous ones and now and then switch.

    Also returns each account's last portfolio, as stock numbers padded with -1.
    """
    rng = np.random.default_rng(seed)
    prices = np.nan_to_num(market(seed, stocks, bars, sectors=10))
    fame = 1 / np.arange(8, stocks + 8)
    sizes = rng.geometric(1 / breadth, accounts)
    owners = np.repeat(np.arange(accounts), sizes)
    pace = (rng.lognormal(-3.5, 0.8, accounts) / sizes)[owners]
    spells = np.cumsum(rng.random((len(owners), bars)) < pace[:, None], axis=1)
    picks = rng.choice(stocks, (len(owners), spells.max() + 1), p=fame / fame.sum())
    held = np.take_along_axis(picks, spells, axis=1)
    earned = prices[held, np.arange(bars)] * rng.lognormal(0, 0.3, (len(owners), 1))
    firsts = np.cumsum(sizes) - sizes
    portfolios = np.full((accounts, sizes.max()), -1)
    portfolios[owners, np.arange(len(owners)) - firsts[owners]] = held[:, -1]
    return np.add.reduceat(earned, firsts) / sizes[:, None], portfolios


def shifting_market(seed: int, accounts: int, bars: int, styles: int = 4) -> Returns:
    """Accounts that change their exposures in cohorts of five, about once a year.

    At each change a cohort goes quiet, gears up or down, or turns to one other style.
    """
    rng = np.random.default_rng(seed)
    factors, own = shocks(rng, 1 + styles, bars), 0.5 * shocks(rng, accounts, bars)
    usual = np.hstack([rng.normal(1, 0.2, (accounts, 1)), rng.normal(0, 0.3, (accounts, styles))])
    returns = usual @ factors + own
    for cohort, start in np.argwhere(rng.random((accounts // 5, bars)) < 1 / BARS_A_YEAR):
        rows = slice(5 * cohort, 5 * cohort + 5)
        turned = (
            usual[rows] + rng.choice([-1.5, 1.5]) * np.eye(1 + styles)[rng.integers(1 + styles)]
        )
        returns[rows, start:] = [
            0.02 * own[rows],
            rng.choice([0.25, 4]) * (usual[rows] @ factors + own[rows]),
            turned @ factors + own[rows],
        ][rng.integers(3)][:, start:]
    return 0.01 * returns


def scattered_rings(seed: int, accounts: int, count: int, starts: range) -> list[Ring]:
    """Disjoint rings of 3 to 10 accounts, at correlations from 0.6 to 0.9."""
    rng = np.random.default_rng(seed)
    ends = np.cumsum(rng.integers(3, 11, count))
    return [
        Ring(rows.tolist(), rng.uniform(0.6, 0.9), int(rng.choice(starts)))
        for rows in np.split(rng.permutation(accounts), ends)[:-1]
    ]


def stock_returns(data: Path) -> Returns:
    """From `stocks/prices.csv.gz` in the data folder: a date, then a column for each stock."""
    import polars as pl

    prices = pl.read_csv(data / "stocks" / "prices.csv.gz", infer_schema_length=None)
    levels = prices[:, 1:].to_numpy().T
    return levels[:, 1:] / levels[:, :-1] - 1


def business_days(count: int) -> NDArray[np.int64]:
    return np.busday_offset("2001-01-01", np.arange(count)).astype("datetime64[ms]").view(np.int64)


def snapshot(returns: Returns) -> ReturnsSnapshot:
    bars, names = business_days(returns.shape[1]), list(map(account, range(len(returns))))
    values = np.ascontiguousarray(returns.T, np.float32)
    return ReturnsSnapshot(int(bars[-1]), names, np.full(len(names), bars[-1]), bars, values)


def replay(
    returns: Returns, pool: Pool | None = None, first_run: int = 0, **settings: Any
) -> list[Seen]:
    """Every alert, sent or held back, with these `[returns]` settings and no run before a bar."""
    engine = Engine(Settings(returns=ReturnsSettings(**settings)), pool or ThreadPool(1))
    names, seen = list(map(account, range(len(returns)))), []
    for bar, time in enumerate(business_days(returns.shape[1]).tolist()):
        rows = np.flatnonzero(~np.isnan(returns[:, bar]))
        engine.apply(ReturnBatch(time, names, rows, np.full(len(rows), time), returns[rows, bar]))
        for run in engine.apply(BarClosed("returns", time)) if bar >= first_run else ():
            if run.error:
                raise run.error
            for alert in run.alerts:
                data = json.loads(alert.to_json())["data"]
                seen.append(Seen(bar, alert.type.rpartition(".")[2], alert.held, data))
    return seen


def analyse(
    returns: Returns, known: Sequence[AccountSet] = (), threads: int = 1, **settings: Any
) -> Analysis:
    """A first run of the detector on the last bars of a market."""
    chosen = ReturnsSettings(**settings)
    data = snapshot(returns[:, -chosen.history :])
    detector = ReturnsDetector(chosen, ThreadPool(threads))
    return detector.analyse(Context(data.time, {"returns": data}, known))
