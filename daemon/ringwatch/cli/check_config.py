"""`ringwatch check-config`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from ringwatch.cli import options
from ringwatch.cli.terminal import note, printable


def check_config(
    file: Annotated[Path | None, Argument(metavar="[FILE]", help="The same as --config.")] = None,
    config: options.Config = None,
    accounts: options.Accounts = None,
    instruments: options.Instruments = None,
) -> None:
    """Check a config file, the RINGWATCH_* variables and the files that they name."""
    from ringwatch.kafka_client import security_options
    from ringwatch.settings.root import load_settings
    from ringwatch.settings.users import read_users
    from ringwatch.sources.files.reference import read_reference

    config = file or config
    settings = load_settings(config, {"accounts": accounts, "instruments": instruments})
    settings.sinks.check_secrets()
    settings.http.read_token()
    if settings.http.users_file:
        read_users(settings.http.users_file)
    security_options(settings.kafka)
    read_reference(settings, report=lambda line: note(printable(line)))
    print(f"{config} is valid." if config else "With no config file, the settings are valid.")
