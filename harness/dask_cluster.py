"""A real Dask scheduler and worker processes on loopback, and work for them to do."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).parents[1]


class DaskCluster:
    def __init__(self, folder, workers):
        self.folder, self.workers, self.port = folder, [], 0
        self.start_scheduler()
        for _ in range(workers):
            self.add_worker()

    def start_scheduler(self):
        self.scheduler = self._start("scheduler", self.port)
        self.address = self.scheduler.stdout.readline().strip()
        self.port = int(self.address.rpartition(":")[2])

    def add_worker(self):
        self.workers.append(self._start("worker", self.address))
        assert self.workers[-1].stdout.readline(), "the worker did not start"

    def stop(self):
        for process in *self.workers, self.scheduler:
            process.kill()
            process.communicate()
        self.workers = []

    def _start(self, role, where):
        return subprocess.Popen(
            [sys.executable, "-m", "harness.dask_cluster", role, str(where)],
            cwd=ROOT,
            env=os.environ
            | {
                "DASK_TEMPORARY_DIRECTORY": str(self.folder),
                "DASK_LOGGING__DISTRIBUTED": "warning",
            },
            stdout=subprocess.PIPE,
            text=True,
        )


def bytes_received():
    """On this process's open TCP connections, as Linux counts them."""
    total = 0
    sockets = [int(file.name) for file in Path("/proc/self/fd").iterdir() if file.is_socket()]
    for number in sockets:
        with suppress(OSError), socket.fromfd(number, socket.AF_INET, socket.SOCK_STREAM) as own:
            info = own.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 136)
            total += int.from_bytes(info[128:], sys.byteorder)  # tcpi_bytes_received
    return total


def add(task, numbers):
    return task + numbers


def fail(task):
    raise ValueError(f"task {task} failed")


def kill_once(task, folder, numbers):
    """The worker that takes task 5 first is killed, with the results and data that it holds."""
    time.sleep(0.02)
    if task == 5 and not (folder / "killed").exists():
        (folder / "killed").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return task * numbers.sum()


def signal_once(task, pid, number):
    if task == 0:
        os.kill(pid, number)
    time.sleep(0.2)


async def _serve(role, where):
    import distributed
    from distributed.comm.inproc import global_manager

    global_manager._ip = "127.0.0.1"  # or Dask looks up its route to an outside address
    local = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    if role == "scheduler":
        server = distributed.Scheduler(port=int(where), **local)
    else:
        server = distributed.Worker(where, nthreads=1, memory_limit=0, **local)
    async with server:
        print(server.address, flush=True)
        await server.finished()


if __name__ == "__main__":
    asyncio.run(_serve(*sys.argv[1:]))
