"""The window of trades that are inferred from successive reports."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ringwatch.feeds.feed import Changes, Key
from ringwatch.feeds.holdings.changes import Pair, compare_reports
from ringwatch.feeds.holdings.evidence import Evidence
from ringwatch.feeds.id_index import IdIndexes, LastSeen
from ringwatch.feeds.id_table import IdTable
from ringwatch.feeds.trades.snapshot import BarTrades, TradesSnapshot

_PAIRS_AT_ONCE = 5000


class InferredTrades:
    """Reports are compared in bulk, when something asks for the result."""

    def __init__(
        self, history: int, indexes: IdIndexes, stored: Iterable[tuple[int, Evidence]]
    ) -> None:
        self._history = history
        self._accounts, self._instruments = map(LastSeen, indexes)
        self._parts: dict[int, list[Evidence]] = {}
        self._trades: dict[int, BarTrades] = {}
        self._outdated: set[int] = set()
        # By bar and account: the pair that is in the evidence, and the one that should be.
        self._counted: dict[int, dict[str, Pair]] = defaultdict(dict)
        self._waiting: dict[int, dict[str, Pair]] = defaultdict(dict)
        for bar, part in stored:
            self._append(bar, part)
        self._saved = {bar: len(parts) for bar, parts in self._parts.items()}
        self._cleared: set[int] = set()

    def revise(self, account: str, old: Mapping[int, Pair], new: Mapping[int, Pair]) -> None:
        """Replace an account's pairs, by bar. One that has been counted must never be changed."""
        for bar, pair in old.items():
            if self._waiting[bar].pop(account, None) is None:
                self._counted[bar][account] = pair
        for bar, pair in new.items():
            self._waiting[bar][account] = pair

    def count(self) -> None:
        for bar in sorted({*self._counted, *self._waiting}):
            withdrawn = self._counted.pop(bar, {})
            if bar in self._parts:
                for codes, part in self._compare(bar, withdrawn):
                    self._append(bar, Evidence(codes, part.changes[:0], part.facts, -part.counts))
            for _, part in self._compare(bar, self._waiting.pop(bar, {})):
                self._append(bar, part)

    def close(self, horizon: int) -> None:
        """Make one part of each bar, and drop the bars that have left the window."""
        self.count()
        kept = [bar for bar in sorted(self._parts)[-self._history :] if bar >= horizon]
        for bar in self._parts.keys() - kept:
            del self._parts[bar]
            self._trades.pop(bar, None)
            self._cleared.add(bar)
        for bar in kept:
            if len(self._parts[bar]) > 1:
                self._parts[bar] = [Evidence.sum(self._parts[bar])]
                self._cleared.add(bar)
        for ids in self._accounts, self._instruments:
            ids.expire(before=kept[0] if kept else np.iinfo(np.int64).max)

    def snapshot(self, time: int) -> TradesSnapshot:
        self.count()
        for bar in self._outdated & self._parts.keys():
            trades, known = Evidence.sum(self._parts[bar]).trades(), self._trades.get(bar)
            if known is None or any(
                a.tobytes() != b.tobytes() for a, b in zip(trades, known, strict=True)
            ):
                self._trades[bar] = trades
        self._outdated = set()
        bars = {bar: trades for bar, trades in sorted(self._trades.items()) if len(trades.accounts)}
        ids = self._accounts.index.freeze(), self._instruments.index.freeze()
        return TradesSnapshot(time, *ids, bars)

    def take_changes(self) -> Changes:
        self.count()
        added: list[tuple[Key, bytes]] = []
        for bar, parts in self._parts.items():
            saved = 0 if bar in self._cleared else self._saved.get(bar, 0)
            added += [(bar, part.pack()) for part in parts[saved:]]
        changes = Changes(sorted(self._cleared), added)
        self.forget_changes()
        return changes

    def forget_changes(self) -> None:
        self._saved = {bar: len(parts) for bar, parts in self._parts.items()}
        self._cleared = set()

    def _append(self, bar: int, part: Evidence) -> None:
        self._parts.setdefault(bar, []).append(part)
        self._outdated.add(bar)
        self._accounts.note(np.append(part.changes["account"], part.withdrawn), bar)
        self._instruments.note(part.instruments(), bar)

    def _compare(
        self, bar: int, pairs: Mapping[str, Pair]
    ) -> Iterator[tuple[NDArray[np.int32], Evidence]]:
        accounts, table = list(pairs), IdTable("instrument")

        def encode(names: Sequence[str]) -> NDArray[np.int32]:
            return self._instruments.add(table.names, table.codes(names), bar)

        for start in range(0, len(accounts), _PAIRS_AT_ONCE):
            some = accounts[start : start + _PAIRS_AT_ONCE]
            codes = np.fromiter(map(self._accounts.index.codes.__getitem__, some), np.int32)
            changes, facts = compare_reports(bar, codes, [pairs[name] for name in some], encode)
            yield codes, Evidence(codes[:0], changes, *np.unique(facts, return_counts=True))


def trades_until(trades: TradesSnapshot, time: int) -> TradesSnapshot | None:
    bars = {bar: found for bar, found in trades.bars.items() if bar <= time}
    return replace(trades, time=time, bars=bars) if bars else None
