"""Programmed burn: an explosive's pressure is that of its products, times a prescribed burn fraction.

The fraction rises from 0 to 1 behind a front that moves from each detonator at the detonation speed. It is a
function of position and time, so it needs no storage. `detonators` has the columns in `layout`.
"""

import math

from eosplug.core.state import Array
from hydro.scheme import offsets
from hydro.scheme.layout import (
    AXIS_LOWER,
    AXIS_WIDTH,
    BURN_WIDTH,
    DETONATION_SPEED,
    DETONATOR_MATERIAL,
    DETONATOR_NORMAL,
    DETONATOR_POSITION,
    DETONATOR_TIME,
    LOCKING_DENSITY,
    RELEASED_DENSITY,
    RELEASED_ENERGY,
    Record,
    Records,
    Scratch,
    SweepPlan,
)

from .arithmetic import TINY, clip_value, fast_max
from .backend import block_range, grid_range, jit_device_function, jit_inline, jit_kernel
from .geometry import get_axis_index
from .tiles import get_mesh_index, get_padded_length, is_interior

type Position = tuple[float, float, float]


@jit_inline
def _compute_cell_center(cell: int, axes: Array) -> Position:
    """Return the centre of the cell with the flat index `cell`."""
    return (
        axes[0, AXIS_LOWER] + (get_axis_index(cell, axes, 0) + 0.5) * axes[0, AXIS_WIDTH],
        axes[1, AXIS_LOWER] + (get_axis_index(cell, axes, 1) + 0.5) * axes[1, AXIS_WIDTH],
        axes[2, AXIS_LOWER] + (get_axis_index(cell, axes, 2) + 0.5) * axes[2, AXIS_WIDTH],
    )


@jit_inline
def _compute_front_distance(
    detonators: Array, m: int, axes: Array, position: Position
) -> tuple[float, float]:
    """Return the distance of `position` from detonator `m`, and the cell width in that direction."""
    radius_squared = radial_width_squared = plane_distance = normal_width_squared = 0.0
    for a in range(3):
        offset = position[a] - detonators[m, DETONATOR_POSITION + a]
        normal = detonators[m, DETONATOR_NORMAL + a]
        radius_squared += offset * offset
        radial_width_squared += (offset * axes[a, AXIS_WIDTH]) ** 2
        plane_distance += offset * normal
        normal_width_squared += (normal * axes[a, AXIS_WIDTH]) ** 2
    if normal_width_squared > 0.0:
        return abs(plane_distance), math.sqrt(normal_width_squared)
    if radius_squared == 0.0:
        return 0.0, axes[0, AXIS_WIDTH]
    return math.sqrt(radius_squared), math.sqrt(radial_width_squared / radius_squared)


@jit_device_function
def _compute_burn_terms(
    detonators: Array, axes: Array, k: int, position: Position, time: float, rho: float, energy: float
) -> tuple[float, float, float]:
    """Return the burn fraction of material `k`, 1 if it is inert, and its unburnt part's terms in P and c².

    Unburnt explosive has c = D, so that the front crosses under one cell per step. It has no pressure below
    its locking density.

    A cell lights when the front enters it. Released products count as burnt wherever they are, because in a
    vacuum they can overtake the front.
    """
    fraction = speed = excess_density = 0.0
    for m in range(len(detonators)):
        if detonators[m, DETONATOR_MATERIAL] == k and fraction < 1.0:
            speed = detonators[m, DETONATION_SPEED]
            excess_density = fast_max(0.0, rho - detonators[m, LOCKING_DENSITY])
            distance, width = _compute_front_distance(detonators, m, axes, position)
            depth = speed * (time - detonators[m, DETONATOR_TIME]) - fast_max(0.0, distance - 0.5 * width)
            fraction = fast_max(
                fraction, clip_value(depth / (detonators[m, BURN_WIDTH] * width + TINY), 0.0, 1.0)
            )
            if rho < detonators[m, RELEASED_DENSITY] and energy < detonators[m, RELEASED_ENERGY]:
                fraction = 1.0
    sound_squared = (1.0 - fraction) * speed * speed
    return fraction if speed > 0.0 else 1.0, sound_squared * excess_density, sound_squared


@jit_device_function
def scale_pure_cells(scratch: Scratch, tile: Record, plan: SweepPlan) -> None:
    """Apply the burn fraction to the pressure and sound speed of the pure cells, after their EOS update."""
    padded_length = get_padded_length(tile)
    for i in block_range(tile.pencil_count * padded_length):
        if is_interior(i, padded_length) and scratch[offsets.NEW_MATERIAL_ID + i] >= 0.0:
            fraction, pressure, sound_squared = _compute_burn_terms(
                plan.detonators,
                plan.axes,
                int(scratch[offsets.NEW_MATERIAL_ID + i]),
                _compute_cell_center(get_mesh_index(i, tile, plan.stride, plan.pencil_stride), plan.axes),
                plan.burn_time,
                scratch[offsets.RHO + i],
                scratch[offsets.ENERGY + i],
            )
            if fraction < 1.0:
                scratch[offsets.PRESSURE + i] = fraction * scratch[offsets.PRESSURE + i] + pressure
                scratch[offsets.SOUND_SPEED + i] = math.sqrt(
                    fraction * scratch[offsets.SOUND_SPEED + i] ** 2 + sound_squared
                )


@jit_device_function
def scale_mixed_cell(states: Records, cell: int, plan: SweepPlan) -> None:
    """Apply the burn fraction to the `states` of the mixed cell `cell`, after their EOS lookups."""
    position = _compute_cell_center(cell, plan.axes)
    for slot in range(len(states)):
        state = states[slot]
        if state.volume > 0.0:
            fraction, pressure, sound_squared = _compute_burn_terms(
                plan.detonators,
                plan.axes,
                state.material_id,
                position,
                plan.burn_time,
                state.rho,
                state.energy,
            )
            if fraction < 1.0:
                state.pressure = fraction * state.pressure + pressure
                state.modulus = fraction * state.modulus + state.rho * sound_squared


@jit_kernel
def sample_burn_terms(detonators: Array, axes: Array, k: int, samples: Array, terms: Array) -> None:
    """Set `terms` [3, n] to `_compute_burn_terms` at `samples` [(x, y, z, time, rho, energy), n]."""
    for i in grid_range(samples.shape[1]):
        position = samples[0, i], samples[1, i], samples[2, i]
        terms[0, i], terms[1, i], terms[2, i] = _compute_burn_terms(
            detonators, axes, k, position, samples[3, i], samples[4, i], samples[5, i]
        )
