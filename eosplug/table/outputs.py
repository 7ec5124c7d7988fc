"""The output buffers of a batch lookup."""

import math
from typing import Any, NamedTuple

import numpy as np

from eosplug.core.state import Array
from eosplug.jit.decorators import jit_inline
from eosplug.jit.intrinsics import cast_pointer, get_data_pointer, offset_pointer, prefetch_lines
from eosplug.jit.simd import SIMD_WIDTH, compare_less_equal, fabs, sqrt, store_vector
from eosplug.table import layout
from eosplug.table.extrapolation import INVALID, PointState
from eosplug.table.point import MIN_SOUND_SPEED_SQUARED, compute_range_mask
from eosplug.table.spline import ScaledState

# Bits of `Outputs.fields`. The last is an option: a failed inversion gives NaN, not the nearest state.
ENERGY, PRESSURE, TEMPERATURE, SOUND_SPEED, ENTROPY, CV, GRUNEISEN, PHASE, STATUS, NAN_IF_INVALID = (
    1 << k for k in range(10)
)
REAL_FIELD_COUNT = 7
CLOSURE_FIELDS = PRESSURE | TEMPERATURE | SOUND_SPEED | STATUS
ALL_FIELDS = NAN_IF_INVALID - 1


class Outputs(NamedTuple):
    """A pointer for each field. Only those whose bit is in `fields` are used."""

    fields: int
    energy: Any
    pressure: Any
    temperature: Any
    sound_speed: Any
    entropy: Any
    cv: Any
    gruneisen: Any
    phase: Any
    status: Any


@jit_inline
def _get_row(fields: int, field: int, values: Array, start: int) -> Any:
    row = 0
    for bit in range(REAL_FIELD_COUNT):
        row += (fields & (field - 1)) >> bit & 1
    return cast_pointer(get_data_pointer(values), row * values.shape[1] + start, np.float64)


@jit_inline
def make_outputs(fields: int, values: Array, codes: Any, start: int) -> Outputs:
    """Return pointers to column `start` of `values` and `codes`.

    `values` has a row for each real field in `fields`, in bit order. The last row of the uint8 array `codes`
    is the status, and its first is the phase if that is in `fields`.
    """
    return Outputs(
        fields,
        _get_row(fields, ENERGY, values, start),
        _get_row(fields, PRESSURE, values, start),
        _get_row(fields, TEMPERATURE, values, start),
        _get_row(fields, SOUND_SPEED, values, start),
        _get_row(fields, ENTROPY, values, start),
        _get_row(fields, CV, values, start),
        _get_row(fields, GRUNEISEN, values, start),
        cast_pointer(get_data_pointer(codes), start, np.uint8),
        cast_pointer(get_data_pointer(codes), codes.size - codes.shape[1] + start, np.uint8),
    )


@jit_inline
def advance_outputs(outputs: Outputs, count: int) -> Outputs:
    return Outputs(
        outputs.fields,
        offset_pointer(outputs.energy, count),
        offset_pointer(outputs.pressure, count),
        offset_pointer(outputs.temperature, count),
        offset_pointer(outputs.sound_speed, count),
        offset_pointer(outputs.entropy, count),
        offset_pointer(outputs.cv, count),
        offset_pointer(outputs.gruneisen, count),
        offset_pointer(outputs.phase, count),
        offset_pointer(outputs.status, count),
    )


@jit_inline
def make_scratch_outputs(fields: int, memory: Any, capacity: int) -> Outputs:
    """Lay out outputs for `capacity` states in `(REAL_FIELD_COUNT + 1) * capacity` doubles of `memory`."""
    codes = cast_pointer(memory, REAL_FIELD_COUNT * capacity, np.uint8)
    return Outputs(
        fields,
        memory,
        cast_pointer(memory, capacity, np.float64),
        cast_pointer(memory, 2 * capacity, np.float64),
        cast_pointer(memory, 3 * capacity, np.float64),
        cast_pointer(memory, 4 * capacity, np.float64),
        cast_pointer(memory, 5 * capacity, np.float64),
        cast_pointer(memory, 6 * capacity, np.float64),
        codes,
        cast_pointer(codes, capacity, np.uint8),
    )


@jit_inline
def store_group(table: Any, outputs: Outputs, i: int, energy: Any, scaled_state: ScaledState) -> int:
    """Store a SIMD group at index `i`, in the caller's units, with status zero and without its phase.

    Returns a bit mask of the lanes whose T is in range and whose sound speed, if requested, is real.
    """
    fields = outputs.fields
    unit = table[layout.ENERGY_UNIT]
    is_valid = compute_range_mask(table, layout.T_LOW, scaled_state.temperature)
    pressure = scaled_state.pressure * table[layout.PRESSURE_UNIT]
    if fields & ENERGY:
        store_vector(outputs.energy, i, energy * unit)
    if fields & PRESSURE:
        store_vector(outputs.pressure, i, pressure)
    if fields & TEMPERATURE:
        store_vector(outputs.temperature, i, scaled_state.temperature)
    if fields & (SOUND_SPEED | STATUS):
        is_valid &= compare_less_equal(MIN_SOUND_SPEED_SQUARED, scaled_state.sound_speed_squared)
    if fields & SOUND_SPEED:
        store_vector(outputs.sound_speed, i, sqrt(fabs(scaled_state.sound_speed_squared) * unit))
    if fields & ENTROPY:
        store_vector(outputs.entropy, i, scaled_state.entropy * unit)
    if fields & CV:
        store_vector(outputs.cv, i, scaled_state.cv * unit)
    if fields & GRUNEISEN:
        store_vector(outputs.gruneisen, i, scaled_state.gruneisen)
    if fields & STATUS:
        for lane in range(SIMD_WIDTH):
            outputs.status[i + lane] = 0
    return is_valid


@jit_inline
def prefetch_fields(outputs: Outputs, i: int) -> None:
    """Prefetch the output cache lines of the most used fields of state `i`."""
    if outputs.fields & ENERGY:
        prefetch_lines(outputs.energy, i, (0,))
    if outputs.fields & PRESSURE:
        prefetch_lines(outputs.pressure, i, (0,))
    if outputs.fields & TEMPERATURE:
        prefetch_lines(outputs.temperature, i, (0,))
    if outputs.fields & SOUND_SPEED:
        prefetch_lines(outputs.sound_speed, i, (0,))


@jit_inline
def read_state(outputs: Outputs, i: int) -> tuple[float, PointState]:
    """Read the energy and state at index `i`. Every pointer in `outputs` must be valid."""
    return outputs.energy[i], PointState(
        outputs.pressure[i],
        outputs.temperature[i],
        outputs.sound_speed[i],
        outputs.entropy[i],
        outputs.cv[i],
        outputs.gruneisen[i],
        int(np.int64(outputs.status[i])),
        int(np.int64(outputs.phase[i])),
    )


@jit_inline
def write_state(outputs: Outputs, i: int, energy: float, state: PointState) -> None:
    fields = outputs.fields
    if fields & ENERGY:
        outputs.energy[i] = energy
    if fields & PRESSURE:
        outputs.pressure[i] = state.pressure
    if fields & TEMPERATURE:
        outputs.temperature[i] = state.temperature
    if fields & SOUND_SPEED:
        outputs.sound_speed[i] = state.sound_speed
    if fields & ENTROPY:
        outputs.entropy[i] = state.entropy
    if fields & CV:
        outputs.cv[i] = state.cv
    if fields & GRUNEISEN:
        outputs.gruneisen[i] = state.gruneisen
    if fields & PHASE:
        outputs.phase[i] = state.phase
    if fields & STATUS:
        outputs.status[i] = state.status


@jit_inline
def write_solution(outputs: Outputs, i: int, energy: float, state: PointState, is_matched: bool) -> None:
    """`write_state` for the result of a search, which is INVALID unless `is_matched`."""
    if not is_matched:
        p, t, c, s, cv, gruneisen, status, phase = state
        if outputs.fields & NAN_IF_INVALID:
            energy = p = t = c = s = cv = gruneisen = math.nan
        state = PointState(p, t, c, s, cv, gruneisen, status | INVALID, phase)
    write_state(outputs, i, energy, state)
