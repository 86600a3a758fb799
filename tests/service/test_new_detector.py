"""A detector that the engine, the store, the sinks, the metrics and the console have never seen."""

import sys
from pathlib import Path

from harness.daemon import Daemon

ROOT = Path(__file__).parents[2]


def test_a_toy_detector_on_two_feeds_needs_only_its_row(tmp_path, receiver):
    env = {
        "PYTHONPATH": str(ROOT),
        "RINGWATCH_TOY__LEAST": "8",
        "RINGWATCH_SINKS__WEBHOOKS__DESK__URL": receiver.url,
        "RINGWATCH_SINKS__WEBHOOKS__DESK__SECRET": "whsec_" + "A" * 32,
    }
    command = "-m", "tests.support.toy_detector", "demo", "--send", "--state", "state"

    def sent():
        return [e for e in receiver.taken if e["data"].get("detector") == "toy"]

    with Daemon(tmp_path, *command, env=env, program=sys.executable) as daemon:
        (event,) = daemon.wait_for(sent)
        data = event["data"]
        assert (data["summary"], data["evidence"]["least"]) == ("These 8 accounts are twins.", 8)
        assert daemon.metric("alerts_total", detector="toy", type="formed") == 1
        assert "are twins" in daemon.get(f"/alerts/{event['id']}", follow_redirects=True).text
        assert daemon.stop() == 0

    command = "-m", "tests.support.toy_detector", "explain", data["members"][0], "--state", "state"
    with Daemon(tmp_path, *command, env=env, program=sys.executable) as explain:
        assert explain.wait() == 0
    assert f"In group {data['group']}" in explain.stdout.read_text().partition("Toy")[2]
