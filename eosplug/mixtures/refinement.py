"""The states at the two ends of a search's bracket, their interpolation, and Newton steps from there."""

from typing import Any

from eosplug.jit.decorators import jit_inline, jit_internal
from eosplug.jit.intrinsics import mark_noinline, offset_pointer
from eosplug.mixtures.confinement import MAX_MATERIALS, Workspace, is_held_at_bound, make_rigid, set_bounds
from eosplug.mixtures.inversion import replace_state
from eosplug.mixtures.newton import (
    FIXED_ENERGY,
    MAX_LINEAR_STRAIN,
    ROUND_OFF,
    Cell,
    Equilibrium,
    Linearization,
    check_equilibrium,
    linearize_cell,
    take_newton_step,
)
from eosplug.mixtures.response import (
    differentiate_response,
    evaluate_response,
    is_flat,
    make_record_pointer,
)
from eosplug.table.formula import INVALID

MAX_REFINEMENTS = 6  # Newton steps from an interpolated state
_ROUND_OFF = 8 * ROUND_OFF
SCRATCH_SIZE = 10 * MAX_MATERIALS


@jit_inline
def get_rows(workspace: Workspace, pair: int) -> tuple[Any, Any]:
    volumes = offset_pointer(workspace.scratch, 2 * pair * MAX_MATERIALS)
    return volumes, offset_pointer(volumes, MAX_MATERIALS)


@jit_internal
def _set_states(cell: Cell, workspace: Workspace, pressure: float) -> Equilibrium:
    """Move the materials to the next iterate, and test it."""
    mark_noinline()
    volumes, energies = get_rows(workspace, 0)
    for k in range(cell.material_count):
        record = make_record_pointer(workspace.records[k])
        volume = volumes[k]
        response = evaluate_response(record, 1.0 / volume, energies[k])
        if is_flat(response) and cell.mode == FIXED_ENERGY:
            differenced = differentiate_response(record, 1.0 / volume, energies[k])
            if differenced.dp_dt == 0.0:  # a triple point, where a table reports a finite cv
                response = differenced
        cell.components[k] = replace_state(cell.components[k], volume, energies[k], response)
        if is_held_at_bound(cell, workspace, k, pressure):
            make_rigid(cell, k, pressure)
    return check_bounded(cell)


@jit_inline
def replace_convergence(equilibrium: Equilibrium, is_converged: bool) -> Equilibrium:
    pressure, temperature, energy, status, _ = equilibrium
    return Equilibrium(pressure, temperature, energy, status, is_converged)


@jit_internal
def check_bounded(cell: Cell) -> Equilibrium:
    mark_noinline()
    equilibrium = check_equilibrium(cell, _ROUND_OFF)
    return replace_convergence(equilibrium, equilibrium.is_converged != 0)


@jit_internal
def linearize_scalar_cell(cell: Cell) -> Linearization:
    mark_noinline()
    return linearize_cell(cell)


@jit_internal
def interpolate_ends(
    cell: Cell, workspace: Workspace, pair: int, weight: float, pressure: float, step_count: int
) -> Equilibrium:
    """Interpolate the bracket's ends in `pair` and `pair + 1`, and take Newton steps from there."""
    mark_noinline()
    volumes, energies = get_rows(workspace, 0)
    low_volumes, low_energies = get_rows(workspace, pair)
    high_volumes, high_energies = get_rows(workspace, pair + 1)
    for k in range(cell.material_count):
        volumes[k] = low_volumes[k] + weight * (high_volumes[k] - low_volumes[k])
        energies[k] = low_energies[k] + weight * (high_energies[k] - low_energies[k])
    equilibrium = _set_states(cell, workspace, pressure)
    for step_index in range(step_count):
        if equilibrium.is_converged or equilibrium.status & INVALID:
            break
        strain = take_newton_step(cell, linearize_scalar_cell(cell), volumes, energies)[0]
        if strain > MAX_LINEAR_STRAIN and step_index > 0 and step_count <= MAX_REFINEMENTS:
            break
        if cell.mode == FIXED_ENERGY:
            set_bounds(cell, workspace, equilibrium.temperature)
        for k in range(cell.material_count):
            volumes[k] = min(max(volumes[k], workspace.min_volume[k]), workspace.max_volume[k])
        equilibrium = _set_states(cell, workspace, pressure)
    return equilibrium


@jit_inline
def store_end(cell: Cell, workspace: Workspace, pair: int) -> None:
    volumes, energies = get_rows(workspace, pair)
    for k in range(cell.material_count):
        volumes[k] = cell.components[k].volume
        energies[k] = cell.components[k].energy
