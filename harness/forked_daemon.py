"""`ringwatch run` in a process that is forked ready-made, so that a start costs no imports."""

import multiprocessing
import os
import sys

from harness.daemon import PATIENCE, wait_for

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["harness.preload"])


class ForkedDaemon:
    """Starts at once. Leaving the block kills it with SIGKILL."""

    def __init__(self, state, env, until_idle=False):
        self._log = state.with_suffix(".log")
        self._process = _CONTEXT.Process(target=_run, args=(state, self._log, env, until_idle))
        self._process.start()

    def __enter__(self):
        return self

    def __exit__(self, _, error, __):
        self._process.kill()
        self._process.join()
        if error:
            print(self._log.read_text()[-6000:], file=sys.stderr)

    def wait_for(self, condition):
        def check():
            assert self._process.is_alive(), f"it exited with {self._process.exitcode}"
            return condition()

        return wait_for(check)

    def wait(self):
        """Its exit status."""
        self._process.join(10 * PATIENCE)
        return self._process.exitcode


def _run(state, log, env, until_idle):
    from ringwatch.cli.run import run

    os.environ.update(env)
    os.chdir(state.parent)
    with log.open("w") as file:
        os.dup2(file.fileno(), 2)
    run(state=state, listen="127.0.0.1:0", until_idle=until_idle)
