"""The pool on which detectors work: local threads, or a Dask cluster."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from ringwatch.settings.root import Settings
from ringwatch_algorithms.pool import Pool, ThreadPool


@contextmanager
def open_pool(settings: Settings) -> Iterator[Pool]:
    if settings.compute.dask_scheduler is None:
        yield ThreadPool(settings.compute.threads)
        return
    from ringwatch.dask_pool import DaskPool

    with closing(DaskPool(settings.compute.dask_scheduler)) as pool:
        yield pool
