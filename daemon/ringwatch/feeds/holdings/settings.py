"""The `[holdings]` settings that belong to the feed."""

from pydantic import Field

from ringwatch.feeds.settings import FeedSettings


class HoldingsFeedSettings(FeedSettings):
    stale_days: float = Field(130, gt=0)
    """A portfolio not updated for this many days of event time is no longer compared."""
    forget_days: float = Field(1100, gt=0)
    """A stale or closed portfolio is dropped from the state after this many more days."""
