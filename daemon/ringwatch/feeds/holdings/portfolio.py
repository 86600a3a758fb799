"""One account's positions, by event time."""

from array import array
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass
from sys import intern

import msgspec

REPORTS_KEPT = 3  # so that the last but one can be corrected, and its trades inferred again


class _Stored(msgspec.Struct, array_like=True, gc=False):
    bar: int
    whole_at: int
    instruments: list[str]
    weights: bytes
    edited_at: dict[str, int] | None
    previous: "_Stored | None" = None
    sold_out_at: int | None = None


_decode = msgspec.msgpack.Decoder(_Stored).decode


@dataclass(slots=True)
class Portfolio:
    bar: int  # of its newest record
    whole_at: int  # when it was last sent whole
    instruments: list[str]  # sorted; reports share the list, so it is never changed in place
    weights: "array[float]"
    edited_at: dict[str, int] | None = None  # positions opened, changed or closed since then
    previous: "Portfolio | None" = None  # as it stood in the last earlier bar that had a record
    sold_out_at: int | None = None  # the first listing that it missed before this report

    @classmethod
    def unpack(cls, packed: bytes | memoryview) -> "Portfolio":
        return _from_stored(_decode(packed))

    def pack(self) -> bytes:
        return msgspec.msgpack.encode(_to_stored(self))

    def copy(self) -> "Portfolio":
        edited_at = self.edited_at and self.edited_at.copy()
        held = self.instruments, self.weights[:]
        return Portfolio(self.bar, self.whole_at, *held, edited_at, self.previous, self.sold_out_at)

    def following(self, previous: "Portfolio | None") -> "Portfolio":
        held = self.instruments, self.weights, self.edited_at
        return Portfolio(self.bar, self.whole_at, *held, previous, self.sold_out_at)

    def history(self) -> "list[Portfolio]":
        """The reports that are kept, oldest first."""
        return [*self.previous.history(), self] if self.previous else [self]

    def overlaps(self, other: "Portfolio") -> bool:
        return not set(self.instruments).isdisjoint(other.instruments)

    def repeats(self, before: "Portfolio") -> bool:
        """Whether every position has been sent again, with none opened or closed."""
        if self.instruments != before.instruments:
            return False
        edits, old_edits = self.edited_at or {}, before.edited_at or {}
        return self.whole_at > before.whole_at or all(
            edits.get(name) != old_edits.get(name) for name in self.instruments
        )

    def as_of(self, time: int) -> "Portfolio | None":
        """None if it had no record yet, or that report is no longer kept."""
        return self if self.bar <= time else self.previous and self.previous.as_of(time)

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
        instruments = self.instruments if instruments == self.instruments else instruments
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
        if held != bool(weight):
            self.instruments = self.instruments[:]
            self.instruments[place : place + held] = [instrument] if weight else []
        self.weights[place : place + held] = array("d", [weight] if weight else [])
        edited_at[instrument] = time
        self.edited_at = edited_at
        return True

    def forget_edits(self, before: int) -> None:
        """Let go of positions that were closed long ago, once they outnumber those held."""
        if self.edited_at and len(self.edited_at) > 2 * len(self.instruments):
            held = set(self.instruments)
            edits = self.edited_at.items()
            self.edited_at = {name: at for name, at in edits if at >= before or name in held}


def _to_stored(held: Portfolio) -> _Stored:
    positions = held.instruments, held.weights.tobytes()
    previous = _to_stored(held.previous) if held.previous else None
    return _Stored(held.bar, held.whole_at, *positions, held.edited_at, previous, held.sold_out_at)


def _from_stored(stored: _Stored) -> Portfolio:
    previous = _from_stored(stored.previous) if stored.previous else None
    if previous and previous.instruments == stored.instruments:
        instruments = previous.instruments
    else:
        instruments = list(map(intern, stored.instruments))
    positions = instruments, array("d", stored.weights)
    times = stored.bar, stored.whole_at
    return Portfolio(*times, *positions, stored.edited_at, previous, stored.sold_out_at)
