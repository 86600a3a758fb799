"""Each account's latest portfolio, by event time."""

from array import array
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from sys import intern

import numpy as np

from ringwatch.bars import DAY
from ringwatch.feeds.holdings.batch import HoldingsBatch, HoldingsUpdate
from ringwatch.feeds.holdings.snapshot import HoldingsSnapshot
from ringwatch.feeds.snapshot import LeftOut

_NEVER = -(2**62)
_LATE_FILING = 30 * DAY


@dataclass(slots=True)
class Portfolio:
    bar: int  # of its newest record
    whole_at: int  # when it was last sent whole
    instruments: list[str]  # sorted
    weights: "array[float]"
    edited_at: dict[str, int] | None = None  # positions opened, changed or closed since then

    def positions(self) -> dict[str, float]:
        return dict(zip(self.instruments, self.weights, strict=True))

    def replace(self, time: int, positions: Mapping[str, float]) -> bool:
        """Apply a whole portfolio, and tell whether anything changed."""
        if time < self.whole_at:
            return False
        newer = None
        if self.edited_at:
            newer = {name: at for name, at in self.edited_at.items() if at > time} or None
            held = self.positions()
            positions = {**positions, **{name: held.get(name, 0) for name in newer or ()}}
        instruments = sorted(map(intern, filter(positions.__getitem__, positions)))
        after = time, instruments, array("d", map(positions.__getitem__, instruments)), newer
        if after == (self.whole_at, self.instruments, self.weights, self.edited_at):
            return False
        self.whole_at, self.instruments, self.weights, self.edited_at = after
        return True

    def edit(self, time: int, instrument: str, weight: float) -> bool:
        """Apply one position, and tell whether anything changed."""
        edited_at = self.edited_at or {}
        last = edited_at.get(instrument, self.whole_at)
        place = bisect_left(self.instruments, instrument)
        held = self.instruments[place : place + 1] == [instrument]
        if time < last or (time == last and weight == (self.weights[place] if held else 0)):
            return False
        instrument = intern(instrument)
        self.instruments[place : place + held] = [instrument] if weight else []
        self.weights[place : place + held] = array("d", [weight] if weight else [])
        edited_at[instrument] = time
        self.edited_at = edited_at
        return True

    def forget_edits(self, before: int) -> bool:
        """Let go of positions closed long ago, and tell whether there were any."""
        if not self.edited_at or len(self.edited_at) <= 2 * len(self.instruments):
            return False
        held, count = set(self.instruments), len(self.edited_at)
        self.edited_at = {i: at for i, at in self.edited_at.items() if at >= before or i in held}
        return len(self.edited_at) < count


class HoldingsBook:
    def __init__(
        self, stale_after: int, forget_after: int, stored: dict[str, Portfolio] | None = None
    ) -> None:
        self._stale_after = stale_after
        self._forget_after = forget_after
        self._portfolios = stored or {}
        self._changed: set[str] = set()
        self.newest = max((held.bar for held in self._portfolios.values()), default=None)

    def __len__(self) -> int:
        return len(self._portfolios)

    def __contains__(self, account: str) -> bool:
        return account in self._portfolios

    def get(self, account: str) -> Portfolio | None:
        return self._portfolios.get(account)

    def add(self, batch: HoldingsBatch) -> int:
        """Return how many updates changed the book. The rest were repeats, or out of date."""
        used = sum(self._update(batch.bar, update) for update in batch.updates)
        if used and (self.newest is None or batch.bar > self.newest):
            self.newest = batch.bar
        return used

    def trim(self) -> None:
        """Drop what has been stale for a long time."""
        horizon = (self.newest or 0) - self._stale_after - self._forget_after
        for account, held in list(self._portfolios.items()):
            if held.bar < horizon:
                del self._portfolios[account]
                self._changed.add(account)
            elif held.edited_at and held.forget_edits(horizon):
                self._changed.add(account)

    def snapshot(self) -> HoldingsSnapshot | None:
        if self.newest is None:
            return None
        accounts, portfolios, left_out, overdue = [], [], {}, set()
        fresh_from = self.newest - self._stale_after
        for account in sorted(self._portfolios):
            held = self._portfolios[account]
            if not held.instruments:
                left_out[account] = LeftOut.CLOSED
            elif held.bar < fresh_from:
                left_out[account] = LeftOut.STALE
                if held.bar >= fresh_from - _LATE_FILING:
                    overdue.add(account)
            else:
                accounts.append(account)
                portfolios.append(held)
        names = [held.instruments for held in portfolios]
        instruments = sorted(set(chain.from_iterable(names)))
        column = {instrument: number for number, instrument in enumerate(instruments)}
        return HoldingsSnapshot(
            time=self.newest,
            accounts=accounts,
            updated=np.array([held.bar for held in portfolios], np.int64),
            instruments=instruments,
            indptr=np.cumsum([0, *map(len, names)], dtype=np.int64),
            indices=np.fromiter(map(column.__getitem__, chain.from_iterable(names)), np.int32),
            weights=np.frombuffer(bytearray().join([held.weights for held in portfolios])),
            left_out=left_out,
            overdue=overdue,
        )

    def take_changes(self) -> dict[str, Portfolio | None]:
        """The portfolios to store. None is one to delete."""
        changed, self._changed = self._changed, set()
        return {account: self._portfolios.get(account) for account in sorted(changed)}

    def forget_changes(self) -> None:
        self._changed = set()

    def _update(self, bar: int, update: HoldingsUpdate) -> bool:
        time, account, positions, whole = update
        held = self._portfolios.get(account) or Portfolio(bar, _NEVER, [], array("d"))
        if whole:
            changed = held.replace(time, positions)
        else:
            changed = sum(held.edit(time, *position) for position in positions.items()) > 0
        if changed:
            held.bar = max(held.bar, bar)
            self._portfolios[account] = held
            self._changed.add(account)
        return changed
