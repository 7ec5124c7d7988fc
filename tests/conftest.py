import gc
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from eosplug.jit.numba_compat import announce_compilation

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # some tests load ONNX Runtime before eosplug does
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
announce_compilation()  # it logs once, which would otherwise be in whichever test compiles first
gc.set_threshold(50_000)  # Numba's compiler allocates millions of small objects

# These files start first, so that no worker ends with a long one. They are ordered so that concurrent
# workers compile different kernels and build different tables, which later files load from the caches.
SLOW_FILES = (
    "fitting/test_table_fits.py",  # compiles the lookup
    "fitting/test_experiments.py",  # starts with no kernel
    "exporters/test_native.py",  # compiles the native library and the mixed-cell solver
    "hydro/cases/test_demo.py",  # compiles the hydro solver
    "fitting/test_examples.py",
    "tabulation/test_real_tables.py",
    "test_docs.py",
    "fitting/test_fit.py",
    "hydro/solver/test_cuda.py",
    "tabulation/test_tabulate.py",
    "tabulation/test_import.py",
    "table/test_regions.py",
)


def pytest_collection_modifyitems(items):
    ranks = {Path(__file__).parent / name: rank for rank, name in enumerate(SLOW_FILES)}
    items.sort(key=lambda item: ranks.get(item.path, len(ranks)))


def pytest_collection_finish():
    gc.freeze()  # so that no collection traverses the imported modules


@pytest.fixture(scope="session")
def shared_data():
    """The directory of public data beside the checkout."""
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("needs the public data sets in ../shared/data")
    return directory


@pytest.fixture(scope="session")
def sample_log_uniform():
    """A function that draws log-uniform densities and temperatures."""

    def draw_states(rho, temperature, count, seed=0):
        random = np.random.default_rng(seed)
        ranges = {"rho": rho, "temperature": temperature}
        return {name: np.exp(random.uniform(*np.log(span), count)) for name, span in ranges.items()}

    return draw_states
