"""The memory check that precedes allocation."""

import math
from pathlib import Path

import psutil

from eosplug.core.errors import EosError
from hydro.case.mesh import Mesh

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_BYTES_PER_TRACER_SAMPLE = 300  # two copies of the packed columns, and the states derived from them
_MAX_EXPECTED_STEPS = 100_000  # a larger `tracer_samples` only asks for every step


def get_available_bytes() -> float:
    limit = CONTAINER_LIMIT.read_text().strip() if CONTAINER_LIMIT.exists() else "max"
    return min(psutil.virtual_memory().available, math.inf if limit == "max" else int(limit))


def check_tracer_memory(tracer_count: int, sample_count: int) -> None:
    """Raise `EosError` if the histories of `tracer_count` tracers may exceed the available memory."""
    sample_count = min(sample_count, _MAX_EXPECTED_STEPS)
    required = tracer_count * sample_count * _BYTES_PER_TRACER_SAMPLE
    if tracer_count and required > (available := get_available_bytes()):
        raise EosError(
            f"{tracer_count:,} tracers with {sample_count:,} samples need about {required / 1e9:,.1f} GB "
            f"of memory, but {available / 1e9:.1f} GB is available. Lower `tracer_samples` in [output] to "
            f"under {int(sample_count * available / required):,}."
        )


def check_memory(mesh: Mesh, bytes_per_cell: float) -> int:
    """Return how many copies of `mesh` fit in the available memory. Raises `EosError` if none does."""
    available = get_available_bytes()
    required = math.prod(mesh.cells) * bytes_per_cell
    if required > available:
        max_cells = [
            max(1, int(n * (available / required) ** (1 / mesh.dimension_count))) for n in mesh.cells
        ]
        raise EosError(
            f"A mesh of {list(mesh.cells)} cells needs about {required / 1e9:,.1f} GB of memory, but "
            f"{available / 1e9:.1f} GB is available. Lower `cells` to under {max_cells}."
        )
    return int(available // required)
