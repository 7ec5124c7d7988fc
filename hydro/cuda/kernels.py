"""The CUDA entry points. Record arrays are separate arguments, as Numba's simulator requires."""

import math
from typing import Any

from numba import cuda

from hydro.scheme.layout import COUNTER_COUNT, FAILED_CELL, Cells, SweepPlan, Workspace

from .ghost_cells import copy_cells
from .sweep import sweep_block
from .tracers import advance_tracers


@cuda.jit
def fill_ghosts(
    fields: Any, material_ids: Any, targets: Any, sources: Any, reflection_masks: Any, signs: Any
) -> None:
    copy_cells(fields, material_ids, targets, sources, reflection_masks, signs)


@cuda.jit
def move_tracers(
    rows: Any,
    tracer_material_ids: Any,
    fields: Any,
    material_ids: Any,
    mixed_states: Any,
    pore_field: int,
    axes: Any,
    stress_fields: Any,
    dt: float,
    scratch: Any,
) -> None:
    cells = Cells(fields, material_ids, mixed_states)
    advance_tracers(rows, tracer_material_ids, cells, pore_field, axes, stress_fields, dt, scratch)


@cuda.jit
def sweep_tiles(
    fields: Any,
    material_ids: Any,
    mixed_states: Any,
    new_fields: Any,
    new_material_ids: Any,
    new_mixed_states: Any,
    tiles: Any,
    plan: SweepPlan,
    materials: Any,
    tables: Any,
    workspaces: Workspace,
    lagrangian_states: Any,
    remapped_states: Any,
    queue: Any,
    boundary_fluxes: Any,
    outcome: Any,
    counts: Any,
    dt_over_dx: float,
    completed_dt: float,
    order: int,
) -> None:
    """Run `sweep_block` with `workspaces` indexed by block or thread. Reduces into `outcome` and `counts`."""
    block = cuda.blockIdx.x
    thread = cuda.grid(1)
    workspace = Workspace(
        workspaces.scratch[block],
        tables,
        workspaces.list_lengths[block],
        workspaces.interface_cells[block],
        workspaces.mesh_indices[block],
        workspaces.mixed_indices[block],
        workspaces.active_indices[block],
        lagrangian_states[block],
        remapped_states[block],
        workspaces.partitions[block],
        workspaces.gradients[thread],
        workspaces.maxima[thread],
        workspaces.counts[thread],
        workspaces.failure[thread],
    )
    old = Cells(fields, material_ids, mixed_states)
    new = Cells(new_fields, new_material_ids, new_mixed_states)
    sweep_block(
        old, new, tiles, plan, materials, workspace, queue, boundary_fluxes, dt_over_dx, completed_dt, order
    )
    for column in range(len(workspace.maxima)):
        if workspace.maxima[column] > outcome[column]:
            cuda.atomic.max(outcome, column, workspace.maxima[column])
    if workspace.failure[FAILED_CELL] < math.inf:
        outcome[len(workspace.maxima)] = 1.0
    for k in range(len(materials)):
        for column in range(COUNTER_COUNT):
            if workspace.counts[k, column]:
                cuda.atomic.add(counts, (k, column), workspace.counts[k, column])
