"""A pool whose work runs on a Dask cluster."""

import asyncio
import hashlib
import operator
import pickle
import threading
import time
import warnings
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ringwatch import __version__
from ringwatch.errors import UserError
from ringwatch_algorithms.pool import Result, serial_blas

try:
    import distributed
except ImportError as error:
    raise UserError(
        "compute.dask_scheduler is set, but Dask is not installed: install ringwatch[dask]"
    ) from error

_CHECK_EVERY = 1.0  # seconds between looks at a cluster that has not finished


@dataclass(frozen=True)
class _Job:
    """One map's work. It, and the tasks, shared arguments and results, travel as bytes.

    Dask would otherwise look inside them for its own keys, and its scheduler would need Ringwatch.
    """

    work: Callable[..., Any]
    version: str

    def __call__(self, task: bytes, *shared: Any) -> bytes:
        if self.version != __version__:
            raise UserError(f"a Dask worker has Ringwatch {__version__}, not {self.version}")
        with serial_blas:
            return pickle.dumps(self.work(pickle.loads(task), *shared))


class DaskPool:
    """Runs tasks on the workers of the scheduler at `address`, which need this same Ringwatch.

    A cluster that does not answer, or has no workers, for `patience` seconds is a UserError. The
    next map connects again.
    """

    def __init__(self, address: str, patience: float = 20) -> None:
        self._address, self._patience = address, patience
        self._client: distributed.Client | None = None
        # The last map's job and shared arguments by digest, which the next often needs again.
        self._sent: dict[bytes, distributed.Future[Any]] = {}
        self._one_map = threading.Lock()
        # Dask's blocking client waits for ever on a frozen scheduler; a coroutine can be timed out.
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(None, self._loop.run_forever, "ringwatch-dask", daemon=True)
        self._thread.start()
        try:
            self._wait_for(self._connect())
        except BaseException:
            self.close()
            raise

    def map(self, work: Callable[..., Result], tasks: Sequence[Any], *shared: Any) -> list[Result]:
        if len(tasks) < 2:  # nothing to share out, so spare the round trip
            with serial_blas:
                return [work(task, *shared) for task in tasks]
        items = _Job(work, __version__), *shared
        job = [pickle.dumps(item, pickle.HIGHEST_PROTOCOL) for item in items]
        with self._one_map:
            results = self._wait_for(self._map(job, [pickle.dumps(task) for task in tasks]))
        return [pickle.loads(result) for result in results]

    def close(self) -> None:
        if self._thread.is_alive():
            self._wait_for(self._disconnect())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def _wait_for(self, coroutine: Coroutine[Any, Any, Result]) -> Result:
        future = asyncio.run_coroutine_threadsafe(coroutine, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # after Ctrl-C

    async def _connect(self) -> distributed.Client:
        if self._client is None or self._client.status != "running":
            await self._disconnect()
            try:
                self._client = distributed.Client(
                    self._address, asynchronous=True, timeout=self._patience, set_as_default=False
                )
                async with asyncio.timeout(self._patience):
                    await self._client
            except (OSError, ValueError, RuntimeError) as error:
                raise UserError(
                    f"cannot reach a Dask scheduler at {self._address!r} (compute.dask_scheduler): "
                    f"{str(error) or 'no answer'}"
                ) from error
        return self._client

    async def _disconnect(self) -> None:
        if client := self._client:
            self._client, self._sent = None, {}
            with suppress(OSError):  # a scheduler that does not answer has nothing of ours to keep
                await client.close(timeout=_CHECK_EVERY)

    async def _map(self, job: list[bytes], tasks: list[bytes]) -> list[bytes]:
        client = await self._connect()
        try:
            # Scattered data dies with its worker. As a task, an item stays with the scheduler,
            # which hands it out again. It leaves here once; workers copy it from each other.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                work, *shared = ([sent] * len(tasks) for sent in self._send(client, job))
                futures = client.map(operator.call, work, tasks, *shared, pure=False)
            return await self._gather(client, futures)
        except distributed.KilledWorker as error:
            raise UserError(
                "Dask workers keep dying on one task: check their logs and their memory limit"
            ) from error
        except ModuleNotFoundError as error:
            raise UserError(f"install Ringwatch on every Dask worker: {error}") from error
        except (OSError, CancelledError, distributed.client.ClosedClientError) as error:
            await self._disconnect()
            raise UserError(f"lost the Dask scheduler at {self._address}: {error!r}") from error

    def _send(self, client: distributed.Client, items: list[bytes]) -> list[Any]:
        """A future for each pickled item. One that the cluster already holds is not sent again."""
        digests = [hashlib.sha256(item).digest() for item in items]
        held = {d: f for d, f in self._sent.items() if d in digests and f.status == "finished"}
        for digest, item in zip(digests, items, strict=True):
            if digest not in held:
                held[digest] = client.submit(pickle.loads, item, pure=False)
        self._sent = held
        return [held[digest] for digest in digests]

    async def _gather(self, client: distributed.Client, futures: list[Any]) -> list[bytes]:
        gathering: asyncio.Future[list[bytes]] = asyncio.ensure_future(client.gather(futures))
        last_worker_seen = time.monotonic()
        try:
            while not (await asyncio.wait([gathering], timeout=_CHECK_EVERY))[0]:
                if await asyncio.wait_for(client.nthreads(), self._patience):
                    last_worker_seen = time.monotonic()
                elif time.monotonic() - last_worker_seen > self._patience:
                    raise UserError(
                        f"the Dask scheduler at {self._address} has had no workers for "
                        f"{self._patience:g} s: start one with `dask worker {self._address}`"
                    )
            return gathering.result()
        finally:
            gathering.cancel()
            for future in futures:
                future.release()
