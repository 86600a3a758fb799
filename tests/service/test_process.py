"""Signals, dying threads and the log, each in a small process of its own."""

import json
import signal
import subprocess
import sys
from textwrap import dedent

import pytest

from harness.daemon import Daemon

PRELUDE = """
import logging, os, signal, threading, time
import numpy, structlog
from ringwatch.service import supervisor as module
from ringwatch.service.jobs import Job, scheduled
from ringwatch.service.logs import configure_logging
from ringwatch.settings.service import LogSettings
configure_logging(LogSettings())
"""


def run(code):
    command = [sys.executable, "-c", PRELUDE + dedent(code)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def supervise(work):
    return run(f"{dedent(work)}\nwith module.Supervisor() as supervisor: supervisor.run(work)")


def logs(result):
    return [json.loads(line, parse_constant=pytest.fail) for line in result.stderr.splitlines()]


@pytest.mark.parametrize(
    "start",
    [
        "threading.Thread(target=lambda: 1 / 0).start()",
        "jobs = scheduled([Job(lambda: 1 / 0, 60, True)], supervisor.fail); jobs.__enter__()",
    ],
)
def test_a_fault_in_any_thread_stops_the_daemon_loudly(start):
    result = supervise(f"def work():\n {start}\n supervisor.stopping.wait()\n print('cleaned up')")
    assert (result.returncode, result.stdout) == (1, "cleaned up\n")
    assert "ZeroDivisionError" in logs(result)[-1]["exception"]


def test_a_long_run_does_not_hold_up_a_stop():
    result = supervise("""
        module._STOP_SECONDS = 0.1
        def work():
            threading.Thread(target=time.sleep, args=(600,), daemon=False).start()
            signal.pthread_kill(threading.get_ident(), signal.SIGINT)  # not the main thread
            time.sleep(600)
    """)
    assert result.returncode == 0
    assert [entry["level"] for entry in logs(result)] == ["info", "warning", "info"]


def test_health_checks_answer_through_a_slow_start_and_an_endless_run(tmp_path):
    slowed = """
        import os, time
        from ringwatch.cli.app import main
        from ringwatch.engine.runner import DetectorRunner
        from ringwatch.store.database import Database

        def prepare(self, really=Database._prepare):
            while not os.path.exists("go"):
                time.sleep(0.02)
            really(self)

        def run(*_):
            while True:
                pass

        Database._prepare, DetectorRunner.run = prepare, run
        main()
    """
    env = {"TMPDIR": str(tmp_path)}
    with Daemon(tmp_path, "-c", dedent(slowed), "demo", program=sys.executable, env=env) as demo:
        paths = "/healthz", "/metrics", "/readyz", "/"
        assert [demo.get(path).status_code for path in paths] == [200, 200, 503, 503]
        (tmp_path / "go").touch()
        demo.wait_for(lambda: demo.metric("run_in_progress_seconds") > 0.5)
        assert [demo.get(path).status_code for path in paths] == [200] * 4
        demo.process.send_signal(signal.SIGTERM)
        demo.wait_for_log("stopping")
        assert demo.stop() == 0
    assert not list(tmp_path.glob("ringwatch-*"))


def test_every_log_line_is_json_whatever_goes_into_it():
    result = run("""
        structlog.get_logger().info("own", count=numpy.int64(3), share=numpy.float32("nan"))
        logging.getLogger("library").warning("two\\nlines from %s", "elsewhere")
        logging.getLogger("httpx").info("POST https://example.com/secret")
        import warnings; warnings.warn("careful")
    """)
    own, bridged, warning = logs(result)
    assert (own["count"], own["share"]) == (3, None)
    assert (bridged["logger"], bridged["event"]) == ("library", "two\nlines from elsewhere")
    assert "careful" in warning["event"]
