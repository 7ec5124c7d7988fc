"""The setuptools command that adds compiled kernels to a wheel or to an editable installation.

setuptools loads this file alone, without the package. The kernels are Numba's own cache files, which are
keyed by the processor, the Python and Numba versions and the source. Where a key differs, they are ignored.
"""

import logging
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from setuptools.command.build_py import build_py

# In the order of starting: "mixtures" and "native" reuse the kernels of those before them.
WORKLOADS = ("solver", "lookups", "tabulation", "mixtures", "native")


def precompile_kernels(root: Path) -> None:
    """Run each workload on the packages in `root`, and keep its caches in `eosplug/precompiled`."""
    output_directory = root / "eosplug" / "precompiled"
    shutil.rmtree(output_directory, ignore_errors=True)
    if os.environ.get("EOSPLUG_PRECOMPILE") == "0":
        return
    with tempfile.TemporaryDirectory() as cache_directory:
        environment = os.environ | {
            "NUMBA_CACHE_DIR": cache_directory,
            "EOSPLUG_CACHE": cache_directory,
            "PYTHONDONTWRITEBYTECODE": "1",
        }

        def run_workload(name: str) -> None:
            command = [sys.executable, "-m", "eosplug.installation.workloads", name]
            if subprocess.run(command, cwd=root, env=environment).returncode:
                logging.warning("Cannot compile the %s kernels. They will compile on first use.", name)

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(run_workload, WORKLOADS))
        output_directory.mkdir()
        for path in Path(cache_directory).glob("native/*"):
            shutil.copytree(path, output_directory / "native" / path.name)
        for path in Path(cache_directory).rglob("*.nb[ic]"):
            shutil.copy(path, output_directory)


class BuildWithKernels(build_py):
    """`build_py`, followed by `precompile_kernels`."""

    def run(self) -> None:
        super().run()
        precompile_kernels(Path.cwd() if self.editable_mode else Path(self.build_lib).resolve())
