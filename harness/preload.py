"""Importing this loads the daemon's modules and kernels, and leaves no thread running."""

from importlib import import_module

from harness.fault_market import FaultMarket
from ringwatch.engine.engine import Engine
from ringwatch.engine.offline import scan
from ringwatch.settings.root import Settings
from ringwatch.sources.demo_market import CALM_BARS
from ringwatch_algorithms.pool import ThreadPool

for module in ("cli.run", "service.live", "service.logs", "web.app"):
    import_module(f"ringwatch.{module}")
_engine = Engine(Settings(), ThreadPool(1))
_engine.load(FaultMarket(0).bars(CALM_BARS - 20, CALM_BARS + 60))
scan(_engine)
