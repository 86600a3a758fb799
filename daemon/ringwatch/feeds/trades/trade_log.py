"""One bar's trades, kept so that any of them can be corrected or cancelled."""

from collections.abc import Sequence
from hashlib import blake2b
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from ringwatch.feeds.trades.snapshot import BarTrades

_TYPES = np.int32, np.int32, np.int32, np.float32, np.float32
_NO_KEYS = np.empty(0, np.uint64)
_FILTER_BITS = 22
_ODD = 0x61C8864680B583EB  # from the golden ratio, which spreads neighbouring codes far apart


class TradeLog(NamedTuple):
    bar: int
    trades: BarTrades
    keys: NDArray[np.uint64]  # of each trade's account and id, or 0; empty if no trade has an id

    @classmethod
    def unpack(cls, packed: bytes | memoryview) -> "TradeLog":
        bar, columns, keys = msgspec.msgpack.decode(packed, type=tuple[int, list[bytes], bytes])
        trades = BarTrades._make(map(np.frombuffer, columns, _TYPES))
        return cls(bar, trades, np.frombuffer(keys, np.uint64))

    def pack(self) -> bytes:
        columns = [column.tobytes() for column in self.trades]
        return msgspec.msgpack.encode([self.bar, columns, self.keys.tobytes()])

    @property
    def size(self) -> int:
        return len(self.trades.accounts)

    def keep(self, trades: NDArray[np.bool_] | NDArray[np.intp]) -> "TradeLog":
        keys = self.keys[trades] if len(self.keys) else self.keys
        return TradeLog(self.bar, BarTrades._make(column[trades] for column in self.trades), keys)


def trade_keys(
    accounts: Sequence[str], codes: NDArray[np.integer], ids: Sequence[str | None] | None
) -> NDArray[np.uint64]:
    if ids is None:
        return _NO_KEYS
    digests = (
        blake2b(f"{accounts[code]}\0{key}".encode(), digest_size=8).digest() if key else bytes(8)
        for code, key in zip(codes.tolist(), ids, strict=True)
    )
    return np.frombuffer(b"".join(digests), np.uint64)


def occasions(
    accounts: NDArray[np.integer], instruments: NDArray[np.integer], offsets: NDArray[np.integer]
) -> NDArray[np.int64]:
    """A hash of who traded what and when, inside one bar."""
    hashes: NDArray[np.int64] = ((accounts.astype(np.int64) << 32) + instruments) * _ODD + offsets
    return hashes


def merge(logs: Sequence[TradeLog]) -> TradeLog:
    """One log for a bar, without cancellations and without repeats of trades that have no id."""
    trades = BarTrades._make(map(np.concatenate, zip(*(log.trades for log in logs), strict=True)))
    keys = _NO_KEYS
    if any(len(log.keys) for log in logs):
        keys = np.concatenate([k if len(k) else np.zeros(len(t[0]), np.uint64) for _, t, k in logs])
    merged = TradeLog(logs[0].bar, trades, keys)
    # Few trades share an account and an instrument, so only those are compared in full.
    pairs = (trades.accounts.astype(np.int64) << 32) | trades.instruments
    _, pair, counts = np.unique(pairs, return_inverse=True, return_counts=True)
    alike = np.flatnonzero(counts[pair] > 1)
    columns = [column[alike].view(np.int32) for column in trades]
    columns += [keys[alike].view(np.int64)] if len(keys) else []
    order = np.lexsort(columns)
    differs = np.any([np.diff(column[order]) != 0 for column in columns], axis=0)
    kept = trades.quantities != 0
    kept[alike[order[1:][~differs]]] = False
    return merged if kept.all() else merged.keep(kept)


class Corrections:
    """The ids in some new logs. The last trade with an id replaces all others, in any bar."""

    def __init__(self, logs: Sequence[TradeLog]) -> None:
        keys = np.concatenate([log.keys for log in logs])
        self._keys, from_end = np.unique(keys[::-1], return_index=True)
        is_last = keys == 0
        is_last[len(keys) - 1 - from_end] = True
        spans = np.split(is_last, np.cumsum([len(log.keys) for log in logs])[:-1])
        self.logs = [
            log if last.all() else log.keep(last) for log, last in zip(logs, spans, strict=True)
        ]
        self._keys = self._keys[self._keys != 0]
        # Nearly every id is new, and a table look-up shows that faster than a search does.
        self._filter = np.zeros(2**_FILTER_BITS if len(self._keys) else 0, np.bool_)
        self._filter[_slots(self._keys)] = True

    def apply_to(self, log: TradeLog) -> TradeLog:
        """An older log without the trades that are replaced: the same object, if none is."""
        if not (len(self._keys) and len(log.keys)):
            return log
        suspects = np.flatnonzero(self._filter[_slots(log.keys)])
        found = self._keys.take(self._keys.searchsorted(log.keys[suspects]), mode="clip")
        replaced = suspects[found == log.keys[suspects]]
        return log.keep(np.delete(np.arange(log.size), replaced)) if len(replaced) else log


def _slots(keys: NDArray[np.uint64]) -> NDArray[np.int64]:
    slots: NDArray[np.int64] = keys.view(np.int64) & (2**_FILTER_BITS - 1)
    return slots
