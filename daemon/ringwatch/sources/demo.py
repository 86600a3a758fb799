"""The made-up market as a live source. It tells one story from the past, then follows the clock."""

import time
from collections.abc import Callable

from ringwatch.bars import Bars, to_datetime
from ringwatch.feeds.steps import BarClosed, PartitionOffset, Progress, Step
from ringwatch.sources.demo_market import CALM_BARS, STORY_BARS, DemoMarket
from ringwatch.sources.demo_trades import DemoTrades
from ringwatch.sources.source import SourceStatus

PARTITION = ("ringwatch demo", 0)  # no Kafka topic can have this name
_BACKLOG_BARS = CALM_BARS + STORY_BARS
_READING_PACE = 0.2  # seconds a bar, so that a person can follow the story


class DemoSource:
    def __init__(
        self,
        market: DemoMarket,
        bars: Bars,
        stored: PartitionOffset | None = None,
        *,
        until_idle: bool = False,
        clock: Callable[[], float] = time.time,
    ) -> None:
        """With `until_idle` it does not pause, and ends at the bar in which it was made."""
        self._market, self._bars, self._clock = market, bars, clock
        self._trades = DemoTrades(market)
        self._end = self._present() if until_idle else None
        # A long gap since the last start is skipped, as a holiday would be.
        self._bar = self._present() - (_BACKLOG_BARS - 1) * bars.length
        self._number = stored.offset if stored else 0
        if stored and stored.bar is not None:
            self._bar = max(self._bar, stored.bar + bars.length)
        self._not_before = 0.0

    def poll(self) -> list[Step]:
        if not self._bars_waiting():
            time.sleep(0.05)
            return []
        if self._end is None:
            time.sleep(max(self._not_before - time.monotonic(), 0))
            self._not_before = time.monotonic() + _READING_PACE
        # The calm bars come as one load of history, with one run at its end.
        steps: list[Step] = []
        closes: dict[str, BarClosed] = {}
        for _ in range(max(CALM_BARS - self._number, 1)):
            bar = self._bar
            trades = self._trades.batch(self._number, bar)
            for batch in *self._market.batches(self._number, bar), trades:
                steps.append(batch)
                closes[batch.feed] = BarClosed(batch.feed, bar)
            self._number, self._bar = self._number + 1, bar + self._bars.length
        progress = Progress({PARTITION: PartitionOffset(self._number, "", bar, bar)})
        return [*steps, progress, *closes.values()]

    def committed(self, offsets: object) -> None:
        pass

    def status(self) -> SourceStatus:
        waiting = self._bars_waiting()
        return SourceStatus(idle=not waiting, lag={"returns": waiting})

    def close(self) -> None:
        pass

    def _bars_waiting(self) -> int:
        last = self._present() if self._end is None else self._end
        return max((last - self._bar) // self._bars.length + 1, 0)

    def _present(self) -> int:
        """The newest bar that has begun, in UTC too: a zone's date can be ahead of that."""
        now = int(self._clock() * 1000)
        bar = self._bars.place(to_datetime(now)).bar
        return bar if bar <= now else bar - self._bars.length
