"""The multi-material remap: PLIC volume fluxes, with the materials of a cell ordered in layers.

Only the cells in `Workspace.interface_cells` are processed here. `states` is a state list, and
a `partition` is [(LOWER, UPPER, RETAINED), slot]: the volume that leaves through each face or stays, as
a fraction of the fixed cell's volume. Sub-cell layers, which PLIC cannot resolve, are advected by centroid.
"""

import math
from typing import Any

from eosplug.core.state import Array
from hydro.scheme import offsets
from hydro.scheme.layout import Integers, Record, Records, Scratch

from .arithmetic import TINY, clip_value, fast_max, fast_min
from .backend import jit_device_function, jit_inline
from .plic import compute_plic_weight, compute_slab_volume, intersect_subcell_layer
from .pressure_relaxation import REVERSIBLE, equilibrate_pressure
from .state_lists import decode_mixed_index, find_or_insert_state, get_states

LOWER, UPPER, RETAINED = range(3)
_MIN_PARTITION_FRACTION = 1e-14  # of the cell volume; a smaller piece is not split from a material
_GRADIENT_TIE_TOLERANCE = 1e-9  # closer gradients keep the material order, so round-off cannot change it
_MIN_RETAINED_MASS_FRACTION = 1e-6  # below this, a cell's velocity slope is set to zero
_LAYER_SLOT = 3  # column of `gradients`: row n holds the slot of the material in layer n


@jit_device_function
def compute_fraction_gradients(
    gradients: Array,
    cell: int,
    material_ids: Any,
    mixed_states: Records,
    neighbor_offsets: Integers,
    weights: Array,
) -> None:
    """Set `gradients[slot]` to Youngs's estimate of each state's volume fraction gradient at `cell`."""
    states = get_states(mixed_states, decode_mixed_index(material_ids[cell]))
    for slot in range(len(states)):
        gradients[slot, 0] = gradients[slot, 1] = gradients[slot, 2] = 0.0
    for m in range(len(neighbor_offsets)):
        neighbor_id = material_ids[cell + neighbor_offsets[m]]
        index = last_index = 0
        if neighbor_id < 0:
            index = decode_mixed_index(neighbor_id)
            last_index = index + mixed_states[index].state_count - 1
        for slot in range(len(states)):
            material_id = states[slot].material_id
            fraction = 1.0 if neighbor_id == material_id else 0.0
            if neighbor_id < 0:
                while index < last_index and mixed_states[index].material_id < material_id:
                    index += 1
                if mixed_states[index].material_id == material_id:
                    fraction = mixed_states[index].volume
            for a in range(3):
                gradients[slot, a] += weights[m, a] * fraction


@jit_inline
def _update_centroid(state: Record, fraction: float, gradient: Array) -> None:
    """Move the centroid to the PLIC side of the cell, for use if the material becomes a sub-cell layer."""
    magnitude = math.sqrt(gradient[0] ** 2 + gradient[1] ** 2 + gradient[2] ** 2)
    for a in range(3):
        plic_centroid = 0.5 * (1.0 - fraction) * gradient[a] / (magnitude + TINY)
        state.centroid[a] += compute_plic_weight(magnitude) * (plic_centroid - state.centroid[a])


@jit_inline
def _compute_layer_flux(state: Record, axis: int, sign: float, depth: float) -> float:
    """Return the volume of a sub-cell layer within the fraction `depth` of the face `sign` of `axis`."""
    return state.volume * intersect_subcell_layer(sign * state.centroid[axis], 0.5 - depth, 0.5)[0]


@jit_inline
def _compute_subcell_flux(
    states: Records, slot: int, dominant_slot: int, axis: int, sign: float, depth: float
) -> float:
    """Return `_compute_layer_flux` for `slot`. The material in `dominant_slot` fills what the rest leave."""
    if slot != dominant_slot:
        return _compute_layer_flux(states[slot], axis, sign, depth)
    total_volume = layer_flux = 0.0
    for j in range(len(states)):
        total_volume += states[j].volume
        layer_flux += 0.0 if j == dominant_slot else _compute_layer_flux(states[j], axis, sign, depth)
    return depth * total_volume - layer_flux


@jit_inline
def _insert_layer(gradients: Array, layer_count: int, slot: int, axis: int, sign: float) -> None:
    """Insert `slot` among the first `layer_count` layers, in decreasing order of gradient towards a face."""
    layer = layer_count
    while layer > 0:
        previous_slot = int(gradients[layer - 1, _LAYER_SLOT])
        if not sign * (gradients[slot, axis] - gradients[previous_slot, axis]) > _GRADIENT_TIE_TOLERANCE:
            break
        gradients[layer, _LAYER_SLOT] = previous_slot
        layer -= 1
    gradients[layer, _LAYER_SLOT] = slot


@jit_device_function
def _compute_material_fluxes(
    states: Records,
    gradients: Array,
    axis: int,
    side: int,
    swept_volume: float,
    lagrangian_volume: float,
    partition: Array,
) -> None:
    """Move the volume `swept_volume` from `partition[RETAINED]` to `partition[side]`.

    This is the onion-skin model: the materials lie in layers, ordered by their gradient towards the face,
    and each PLIC interface separates all earlier layers from the rest. `swept_volume` and
    `lagrangian_volume` are fractions of the fixed cell's volume.
    """
    sign = 1.0 if side == UPPER else -1.0
    later_volume = 0.0
    layer_count = dominant_slot = 0
    t = (axis + 1) % 3
    b = (axis + 2) % 3
    cumulative_fraction = normal_gradient = gradient_t = gradient_b = total_flux = 0.0
    for k in range(len(states)):
        dominant_slot = k if states[k].volume > states[dominant_slot].volume else dominant_slot
        if partition[RETAINED, k] > 0.0:
            _insert_layer(gradients, layer_count, k, axis, sign)
            layer_count += 1
            later_volume += partition[RETAINED, k]
            # The interface normal is half the gradient of the earlier layers minus half that of the rest.
            normal_gradient -= 0.5 * sign * gradients[k, axis]
            gradient_t -= 0.5 * gradients[k, t]
            gradient_b -= 0.5 * gradients[k, b]
    for layer in range(layer_count):
        k = int(gradients[layer, _LAYER_SLOT])
        available = partition[RETAINED, k]
        flux = swept_volume - total_flux
        later_volume -= available
        if layer < layer_count - 1:
            cumulative_fraction += states[k].volume / lagrangian_volume
            normal_gradient += sign * gradients[k, axis]
            gradient_t += gradients[k, t]
            gradient_b += gradients[k, b]
            tangential_gradient = math.sqrt(gradient_t**2 + gradient_b**2)
            depth = swept_volume / lagrangian_volume
            slab_volume = compute_slab_volume(
                cumulative_fraction, normal_gradient, tangential_gradient, depth
            )
            flux = lagrangian_volume * slab_volume - total_flux
            subcell_weight = 1.0 - compute_plic_weight(math.sqrt(normal_gradient**2 + tangential_gradient**2))
            if subcell_weight > 0.0:
                flux += subcell_weight * (
                    _compute_subcell_flux(states, k, dominant_slot, axis, sign, depth) - flux
                )
        # Bound the flux by this material's volume, and by what the later layers can supply.
        min_flux = swept_volume - total_flux - later_volume
        max_flux = fast_min(available, swept_volume - total_flux)
        flux = fast_max(0.0, fast_min(fast_max(flux, min_flux), max_flux))
        if fast_min(flux, available - flux) < _MIN_PARTITION_FRACTION * lagrangian_volume:
            flux = available if flux > 0.5 * available else 0.0
        partition[side, k] = flux
        partition[RETAINED, k] = available - flux
        total_flux += flux


@jit_device_function
def partition_mixed_cell(
    scratch: Scratch,
    i: int,
    states: Records,
    gradients: Array,
    axis: int,
    void_id: int,
    partition: Array,
) -> None:
    """Apply the Lagrangian step to the materials of the mixed cell `i`, and compute its outgoing fluxes.

    Updates `states`, fills `partition`, and overwrites the mass and energy flux of each outflow face.
    """
    volume = scratch[offsets.VOLUME + i]
    lagrangian_volume = scratch[offsets.LAGRANGIAN_VOLUME + i]
    if not is_cell_unchanged(scratch, i):
        equilibrate_pressure(
            states,
            lagrangian_volume / volume,
            scratch[offsets.MASS + i] * scratch[offsets.ENERGY + i] / volume,
            void_id,
            REVERSIBLE,
        )
        for k in range(len(states)):
            if states[k].volume > 0.0:
                _update_centroid(states[k], states[k].volume * volume / lagrangian_volume, gradients[k])
    for k in range(len(states)):
        partition[LOWER, k] = 0.0
        partition[UPPER, k] = 0.0
        partition[RETAINED, k] = states[k].volume
    outflow_mass = 0.0
    for side in range(2):
        face = i + side
        sign = 1.0 if side == UPPER else -1.0
        if sign * scratch[offsets.SWEPT_VOLUME + face] > 0.0:
            _compute_material_fluxes(
                states,
                gradients,
                axis,
                side,
                sign * scratch[offsets.SWEPT_VOLUME + face] / volume,
                lagrangian_volume / volume,
                partition,
            )
            mass = energy = 0.0
            for k in range(len(states)):
                mass += volume * partition[side, k] * states[k].rho
                energy += volume * partition[side, k] * states[k].rho * states[k].energy
            scratch[offsets.MASS_FLUX + face] = sign * mass
            scratch[offsets.ENERGY_FLUX + face] = sign * energy
            outflow_mass += mass
    if outflow_mass > (1.0 - _MIN_RETAINED_MASS_FRACTION) * scratch[offsets.MASS + i]:
        # Round-off in a velocity slope would exceed the momentum of the remaining mass.
        scratch[offsets.MAX_VELOCITY_SLOPE + i] = 0.0


@jit_inline
def _accumulate_flux(
    scratch: Scratch,
    i: int,
    side: int,
    lagrangian_states: Records,
    partitions: Array,
    axis: int,
    buffer: Records,
) -> None:
    """Add to the state list in `buffer` the volume that enters cell `i` through `side`, or that it retains.

    Until `remap_interface_cell` normalises them, `rho` holds mass, `energy` holds total internal energy,
    `centroid` holds the first moment of volume, and the history is weighted by mass.
    """
    volume = scratch[offsets.VOLUME + i]
    lower_inflow = fast_max(0.0, scratch[offsets.SWEPT_VOLUME + i])
    upper_swept_volume = fast_min(0.0, scratch[offsets.SWEPT_VOLUME + i + 1])
    # The piece occupies [start, start + piece_volume], in volume from the cell's lower face.
    if side == LOWER:
        start = 0.0
        piece_volume = lower_inflow
    elif side == RETAINED:
        start = lower_inflow
        piece_volume = volume + upper_swept_volume - lower_inflow
    else:
        start = volume + upper_swept_volume
        piece_volume = -upper_swept_volume
    if not piece_volume > 0.0:
        return
    donor = i if side == RETAINED else i + 2 * side - 1
    if scratch[offsets.MATERIAL_ID + donor] >= 0.0:
        state = buffer[find_or_insert_state(buffer, int(scratch[offsets.MATERIAL_ID + donor]), 0)]
        mass = piece_volume * scratch[offsets.RHO + i]
        energy = mass * scratch[offsets.ENERGY + i]
        if side != RETAINED:
            mass = abs(scratch[offsets.MASS_FLUX + i + side])
            energy = (1 - 2 * side) * scratch[offsets.ENERGY_FLUX + i + side]
        state.volume += piece_volume
        state.rho += mass
        state.energy += energy
        state.peak_pressure += mass * scratch[offsets.PEAK_PRESSURE + donor]
        state.pore_ratio += mass * scratch[offsets.PORE_RATIO + donor]
        state.centroid[axis] += piece_volume * ((start + 0.5 * piece_volume) / volume - 0.5)
        return
    # The donor's Lagrangian cell, in the same volume coordinate.
    lagrangian_volume = scratch[offsets.LAGRANGIAN_VOLUME + donor]
    donor_start = scratch[offsets.SWEPT_VOLUME + donor]
    donor_start += -scratch[offsets.VOLUME + donor] if side == LOWER else volume if side == UPPER else 0.0
    slot = 0
    for k in range(lagrangian_states[donor, 0].state_count):
        donor_state = lagrangian_states[donor, k]
        material_volume = (
            scratch[offsets.VOLUME + donor] * partitions[donor, RETAINED if side == RETAINED else 1 - side, k]
        )
        if material_volume > 0.0:
            slot = find_or_insert_state(buffer, donor_state.material_id, slot)
            state = buffer[slot]
            state.volume += material_volume
            state.rho += material_volume * donor_state.rho
            state.energy += material_volume * donor_state.rho * donor_state.energy
            state.peak_pressure += material_volume * donor_state.rho * donor_state.peak_pressure
            state.pore_ratio += material_volume * donor_state.rho * donor_state.pore_ratio
            lower = (start - donor_start) / lagrangian_volume - 0.5
            _, centroid = intersect_subcell_layer(
                donor_state.centroid[axis], lower, lower + piece_volume / lagrangian_volume
            )
            centroid = (donor_start + (centroid + 0.5) * lagrangian_volume) / volume - 0.5
            for a in range(3):
                state.centroid[a] += material_volume * (centroid if a == axis else donor_state.centroid[a])


@jit_inline
def is_single_material(scratch: Scratch, i: int) -> bool:
    """Return whether cell `i` was pure, and no other material enters it."""
    material_id = scratch[offsets.MATERIAL_ID + i]
    is_lower_inflow_same = (
        scratch[offsets.SWEPT_VOLUME + i] <= 0.0 or scratch[offsets.MATERIAL_ID + i - 1] == material_id
    )
    is_upper_inflow_same = (
        scratch[offsets.SWEPT_VOLUME + i + 1] >= 0.0 or scratch[offsets.MATERIAL_ID + i + 1] == material_id
    )
    return material_id >= 0.0 and is_lower_inflow_same and is_upper_inflow_same


@jit_device_function
def remap_interface_cell(
    scratch: Scratch, i: int, lagrangian_states: Records, partitions: Array, axis: int, buffer: Records
) -> int:
    """List in `buffer` the materials that stay in cell `i` or enter it, and set its new mass and energy.

    Returns the cell's material id, or -1 if it is mixed. The list is empty if only one material is involved.
    """
    buffer[0].state_count = 0
    if is_single_material(scratch, i):
        return int(scratch[offsets.MATERIAL_ID + i])
    for side in range(3):
        _accumulate_flux(scratch, i, side, lagrangian_states, partitions, axis, buffer)
    mass = energy = 0.0
    state_count = buffer[0].state_count
    for slot in range(state_count):
        state = buffer[slot]
        mass += state.rho
        energy += state.energy
        for a in range(3):
            state.centroid[a] = clip_value(state.centroid[a] / state.volume, -0.5, 0.5)
        state.energy /= state.rho
        state.peak_pressure /= state.rho
        state.pore_ratio /= state.rho
        state.rho /= state.volume
        state.volume /= scratch[offsets.VOLUME + i]
    scratch[offsets.NEW_MASS + i] = mass
    scratch[offsets.NEW_ENERGY + i] = energy
    if state_count == 0:  # a face velocity is NaN, so the sweep fails
        return 0
    return buffer[0].material_id if state_count == 1 else -1


@jit_inline
def is_cell_unchanged(scratch: Scratch, i: int) -> bool:
    """Return whether cell `i` had no flux and no work. Skipping it keeps a plane flow identical to 1D."""
    return (
        scratch[offsets.SWEPT_VOLUME + i] == 0.0
        and scratch[offsets.SWEPT_VOLUME + i + 1] == 0.0
        and scratch[offsets.WORK + i] == 0.0
    )
