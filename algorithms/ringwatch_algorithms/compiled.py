"""The one way in which kernels are compiled.

Numba has no public way to change its cache, so this reaches inside it. The supported versions are
pinned, and tests/algorithms/test_compiled.py fails if the hook stops working.
"""

import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast
from zlib import crc32

from numba import njit
from numba.core.caching import IndexDataCacheFile
from numba.extending import intrinsic, is_jitted

Function = TypeVar("Function", bound=Callable[..., Any])

# Everything in fastmath except "no NaNs" and "no infinities", which would break isnan.
VECTORISE = {"reassoc", "contract", "arcp", "nsz"}

# For each module, the hashes of its own source and of every file whose kernels it can reach.
_sources: dict[str, set[bytes]] = {}


def kernel(**options: Any) -> Callable[[Function], Function]:
    """Compile a serial function that releases the GIL, and cache it wherever there is room.

    Import another file's kernels by name: the cache is then dropped when that file changes, too.
    """
    # Kernels are never passed as C callbacks, and each wrapper costs compile time.
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}

    def compile_lazily(function: Function) -> Function:
        try:
            compiled: Any = njit(cache=True, **options)(function)
        except RuntimeError:  # a read-only install with no writable cache folder
            return cast(Function, njit(**options)(function))
        if hasattr(compiled, "py_func"):  # not so under NUMBA_DISABLE_JIT
            cache = compiled._cache
            stamp = _stamp(function, cache._cache_file._source_stamp)
            cache._cache_file = _CheckedFiles(cache.cache_path, cache._impl.filename_base, stamp)
        return cast(Function, compiled)

    return compile_lazily


def _bit_count(typing_context: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


# For kernels: how many of an integer's bits are set, in the integer's own type.
bit_count: Any = intrinsic(_bit_count)


def _stamp(function: Callable[..., Any], own: bytes) -> list[bytes]:
    """Numba hashes only a kernel's own file, so after an upgrade it would run stale callees."""
    sources = _sources.setdefault(function.__module__, set())
    sources.add(own)
    for name, value in function.__globals__.items():
        if is_jitted(value):
            sources |= _sources.get(value.py_func.__module__, set())
        elif name.isupper() and isinstance(value, int | float):  # compiled in, if imported too
            sources.add(f"{name}={value}".encode())
    return sorted(sources)


class _CheckedFiles(IndexDataCacheFile):
    """Cache files that count as absent when damaged, so that the kernel is compiled again."""

    def save(self, key: Any, data: Any) -> None:
        # Two processes can give one file name to different signatures, so the file says its own.
        packed = self._dump((self._source_stamp, key, data))
        with suppress(OSError):  # a full disk costs only the next start's time
            super().save(key, (crc32(packed), packed))

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # unpickling damaged bytes can raise anything
            checksum, packed = super().load(key)
            if checksum == crc32(packed):  # damaged machine code would crash, or worse, run
                stamp, saved_key, data = pickle.loads(packed)
                if (stamp, saved_key) == (self._source_stamp, key):
                    return data
        return None

    def _load_index(self) -> Any:
        with suppress(Exception):
            return super()._load_index()
        return {}
