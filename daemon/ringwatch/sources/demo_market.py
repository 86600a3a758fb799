"""A made-up market, in which rings form, change and dissolve. Each bar follows from its number."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ringwatch.feeds.holdings.batch import HoldingsBatch, HoldingsUpdate
from ringwatch.feeds.returns.batch import ReturnBatch
from ringwatch.reference import Account, Instrument, Reference

CALM_BARS = 100  # before the first story
STORY_BARS = 150  # the story is then told again, with other accounts
REPORT_EVERY = 10  # bars between reports of holdings
_SECTORS = ("Energy", "Finance", "Health", "Industry", "Retail", "Technology")
_INSTRUMENTS, _POSITIONS = 1500, 10
COMPANY_SIZE = 10
_TRACKERS = 4  # the first accounts follow one index from the start
_RING_CORRELATION = 0.93


class Plot(NamedTuple):
    """From one bar of the story until another, these parts of its cast follow one strategy."""

    start: int
    end: int
    parts: range
    strategy: int


# Parts 0 to 20 go to accounts of different companies, and 21 to 26 to those of one company.
_OUTSIDERS, _SISTERS = 21, 6
_TRADING = (
    Plot(0, 65, range(8), 0),
    Plot(20, 65, range(8, 11), 0),
    Plot(25, 75, range(21, 27), 1),
)
_HOLDING = (
    Plot(30, 80, range(8), 0),
    Plot(40, 120, range(11, 16), 1),
    Plot(60, 100, range(16, 17), 1),
    Plot(50, 130, range(17, 21), 2),
    Plot(70, 80, range(17, 21), 1),  # a later plot wins, so two rings merge and split again
)


class DemoMarket:
    def __init__(self, accounts: int = 300, seed: int = 0) -> None:
        self._companies, self._seed = accounts // COMPANY_SIZE, seed
        if self._companies < _OUTSIDERS + 2:
            raise ValueError(f"the story needs {(_OUTSIDERS + 2) * COMPANY_SIZE} accounts or more")
        self.accounts = [f"F{number:04}" for number in range(1, accounts + 1)]
        self.instruments = [f"S{number:04}" for number in range(1, _INSTRUMENTS + 1)]
        rng = self.rng(0)
        self._sector = rng.integers(len(_SECTORS), size=accounts)
        self._beta = rng.uniform(0.6, 1.2, accounts)
        self._volatility = rng.uniform(0.006, 0.014, accounts)
        popularity = 1 / np.arange(8, _INSTRUMENTS + 8)
        self.popularity = popularity / popularity.sum()
        self._own = [self._portfolio(rng) for _ in range(accounts)]
        self._own[:_TRACKERS] = [self._own[0]] * _TRACKERS

    @property
    def reference(self) -> Reference:
        return Reference(
            {
                key: Account(
                    f"Fund {key[1:]}", f"Company {row // COMPANY_SIZE + 1:02}", row < _TRACKERS
                )
                for row, key in enumerate(self.accounts)
            },
            {
                key: Instrument(f"Stock {key[1:]}", _SECTORS[row % len(_SECTORS)])
                for row, key in enumerate(self.instruments)
            },
        )

    def cast(self, story: int) -> NDArray[np.int64]:
        """The rows of the accounts that play each part in this telling of the story."""
        rng = self.rng(1, story)
        family, *others = 1 + rng.permutation(self._companies - 1)[: _OUTSIDERS + 1]
        outsiders = np.array(others) * COMPANY_SIZE + rng.integers(COMPANY_SIZE, size=_OUTSIDERS)
        sisters = family * COMPANY_SIZE + rng.permutation(COMPANY_SIZE)[:_SISTERS]
        return np.concatenate([outsiders, sisters])

    def batches(self, number: int, bar: int) -> list[ReturnBatch | HoldingsBatch]:
        """The data of the market's bar of this number, dated `bar`."""
        rows = np.arange(len(self.accounts))
        returns = ReturnBatch(
            bar, self.accounts, rows, np.full(len(rows), bar), self._returns(number)
        )
        if number % REPORT_EVERY:
            return [returns]
        portfolios = zip(self.accounts, self._holdings(number), strict=True)
        return [returns, HoldingsBatch(bar, [HoldingsUpdate(bar, *p, True) for p in portfolios])]

    def _returns(self, number: int) -> NDArray[np.float64]:
        rng = self.rng(2, number)
        own = rng.standard_t(6, len(self.accounts)) * (4 / 6) ** 0.5
        strategies = rng.standard_normal(len(_TRADING))
        for row, strategy in self._followers(_TRADING, number).items():
            shared = _RING_CORRELATION**0.5 * strategies[strategy]
            own[row] = shared + (1 - _RING_CORRELATION) ** 0.5 * own[row]
        market, sectors = rng.normal(0.0003, 0.008), rng.normal(0, 0.0025, len(_SECTORS))
        common = self._beta * market + sectors.take(self._sector)
        return np.asarray(common + self._volatility * own).round(6)

    def _holdings(self, number: int) -> list[dict[str, float]]:
        portfolios, story = list(self._own), (number - CALM_BARS) // STORY_BARS
        for row, strategy in self._followers(_HOLDING, number).items():
            portfolios[row] = self._portfolio(self.rng(3, story, strategy))
        drift = self.rng(4, number).uniform(0.92, 1.08, (len(portfolios), _POSITIONS)).tolist()
        return [
            {
                name: round(weight * by, 2)
                for (name, weight), by in zip(held.items(), each, strict=True)
            }
            for held, each in zip(portfolios, drift, strict=True)
        ]

    def _followers(self, plots: tuple[Plot, ...], number: int) -> dict[int, int]:
        """Each row that follows a strategy in this bar, and which."""
        if number < CALM_BARS:
            return {}
        story, moment = divmod(number - CALM_BARS, STORY_BARS)
        cast = self.cast(story).tolist()
        current = (plot for plot in plots if plot.start <= moment < plot.end)
        return {cast[part]: plot.strategy for plot in current for part in plot.parts}

    def _portfolio(self, rng: np.random.Generator) -> dict[str, float]:
        held = rng.choice(_INSTRUMENTS, _POSITIONS, replace=False, p=self.popularity)
        weights = rng.uniform(3, 9, _POSITIONS).tolist()
        return {self.instruments[row]: weight for row, weight in zip(held, weights, strict=True)}

    def rng(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, *purpose])
