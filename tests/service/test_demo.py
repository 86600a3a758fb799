import json
import signal
import subprocess
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from harness.daemon import Daemon, metric_total, read_metrics
from ringwatch.bars import DAY, Bars
from ringwatch.errors import UserError
from ringwatch.feeds.returns.batch import ReturnBatch
from ringwatch.feeds.steps import BarClosed, Progress
from ringwatch.service.demonstration import write_reference
from ringwatch.settings.root import Settings
from ringwatch.sources.demo import PARTITION, DemoSource
from ringwatch.sources.demo_market import CALM_BARS, STORY_BARS, DemoMarket
from ringwatch.sources.demo_trades import DemoTrades
from ringwatch.sources.files.reference import read_reference
from ringwatch.tracking.groups import Kind
from tests.support.outbox import stored_events
from tests.support.programs import program

SECRET = "whsec_" + "A" * 32


def test_the_whole_story_is_told_and_no_configured_sink_hears_it(tmp_path, receiver):
    env = {
        "RINGWATCH_SINKS__WEBHOOKS__DESK__URL": receiver.url,
        "RINGWATCH_SINKS__WEBHOOKS__DESK__SECRET": SECRET,
    }
    with Daemon(tmp_path, "demo", "--until-idle", "--state", "kept", env=env) as demo:
        assert demo.wait() == 0
    events, market = stored_events(tmp_path / "kept"), DemoMarket()
    assert {event["type"] for event in events} == {f"ringwatch.group.{kind}" for kind in Kind}
    ring = {market.accounts[row] for row in market.cast(0)[:8]}
    seen = [e["data"] for e in events if len(ring.intersection(e["data"]["members"])) >= 6]
    assert {data["detector"] for data in seen} == {"returns", "holdings", "trades"}
    cast = DemoTrades(market).cast(0)._asdict()
    assert {
        data["pattern"]: set(data["members"])
        for data in (event["data"] for event in events)
        if data["detector"] == "trades" and data["members"]
    } == {pattern: {market.accounts[row] for row in rows} for pattern, rows in cast.items()}
    assert any(data["evidence"]["corroborated_by"] for data in seen)
    shown = " ".join(demo.stdout.read_text().split())
    assert "not sent, because all members share the affiliation" in shown
    assert f"Trading first: Fund {market.accounts[cast['ahead'][0]][1:]}" in shown
    assert "They traded" in shown
    for event in events:
        assert event["data"]["summary"] in shown
        assert f"{demo.url}/alerts/{event['id']}" in shown
    assert receiver.posts == []

    with Daemon(tmp_path, "run", "--state", "kept", env={"RINGWATCH_BAR": "2s"}) as daemon:
        assert daemon.wait() == 1
    assert "made-up data" in daemon.stderr.read_text()


def test_metrics_are_there_from_the_start_then_move_and_name_no_account(tmp_path):
    promtool = program("promtool")
    with Daemon(tmp_path, "demo", "--json", env={"TMPDIR": str(tmp_path)}) as demo:
        assert demo.get("/healthz").status_code == 200
        demo.wait_for(lambda: demo.get("/readyz").status_code == 200)
        before = read_metrics(demo.get("/metrics").text)
        demo.wait_for(demo.stdout.read_text)
        text = demo.get("/metrics").text
        assert list(tmp_path.glob("ringwatch-*"))
        assert demo.stop(signal.SIGHUP) == 0
    assert not list(tmp_path.glob("ringwatch-*"))
    assert json.loads(demo.stdout.read_text().splitlines()[0])["type"] == "ringwatch.group.formed"
    after = read_metrics(text)
    assert before.keys() == after.keys()
    for name in ("records_total", "runs_total", "alerts_total", "groups", "deliveries_total"):
        assert metric_total(after, name) > metric_total(before, name)
    assert not any(account in text for account in DemoMarket().accounts)
    subprocess.run([promtool, "check", "metrics"], input=text, text=True, check=True)


def read_until_idle(source):
    steps = []
    while not source.status().idle:
        steps += source.poll()
    (*_, progress) = (step for step in steps if isinstance(step, Progress))
    return steps, progress.offsets[PARTITION]


@pytest.mark.parametrize("bars", [Bars(2000), Bars(DAY), Bars(DAY, ZoneInfo("Pacific/Auckland"))])
def test_event_time_follows_the_clock_and_resumes_after_a_restart(bars, monkeypatch):
    monkeypatch.setattr("ringwatch.sources.demo._READING_PACE", 0)
    now, market = 20_000 * DAY + DAY * 3 // 4, DemoMarket()
    source = DemoSource(market, bars, clock=lambda: now / 1000)
    _, position = read_until_idle(source)
    assert now - bars.length < position.bar <= now
    assert source.poll() == []
    now += 3 * bars.length
    for each in (source, DemoSource(market, bars, position, clock=lambda: now / 1000)):
        steps, last = read_until_idle(each)
        for feed in ("returns", "trades"):
            closed = [s.bar for s in steps if isinstance(s, BarClosed) and s.feed == feed]
            assert closed == [position.bar + n * bars.length for n in (1, 2, 3)]
        assert last.offset == position.offset + 3


def test_each_story_has_its_own_ring_in_calm_surroundings():
    market = DemoMarket(seed=5)
    for story in (0, 1):
        first = CALM_BARS + story * STORY_BARS
        batches = [b for n in range(first, first + 60) for b in market.batches(n, 0)]
        values = np.array([batch.values for batch in batches if isinstance(batch, ReturnBatch)])
        correlation = np.corrcoef((values - values.mean(axis=1, keepdims=True)).T)
        ring, other = market.cast(story)[:8], market.cast(1 - story)[:8]
        assert np.median(correlation[np.ix_(ring, ring)]) > 0.7
        assert np.median(correlation[np.ix_(other, other)]) < 0.3


def test_the_reference_files_read_back_and_never_replace_real_ones(tmp_path):
    reference = DemoMarket().reference
    for _ in range(2):
        write_reference(reference, tmp_path)
    files = {name: tmp_path / f"{name}.csv" for name in ("accounts", "instruments")}
    assert read_reference(Settings(**files)) == reference
    files["accounts"].write_text("account\nreal\n")
    with pytest.raises(UserError, match="not the demo's"):
        write_reference(reference, tmp_path)
    assert files["accounts"].read_text() == "account\nreal\n"
