"""The EOS update after the remap: pressure, spall, strength and sound speed from the closures' results."""

import math

from eosplug.core.state import Array, Status
from hydro.scheme import offsets
from hydro.scheme.layout import (
    FAILED_CELL,
    FAILED_ENERGY,
    FAILED_MATERIAL,
    FAILED_RHO,
    MAX_TENSION_FIELD,
    PRESSURE_FIELD,
    SPALLED,
    STATUS_BITS,
    Cells,
    Integers,
    Record,
    Records,
    Scratch,
    SweepPlan,
)

from .arithmetic import TINY, clip_value, fast_max, fast_min
from .backend import block_range, jit_device_function, jit_inline
from .pressure_relaxation import compute_isentrope_modulus
from .spall import (
    compute_bulk_modulus,
    compute_damage_speed,
    compute_undamaged_fraction,
    grow_damage,
    limit_cavitated_state,
)
from .strength import (
    apply_johnson_cook,
    apply_radial_return,
    evaluate_steinberg_guinan,
    get_strain,
    set_strain,
)

INVALID = int(Status.INVALID)
SOFT = int(Status.SOFT)
MAX_RELAXATION_ITERATIONS = 12  # per mixed cell and sweep; the next sweep continues from the last iterate


@jit_inline
def count_status_flags(status: int, counts: Integers) -> None:
    """Add the `Status` bits of one lookup to `counts`."""
    for bit in range(STATUS_BITS):
        counts[bit] += status >> bit & 1


@jit_inline
def record_failure(failure: Array, cell: int, material_id: int, rho: float, energy: float) -> None:
    """Record the failure with the lowest `cell` and `material_id`, whatever the order of the lookups."""
    if cell < failure[FAILED_CELL] or (
        cell == failure[FAILED_CELL] and material_id < failure[FAILED_MATERIAL]
    ):
        failure[FAILED_CELL] = cell
        failure[FAILED_MATERIAL] = material_id
        failure[FAILED_RHO] = rho
        failure[FAILED_ENERGY] = energy


@jit_inline
def _get_old_max_tension(old: Cells, cell: int, stride: int) -> float:
    """Return the lowest limit on tension of `cell` and, if all are of one material, its two neighbours."""
    material_id = old.material_ids[cell]
    tensions = old.fields[MAX_TENSION_FIELD]
    if material_id >= 0 and old.material_ids[cell - stride] == material_id == old.material_ids[cell + stride]:
        return fast_min(tensions[cell], fast_min(tensions[cell - stride], tensions[cell + stride]))
    return tensions[cell]


@jit_inline
def apply_spall(
    scratch: Scratch,
    i: int,
    material: Record,
    status: int,
    old: Cells,
    cell: int,
    plan: SweepPlan,
    dt_over_dx: float,
) -> bool:
    """Limit the tension of the pure cell `i` if it is past its spall strength or its spinodal.

    `status` is that of the cell's EOS lookup, and `cell` is its index in `old`, the state before the sweep.
    Returns whether the tension was reduced.
    """
    rho = scratch[offsets.RHO + i]
    closure_pressure = scratch[offsets.PRESSURE + i]
    is_soft = (status & SOFT) != 0
    is_unstable = is_soft and closure_pressure < 0.0
    if closure_pressure < -material.spall_strength or rho < material.cavitation_density or is_unstable:
        p, c = limit_cavitated_state(
            material,
            rho,
            scratch[offsets.ENERGY + i],
            closure_pressure,
            scratch[offsets.SOUND_SPEED + i],
            is_soft,
        )
        undamaged_fraction = 0.0 if is_unstable else compute_undamaged_fraction(material, rho, p)
        strain = scratch[offsets.LAGRANGIAN_VOLUME + i] / scratch[offsets.VOLUME + i] - 1.0
        progress = dt_over_dx * compute_damage_speed(
            plan.spall_rate, scratch[offsets.EFFECTIVE_SOUND_SPEED + i], scratch[offsets.SHEAR_MODULUS + i]
        )
        max_tension = fast_min(
            undamaged_fraction * material.spall_strength,
            grow_damage(material, p, _get_old_max_tension(old, cell, plan.stride), strain, progress),
        )
        scratch[offsets.MAX_TENSION + i] = max_tension
        scratch[offsets.UNDAMAGED_FRACTION + i] = max_tension / (material.spall_strength + TINY)
        modulus = compute_bulk_modulus(material, rho, c)
        old_pressure = old.fields[PRESSURE_FIELD, cell]
        if plan.has_porosity:
            old_pressure *= scratch[offsets.DISTENSION + i]
        # Void growth is plastic: the cell unloads elastically, and its voids do not pull it shut.
        trial_pressure = old_pressure - modulus * strain
        scratch[offsets.PRESSURE + i] = fast_max(clip_value(trial_pressure, -max_tension, 0.0), p)
        scratch[offsets.SOUND_SPEED + i] = math.sqrt(modulus / rho)
    return scratch[offsets.PRESSURE + i] > closure_pressure


@jit_inline
def store_eos_result(state: Record, material: Record, p: float, t: float, c: float, status: int) -> None:
    """Store the EOS result (`p`, `t`, `c`, `status`) in the `state` of one material of a mixed cell."""
    alpha = 1.0 + state.pore_ratio  # the result is the matrix's
    p, c = limit_cavitated_state(material, alpha * state.rho, state.energy, p, c, (status & SOFT) != 0)
    state.pressure = p / alpha
    state.temperature = t
    state.modulus = compute_isentrope_modulus(material, alpha * state.rho, p, c) / alpha


@jit_device_function
def update_mixed_cell_eos(
    scratch: Scratch,
    i: int,
    states: Records,
    materials: Records,
    counts: Integers,
    void_id: int,
    has_strength: bool,
) -> None:
    """Set the pressure, sound speed and strength of the relaxed mixed cell `i`.

    The moduli are volume averages, and the maximum tension is that of the weakest material.
    """
    p = bulk_modulus = mean_shear_modulus = weighted_yield_strain = 0.0
    max_tension = math.inf
    material_fraction = 0.0
    has_void = False
    for slot in range(len(states)):
        state = states[slot]
        k = state.material_id
        material = materials[k]
        if k == void_id:
            max_tension = 0.0
            has_void = True
        elif state.volume > 0.0:
            p = state.pressure
            material_fraction += state.volume
            alpha = 1.0 + state.pore_ratio
            undamaged_fraction = compute_undamaged_fraction(material, alpha * state.rho, alpha * p)
            counts[k, SPALLED] += alpha * p < -material.spall_strength
            max_tension = fast_min(max_tension, undamaged_fraction * material.spall_strength / alpha)
            bulk_modulus += state.volume * state.modulus
            if material.shear_modulus > 0.0:
                plastic_strain = scratch[offsets.PLASTIC_STRAIN + i]
                shear_modulus, yield_strain = evaluate_steinberg_guinan(
                    material,
                    alpha * state.rho,
                    fast_max(-undamaged_fraction * material.spall_strength, alpha * p),
                    state.temperature,
                    plastic_strain,
                )
                shear_modulus, yield_strain = apply_johnson_cook(
                    material, shear_modulus / alpha, yield_strain, state.temperature, plastic_strain
                )
                mean_shear_modulus += state.volume * undamaged_fraction * shear_modulus
                weighted_yield_strain += state.volume * undamaged_fraction * shear_modulus * yield_strain
    if scratch[offsets.RHO + i] < materials[0].min_density:
        material_fraction = 0.0  # a trace of gas in void coasts, or the remap's heating would accelerate it
    scratch[offsets.PRESSURE + i] = (material_fraction if has_void else 1.0) * fast_max(-max_tension, p)
    scratch[offsets.MAX_TENSION + i] = max_tension
    scratch[offsets.SOUND_SPEED + i] = math.sqrt(bulk_modulus / scratch[offsets.RHO + i])
    if has_strength:
        scratch[offsets.SHEAR_MODULUS + i] = mean_shear_modulus
        scratch[offsets.YIELD_STRAIN + i] = weighted_yield_strain / (mean_shear_modulus + TINY)


@jit_device_function
def add_shear_stiffness(scratch: Scratch, n: int) -> None:
    """Add the deviatoric term to the sound speed. Molten cells lose their strain."""
    for i in block_range(n):
        shear_modulus = scratch[offsets.SHEAR_MODULUS + i]
        yield_strain = scratch[offsets.YIELD_STRAIN + i]
        strain, _ = apply_radial_return(get_strain(scratch, i), yield_strain)
        set_strain(scratch, i, strain)
        scratch[offsets.STRAIN_BB + i] = -strain[0] - strain[1]
        scratch[offsets.PLASTIC_STRAIN + i] = (
            fast_max(0.0, scratch[offsets.PLASTIC_STRAIN + i]) if yield_strain > 0.0 else 0.0
        )
        scratch[offsets.SOUND_SPEED + i] = math.sqrt(
            scratch[offsets.SOUND_SPEED + i] ** 2 + 4 / 3 * shear_modulus / scratch[offsets.RHO + i]
        )
