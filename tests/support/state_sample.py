"""Store a sample of the current state format: `python -m tests.support.state_sample`."""

import gzip
import tempfile
from pathlib import Path

from ringwatch.bars import DAY
from ringwatch.feeds.steps import PartitionOffset, Progress, Rejected
from ringwatch.reference import Account, Instrument, Reference
from ringwatch.store.database import FILE_NAME, MIGRATIONS
from ringwatch.store.review import Signature, add_known_set, review_through
from tests.support.timeline import FIRST_DAY, Timeline, holdings, returns

SAMPLES = Path(__file__).parents[1] / "engine/state_samples"
LAST_DAY = 4
REFERENCE = Reference(
    {"a": Account("基金 A", "North", True)}, {"X": Instrument("Stock X", "Energy")}
)
POSITIONS = {("ringwatch.returns", 0): PartitionOffset(8, "topic id", FIRST_DAY, FIRST_DAY)}


def write_history(folder):
    """It ends with `abc` one run from gaining `d`, and `uvwx` one from dissolving."""
    watch = Timeline(folder)
    watch.engine.use_reference(REFERENCE)
    watch.sees("mn", feed="holdings")
    watch.sees("abc", "uv", "wx", after=0)
    watch.sees("abc", "uvwx")
    watch.sees("abc", "uvwx")
    merger = watch.alerts[0].id
    watch.sees("abc")
    watch.sees("abcd")
    for step in (
        returns(0, {"a": 0.111}, offset=5),
        holdings(0, {"m": {"Y": -2.0}}, whole=False, offset=5),
        Rejected("returns", "ringwatch.returns", 0, 7, "not JSON", b"key", b"\xff"),
        Progress(POSITIONS),
    ):
        watch.engine.apply(step)
    watch.engine.commit()
    signature = Signature(FIRST_DAY, "analyst", "one desk")
    with watch.database.write() as sql:
        review_through(sql, merger, "closed", signature)
        add_known_set(sql, "pq", FIRST_DAY + 99 * DAY, None, signature)
        sql.execute("INSERT INTO cursors VALUES ('kafka', 2)")
    watch.close()


if __name__ == "__main__":
    sample = SAMPLES / f"format-{len(MIGRATIONS)}.db.gz"
    with tempfile.TemporaryDirectory() as scratch, sample.open("xb") as file:
        write_history(Path(scratch))
        file.write(gzip.compress((Path(scratch) / FILE_NAME).read_bytes(), mtime=0))
