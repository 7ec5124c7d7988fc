"""The caller's arrays of mixed cells: reading one cell, and writing its result."""

import math
from typing import Any, NamedTuple

import numpy as np

from eosplug.jit.decorators import jit_inline, jit_internal
from eosplug.jit.intrinsics import allocate_on_stack, mark_noinline
from eosplug.mixtures.confinement import MAX_MATERIALS
from eosplug.mixtures.inversion import make_component
from eosplug.mixtures.newton import (
    FIXED_TEMPERATURE,
    PRESSURE_ONLY,
    Cell,
    Component,
    compute_sound_speed,
    linearize_cell,
)
from eosplug.mixtures.response import REFERENCE_ENERGY, REFERENCE_RHO, Response, make_record_pointer
from eosplug.mixtures.search import search_equilibrium
from eosplug.table.formula import INVALID

MIN_MASS_FRACTION = 1e-30  # below this, a material is absent
FRACTION_TOLERANCE = 1e-6  # of their sum from 1
NEGATIVE_FRACTION_TOLERANCE = 1e-12  # advection leaves such round-off
_MAX_MAGNITUDE = 1e40  # of rho, 1 / rho, e, T and 1 / T in any units. Beyond it, searches would run long.
_EMPTY_COMPONENT = Component(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, Response(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0))


class Problem(NamedTuple):
    """The arguments of a solver's call, of which all but the first three are pointers."""

    mode: int
    material_count: int
    stride: int  # between the rows of two materials
    records: Any  # the address of each material's
    mass_fractions: Any
    rho: Any
    target: Any
    material_rho: Any
    material_energy: Any
    pressure: Any
    thermal: Any  # the output T, or for FIXED_TEMPERATURE the energy
    sound_speed: Any
    status: Any


@jit_inline
def get_record(problem: Problem, material: int) -> Any:
    return make_record_pointer(problem.records[material])


@jit_inline
def is_present(problem: Problem, material: int, i: int) -> bool:
    return problem.mass_fractions[material * problem.stride + i] >= MIN_MASS_FRACTION


@jit_inline
def list_materials(problem: Problem, i: int, materials: Any) -> int:
    """Write the materials of the valid cell `i` to `materials`, and return their count."""
    count = 0
    for material in range(problem.material_count):
        if is_present(problem, material, i):
            materials[count] = material
            count += 1
    return count


@jit_inline
def _is_within_limits(rho: float, thermal: float) -> bool:
    return 1.0 / _MAX_MAGNITUDE <= rho <= _MAX_MAGNITUDE and abs(thermal) <= _MAX_MAGNITUDE


@jit_inline
def prepare_cell(problem: Problem, i: int, has_guess: bool) -> int:
    """Replace unusable guesses by the reference states. Returns the material count, or 0 if invalid."""
    count = 0
    total = 0.0
    is_valid = True
    for material in range(problem.material_count):
        index = material * problem.stride + i
        total += problem.mass_fractions[index]
        count += is_present(problem, material, i)
        is_valid &= problem.mass_fractions[index] >= -NEGATIVE_FRACTION_TOLERANCE
        if has_guess and _is_within_limits(problem.material_rho[index], problem.material_energy[index]):
            continue
        if problem.mode == PRESSURE_ONLY:
            is_valid &= not is_present(problem, material, i)
        else:
            problem.material_rho[index] = get_record(problem, material)[REFERENCE_RHO]
            problem.material_energy[index] = get_record(problem, material)[REFERENCE_ENERGY]
    if problem.mode != PRESSURE_ONLY:
        is_valid &= _is_within_limits(problem.rho[i], problem.target[i])
        is_valid &= problem.mode != FIXED_TEMPERATURE or problem.target[i] >= 1.0 / _MAX_MAGNITUDE
    return count if is_valid and abs(total - 1.0) <= FRACTION_TOLERANCE and count <= MAX_MATERIALS else 0


@jit_inline
def read_constraints(problem: Problem, i: int, materials: Any, count: int) -> tuple[float, float]:
    """Return the `volume` and `target` of cell `i`."""
    if problem.mode != PRESSURE_ONLY:
        return 1.0 / problem.rho[i], problem.target[i]
    volume = energy = 0.0
    for k in range(count):
        index = materials[k] * problem.stride + i
        volume += problem.mass_fractions[index] / problem.material_rho[index]
        energy += problem.mass_fractions[index] * problem.material_energy[index]
    return volume, energy


@jit_inline
def read_initial_state(problem: Problem, material: int, i: int, has_guess: bool) -> tuple[float, float]:
    """Return the material's first density and energy: the caller's if `has_guess`, or else its reference."""
    if has_guess or problem.mode == PRESSURE_ONLY:
        index = material * problem.stride + i
        return problem.material_rho[index], problem.material_energy[index]
    return get_record(problem, material)[REFERENCE_RHO], get_record(problem, material)[REFERENCE_ENERGY]


@jit_inline
def write_invalid(problem: Problem, i: int, status: int) -> None:
    problem.pressure[i] = problem.thermal[i] = problem.sound_speed[i] = math.nan
    problem.status[i] = status | INVALID
    for material in range(problem.material_count):
        index = material * problem.stride + i
        problem.material_rho[index] = problem.material_energy[index] = math.nan


@jit_internal
def search_cell(problem: Problem, i: int) -> None:
    """Solve cell `i` by nested brackets. It starts at the reference states, whatever the guess."""
    mark_noinline()
    materials = allocate_on_stack(np.int64(0), MAX_MATERIALS)
    records = allocate_on_stack(np.int64(0), MAX_MATERIALS)
    components = allocate_on_stack(_EMPTY_COMPONENT, MAX_MATERIALS)
    count = list_materials(problem, i, materials)
    for k in range(count):
        records[k] = problem.records[materials[k]]
        rho, energy = read_initial_state(problem, materials[k], i, False)
        fraction = problem.mass_fractions[materials[k] * problem.stride + i]
        components[k] = make_component(make_record_pointer(records[k]), fraction, 1.0 / rho, energy)
    volume, target = read_constraints(problem, i, materials, count)
    cell = Cell(problem.mode, volume, target, count, components)
    equilibrium = search_equilibrium(cell, records)
    if equilibrium.status & INVALID:
        write_invalid(problem, i, equilibrium.status)
        return
    problem.pressure[i] = equilibrium.pressure
    problem.thermal[i] = equilibrium.energy if problem.mode == FIXED_TEMPERATURE else equilibrium.temperature
    problem.sound_speed[i] = compute_sound_speed(cell, linearize_cell(cell))
    problem.status[i] = equilibrium.status
    for k in range(count):
        problem.material_rho[materials[k] * problem.stride + i] = 1.0 / components[k].volume
        problem.material_energy[materials[k] * problem.stride + i] = components[k].energy
