"""Whether the feed lists every open portfolio in every bar, and so what an absence means."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import msgspec

from ringwatch.bars import DAY
from ringwatch.feeds.holdings.portfolio import Portfolio

_RETURNING = 0.75  # of the last bar's accounts, in a full listing
_FEWEST_REPEATS = 5  # fewer may be day traders in a feed of changes
_RECENT_BARS = 10
_FEWEST_LISTINGS = 2
_PROMPT = 7 * DAY  # slower feeds have late filers


@dataclass(frozen=True)
class Rhythm:
    bars: tuple[int, ...] = ()  # closed, with reports, ascending
    open_reports: tuple[int, ...] = ()
    full: tuple[bool, ...] = ()  # whether each bar listed portfolios that had not been traded

    @classmethod
    def unpack(cls, packed: bytes | memoryview) -> "Rhythm":
        return msgspec.msgpack.decode(packed, type=cls)

    def pack(self) -> bytes:
        return msgspec.msgpack.encode(self)

    def after(self, bar: int, reports: Iterable[Portfolio], horizon: int) -> "Rhythm":
        """With this bar's reports as the newest, and without the bars before the horizon."""
        kept = slice(bisect_left(self.bars, horizon), bisect_left(self.bars, bar))
        bars, sizes = self.bars[kept], self.open_reports[kept]
        size = returning = repeated = 0
        for held in reports:
            size += bool(held.instruments)
            if (before := held.previous) and bars and before.bar == bars[-1] and before.instruments:
                returning += 1
                repeated += held.repeats(before)
        full = (
            repeated >= max(returning / 2, _FEWEST_REPEATS) and returning > _RETURNING * sizes[-1]
        )
        return Rhythm((*bars, bar), (*sizes, size), (*self.full[kept], full))

    def missed(self, held: Portfolio, time: int) -> int | None:
        """The bar since which an account has been missing from full listings, as of this time."""
        first, stop = bisect_right(self.bars, held.bar), bisect_right(self.bars, time)
        if first >= stop or not self._mostly_full(
            max(stop - _RECENT_BARS, 1), stop, _FEWEST_LISTINGS
        ):
            return None
        prompt = self.bars[first] - held.bar <= _PROMPT
        if not self._mostly_full(first, stop, 1 if prompt else 2):
            return None
        reports = held.history()
        if any(self._adjacent(old.bar, new.bar) for old, new in pairwise(reports)):
            return self.bars[first]
        # One that keeps its positions across a gap only reports less often than the others do.
        slower = held.previous is not None and held.overlaps(held.previous)
        return self.bars[first] if self.full[first] and not slower else None

    def sold_out_at(self, before: Portfolio, bar: int) -> int | None:
        """The day on which an account, which is back in this bar, may have gone into cash."""
        missed = self.missed(before, bar - 1)
        return missed if missed is not None and missed - before.bar <= _PROMPT else None

    @cached_property
    def _full_before(self) -> list[int]:
        return [0, *accumulate(self.full)]

    def _mostly_full(self, start: int, stop: int, fewest: int) -> bool:
        full = self._full_before[stop] - self._full_before[start]
        return full >= fewest and 2 * full > stop - start

    def _adjacent(self, earlier: int, later: int) -> bool:
        return self.bars[0] <= earlier and (
            bisect_right(self.bars, earlier) == bisect_left(self.bars, later)
        )
