"""What the commands that run the engine on files share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ringwatch.cli.compiling import noting_compilation
from ringwatch.cli.inputs import Inputs
from ringwatch.cli.terminal import note, working
from ringwatch.compute import open_pool
from ringwatch.engine import offline
from ringwatch.engine.engine import Engine
from ringwatch.engine.reader import StateReader
from ringwatch.errors import UserError
from ringwatch.settings.root import Settings, load_settings
from ringwatch.store.database import Database
from ringwatch.tracking.alerts import Alert


def load_files(engine: Engine, inputs: Inputs, settings: Settings) -> None:
    history = inputs.read(settings)
    engine.use_reference(inputs.reference(settings))
    engine.load(history.batches())


def scan_files(engine: Engine, inputs: Inputs, settings: Settings) -> list[Alert]:
    load_files(engine, inputs, settings)
    with working("Scanning"), noting_compilation():
        alerts = offline.scan(engine)
    for line in offline.notes(engine):
        note(line)
    return alerts


@contextmanager
def engine_to_ask(
    inputs: Inputs,
    state: Path | None,
    config: Path | None,
    accounts: Path | None,
    instruments: Path | None,
    *,
    search: bool,
) -> Iterator[Engine]:
    """An engine on the files given, which `search` scans for groups, or else on a state folder."""
    if inputs.given and state:
        raise UserError("give either input files or --state, not both")
    flags = {"state": state, "accounts": accounts, "instruments": instruments}
    settings = load_settings(config, inputs.flags | flags)
    if inputs.given:
        with open_pool(settings) as pool:
            engine = Engine(settings, pool)
            (scan_files if search else load_files)(engine, inputs, settings)
            yield engine
        return
    engine = StateReader(settings, Database(settings.state, exclusive=False)).engine()
    reference = inputs.reference(settings) if accounts or instruments else None
    engine.look_back(inputs.last_time(settings), reference)
    yield engine
