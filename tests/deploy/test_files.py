"""The deployment files pass their checkers, and give Ringwatch settings that it accepts."""

import os
import re
import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from harness.daemon import RINGWATCH
from ringwatch.settings.root import load_settings
from tests.support.programs import program

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def test_the_example_config_shows_the_defaults():
    shown = load_settings(DEPLOY / "ringwatch.toml")
    assert shown.model_dump() == load_settings(None, {"state": shown.state}).model_dump()


def test_its_commented_settings_are_valid_too(tmp_path):
    text = re.sub(r"(?m)^# (\w+ = |\[)", r"\1", (DEPLOY / "ringwatch.toml").read_text())
    (tmp_path / "all.toml").write_text(text)
    settings = load_settings(tmp_path / "all.toml")
    assert settings.kafka.tls and settings.sinks.webhooks


def test_the_compose_stack(monkeypatch):
    command = [program("docker-compose"), "-f", DEPLOY / "compose.yaml", "config"]
    environment = os.environ | {"CONSOLE_TOKEN": "a" * 32}
    services = yaml.safe_load(subprocess.check_output(command, env=environment))["services"]
    for name, value in services["ringwatch"]["environment"].items():
        monkeypatch.setenv(name, value)
    assert load_settings().http.read_token() == "a" * 32

    written = (DEPLOY / "compose.yaml").read_text()
    mounted = re.findall(r"(\./[\w./]+):", written)
    assert mounted and all((DEPLOY / path).exists() for path in mounted)


def test_the_alertmanager_config():
    config = DEPLOY / "prometheus/alertmanager.yml"
    subprocess.run([program("amtool"), "check-config", config], check=True)


def test_the_systemd_unit(tmp_path):
    unit = (DEPLOY / "systemd/ringwatch.service").read_text()
    path = tmp_path / "ringwatch.service"
    path.write_text(unit.replace("/opt/ringwatch/bin/ringwatch", RINGWATCH))
    done = subprocess.run([program("systemd-analyze"), "verify", path], capture_output=True)
    assert done.returncode == 0
    assert b"ringwatch" not in done.stderr  # an unknown key is only a warning


@pytest.mark.parametrize("file", ["Dockerfile", "systemd/ringwatch.service"])
def test_the_config_file_comes_before_the_image_and_the_unit(file, monkeypatch, tmp_path):
    for name, value in re.findall(r"(RINGWATCH_\w+)=(\S+)", (DEPLOY / file).read_text()):
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("RINGWATCH_HTTP__TOKEN", "a" * 32)
    config = tmp_path / "ringwatch.toml"
    config.write_text("[http]")
    settings = load_settings(config)
    assert settings.state == Path("/var/lib/ringwatch/state")
    assert settings.http.listen == ("0.0.0.0:9750" if file == "Dockerfile" else "127.0.0.1:9750")
    config.write_text('state = "/data/state"\n[http]\nlisten = "127.0.0.1:1234"')
    settings = load_settings(config)
    assert (settings.state, settings.http.listen) == (Path("/data/state"), "127.0.0.1:1234")
    monkeypatch.setenv("RINGWATCH_STATE", "/chosen")
    assert load_settings(config).state == Path("/chosen")


def test_the_unit_leaves_state_and_backup_folders_writable():
    unit = (DEPLOY / "systemd/ringwatch.service").read_text()
    # By systemd.exec(5), each of these hides, or makes read-only, places where people keep data.
    assert not re.search(r"(?m)^(ProtectSystem=strict|ProtectHome=|DynamicUser=)", unit)


def test_the_kubernetes_manifests(tmp_path):
    resources = list(yaml.safe_load_all((DEPLOY / "kubernetes/ringwatch.yaml").read_text()))
    for resource in resources:
        kubernetes_validate.validate(resource, kubernetes_validate.latest_version(), strict=True)
    (tmp_path / "mounted.toml").write_text(resources[0]["data"]["ringwatch.toml"])
    assert load_settings(tmp_path / "mounted.toml").kafka.brokers == "kafka:9092"


def test_links_in_the_docs_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", path.read_text().lower())
                anchors = [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
                assert anchor in anchors, f"{page.name} links to {target}#{anchor}"
