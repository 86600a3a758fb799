"""The `[returns]` settings that belong to the feed."""

from pydantic import Field

from ringwatch.feeds.settings import FeedSettings


class ReturnsFeedSettings(FeedSettings):
    history: int = Field(250, ge=20, le=5000)
    """Bars kept for each account."""
    max_accounts: int = Field(250_000, ge=2)
    """Accounts beyond this many are refused."""
