"""Reading topics through the Kafka source, without an engine."""

import time
from contextlib import closing, contextmanager
from datetime import timedelta

from harness.messages import outline
from ringwatch.feeds.steps import BarClosed, Progress
from ringwatch.settings.root import Settings
from ringwatch.sources.kafka.source import KafkaSource

QUICK = {"quiet": timedelta(seconds=0.2), "connect_timeout": timedelta(seconds=1)}


class Follower:
    """Stands where the engine does, and keeps what a state folder would."""

    def __init__(self, kafka):
        self.kafka, self.positions, self.closed, self.memory = kafka, {}, {}, {}

    @contextmanager
    def running(self, until_idle=True, **changes):
        settings = Settings(kafka=self.kafka.model_copy(update=QUICK | changes))
        stored = dict(self.positions), dict(self.closed)
        self.source = KafkaSource(
            settings, *stored, lambda batch: {}, until_idle=until_idle, memory=self.memory
        )
        with closing(self.source):
            yield self

    def until(self, condition):
        """The steps that come before the condition holds. It is given the source's status."""
        steps, deadline = [], time.monotonic() + 90
        while True:
            steps += self.poll()
            if condition(self.source.status()):
                return steps
            assert time.monotonic() < deadline, (self.source.status(), outline(steps))

    def poll(self):
        steps = self.source.poll()
        for step in steps:
            if isinstance(step, Progress):
                self.positions |= step.offsets
            elif isinstance(step, BarClosed):
                self.closed[step.feed] = step.bar
        self.source.committed(self.positions)
        return steps

    def read_to(self, offset):
        """Until the partitions' offsets add up to this, and all is quiet."""
        return self.until(lambda status: status.idle and self.applied() == offset)

    def applied(self):
        return sum(position.offset for position in self.positions.values())

    def catch_up(self, **changes):
        with self.running(**changes):
            return outline(self.until(lambda status: status.idle))
