"""The history that each material carries: its peak pressure and its pore ratio.

A pure cell stores them in its rows. A mixed cell stores them in each material's state, so that they do not
diffuse across an interface, and its rows hold their mass averages.
"""

from hydro.scheme import offsets
from hydro.scheme.layout import Records, Scratch

from .arithmetic import fast_max
from .backend import block_range, jit_device_function
from .interface_remap import is_single_material
from .state_lists import find_state


@jit_device_function
def merge_interface_history(scratch: Scratch, i: int, buffer: Records) -> None:
    """Copy the remapped history of the interface cell `i` between its rows and the list in `buffer`.

    The rows are valid if the remap involved one material, and the list otherwise.
    """
    if not is_single_material(scratch, i):
        if scratch[offsets.NEW_MATERIAL_ID + i] >= 0.0:
            scratch[offsets.PEAK_PRESSURE + i] = buffer[0].peak_pressure
            scratch[offsets.PORE_RATIO + i] = buffer[0].pore_ratio
    elif scratch[offsets.NEW_MATERIAL_ID + i] < 0.0:  # it has gained a closed gap
        state = buffer[find_state(buffer, 0, int(scratch[offsets.MATERIAL_ID + i]))]
        state.peak_pressure = scratch[offsets.PEAK_PRESSURE + i]
        state.pore_ratio = scratch[offsets.PORE_RATIO + i]


@jit_device_function
def update_mixed_history(scratch: Scratch, i: int, states: Records, completes_step: bool) -> None:
    """Update the peak pressures of the mixed cell `i` if the sweep `completes_step`, and set its rows."""
    total_mass = weighted_peak = weighted_pore_ratio = 0.0
    for slot in range(len(states)):
        state = states[slot]
        if state.volume > 0.0:
            if completes_step:
                state.peak_pressure = fast_max(state.peak_pressure, scratch[offsets.PRESSURE + i])
            mass = state.volume * state.rho
            total_mass += mass
            weighted_peak += mass * state.peak_pressure
            weighted_pore_ratio += mass * state.pore_ratio
    scratch[offsets.PEAK_PRESSURE + i] = weighted_peak / total_mass
    scratch[offsets.PORE_RATIO + i] = weighted_pore_ratio / total_mass


@jit_device_function
def update_peak_pressure(scratch: Scratch, n: int) -> None:
    """Raise PEAK_PRESSURE to PRESSURE. Between the sweeps of a step, that pressure is not physical."""
    for i in block_range(n):
        # Without the sum, LLVM stores only the raised values, and a masked store is slow.
        scratch[offsets.PEAK_PRESSURE + i] = 0.0 + fast_max(
            scratch[offsets.PEAK_PRESSURE + i], scratch[offsets.PRESSURE + i]
        )
