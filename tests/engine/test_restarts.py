import random
import sqlite3
from contextlib import closing

import pytest

from harness.scripted import finding
from ringwatch.engine.engine import Engine
from ringwatch.errors import UserError
from ringwatch.feeds.steps import PartitionOffset, Progress, Rejected
from ringwatch.settings.root import Settings
from ringwatch.store.database import FILE_NAME, Database
from ringwatch.store.state_store import StateStore
from ringwatch_algorithms.pool import ThreadPool
from tests.support.timeline import EVERYONE, Timeline, returns


class Killed(BaseException):
    pass


def drifting_findings(seed, runs):
    rng = random.Random(seed)
    labels = {account: rng.randrange(12) for account in EVERYONE}
    for _ in range(runs):
        old, new = rng.randrange(12), rng.randrange(12)
        share = rng.choice([0, 0, 0.5, 1])
        for account, label in labels.items():
            if label == old and rng.random() < share:
                labels[account] = new
        if rng.random() < 0.4:
            labels[rng.choice(EVERYONE)] = rng.randrange(12)
        groups = [[a for a in EVERYONE if labels[a] == label] for label in range(8)]
        yield [finding(g, rng.uniform(-1, 5)) for g in groups if len(g) > 1 and rng.random() < 0.9]


@pytest.mark.parametrize("seed", range(4))
def test_kills_during_and_between_runs_change_no_alert(tmp_path, seed):
    unbroken, broken = Timeline(tmp_path / "unbroken"), Timeline(tmp_path / "broken")
    rng = random.Random(seed)
    for findings in drifting_findings(seed, 80):
        reporting = rng.sample(EVERYONE, 25)
        unbroken.sees(*findings, reporting=reporting)
        if rng.random() < 0.3:
            broken.script.error = Killed()
            with pytest.raises(Killed):
                broken.sees(*findings, reporting=reporting)
            broken.script.error = None
            broken.restart()
        else:
            broken.sees(*rng.sample(findings, len(findings)), reporting=sorted(reporting))
        if rng.random() < 0.3:
            assert broken.restart() == []
    assert len({event["type"] for event in unbroken.stored()}) >= 5
    assert broken.stored() == unbroken.stored()


def test_offsets_data_and_rejects_are_committed_together(watch):
    position = {("topic", 0): PartitionOffset(8, "id", 1, 2)}
    rejected = Rejected("returns", "topic", 0, 7, "not JSON", None, b"\xff")
    for committed in False, True:
        for step in returns(5, {"new": 0.1}), rejected, Progress(position):
            watch.engine.apply(step)
        if committed:
            watch.engine.commit()
        watch.restart()
        assert watch.engine.offsets == (position if committed else {})
        assert watch.sql("SELECT value FROM rejects") == [(b"\xff",)] * committed
        assert watch.engine.feed_status("returns").newest == returns(5 if committed else 1, {}).bar


def test_a_second_process_is_refused(watch):
    with pytest.raises(UserError, match="another Ringwatch is using"):
        Database(watch.folder, exclusive=True)


def test_another_bar_length_is_refused(watch):
    with pytest.raises(UserError, match='built with bar = "1d" and no timezone'):
        Engine(Settings(bar="1h"), ThreadPool(1), watch.store)


def flip_a_stored_bit(path):
    with closing(sqlite3.connect(path)) as connection, connection:
        (sealed,) = connection.execute("SELECT sealed FROM feed_data").fetchone()
        flipped = sealed[:-1] + bytes([sealed[-1] ^ 1])
        connection.execute("UPDATE feed_data SET sealed = ?", (flipped,))


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(b"not a database" * 999),
        lambda path: path.write_bytes(path.read_bytes()[:20_000]),
        lambda path: path.write_bytes(path.read_bytes()[:-8192] + b"\xff" * 8192),
        flip_a_stored_bit,
    ],
)
def test_damaged_state_is_loud_and_gives_the_way_out(watch, damage):
    watch.close()
    damage(watch.folder / FILE_NAME)
    with (
        pytest.raises(UserError, match=r"is damaged .* restore a backup"),
        Database(watch.folder, exclusive=True) as database,
    ):
        Engine(Settings(), ThreadPool(1), StateStore(database))


def test_state_from_a_later_version_is_refused(watch):
    watch.sql("PRAGMA user_version = 999")
    with pytest.raises(UserError, match="has format 999"):
        watch.restart()
