"""Only one connection writes at a time, whatever the threads and processes."""

import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from filelock import lock_descriptor

from ringwatch.store.database import Database

COUNT = "INSERT INTO cursors VALUES ('n', 1) ON CONFLICT DO UPDATE SET seq = seq + 1"


def counted(database):
    with closing(database.connect()) as sql:
        return sql.execute("SELECT total(seq) FROM cursors").fetchone()[0]


def test_threads_share_one_connection(database):
    def count(_):
        with database.write() as sql:
            sql.execute(COUNT)
            return sql

    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(count, range(40)))) == 1
    assert counted(database) == 40


def test_no_other_connection_can_write(database):
    with closing(database.connect()) as sql, pytest.raises(sqlite3.Error, match="readonly"):
        sql.execute(COUNT)


def test_a_console_beside_the_daemon_waits_until_the_commit_has_returned(database):
    free_during = {}

    def note(statement):
        with (database.folder / "write.lock").open() as lock:
            free_during[statement.split()[0]] = lock_descriptor(lock.fileno(), blocking=False)

    def review():
        with console.write() as sql:
            sql.execute(COUNT)

    with Database(database.folder, exclusive=False) as console, ThreadPoolExecutor(1) as thread:
        with database.write() as sql:
            sql.set_trace_callback(note)
            waiting = thread.submit(review)
            sql.execute(COUNT)
        waiting.result()
    note("afterwards")
    assert free_during == {"INSERT": False, "COMMIT": False, "afterwards": True}
    assert counted(database) == 2


def test_a_failed_or_nested_write_leaves_nothing_and_blocks_no_other(database):
    with pytest.raises(RuntimeError, match="already writing"), database.write() as sql:
        sql.execute(COUNT)
        with database.write():
            pass
    with database.write() as sql:
        sql.execute(COUNT)
    assert counted(database) == 1


def test_nothing_is_written_once_the_folder_is_given_up(database):
    database.close()
    with pytest.raises(sqlite3.ProgrammingError), database.write():
        pass


def test_no_module_of_ours_imports_what_windows_lacks():
    script = """
import builtins, pkgutil, signal, ringwatch, ringwatch_algorithms
POSIX_ONLY = {"fcntl", "grp", "posix", "pty", "pwd", "resource", "syslog", "termios", "tty"}
def guarded(name, globals=None, *rest, real=builtins.__import__, **options):
    assert name not in POSIX_ONLY or "ringwatch" not in globals["__name__"], globals["__name__"]
    return real(name, globals, *rest, **options)
builtins.__import__ = guarded
del signal.SIGHUP
for package in ringwatch, ringwatch_algorithms:
    for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
        if not module.name.endswith("__main__"):
            __import__(module.name)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
