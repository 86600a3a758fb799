"""Accounts that trade together, ahead of each other, or against each other."""

from ringwatch_algorithms.cotrading.closeness import AHEAD, OPPOSITE, TOGETHER
from ringwatch_algorithms.cotrading.decisions import Trades
from ringwatch_algorithms.cotrading.groups import Group, Test, Tester
from ringwatch_algorithms.cotrading.search import Search
from ringwatch_algorithms.cotrading.window import Market, TradeWindow

__all__ = [
    "AHEAD",
    "OPPOSITE",
    "TOGETHER",
    "Group",
    "Market",
    "Search",
    "Test",
    "Tester",
    "TradeWindow",
    "Trades",
]
