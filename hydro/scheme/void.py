"""Void: the vacuum of a case, and the gaps that open between unbonded materials.

Void is the material `SweepPlan.void_id`. It has no stress and a negligible density, so the Riemann solver
makes any face beside it a free surface. `pressure_relaxation` opens and closes it inside a mixed cell.
"""

from eosplug.core.state import Mask
from hydro.scheme import offsets
from hydro.scheme.layout import (
    CLOSED_GAP_VOLUME,
    VOID_DENSITY,
    Record,
    Records,
    Scratch,
    Workspace,
)

from .arithmetic import fast_max, fast_min
from .backend import block_range, jit_device_function, jit_inline
from .interface_remap import is_cell_unchanged
from .pressure_relaxation import is_gap_open
from .state_lists import find_or_insert_state, get_states, remove_state


@jit_device_function
def flatten_surface_cells(scratch: Scratch, workspace: Workspace, interface_count: int, void_id: int) -> None:
    """Zero the slopes beside a void cell, whose velocity has no meaning."""
    for m in block_range(interface_count):
        i = workspace.interface_cells[m]
        if void_id in (scratch[offsets.MATERIAL_ID + i - 1], scratch[offsets.MATERIAL_ID + i + 1]):
            scratch[offsets.MAX_VELOCITY_SLOPE + i] = 0.0
            scratch[offsets.V_COMPRESSION + i] = scratch[offsets.W_COMPRESSION + i] = 0.0


@jit_device_function
def relax_void_time_step(scratch: Scratch, workspace: Workspace, interface_count: int, void_id: int) -> None:
    """Limit the time step of a void cell only by the inflow that would overfill it."""
    for m in block_range(interface_count):
        i = workspace.interface_cells[m]
        if scratch[offsets.MATERIAL_ID + i] == void_id:
            lower_rate = scratch[offsets.AREA + i] * scratch[offsets.U_STAR + i]
            upper_rate = scratch[offsets.AREA + i + 1] * scratch[offsets.U_STAR + i + 1]
            speed = (fast_max(0.0, lower_rate) - fast_min(0.0, upper_rate)) / scratch[offsets.VOLUME + i]
            scratch[offsets.INFLOW_SPEED + i] = scratch[offsets.SIGNAL_SPEED + i] = speed


@jit_inline
def clear_void_cell(scratch: Scratch, i: int) -> None:
    """Set the state of the pure void cell `i`, in place of an EOS update."""
    scratch[offsets.RHO + i] = VOID_DENSITY
    for row in (offsets.ENERGY, offsets.PRESSURE, offsets.SOUND_SPEED, offsets.MAX_TENSION):
        scratch[row + i] = 0.0
    for row in (offsets.U, offsets.V, offsets.W, offsets.SHEAR_MODULUS, offsets.YIELD_STRAIN):
        scratch[row + i] = 0.0


@jit_inline
def clear_void_state(state: Record) -> None:
    """Set the state of the void in a mixed cell, in place of an EOS lookup."""
    state.rho = VOID_DENSITY
    state.energy = state.pressure = state.modulus = state.temperature = 0.0


@jit_inline
def _is_separable_face(scratch: Scratch, face: int, is_separable: Mask) -> bool:
    """Return whether `face` is at rest between pure cells of two unbonded materials."""
    lower = int(scratch[offsets.MATERIAL_ID + face - 1])
    upper = int(scratch[offsets.MATERIAL_ID + face])
    is_pure = lower >= 0 and upper >= 0
    return is_pure and scratch[offsets.SWEPT_VOLUME + face] == 0.0 and is_separable[lower, upper]


@jit_inline
def _has_separable_pair(states: Records, is_separable: Mask) -> bool:
    for slot in range(len(states)):
        for other_slot in range(slot):
            if is_separable[states[other_slot].material_id, states[slot].material_id]:
                return True
    return False


@jit_device_function
def mark_contact(
    scratch: Scratch, i: int, material_id: int, buffer: Records, is_separable: Mask, void_id: int
) -> int:
    """Give the remapped cell `i` a closed gap if it holds or touches a contact between unbonded materials.

    `material_id` and the state list in `buffer` are the results of `remap_interface_cell`. Returns the new
    material id.
    """
    if material_id >= 0:
        if not (
            _is_separable_face(scratch, i, is_separable) or _is_separable_face(scratch, i + 1, is_separable)
        ):
            return material_id
        state = buffer[find_or_insert_state(buffer, material_id, 0)]
        state.volume = 1.0
        state.rho = scratch[offsets.NEW_MASS + i] / scratch[offsets.VOLUME + i]
        state.energy = scratch[offsets.NEW_ENERGY + i] / scratch[offsets.NEW_MASS + i]
        state.centroid[0] = state.centroid[1] = state.centroid[2] = 0.0
    void_slot = find_or_insert_state(buffer, void_id, 0)
    void = buffer[void_slot]
    if not is_gap_open(void):
        if material_id >= 0 or _has_separable_pair(get_states(buffer, 0), is_separable):
            void.volume = CLOSED_GAP_VOLUME
        elif void.volume == 0.0 or not is_cell_unchanged(scratch, i):
            remove_state(buffer, void_slot)
            return buffer[0].material_id if buffer[0].state_count == 1 else -1
    clear_void_state(void)
    return -1
