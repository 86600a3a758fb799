"""Things on loopback to deliver to: a webhook's receiver, and a real Alertmanager."""

import json
import shutil
import socket
import subprocess
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import NamedTuple

import httpx

from harness.daemon import wait_for
from tests.support.programs import program


class Post(NamedTuple):
    path: str
    headers: dict
    body: bytes
    status: int

    @property
    def json(self):
        return json.loads(self.body)


class Receiver:
    """Keeps what is posted. `answer` takes a body, and gives a status and headers."""

    def __init__(self, tls=None):
        self.posts, self.answer = [], lambda body: (200, {})
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                status, headers = receiver.answer(body)
                sent = {name.lower(): value for name, value in self.headers.items()}
                receiver.posts.append(Post(self.path, sent, body, status))
                self.send_response(status)
                for name, value in (headers | {"content-length": "0"}).items():
                    self.send_header(name, value)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self._server.server_port}"
        Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @property
    def taken(self):
        return [post.json for post in self.posts if post.status == 200]


def dead_end():
    """A socket that holds a port and refuses every connection to it."""
    holder = socket.socket()
    holder.bind(("127.0.0.1", 0))
    return holder


class Alertmanager:
    """Notifies `receiver` of each alert by itself, as soon as it fires or resolves."""

    def __init__(self, folder, receiver):
        self._program = shutil.which("alertmanager") or program("prometheus-alertmanager")
        self._folder, self._receiver = folder, receiver
        self._client = httpx.Client(verify=False)
        with dead_end() as free:
            self.address = f"127.0.0.1:{free.getsockname()[1]}"
        self.url = f"http://{self.address}"
        timing = {"group_wait": "0s", "group_interval": "1s", "repeat_interval": "1h"}
        config = {
            "route": {"receiver": "test", "group_by": ["..."], **timing},
            "receivers": [{"name": "test", "webhook_configs": [{"url": receiver.url}]}],
        }
        folder.mkdir()
        (folder / "config.yml").write_text(json.dumps(config))

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        self._client.close()

    def start(self):
        self._process = subprocess.Popen(
            [
                self._program,
                f"--config.file={self._folder / 'config.yml'}",
                f"--storage.path={self._folder}",
                f"--web.listen-address={self.address}",
                "--cluster.listen-address=",
                "--log.level=warn",
            ]
        )

        def ready():
            assert self._process.poll() is None, "Alertmanager did not start"
            with suppress(httpx.TransportError):
                return self._client.get(f"{self.url}/-/ready").is_success

        wait_for(ready)
        return self

    def stop(self):
        self._process.kill()
        self._process.wait()

    def firing(self):
        return self._client.get(f"{self.url}/api/v2/alerts").json()

    def notified(self, status):
        sent = [alert for post in self._receiver.taken for alert in post["alerts"]]
        return [alert for alert in sent if alert["status"] == status]
