"""Serving the app from a thread."""

import socket
from ipaddress import ip_address
from threading import Thread
from typing import Self

import structlog
import uvicorn
from starlette.types import ASGIApp

from ringwatch.errors import UserError
from ringwatch.settings.http import HttpSettings, is_loopback
from ringwatch.settings.users import read_users
from ringwatch.web.sites import HOW_TO_UNLOCK

log = structlog.get_logger()


class HttpServer:
    def __init__(self, settings: HttpSettings) -> None:
        """Take the port at once, so that a clash is found before any slow start-up."""
        host, port = settings.address
        self._locked = not (settings.read_token() or settings.users_file or is_loopback(host))
        if settings.users_file:
            read_users(settings.users_file)  # a bad one is found as early
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._socket = socket.create_server((host, port), family=family)
        except OSError as error:
            cause = str(error.strerror).partition(" (while")[0]
            raise UserError(
                f"cannot listen on {settings.listen} ({cause}): give another --listen"
            ) from None
        # Connections inherit this. Without it, each answer on a kept-alive one waits 40 ms.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        bound, self.port = self._socket.getsockname()[:2]
        self.address = _join(bound, self.port)
        reachable = socket.gethostname() if ip_address(bound).is_unspecified else host
        self.url = settings.public_url or f"http://{_join(reachable, self.port)}"
        self._running: tuple[uvicorn.Server, Thread] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self, app: ASGIApp) -> None:
        config = uvicorn.Config(
            app,
            log_config=None,
            log_level="warning",
            access_log=False,  # addresses hold account ids
            server_header=False,
            proxy_headers=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=3,
        )
        config.load()
        server = uvicorn.Server(config)
        thread = Thread(target=server.run, args=([self._socket],), name="http", daemon=True)
        thread.start()
        self._running = server, thread
        log.info("listening", address=self.address, console=self.url)
        if self._locked:
            log.warning("console locked", reason=HOW_TO_UNLOCK)

    def stop(self) -> None:
        if self._running:
            server, thread = self._running
            server.should_exit = True
            thread.join()
        self._socket.close()


def _join(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
