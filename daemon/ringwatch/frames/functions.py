"""`ringwatch.scan`, `replay` and `compare`: the commands of those names, as functions."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Unpack

import msgspec
import polars as pl
from tqdm import tqdm  # type: ignore[import-untyped]

from ringwatch.compute import open_pool
from ringwatch.engine import offline
from ringwatch.engine.engine import Engine
from ringwatch.errors import UserError
from ringwatch.feeds.steps import Batch
from ringwatch.frames.arguments import Arguments, in_python_terms, prepare
from ringwatch.frames.tables import alerts_frame


def scan(**arguments: Unpack[Arguments]) -> pl.DataFrame:
    """Run once on the latest data. A row for each group that is there now, the best lead first.

    Give `returns`, `prices`, `holdings` or `trades`, each a pandas or Polars DataFrame or a path,
    and optionally `accounts`, `instruments`, `until`, `settings`, `config` and `quiet`. The
    commands' options for reading files are arguments too, as in `units="percent"`.
    UserError names whatever is wrong with the input.
    """
    with _engine(arguments, "Scanning") as (engine, batches):
        engine.load(batches)
        return alerts_frame(offline.scan(engine), changes=False)


def replay(*, held: bool = False, **arguments: Unpack[Arguments]) -> pl.DataFrame:
    """Run history through the engine. A row for each alert that it would have sent, in order.

    `held=True` adds the alerts that were held back. The other arguments are those of `scan`.
    """
    with _engine(arguments, "Replaying") as (engine, batches):
        alerts = [alert for alert in offline.replay(engine, batches) if held or not alert.held]
        return alerts_frame(alerts, changes=True)


def compare(members: Iterable[str], **arguments: Unpack[Arguments]) -> dict[str, Any]:
    """Test whether these accounts are related, against their whole market, under each detector.

    The answer is what `ringwatch compare --json` prints. The other arguments are those of `scan`.
    """
    ids = [members] if isinstance(members, str) else list(map(str, members))
    with _engine(arguments, "Comparing") as (engine, batches):
        engine.load(batches)
        answer: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(engine.compare(ids)))
        return answer


@contextmanager
def _engine(arguments: Arguments, label: str) -> Iterator[tuple[Engine, Iterator[Batch]]]:
    """An empty engine, and the batches for it, which move a progress bar as they are taken."""
    try:
        inputs, settings = prepare(arguments)
        history, reference = inputs.read(settings), inputs.reference(settings)
        hidden = bool(arguments.get("quiet"))
        # One step more than there are batches: the bar stays up while the detectors run.
        progress = tqdm(desc=label, total=len(history) + 1, leave=False, disable=hidden)

        def batches() -> Iterator[Batch]:
            for batch in history.batches():
                yield batch
                progress.update()

        with progress, open_pool(settings) as pool:
            engine = Engine(settings, pool)
            engine.use_reference(reference)
            yield engine, batches()
        for line in offline.notes(engine):
            inputs.say(line)
    except UserError as error:
        raise UserError(in_python_terms(str(error))) from None
