"""The feeds and the detectors. Settings, metric labels, filters and panels follow from these.

Classes are named as `module:Class`, and imported only when they are needed.
"""

from typing import NamedTuple


class FeedEntry(NamedTuple):
    state: str
    decoder: str
    settings: str  # unless a detector of the same name extends them


class DetectorEntry(NamedTuple):
    detector: str
    settings: str
    feeds: tuple[str, ...]  # a complete bar of any of these leads to a run
    consults: tuple[str, ...] = ()  # it may read these too
    separate_patterns: bool = False  # each pattern is a test of its own, and makes its own groups


FEEDS = {
    "returns": FeedEntry(
        "ringwatch.feeds.returns.window:ReturnsWindow",
        "ringwatch.feeds.returns.messages:ReturnsDecoder",
        "ringwatch.feeds.returns.settings:ReturnsFeedSettings",
    ),
    "holdings": FeedEntry(
        "ringwatch.feeds.holdings.book:HoldingsBook",
        "ringwatch.feeds.holdings.messages:HoldingsDecoder",
        "ringwatch.feeds.holdings.settings:HoldingsFeedSettings",
    ),
    "trades": FeedEntry(
        "ringwatch.feeds.trades.window:TradesWindow",
        "ringwatch.feeds.trades.messages:TradesDecoder",
        "ringwatch.feeds.trades.settings:TradesFeedSettings",
    ),
}

DETECTORS = {
    "returns": DetectorEntry(
        "ringwatch.detectors.returns.detector:ReturnsDetector",
        "ringwatch.detectors.returns.settings:ReturnsSettings",
        feeds=("returns",),
        consults=("holdings", "trades"),
    ),
    "holdings": DetectorEntry(
        "ringwatch.detectors.holdings.detector:HoldingsDetector",
        "ringwatch.detectors.holdings.settings:HoldingsSettings",
        feeds=("holdings",),
    ),
    "trades": DetectorEntry(
        "ringwatch.detectors.trades.detector:TradesDetector",
        "ringwatch.detectors.trades.settings:TradesSettings",
        feeds=("trades", "holdings"),
        separate_patterns=True,
    ),
}
