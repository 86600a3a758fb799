"""One batch from several of the same feed and bar, whatever files they came from."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ringwatch.feeds.holdings.batch import HoldingsBatch
from ringwatch.feeds.returns.batch import ReturnBatch
from ringwatch.feeds.steps import Batch
from ringwatch.feeds.trades.batch import TradeBatch


def join_batches(batches: Sequence[Any]) -> Batch:
    first: Batch = batches[0]
    if len(batches) == 1:
        return first
    if isinstance(first, HoldingsBatch):
        return HoldingsBatch(first.bar, [update for each in batches for update in each.updates])

    def column(name: str) -> NDArray[Any]:
        return np.concatenate([getattr(each, name) for each in batches])

    accounts = _recode([(each.accounts, each.codes) for each in batches])
    if isinstance(first, ReturnBatch):
        return ReturnBatch(first.bar, *accounts, column("times"), column("values"))
    instruments = _recode([(each.instruments, each.instrument_codes) for each in batches])
    ids = [key for each in batches for key in each.ids or [None] * each.size]
    amounts = column("quantities"), column("prices")
    return TradeBatch(
        first.bar, *accounts, column("times"), *instruments, *amounts, ids if any(ids) else None
    )


def _recode(
    coded: list[tuple[Sequence[str], NDArray[np.integer]]],
) -> tuple[Sequence[str], NDArray[np.integer]]:
    if all(names is coded[0][0] for names, _ in coded):
        return coded[0][0], np.concatenate([codes for _, codes in coded])
    index: dict[str, int] = {}
    ids = (names[code] for names, codes in coded for code in codes.tolist())
    codes = np.array([index.setdefault(name, len(index)) for name in ids], np.int32)
    return list(index), codes
