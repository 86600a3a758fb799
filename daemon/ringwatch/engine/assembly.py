"""The parts that the settings ask for. Each is imported only when it is needed."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from ringwatch.detectors.detection import Detector
from ringwatch.feeds.steps import Feed
from ringwatch.settings.root import Settings
from ringwatch_algorithms.pool import Pool, ThreadPool


def make_detector(feed: Feed, settings: Settings, pool: Pool) -> Detector[Any]:
    if feed == "returns":
        from ringwatch.detectors.returns.detector import ReturnsDetector

        return ReturnsDetector(settings.returns, pool)
    from ringwatch.detectors.holdings.detector import HoldingsDetector

    return HoldingsDetector(settings.holdings, pool)


@contextmanager
def open_pool(settings: Settings) -> Iterator[Pool]:
    if settings.compute.dask_scheduler is None:
        yield ThreadPool(settings.compute.threads)
        return
    from ringwatch.dask_pool import DaskPool

    with closing(DaskPool(settings.compute.dask_scheduler)) as pool:
        yield pool
