import resource
from contextlib import closing
from threading import Event, Thread

import pytest

from harness.daemon import Daemon
from ringwatch.bars import DAY
from ringwatch.errors import UserError
from ringwatch.service.backups import back_up_if_due
from ringwatch.service.conditions import take_readings
from ringwatch.service.status import DaemonStatus
from ringwatch.settings.root import Settings
from ringwatch.store.backup import back_up
from ringwatch.store.database import FILE_NAME, Database
from ringwatch.store.delivery import Outbox
from tests.support.outbox import store_alert, stored_events

NOW = 20_000 * DAY


def test_a_backup_among_commits_is_a_whole_and_private_state_folder(database, outbox, tmp_path):
    outbox.enrol("desk", backfill=True)
    store_alert(database)
    outbox.advance("desk", 1)
    done = Event()

    def keep_writing():
        while not done.is_set():
            store_alert(database)

    writer = Thread(target=keep_writing)
    writer.start()
    try:
        copies = [tmp_path / "backups" / str(number) for number in range(5)]
        for copy in copies:
            back_up(database, copy)
    finally:
        done.set()
        writer.join()
    for copy in copies:
        assert (copy / FILE_NAME).stat().st_mode & 0o077 == 0
        events = stored_events(copy)
        assert events == stored_events(database.folder)[: len(events)]
        with Database(copy, exclusive=True) as restored, closing(Outbox(restored)) as waiting:
            assert waiting.backlog("desk", "info").depth == len(events) - 1


def test_nothing_is_overwritten(database, tmp_path):
    store_alert(database)
    with pytest.raises(UserError, match="not empty"):
        back_up(database, database.folder)
    assert len(stored_events(database.folder)) == 1
    (tmp_path / "file").write_text("mine")
    with pytest.raises(UserError, match="cannot write a backup"):
        back_up(database, tmp_path / "file")


def test_a_backup_that_runs_out_of_room_says_so_and_leaves_nothing(database, tmp_path):
    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**16, 2**16))

    with Daemon(tmp_path, "backup", "copy", "--state", "state", preexec_fn=fill_the_disk) as backup:
        assert backup.wait() == 1
    assert backup.stderr.read_text().startswith("ringwatch: cannot write a backup to copy")
    assert not any((tmp_path / "copy").iterdir())


def test_scheduled_backups_keep_the_newest_and_report_failure(database, tmp_path):
    folder = tmp_path / "backups"
    daemon = DaemonStatus(Settings(backup={"folder": folder, "keep": 2}))

    def problem_after(days):
        now = NOW + round(days * DAY)
        back_up_if_due(database, folder, daemon, now)
        return next(r for r in take_readings(daemon, now) if r.about == "backup").problem

    folder.write_text("in the way")
    assert "Not a directory" in problem_after(0)
    folder.unlink()
    (folder / "made-by-hand").mkdir(parents=True)
    assert not any(problem_after(days) for days in (0, 0.5, 1, 1.5, 2))
    assert sorted(entry.name for entry in folder.iterdir()) == [
        "made-by-hand",
        "ringwatch-20241005T000000Z",
        "ringwatch-20241006T000000Z",
    ]
