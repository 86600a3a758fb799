"""Scheduled backups, and how many of them are kept."""

import re
import shutil
from pathlib import Path

import structlog

from ringwatch.bars import MILLISECOND, to_datetime
from ringwatch.errors import UserError
from ringwatch.service.status import DaemonStatus, Milestone
from ringwatch.store.backup import back_up, sync_folder
from ringwatch.store.database import Database

log = structlog.get_logger()
_NAME = re.compile(r"ringwatch-\d{8}T\d{6}Z")
_UNFINISHED = "ringwatch-unfinished"


def back_up_if_due(database: Database, folder: Path, daemon: DaemonStatus, now: int) -> None:
    """The interval counts from the last backup, so that restarts neither skip nor add one."""
    settings = daemon.settings.backup
    if now - (daemon.when(Milestone.BACKUP) or 0) < settings.every // MILLISECOND:
        return
    unfinished, finished = (
        folder / _UNFINISHED,
        folder / f"ringwatch-{to_datetime(now):%Y%m%dT%H%M%SZ}",
    )
    if finished.exists():
        return
    try:
        if unfinished.exists():
            shutil.rmtree(unfinished)
        size = back_up(database, unfinished)
        unfinished.rename(finished)
        sync_folder(folder)
        _retire(folder, settings.keep, in_use=database.folder)
    except (UserError, OSError) as error:
        daemon.backup_problem = f"A scheduled backup failed: {error}"
        return
    daemon.milestones[Milestone.BACKUP, ""], daemon.backup_problem = now, None
    log.info("backup made", folder=str(finished), bytes=size)


def _retire(folder: Path, keep: int, in_use: Path) -> None:
    """A backup can be run where it stands, and is then no longer one."""
    backups = [e for e in folder.iterdir() if _NAME.fullmatch(e.name) and not e.samefile(in_use)]
    for old in sorted(backups)[:-keep]:
        shutil.rmtree(old)
