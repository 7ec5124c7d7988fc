"""One directional sweep of a mesh block: Lagrangian step, remap and EOS update."""

import math

from eosplug.core.state import Array
from hydro.scheme import offsets
from hydro.scheme.layout import (
    ACTIVE_LIST,
    COUNTER_COUNT,
    FAILED_CELL,
    GHOST_COUNT,
    MAX_INFLOW_SPEED,
    MAX_SIGNAL_SPEED,
    MAX_SOUND_SPEED,
    MAX_STATE_COUNT,
    MIXED_LIST,
    NEXT_MIXED_INDEX,
    NEXT_TILE,
    NO_VOID,
    STATE_LIST,
    Cells,
    Integers,
    Record,
    Records,
    Scratch,
    SweepPlan,
    Workspace,
)

from . import (
    boundary_flux,
    burn,
    eos_update,
    geometry,
    gravity,
    history,
    interface_remap,
    lagrange,
    limiters,
    lookups,
    porosity,
    remap,
    strain_rate,
    tiles,
    transfer,
    void,
)
from .arithmetic import fast_max, fast_min
from .backend import (
    append_item,
    atomic_fetch_add,
    block_range,
    get_pointer,
    jit_device_function,
    jit_ir_inline,
    jit_kernel,
    reserve_items,
    synchronize_block,
)
from .pressure_relaxation import distribute_energy
from .state_lists import copy_states, decode_mixed_index, get_states

_LOOP_MULTIPLE = 32  # loop lengths are rounded up to this, so that no cell takes a scalar remainder loop


@jit_ir_inline
def _load_tile(scratch: Scratch, n: int, old: Cells, tile: Record, plan: SweepPlan) -> None:
    for field in range(len(plan.field_rows)):
        transfer.load_row(
            scratch,
            plan.field_rows[field],
            get_pointer(old.fields[field], 0),
            tile,
            plan.stride,
            plan.pencil_stride,
        )
    transfer.load_row(
        scratch, offsets.MATERIAL_ID, get_pointer(old.material_ids, 0), tile, plan.stride, plan.pencil_stride
    )
    for m in range(len(plan.transverse_fields)):
        velocity = get_pointer(old.fields[plan.transverse_fields[m, 0]], 0)
        shift = plan.transverse_fields[m, 1]
        transfer.load_difference(
            scratch,
            offsets.V_COMPRESSION + m * offsets.ROW_STRIDE,
            velocity,
            shift,
            tile,
            plan.stride,
            plan.pencil_stride,
        )
    for m in range(len(plan.zero_rows)):
        tiles.clear_row(scratch, n, plan.zero_rows[m])


@jit_ir_inline
def _store_tile(scratch: Scratch, new: Cells, tile: Record, plan: SweepPlan) -> None:
    for field in range(len(plan.field_rows)):
        transfer.store_row(
            scratch,
            plan.field_rows[field],
            get_pointer(new.fields[field], 0),
            tile,
            plan.stride,
            plan.pencil_stride,
        )
    transfer.store_row(
        scratch,
        offsets.NEW_MATERIAL_ID,
        get_pointer(new.material_ids, 0),
        tile,
        plan.stride,
        plan.pencil_stride,
    )


@jit_ir_inline
def _cap_mixed_slopes(
    scratch: Scratch, old: Cells, workspace: Workspace, interface_count: int, order: int
) -> None:
    """Bound the velocity slope of each mixed cell by the lowest sound speed among its materials."""
    for m in block_range(interface_count):
        i = workspace.interface_cells[m]
        if scratch[offsets.MATERIAL_ID + i] < 0.0:
            states = get_states(old.mixed_states, decode_mixed_index(scratch[offsets.MATERIAL_ID + i]))
            min_sound_squared = math.inf
            for k in range(len(states)):
                if states[k].volume > 0.0 and states[k].modulus > 0.0:
                    min_sound_squared = fast_min(min_sound_squared, states[k].modulus / states[k].rho)
            scratch[offsets.MAX_VELOCITY_SLOPE + i] = (
                (order - 1) * limiters.MAX_SLOPE_MACH * math.sqrt(min_sound_squared)
            )


@jit_ir_inline
def _run_lagrangian_step(
    scratch: Scratch, n: int, tile: Record, plan: SweepPlan, dt_over_dx: float, min_density: float
) -> int:
    """Return a bit for each of n, t and b whose stress at the faces may be non-zero."""
    has_strength = len(plan.strain_rows) > 0
    stress_mask = 1
    if has_strength:
        lagrange.add_deviatoric_stress(scratch, n)
    lagrange.predict_half_step(scratch, n, dt_over_dx)
    if plan.gravity:
        gravity.correct_half_step(scratch, n, dt_over_dx)
    if has_strength:
        for axis in range(1, plan.dimension_count):
            lagrange.predict_shear_half_step(scratch, n, dt_over_dx, axis * offsets.ROW_STRIDE)
        lagrange.predict_deviatoric_stress(scratch, n, dt_over_dx, plan.radial_power)
    lagrange.solve_face_riemann(scratch, n, tile)
    lagrange.compute_swept_volumes(scratch, n, dt_over_dx, plan.radial_power, min_density, plan.void_id)
    for axis in range(1, plan.dimension_count):
        if has_strength:
            lagrange.solve_shear_riemann(scratch, n, axis * offsets.ROW_STRIDE)
        if lagrange.add_shock_viscosity(scratch, n, dt_over_dx, axis * offsets.ROW_STRIDE, has_strength):
            stress_mask |= 1 << axis
    if plan.gravity:
        gravity.accelerate_half_step(scratch, n, dt_over_dx)
    lagrange.update_lagrangian_state(scratch, n, dt_over_dx)
    if plan.gravity:
        gravity.accelerate_half_step(scratch, n, dt_over_dx)
    for axis in range(1, plan.dimension_count):
        if stress_mask >> axis & 1:
            lagrange.update_transverse_velocity(scratch, n, dt_over_dx, axis * offsets.ROW_STRIDE)
    if plan.has_johnson_cook:
        strain_rate.start_plastic_increment(scratch, n)
    if has_strength:
        lagrange.update_strain(scratch, n, dt_over_dx, plan.radial_power)
    if plan.has_johnson_cook:
        strain_rate.finish_plastic_increment(scratch, n)
    return stress_mask


@jit_ir_inline
def _run_remap(
    scratch: Scratch,
    n: int,
    padded_length: int,
    old: Cells,
    plan: SweepPlan,
    workspace: Workspace,
    interface_count: int,
) -> int:
    """Complete the remap after `remap.compute_remap_fluxes`. Returns the new number of mixed cells."""
    for m in block_range(interface_count):
        i = workspace.interface_cells[m]
        if (
            scratch[offsets.MATERIAL_ID + i] < 0.0
            and GHOST_COUNT - 1 <= i % padded_length <= padded_length - GHOST_COUNT
        ):
            interface_remap.compute_fraction_gradients(
                workspace.gradients,
                workspace.mesh_indices[m],
                old.material_ids,
                old.mixed_states,
                plan.neighbor_offsets,
                plan.gradient_weights,
            )
            old_states = get_states(old.mixed_states, decode_mixed_index(scratch[offsets.MATERIAL_ID + i]))
            copy_states(workspace.lagrangian_states[i], 0, old_states)
            interface_remap.partition_mixed_cell(
                scratch,
                i,
                get_states(workspace.lagrangian_states[i], 0),
                workspace.gradients,
                plan.axis,
                plan.void_id,
                workspace.partitions[i],
            )
    remap.apply_fluxes(scratch, n)
    for m in block_range(interface_count):
        i = workspace.interface_cells[m]
        if tiles.is_interior(i, padded_length):
            material_id = interface_remap.remap_interface_cell(
                scratch,
                i,
                workspace.lagrangian_states,
                workspace.partitions,
                plan.axis,
                workspace.remapped_states[i],
            )
            if plan.void_id != NO_VOID:
                material_id = void.mark_contact(
                    scratch, i, material_id, workspace.remapped_states[i], plan.is_separable, plan.void_id
                )
            scratch[offsets.NEW_MATERIAL_ID + i] = material_id
            if material_id < 0:
                append_item(workspace.mixed_indices, workspace.list_lengths, MIXED_LIST, m)
    remap.invert_new_mass(scratch, n)
    for axis in range(plan.dimension_count):
        remap.advect_velocity(scratch, n, axis * offsets.ROW_STRIDE)
    for m in range(len(plan.strain_rows)):
        remap.advect_scalar(scratch, n, plan.strain_rows[m])
    remap.advect_peak_pressure(scratch, n)
    if plan.has_porosity:
        remap.advect_pore_ratio(scratch, n)
    for m in block_range(interface_count):
        i = workspace.interface_cells[m]
        if tiles.is_interior(i, padded_length):
            history.merge_interface_history(scratch, i, workspace.remapped_states[i])
    remap.convert_to_primitives(scratch, n)
    return workspace.list_lengths[MIXED_LIST]


@jit_ir_inline
def _update_mixed_cells(
    scratch: Scratch,
    new: Cells,
    queue: Integers,
    mixed_count: int,
    materials: Records,
    workspace: Workspace,
    plan: SweepPlan,
    needs_lookup: bool,
    completes_step: bool,
) -> None:
    """Relax the mixed cells, and store their states in a range of `new.mixed_states` from `queue`."""
    has_strength = len(plan.strain_rows) > 0
    for m in block_range(mixed_count):
        i = workspace.interface_cells[workspace.mixed_indices[m]]
        was_mixed = scratch[offsets.MATERIAL_ID + i] < 0.0
        if was_mixed and interface_remap.is_cell_unchanged(scratch, i) and not needs_lookup:
            copy_states(workspace.remapped_states[i], 0, get_states(workspace.lagrangian_states[i], 0))
        else:
            energy = scratch[offsets.RHO + i] * scratch[offsets.ENERGY + i]
            distribute_energy(get_states(workspace.remapped_states[i], 0), energy, plan.void_id)
            append_item(
                workspace.active_indices, workspace.list_lengths, ACTIVE_LIST, workspace.mixed_indices[m]
            )
        state_count = workspace.remapped_states[i, 0].state_count
        workspace.maxima[MAX_STATE_COUNT] = fast_max(workspace.maxima[MAX_STATE_COUNT], float(state_count))
        scratch[offsets.NEW_MATERIAL_ID + i] = -1 - reserve_items(
            workspace.list_lengths, STATE_LIST, state_count
        )
    synchronize_block()
    tile_start = atomic_fetch_add(get_pointer(queue, NEXT_MIXED_INDEX), workspace.list_lengths[STATE_LIST])
    lookups.relax_mixed_cells(workspace, workspace.list_lengths[ACTIVE_LIST], materials, plan)
    for m in block_range(mixed_count):
        i = workspace.interface_cells[workspace.mixed_indices[m]]
        states = get_states(workspace.remapped_states[i], 0)
        eos_update.update_mixed_cell_eos(
            scratch, i, states, materials, workspace.counts, plan.void_id, has_strength
        )
        history.update_mixed_history(scratch, i, states, completes_step)
        scratch[offsets.NEW_MATERIAL_ID + i] -= tile_start
        start = decode_mixed_index(scratch[offsets.NEW_MATERIAL_ID + i])
        # If `mixed_states` is too small, the caller enlarges it and repeats the sweep.
        if start + len(states) <= len(new.mixed_states):
            copy_states(new.mixed_states, start, states)


@jit_device_function
def _report_fast_cells(scratch: Scratch, tile: Record, plan: SweepPlan, failure: Array) -> None:
    """Record the first cell whose signal speed reaches `plan.signal_limit`, or whose c is not finite."""
    padded_length = tiles.get_padded_length(tile)
    for i in block_range(tile.pencil_count * padded_length):
        is_slow = (
            scratch[offsets.SIGNAL_SPEED + i] < plan.signal_limit
            and scratch[offsets.SOUND_SPEED + i] < math.inf
        )
        if tiles.is_interior(i, padded_length) and not is_slow:
            cell = tiles.get_mesh_index(i, tile, plan.stride, plan.pencil_stride)
            eos_update.record_failure(
                failure, cell, -1, scratch[offsets.RHO + i], scratch[offsets.ENERGY + i]
            )


@jit_kernel
def sweep_block(
    old: Cells,
    new: Cells,
    tile_list: Records,
    plan: SweepPlan,
    materials: Records,
    workspace: Workspace,
    queue: Integers,
    boundary_fluxes: Array,
    dt_over_dx: float,
    completed_dt: float,
    order: int,
) -> None:
    """Advance the state `old` into `new` by `dt_over_dx`, with spatial `order` 1 or 2.

    `completed_dt` is the time step that this sweep completes, or INCOMPLETE_STEP.
    Any number of thread blocks may call this concurrently, each with its own `workspace`. They claim tiles
    and ranges of `new.mixed_states` through the atomic counters in `queue`. Each tile writes one row of
    `boundary_fluxes`. With `dt_over_dx` = 0 only the EOS update has an effect.
    """
    scratch = get_pointer(workspace.scratch, 0)
    has_strength = len(plan.strain_rows) > 0
    completes_step = completed_dt >= 0.0
    maxima = workspace.maxima
    for column in range(len(maxima)):
        maxima[column] = 0.0
    for k in range(len(materials)):
        for column in range(COUNTER_COUNT):
            workspace.counts[k, column] = 0
    workspace.failure[FAILED_CELL] = math.inf
    geometry_cell_count = 0
    while True:
        index = atomic_fetch_add(get_pointer(queue, NEXT_TILE), 1)
        if index >= len(tile_list):
            return
        tile = tile_list[index]
        padded_length = tiles.get_padded_length(tile)
        n = (tile.pencil_count * padded_length + _LOOP_MULTIPLE - 1) // _LOOP_MULTIPLE * _LOOP_MULTIPLE
        # Planar geometry is the same for every tile.
        if plan.radial_power or tile.pencil_count * padded_length > geometry_cell_count:
            geometry.compute_geometry(scratch, tile, plan.wall_radii, plan.radial_power)
            geometry_cell_count = tile.pencil_count * padded_length
        for column in block_range(len(workspace.list_lengths)):
            workspace.list_lengths[column] = 0
        _load_tile(scratch, n, old, tile, plan)
        if plan.gravity:
            gravity.load_gravity(scratch, tile, plan)
        limiters.compute_slope_bounds(scratch, n, order)
        interface_count = transfer.list_interface_cells(scratch, tile, plan, workspace)
        if order == 1:
            tiles.clear_row(scratch, n, offsets.SLOPE_MASK)
        _cap_mixed_slopes(scratch, old, workspace, interface_count, order)
        if plan.void_id != NO_VOID:
            void.flatten_surface_cells(scratch, workspace, interface_count, plan.void_id)
        stress_mask = _run_lagrangian_step(scratch, n, tile, plan, dt_over_dx, materials[0].min_density)
        if plan.void_id != NO_VOID:
            void.relax_void_time_step(scratch, workspace, interface_count, plan.void_id)
        maxima[MAX_SIGNAL_SPEED] = transfer.reduce_max_magnitude(
            scratch, offsets.SIGNAL_SPEED, tile, maxima[MAX_SIGNAL_SPEED]
        )
        maxima[MAX_INFLOW_SPEED] = transfer.reduce_max_magnitude(
            scratch, offsets.INFLOW_SPEED, tile, maxima[MAX_INFLOW_SPEED]
        )
        remap.compute_remap_fluxes(scratch, n, materials[0].first_order_density)
        mixed_count = _run_remap(scratch, n, padded_length, old, plan, workspace, interface_count)
        for _ in block_range(1):
            boundary_flux.sum_boundary_flux(
                scratch, tile, plan, workspace, dt_over_dx, stress_mask, boundary_fluxes[index]
            )
            if plan.gravity:
                gravity.subtract_sources(scratch, tile, plan, dt_over_dx, boundary_fluxes[index])
        if plan.has_porosity:
            porosity.convert_to_matrix(scratch, tile, materials, workspace.closure_data, completes_step)
        lookups.update_pure_cell_eos(
            scratch, tile, plan, materials, workspace, interface_count, old, dt_over_dx
        )
        if plan.has_porosity:
            porosity.convert_from_matrix(scratch, tile)
        if plan.burn_time < math.inf:
            burn.scale_pure_cells(scratch, tile, plan)
        if mixed_count:
            needs_lookup = dt_over_dx == 0.0 or plan.burn_time < math.inf
            _update_mixed_cells(
                scratch, new, queue, mixed_count, materials, workspace, plan, needs_lookup, completes_step
            )
        if completes_step:
            history.update_peak_pressure(scratch, n)
        if plan.has_johnson_cook:
            strain_rate.update_flow_stress(scratch, tile, materials, workspace, completed_dt)
        if has_strength:
            eos_update.add_shear_stiffness(scratch, n)
        maxima[MAX_SOUND_SPEED] = transfer.reduce_max_magnitude(
            scratch, offsets.SOUND_SPEED, tile, maxima[MAX_SOUND_SPEED]
        )
        if plan.signal_limit < math.inf:
            _report_fast_cells(scratch, tile, plan, workspace.failure)
        _store_tile(scratch, new, tile, plan)
