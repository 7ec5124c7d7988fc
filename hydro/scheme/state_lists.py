"""State lists: the states of the materials that a mixed cell holds, in increasing order of material id.

A list is a run of MATERIAL_STATE_DTYPE records, and its first record's `state_count` is its length. A slot is
an index into a list. `buffer` is an array that starts with a list and has unused slots after it.
"""

from hydro.scheme.layout import Record, Records

from .backend import jit_inline, jit_inline_view


@jit_inline
def decode_mixed_index(material_id: float) -> int:
    """Return the start in `Cells.mixed_states` of the list that a negative `material_id` encodes."""
    return -1 - int(material_id)


@jit_inline_view
def get_states(records: Records, start: int) -> Records:
    """Return a view of the list that starts at `records[start]`."""
    return records[start : start + records[start].state_count]


@jit_inline
def find_state(records: Records, start: int, material_id: int) -> int:
    """Return the index in `records` of `material_id` in the list at `start`, or -1 if it is absent."""
    for index in range(start, start + records[start].state_count):
        if records[index].material_id == material_id:
            return index
    return -1


@jit_inline
def _copy_state(destination: Record, source: Record) -> None:
    """Copy field by field, because Numba's CUDA simulator cannot assign a record that contains an array."""
    destination.material_id = source.material_id
    destination.volume = source.volume
    destination.rho = source.rho
    destination.energy = source.energy
    destination.pressure = source.pressure
    destination.modulus = source.modulus
    destination.temperature = source.temperature
    destination.peak_pressure = source.peak_pressure
    destination.pore_ratio = source.pore_ratio
    for axis in range(3):
        destination.centroid[axis] = source.centroid[axis]


@jit_inline
def copy_states(records: Records, start: int, states: Records) -> None:
    """Write the list `states` to `records`, from the index `start` on."""
    for slot in range(len(states)):
        _copy_state(records[start + slot], states[slot])
    records[start].state_count = len(states)


@jit_inline
def find_or_insert_state(buffer: Records, material_id: int, first_slot: int) -> int:
    """Return the slot of `material_id`, which is at least `first_slot`. If absent, it gets a zero state."""
    count = buffer[0].state_count
    slot = first_slot
    while slot < count and buffer[slot].material_id < material_id:
        slot += 1
    if slot == count or buffer[slot].material_id != material_id:
        for later_slot in range(count, slot, -1):
            _copy_state(buffer[later_slot], buffer[later_slot - 1])
        state = buffer[slot]
        state.material_id = material_id
        state.volume = state.rho = state.energy = state.pressure = state.modulus = state.temperature = 0.0
        state.centroid[0] = state.centroid[1] = state.centroid[2] = 0.0
        state.peak_pressure = state.pore_ratio = 0.0
        buffer[0].state_count = count + 1
    return slot


@jit_inline
def remove_state(buffer: Records, slot: int) -> None:
    count = buffer[0].state_count - 1
    for later_slot in range(slot, count):
        _copy_state(buffer[later_slot], buffer[later_slot + 1])
    buffer[0].state_count = count
