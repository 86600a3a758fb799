"""The messages of an input's files, in bar order."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from ringwatch.feeds.holdings.batch import HoldingsBatch
from ringwatch.feeds.steps import Batch
from ringwatch.feeds.trades.batch import TradeBatch
from ringwatch.sources.files.times import Until


@dataclass
class Messages:
    ordered: list[Batch]  # by bar, and inside a bar as in the files

    def __post_init__(self) -> None:
        self.size = sum(batch.size for batch in self.ordered)
        self.stamps = np.array([(batch.bar, batch.times[0]) for batch in self.ordered])
        accounts, instruments = set[str](), set[str]()
        for batch in self.ordered:
            accounts.update(map(batch.accounts.__getitem__, batch.codes.tolist()))
            if isinstance(batch, HoldingsBatch):
                instruments.update(*(update.positions for update in batch.updates))
            elif isinstance(batch, TradeBatch):
                instruments.update(map(batch.instruments.__getitem__, batch.instrument_codes))
        self.accounts, self.instruments = sorted(accounts), sorted(instruments)

    def batches(self) -> Iterator[Batch]:
        return iter(self.ordered)


def gather_messages(files: Iterable[list[Batch]], until: Until | None) -> Messages | None:
    batches = list(chain.from_iterable(files))
    if until:
        stamps = (np.stack([np.full(each.size, each.bar), each.times], 1) for each in batches)
        batches = [each.keep(until.admits(at)) for each, at in zip(batches, stamps, strict=True)]
    batches = sorted((each for each in _corrected(batches) if each.size), key=lambda b: b.bar)
    return Messages(batches) if batches else None


def _corrected(batches: Sequence[Batch]) -> list[Batch]:
    """A correction may move a trade to an earlier bar, where sorting would put it first."""
    earliest: dict[tuple[str, str], int] = {}
    kept = []
    for batch in reversed(batches):
        stands = np.ones(batch.size, bool)
        if isinstance(batch, TradeBatch):
            for at, key in enumerate(batch.ids or ()):
                if key is not None:
                    trade = batch.accounts[batch.codes[at]], key
                    earliest[trade] = min(earliest.get(trade, batch.bar), batch.bar)
                    stands[at] = earliest[trade] == batch.bar
        kept.append(batch if stands.all() else batch.keep(stands))
    return kept[::-1]
