"""The watermarks over partitions that are lists, on a clock that the test moves."""

from pkgutil import resolve_name

from harness.messages import START, outline
from harness.topics import encode
from ringwatch.bars import DAY, Bars
from ringwatch.catalog import FEEDS
from ringwatch.feeds.steps import BarClosed, Progress
from ringwatch.settings.kafka import KafkaSettings
from ringwatch.sources.kafka.alignment import Alignment
from ringwatch.sources.kafka.cuts import LAST_CUT, cuts_after
from ringwatch.sources.kafka.delivery import Delivery
from ringwatch.sources.kafka.habit import Patience
from ringwatch.sources.kafka.partition_buffer import PartitionBuffer
from ringwatch.sources.kafka.watermark import Watermark

DEFAULTS = KafkaSettings()
QUIET, INCOMPLETE = DEFAULTS.quiet.total_seconds(), DEFAULTS.quiet_returns.total_seconds()
HOUR = 3600
TODAY = 2000


class Rig:
    """Default settings. The clock counts seconds from the start of day `today`."""

    def __init__(self, partitions=1, *feeds, today=TODAY, ingestion=None):
        self.ingestion = ingestion
        self.feeds, self.today, self.now, self.steps = feeds or ("returns",), today, 0, []
        self.logs = {feed: [[] for _ in range(partitions)] for feed in self.feeds}
        self.restart()

    @property
    def watermark(self):
        return self.watermarks[self.feeds[0]]

    @property
    def idle(self):
        return not self.alignment.repeating and all(w.idle for w in self.watermarks.values())

    def restart(self, recorded=()):
        """From what the steps so far would have stored."""
        offsets, closed, memory = {}, {}, {LAST_CUT: "start"}
        for step in self.steps:
            if isinstance(step, Progress):
                offsets, memory = offsets | step.offsets, memory | step.memory
            elif isinstance(step, BarClosed):
                closed[step.feed] = step.bar
        self.alignment = Alignment(memory[LAST_CUT], cuts_after(memory[LAST_CUT], recorded))
        self.watermarks, self.decoders = {}, {}
        for feed in self.feeds:
            longer = getattr(DEFAULTS, f"quiet_{feed}").total_seconds()
            self.watermarks[feed] = watermark = Watermark(
                Delivery(feed, feed, lambda batch: {}, self.repeats),
                resolve_name(FEEDS[feed].state).timing,
                DAY,
                Patience(QUIET, longer, DEFAULTS.complete_share),
                {number: at for (topic, number), at in offsets.items() if topic == feed},
                closed.get(feed),
                memory.get(feed, ""),
            )
            watermark.reachable_since = self.now
            for number in range(len(self.logs[feed])):
                watermark.buffers.setdefault(number, PartitionBuffer("id", 0))
            self.decoders[feed] = resolve_name(FEEDS[feed].decoder)(Bars(), 1000)

    def repeats(self, batch):
        return self.ingestion.repeats(batch) if self.ingestion else 0

    def restore(self, backup):
        """Go back to when there were this many steps. Kafka still has every cut."""
        recorded = [step.cut for step in self.steps if isinstance(step, Progress) and step.cut]
        del self.steps[backup:]
        self.restart(recorded)
        self.confirm()

    def write(self, number, *values, feed=None):
        """Text stands for a tombstone with that key."""
        log = self.logs[feed or self.feeds[0]][number]
        for value in values:
            parts = (value.encode(), None) if isinstance(value, str) else (None, encode(value))
            log.append((len(log), *parts))

    def confirm(self):
        for feed, watermark in self.watermarks.items():
            for number, buffer in watermark.buffers.items():
                buffer.confirm(len(self.logs[feed][number]), self.now)

    def fetch(self, number, count=10**6, feed=None):
        feed = feed or self.feeds[0]
        buffer = self.watermarks[feed].buffers[number]
        records = self.logs[feed][number][buffer.read : buffer.read + count]
        buffer.add(self.decoders[feed].decode(records, self._wall_clock()), self.now)

    def step(self):
        for watermark in self.watermarks.values():
            watermark.wall_clock = self._wall_clock()
        steps = self.alignment.advance(list(self.watermarks.values()))
        self.steps += steps
        if self.ingestion:
            list(self.ingestion.apply(steps))
        return steps

    def advance(self):
        before = len(self.steps)
        while self.step():
            pass
        return outline(self.steps[before:])

    def wait(self, seconds):
        self.now += seconds
        self.confirm()
        return self.advance()

    def send(self, number, *values, feed=None):
        """Write and read the records, and let the short wait pass."""
        self.write(number, *values, feed=feed)
        self.fetch(number, feed=feed)
        return f"{self.advance()} {self.wait(QUIET)}".strip()

    def wait_until(self, day, hour):
        return self.wait(((day - self.today) * 24 + hour) * HOUR - self.now)

    def _wall_clock(self):
        return START + self.today * DAY + round(1000 * self.now)
