"""How much of the market a feed brings."""

from dataclasses import dataclass, replace
from statistics import median

from ringwatch.bars import DAY

_USUAL_OVER_BARS = 9
FILING_SEASON = 60 * DAY  # how long one round of reports may take to arrive


@dataclass(frozen=True)
class Coverage:
    reporting: int = 0
    healthy: tuple[int, ...] = ()  # accounts reporting in the last bars that had not collapsed
    collapsed: bool = False
    collapsed_at: int | None = None  # the last bar in which it was

    @property
    def usual(self) -> int:
        return round(median(self.healthy or [0]))

    def recovering(self, time: int) -> bool:
        """Whether accounts that a collapse took away may still be on their way back."""
        return self.collapsed_at is not None and time - self.collapsed_at <= FILING_SEASON

    def after(self, bar: int, reporting: int, floor: float) -> "Coverage":
        if reporting < floor * self.usual:
            # A collapse never becomes the usual, however long it lasts.
            return replace(self, reporting=reporting, collapsed=True, collapsed_at=bar)
        healthy = (*self.healthy, reporting)[-_USUAL_OVER_BARS:]
        return replace(self, reporting=reporting, collapsed=False, healthy=healthy)
