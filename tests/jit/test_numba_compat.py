"""The private Numba APIs behave as `numba_compat` assumes."""

import os
import subprocess
import sys

import numba
import pytest
from numba import types
from numba.core.codegen import JITCodeLibrary

from eosplug.jit import numba_compat
from eosplug.jit.decorators import jit_internal

SIGNATURE = types.int64(types.int64)


def add_one(x):
    return x + 1


def count_dispatcher_cache_hits(stamp):
    compiled = numba.njit(cache=True)(add_one)
    numba_compat.set_source_stamp(compiled, stamp)
    assert compiled(1) == 2
    return sum(compiled.stats.cache_hits.values())


def count_c_function_cache_hits(stamp):
    compiled = numba_compat.create_c_function(add_one, SIGNATURE, {})
    compiled.enable_caching()
    numba_compat.set_source_stamp(compiled, stamp)
    compiled.compile()
    assert compiled.ctypes(1) == 2
    return compiled.cache_hits


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


@pytest.mark.parametrize("count_cache_hits", [count_dispatcher_cache_hits, count_c_function_cache_hits])
def test_new_source_stamp_invalidates_cache(count_cache_hits):
    assert [count_cache_hits(stamp) for stamp in ("first", "first", "second")] == [0, 1, 0]


@pytest.mark.parametrize("count_cache_hits", [count_dispatcher_cache_hits, count_c_function_cache_hits])
def test_precompiled_kernel_loads_only_with_its_stamp(count_cache_hits, tmp_path, monkeypatch, caplog):
    count_cache_hits("built")
    monkeypatch.setattr(numba_compat, "PRECOMPILED_DIRECTORY", next(tmp_path.rglob("*.nbi")).parent)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "empty"))
    numba_compat.announce_compilation.cache_clear()
    caplog.clear()
    assert count_cache_hits("built") == 1
    assert not caplog.messages
    assert count_cache_hits("edited") == 0
    assert caplog.messages == ["Compiling kernels for this processor, to be cached."]


def test_set_source_stamp_rejects_missing_attribute():
    compiled = numba.njit(cache=True)(add_one)
    del compiled._cache._cache_file._source_stamp
    with pytest.raises(RuntimeError, match=r"not supported.*_source_stamp"):
        numba_compat.set_source_stamp(compiled, "first")


def test_create_c_function_rejects_changed_constructor(monkeypatch):
    monkeypatch.setattr(numba_compat, "CFunc", lambda pyfunc, sig, options, locals: None)
    with pytest.raises(RuntimeError, match=r"not supported.*CFunc"):
        numba_compat.create_c_function(add_one, SIGNATURE, {})


def test_internal_function_skips_module_passes_and_code_generation(monkeypatch):
    def record_calls(method_name):
        method = getattr(JITCodeLibrary, method_name)
        library_names = []

        def call_method(library):
            library_names.append(library.name)
            method(library)

        monkeypatch.setattr(JITCodeLibrary, method_name, call_method)
        return library_names

    def add_two(x):
        return callee(callee(x))

    callee = jit_internal(add_one)
    calls = [record_calls(name) for name in ("_optimize_final_module", "_finalize_specific")]
    assert numba.njit(add_two)(1) == 3
    for library_names in calls:
        assert add_two.__qualname__ in library_names
        assert add_one.__qualname__ not in library_names


def test_threaded_call_keeps_torch_thread_count_and_follows_numba_setting():
    script = """
import numba, torch
from eosplug.jit.decorators import run_in_threads

def count_chunks():
    chunks = []
    run_in_threads(lambda *chunk: chunks.append(chunk), 100, 1)
    return len(chunks)

print(torch.get_num_threads(), count_chunks(), torch.get_num_threads())
numba.set_num_threads(2)
print(count_chunks())
"""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "3"}
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=environment)
    assert run.stdout.split() == ["1", "3", "1", "2"], run.stderr
