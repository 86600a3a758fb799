"""Copying the state while it is in use."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from ringwatch.errors import UserError
from ringwatch.store.database import FILE_NAME, LOCK_TEXT, Database, check_integrity


def back_up(database: Database, destination: Path) -> int:
    """Make a new or empty folder a state folder, as of one commit. Return its size in bytes."""
    copy, marker = destination / f"{FILE_NAME}.partial", destination / "lock"
    try:
        destination.mkdir(mode=0o700, parents=True, exist_ok=True)
        if any(entry.name != "lost+found" for entry in destination.iterdir()):
            raise UserError(f"{destination} is not empty: give a new or empty folder")
        try:
            # First, so that an interrupted backup is refused as damaged, not taken for new state.
            marker.write_text(LOCK_TEXT)
            copy.touch(mode=0o600)
            _copy(database, copy)
        except BaseException:
            for leftover in (*destination.glob(f"{copy.name}*"), marker):
                leftover.unlink(missing_ok=True)
            raise
        copy = copy.rename(destination / FILE_NAME)
        sync_folder(destination)
        return copy.stat().st_size
    except (OSError, sqlite3.OperationalError) as error:
        raise UserError(f"cannot write a backup to {destination}: {error}") from error


def sync_folder(folder: Path) -> None:
    """Make the names in a folder survive a power cut."""
    if os.name == "nt":  # Windows cannot open a folder in this way
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _copy(database: Database, path: Path) -> None:
    with closing(database.connect()) as source, closing(sqlite3.connect(path)) as copy:
        source.backup(copy)  # in one step, so from one snapshot, whatever is committed meanwhile
        with database.explaining_failures():
            check_integrity(copy)
