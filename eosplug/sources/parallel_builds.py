"""Building the tables of specs in child processes, which fill the cache while the caller goes on.

Usage: python -m eosplug.sources.parallel_builds SPEC...
"""

import contextlib
import gc
import importlib
import logging
import multiprocessing
import os
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from eosplug.core import catalog
from eosplug.core.errors import EosError
from eosplug.jit.numba_compat import get_thread_count
from eosplug.progress import log_progress
from eosplug.sources.cache import find_missing_labels
from eosplug.sources.loading import build_spec_label, load

_MAX_PROCESS_COUNT = 4  # each takes up to 1 GB
_CHILD_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",  # a process with thread pools cannot fork safely
    "OPENBLAS_NUM_THREADS": "1",
    # glibc then reuses the memory of large temporary arrays, whose page faults take a tenth of a build.
    "MALLOC_MMAP_THRESHOLD_": str(2**30),
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
}


@contextlib.contextmanager
def build_missing_tables(sources: Iterable[object]) -> Iterator[None]:
    """Cache the missing tables of the specs among `sources` during the block, if a second core is free.

    It raises no error for a source: a later `load` builds what is still missing, and reports the cause.
    """
    # In a host that embeds Python, `sys.executable` may be the host itself.
    can_fork = sys.platform == "linux" and Path(sys.executable or "").name.startswith("python")
    # Once torch is loaded, a table takes little longer than a child's own import of it.
    is_faster = get_thread_count() > 1 and "torch" not in sys.modules
    if not (can_fork and is_faster and (specs := _find_missing_specs(sources))):
        yield
        return
    names = dict.fromkeys(parsed[0] for spec in specs if (parsed := catalog.parse_spec(spec)))
    log_progress(f"Building the table of {' and '.join(names)}, to be cached.")
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, *specs],
        env=os.environ | _CHILD_ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        stdin=subprocess.DEVNULL,
        stderr=None if logging.getLogger("eosplug").isEnabledFor(logging.WARNING) else subprocess.DEVNULL,
        process_group=0,
    ) as child:
        try:
            yield
            child.wait()
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            raise


def _find_missing_specs(sources: Iterable[object]) -> list[str]:
    specs_by_label = {}
    for source in dict.fromkeys(source for source in sources if isinstance(source, str)):
        with contextlib.suppress(EosError):
            if not catalog.is_model_file(source) and catalog.is_model_source(source):
                specs_by_label[build_spec_label(source)] = source
    return [specs_by_label[label] for label in find_missing_labels(specs_by_label)] if specs_by_label else []


def _load_specs(specs: Iterable[str]) -> None:
    for spec in specs:
        with contextlib.suppress(EosError):
            load(spec)


def _load_specs_in_forks(specs: list[str]) -> None:
    logging.getLogger("eosplug.progress").disabled = True
    gc.disable()  # the imports make no garbage
    importlib.import_module("eosplug.tabulation.from_model")  # once, for all forks
    gc.freeze()
    gc.enable()
    process_count = min(len(specs), get_thread_count(), _MAX_PROCESS_COUNT)
    context = multiprocessing.get_context("fork")
    processes = [
        context.Process(target=_load_specs, args=(specs[index::process_count],))
        for index in range(process_count)
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join()


if __name__ == "__main__":
    _load_specs_in_forks(sys.argv[1:])
    os._exit(0)  # unloading torch would delay the caller by half a second
