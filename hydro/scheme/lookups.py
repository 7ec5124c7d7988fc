"""EOS lookups on a CPU, batched because closures are fastest on long arrays."""

import math
from typing import Any, NamedTuple

import numpy as np

from eosplug.core.closure import evaluate_callback
from eosplug.core.state import Array
from hydro.scheme import offsets
from hydro.scheme.layout import (
    GHOST_COUNT,
    SPALLED,
    UNRELAXED,
    Cells,
    Integers,
    Record,
    Records,
    Scratch,
    SweepPlan,
    Workspace,
)

from .backend import get_pointer, jit_device_function, jit_inline, jit_ir_inline
from .burn import scale_mixed_cell
from .eos_update import (
    INVALID,
    MAX_RELAXATION_ITERATIONS,
    SOFT,
    apply_spall,
    count_status_flags,
    record_failure,
    store_eos_result,
)
from .porosity import solve_pore_ratio
from .pressure_relaxation import relax_cell
from .state_lists import get_states
from .strength import compute_curve_coordinates, compute_hardening, interpolate_curves
from .tiles import get_padded_length
from .void import clear_void_cell

# Columns of `LookupBatch.links`: an index into `Workspace.interface_cells`, a slot, and the next link.
_LINK_CELL, _LINK_SLOT, _NEXT_LINK, _LINK_COLUMN_COUNT = range(4)
_NO_LINK = -1


class LookupBatch(NamedTuple):
    """The CPU's `Workspace.closure_data`: buffers for one batch of lookups."""

    states: Array  # [(rho, e, P, T, c), state]
    status: Any
    # A linked list of each material's states in the active mixed cells. See `_link_states`.
    links: Integers
    first_links: Integers  # [material]
    linked_materials: Integers


def allocate_lookup_batch(material_count: int = 0, slot_count: int = 0) -> LookupBatch:
    return LookupBatch(
        np.zeros((5, offsets.TILE_SIZE)),
        np.zeros(offsets.TILE_SIZE, np.uint8),
        np.zeros((offsets.TILE_SIZE * slot_count, _LINK_COLUMN_COUNT), np.int64),
        np.full(material_count, _NO_LINK, np.int64),
        np.zeros(material_count, np.int64),
    )


@jit_device_function
def _count_batch_flags(status: Any, n: int, counts: Integers) -> tuple[int, int]:
    """Count the flags of `n` lookups. Returns the first invalid index, or -1, and the union of the flags."""
    flags = 0
    invalid_index = -1
    for i in range(n):
        flags |= status[i]
    if flags:
        for i in range(n - 1, -1, -1):
            count_status_flags(status[i], counts)
            invalid_index = i if status[i] & INVALID else invalid_index
    return invalid_index, flags


@jit_device_function
def _update_strength(scratch: Scratch, n: int, material: Record) -> None:
    """Evaluate the Steinberg-Guinan model in three passes, so that only the curve lookup is scalar."""
    if not material.shear_modulus > 0.0:
        for i in range(n):
            scratch[offsets.SHEAR_MODULUS + i] = scratch[offsets.YIELD_STRAIN + i] = 0.0
        return
    for i in range(n):
        scratch[offsets.HARDENING + i], scratch[offsets.YIELD_STRAIN + i] = compute_curve_coordinates(
            material, scratch[offsets.RHO + i], scratch[offsets.PLASTIC_STRAIN + i]
        )
    for i in range(n):
        curves = interpolate_curves(
            material, scratch[offsets.HARDENING + i], scratch[offsets.YIELD_STRAIN + i]
        )
        (
            scratch[offsets.HARDENING + i],
            scratch[offsets.SOLIDUS + i],
            scratch[offsets.LIQUIDUS + i],
            scratch[offsets.YIELD_STRAIN + i],
        ) = curves
    for i in range(n):
        curves = (
            scratch[offsets.HARDENING + i],
            scratch[offsets.SOLIDUS + i],
            scratch[offsets.LIQUIDUS + i],
            scratch[offsets.YIELD_STRAIN + i],
        )
        shear_modulus, scratch[offsets.YIELD_STRAIN + i] = compute_hardening(
            material, curves, scratch[offsets.PRESSURE + i], scratch[offsets.TEMPERATURE + i]
        )
        scratch[offsets.SHEAR_MODULUS + i] = shear_modulus * scratch[offsets.UNDAMAGED_FRACTION + i]


@jit_device_function
def _look_up_run(
    run_scratch: Array, n: int, material: Record, status: Any, counts: Integers
) -> tuple[int, bool]:
    """Look up `n` consecutive cells of one material, as if none had spalled.

    Returns the index of the first invalid state or -1, and whether any cell needs `apply_spall`.
    """
    evaluate_callback(
        material.function,
        material.context,
        n,
        run_scratch[offsets.RHO :],
        run_scratch[offsets.ENERGY :],
        run_scratch[offsets.PRESSURE :],
        run_scratch[offsets.TEMPERATURE :],
        run_scratch[offsets.SOUND_SPEED :],
        status,
    )
    scratch = get_pointer(run_scratch, 0)
    spalled_count = 0
    spall_strength = material.spall_strength
    cavitation_density = material.cavitation_density
    for i in range(n):
        spalled_count += (scratch[offsets.PRESSURE + i] < -spall_strength) | (
            scratch[offsets.RHO + i] < cavitation_density
        )
        scratch[offsets.MAX_TENSION + i] = spall_strength
    if material.shear_modulus > 0.0:
        for i in range(n):
            scratch[offsets.UNDAMAGED_FRACTION + i] = 1.0
    invalid_index, flags = _count_batch_flags(status, n, counts)
    return invalid_index, spalled_count > 0 or (flags & SOFT) != 0


@jit_ir_inline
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
    """Update the pure cells in runs of one material. A run can end only at an interface cell."""
    padded_length = get_padded_length(tile)
    m = 0
    status = workspace.closure_data.status
    has_strength = len(plan.strain_rows) > 0
    for pencil in range(tile.pencil_count):
        start = pencil * padded_length + GHOST_COUNT
        end = (pencil + 1) * padded_length - GHOST_COUNT
        while start < end:
            material_id = scratch[offsets.NEW_MATERIAL_ID + start]
            stop = start + 1
            while stop < end and scratch[offsets.NEW_MATERIAL_ID + stop] == material_id:
                while m < interface_count and workspace.interface_cells[m] < stop:
                    m += 1
                stop = min(end, max(stop + 1, workspace.interface_cells[m]) if m < interface_count else end)
            if material_id == plan.void_id:
                for i in range(start, stop):
                    clear_void_cell(scratch, i)
            elif material_id >= 0.0:
                k = int(material_id)
                n = stop - start
                material = materials[k]
                first_cell = (
                    tile.start + pencil * plan.pencil_stride + (start - pencil * padded_length) * plan.stride
                )
                invalid_index, has_spall = _look_up_run(
                    workspace.scratch[start:], n, material, status, workspace.counts[k]
                )
                if has_spall:
                    for j in range(n):
                        cell = first_cell + j * plan.stride
                        workspace.counts[k, SPALLED] += apply_spall(
                            scratch, start + j, material, status[j], old, cell, plan, dt_over_dx
                        )
                if has_strength:
                    _update_strength(get_pointer(workspace.scratch, start), n, material)
                if invalid_index >= 0:
                    i = start + invalid_index
                    cell = first_cell + invalid_index * plan.stride
                    record_failure(
                        workspace.failure, cell, k, scratch[offsets.RHO + i], scratch[offsets.ENERGY + i]
                    )
            start = stop


@jit_inline
def _link_states(workspace: Workspace, active_count: int, void_id: int) -> int:
    """Group the states of the first `active_count` active mixed cells by material, in the cells' order.

    Returns the number of `linked_materials`. The cost is independent of the case's material count.
    """
    batch = workspace.closure_data
    link = material_count = 0
    for index in range(active_count - 1, -1, -1):
        m = workspace.active_indices[index]
        states = get_states(workspace.remapped_states[workspace.interface_cells[m]], 0)
        for slot in range(len(states)):
            k = states[slot].material_id
            if k != void_id and states[slot].volume > 0.0:
                if batch.first_links[k] == _NO_LINK:
                    batch.linked_materials[material_count] = k
                    material_count += 1
                batch.links[link, _LINK_CELL] = m
                batch.links[link, _LINK_SLOT] = slot
                batch.links[link, _NEXT_LINK] = batch.first_links[k]
                batch.first_links[k] = link
                link += 1
    return material_count


@jit_ir_inline
def _get_linked_state(workspace: Workspace, link: int) -> Record:
    links = workspace.closure_data.links
    return workspace.remapped_states[
        workspace.interface_cells[links[link, _LINK_CELL]], links[link, _LINK_SLOT]
    ]


@jit_ir_inline
def _look_up_material(workspace: Workspace, k: int, material: Record) -> None:
    """Look up the linked states of material `k` in one batch, and empty its linked list."""
    batch = workspace.closure_data
    buffers = batch.states
    link = batch.first_links[k] if material.max_pore_ratio > 0.0 else _NO_LINK
    while link != _NO_LINK:
        state = _get_linked_state(workspace, link)
        state.pore_ratio = solve_pore_ratio(batch, material, state.rho, state.energy, state.pore_ratio)
        link = batch.links[link, _NEXT_LINK]
    n = 0
    link = batch.first_links[k]
    while link != _NO_LINK:
        state = _get_linked_state(workspace, link)
        buffers[0, n] = (1.0 + state.pore_ratio) * state.rho
        buffers[1, n] = state.energy
        n += 1
        link = batch.links[link, _NEXT_LINK]
    evaluate_callback(
        material.function,
        material.context,
        n,
        buffers[0],
        buffers[1],
        buffers[2],
        buffers[3],
        buffers[4],
        batch.status,
    )
    invalid_index, _ = _count_batch_flags(batch.status, n, workspace.counts[k])
    link = batch.first_links[k]
    for j in range(n):
        state = _get_linked_state(workspace, link)
        store_eos_result(state, material, buffers[2, j], buffers[3, j], buffers[4, j], batch.status[j])
        if j == invalid_index:
            cell = workspace.mesh_indices[batch.links[link, _LINK_CELL]]
            record_failure(workspace.failure, cell, k, state.rho, state.energy)
        link = batch.links[link, _NEXT_LINK]
    batch.first_links[k] = _NO_LINK


@jit_ir_inline
def relax_mixed_cells(workspace: Workspace, active_count: int, materials: Records, plan: SweepPlan) -> None:
    """Iterate the first `active_count` cells of `workspace.active_indices` to pressure equilibrium."""
    for _ in range(MAX_RELAXATION_ITERATIONS):
        for index in range(_link_states(workspace, active_count, plan.void_id)):
            k = workspace.closure_data.linked_materials[index]
            _look_up_material(workspace, k, materials[k])
        remaining_count = 0
        for m in range(active_count):
            i = workspace.interface_cells[workspace.active_indices[m]]
            states = get_states(workspace.remapped_states[i], 0)
            if plan.burn_time < math.inf:
                scale_mixed_cell(states, workspace.mesh_indices[workspace.active_indices[m]], plan)
            workspace.active_indices[remaining_count] = workspace.active_indices[m]
            remaining_count += not relax_cell(states, plan.void_id)
        active_count = remaining_count
        if active_count == 0:
            return
    workspace.counts[0, UNRELAXED] += active_count
