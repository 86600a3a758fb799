"""The daemon on the made-up market, and that market as a feed for Kafka."""

import sys
from datetime import timedelta
from pathlib import Path
from typing import Protocol

import structlog

from ringwatch.catalog import FEEDS
from ringwatch.engine.engine import Engine
from ringwatch.errors import UserError
from ringwatch.feeds.steps import Batch
from ringwatch.reference import Instrument, Reference
from ringwatch.service.daemon import Plan
from ringwatch.service.supervisor import Supervisor
from ringwatch.settings.root import Settings
from ringwatch.settings.service import BackupSettings, SinkSettings
from ringwatch.sinks.local import LocalSink
from ringwatch.sinks.sink import Sink
from ringwatch.sources.demo import PARTITION, DemoSource
from ringwatch.sources.demo_market import DemoMarket
from ringwatch.sources.source import Source
from ringwatch.store.delivery import Outbox

log = structlog.get_logger()
# Short, so that the story can go on for ever without running into the future.
_BAR = timedelta(seconds=2)


class Audience(Protocol):
    def introduce(self, console_url: str) -> None: ...

    def show(self, written: str, url: str) -> None: ...


def demo_settings(settings: Settings, state: Path, *, send: bool) -> Settings:
    """The settings may be a real daemon's, so its folders and its sinks are left alone."""
    changes: dict[str, object] = {"state": state, "backup": BackupSettings()}
    if not send:
        changes["sinks"] = SinkSettings()
    if "bar" not in settings.model_fields_set:
        changes["bar"] = _BAR
    if sys.stderr.isatty() and "level" not in settings.log.model_fields_set:
        changes["log"] = settings.log.model_copy(update={"level": "error"})  # alerts show anyway
    return settings.model_copy(update=changes)


def demo_plan(
    market: DemoMarket, settings: Settings, audience: Audience, *, until_idle: bool
) -> Plan:
    def open_source(engine: Engine) -> Source:
        stored = engine.offsets.get(PARTITION)
        has_data = any(engine.feed_status(feed).newest is not None for feed in FEEDS)
        if not stored and (has_data or engine.offsets):
            raise UserError(
                f"{settings.state} holds data that is not the demo's: give another --state"
            )
        return DemoSource(market, settings.bars, stored, until_idle=until_idle)

    def open_sinks(outbox: Outbox, console: str) -> list[Sink]:
        audience.introduce(console)
        return [LocalSink("terminal", outbox, console, audience.show)]

    return Plan(settings, open_source, lambda: market.reference, open_sinks, until_idle)


def write_reference(reference: Reference, folder: Path) -> None:
    """Files that are already there must be the demo's own, so that no real ones are replaced."""
    tables: dict[str, list[tuple[object, ...]]] = {
        "accounts.csv": [
            ("account", "name", "affiliation", "passive"),
            *(
                (key, a.name, a.affiliation, int(a.passive))
                for key, a in reference.accounts.items()
            ),
        ],
        "instruments.csv": [
            ("instrument", *Instrument._fields),
            *((key, *facts) for key, facts in reference.instruments.items()),
        ],
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, rows in tables.items():
            path, text = folder / name, "".join(",".join(map(str, row)) + "\n" for row in rows)
            if not path.exists():
                path.write_text(text)
            elif path.read_bytes() != text.encode():
                raise UserError(f"{path} exists, and is not the demo's: give another folder")
    except OSError as error:
        raise UserError(f"cannot write to {folder}: {error}") from None


def publish(
    market: DemoMarket, settings: Settings, supervisor: Supervisor, *, until_idle: bool
) -> None:
    from ringwatch.sources.kafka.publishing import Publisher

    source = DemoSource(market, settings.bars, until_idle=until_idle)

    def feed() -> None:
        with Publisher(settings) as publisher:
            log.info("publishing the demo's market", brokers=settings.kafka.brokers)
            while not supervisor.stopping.is_set() and not (until_idle and source.status().idle):
                for step in source.poll():
                    if isinstance(step, Batch):
                        publisher.send(step)
                if not until_idle:
                    publisher.confirm()
        log.info("published", messages=publisher.sent)

    supervisor.run(feed)
