"""The kernel cache, which relies on Numba's internals."""

import sys
from importlib import import_module, invalidate_caches

import pytest

HEAD = "from ringwatch_algorithms.compiled import kernel\n"
CALLEE = HEAD + "@kernel()\ndef step(x):\n    return x + {}\n"
CALLER = HEAD + "from callee import step\n@kernel()\ndef twice(x):\n    return step(step(x))\n"


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Import the two modules afresh. Gives the kernel's result, and whether it was cached."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    (tmp_path / "callee.py").write_text(CALLEE.format(1))
    (tmp_path / "caller.py").write_text(CALLER)

    def run(argument=0):
        monkeypatch.setattr("ringwatch_algorithms.compiled._sources", {})
        invalidate_caches()
        twice = import_module("caller").twice
        result = twice(argument), bool(twice.stats.cache_hits)
        del sys.modules["caller"], sys.modules["callee"]
        return result

    assert run() == (2, False)
    return run


def test_an_edit_to_a_callee_in_another_file_drops_the_cache(start, tmp_path):
    assert start() == (2, True)
    (tmp_path / "callee.py").write_text(CALLEE.format(10))
    assert start() == (20, False)


def test_so_does_an_edit_to_a_constant_from_another_file(start, tmp_path):
    caller = HEAD + "from callee import STEP\n@kernel()\ndef twice(x):\n    return x + 2 * STEP\n"
    (tmp_path / "caller.py").write_text(caller)
    for step in 1, 10:
        (tmp_path / "callee.py").write_text(f"STEP = {step}\n")
        assert start() == (2 * step, False)


def flip_machine_code(content):
    at = content.index(b"\x7fELF") + 80 if b"\x7fELF" in content else len(content) // 2
    return content[:at] + bytes([content[at] ^ 0xFF]) + content[at + 1 :]


@pytest.mark.parametrize("files", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("damage", [lambda _: b"", lambda c: c[: len(c) // 2], flip_machine_code])
def test_a_damaged_cache_is_rebuilt(start, tmp_path, files, damage):
    for path in tmp_path.rglob(files):
        path.write_bytes(damage(path.read_bytes()))
    assert start() == (2, False)
    assert start() == (2, True)


def test_a_file_of_another_signature_is_not_run(start, tmp_path):
    start(0.5)
    whole, fractional = sorted(tmp_path.rglob("*twice*.nbc"))
    fractional.write_bytes(whole.read_bytes())
    assert start(0.5) == (2.5, False)
