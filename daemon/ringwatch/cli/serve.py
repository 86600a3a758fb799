"""`ringwatch serve`."""

from ringwatch.cli import options


def serve(
    state: options.State = None, listen: options.Listen = None, config: options.Config = None
) -> None:
    """Serve the console and the API for a state folder, such as a replay's.

    It detects nothing and sends nothing, and may run beside the daemon.
    """
    import signal
    from threading import Event

    from ringwatch.engine.reader import StateReader
    from ringwatch.service.logs import configure_logging
    from ringwatch.settings.root import load_settings
    from ringwatch.store.database import Database
    from ringwatch.web.app import create_app
    from ringwatch.web.server import HttpServer

    settings = load_settings(config, {"state": state, "http.listen": listen})
    configure_logging(settings.log)
    stopping = Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    with Database(settings.state, exclusive=False) as database, HttpServer(settings.http) as server:
        server.start(create_app(database, settings.http, StateReader(settings, database)))
        stopping.wait()
