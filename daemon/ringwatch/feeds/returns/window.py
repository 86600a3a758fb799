"""The most recent bars of returns, for accounts that come and go."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ringwatch.feeds.returns.bar_values import BarValues, Entries
from ringwatch.feeds.returns.batch import ReturnBatch
from ringwatch.feeds.returns.snapshot import ReturnsSnapshot

_NO_ROW = -1
_NEVER = np.iinfo(np.int64).min


class WindowChanges(NamedTuple):
    accounts: Mapping[int, str | None]  # by row; None frees the row
    cleared_bars: Sequence[int]
    entries: Mapping[int, Entries]  # by bar, to follow whatever is still stored for it


class ReturnsWindow:
    def __init__(
        self,
        history: int,
        accounts: Mapping[int, str] | None = None,
        stored: Mapping[int, Sequence[Entries]] | None = None,
    ) -> None:
        self._history = history
        self._rows = {account: row for row, account in (accounts or {}).items()}
        self._updated = np.full(max(accounts or (), default=-1) + 1, _NEVER)
        self._bars = {bar: BarValues(parts) for bar, parts in sorted((stored or {}).items())}
        for bar, bar_values in self._bars.items():
            self._updated[bar_values.compounded()[0]] = bar
        self._free_rows = np.flatnonzero(self._updated == _NEVER)[::-1].tolist()
        self._sorted: tuple[list[str], NDArray[np.intp]] | None = None
        self._looked_up: tuple[Sequence[str], NDArray[np.int32]] | None = None
        self._changed_rows: dict[int, str | None] = {}
        self._changed_bars: set[int] = set()
        self._dropped_bars: list[int] = []

    def __len__(self) -> int:
        return len(self._rows)

    def __contains__(self, account: str) -> bool:
        return account in self._rows

    @property
    def newest(self) -> int | None:
        return max(self._bars, default=None)

    def add(self, batch: ReturnBatch) -> int:
        """Return how many values were used: none, if their bar has already left the window."""
        if not len(batch.codes):
            return 0
        if batch.bar not in self._bars:
            if len(self._bars) >= self._history and batch.bar < min(self._bars):
                return 0
            self._bars[batch.bar] = BarValues()
        rows = self._rows_of(batch)
        self._updated[rows] = np.maximum(self._updated[rows], batch.bar)
        self._bars[batch.bar].add(Entries.of(rows, batch.times - batch.bar, batch.values))
        self._changed_bars.add(batch.bar)
        return len(rows)

    def trim(self) -> None:
        """Drop bars beyond the history, and the accounts that had nothing newer."""
        expired = sorted(self._bars)[: -self._history]
        if not expired:
            return
        for bar in expired:
            del self._bars[bar]
            self._changed_bars.discard(bar)
        self._dropped_bars += expired
        gone = (self._updated <= expired[-1]) & (self._updated != _NEVER)
        if gone.any():
            rows = np.flatnonzero(gone).tolist()
            self._rows = {account: row for account, row in self._rows.items() if not gone[row]}
            self._updated[gone] = _NEVER
            self._free_rows += rows
            self._changed_rows |= dict.fromkeys(rows)
            self._sorted = self._looked_up = None

    def snapshot(self) -> ReturnsSnapshot | None:
        if not self._bars:
            return None
        if self._sorted is None:
            accounts = sorted(self._rows)
            self._sorted = accounts, np.array([self._rows[a] for a in accounts], np.intp)
        accounts, rows = self._sorted
        column = np.zeros(len(self._updated), np.intp)
        column[rows] = np.arange(len(rows))
        bars = sorted(self._bars)
        values = np.full((len(bars), len(rows)), np.nan, np.float32)
        for line, bar in zip(values, bars, strict=True):
            present, returns = self._bars[bar].compounded()
            line[column.take(present)] = returns
        values.flags.writeable = False
        return ReturnsSnapshot(bars[-1], accounts, self._updated[rows], np.array(bars), values)

    def recent(
        self, accounts: Sequence[str], count: int
    ) -> tuple[list[int], dict[str, NDArray[np.float32]]]:
        """The last bars, and the returns in them of those accounts that the window has."""
        accounts = [account for account in accounts if account in self._rows]
        rows = np.array([self._rows[account] for account in accounts], np.int32)
        bars = sorted(self._bars)[-count:] if accounts else []
        table = np.empty((len(bars), len(rows)), np.float32)
        for line, bar in zip(table, bars, strict=True):
            present, returns = self._bars[bar].compounded()
            found = present.searchsorted(rows).clip(max=len(present) - 1)
            line[:] = np.where(present[found] == rows, returns[found], np.nan)
        return bars, dict(zip(accounts, table.T, strict=True))

    def take_changes(self) -> WindowChanges:
        cleared, entries = self._dropped_bars, {}
        for bar in sorted(self._changed_bars):
            entries[bar], replaces = self._bars[bar].take_unsaved()
            if replaces:
                cleared.append(bar)
        changes = WindowChanges(self._changed_rows, cleared, entries)
        self._changed_rows, self._changed_bars, self._dropped_bars = {}, set(), []
        return changes

    def forget_changes(self) -> None:
        for bar in self._changed_bars:
            self._bars[bar].forget_unsaved()
        self._changed_rows, self._changed_bars, self._dropped_bars = {}, set(), []

    def _rows_of(self, batch: ReturnBatch) -> NDArray[np.int32]:
        if self._looked_up is None or self._looked_up[0] is not batch.accounts:
            self._looked_up = batch.accounts, np.empty(0, np.int32)
        accounts, row_of_code = self._looked_up
        if len(row_of_code) < len(accounts):
            unseen = np.full(len(accounts) - len(row_of_code), _NO_ROW, np.int32)
            row_of_code = np.append(row_of_code, unseen)
            self._looked_up = accounts, row_of_code
        rows = row_of_code.take(batch.codes)
        if rows.min() == _NO_ROW:
            wanted = np.zeros(len(row_of_code), np.bool_)
            wanted[batch.codes[rows == _NO_ROW]] = True
            codes = np.flatnonzero(wanted)
            known = self._rows.get
            row_of_code[codes] = [known(accounts[code], _NO_ROW) for code in codes.tolist()]
            for code in codes[row_of_code[codes] == _NO_ROW].tolist():
                row_of_code[code] = self._enrol(accounts[code])
            rows = row_of_code.take(batch.codes)
        return rows

    def _enrol(self, account: str) -> int:
        if not self._free_rows:
            size = len(self._updated)
            self._updated = np.append(self._updated, np.full(size + 64, _NEVER))
            self._free_rows = list(range(len(self._updated) - 1, size - 1, -1))
        row: int = self._free_rows.pop()
        self._rows[account] = row
        self._changed_rows[row] = account
        self._sorted = None
        return row
