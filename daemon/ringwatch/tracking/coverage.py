"""How much of the market a feed brings, and how often, against its own last year."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from statistics import median_low

from ringwatch.bars import DAY

FILING_SEASON = 60 * DAY  # how long one round of reports may take to arrive
_MONTH = 30 * DAY
_MONTHS_KEPT = 13
_LEVEL_OVER_BARS = 9
_BARS_TO_LEARN = 5
_SHORT_BARS_KEPT = 10
_HOLIDAY_SHARE = 0.05  # of accounts, which may report while their market is closed
_LONG_WEEKEND = 6 * DAY
_NIGHT = DAY // 6
_SHORTEST_STALL = DAY // 24


@dataclass(frozen=True)
class Coverage:
    reporting: int = 0
    healthy: tuple[int, ...] = ()  # accounts reporting in the last bars that were not short
    collapsed: bool = False
    collapsed_at: int | None = None  # the last bar in which it was
    first_bar: int | None = None
    whole_at: int | None = None  # the newest bar that was not short
    short: tuple[int, ...] = ()  # the newest bars since then, which late data may yet fill
    # By month. Keeping the highest of a year stops a slow loss from becoming the usual.
    levels: Mapping[int, int] = field(default_factory=dict)
    gaps: Mapping[int, int] = field(default_factory=dict)  # between whole bars
    cadence: int | None = 0  # see View.cadence
    floor: float = 0

    @property
    def usual(self) -> int:
        return max([*self.levels.values(), median_low(self.healthy or [0])])

    def recovering(self, time: int) -> bool:
        """Whether accounts that a collapse took away may still be on their way back."""
        return self.collapsed_at is not None and time - self.collapsed_at <= FILING_SEASON

    def longest_silence(self) -> int | None:
        """How long the feed may rest, going by its own past. None until that is known."""
        if self.cadence is None or not self.gaps:
            return None
        *others, gap = sorted(self.gaps.values())
        # One gap far beyond all others was an outage, not a holiday.
        gap = max(min(gap, 4 * others[-1]) if others else gap, self.cadence)
        if len(self.healthy) < _BARS_TO_LEARN and gap < _LONG_WEEKEND:
            return None
        watched = (self.whole_at or 0) - (self.first_bar or 0)
        never_closes = gap < _NIGHT and watched > 2 * _LONG_WEEKEND
        return max(3 * gap // 2, _SHORTEST_STALL if never_closes else _LONG_WEEKEND)

    def after(
        self, bar: int, changed_from: int, reporting: Callable[[int], int], floor: float
    ) -> "Coverage":
        """`reporting` counts the accounts at any recent bar, with the data that came late."""
        count, state = reporting(bar), replace(self, floor=floor)
        if floor < self.floor:  # that is how an operator accepts a smaller feed
            state = replace(state, levels={}, healthy=())
        least = floor * state.usual
        state = replace(state, reporting=count)
        if count >= least:
            return state._whole(bar, count)
        # A vendor that always runs some bars behind has not been lost.
        for earlier in reversed(self.short):
            if bar > changed_from <= earlier and (filled := reporting(earlier)) >= least:
                still_short = tuple(each for each in {*self.short, bar} if each > earlier)
                state = replace(state._whole(earlier, filled), reporting=filled)
                return replace(state, short=tuple(sorted(still_short)))
        state = replace(state, short=tuple(sorted({*self.short, bar}))[-_SHORT_BARS_KEPT:])
        resting = bar - (self.whole_at or 0) <= (self.longest_silence() or _LONG_WEEKEND)
        if resting and count < _HOLIDAY_SHARE * state.usual and not self.collapsed:
            return state
        return replace(state, collapsed=True, collapsed_at=bar)

    def _whole(self, bar: int, count: int) -> "Coverage":
        again = bar == self.whole_at  # late records have corrected its count
        healthy = (*self.healthy[: -1 if again else None], count)[-_LEVEL_OVER_BARS:]
        levels, gaps = self.levels, self.gaps
        if len(healthy) >= _BARS_TO_LEARN or self.cadence:
            levels = _with_high(levels, bar, median_low(healthy))
        if self.whole_at is not None and not again and not self.collapsed:
            gaps = _with_high(gaps, bar, bar - self.whole_at)
        first_bar = bar if self.first_bar is None else self.first_bar
        state = replace(self, healthy=healthy, levels=levels, gaps=gaps, first_bar=first_bar)
        return replace(state, collapsed=False, whole_at=bar, short=())


def _with_high(highs: Mapping[int, int], bar: int, value: int) -> dict[int, int]:
    month = bar // _MONTH
    kept = {old: high for old, high in highs.items() if old > month - _MONTHS_KEPT}
    return kept | {month: max(value, highs.get(month, value))}
