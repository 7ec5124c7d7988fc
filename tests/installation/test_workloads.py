"""The workloads of a build cover the kernels that users call, with the same signatures."""

import subprocess
import sys
from pathlib import Path

SCRIPT = """
import gc, sys, tempfile, tomllib
from importlib.metadata import packages_distributions
from pathlib import Path
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.registry import CPUDispatcher
import eosplug
from eosplug.installation import workloads

def list_signatures():
    return {
        f"{kernel.__module__}.{kernel.__name__}": len(kernel.signatures)
        for kernel in gc.get_objects()
        if type(kernel) is CPUDispatcher and isinstance(kernel._cache, FunctionCache)
    }

for name in sys.argv[1:]:
    with tempfile.TemporaryDirectory() as directory:
        getattr(workloads, f"compile_{name}")(Path(directory))
import exporters.native.kernels
project = tomllib.loads(Path("pyproject.toml").read_text())
dependencies = {requirement.partition(">")[0] for requirement in project["project"]["dependencies"]}
absent_from_build = dependencies - {"numpy", *project["build-system"]["requires"]}
distributions = packages_distributions()
imported = {name.lower() for module in sys.modules for name in distributions.get(module, ())}
assert not absent_from_build & imported, absent_from_build & imported
precompiled = list_signatures()
assert len(precompiled) > 25 and all(precompiled.values()), precompiled

import hydro
with tempfile.TemporaryDirectory() as directory:
    hydro.run(hydro.read_case("examples/cases/flyer_plate.toml").with_cells(40), directory)
eosplug.tabulate(eosplug.load_model("ideal-gas(gamma=1.3)")).state(rho=1e-3, temperature=300.0)
lead = eosplug.load("lead")
lead.hugoniot(np.array([0.5, 3.0])).phase_fractions
assert list_signatures() == precompiled, set(list_signatures().items()) - set(precompiled.items())
"""


def test_first_use_compiles_no_kernel_beyond_workloads():
    workloads = "solver", "lookups", "tabulation", "mixtures"
    subprocess.run([sys.executable, "-c", SCRIPT, *workloads], cwd=Path(__file__).parents[2], check=True)
