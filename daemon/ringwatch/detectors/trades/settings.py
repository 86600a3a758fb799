"""The `[trades]` table."""

from pydantic import Field

from ringwatch.feeds.trades.settings import TradesFeedSettings
from ringwatch.settings.detector import DetectorSettings


class TradesSettings(DetectorSettings, TradesFeedSettings):
    max_trades: int = Field(50_000_000, ge=1000)
    """The search goes back no further than the bar in which this many trades are reached."""
