"""One bar's changes in positions, and which of them are trades."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from ringwatch.feeds.holdings import changes as ch
from ringwatch.feeds.trades.snapshot import BarTrades

_TYPES: tuple[Any, ...] = np.int32, ch.CHANGE, np.int64, np.int64
_AGREEMENT = 1 / 3  # of the margin
_RESCALED_SHARE = 0.1


class Evidence(NamedTuple):
    """What some reports add to a bar. Parts sum to the same whole however reports are divided."""

    withdrawn: NDArray[np.int32]  # accounts whose changes in earlier parts no longer stand
    changes: NDArray[np.void]
    facts: NDArray[np.int64]  # ascending
    counts: NDArray[np.int64]  # negative where a report was withdrawn

    @classmethod
    def unpack(cls, packed: bytes | memoryview) -> "Evidence":
        columns = msgspec.msgpack.decode(packed, type=list[bytes])
        return cls._make(map(np.frombuffer, columns, _TYPES))

    def pack(self) -> bytes:
        return msgspec.msgpack.encode([column.tobytes() for column in self])

    @classmethod
    def sum(cls, parts: Sequence["Evidence"]) -> "Evidence":
        if len(parts) == 1:
            return parts[0]
        standing, withdrawn = [], np.empty(0, np.int32)
        for part in reversed(parts):
            standing.append(part.changes[~np.isin(part.changes["account"], withdrawn)])
            withdrawn = np.append(withdrawn, part.withdrawn)
        facts, places = np.unique(np.concatenate([p.facts for p in parts]), return_inverse=True)
        counts = np.bincount(places, np.concatenate([p.counts for p in parts])).astype(np.int64)
        return cls(withdrawn[:0], np.concatenate(standing), facts[counts > 0], counts[counts > 0])

    def instruments(self) -> NDArray[np.int64]:
        steady = self.facts[self.facts >> 32 <= ch.STEADY_SHARES] & (2**32 - 1)
        return np.append(steady, self.changes["instrument"])

    def trades(self) -> BarTrades:
        changes = self.changes
        kind, move, margin = changes["kind"], changes["move"], changes["margin"]
        shared = self._shared_moves()
        clear = np.where(move > 0, move - shared.clip(0), shared.clip(max=0) - move) > margin
        clear |= kind == ch.OPENED_OR_CLOSED
        same_unit, rescaled = self._count(ch.RESCALED, np.arange(2))
        if rescaled > _RESCALED_SHARE * (same_unit + rescaled):
            clear &= kind != ch.ONLY_POSITION
        before = changes["before"] * np.exp(np.where(_resized(changes), shared, 0))
        quantities = (changes["after"] - before).astype(np.float32)
        found = np.flatnonzero(clear & (quantities != 0))
        found = found[np.lexsort((changes["instrument"][found], changes["account"][found]))]
        # The time of a report says nothing of when, in the bar, its trades were made.
        unknown = np.zeros(len(found), np.int32), np.full(len(found), np.nan, np.float32)
        ids = changes["account"][found], changes["instrument"][found]
        return BarTrades(*ids, unknown[0], quantities[found], unknown[1])

    def _count(self, subject: int, numbers: NDArray[np.integer]) -> NDArray[np.int64]:
        wanted = ch.fact(subject, numbers)
        places = self.facts.searchsorted(wanted)
        return np.where(
            np.append(self.facts, -1)[places] == wanted, np.append(self.counts, 0)[places], 0
        )

    def _shared_moves(self) -> NDArray[np.float32]:
        """For each change, the move that most holders of the instrument had: a price or a split."""
        changes = self.changes
        codes, instrument = np.unique(changes["instrument"], return_inverse=True)
        steady = [self._count(subject, codes) for subject in (ch.STEADY_VALUE, ch.STEADY_SHARES)]
        steady.append(np.minimum(*steady))
        resized = np.flatnonzero(_resized(changes))
        if not len(resized):
            return np.zeros(len(changes), np.float32)
        resized = resized[np.lexsort((changes["move"][resized], instrument[resized]))]
        of, moves = instrument[resized], changes["move"][resized]
        moved = np.bincount(of, minlength=len(codes))
        middle = moves.take(np.cumsum(moved) - moved + (moved - 1) // 2, mode="clip")
        agrees = abs(moves - middle[of]) <= _AGREEMENT * changes["margin"][resized]
        agreeing = np.bincount(of, agrees, len(codes))
        most = (agreeing >= 2) & (2 * agreeing > moved + np.array(steady))  # by unit
        return np.where(most[changes["unit"], instrument], middle[instrument], 0).clip(-15, 15)


def _resized(changes: NDArray[np.void]) -> NDArray[np.bool_]:
    return np.isin(changes["kind"], (ch.RESIZED, ch.ONLY_POSITION))
