"""The engine on history: what the commands and the Python functions share."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from ringwatch.bars import format_short
from ringwatch.catalog import DETECTORS
from ringwatch.engine.engine import Engine, Run
from ringwatch.errors import UserError
from ringwatch.feeds.snapshot import LeftOut
from ringwatch.feeds.steps import BarClosed, Batch
from ringwatch.tracking.alerts import Alert
from ringwatch_algorithms.pool import serial_blas


def replay(engine: Engine, batches: Iterable[Batch]) -> Iterator[Alert]:
    """Every alert, held-back ones too. The batches come in bar order."""
    yield from _alerts(engine.run_owed())
    for bar, same_bar in groupby(batches, lambda batch: batch.bar):
        steps = list(same_bar)
        with serial_blas:  # once for the bar, since setting the limit is slow
            runs = engine.apply(*steps, *(BarClosed(each.feed, bar) for each in steps))
        yield from _alerts(runs)
    engine.commit()


def scan(engine: Engine) -> list[Alert]:
    """An alert for each group in the loaded data, with the best lead first."""
    alerts = _alerts(engine.run_owed())
    holdings, newest = engine.status("holdings"), engine.feed_status("holdings").newest
    stale = holdings.left_out.get(LeftOut.STALE, 0)
    if newest is not None and stale > 10 * max(holdings.watched, 1):
        raise UserError(
            f"the newest holdings are dated {format_short(newest)}, which makes {stale:,} "
            f"portfolios stale and leaves {holdings.watched:,} to compare. Correct that date if it "
            "is a slip, or raise holdings.stale_days, or leave the old rows out."
        )
    return sorted(alerts, key=_rank)


def notes(engine: Engine) -> Iterator[str]:
    """Sentences on the detectors that did not run, and on the accounts that were left out."""
    for name, entry in DETECTORS.items():
        status = engine.status(name)
        if status.waiting and engine.feed_status(entry.feeds[0]).newest is not None:
            yield f"The {name} detector did not run. {status.waiting}"
        elif status.left_out:
            reasons = ", ".join(f"{n:,} {why}" for why, n in sorted(status.left_out.items()))
            compared = f"compared {status.watched:,} accounts"
            yield f"The last {name} run {compared}, and left out {reasons}."


def _rank(alert: Alert) -> tuple[int, float, str]:
    return -alert.data["priority"], alert.data["evidence"]["log10_p"], alert.subject


def _alerts(runs: list[Run]) -> list[Alert]:
    """A daemon carries on past a failed run. A command has nobody to tell later, so it stops."""
    for run in runs:
        if run.error:
            raise run.error
    return [alert for run in runs for alert in run.alerts]
