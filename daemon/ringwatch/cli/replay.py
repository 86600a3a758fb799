"""`ringwatch replay`."""

from collections import Counter
from contextlib import ExitStack, closing
from typing import Annotated

from typer import Option

from ringwatch.cli import options
from ringwatch.cli.inputs import Inputs, takes_inputs
from ringwatch.cli.terminal import note, print_json_line, with_progress


@takes_inputs
def replay(
    inputs: Inputs,
    held_too: Annotated[
        bool, Option("--all", help="Also print alerts that are held back.")
    ] = False,
    state: options.State = None,
    config: options.Config = None,
    accounts: options.Accounts = None,
    instruments: options.Instruments = None,
) -> None:
    """Run history through the engine, and print the alerts it would have sent.

    With --state, the results are kept there for `serve`, `explain` or `run`. No sink is contacted.
    """
    from ringwatch.bars import format_short
    from ringwatch.catalog import FEEDS
    from ringwatch.cli.compiling import noting_compilation
    from ringwatch.compute import open_pool
    from ringwatch.engine import offline
    from ringwatch.engine.engine import Engine
    from ringwatch.errors import UserError
    from ringwatch.settings.root import load_settings
    from ringwatch.store.database import Database
    from ringwatch.store.state_store import StateStore

    settings = load_settings(
        config, inputs.flags | {"accounts": accounts, "instruments": instruments}
    )
    history, reference = inputs.read(settings), inputs.reference(settings)
    counts: Counter[str] = Counter()
    with ExitStack() as stack:
        stack.enter_context(noting_compilation())
        store = None
        # Only the flag counts: a config file shared with the daemon names the daemon's own folder.
        if state:
            database = stack.enter_context(Database(state, exclusive=True))
            store = stack.enter_context(closing(StateStore(database, deliver=False)))
        engine = Engine(settings, stack.enter_context(open_pool(settings)), store)
        if history.unreached and engine.feed_status("trades").newest is not None:
            raise UserError(history.unreached)
        engine.use_reference(reference)
        for feed in FEEDS:
            if (closed := engine.feed_status(feed).closed) is not None:
                note(f"{state} has {feed} up to {format_short(closed)}: runs go on from there.")
                if feed == "returns" and inputs.paths["prices"]:
                    note("Prices must go back to that bar too, or the next one has no returns.")

        batches = with_progress(history.batches(), len(history), "Replaying")
        for alert in offline.replay(engine, batches):
            held = "suppressed" if alert.data["suppressed"] else "existing"
            counts[held if alert.held else "sent"] += 1
            if held_too or not alert.held:
                print_json_line(alert.to_json())
        for line in offline.notes(engine):
            note(line)
    note(
        f"Alerts: {counts['sent']:,} sent. Held back: {counts['existing']:,} existing from the "
        f"start, {counts['suppressed']:,} suppressed."
        + " Add --all to see them."
        * (not held_too and counts.total() > counts["sent"])
    )
