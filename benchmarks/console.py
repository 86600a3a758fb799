"""The console and the API over HTTP, with 100,000 stored alerts against 1,000.

The larger store starts with the same 1,000 alerts. The rest are mostly held back or closed, so that
a narrow filter has to reach the oldest. One group, with its accounts, has 1% of the alerts.
Both stores are asked for the same number of rows: a page, or as many as the smaller one has.
"""

import argparse
import itertools
import json
import random
import sqlite3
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
from ringwatch.catalog import DETECTORS
from ringwatch.engine.reader import StateReader
from ringwatch.settings.http import HttpSettings
from ringwatch.settings.root import Settings
from ringwatch.store.alert_log import insert_alert
from ringwatch.store.database import Database
from ringwatch.store.queries.alerts import FACETS, STATES
from ringwatch.store.queries.queue import ORDERS
from ringwatch.store.review import Signature, add_known_set, assign, review_through
from ringwatch.tracking.alerts import SEVERITIES, Alert
from ringwatch.web.app import create_app
from ringwatch.web.queries import PATTERNS
from ringwatch.web.server import HttpServer

FEW, MANY = 1_000, 100_000
ACCOUNTS = [f"{number:06}" for number in range(10_000)]
START = 18_000 * DAY
TIMES = [format_time(START + day * DAY) for day in range(200)]
BUSY = random.Random(0).choice(ACCOUNTS)
PAGE = 50
FILTERS = [
    *({"severity": "critical"}, {"detector": "holdings"}, {"pattern": "ahead"}, {"type": "formed"}),
    *({"account": BUSY}, {"affiliation": "Company 7"}, {"instrument": "S7"}, {"news": "alerts"}),
    *({"owner": "analyst 1"}, {"date_from": TIMES[5][:10]}, {"date_to": TIMES[5][:10]}),
    {"date_from": TIMES[2][:10], "date_to": TIMES[30][:10]},
]


def make_alert(number: int, skewed: bool, draw: random.Random) -> Alert:
    group = 0 if number % 100 == 0 else number // 3
    members = tuple(sorted(random.Random(group).sample(ACCOUNTS, 6)))
    detector = "holdings" if skewed or not group else draw.choice((*DETECTORS, None))
    data = {
        "severity": "warning" if skewed else draw.choice(SEVERITIES),
        "summary": "These 6 accounts have moved together for 60 bars. " * 2,
        "evidence": {"log10_p": -9.0, "window": {"start": TIMES[140], "end": TIMES[-1]}},
    }
    if detector:
        data |= {
            "case": f"c{group}",
            "priority": draw.randrange(101),
            "pattern": "together" if skewed else draw.choice(PATTERNS),
            "instruments": [f"S{draw.randrange(50)}" for _ in range(3)],
        }
    kind = f"ringwatch.group.{'grew' if number % 3 else 'formed'}"
    held = draw.random() < (0.9 if skewed else 0.5)
    time = START + number * DAY // 100
    return Alert(
        f"a{number}", kind, time, f"g{group}", data, detector, members if detector else (), (), held
    )


def fill(database: Database, count: int) -> None:
    draw, signature = random.Random(0), Signature(START, "benchmark", "looked at it")
    with closing(sqlite3.connect(database.path)) as sql, sql:
        # All of this is one transaction, which would otherwise spend its time spilling to disk.
        sql.execute("PRAGMA cache_size = -500000")
        sql.execute("PRAGMA temp_store = MEMORY")
        sql.executemany(
            "INSERT INTO accounts VALUES (?1, 'Fund ' || ?1, 'Company ' || (?1 % 100), 0, '')",
            zip(ACCOUNTS),
        )
        for number in range(count):
            skewed = number >= FEW and draw.random() < 0.98
            alert, chart_data = make_alert(number, skewed, draw), None
            if alert.subject in ("g0", "g1"):  # the ones whose pages are timed
                series = {member: [draw.gauss(0, 0.01) for _ in TIMES] for member in alert.members}
                chart_data = {"times": TIMES, "returns": series}
            insert_alert(sql, alert, chart_data)
            if number % 3 == 2 and alert.subject != "g0":
                state = "closed" if skewed else draw.choice(STATES)
                review_through(sql, alert.id, state, signature)
                if alert.detector and number % 2:
                    assign(sql, alert.data["case"], f"analyst {draw.randrange(5)}", signature)
            if number % 100 == 50 and alert.members:
                add_known_set(sql, alert.members, 30_000 * DAY, alert.subject, signature)


@contextmanager
def serving(count: int) -> Iterator[HTTPConnection]:
    http = HttpSettings(listen="127.0.0.1:0")
    with (
        tempfile.TemporaryDirectory() as folder,
        Database(Path(folder), exclusive=True) as database,
        HttpServer(http) as server,
    ):
        fill(database, count)
        server.start(create_app(database, http, StateReader(Settings(), database)))
        with closing(HTTPConnection(server.address)) as client:
            yield client


def fetch(client: HTTPConnection, path: str) -> bytes:
    client.request("GET", path)
    response = client.getresponse()
    assert response.status == 200, path
    return response.read()


def queue_addresses(few: HTTPConnection) -> Iterator[str]:
    """Each order, on each of the queue's tabs, with no filter, each filter, and pairs of them."""
    draw = random.Random(0)
    tabs = [{"state": state} for state in ("open", *STATES)]
    tabs += [{"state": "all", "held": held} for held in ("yes", "all")]
    pairs = [one | other for one, other in itertools.combinations(FILTERS, 2)]
    for tab, filters in itertools.product(tabs, [{}, *FILTERS, *pairs]):
        for order in draw.sample(list(ORDERS), 1) if len(filters) > 1 else ORDERS:
            query = urlencode(tab | filters | {"sort": order})
            if rows := len(json.loads(fetch(few, f"/api/v1/cases?{query}"))["items"]):
                yield f"/?{query}&limit={rows}"


def other_addresses(few: HTTPConnection) -> Iterator[str]:
    for scope, choices in itertools.product(
        ({}, {"account": BUSY}, {"group": "g0"}), itertools.product(*FACETS.values())
    ):
        query = urlencode(dict(zip(FACETS, choices, strict=True)) | scope)
        rows = min(json.loads(fetch(few, f"/api/v1/alerts?{query}"))["total"], PAGE)
        yield f"/api/v1/alerts?{query}&limit={rows or 1}"
    yield from ("/api/v1/alerts?before=500", "/api/v1/cases", "/api/v1/cases/a4", "/cases/c0")
    for path in (
        *("/alerts/a4", "/groups/g1", "/groups/g0"),
        *("/reviews", "/reviews?group=g1", "/known-sets?limit=5"),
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


def worst_of(clients: list[HTTPConnection], paths: list[str], name: str) -> Figure:
    for client in clients:
        client.close()  # the server drops an idle connection; the next request opens another
    timings = {path: compare(clients, path, 2) for path in paths}

    def ratio(path: str) -> float:
        return timings[path][1] / timings[path][0]

    # The worst of a thousand short timings is mostly noise, so those are timed for longer.
    settled: set[str] = set()
    while (worst := max(timings, key=ratio)) not in settled:
        timings[worst] = compare(clients, worst, 30)
        settled.add(worst)
    few, many = timings[worst]
    typical = median(timing[1] for timing in timings.values())
    return Figure(
        f"{name}: CPU time at {MANY:,} alerts over that at {FEW:,} (worst request)",
        ratio(worst),
        f"{many:.1f} ms against {few:.1f} ms for `{worst}`; over {len(timings):,} requests the "
        f"median is {median(map(ratio, timings)):.2f}, or {typical:.1f} ms",
        most=2,
    )


def figures(data: Path | None) -> Iterator[Figure]:
    with ExitStack() as stack:
        clients = [stack.enter_context(serving(count)) for count in (FEW, MANY)]
        yield worst_of(clients, list(queue_addresses(clients[0])), "The queue")
        yield worst_of(clients, list(other_addresses(clients[0])), "Other pages and the API")


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    structlog.configure(logger_factory=structlog.PrintLoggerFactory(sys.stderr))
    for figure in figures(None):
        print(figure)


if __name__ == "__main__":
    main()
