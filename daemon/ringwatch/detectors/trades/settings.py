"""The `[trades]` table."""

from ringwatch.feeds.trades.settings import TradesFeedSettings
from ringwatch.settings.detector import DetectorSettings


class TradesSettings(DetectorSettings, TradesFeedSettings):
    pass
