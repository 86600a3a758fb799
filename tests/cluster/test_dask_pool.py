import pickle
import signal
import socket
import subprocess
import sys
from contextlib import closing

import distributed
import numpy as np
import pytest

from harness import dask_cluster
from harness.dask_cluster import DaskCluster
from ringwatch.dask_pool import DaskPool
from ringwatch.errors import UserError
from ringwatch_algorithms.alc.bootstrap import bootstrap
from ringwatch_algorithms.alc.partners import strongest_partners
from ringwatch_algorithms.alc.scores import unit_rows
from ringwatch_algorithms.markets import one_factor_market
from ringwatch_algorithms.pool import ThreadPool


@pytest.fixture
def pool(cluster):
    with closing(DaskPool(cluster.address)) as pool:
        yield pool


@pytest.fixture
def empty_cluster(tmp_path):
    cluster = DaskCluster(tmp_path, workers=0)
    yield cluster
    cluster.stop()


@pytest.mark.parametrize("series", [600, 2500])
def test_results_equal_the_local_pools(pool, series):
    rows = unit_rows(one_factor_market(series, 20, random_state=0)[0])
    for search in (
        lambda pool: strongest_partners(rows, pool),
        lambda pool: bootstrap(rows, pool, n_resamples=100),
    ):
        np.testing.assert_equal(tuple(search(pool)), tuple(search(ThreadPool(2))))


class CountedArray(np.ndarray):
    pickled = 0

    def __reduce_ex__(self, protocol):
        CountedArray.pickled += 1
        return pickle.loads, (pickle.dumps(np.asarray(self)),)


def test_shared_arguments_are_sent_once(pool, recwarn):
    numbers = np.ones(1_500_000)  # large enough for Dask to warn about
    results = pool.map(dask_cluster.add, range(4), numbers.view(CountedArray))
    assert [result[-1] for result in results] == [1, 2, 3, 4]
    assert CountedArray.pickled == 1
    assert not [warning for warning in recwarn if "large graph" in str(warning.message)]


def test_rows_that_the_next_map_shares_are_not_sent_again(pool, monkeypatch):
    sizes, submit = [], distributed.Client.submit

    def counting(client, function, item, **options):
        sizes.append(len(item))
        return submit(client, function, item, **options)

    monkeypatch.setattr(distributed.Client, "submit", counting)
    numbers = np.ones(100_000)
    for _ in range(3):
        assert pool.map(dask_cluster.add, [1, 2], numbers)[1][0] == 3
    assert sum(sizes) < 1.1 * numbers.nbytes
    numbers[0] = 5
    assert pool.map(dask_cluster.add, [1, 2], numbers)[1][0] == 7


def test_a_tasks_error_reaches_the_caller(pool):
    with pytest.raises(ValueError, match=r"task \d failed"):
        pool.map(dask_cluster.fail, [1, 2])
    assert pool.map(dask_cluster.add, [1, 2], 10) == [11, 12]
    assert pool.map(dask_cluster.add, [], 10) == []


def test_workers_with_another_version_are_refused(pool, monkeypatch):
    monkeypatch.setattr("ringwatch.dask_pool.__version__", "0.0.1")
    with pytest.raises(UserError, match=r"not 0\.0\.1"):
        pool.map(dask_cluster.add, [1, 2], 10)


def test_a_killed_worker_loses_nothing(cluster, pool, tmp_path):
    results = pool.map(dask_cluster.kill_once, range(12), tmp_path, np.ones(1000))
    assert results == [1000 * task for task in range(12)]
    assert [worker.poll() for worker in cluster.workers].count(-signal.SIGKILL) == 1
    cluster.add_worker()


def test_each_outage_is_an_error_and_the_pool_recovers(empty_cluster):
    cluster = empty_cluster
    with closing(DaskPool(cluster.address, patience=2)) as pool:
        with pytest.raises(UserError, match="no workers"):
            pool.map(dask_cluster.add, [1, 2], 10)
        cluster.add_worker()
        assert pool.map(dask_cluster.add, [1, 2], 10) == [11, 12]

        for stop in signal.SIGSTOP, signal.SIGKILL:
            with pytest.raises(UserError, match="lost the Dask scheduler"):
                pool.map(dask_cluster.signal_once, [0, 1], cluster.scheduler.pid, stop)
            with pytest.raises(UserError, match="cannot reach"):
                pool.map(dask_cluster.add, [1, 2], 10)
            cluster.stop()
            cluster.start_scheduler()
            cluster.add_worker()
            assert pool.map(dask_cluster.add, [1, 2], 10) == [11, 12]


@pytest.mark.parametrize("scheme", ["tcp", "http"])
def test_an_address_with_no_scheduler_is_named(scheme):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"{scheme}://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(UserError, match=f"cannot reach a Dask scheduler at '{address}'"):
            DaskPool(address, patience=0.3)


def test_a_missing_extra_is_named():
    code = "import sys; sys.modules['distributed'] = None; import ringwatch.dask_pool"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "UserError: compute.dask_scheduler is set, but Dask is not installed" in done.stderr
