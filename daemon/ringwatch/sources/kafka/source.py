"""Kafka's returns and holdings topics, as a source of steps."""

from collections.abc import Mapping

import structlog

from ringwatch.bars import format_short
from ringwatch.feeds.steps import FEEDS, Feed, PartitionOffset, Progress, Step
from ringwatch.settings.root import Settings
from ringwatch.sources.kafka.continuity import reconcile
from ringwatch.sources.kafka.decoding import Decoder
from ringwatch.sources.kafka.gate import Admit, Gate
from ringwatch.sources.kafka.holdings import HoldingsDecoder
from ringwatch.sources.kafka.joining import join_returns
from ringwatch.sources.kafka.pacing import Pacer, Patience
from ringwatch.sources.kafka.reader import CONSUMER_OPTIONS, Reader
from ringwatch.sources.kafka.returns import ReturnsDecoder
from ringwatch.sources.kafka.survey import Key, Survey, Surveyor
from ringwatch.sources.source import SourceStatus

_WAIT = 0.1

log = structlog.get_logger()


class KafkaSource:
    def __init__(
        self,
        settings: Settings,
        positions: Mapping[Key, PartitionOffset],
        closed: Mapping[Feed, int | None],
        admit: Admit,
        *,
        until_idle: bool,
    ) -> None:
        self._settings = kafka = settings.kafka
        bars, returns = settings.bars, settings.returns
        quiet = kafka.quiet.total_seconds()
        self._pacers: dict[str, Pacer] = {}
        for feed, topic in kafka.topics.items():
            longer = kafka.quiet_returns if feed == "returns" else kafka.quiet_holdings
            longest = quiet if until_idle else max(quiet, longer.total_seconds())
            patience = Patience(quiet, longest, kafka.complete_share)
            stored = {n: position for (name, n), position in positions.items() if name == topic}
            deliver = Gate(feed, topic, admit, returns.history * bars.length).deliver
            self._pacers[topic] = Pacer(
                feed, topic, bars.length, patience, deliver, stored, closed.get(feed)
            )
        decoders: dict[str, Decoder] = {
            kafka.returns_topic: ReturnsDecoder(bars, returns.max_accounts),
            kafka.holdings_topic: HoldingsDecoder(bars),
        }
        self._surveyor = Surveyor(kafka, CONSUMER_OPTIONS)
        self._reader = Reader(self._surveyor, self._pacers, decoders, kafka.accept_gaps)
        self._survey: Survey | None = None
        self._offsets = {key: at.offset for key, at in positions.items() if key[0] in self._pacers}
        self.committed()
        self._busy = self._idle = False
        self._lag = dict.fromkeys(FEEDS, 0)
        self._deleted: list[str] = []
        self._warned: set[str] = set()

    def poll(self) -> list[Step]:
        self._surveyor.start()
        survey = self._surveyor.latest
        if survey and survey is not self._survey:
            self._take_in(survey)
        self._reader.read(0 if self._busy else _WAIT)
        live = {topic: self._pacers[topic] for topic in self._survey.topics} if self._survey else {}
        steps = join_returns(step for pacer in live.values() for step in pacer.advance())
        for step in steps:
            if isinstance(step, Progress):
                self._offsets |= {key: moved.offset for key, moved in step.positions.items()}
        self._busy = bool(steps)
        self._idle = bool(survey) and not steps and all(pacer.idle for pacer in live.values())
        for feed, topic in self._settings.topics.items():
            lanes = self._pacers[topic].lanes.values()
            self._lag[feed] = sum(max(lane.end, lane.read) - lane.applied for lane in lanes)
        if not steps and survey:
            self._warn_of_oddities(survey)
        return steps

    def committed(self) -> None:
        self._surveyor.to_commit = dict(self._offsets)

    def status(self) -> SourceStatus:
        deleted = [f"topic {topic} has been deleted" for topic in self._deleted]
        problem = self._surveyor.problem or self._reader.problem or "; ".join(deleted)
        return SourceStatus(not problem, problem, self._idle and not problem, dict(self._lag))

    def close(self) -> None:
        self._reader.close()
        self._surveyor.close()

    def _take_in(self, survey: Survey) -> None:
        accept_gaps, before = self._settings.accept_gaps, self._survey
        if before and before.reachable_since != survey.reachable_since:
            self._reader.drop_consumer()
        reading = survey.asked_at < self._reader.last_read
        changed = not before or before.topics.keys() != survey.topics.keys()
        for topic in survey.topics:
            pacer = self._pacers[topic]
            changed |= reconcile(topic, pacer.lanes, survey, accept_gaps, reading=reading)
            pacer.reachable_since = survey.reachable_since
            for number, lane in pacer.lanes.items():
                lane.confirm(survey.ends.get((topic, number), lane.end), survey.asked_at)
        missing = [topic for topic in self._pacers if topic not in survey.topics]
        self._deleted = [t for t in missing if self._pacers[t].lanes and not accept_gaps]
        self._survey = survey
        self._reader.follow(survey, changed)

    def _warn_of_oddities(self, survey: Survey) -> None:
        warnings = set()
        for topic, pacer in self._pacers.items():
            if topic not in survey.topics:
                warnings.add(f"topic {topic} does not exist; it will be read once it does")
            elif pacer.idle:
                warnings |= {
                    f"{topic} partition {number} ends with a lone record dated "
                    f"{format_short(parcel.time)}, far ahead; it waits for the next one"
                    for number, parcel in pacer.doubted().items()
                }
        for warning in sorted(warnings - self._warned):
            log.warning(warning)
        self._warned = warnings
