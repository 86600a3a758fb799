"""From Kafka to committed state, beside a kafka-python loop that only polls."""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from threading import Event
from typing import Any

import msgspec
import numpy as np
from kafka import TopicPartition

from benchmarks.figure import Figure
from harness.broker import Broker
from harness.messages import START
from harness.scripted import Script
from harness.topics import unique_topics
from ringwatch.bars import DAY, format_short
from ringwatch.detectors.returns.settings import ReturnsSettings
from ringwatch.engine.engine import Engine
from ringwatch.feeds.returns.batch import ReturnBatch
from ringwatch.kafka_client import create_topics, open_consumer, open_producer
from ringwatch.service.ingest_loop import IngestLoop
from ringwatch.service.metrics import Metrics
from ringwatch.service.status import DaemonStatus
from ringwatch.settings.kafka import KafkaSettings
from ringwatch.settings.root import Settings
from ringwatch.sources.kafka.publishing import Publisher, home
from ringwatch.sources.kafka.source import KafkaSource
from ringwatch.store.database import Database
from ringwatch.store.state_store import StateStore
from ringwatch_algorithms.pool import ThreadPool

# Accounts and bars. Enough bars that the first, in which every account is new, is a small part.
ONE_VALUE_MARKET = 3000, 200
WHOLE_BAR_MARKETS = (3000, 2000), (100_000, 200)
REPEATS = 3
Clock = Callable[[], float]


def market(accounts: int, bars: int) -> Iterator[ReturnBatch]:
    rng = np.random.default_rng(0)
    names, codes = [f"{number:06}" for number in range(accounts)], np.arange(accounts)
    for bar in range(START - bars * DAY, START, DAY):
        returns = rng.normal(0, 0.01, accounts).round(6)
        yield ReturnBatch(bar, names, codes, np.full(accounts, bar), returns)


def send_singly(kafka: KafkaSettings, accounts: int, bars: int) -> None:
    create_topics(kafka, kafka.returns_topic, partitions=kafka.partitions)
    homes: dict[str, int] = {}
    with open_producer(kafka, batch_size=2**18, linger_ms=50) as producer:
        for batch in market(accounts, bars):
            homes = homes or {name: home(name, kafka.partitions) for name in batch.accounts}
            date = format_short(batch.bar)
            for account, value in zip(batch.accounts, batch.values.tolist(), strict=True):
                message = msgspec.json.encode({"time": date, "account": account, "return": value})
                last = producer.send(
                    kafka.returns_topic, message, account.encode(), partition=homes[account]
                )
        last.get()


def poll_only(kafka: KafkaSettings, count: int, clock: Clock, **options: Any) -> float:
    began = clock()
    with open_consumer(kafka, **options) as consumer:
        consumer.assign([TopicPartition(kafka.returns_topic, n) for n in range(kafka.partitions)])
        consumer.seek_to_beginning()
        while count:
            count -= sum(map(len, consumer.poll(100).values()))
        return clock() - began


def ingest(kafka: KafkaSettings, count: int, clock: Clock) -> float:
    """The daemon's own loop, committing at every bar. Detector runs are timed elsewhere."""
    kafka = kafka.model_copy(update={"quiet": timedelta(seconds=0.1)})  # a wait, not work
    settings = Settings(kafka=kafka, returns=ReturnsSettings(schedule="every 9999w"))
    with (
        tempfile.TemporaryDirectory() as folder,
        Database(Path(folder), exclusive=True) as database,
        closing(StateStore(database)) as store,
    ):
        engine = Engine(settings, ThreadPool(1), store, Script().only("returns"))
        daemon = DaemonStatus(settings)
        began = clock()
        with closing(
            KafkaSource(settings, {}, {}, engine.ingestion.refuse, until_idle=True)
        ) as source:
            ingest = IngestLoop(engine, source, daemon, Metrics(daemon), Event())
            while engine.ingestion.tally["returns", "applied"] < count:
                ingest.turn()
            ingest.finish()
            return clock() - began


def figures(data: Path | None, clock: Clock = time.perf_counter) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder, Broker(folder) as broker:
        one_value = unique_topics(broker.address)
        accounts, bars = ONE_VALUE_MARKET
        count = accounts * bars
        send_singly(one_value, accounts, bars)
        rounds = [
            (
                poll_only(one_value, count, clock),
                poll_only(one_value, count, clock, max_poll_records=10_000),
                ingest(one_value, count, clock),
            )
            for _ in range(REPEATS)
        ]
        *loops, single = (count / min(times) for times in zip(*rounds, strict=True))
        bare = max(loops)
        yield Figure(
            "Kafka to committed state, one value a message, as a share of a bare poll loop",
            single / bare,
            f"{single:,.0f} against {bare:,.0f} messages a second; {accounts:,} accounts",
            least=0.7,
        )
        for accounts, bars in WHOLE_BAR_MARKETS:
            kafka, count = unique_topics(broker.address), accounts * bars
            with Publisher(Settings(kafka=kafka)) as publisher:
                for batch in market(accounts, bars):
                    publisher.send(batch)
            whole = count / min(ingest(kafka, count, clock) for _ in range(REPEATS))
            yield Figure(
                f"The same in whole bars of {accounts:,} accounts, as a multiple of that rate",
                whole / single,
                f"{whole:,.0f} values a second, {whole / bare:.1f} times the bare loop",
                least=15,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="use CPU time, on a busy machine")
    clock = time.process_time if parser.parse_args().cpu else time.perf_counter
    for figure in figures(None, clock):
        print(figure, flush=True)


if __name__ == "__main__":
    main()
