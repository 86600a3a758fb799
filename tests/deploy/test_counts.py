"""The dashboards' counts are exact, according to Prometheus's own query engine."""

import json
import random
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.programs import program

DASHBOARDS = (Path(__file__).parents[2] / "deploy/grafana/dashboards").glob("*.json")
COUNTS = {
    panel["title"]: target["expr"]
    for path in sorted(DASHBOARDS)
    for panel in json.loads(path.read_text())["panels"]
    for target in panel["targets"]
    if re.search(r"\$__(interval|range)\b", target["expr"])
}
MINUTES = 60


def scrapes(seconds):
    """A counter and its process's start time, with a restart and a failed scrape."""
    chance, counter, started = random.Random(seconds), [], []
    count = total = start = 0
    for time in range(0, (MINUTES + 1) * 60, seconds):
        if 21 * 60 < time < 24 * 60 or time == 40 * 60:
            counter.append("stale")
            started.append("stale")
            continue
        events = chance.choice([0, 0, 0, 1, 3]) * (0 < time < 55 * 60)
        if time == 24 * 60:  # a catch-up, which at once takes the count past the old one
            count, events, start = 0, count + 2, time - 10
        count, total = count + events, total + events
        counter.append(str(count))
        started.append(str(start))
    return " ".join(counter), " ".join(started), total


def case(expression, scrape_seconds, bar_minutes):
    counter, started, total = scrapes(scrape_seconds)
    series = re.search(r"ringwatch_\w+{.*?}", expression)[0].replace('=~"$instance"', '="a"')
    bar = re.sub(r"\$__\w+", f"{bar_minutes}m", expression.replace("$instance", "a"))
    # Each bar is evaluated once, at the steps that Grafana would ask for.
    bars = f"sum(sum_over_time(({bar}\n)[{MINUTES}m:{bar_minutes}m]))"
    expected = [{"labels": "{}", "value": total}]
    return {
        "interval": f"{scrape_seconds}s",
        "input_series": [
            {"series": series, "values": counter},
            {"series": 'process_start_time_seconds{instance="a"}', "values": started},
        ],
        "promql_expr_test": [{"expr": bars, "eval_time": f"{MINUTES}m", "exp_samples": expected}],
    }


@pytest.mark.parametrize("title", COUNTS)
def test_the_bars_add_up_to_what_was_counted(title, tmp_path):
    cases = [case(COUNTS[title], scrape, bar) for scrape in (15, 60) for bar in (1, 5, 30)]
    (tmp_path / "cases.yml").write_text(json.dumps({"tests": cases}))
    subprocess.run([program("promtool"), "test", "rules", tmp_path / "cases.yml"], check=True)
