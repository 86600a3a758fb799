"""The demo's market on fixed dates, with its accounts shared between two vendors."""

import numpy as np

from harness.messages import START
from ringwatch.bars import DAY
from ringwatch.sources.demo_market import DemoMarket
from ringwatch.sources.demo_trades import DemoTrades

FIRST_BAR = START - 5000 * DAY


class FaultMarket:
    def __init__(self, seed):
        self._market = DemoMarket(seed=seed)
        self._trades = DemoTrades(self._market)
        self._early = set(self._market.accounts[: len(self._market.accounts) * 2 // 5])

    def bars(self, start, stop):
        """Returns come first in each bar."""
        for number in range(start, stop):
            bar = FIRST_BAR + number * DAY
            yield from self._market.batches(number, bar)
            yield self._trades.batch(number, bar)

    def of_vendor(self, start, stop, *, early):
        for batch in self.bars(start, stop):
            own = np.array([(account in self._early) == early for account in batch.accounts])
            yield batch.keep(own[batch.codes])
