"""The made-up market's trades, with a ring of each pattern. Each bar follows from its number."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ringwatch.feeds.trades.batch import TradeBatch
from ringwatch.sources.demo_market import CALM_BARS, COMPANY_SIZE, STORY_BARS, DemoMarket

_TRADES_PER_ACCOUNT = 0.3  # in a bar
_RING = 8  # the first parts of the story's cast, whose returns and holdings are alike too
# The bars of the story in which each ring acts.
_TOGETHER, _AHEAD, _OPPOSITE = range(10, 65, 4), range(45, 105, 3), range(80, 140, 3)
_HOLDS_FOR = 2
_PRICE_IMPACT = 1.03


class Trade(NamedTuple):
    account: int
    instrument: int
    quantity: float
    premium: float = 1  # over the usual price


class Cast(NamedTuple):
    """Rows of accounts."""

    together: list[int]
    ahead: list[int]  # one that front-runs, and the fund of its own company that it runs ahead of
    opposite: list[int]


class DemoTrades:
    def __init__(self, market: DemoMarket) -> None:
        self._market = market
        self._prices = market.rng(5).lognormal(3.5, 0.6, len(market.instruments))

    def cast(self, story: int) -> Cast:
        busy, rng = self._market.cast(story), self._market.rng(6, story)
        companies = range(1, len(self._market.accounts) // COMPANY_SIZE)
        free = [
            np.setdiff1d(company * COMPANY_SIZE + np.arange(COMPANY_SIZE), busy).tolist()
            for company in rng.permutation(companies)[:4]
        ]
        return Cast(busy[:_RING].tolist(), free[0][:2], [rows[0] for rows in free[1:]])

    def batch(self, number: int, bar: int) -> TradeBatch:
        """The trades of the market's bar of this number, dated `bar`."""
        market, rng = self._market, self._market.rng(7, number)
        count = rng.poisson(_TRADES_PER_ACCOUNT * len(market.accounts))
        ordinary = map(
            Trade,
            rng.integers(len(market.accounts), size=count),
            rng.choice(len(market.instruments), count, p=market.popularity),
            rng.choice([-1, 1], count) * _lots(rng, count),
        )
        trades = [*ordinary, *self._ring_trades(number)]
        rows, instruments, quantities, premiums = map(np.array, zip(*trades, strict=True))
        prices = self._prices[instruments] * premiums * rng.lognormal(0, 0.002, len(trades))
        accounts = market.accounts, rows, np.full(len(trades), bar)
        return TradeBatch(
            bar, *accounts, market.instruments, instruments, quantities, prices.round(2)
        )

    def _ring_trades(self, number: int) -> Iterator[Trade]:
        if number < CALM_BARS:
            return
        story, moment = divmod(number - CALM_BARS, STORY_BARS)
        cast = self.cast(story)
        runner, fund = cast.ahead
        for age in range(_HOLDS_FOR + 1):
            if (start := moment - age) < 0:
                break
            rng = self._market.rng(8, story, start)
            stocks = rng.integers(len(self._market.instruments), size=3).tolist()
            *lots, small, large, block = _lots(rng, _RING + 3).tolist()
            # Rings buy, and sell once the price has risen.
            side, premium = (1, 1.0) if age == 0 else (-1, _PRICE_IMPACT)
            if start in _TOGETHER and age in (0, _HOLDS_FOR):
                for member, lot in zip(cast.together, lots, strict=True):
                    yield Trade(member, stocks[0], side * lot, premium)
            if start in _AHEAD and age in (0, _HOLDS_FOR):
                yield Trade(runner, stocks[1], side * small, premium)
            elif start in _AHEAD:
                yield Trade(fund, stocks[1], 50 * large, _PRICE_IMPACT)
            if start in _OPPOSITE and age == 0:
                seller, buyer, _ = np.roll(cast.opposite, -_OPPOSITE.index(start)).tolist()
                yield Trade(seller, stocks[2], -10 * block)
                yield Trade(buyer, stocks[2], 10 * block)


def _lots(rng: np.random.Generator, count: int) -> NDArray[np.float64]:
    return 100 * np.ceil(rng.lognormal(3, 0.8, count))
