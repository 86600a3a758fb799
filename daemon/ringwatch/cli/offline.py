"""What the commands that run the engine on files share."""

from ringwatch.bars import format_short
from ringwatch.cli.inputs import Inputs
from ringwatch.cli.terminal import note, working
from ringwatch.engine.engine import Engine, Run
from ringwatch.errors import UserError
from ringwatch.feeds.snapshot import LeftOut
from ringwatch.feeds.steps import FEEDS
from ringwatch.settings.root import Settings
from ringwatch.tracking.alerts import Alert


def alerts_of(run: Run | None) -> list[Alert]:
    """A daemon carries on past a failed run. A command has nobody to tell later, so it stops."""
    if run and run.error:
        raise run.error
    return run.alerts if run else []


def scan_files(engine: Engine, inputs: Inputs, settings: Settings) -> list[Alert]:
    for batch in inputs.read(settings).batches():
        engine.load(batch)
        del batch  # it is a view of the whole file, which the scan does not need
    engine.use_reference(inputs.reference(settings))
    with working("Scanning"):
        alerts = [alert for run in engine.scan() for alert in alerts_of(run)]
    holdings = engine.status("holdings")
    stale = holdings.left_out.get(LeftOut.STALE, 0)
    if holdings.newest is not None and stale > 10 * max(holdings.watched, 1):
        raise UserError(
            f"the newest holdings are dated {format_short(holdings.newest)}, which makes {stale:,} "
            f"portfolios stale and leaves {holdings.watched:,} to compare. Correct that date if it "
            "is a slip, or raise holdings.stale_days, or leave the old rows out."
        )
    note_idle_detectors(engine)
    return alerts


def note_idle_detectors(engine: Engine) -> None:
    for feed in FEEDS:
        status = engine.status(feed)
        if status.newest is not None and status.last_run is None:
            note(f"The {feed} detector did not run: there is too little data.")
        elif status.left_out:
            reasons = ", ".join(
                f"{count:,} {why}" for why, count in sorted(status.left_out.items())
            )
            note(
                f"The last {feed} run compared {status.watched:,} accounts, and left out {reasons}."
            )
