"""A console on a free loopback port, over a state folder that a test fills with alerts."""

import csv
import html
import io
import re
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import httpx
import numpy as np

from ringwatch.bars import DAY, format_time
from ringwatch.engine.reader import StateReader
from ringwatch.settings.http import HttpSettings
from ringwatch.settings.root import Settings
from ringwatch.store.alert_log import insert_alert
from ringwatch.tracking.alerts import Alert
from ringwatch.web.app import create_app
from ringwatch.web.server import HttpServer
from tests.support.timeline import FIRST_DAY

TOKEN = "a-token-for-these-tests"
SIGNED = {"reason": "Checked the mandates", "reviewer": "analyst 1"}
TIMES = [format_time(FIRST_DAY + day * DAY) for day in range(60)]


@contextmanager
def serving(database, engine=None, **settings):
    """A client. Whatever `listen` tells the app, the server binds only to loopback."""
    app = create_app(
        database, HttpSettings(**settings), engine or StateReader(Settings(), database)
    )
    with HttpServer(HttpSettings(listen="127.0.0.1:0")) as server:
        server.start(app)
        with httpx.Client(base_url=server.url, verify=False, timeout=60) as client:
            yield client


def text_of(answer, status=200):
    assert answer.status_code == status, answer.text
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", answer.text)).split())


def rows_of(answer):
    return list(csv.DictReader(io.StringIO(answer.content.decode("utf-8-sig"), newline="")))


def in_days(days):
    return str((datetime.now(UTC) + timedelta(days=days)).date())


def make_alert(key, group="g1", members="abc", detector="returns", held=False, day=59, **data):
    """Unless told otherwise, group `g1` is in case `c1`."""
    kind = f"ringwatch.{'group' if detector else 'health'}.{data.pop('kind', 'formed')}"
    data = {"severity": "warning", "summary": f"Summary of {key}."} | data
    if detector:
        data = {"case": f"c{group[1:]}", "priority": 50, "pattern": "together"} | data
    members, parents = tuple(sorted(members)) if detector else (), tuple(data.get("parents", ()))
    return Alert(key, kind, FIRST_DAY + day * DAY, group, data, detector, members, parents, held)


def store(database, *alerts, chart_data=None, accounts=()):
    with database.write() as sql:
        for alert in alerts:
            insert_alert(sql, alert, chart_data)
        sql.executemany("REPLACE INTO accounts VALUES (?, ?, ?, 0, '')", accounts)


def make_evidence(members, text="Rare stock"):
    """Every key that either detector gives."""
    members = list(members)
    position = {"instrument": text, "name": text, "sector": text, "holders": 4, "rarity": 5.3}
    return {
        "log10_p": -400.5,
        "window": {"bars": 20, "start": TIMES[40], "end": TIMES[-1]},
        "correlation": 0.83,
        "raw_correlation": 0.91,
        "background_correlation": 0.02,
        "factors_removed": 3,
        "dates": {"start": TIMES[0], "end": TIMES[-1]},
        "distance": 0.04,
        "background_distance": 0.7,
        "members": [{"account": m, "stability": 0.97, "role": "edge", "fit": 0.8} for m in members],
        "outsiders": [{"account": f"near {members[0]}", "similarity": 0.41}],
        "correlations": {"accounts": members, "matrix": [[0.77] * len(members)] * len(members)},
        "shared_positions": [position | {"weights": dict.fromkeys(members, 6.25)}],
    }


def make_trades_evidence(members, text="Rare stock"):
    """In each of three episodes the first member buys, and the others sell 90 seconds later."""

    def trades(day):
        return [
            {"account": member, "time": f"{day[:10]}T09:3{'1:30' if place else '0:00'}Z"}
            | {"side": "sell" if place else "buy", "quantity": 1200, "price": 17.25}
            | {"inferred": place == 2}
            for place, member in enumerate(members)
        ]

    episode = {"instrument": text, "name": text, "others": 7, "chance": 0.0021, "lag_seconds": 90}
    return {
        "window": {"start": TIMES[0], "end": TIMES[-1]},
        "members": [{"account": m, "fit": 0.9, "role": "core", "episodes": 3} for m in members],
        "matches": 6,
        "expected_matches": 0.04,
        "money": {"traded": 186_300, "gained": -410.5},
        "episodes": [episode | {"time": t, "trades": trades(t)} for t in (TIMES[50], *TIMES[3:5])],
        "links": [{"source": members[0], "target": m, "matches": 3} for m in members[1:]],
    }


def make_exhibit(members):
    random = np.random.default_rng(0)
    portfolio = {"time": TIMES[-1], "position_count": 2, "positions": {"X": 3.0, "Y": -1.5}}
    return {
        "times": TIMES,
        "returns": {member: random.normal(0, 0.01, len(TIMES)).tolist() for member in members},
        "holdings": dict.fromkeys(members, portfolio),
    }
