import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info

from ringwatch_algorithms.pool import ThreadPool, pool_for, usable_cores


def blas_threads(_=None):
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def run_python(code, folder, **environment):
    done = subprocess.run(
        [sys.executable, "-B", "-c", code],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=100,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_tasks_run_side_by_side_and_results_keep_their_order():
    def meet(task, barrier):
        barrier.wait(30)
        return task

    assert ThreadPool(3).map(meet, range(9), threading.Barrier(3)) == list(range(9))


def test_nested_and_concurrent_maps_finish_and_restore_blas():
    pool = ThreadPool(2)
    pool.map(abs, [])  # loads every BLAS

    def nested(_):
        return set().union(*pool.map(blas_threads, range(2)))

    with ThreadPoolExecutor(3) as callers:
        before = blas_threads()
        found = list(callers.map(lambda _: pool.map(nested, range(3)), range(3)))
        assert found == [[{1}] * 3] * 3
        assert blas_threads() == before


def test_an_error_on_a_helper_thread_reaches_the_caller():
    def fail_elsewhere(task, barrier, caller):
        barrier.wait(30)
        if threading.current_thread() is not caller:
            raise IndexError(task)

    with pytest.raises(IndexError):
        ThreadPool(2).map(fail_elsewhere, [0, 1], threading.Barrier(2), threading.current_thread())


def test_many_pools_share_their_threads():
    before, pools = threading.active_count(), [ThreadPool(4) for _ in range(50)]
    for pool in pools:
        pool.map(abs, range(8))
    assert threading.active_count() <= before + 3


def test_n_jobs_means_what_it_does_in_scikit_learn():
    cores = usable_cores()
    assert [pool_for(n).threads for n in (None, -1, 3, -999)] == [cores, cores, 3, 1]
    with pytest.raises(ValueError, match="n_jobs"):
        pool_for(0)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_gets_threads_of_its_own(tmp_path):
    code = """
import os, threading
from ringwatch_algorithms.pool import ThreadPool
pool = ThreadPool(2)
meet = lambda: sorted(pool.map(lambda _, barrier: barrier.wait(20), [0, 1], threading.Barrier(2)))
meet()
if os.fork():
    os.wait()
else:
    print(meet())
"""
    assert run_python(code, tmp_path) == "[0, 1]"


KERNEL = (
    "from ringwatch_algorithms.compiled import kernel\n{}\n@kernel()\ndef {}():\n    return {}\n"
)
CALL = "from caller import outer; print(outer(), len(outer.stats.cache_hits))"


def write_kernels(folder, value):
    (folder / "callee.py").write_text(KERNEL.format("", "inner", value))
    (folder / "caller.py").write_text(KERNEL.format("from callee import inner", "outer", "inner()"))


def test_kernels_run_with_nowhere_to_write(tmp_path):
    write_kernels(tmp_path, 1)
    blocked = tmp_path / "__pycache__"
    blocked.touch()  # a file in the folder's place stops root too, which permissions would not
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    assert run_python(CALL, tmp_path, **nowhere) == "1 0"
    assert not list(tmp_path.rglob("*.nbi"))
