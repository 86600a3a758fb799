"""What an account's silence means, given how it and its feed usually report.

A feed of changes says nothing of an account that has not traded, and a listing reports it anyway.
So a bar is judged by the accounts that show no trade: how many it repeats, and how many it omits.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import msgspec

from ringwatch.bars import DAY
from ringwatch.feeds.holdings.changes import was_resized
from ringwatch.feeds.holdings.portfolio import Portfolio

_WEEK = 7 * DAY
_FEWEST_REPEATS = 5  # fewer may be day traders in a feed of changes
_UNLIKELY = 0.05


@dataclass(frozen=True)
class Rhythm:
    bars: tuple[int, ...] = ()  # closed, with reports, ascending
    listings: tuple[int, ...] = ()  # those that repeated more accounts than they omitted
    omitted: tuple[float, ...] = ()  # by listing: the chance that it left out an untraded account

    @classmethod
    def unpack(cls, packed: bytes | memoryview) -> "Rhythm":
        return msgspec.msgpack.decode(packed, type=cls)

    def pack(self) -> bytes:
        return msgspec.msgpack.encode(self)

    def expected_after(self, bar: int) -> int:
        """Accounts that reported after this time are expected in the bar.

        It spans a week, so that the few who report at weekends never stand for the whole feed.
        """
        earlier = bisect_left(self.bars, bar)
        return (self.bars[earlier - 1] if earlier else bar) - _WEEK

    def after(self, bar: int, portfolios: Iterable[Portfolio], horizon: int) -> "Rhythm":
        """With this bar as the newest, and without the bars before the horizon."""
        since, repeated, silent = self.expected_after(bar), 0, 0
        for held in portfolios:
            before = held.as_of(bar - 1)
            if before and before.instruments and before.bar > since:
                now = held.as_of(bar) or before
                if now is before:
                    silent += 1
                elif now.repeats(before) and not was_resized(before, now):
                    repeated += 1
        bars = (*self.bars[_between(self.bars, horizon - 1, bar)], bar)
        kept = _between(self.listings, horizon - 1, bar)
        listings, omitted = self.listings[kept], self.omitted[kept]
        if repeated < _FEWEST_REPEATS or repeated <= silent:
            return Rhythm(bars, listings, omitted)
        others = max(silent - 1, 0)  # a silent account is no evidence about itself
        return Rhythm(bars, (*listings, bar), (*omitted, others / (others + repeated)))

    def absent(self, held: Portfolio, time: int) -> bool:
        """Whether an account that still had its positions would have been listed by now."""
        return math.prod(self.omitted[self._missed(held, time + 1)]) < _UNLIKELY

    def sold_out_at(self, before: Portfolio, bar: int) -> int | None:
        """The day on which an account, which is back in this bar, may have gone into cash."""
        missed = self.listings[self._missed(before, bar)]
        return missed[0] if missed and missed[0] - before.bar <= _WEEK else None

    def _missed(self, held: Portfolio, stop: int) -> slice:
        """The listings since an account's report, less those that its own habit excuses."""
        since = _between(self.listings, held.bar, stop)
        if since.start >= since.stop:
            return since
        first = self.listings[since.start]
        slow = first - held.bar > _WEEK  # such feeds have late filers
        # A gap across which it kept no position may have been spent in cash, so it is no habit.
        gaps = [(old.bar, new.bar) for old, new in pairwise(held.history()) if new.overlaps(old)]
        if not gaps and slow and self.bars[_between(self.bars, held.bar, first)]:
            return slice(0)  # those who reported with it were not listed again either
        skipped = {gap: len(self.listings[_between(self.listings, *gap)]) for gap in gaps}
        days_off = (count for (old, new), count in skipped.items() if new - old <= _WEEK)
        excused = max(2 * min(skipped.values(), default=0), slow, *days_off)
        return slice(since.start + excused, since.stop)


def _between(bars: tuple[int, ...], after: int, before: int) -> slice:
    return slice(bisect_right(bars, after), bisect_left(bars, before))
