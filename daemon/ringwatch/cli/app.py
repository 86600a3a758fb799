"""The entry point."""

import gc
import os
import sys
from typing import Annotated

import typer

from ringwatch import __version__
from ringwatch.cli.backup import backup
from ringwatch.cli.check_config import check_config
from ringwatch.cli.compare import compare
from ringwatch.cli.demo import demo
from ringwatch.cli.explain import explain
from ringwatch.cli.publish import publish
from ringwatch.cli.replay import replay
from ringwatch.cli.run import run
from ringwatch.cli.scan import scan
from ringwatch.cli.serve import serve
from ringwatch.cli.terminal import note, printable
from ringwatch.cli.user import user
from ringwatch.errors import UserError

COMMANDS = (
    run,
    demo,
    replay,
    scan,
    publish,
    explain,
    compare,
    serve,
    user,
    backup,
    check_config,
)

# Plain help: loading Rich for it would double the time that `--help` takes.
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in COMMANDS:
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"ringwatch {__version__}")
        raise typer.Exit


@app.callback()
def ringwatch(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Alerts when a group of related accounts forms or changes."""


def main() -> None:
    # Idle BLAS threads spin, and take the cores from the detectors' own pool.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    # Imports and records make many objects and few cycles, so collecting often is wasted work.
    gc.set_threshold(50_000)
    try:
        app(prog_name="ringwatch")
    except UserError as error:
        note("ringwatch: " + "\n".join(map(printable, str(error).split("\n"))))
        sys.exit(1)
    finally:
        gc.freeze()  # spares the exit a walk through all of numba's objects
