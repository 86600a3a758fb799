"""The holdings feed alone, with a store in memory."""

from ringwatch.bars import DAY
from ringwatch.feeds.holdings.book import HoldingsBook
from ringwatch.feeds.id_index import IdIndex, IdIndexes
from ringwatch.settings.root import Settings
from tests.support.timeline import FIRST_DAY, holdings


class Book:
    def __init__(self, **settings):
        self.settings, self.rows, self.ids = Settings(holdings=settings), [], ({}, {})
        self.closed = None
        self.restart()

    def restart(self):
        """Whatever was not committed is gone."""
        self.indexes = IdIndexes._make(IdIndex(dict(ids)) for ids in self.ids)
        own, bars = self.settings.holdings, self.settings.bars
        self.feed = HoldingsBook(own, bars, self.indexes, self.rows)
        self.feed.closed = self.closed
        for index in self.indexes:
            index.release_unused()

    def commit(self):
        cleared, added = self.feed.take_changes()
        self.rows = [row for row in self.rows if row[0] not in cleared] + list(added)
        for ids, index in zip(self.ids, self.indexes, strict=True):
            for code, name in index.take_changes().items():
                ids.pop(code, None)
                ids |= {code: name} if name else {}
        self.closed = self.feed.closed

    def send(self, day, portfolios, whole=True, offset=0):
        self.feed.add(holdings(day, portfolios, whole, offset))

    def close(self):
        self.feed.closed = self.feed.newest
        self.feed.close()
        self.commit()

    def report(self, day, portfolios, whole=True):
        self.send(day, portfolios, whole)
        self.close()
        return self

    def snapshot(self, day=10_000):
        return self.feed.view().snapshot(FIRST_DAY + day * DAY)

    def quantities(self, day=10_000):
        """By day, account and instrument."""
        inferred = self.snapshot(day).inferred_trades
        return {
            ((bar - FIRST_DAY) // DAY, inferred.accounts.names[a], inferred.instruments.names[i]): q
            for bar, trades in (inferred.bars.items() if inferred else ())
            for a, i, q in zip(*trades[:2], trades.quantities.tolist(), strict=True)
        }

    def trades(self, day=10_000):
        """Such as {"3 a buys X"}."""
        return {
            f"{day} {account} {'buys' if quantity > 0 else 'sells'} {instrument}"
            for (day, account, instrument), quantity in self.quantities(day).items()
        }
