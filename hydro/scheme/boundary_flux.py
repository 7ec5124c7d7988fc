"""The flux of conserved quantities out of a mesh block, for the conservation diagnostics."""

from eosplug.core.state import Array
from hydro.scheme import offsets
from hydro.scheme.layout import (
    ENERGY_COLUMN,
    FIRST_MASS_COLUMN,
    GHOST_COUNT,
    Record,
    Scratch,
    SweepPlan,
    Workspace,
)

from .backend import jit_device_function, jit_kernel
from .interface_remap import UPPER
from .state_lists import get_states
from .tiles import get_padded_length


@jit_device_function
def sum_boundary_flux(
    scratch: Scratch,
    tile: Record,
    plan: SweepPlan,
    workspace: Workspace,
    dt_over_dx: float,
    stress_mask: int,
    boundary_flux: Array,
) -> None:
    """Set `boundary_flux` to the tile's outflow from the mesh block: momentum (n, t, b), energy, masses.

    `stress_mask` has a bit for each of n, t and b whose stress at the faces is set. The others are zero.
    """
    for column in range(len(boundary_flux)):
        boundary_flux[column] = 0.0
    padded_length = get_padded_length(tile)
    for side in range(2):
        if not tile.boundary_mask >> side & 1:
            continue
        for pencil in range(tile.pencil_count):
            face = pencil * padded_length + (padded_length - GHOST_COUNT if side == UPPER else GHOST_COUNT)
            first_axis_index = (tile.start + pencil * plan.pencil_stride) // plan.first_axis_stride
            weight = plan.volume_scale[first_axis_index] * (2 * side - 1)
            mass = weight * scratch[offsets.MASS_FLUX + face]
            boundary_flux[ENERGY_COLUMN] += weight * scratch[offsets.ENERGY_FLUX + face]
            for axis in range(plan.dimension_count):
                i = face + axis * offsets.ROW_STRIDE
                impulse = work = 0.0
                if stress_mask >> axis & 1:
                    impulse = weight * dt_over_dx * scratch[offsets.AREA + face] * scratch[offsets.P_STAR + i]
                    work = impulse * scratch[offsets.U_STAR + i]
                boundary_flux[axis] += impulse + mass * scratch[offsets.U_FACE + i]
                boundary_flux[ENERGY_COLUMN] += work + 0.5 * mass * scratch[offsets.U_FACE + i] ** 2
            is_forward = scratch[offsets.SWEPT_VOLUME + face] > 0.0
            donor = face - is_forward
            if scratch[offsets.MATERIAL_ID + donor] >= 0.0:
                boundary_flux[FIRST_MASS_COLUMN + int(scratch[offsets.MATERIAL_ID + donor])] += mass
            elif mass != 0.0:
                states = get_states(workspace.lagrangian_states[donor], 0)
                for slot in range(len(states)):
                    partial_density = workspace.partitions[donor, int(is_forward), slot] * states[slot].rho
                    boundary_flux[FIRST_MASS_COLUMN + states[slot].material_id] += (
                        weight * (2 * is_forward - 1) * scratch[offsets.VOLUME + donor] * partial_density
                    )


@jit_kernel
def add_column_sums(totals: Array, boundary_fluxes: Array) -> None:
    """Add `boundary_fluxes` [tile, column] to `totals`. NumPy would take a tenth of a small mesh's step."""
    for column in range(len(totals)):
        total = 0.0
        for tile in range(len(boundary_fluxes)):
            total += boundary_fluxes[tile, column]
        totals[column] += total
