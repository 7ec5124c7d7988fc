"""The dependence of Johnson-Cook strength on the plastic strain rate.

One sweep sees only a part of that rate. The sweeps therefore yield at the flow stress of the last step, and
sum their plastic strain in PLASTIC_INCREMENT. The sweep that completes the step undoes that return, and does
it again by the backward Euler method, at the rate of the whole step. Stresses here are divided by 3G.
"""

import math

from hydro.scheme import offsets
from hydro.scheme.layout import Record, Records, Scratch, Workspace

from .arithmetic import TINY, fast_max, fast_min
from .backend import block_range, jit_device_function, jit_inline
from .state_lists import get_states
from .strength import apply_johnson_cook, compute_equivalent_strain, get_strain, scale_strain, set_strain
from .tiles import get_padded_length, is_interior

_MAX_NEWTON_ITERATIONS = 30
_NEWTON_STEP_TOLERANCE = 1e-8  # in the logarithm of the rate; the error is its square


@jit_device_function
def start_plastic_increment(scratch: Scratch, n: int) -> None:
    """Call before the Lagrangian step."""
    for i in block_range(n):
        scratch[offsets.PLASTIC_INCREMENT + i] -= scratch[offsets.PLASTIC_STRAIN + i]


@jit_device_function
def finish_plastic_increment(scratch: Scratch, n: int) -> None:
    """Call after the Lagrangian step, whose plastic strain PLASTIC_INCREMENT then includes."""
    for i in block_range(n):
        scratch[offsets.PREVIOUS_YIELD_STRAIN + i] = yield_strain = scratch[offsets.YIELD_STRAIN + i]
        increment = scratch[offsets.PLASTIC_INCREMENT + i] + scratch[offsets.PLASTIC_STRAIN + i]
        scratch[offsets.PLASTIC_INCREMENT + i] = increment if yield_strain > 0.0 else 0.0


@jit_inline
def _solve_plastic_increment(overstress: float, sensitivity: float, reference_increment: float) -> float:
    """Return the x >= 0 for which x + `sensitivity` max(0, ln(x / `reference_increment`)) = `overstress`."""
    if not (overstress > reference_increment > 0.0 and sensitivity > 0.0):
        return fast_max(0.0, overstress)
    # The residual is convex in ln x, so Newton's method converges monotonically from this upper bound.
    log_rate = fast_min(math.log(overstress / reference_increment), overstress / sensitivity)
    for _ in range(_MAX_NEWTON_ITERATIONS):
        increment = reference_increment * math.exp(log_rate)
        step = (increment + sensitivity * log_rate - overstress) / (increment + sensitivity)
        log_rate -= step
        if step < _NEWTON_STEP_TOLERANCE:
            break
    return reference_increment * math.exp(log_rate)


@jit_inline
def _average_rate_parameters(states: Records, materials: Records) -> tuple[float, float]:
    """Return a mixed cell's rate coefficient, weighted by volume and G, and its highest reference rate."""
    total_weight = weighted_coefficient = reference_rate = 0.0
    for slot in range(len(states)):
        material = materials[states[slot].material_id]
        weight = states[slot].volume * material.shear_modulus
        total_weight += weight
        weighted_coefficient += weight * material.rate_coefficient
        reference_rate = fast_max(reference_rate, material.reference_strain_rate)
    return weighted_coefficient / (total_weight + TINY), reference_rate


@jit_inline
def _return_to_flow_stress(
    scratch: Scratch, i: int, rate_coefficient: float, reference_increment: float
) -> None:
    """Repeat the step's radial return in cell `i`, whose YIELD_STRAIN is that at the reference rate."""
    static_yield = scratch[offsets.YIELD_STRAIN + i]
    strain = get_strain(scratch, i)
    equivalent_strain = compute_equivalent_strain(strain)
    predicted_increment = fast_max(0.0, scratch[offsets.PLASTIC_INCREMENT + i])
    trial_strain = equivalent_strain + predicted_increment
    increment = _solve_plastic_increment(
        trial_strain - static_yield, rate_coefficient * static_yield, reference_increment
    )
    set_strain(scratch, i, scale_strain(strain, (trial_strain - increment) / (equivalent_strain + TINY)))
    scratch[offsets.YIELD_STRAIN + i] = fast_max(static_yield, trial_strain - increment)
    scratch[offsets.PLASTIC_STRAIN + i] += increment - predicted_increment
    scratch[offsets.PLASTIC_INCREMENT + i] = 0.0


@jit_device_function
def update_flow_stress(
    scratch: Scratch, tile: Record, materials: Records, workspace: Workspace, completed_dt: float
) -> None:
    """Set the yield strain of the cells with Johnson-Cook strength, after the EOS update."""
    padded_length = get_padded_length(tile)
    for i in block_range(tile.pencil_count * padded_length):
        if not is_interior(i, padded_length):
            continue
        if scratch[offsets.NEW_MATERIAL_ID + i] < 0.0:
            states = get_states(workspace.remapped_states[i], 0)
            coefficient, reference_rate = _average_rate_parameters(states, materials)
        else:
            material = materials[int(scratch[offsets.NEW_MATERIAL_ID + i])]
            coefficient = material.rate_coefficient
            reference_rate = material.reference_strain_rate
            scratch[offsets.SHEAR_MODULUS + i], scratch[offsets.YIELD_STRAIN + i] = apply_johnson_cook(
                material,
                scratch[offsets.SHEAR_MODULUS + i],
                scratch[offsets.YIELD_STRAIN + i],
                scratch[offsets.TEMPERATURE + i],
                scratch[offsets.PLASTIC_STRAIN + i],
            )
        if not (reference_rate > 0.0 and scratch[offsets.YIELD_STRAIN + i] > 0.0):
            scratch[offsets.PLASTIC_INCREMENT + i] = 0.0
        elif completed_dt >= 0.0:
            _return_to_flow_stress(scratch, i, coefficient, reference_rate * completed_dt)
        elif scratch[offsets.PREVIOUS_YIELD_STRAIN + i] > 0.0:
            # A return between the sweeps would make a plane flow differ from that in 1D.
            scratch[offsets.YIELD_STRAIN + i] = fast_max(
                scratch[offsets.PREVIOUS_YIELD_STRAIN + i], compute_equivalent_strain(get_strain(scratch, i))
            )
