"""`hydro.scheme.lookups` for a GPU, where each thread looks up one cell.

`Workspace.closure_data` is the concatenation of all tables, and a material's `context` is its table's
offset.
"""

import math

from eosplug.gpu import lookup
from hydro.scheme import offsets
from hydro.scheme.layout import SPALLED, UNRELAXED, Cells, Record, Records, Scratch, SweepPlan, Workspace

from .backend import block_range, jit_device_function
from .burn import scale_mixed_cell
from .eos_update import (
    INVALID,
    MAX_RELAXATION_ITERATIONS,
    apply_spall,
    count_status_flags,
    record_failure,
    store_eos_result,
)
from .porosity import solve_pore_ratio
from .pressure_relaxation import relax_cell
from .state_lists import get_states
from .strength import evaluate_steinberg_guinan
from .tiles import get_mesh_index, get_padded_length, is_interior
from .void import clear_void_cell


@jit_device_function
def _look_up_state(
    workspace: Workspace, materials: Records, k: int, cell: int, rho: float, e: float
) -> tuple[float, float, float, int]:
    p, t, c, status = lookup(workspace.closure_data[materials[k].context :], rho, e)
    if status:
        count_status_flags(status, workspace.counts[k])
        if status & INVALID:
            record_failure(workspace.failure, cell, k, rho, e)
    return p, t, c, status


@jit_device_function
def update_pure_cell_eos(
    scratch: Scratch,
    tile: Record,
    plan: SweepPlan,
    materials: Records,
    workspace: Workspace,
    interface_count: int,
    old: Cells,
    dt_over_dx: float,
) -> None:
    padded_length = get_padded_length(tile)
    for i in block_range(tile.pencil_count * padded_length):
        if scratch[offsets.NEW_MATERIAL_ID + i] == plan.void_id:
            clear_void_cell(scratch, i)
        elif is_interior(i, padded_length) and scratch[offsets.NEW_MATERIAL_ID + i] >= 0.0:
            k = int(scratch[offsets.NEW_MATERIAL_ID + i])
            rho = scratch[offsets.RHO + i]
            material = materials[k]
            cell = get_mesh_index(i, tile, plan.stride, plan.pencil_stride)
            p, t, scratch[offsets.SOUND_SPEED + i], status = _look_up_state(
                workspace, materials, k, cell, rho, scratch[offsets.ENERGY + i]
            )
            scratch[offsets.PRESSURE + i] = p
            scratch[offsets.TEMPERATURE + i] = t
            scratch[offsets.UNDAMAGED_FRACTION + i] = 1.0
            scratch[offsets.MAX_TENSION + i] = material.spall_strength
            if apply_spall(scratch, i, material, status, old, cell, plan, dt_over_dx):
                workspace.counts[k, SPALLED] += 1
            if len(plan.strain_rows):
                shear_modulus, scratch[offsets.YIELD_STRAIN + i] = evaluate_steinberg_guinan(
                    material, rho, scratch[offsets.PRESSURE + i], t, scratch[offsets.PLASTIC_STRAIN + i]
                )
                scratch[offsets.SHEAR_MODULUS + i] = shear_modulus * scratch[offsets.UNDAMAGED_FRACTION + i]


@jit_device_function
def _relax_interface_cell(workspace: Workspace, m: int, materials: Records, plan: SweepPlan) -> bool:
    """Relax interface cell `m`, and return whether it reached pressure equilibrium."""
    states = get_states(workspace.remapped_states[workspace.interface_cells[m]], 0)
    for _ in range(MAX_RELAXATION_ITERATIONS):
        for slot in range(len(states)):
            state = states[slot]
            k = state.material_id
            if state.volume > 0.0 and k != plan.void_id:
                state.pore_ratio = solve_pore_ratio(
                    workspace.closure_data, materials[k], state.rho, state.energy, state.pore_ratio
                )
                matrix_density = (1.0 + state.pore_ratio) * state.rho
                p, t, c, status = _look_up_state(
                    workspace, materials, k, workspace.mesh_indices[m], matrix_density, state.energy
                )
                store_eos_result(state, materials[k], p, t, c, status)
        if plan.burn_time < math.inf:
            scale_mixed_cell(states, workspace.mesh_indices[m], plan)
        if relax_cell(states, plan.void_id):
            return True
    return False


@jit_device_function
def relax_mixed_cells(workspace: Workspace, active_count: int, materials: Records, plan: SweepPlan) -> None:
    for m in block_range(active_count):
        if not _relax_interface_cell(workspace, workspace.active_indices[m], materials, plan):
            workspace.counts[0, UNRELAXED] += 1
