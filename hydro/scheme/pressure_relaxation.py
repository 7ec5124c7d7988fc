"""Pressure relaxation: the closure model that divides a mixed cell's volume and energy among its materials.

`states` is a state list, in which `void_id` marks void. The materials reach one pressure and keep
separate temperatures. Near its last EOS lookup, each follows a stiffened-gas isentrope:

    P - P_floor = (modulus / n) (V0 / V)^n

This is exact for an ideal gas, and is Murnaghan's equation for a metal. The volume is positive at any
pressure, so a void can close in one step.
"""

import math
from typing import Any

import numpy as np

from hydro.scheme.layout import CLOSED_GAP_VOLUME, Record, Records

from .arithmetic import TINY, clip_value, fast_max, fast_min
from .backend import jit_device_function, jit_inline
from .spall import compute_bulk_modulus

# NumPy booleans, because Numba compiles a specialisation for each literal `bool`.
REVERSIBLE = np.True_
IRREVERSIBLE = np.False_
_MIN_OPEN_GAP_VOLUME = 1e-20
_MAX_CONDENSED_EXPANSION = 1.25  # V / V0 on release to zero pressure; a material that expands more is a gas
_MIN_GAS_DENSITY = 1e-20  # a gas expands no further into void, because lookups clamp rho at 1e-30 g/cm³
_MIN_EXPONENT = 1.05  # bounds of the isentrope exponent n
_MAX_EXPONENT = 4.0
_MAX_LINEAR_STRAIN = 2e-3  # a smaller strain needs no second lookup: the error is its square
_MAX_GAS_GAMMA = 2.0  # the largest ratio of modulus to pressure in a gas
_MAX_TENSILE_STRAIN = 0.1  # beyond this a material has fractured, and its tension does no more work
_TRACE_VOLUME_FRACTION = 1e-5  # below this, a material converges at `_TRACE_STRAIN_TOLERANCE`
_TRACE_STRAIN_TOLERANCE = 0.2  # |ΔP| / modulus
# Compression work on a trace gas is capped, and the excess heats the other materials. Otherwise each
# collapse and reopening of a void would heat the gas, until its sound speed set the time step.
_TRACE_GAS_MASS_FRACTION = 1e-3  # of the cell's mass
_MAX_TRACE_GAS_SOUND_SQUARED_RATIO = 0.25  # its c² over the cell's
_MAX_COMPRESSION = 1.5  # rho / reference_density on a local isentrope, until P reaches the bulk modulus
_MIN_MODULUS_FRACTION = 0.25  # of the modulus on the Murnaghan isentrope through the reference state
# Newton's method for the common pressure.
_MAX_NEWTON_ITERATIONS = 100
_NEWTON_STEP_TOLERANCE = 1e-7
_VOLUME_TOLERANCE = 1e-15
_MAX_LOG_STEP = 4.0
_MIN_GUESS_FRACTION = 0.01  # of P - P_floor of the material with the highest floor


@jit_inline
def compute_isentrope_modulus(material: Record, rho: float, p: float, c: float) -> float:
    """Return the bulk modulus of the local isentrope: rho c², raised where that would overshoot.

    In a two-phase region the local modulus does not show where the region ends. The isentrope of a
    condensed material is therefore kept below `_MAX_COMPRESSION` until `p` reaches the reference bulk
    modulus.
    """
    density_ratio = fast_min(1.0, rho / material.reference_density)
    min_modulus = fast_max(
        fast_max(TINY, _MIN_EXPONENT * abs(p)),
        _MIN_MODULUS_FRACTION * material.bulk_modulus * (density_ratio * density_ratio) ** 2,
    )
    modulus = fast_max(min_modulus, compute_bulk_modulus(material, rho, c))
    if modulus < _MAX_EXPONENT * p < material.bulk_modulus:
        n = math.log(material.bulk_modulus / p) / math.log(_MAX_COMPRESSION / density_ratio)
        modulus = fast_max(modulus, fast_min(n, _MAX_EXPONENT) * p)
    return modulus


@jit_inline
def _compute_exponent(state: Record) -> float:
    """Return the exponent n of the local isentrope."""
    return clip_value(state.modulus / fast_max(state.pressure, TINY), _MIN_EXPONENT, _MAX_EXPONENT)


@jit_inline
def _compute_pressure_floor(state: Record) -> float:
    """Return P_floor, the limit of the pressure on the local isentrope as V tends to infinity."""
    return state.pressure - state.modulus / _compute_exponent(state)


@jit_inline
def _compute_volume_ratio(state: Record, pressure_above_floor: float) -> float:
    """Return V / V0 on the local isentrope where P - P_floor = `pressure_above_floor`."""
    n = _compute_exponent(state)
    return math.exp(-math.log(n * pressure_above_floor / state.modulus) / n)


@jit_inline
def _apply_volume_change(state: Record, volume_ratio: float, pressure: float, work_pressure: float) -> None:
    """Scale a material's volume by `volume_ratio`, with P dV work at `work_pressure`."""
    state.energy -= work_pressure * (volume_ratio - 1.0) / state.rho
    state.volume *= volume_ratio
    state.rho /= volume_ratio
    state.pressure = pressure


@jit_inline
def _sum_internal_energy(states: Records) -> float:
    """Return the internal energy per unit cell volume."""
    total = 0.0
    for k in range(len(states)):
        total += states[k].volume * states[k].rho * states[k].energy
    return total


@jit_inline
def _get_energy_weight(state: Record, energy_change: float) -> float:
    """Return a material's weight per unit mass: uniform for an energy gain, and |e| for a loss."""
    return 1.0 if energy_change > 0.0 else abs(state.energy) + TINY


@jit_device_function
def distribute_energy(states: Records, energy: float, void_id: int) -> None:
    """Adjust the specific energies so that the internal energy per unit cell volume is `energy`."""
    energy_change = energy - _sum_internal_energy(states)
    total_weight = 0.0
    for k in range(len(states)):
        total_weight += states[k].volume * states[k].rho * _get_energy_weight(states[k], energy_change)
    for k in range(len(states)):
        if states[k].volume > 0.0 and states[k].material_id != void_id:
            states[k].energy += energy_change * (_get_energy_weight(states[k], energy_change) / total_weight)


@jit_device_function
def _solve_pressure_offset(states: Records, volume: float, max_floor: float, pressure_offset: float) -> float:
    """Return P - `max_floor` at which the materials' volumes sum to `volume`.

    Uses a bracketed Newton iteration in log(`pressure_offset`), starting from `pressure_offset`.
    """
    low = 0.0
    high = math.inf
    for _ in range(_MAX_NEWTON_ITERATIONS):
        residual = -volume
        derivative = 0.0
        for k in range(len(states)):
            state = states[k]
            if state.volume > 0.0:
                pressure_above_floor = pressure_offset + (max_floor - _compute_pressure_floor(state))
                material_volume = state.volume * _compute_volume_ratio(state, pressure_above_floor)
                residual += material_volume
                derivative += (
                    material_volume * pressure_offset / (_compute_exponent(state) * pressure_above_floor)
                )
        step = residual / derivative
        # Apply the last step, so that the result is continuous across the tolerance.
        if abs(step) <= _NEWTON_STEP_TOLERANCE:
            return pressure_offset * (1.0 + step)
        if math.isnan(step) or abs(residual) < _VOLUME_TOLERANCE:
            break
        low, high = (pressure_offset, high) if residual > 0.0 else (low, pressure_offset)
        pressure_offset *= math.exp(clip_value(step, -_MAX_LOG_STEP, _MAX_LOG_STEP))
        if not low < pressure_offset < high:
            pressure_offset = math.sqrt(low * high)
    return pressure_offset


@jit_inline
def _compute_work_pressure(state: Record, volume_ratio: float, pressure: float, is_reversible: bool) -> float:
    """Return the mean pressure for the P dV work of a change to `volume_ratio` and `pressure`."""
    n = _compute_exponent(state)
    pressure_floor = _compute_pressure_floor(state)
    mean_pressure = 0.5 * (state.pressure + pressure)
    if abs(volume_ratio - 1.0) > _MAX_LINEAR_STRAIN:
        mean_pressure = pressure_floor + ((pressure - pressure_floor) * volume_ratio - state.modulus / n) / (
            (n - 1.0) * (1.0 - volume_ratio)
        )
    if mean_pressure < 0.0 and volume_ratio > 1.0 + _MAX_TENSILE_STRAIN:
        return mean_pressure * _MAX_TENSILE_STRAIN / (volume_ratio - 1.0)
    if is_reversible or state.modulus < _MAX_GAS_GAMMA * state.pressure:
        return mean_pressure
    # An iterate can overshoot on a flat isentrope, and the return path must not cool the material.
    return pressure if volume_ratio > 1.0 else fast_max(mean_pressure, fast_min(pressure, 0.0))


@jit_device_function
def _equilibrate_nonlinear(
    states: Records,
    volume: float,
    pressure_guess: float,
    trace_mass: float,
    max_sound_squared: float,
    is_reversible: bool,
) -> None:
    """Equilibrate the pressure along the nonlinear isentropes, starting from `pressure_guess`.

    A gas with less mass than `trace_mass` is heated only until its c² reaches `max_sound_squared`.
    """
    max_floor = -math.inf
    pressure_scale = 0.0
    for k in range(len(states)):
        if states[k].volume > 0.0 and _compute_pressure_floor(states[k]) > max_floor:
            max_floor = _compute_pressure_floor(states[k])
            pressure_scale = states[k].pressure - _compute_pressure_floor(states[k])
    pressure_offset = _solve_pressure_offset(
        states, volume, max_floor, fast_max(pressure_guess - max_floor, _MIN_GUESS_FRACTION * pressure_scale)
    )
    pressure = max_floor + pressure_offset
    total_volume = 0.0
    for k in range(len(states)):
        state = states[k]
        if state.volume > 0.0:
            n = _compute_exponent(state)
            pressure_above_floor = pressure_offset + (max_floor - _compute_pressure_floor(state))
            volume_ratio = _compute_volume_ratio(state, pressure_above_floor)
            work_pressure = _compute_work_pressure(state, volume_ratio, pressure, is_reversible)
            if (
                volume_ratio < 1.0
                and state.volume * state.rho < trace_mass
                and state.modulus < _MAX_GAS_GAMMA * state.pressure
            ):
                max_work = fast_max(0.0, max_sound_squared * state.rho - state.modulus) / (n * (n - 1.0))
                work_pressure = fast_min(work_pressure, max_work / (1.0 - volume_ratio))
            _apply_volume_change(state, volume_ratio, pressure, work_pressure)
            state.modulus = fast_max(fast_max(TINY, abs(pressure)), n * pressure_above_floor)
            total_volume += state.volume
    for k in range(len(states)):
        if states[k].volume > 0.0:
            states[k].volume *= volume / total_volume
            states[k].rho *= total_volume / volume


@jit_device_function
def _equilibrate_materials(states: Records, volume: float, is_reversible: Any) -> bool:
    """Equilibrate the pressure without void, by the linearised solution if all strains are small."""
    residual = -volume
    compliance = 0.0
    weighted_pressure = 0.0
    mass = 0.0
    mean_modulus = 0.0
    for k in range(len(states)):
        state = states[k]
        if state.volume > 0.0:
            residual += state.volume
            compliance += state.volume / state.modulus
            weighted_pressure += state.volume / state.modulus * state.pressure
            mass += state.volume * state.rho
            mean_modulus += state.volume * state.modulus
    pressure = (weighted_pressure + residual) / compliance
    is_linear = True
    is_converged = True
    for k in range(len(states)):
        state = states[k]
        if state.volume > 0.0 and abs(state.pressure - pressure) > _MAX_LINEAR_STRAIN * state.modulus:
            is_linear = False
            is_converged &= (
                state.volume < _TRACE_VOLUME_FRACTION
                and abs(state.pressure - pressure) < _TRACE_STRAIN_TOLERANCE * state.modulus
            )
    if is_linear:
        for k in range(len(states)):
            state = states[k]
            if state.volume > 0.0:
                volume_ratio = 1.0 + (state.pressure - pressure) / state.modulus
                _apply_volume_change(state, volume_ratio, pressure, 0.5 * (state.pressure + pressure))
    else:
        _equilibrate_nonlinear(
            states,
            volume,
            pressure,
            _TRACE_GAS_MASS_FRACTION * mass,
            _MAX_TRACE_GAS_SOUND_SQUARED_RATIO * mean_modulus / mass,
            is_reversible,
        )
    return is_converged


@jit_inline
def is_gap_open(void: Record) -> bool:
    """Return whether `void` has more volume than the remap can make of a closed gap's."""
    return void.volume > _MIN_OPEN_GAP_VOLUME


@jit_inline
def _compute_released_volume(states: Records) -> float:
    """Return the materials' total volume at zero pressure, which is infinite if one is a gas."""
    volume = 0.0
    for k in range(len(states)):
        if states[k].volume > 0.0:
            pressure_floor = _compute_pressure_floor(states[k])
            if pressure_floor >= 0.0:
                return math.inf
            volume += states[k].volume * _compute_volume_ratio(states[k], -pressure_floor)
    return volume


@jit_device_function
def equilibrate_pressure(
    states: Records, volume: float, energy: float, void_id: int, is_reversible: Any
) -> bool:
    """Bring the materials to one pressure, with total volume fraction `volume` and energy density `energy`.

    If the cell has void, that takes whatever volume condensed materials leave at zero pressure. A gas expands
    only as the cell does, because a free expansion would heat it and put its front ahead of the flow.
    Returns whether the change was small enough that no further EOS lookup is needed.
    """
    void_slot = -1
    void_volume = old_volume = mass = 0.0
    for k in range(len(states)):
        if states[k].volume > 0.0 and states[k].material_id == void_id:
            void_slot = k
            void_volume = states[k].volume
            states[k].volume = 0.0
        old_volume += states[k].volume
        mass += states[k].volume * states[k].rho
    material_volume = volume
    if void_slot >= 0:
        released_volume = _compute_released_volume(states)
        material_volume = fast_min(volume, released_volume)
        if released_volume > _MAX_CONDENSED_EXPANSION * old_volume:
            expansion = fast_min(volume - void_volume, mass / _MIN_GAS_DENSITY) - old_volume
            material_volume = fast_min(material_volume, old_volume + fast_max(0.0, expansion))
    is_converged = _equilibrate_materials(states, material_volume, is_reversible)
    distribute_energy(states, energy, void_id)
    if void_slot >= 0:
        states[void_slot].volume = fast_max(CLOSED_GAP_VOLUME, volume - material_volume)
    return is_converged


@jit_inline
def relax_cell(states: Records, void_id: int) -> bool:
    """Take one relaxation step at fixed volume and energy, after an EOS lookup. Returns convergence."""
    return equilibrate_pressure(states, 1.0, _sum_internal_energy(states), void_id, IRREVERSIBLE)
