"""A ringwatch command in a process of its own, seen from outside."""

import json
import os
import signal
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

RINGWATCH = str(Path(sys.executable).with_name("ringwatch"))
# Long enough to compile every kernel on a busy machine.
PATIENCE = 240


def wait_for(condition, timeout=PATIENCE):
    """Return the first true value that the condition gives."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"nothing came of {timeout} s of waiting"
        time.sleep(0.05)
    return value


def read_metrics(text):
    """Values by name and labels: `metrics["up", ("job", "a")]`, with the labels sorted."""
    return {
        (sample.name, *sorted(sample.labels.items())): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def metric_total(metrics, name, **labels):
    """The sum of the series that have these labels. The name leaves out `ringwatch_`."""
    found = [
        value
        for (series, *pairs), value in metrics.items()
        if series == f"ringwatch_{name}" and set(labels.items()) <= set(pairs)
    ]
    assert found, f"there is no series {name} {labels}"
    return sum(found)


class Daemon:
    """Starts at once, on a free port. Leaving the block kills it if it is still running."""

    def __init__(self, folder, *arguments, env=None, program=RINGWATCH, **options):
        name = uuid.uuid4().hex[:8]
        self.stdout, self.stderr = folder / f"{name}.out", folder / f"{name}.log"
        env = os.environ | {"RINGWATCH_HTTP__LISTEN": "127.0.0.1:0"} | (env or {})
        self._client = httpx.Client(verify=False, timeout=30)
        with self.stdout.open("w") as stdout, self.stderr.open("w") as stderr:
            self.process = subprocess.Popen(
                [program, *map(str, arguments)],
                stdout=stdout,
                stderr=stderr,
                cwd=folder,
                env=env,
                **options,
            )

    def __enter__(self):
        return self

    def __exit__(self, _, error, __):
        self.process.kill()
        self.process.wait()
        self._client.close()
        if error:
            print(self.stderr.read_text()[-6000:], file=sys.stderr)

    @property
    def url(self):
        return "http://" + self.wait_for_log("listening")["address"]

    def logs(self, event=None, **fields):
        found = []
        for line in self.stderr.read_text().splitlines():
            with suppress(ValueError):  # a note for people, or a line that is half written
                found.append(json.loads(line))
        wanted = fields | ({"event": event} if event else {})
        return [entry for entry in found if all(entry.get(k) == v for k, v in wanted.items())]

    def wait_for(self, condition):
        """Like `wait_for`, but gives up as soon as the process has ended."""

        def check():
            running, value = self.process.poll() is None, condition()
            assert value or running, f"it exited with {self.process.returncode}"
            return value

        return wait_for(check)

    def wait_for_log(self, event, **fields):
        return self.wait_for(lambda: self.logs(event, **fields))[0]

    def wait_ready(self):
        self.wait_for_log("ready")

    def get(self, path, **options):
        return self._client.get(self.url + path, **options)

    def metric(self, name, **labels):
        return metric_total(read_metrics(self.get("/metrics").text), name, **labels)

    def wait(self):
        """Its exit status."""
        return self.process.wait(PATIENCE)

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.wait()
