"""Shares work on each account's own row among this machine's threads."""

from collections.abc import Callable

from ringwatch_algorithms.pool import Pool, ThreadPool

_CHUNK = 640  # accounts; keeps the intermediate results in cache


def in_chunks(pool: Pool, accounts: int, work: Callable[[slice], None]) -> None:
    """The work writes its results in place, so it cannot go to a cluster."""
    threads = pool if isinstance(pool, ThreadPool) else ThreadPool()
    threads.map(work, [slice(start, start + _CHUNK) for start in range(0, accounts, _CHUNK)])
