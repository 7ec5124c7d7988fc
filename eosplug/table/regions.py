"""Which region of the phase diagram contains a state: one phase, two, or three at a triple point.

The cell map gives each cell of the spline a type. Most cells lie wholly in one phase, and need no other test.
"""

import math
from typing import Any

import numpy as np

from eosplug.jit.decorators import jit_inline, jit_internal
from eosplug.jit.intrinsics import cast_pointer, mark_noinline
from eosplug.jit.simd import clamp, gather_doubles, to_index
from eosplug.table import layout
from eosplug.table.coexistence import (
    Mixture,
    bisect_segments,
    evaluate_first_tie_line,
    get_first_step,
    get_probe_index,
    get_search_keys,
    solve_mixture,
)
from eosplug.table.spline import (
    CellLocation,
    ScaledState,
    SplineValue,
    compute_state_from_entropy,
    get_corner_index,
    interpolate_entropy,
    locate_cell,
)


@jit_inline
def has_regions(table: Any) -> bool:
    return table[layout.CELL_MAP] != 0.0


@jit_inline
def get_cell_map(table: Any) -> Any:
    return cast_pointer(table, int(table[layout.CELL_MAP]), np.int16)


@jit_inline
def get_map_index(table: Any, volume: CellLocation, thermal: CellLocation) -> Any:
    return to_index(volume.cell * table[layout.CELL_MAP_STRIDE] + thermal.cell)


@jit_inline
def get_cell_types(table: Any) -> Any:
    return cast_pointer(table, int(table[layout.CELL_TYPES]), np.int32)


@jit_inline
def get_type_field(table: Any, cell_type: int, field: int) -> Any:
    return np.int64(get_cell_types(table)[cell_type + field])


@jit_inline
def get_pure_phase(table: Any, cell_type: int, u: float) -> int:
    """Return the phase of the layer that `cell_type` evaluates first."""
    return get_type_field(table, cell_type, layout.TYPE_PHASE + (u > table[layout.VAPOUR_VOLUME]))


@jit_inline
def get_cell_status(table: Any, volume: CellLocation, w: float) -> int:
    """Return the status bits of the cell nearest to `w`. The table must have regions."""
    thermal = locate_cell(table, layout.W_PATCHES, clamp(w, table[layout.W_LOW], table[layout.W_HIGH]))
    cell_type = np.int64(get_cell_map(table)[get_map_index(table, volume, thermal)])
    return get_type_field(table, cell_type, layout.TYPE_STATUS)


@jit_inline
def has_cell_status(table: Any) -> bool:
    return has_regions(table) and table[layout.HAS_CELL_STATUS] != 0.0


@jit_inline
def get_row_size(table: Any) -> int:
    return layout.ROW_SEGMENT_RANGES + 2 * int(table[layout.CURVE_COUNT]) + 2


@jit_inline
def get_segment_range(table: Any, row: Any, curve: Any) -> tuple[Any, Any]:
    """Return the first index and the count of the segments of `curve` whose tie lines cross `row`."""
    index = to_index(row * float(get_row_size(table)) + 2.0 * curve)
    return gather_doubles(table, int(table[layout.ROWS]) + layout.ROW_SEGMENT_RANGES, index, 2)


@jit_inline
def get_thermal_bounds(table: Any, volume: CellLocation) -> tuple[float, float]:
    """Return the bounds of w beyond which states are extrapolated. Both lie outside the temperature range."""
    if not has_regions(table):
        return table[layout.W_LOW], table[layout.W_HIGH]
    size = get_row_size(table)
    i = int(table[layout.ROWS]) + int(volume.cell) * size + layout.ROW_W_BOUNDS
    return (
        table[i] + volume.fraction * (table[i + size] - table[i]),
        table[i + 1] + volume.fraction * (table[i + 1 + size] - table[i + 1]),
    )


@jit_inline
def search_curve(
    table: Any, input_variable: int, target: float, u: float, first: float, count: float
) -> tuple[float, Mixture]:
    """Find the segment in [first, first + count) whose tie line passes through a state, and the mixture."""
    keys = get_search_keys(table, input_variable)
    segment = first
    last = first + count - 1.0
    step = get_first_step(count)
    while step >= 1.0:
        segment = bisect_segments(keys, get_probe_index(segment, last, step), target, u, segment, last, step)
        step *= 0.5
    return segment, solve_mixture(table, input_variable, target, u, segment)


@jit_inline
def may_pressure_decrease(table: Any, curve: int) -> bool:
    return (
        curve >= layout.MAX_FLAGGED_CURVES or int(table[layout.DECREASING_PRESSURE_CURVES]) >> curve & 1 == 1
    )


@jit_inline
def find_decreasing_roots(table: Any, u: float, volume: CellLocation, pressure: float) -> tuple[float, float]:
    """Find energies at which a mixture has `pressure` and P decreases with energy.

    Returns the maximum below the temperature range and the minimum within it, each infinite if there is none.
    """
    keys = get_search_keys(table, layout.PRESSURE_INPUT)
    below_range = -math.inf
    in_range = math.inf
    for curve in range(int(table[layout.CURVE_COUNT])):
        if not may_pressure_decrease(table, curve):
            continue
        first, count = get_segment_range(table, volume.cell, curve)
        last = int(first + count) - 1
        for k in range(int(first), last + 1):
            if keys[layout.KEY_SIZE * k] >= pressure and (
                k == last or pressure > keys[layout.KEY_SIZE * (k + 1)]
            ):
                mixture = solve_mixture(table, layout.PRESSURE_INPUT, pressure, u, float(k))
                if mixture.is_on_segment and mixture.end_product <= 0.0 and mixture.state.gruneisen < 0.0:
                    if mixture.state.temperature < table[layout.T_LOW]:
                        below_range = max(below_range, mixture.energy)
                    else:
                        in_range = min(in_range, mixture.energy)
    return below_range, in_range


@jit_inline
def compute_vertex_fraction(table: Any, triangle: int, vertex: int, u: float, e: float) -> float:
    i = triangle + layout.TRIANGLE_EDGES + 4 * vertex
    return table[i] * e + table[i + 1] * u - table[i + 2]


@jit_inline
def find_triangle(table: Any, u: float, e: float) -> int:
    """Return the index in `table` of the triple point whose triangle contains (`u`, `e`), or zero."""
    for k in range(int(table[layout.TRIANGLE_COUNT])):
        i = int(table[layout.TRIANGLES]) + k * layout.TRIANGLE_SIZE
        is_inside = table[i + layout.TRIANGLE_U_BOUNDS] <= u < table[i + layout.TRIANGLE_U_BOUNDS + 1]
        for vertex in range(3):
            tolerance = table[i + layout.TRIANGLE_TOLERANCES + vertex]
            is_inside = is_inside and compute_vertex_fraction(table, i, vertex, u, e) >= -tolerance
        if is_inside:
            return i
    return 0


@jit_inline
def _evaluate_triple_point(table: Any, triangle: int, u: float, e: float) -> tuple[ScaledState, int]:
    """Evaluate a triple point, with constant P and T. The phase, c and cv are the hotter mixture's."""
    is_dense = u < table[triangle + layout.TRIANGLE_SPLIT_VOLUME]
    segment = table[triangle + layout.TRIANGLE_HOT_SEGMENTS + is_dense]
    hot, hot_energy, phase = evaluate_first_tie_line(table, segment, u)
    entropy = hot.entropy + (e - hot_energy) / hot.temperature
    return ScaledState(
        hot.pressure, hot.temperature, hot.sound_speed_squared, entropy, hot.cv, hot.gruneisen
    ), phase


@jit_internal
def _find_nearest_mixture(table: Any, u: float, row: float, e: float) -> Mixture:
    """Evaluate the mixture at the nearest tie line: the fallback for a state that is in no region."""
    mark_noinline()
    keys = get_search_keys(table, layout.ENERGY_INPUT)
    nearest = 0
    min_distance = math.inf
    for curve in range(int(table[layout.CURVE_COUNT])):
        first, count = get_segment_range(table, row, curve)
        for k in range(int(first), int(first + count)):
            residual = keys[layout.KEY_SIZE * k] + keys[layout.KEY_SIZE * k + 1] * u - e
            if abs(residual) < min_distance:
                nearest = k - (residual > 0.0 and k > first)
                min_distance = abs(residual)
    return solve_mixture(table, layout.ENERGY_INPUT, e, u, float(nearest))


@jit_internal
def _evaluate_layer(
    table: Any, offset: int, u: float, volume: CellLocation, cold: SplineValue, thermal: CellLocation
) -> ScaledState:
    mark_noinline()
    corner = get_corner_index(table, volume, thermal) + offset
    return compute_state_from_entropy(
        u, volume, thermal, cold, interpolate_entropy(table, corner, volume, thermal)
    )


@jit_inline
def evaluate_equilibrium(
    table: Any, u: float, volume: CellLocation, cold: SplineValue, w: float
) -> tuple[ScaledState, int, bool]:
    """Return the state and phase at a `w` within `get_thermal_bounds`, and whether phases coexist there."""
    thermal = locate_cell(table, layout.W_PATCHES, clamp(w, table[layout.W_LOW], table[layout.W_HIGH]))
    if not has_regions(table):
        return _evaluate_layer(table, 0, u, volume, cold, thermal), 0, False
    cell_type = np.int64(get_cell_map(table)[get_map_index(table, volume, thermal)])
    phase = get_pure_phase(table, cell_type, u)
    if cell_type >= int(table[layout.PURE_TYPES_END]):
        e = cold.value + w
        curve = get_type_field(table, cell_type, layout.TYPE_CURVE)
        curve_count = int(table[layout.CURVE_COUNT])
        is_simple = get_type_field(table, cell_type, layout.TYPE_IS_SIMPLE) != 0
        for _ in range(1 if is_simple else curve_count):
            curve = curve if curve < curve_count else 0
            first, count = get_segment_range(table, volume.cell, curve)
            if count > 0.0:
                mixture = search_curve(table, layout.ENERGY_INPUT, e, u, first, count)[1]
                if mixture.is_on_segment and mixture.end_product <= 0.0:
                    return mixture.state, int(mixture.phase), True
            curve += 1
        triangle = 0 if is_simple else find_triangle(table, u, e)
        if triangle:
            scaled_state, phase = _evaluate_triple_point(table, triangle, u, e)
            return scaled_state, phase, True
        if phase == layout.NO_PHASE:
            mixture = _find_nearest_mixture(table, u, volume.cell, e)
            return mixture.state, int(mixture.phase), True
    offset = get_type_field(table, cell_type, layout.TYPE_LAYER_OFFSET)
    scaled_state = _evaluate_layer(table, offset, u, volume, cold, thermal)
    competing_mask = get_type_field(table, cell_type, layout.TYPE_COMPETING_MASK)
    competing_type = get_type_field(table, cell_type, layout.TYPE_FIRST_PURE)
    while competing_mask > 0:
        if competing_mask & 1:
            offset = get_type_field(table, competing_type, layout.TYPE_LAYER_OFFSET)
            competing = _evaluate_layer(table, offset, u, volume, cold, thermal)
            if competing.entropy > scaled_state.entropy:
                scaled_state = competing
                phase = get_pure_phase(table, competing_type, u)
        competing_mask >>= 1
        competing_type += layout.CELL_TYPE_WORDS
    return scaled_state, phase, False
