"""The daemon on Kafka."""

import structlog

from ringwatch.catalog import FEEDS
from ringwatch.engine.engine import Engine
from ringwatch.errors import UserError
from ringwatch.reference import Reference
from ringwatch.service.daemon import Plan
from ringwatch.settings.root import Settings
from ringwatch.sinks.cuts import AlertAndCutSink
from ringwatch.sinks.kafka import KafkaRejectSink
from ringwatch.sinks.sink import Sink
from ringwatch.sources import demo
from ringwatch.sources.kafka.source import KafkaSource
from ringwatch.sources.source import Source
from ringwatch.store.unsent_cuts import OutboxWithCuts

log = structlog.get_logger()


def live_plan(settings: Settings, *, until_idle: bool) -> Plan:
    def open_source(engine: Engine) -> Source:
        if demo.PARTITION in engine.offsets:
            raise UserError(f"{settings.state} holds the demo's made-up data: give another --state")
        closed = {feed: engine.feed_status(feed).closed for feed in FEEDS}
        stored = engine.offsets, closed, engine.ingestion.refuse, engine.ingestion.repeats
        return KafkaSource(settings, *stored, until_idle=until_idle, memory=engine.source_memory)

    def reference() -> Reference:
        if not (settings.accounts or settings.instruments):
            return Reference()
        from ringwatch.sources.files.reference import read_reference  # Polars is slow to import

        return read_reference(settings, report=lambda line: log.info("reference", note=line))

    def open_sinks(outbox: OutboxWithCuts, _: str) -> list[Sink]:
        return [AlertAndCutSink(settings.kafka, outbox), KafkaRejectSink(settings.kafka, outbox)]

    return Plan(settings, open_source, reference, open_sinks, until_idle)
