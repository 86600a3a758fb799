"""Kafka's input topics, as a source of steps."""

import time
from collections.abc import Mapping
from pkgutil import resolve_name

import structlog

from ringwatch.bars import format_short
from ringwatch.catalog import FEEDS
from ringwatch.feeds.decoding import Decoder
from ringwatch.feeds.steps import PartitionOffset, Step
from ringwatch.settings.root import Settings
from ringwatch.sources.kafka.alignment import Alignment
from ringwatch.sources.kafka.continuity import describe_missing, reconcile, report_loss
from ringwatch.sources.kafka.cuts import LAST_CUT, RecordedCuts
from ringwatch.sources.kafka.delivery import Delivery, Refuse, Repeats
from ringwatch.sources.kafka.habit import Patience
from ringwatch.sources.kafka.lag import Lag
from ringwatch.sources.kafka.metadata import Key, Metadata, MetadataPoller
from ringwatch.sources.kafka.reader import CONSUMER_OPTIONS, Reader
from ringwatch.sources.kafka.watermark import Watermark
from ringwatch.sources.source import SourceStatus

_WAIT = 0.1

log = structlog.get_logger()


class KafkaSource:
    def __init__(
        self,
        settings: Settings,
        offsets: Mapping[Key, PartitionOffset],
        closed: Mapping[str, int | None],
        refuse: Refuse,
        repeats: Repeats = lambda batch: 0,
        *,
        until_idle: bool,
        memory: Mapping[str, str] | None = None,
    ) -> None:
        self._settings = kafka = settings.kafka
        bars, quiet = settings.bars, kafka.quiet.total_seconds()
        memory = memory or {}
        self._watermarks: dict[str, Watermark] = {}
        decoders: dict[str, Decoder] = {}
        for feed, topic in kafka.topics.items():
            longer = getattr(kafka, f"quiet_{feed}").total_seconds()
            longer = quiet if until_idle else max(quiet, longer)
            self._watermarks[topic] = Watermark(
                Delivery(feed, topic, refuse, repeats),
                resolve_name(FEEDS[feed].state).timing,
                bars.length,
                Patience(quiet, longer, kafka.complete_share, learns=not until_idle),
                {number: at for (name, number), at in offsets.items() if name == topic},
                closed.get(feed),
                memory.get(feed, ""),
            )
            max_accounts = getattr(settings, feed).max_accounts
            decoders[topic] = resolve_name(FEEDS[feed].decoder)(bars, max_accounts)
        self._poller = MetadataPoller(kafka, CONSUMER_OPTIONS)
        self._reader = Reader(self._poller, self._watermarks, decoders, kafka.accept_gaps)
        self._metadata: Metadata | None = None
        self._last_cut = memory.get(LAST_CUT, "")
        self._recorded = RecordedCuts(kafka, self._last_cut)
        self._alignment: Alignment | None = None
        self.committed(offsets)
        self._busy = self._idle = False
        self._lag = dict.fromkeys(FEEDS, Lag())
        self._measure_at = 0.0
        self._missing = ""
        self._warned: set[str] = set()

    def poll(self) -> list[Step]:
        self._poller.start()
        self._recorded.start()
        metadata = self._poller.latest
        if metadata and metadata is not self._metadata:
            self._take_in(metadata)
        self._reader.read(0 if self._busy else _WAIT)
        live = (
            {topic: self._watermarks[topic] for topic in self._metadata.topics}
            if self._metadata
            else {}
        )
        steps = self._advance(list(live.values()))
        self._busy = bool(steps)
        deciding = self._alignment is not None and not self._alignment.repeating
        self._idle = (
            bool(metadata) and deciding and not steps and all(w.idle for w in live.values())
        )
        behind = steps and any(lag.records for lag in self._lag.values())
        if not behind or time.monotonic() >= self._measure_at:  # not for each bar of a backlog
            self._lag = {each.feed: Lag.of(each) for each in self._watermarks.values()}
            self._measure_at = time.monotonic() + _WAIT
        if not steps and metadata:
            self._warn_of_oddities(metadata)
        return steps

    def committed(self, offsets: Mapping[Key, PartitionOffset]) -> None:
        read = self._watermarks
        self._poller.to_commit = {key: at.offset for key, at in offsets.items() if key[0] in read}

    def status(self) -> SourceStatus:
        problem = self._poller.problem or self._reader.problem or self._missing
        problem = problem or self._recorded.problem
        now, lags = time.monotonic(), self._lag
        records = {feed: lag.records for feed, lag in lags.items()}
        delays = {feed: lag.delay(now) for feed, lag in lags.items()}
        return SourceStatus(not problem, problem, self._idle and not problem, records, delays)

    def close(self) -> None:
        self._recorded.close()
        self._reader.close()
        self._poller.close()

    def _advance(self, watermarks: list[Watermark]) -> list[Step]:
        if self._alignment is None:
            if self._metadata is None or (recorded := self._recorded.found) is None:
                for watermark in watermarks:  # a backlog must not fill the memory meanwhile
                    watermark.limits = {}
                return []
            if recorded:
                log.info("the state is an older copy: repeating its runs", closes=len(recorded))
            self._alignment = Alignment(self._last_cut, recorded)
        for watermark in watermarks:
            watermark.wall_clock = time.time_ns() // 1_000_000
        return self._alignment.advance(watermarks)

    def _take_in(self, metadata: Metadata) -> None:
        accept_gaps, before = self._settings.accept_gaps, self._metadata
        if before and before.reachable_since != metadata.reachable_since:
            self._reader.drop_consumer()
        reading = metadata.asked_at < self._reader.last_read
        changed = not before or before.topics.keys() != metadata.topics.keys()
        for topic in metadata.topics:
            watermark = self._watermarks[topic]
            changed |= reconcile(topic, watermark.buffers, metadata, accept_gaps, reading=reading)
            watermark.reachable_since = metadata.reachable_since
            for number, buffer in watermark.buffers.items():
                buffer.confirm(metadata.ends.get((topic, number), buffer.end), metadata.asked_at)
                if buffer.read <= buffer.end < buffer.resumed_horizon:
                    loss = f"{topic} partition {number} was read to offset {buffer.resumed_horizon}"
                    report_loss(f"{loss}, but ends at {buffer.end}", accept_gaps)
                    buffer.resumed_horizon = buffer.end
        read_before = [topic for topic, watermark in self._watermarks.items() if watermark.buffers]
        self._missing = describe_missing(
            metadata, read_before, self._settings.trades_topic, accept_gaps
        )
        self._metadata = metadata
        self._reader.follow(metadata, changed)

    def _warn_of_oddities(self, metadata: Metadata) -> None:
        warnings = set()
        for topic, watermark in self._watermarks.items():
            if topic not in metadata.topics:
                warnings.add(f"{metadata.why_absent(topic)}; it will be read once it can be")
            elif watermark.idle:
                warnings |= {
                    f"{topic} partition {number} ends with a lone record dated "
                    f"{format_short(decoded.time)}, far ahead; it waits for the next one"
                    for number, decoded in watermark.doubted().items()
                }
        for warning in sorted(warnings - self._warned):
            log.warning(warning)
        self._warned = warnings
