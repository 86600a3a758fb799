"""The `[trades]` settings that belong to the feed."""

from pydantic import Field

from ringwatch.settings.section import Section


class TradesFeedSettings(Section):
    history: int = Field(250, ge=20, le=5000)
    """Bars of trades that are kept."""
    max_accounts: int = Field(2_000_000, ge=2)
    """Accounts beyond this many are refused."""
