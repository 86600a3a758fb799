"""A thread for one sink, so that a dead one delays no other."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from threading import Event, Thread

import structlog

from ringwatch.errors import UserError
from ringwatch.service.backoff import Backoff
from ringwatch.sinks.sink import DeliveryFailed, Sink, wall_clock

log = structlog.get_logger()
_LAST_DELIVERY_SECONDS = 3
_REMIND_SECONDS = 300


class SinkWorker:
    def __init__(self, sink: Sink, longest_backoff: float) -> None:
        self.sink, self.failures = sink, 0
        self.problem: str | None = None
        self.trying_since: int | None = wall_clock()  # None while delivery works
        self._backoff = Backoff(0.5, longest_backoff)
        self._wake, self._closing = Event(), Event()
        self._remind_at = 0.0
        self.thread = Thread(target=self._work, name=f"sink {sink.name}", daemon=True)

    def nudge(self) -> None:
        """There may be something to send. This does not cut a backoff short."""
        self._wake.set()

    def finish(self) -> None:
        """Send what waits, unless the sink is failing, and then end."""
        self._closing.set()
        self._wake.set()

    def _work(self) -> None:
        with closing(self.sink):
            while True:
                self._wake.clear()
                last_round = self._closing.is_set()
                self.trying_since = self.trying_since or wall_clock()
                try:
                    more = self.sink.deliver()
                except UserError:  # from the state folder, without which nothing can go on
                    raise
                except Exception as error:
                    if self._closing.wait(self._note_failure(error)):
                        return
                    continue
                self._note_success(more)
                if last_round and not more:
                    return
                if not more:
                    self._wake.wait(1)

    def _note_failure(self, error: Exception) -> float:
        """Return how long to wait."""
        self.failures += 1
        expected = isinstance(error, DeliveryFailed)
        problem = str(error) if expected else f"{type(error).__name__}: {error}"
        if problem != self.problem or time.monotonic() > self._remind_at:
            self._remind_at = time.monotonic() + _REMIND_SECONDS
            log.warning(
                "delivery failed", sink=self.sink.name, cause=problem, exc_info=not expected
            )
        self.problem = problem
        return max(self._backoff.next(), getattr(error, "retry_after", 0))

    def _note_success(self, more: bool) -> None:
        self._backoff.reset()
        if self.problem is not None:
            if more:  # a sink may take new alerts and still refuse an old one
                return
            log.info("delivery works again", sink=self.sink.name)
        self.problem = self.trying_since = None


@contextmanager
def delivering(sink_workers: Sequence[SinkWorker]) -> Iterator[None]:
    for worker in sink_workers:
        worker.thread.start()
    try:
        yield
    finally:
        for worker in sink_workers:
            worker.finish()
        deadline = time.monotonic() + _LAST_DELIVERY_SECONDS
        for worker in sink_workers:
            worker.thread.join(max(deadline - time.monotonic(), 0))
