"""The solver's kernels for an NVIDIA GPU.

A module that is not in this directory comes from `hydro.scheme`: `hydro.cuda.lagrange` is that package's
file, imported a second time. Its relative imports then resolve to the `backend`, `transfer` and `lookups`
here, which must define the same names as the CPU's.
"""

import eosplug.gpu  # noqa: F401 (raises an installation hint if numba-cuda is missing)
import hydro.scheme

__path__.extend(hydro.scheme.__path__)
