"""The `[holdings]` settings that belong to the feed."""

from pydantic import Field

from ringwatch.feeds.settings import FeedSettings


class HoldingsFeedSettings(FeedSettings):
    stale_days: float | None = Field(None, gt=0)
    """A portfolio not updated for this many days of event time is no longer compared. If unset,
    that is 130 days, or as soon as it is missing from a feed that lists every portfolio."""
    forget_days: float = Field(1100, gt=0)
    """A stale or closed portfolio is dropped from the state after this many more days."""
    inferred_history: int = Field(250, ge=20, le=5000)
    """Bars of trades inferred from holdings that are kept."""
