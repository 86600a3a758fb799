"""Says why the first command after an install is slow."""

from contextlib import AbstractContextManager

from numba.core.event import Event, Listener, install_listener

from ringwatch.cli.terminal import note


class _FirstCompilation(Listener):
    _told = False

    def on_start(self, event: Event) -> None:
        # Numba compiles helpers of its own even when every kernel comes from the cache.
        if not self._told and event.data["dispatcher"].py_func.__module__.startswith("ringwatch"):
            self._told = True
            note("Compiling the detectors for this machine. Later runs reuse the result.")

    def on_end(self, event: Event) -> None:
        pass


def noting_compilation() -> AbstractContextManager[object]:
    return install_listener("numba:compile", _FirstCompilation())
