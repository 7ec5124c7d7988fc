"""The state of the fragments in a spalled cell, for output. This runs on a CPU only."""

import math
from typing import Any

from eosplug.core.closure import evaluate_callback
from eosplug.core.state import Array
from hydro.scheme.layout import Record, Records

from .arithmetic import fast_max, fast_min
from .backend import jit_inline, jit_kernel
from .eos_update import SOFT
from .lookups import LookupBatch
from .point_lookup import look_up_point

# The bracket of the fragments' density, over the reference density.
_MIN_DENSITY_RATIO = 1e-3
_MAX_DENSITY_RATIO = 1.5
_BISECTION_COUNT = 36


@jit_inline
def _is_spalled(material: Record, rho: float, p: float, is_soft: bool) -> bool:
    """Return whether a state with the closure's pressure `p` is condensed material with cracks."""
    if not material.vapour_density <= rho < material.reference_density:
        return False
    is_cavitated = rho < material.cavitation_density
    if p < 0.0:
        return is_cavitated or is_soft or p < -material.spall_strength
    return is_cavitated and is_soft


@jit_inline
def _solve_density(batch: LookupBatch, material: Record, rho: float, energy: float, p: float) -> float:
    """Return the stable density above `rho` at which the closure's pressure is `p`."""
    low = fast_max(rho, _MIN_DENSITY_RATIO * material.reference_density)
    high = _MAX_DENSITY_RATIO * material.reference_density
    for _ in range(_BISECTION_COUNT):
        middle = math.sqrt(low * high)
        closure_pressure, _c, status = look_up_point(batch, material, middle, energy)
        if closure_pressure < p or status & SOFT:
            low = middle
        else:
            high = middle
    return high


@jit_kernel
def remove_cracks(
    materials: Records, material_ids: Any, rho: Array, energy: Array, pressure: Array, batch: LookupBatch
) -> None:
    """Replace each mean density `rho` that has spalled by the density of the material between the cracks.

    At that density the closure has the tension that the solver left in the cell, which `pressure` gives.
    """
    buffers = batch.states
    start = 0
    while start < len(rho):
        material = materials[material_ids[start]]
        stop = start + 1
        while stop < min(len(rho), start + len(batch.status)) and material_ids[stop] == material_ids[start]:
            stop += 1
        evaluate_callback(
            material.function,
            material.context,
            stop - start,
            rho[start:],
            energy[start:],
            buffers[2],
            buffers[3],
            buffers[4],
            batch.status,
        )
        for i in range(start, stop):  # `_solve_density` overwrites only the first result
            if _is_spalled(material, rho[i], buffers[2, i - start], (batch.status[i - start] & SOFT) != 0):
                p = fast_max(-material.spall_strength, fast_min(pressure[i], 0.0))
                rho[i] = _solve_density(batch, material, rho[i], energy[i], p)
        start = stop
