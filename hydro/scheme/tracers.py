"""Lagrangian tracers: points that move with one material and sample its state."""

import math

import numpy as np

from eosplug.core.state import Array
from hydro.scheme.layout import ENERGY_FIELD, GHOST_COUNT, RHO_FIELD, Cells, Integers, Record, Records

from .arithmetic import clip_value
from .backend import grid_range, jit_device_function, jit_inline, jit_kernel
from .state_lists import decode_mixed_index, find_state

# Columns of a tracer's row. Position and velocity have one per axis.
POSITION = 0
VELOCITY = 3
RHO = 6  # of the matrix
ENERGY = 7
PORE_RATIO = 8
PRESSURE = 9  # of the cell, after spall
DEVIATOR = 10  # one column for each strain component of the mesh
COLUMN_COUNT = DEVIATOR + 6
SAMPLE_SIZE = COLUMN_COUNT + 3
OUTFLOW, WALL, PERIODIC = range(3)
# One axis of the mesh, and the local block's range on it. `field` is the index of its velocity.
AXIS_DTYPE = np.dtype(
    [(name, np.float64) for name in ("lower", "width")]
    + [
        (name, np.int64) for name in ("cells", "start", "stop", "stride", "lower_side", "upper_side", "field")
    ],
    align=True,
)
_MIN_MATERIAL_FRACTION = 0.25  # below this local volume fraction, a tracer drifts towards its material
_MAX_DRIFT_FACTOR = 0.5  # of the distance to its material, per step
_FALLBACK_WEIGHT = 1e-12  # of the other materials' velocity, which applies where the tracer's is absent


@jit_inline
def _apply_boundary(x: float, axis: Record) -> float:
    """Return `x` wrapped at a periodic boundary, clamped at a wall, or NaN beyond an outflow boundary."""
    length = axis.cells * axis.width
    if axis.lower <= x <= axis.lower + length:
        return x
    side = axis.lower_side if x < axis.lower else axis.upper_side
    if side == PERIODIC:
        return axis.lower + (x - axis.lower) % length
    return clip_value(x, axis.lower, axis.lower + length) if side == WALL else math.nan


@jit_device_function
def _sample_material(
    tracer: Array,
    k: int,
    cells: Cells,
    pore_field: int,
    axes: Records,
    stress_fields: Integers,
    sample: Array,
) -> float:
    """Interpolate the state of material `k` at `tracer` into `sample`, and return its volume fraction.

    The POSITION columns receive the offset to the material's centroid, in cell widths.
    """
    material_fraction = total_weight = 0.0
    for corner in range(1 << len(axes)):
        cell = 0
        weight = 1.0
        for a in range(len(axes)):
            coordinate = (tracer[POSITION + a] - axes[a].lower) / axes[a].width - 0.5
            index = int(math.floor(coordinate)) + (corner >> a & 1)  # noqa: RUF046 (a float on a GPU)
            sample[COLUMN_COUNT + a] = index - coordinate
            weight *= 1.0 - abs(index - coordinate)
            cell += (index - axes[a].start + GHOST_COUNT) * axes[a].stride
        material_id = cells.material_ids[cell]
        material_weight = weight if material_id == k else 0.0
        state_index = 0
        if material_id < 0:
            state_index = find_state(cells.mixed_states, decode_mixed_index(material_id), k)
            material_weight = weight * cells.mixed_states[state_index].volume if state_index >= 0 else 0.0
        if material_weight > 0.0:
            material_fraction += material_weight
            state = cells.mixed_states[state_index]
            pore_ratio = 0.0
            if pore_field >= 0:
                pore_ratio = state.pore_ratio if material_id < 0 else cells.fields[pore_field, cell]
            rho = state.rho if material_id < 0 else cells.fields[RHO_FIELD, cell]
            sample[PORE_RATIO] += material_weight * pore_ratio
            sample[RHO] += material_weight * ((1.0 + pore_ratio) * rho)
            sample[ENERGY] += material_weight * (
                state.energy if material_id < 0 else cells.fields[ENERGY_FIELD, cell]
            )
            sample[PRESSURE] += material_weight * cells.fields[stress_fields[0], cell]
            for j in range(2, len(stress_fields)):
                deviator = 2.0 * cells.fields[stress_fields[1], cell] * cells.fields[stress_fields[j], cell]
                sample[DEVIATOR + j - 2] += material_weight * deviator
        weight = material_weight + _FALLBACK_WEIGHT * weight
        total_weight += weight
        for a in range(len(axes)):
            sample[POSITION + a] += material_weight * sample[COLUMN_COUNT + a]
            sample[VELOCITY + a] += weight * cells.fields[axes[a].field, cell]
    for a in range(len(axes)):
        sample[POSITION + a] /= material_fraction + 1e-300
        sample[VELOCITY + a] /= total_weight
    for column in range(RHO, COLUMN_COUNT):
        sample[column] /= material_fraction
    return material_fraction


@jit_kernel
def advance_tracers(
    tracers: Array,
    tracer_material_ids: Integers,
    cells: Cells,
    pore_field: int,
    axes: Records,
    stress_fields: Integers,
    dt: float,
    scratch: Array,
) -> None:
    """Advance each tracer by `dt` with Heun's method. `scratch` is [tracer, SAMPLE_SIZE].

    `pore_field` is the index of the pore ratio in `cells.fields`, or -1.
    `stress_fields` indexes the pressure and, with strength, the shear modulus and each strain component.
    Rows of tracers in other mesh blocks are set to zero, so that a sum over ranks gives every tracer.
    """
    for n in grid_range(len(tracers)):
        tracer = tracers[n]
        sample = scratch[n]
        has_left_mesh = False
        is_local = True
        for a in range(len(axes)):
            axis = axes[a]
            x = tracer[POSITION + a] = _apply_boundary(tracer[POSITION + a] + dt * tracer[VELOCITY + a], axis)
            has_left_mesh |= math.isnan(x)
            is_local &= (
                axis.start <= clip_value((x - axis.lower) / axis.width, 0.0, axis.cells - 0.5) < axis.stop
            )
        if has_left_mesh or not is_local:
            for column in range(COLUMN_COUNT):
                tracer[column] = math.nan if has_left_mesh else 0.0
            continue
        for column in range(COLUMN_COUNT):
            sample[column] = 0.0
        material_fraction = _sample_material(
            tracer, tracer_material_ids[n], cells, pore_field, axes, stress_fields, sample
        )
        drift_factor = (
            _MAX_DRIFT_FACTOR * clip_value(1.0 - material_fraction / _MIN_MATERIAL_FRACTION, 0.0, 1.0)
            if dt > 0.0
            else 0.0
        )
        for a in range(len(axes)):
            correction = 0.5 * dt * (sample[VELOCITY + a] - tracer[VELOCITY + a])
            correction += drift_factor * sample[POSITION + a] * axes[a].width
            tracer[POSITION + a] = _apply_boundary(tracer[POSITION + a] + correction, axes[a])
        for column in range(VELOCITY, COLUMN_COUNT):
            tracer[column] = sample[column]
