"""Every speed and memory figure beside its target, as a Markdown table: `make bench`."""

import argparse
import multiprocessing
from importlib import import_module
from pathlib import Path

from ringwatch.service.logs import configure_logging
from ringwatch.settings.service import LogSettings

TOPICS = (
    *("returns_speed", "replay_speed", "holdings_speed", "ingest", "engine_speed", "console"),
    *("trades_speed", "trades_alerts"),
    *("files", "inferred_trades", "peers_alc", "peers_density", "cluster"),
)


def print_rows(topic: str, data: Path | None) -> None:
    configure_logging(LogSettings(level="error"))
    for figure in import_module(f"benchmarks.{topic}").figures(data):
        print(figure, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=", ".join(TOPICS))
    parser.add_argument("--data", type=Path, help="a folder with funds/, stocks/ and points/")
    options = parser.parse_args()
    print("| Work | Figure | Target | | Measured |\n|---|---|---|---|---|", flush=True)
    failed = []
    for topic in options.topics or TOPICS:
        # A process each, so that none inherits another's memory or threads.
        process = multiprocessing.get_context("spawn").Process(
            target=print_rows, args=(topic, options.data)
        )
        process.start()
        process.join()
        if process.exitcode:
            failed.append(topic)
    if failed:
        raise SystemExit(f"these did not finish: {', '.join(failed)}")


if __name__ == "__main__":
    main()
