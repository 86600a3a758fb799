"""The `[trades]` settings that belong to the feed."""

from pydantic import Field

from ringwatch.feeds.settings import FeedSettings


class TradesFeedSettings(FeedSettings):
    history: int = Field(250, ge=20, le=5000)
    """Bars of trades that are kept."""
