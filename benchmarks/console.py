"""The console and the API over HTTP, with 100,000 stored alerts against 1,000.

The larger store starts with the same 1,000 alerts. The rest are mostly held back or closed, so that
a narrow filter has to reach the oldest. One group, with its accounts, has 1% of the alerts.
Both stores are asked for the same number of rows: a page, or as many as the smaller one has.
"""

import argparse
import itertools
import json
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from urllib.parse import urlencode

import structlog

from benchmarks.figure import Figure
from ringwatch.bars import DAY, format_time
from ringwatch.catalog import FEEDS
from ringwatch.engine.reader import StateReader
from ringwatch.settings.http import HttpSettings
from ringwatch.settings.root import Settings
from ringwatch.store.alert_log import insert_alert
from ringwatch.store.database import Database, transaction
from ringwatch.store.queries.queue import FACETS, STATES
from ringwatch.store.review import Signature, add_known_set, review_through
from ringwatch.tracking.alerts import SEVERITIES, Alert
from ringwatch.web.app import create_app
from ringwatch.web.server import HttpServer

FEW, MANY = 1_000, 100_000
ACCOUNTS = [f"{number:06}" for number in range(10_000)]
START = 18_000 * DAY
PAGE = 50


def fill(database: Database, count: int) -> None:
    draw = random.Random(0)
    times = [format_time(START + day * DAY) for day in range(200)]
    with closing(database.connect()) as sql, transaction(sql):
        sql.executemany("INSERT INTO accounts VALUES (?1, 'Fund ' || ?1, '', 0, '')", zip(ACCOUNTS))
        for number in range(count):
            skewed = number >= FEW and draw.random() < 0.98
            group = 0 if number % 100 == 0 else number // 3
            members = tuple(sorted(random.Random(group).sample(ACCOUNTS, 6)))
            data = {
                "severity": "warning" if skewed else draw.choice(SEVERITIES),
                "summary": "These 6 accounts have moved together for 60 bars. " * 2,
                "evidence": {"log10_p": -9.0, "window": {"start": times[140], "end": times[-1]}},
            }
            detector = "holdings" if skewed or not group else draw.choice((*FEEDS, None))
            alert = Alert(
                *(f"a{number}", "ringwatch.group.grew", START + number, f"g{group}", data),
                *(
                    detector,
                    members if detector else (),
                    (),
                    draw.random() < (0.9 if skewed else 0.5),
                ),
            )
            exhibit = None
            if group < 3:  # the ones whose pages are timed
                series = {member: [draw.gauss(0, 0.01) for _ in times] for member in members}
                exhibit = {"times": times, "returns": series}
            insert_alert(sql, alert, exhibit)
            signature = Signature(START, "benchmark", "looked at it")
            if group and number % 3 == 2:
                review_through(
                    sql, alert.id, "closed" if skewed else draw.choice(STATES), signature
                )
            if number % 100 == 50:
                add_known_set(sql, members, 30_000 * DAY, alert.subject, signature)


@contextmanager
def serving(count: int) -> Iterator[HTTPConnection]:
    http = HttpSettings(listen="127.0.0.1:0")
    with (
        tempfile.TemporaryDirectory() as folder,
        Database(Path(folder), exclusive=True) as database,
        HttpServer(http) as server,
    ):
        fill(database, count)
        server.start(create_app(database, http, StateReader(Settings(), database).explain))
        with closing(HTTPConnection(server.address)) as client:
            yield client


def fetch(client: HTTPConnection, path: str) -> bytes:
    client.request("GET", path)
    response = client.getresponse()
    assert response.status == 200, path
    return response.read()


def addresses(few: HTTPConnection) -> Iterator[str]:
    busy = random.Random(0).choice(ACCOUNTS)
    for scope, choices in itertools.product(
        ({}, {"account": busy}, {"group": "g0"}), itertools.product(*FACETS.values())
    ):
        query = urlencode(dict(zip(FACETS, choices, strict=True)) | scope)
        if rows := min(json.loads(fetch(few, f"/api/v1/alerts?{query}"))["total"], PAGE):
            yield f"/?{query}&limit={rows}"
        yield f"/api/v1/alerts?{query}&limit={rows or 1}"
    yield from ("/?before=500", "/api/v1/alerts?before=500", "/api/v1/cases/a4")
    for path in (
        *("/alerts/a4", "/groups/g1", "/groups/g0", f"/account?id={busy}"),
        *("/reviews", "/reviews?group=g1", "/known-sets?limit=10"),
    ):
        yield from (path, f"/api/v1{path}")


def compare(clients: list[HTTPConnection], path: str, repeats: int) -> list[float]:
    """The least CPU time of client and server together, in milliseconds, on each in turn."""
    least = [float("inf")] * len(clients)
    for _, (place, client) in itertools.product(range(repeats), enumerate(clients)):
        start = time.process_time()
        fetch(client, path)
        least[place] = min(least[place], 1000 * (time.process_time() - start))
    return least


def figures(data: Path | None) -> Iterator[Figure]:
    structlog.configure(logger_factory=structlog.PrintLoggerFactory(sys.stderr))
    with ExitStack() as stack:
        clients = [stack.enter_context(serving(count)) for count in (FEW, MANY)]
        timings = {path: compare(clients, path, 2) for path in list(addresses(clients[0]))}

        def ratio(path: str) -> float:
            return timings[path][1] / timings[path][0]

        # The worst of a thousand short timings is mostly noise, so those are timed for longer.
        settled: set[str] = set()
        while (worst := max(timings, key=ratio)) not in settled:
            timings[worst] = compare(clients, worst, 30)
            settled.add(worst)
    few, many = timings[worst]
    typical = median(timing[1] for timing in timings.values())
    yield Figure(
        f"Console and API: CPU time at {MANY:,} alerts over that at {FEW:,} (worst request)",
        ratio(worst),
        f"{many:.1f} ms against {few:.1f} ms for `{worst}`; over {len(timings):,} requests the "
        f"median is {median(map(ratio, timings)):.2f}, or {typical:.1f} ms",
        most=2,
    )


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    for figure in figures(None):
        print(figure)


if __name__ == "__main__":
    main()
