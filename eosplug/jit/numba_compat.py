"""The only module that uses Numba's private API. It checks each assumption, so that a change raises."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numba
from numba.core import cgutils
from numba.core.caching import IndexDataCacheFile
from numba.core.ccallback import CFunc
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.np.ufunc import parallel

from eosplug.progress import log_progress

__all__ = [
    "LinkOnlyCompiler",
    "cgutils",
    "create_c_function",
    "get_llvm_ir",
    "get_thread_count",
    "set_source_stamp",
]

PRECOMPILED_DIRECTORY = Path(__file__).parents[1] / "precompiled"  # written by `eosplug.installation`
_CGUTILS_MEMBERS = ("get_or_insert_function", "true_bit", "unpack_tuple")
_LIBRARY_MEMBERS = ("_optimize_final_module", "_finalize_final_module", "_get_module_for_linking")
_CFUNC_PARAMETERS = ["pyfunc", "sig", "locals", "options"]


def _check_assumption(is_satisfied: bool, assumption: str) -> None:
    if not is_satisfied:
        raise RuntimeError(
            f"Numba {numba.__version__} is not supported: eosplug requires that {assumption}. "
            "Install an earlier Numba, or upgrade eosplug."
        )


for _member in _CGUTILS_MEMBERS:
    _check_assumption(hasattr(cgutils, _member), f"numba.core.cgutils defines {_member}")
for _member in _LIBRARY_MEMBERS:
    _check_assumption(hasattr(JITCodeLibrary, _member), f"JITCodeLibrary defines {_member}")


class _LinkOnlyLibrary(JITCodeLibrary):
    """LLVM IR that callers link into their own modules. It never enters the execution engine."""

    # Numba stores the address of a function's environment in the engine, for calls from Python.
    codegen: Any = SimpleNamespace(set_env=lambda *_: None)

    def _optimize_final_module(self) -> None:
        """Leave the module passes to the entry point's library."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class LinkOnlyCompiler(Compiler):
    """The `pipeline_class` of a function that only jitted code calls.

    Numba's own pipeline optimises every function with all its callees and generates machine code for them,
    so a callee is compiled again at each level of the call graph. This one leaves both to the entry point.
    """

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _LinkOnlyLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class _CacheFile(IndexDataCacheFile):
    """A function's disk cache, with the kernels of `PRECOMPILED_DIRECTORY` as a read-only fallback."""

    def __init__(self, directory: str, file_name: str, stamp: str) -> None:
        super().__init__(directory, file_name, stamp)
        self._precompiled = IndexDataCacheFile(str(PRECOMPILED_DIRECTORY), file_name, stamp)

    def load(self, key: Any) -> Any:
        data = super().load(key) or self._precompiled.load(key)
        if data is None:
            announce_compilation()
        return data


@functools.cache
def announce_compilation() -> None:
    """Log, once in a process, that a kernel is in no cache."""
    log_progress("Compiling kernels for this processor, to be cached.")


def set_source_stamp(compiled: Any, stamp: str) -> None:
    """Make the disk cache of the dispatcher or C function `compiled` valid only for `stamp`.

    If Numba renamed the attribute, a plain assignment would succeed and stale kernels would load.
    """
    cache: Any = getattr(compiled, "_cache", None)
    _check_assumption(
        hasattr(getattr(cache, "_cache_file", None), "_source_stamp"),
        "a cached function has _cache._cache_file._source_stamp",
    )
    cache._cache_file = _CacheFile(cache.cache_path, cache._impl.filename_base, stamp)


def create_c_function(function: Callable[..., Any], signature: Any, options: dict[str, Any]) -> Any:
    """Create an uncompiled C function. `numba.cfunc` would load its cache before the stamp can be set."""
    parameters = list(inspect.signature(CFunc).parameters)[: len(_CFUNC_PARAMETERS)]
    _check_assumption(parameters == _CFUNC_PARAMETERS, f"CFunc takes the parameters {_CFUNC_PARAMETERS}")
    return CFunc(function, (signature.args, signature.return_type), {}, dict(options))


def get_llvm_ir(compiled: Any) -> str:
    """Return the LLVM IR of the C function `compiled`. A cache hit disables `inspect_llvm`."""
    _check_assumption(hasattr(compiled, "_library"), "a compiled C function has _library")
    return str(compiled._library._get_module_for_linking())


def get_thread_count() -> int:
    """Return `numba.get_num_threads()` without starting Numba's threading layer, which no kernel uses.

    Its OpenMP layer would replace the thread count of torch, and with it the value of OMP_NUM_THREADS.
    """
    is_started = getattr(parallel, "_is_initialized", None)
    _check_assumption(is_started is not None, "numba.np.ufunc.parallel defines _is_initialized")
    return numba.get_num_threads() if is_started else numba.config.NUMBA_NUM_THREADS
