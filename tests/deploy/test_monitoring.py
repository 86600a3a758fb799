"""The dashboards and rules, against real Prometheus scraping the demo."""

import json
import re
import subprocess
from contextlib import suppress
from functools import partial
from pathlib import Path

import httpx
import pytest
import yaml

from harness.daemon import Daemon, wait_for
from ringwatch.catalog import DETECTORS
from tests.support.programs import program
from tests.support.receivers import dead_end

ROOT = Path(__file__).parents[2]
RULES = ROOT / "deploy/prometheus/rules.yml"
ALERT_RULES = yaml.safe_load(RULES.read_text())["groups"][0]["rules"]
DASHBOARDS = [json.loads(p.read_text()) for p in (ROOT / "deploy/grafana/dashboards").iterdir()]
PANELS = [panel for dashboard in DASHBOARDS for panel in dashboard["panels"]]

pytestmark = pytest.mark.xdist_group("prometheus")


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("demo"), "demo") as daemon:
        daemon.wait_ready()
        yield daemon


@pytest.fixture(scope="module")
def query(demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prometheus")
    config = yaml.safe_load(RULES.with_name("prometheus.yml").read_text())
    del config["alerting"]
    config |= {"global": {"scrape_interval": "500ms"}, "rule_files": [str(RULES)]}
    config["scrape_configs"][0]["static_configs"] = [{"targets": [demo.url.split("//")[1]]}]
    (folder / "config.yml").write_text(json.dumps(config))
    with dead_end() as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    flags = "--config.file=config.yml", "--storage.tsdb.path=data", "--log.level=warn"
    command = [program("prometheus"), *flags, f"--web.listen-address={address}"]

    def ask(expression):
        assert server.poll() is None, "Prometheus has stopped"
        with suppress(httpx.TransportError):
            answer = httpx.get(f"http://{address}/api/v1/query", params={"query": expression})
            if answer.status_code != 503:
                return answer.raise_for_status().json()["data"]["result"]
        return []

    with subprocess.Popen(command, cwd=folder) as server:
        try:
            wait_for(lambda: ask('sum(increase(ringwatch_alerts_total{held="false"}[1h])) > 0'))
            wait_for(lambda: ask("count(ringwatch_accounts_usual > 0) >= 2"))
            yield ask
        finally:
            server.kill()


@pytest.mark.parametrize("panel", PANELS, ids=lambda panel: panel["title"])
def test_every_panel_has_data_a_unit_and_a_description(panel, demo, query):
    assert panel["description"] and panel["fieldConfig"]["defaults"]["unit"]
    for target in panel["targets"]:
        assert target["datasource"]["uid"] == "${datasource}"
        expression = re.sub(r"\$__\w+", "1h", re.sub(r"\b1m\b", "1s", target["expr"]))
        expression = expression.replace("$instance", demo.url.split("//")[1])
        series = wait_for(partial(query, expression), 5)
        assert any(found["value"][1] != "NaN" for found in series), expression
        for label in re.findall(r"{{(\w+)}}", target["legendFormat"]):
            assert label in series[0]["metric"]
        if "{{detector}}" in target["legendFormat"] and "> 0" not in expression:
            assert {found["metric"]["detector"] for found in series} == set(DETECTORS)


def test_dashboard_links_open_console_pages(demo):
    links = [link for owner in DASHBOARDS for link in owner["links"]]
    links += [link for p in PANELS for link in p["fieldConfig"]["defaults"].get("links", [])]
    paths = {link["url"].partition("${console:raw}")[2] for link in links} - {""}
    assert len(paths) > 3
    for path in paths:
        path = path.replace("${__field.labels.detector}", "returns")
        assert demo.get(path.replace("${__field.labels.severity}", "info")).status_code == 200


@pytest.mark.parametrize("rule", ALERT_RULES, ids=lambda rule: rule["alert"])
def test_every_rule_reads_real_series_and_has_a_runbook_entry(rule, query):
    selectors = re.findall(r"\b(?:ringwatch_\w+|process_\w+|up\b)(?:{.*?})?", rule["expr"])
    assert selectors
    # The demo makes no backups, so it has no such condition.
    assert all(query(selector.replace("backup_failing", "no_data")) for selector in selectors)
    page, anchor = rule["annotations"]["runbook"].split("#")
    assert f"\n## {anchor}\n" in (ROOT / page).read_text().lower()


@pytest.mark.parametrize("rule", ALERT_RULES, ids=lambda rule: rule["alert"])
def test_every_rule_has_a_test_that_it_fires_and_is_put_through_a_holiday(rule):
    cases = yaml.safe_load(RULES.with_name("rules.test.yml").read_text())["tests"]
    checks = [check for case in cases for check in case.get("alert_rule_test", [])]
    assert any(c["alertname"] == rule["alert"] and c.get("exp_alerts") for c in checks)
    (holiday,) = (case["input_series"] for case in cases if case.get("name") == "a holiday")
    for name, labels in re.findall(r"\b(ringwatch_\w+|process_\w+|up\b)(?:{(.*?)})?", rule["expr"]):
        assert any(s["series"].startswith(name + "{") and labels in s["series"] for s in holiday)


def test_promtool_accepts_the_metrics(demo):
    metrics = demo.get("/metrics").content
    subprocess.run([program("promtool"), "check", "metrics"], input=metrics, check=True)


def test_promtool_passes_the_rule_tests():
    command = [program("promtool"), "test", "rules", "rules.test.yml"]
    subprocess.run(command, cwd=RULES.parent, check=True)
