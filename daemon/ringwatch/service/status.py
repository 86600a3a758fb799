"""What the running parts show to the health watch and the metrics, which only read it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from enum import StrEnum

from ringwatch.bars import MILLISECOND
from ringwatch.engine.engine import Engine, FeedStatus
from ringwatch.engine.runner import DetectorStatus
from ringwatch.service.sink_worker import SinkWorker
from ringwatch.settings.root import Settings
from ringwatch.sources.source import Source
from ringwatch.store.health_log import Key, Trouble

_LONG_WEEKEND = timedelta(days=6)
_QUARTER_AND_FILING = timedelta(days=130)


class Milestone(StrEnum):
    """Times that outlast a restart. All but the first two are by the wall clock."""

    EVENT = "event"  # a feed's newest event time
    BAR = "bar"  # its newest bar
    HEARD = "heard"  # when that event time arrived
    FIRST_REJECT = "first_reject"
    RAN = "ran"
    FIRST_START = "first_start"
    BACKUP = "backup"


@dataclass
class DaemonStatus:
    settings: Settings
    engine: Engine | None = None
    source: Source | None = None
    sink_workers: Sequence[SinkWorker] = ()
    deployment: str = ""  # its name, once the state is open
    ready: bool = False
    source_known: bool = False  # its first attempt to connect is over, so its status is no guess
    idle: bool = False  # everything there is has been applied and committed
    caught_up_at: int = 0
    milestones: dict[Key, int] = field(default_factory=dict)
    troubles: dict[Key, Trouble] = field(default_factory=dict)
    running_since: dict[str, int] = field(default_factory=dict)
    has_run: set[str] = field(default_factory=set)  # without failing, in this process
    backup_problem: str | None = None
    halt: str | None = None  # why the daemon is about to exit

    def when(self, milestone: Milestone, about: str = "") -> int | None:
        return self.milestones.get((milestone, about))

    def feed_status(self, feed: str) -> FeedStatus:
        return self.engine.feed_status(feed) if self.engine else FeedStatus()

    def detector_status(self, detector: str) -> DetectorStatus:
        return self.engine.status(detector) if self.engine else DetectorStatus()

    def stall_limit(self, feed: str) -> int:
        if chosen := getattr(self.settings.health, f"{feed}_stall"):
            return int(chosen // MILLISECOND)
        learned = self.feed_status(feed).coverage.longest_silence()
        at_first = _QUARTER_AND_FILING if feed == "holdings" else _LONG_WEEKEND
        return max(learned or at_first // MILLISECOND, 2 * self.settings.bars.length)

    def nudge_sinks(self) -> None:
        for worker in self.sink_workers:
            worker.nudge()
