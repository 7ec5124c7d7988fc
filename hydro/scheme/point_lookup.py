"""The EOS lookup of one state on a CPU, for iterations that cannot be batched."""

from typing import Any

from eosplug.core.closure import evaluate_callback
from hydro.scheme.layout import Record

from .backend import jit_inline


@jit_inline
def look_up_point(closure_data: Any, material: Record, rho: float, energy: float) -> tuple[float, float, int]:
    """Return P, c and the status at (`rho`, `energy`). Overwrites the first state of the batch."""
    batch = closure_data.states
    status = closure_data.status
    batch[0, 0] = rho
    batch[1, 0] = energy
    evaluate_callback(
        material.function, material.context, 1, batch[0], batch[1], batch[2], batch[3], batch[4], status
    )
    return batch[2, 0], batch[4, 0], status[0]
