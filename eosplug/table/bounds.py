"""Validation of a table's header and records against its array's size. A lookup checks no index."""

import math
from typing import Any

import numpy as np

from eosplug.core.state import Array
from eosplug.jit.decorators import jit_cached, jit_inline
from eosplug.jit.intrinsics import get_data_pointer
from eosplug.jit.simd import get_doubled_exponent, multiply_add
from eosplug.table import layout
from eosplug.table.regions import get_cell_map, get_row_size, get_segment_range, get_type_field, has_regions

_MAX_INDEX = 2**31  # of the lookup's 32-bit lanes
_SEGMENT_LENGTH = layout.SEGMENT_SIZE + len(layout.INPUT_NAMES) * layout.KEY_SIZE


@jit_inline
def _find_last_cell(table: Any, size: int, low: int, patches: int) -> float:
    """Return the maximum cell index on one axis, or NaN if the axis's records are invalid."""
    start = table[low]
    stop = table[low + 1]
    max_position = 0.0
    if not 1e-300 < start <= stop < 1e300:
        return math.nan
    octave_start = start
    octave_end = 2.0**-1000
    while octave_start <= stop:
        octave = get_doubled_exponent(octave_start)
        if not layout.HEADER_SIZE <= table[patches] + octave < size - 2:
            return math.nan
        record = int(table[patches]) + octave
        while octave_end <= octave_start:
            octave_end *= 2.0
        for coordinate in (octave_start, min(octave_end, stop)):
            position = multiply_add(coordinate, table[record], table[record + 1])
            if not 0.0 <= position < size:
                return math.nan
            max_position = max(max_position, position)
        octave_start = octave_end
    return float(math.floor(max_position))


@jit_inline
def _is_index(value: float, limit: float) -> bool:
    """Whether `value` is an integer from 0 to `limit`."""
    return 0.0 <= value <= limit and value == math.floor(value)


@jit_inline
def _is_block_inside(table: Any, size: int, entry: int, length: float) -> bool:
    """Whether `length` doubles, starting at the index `table[entry]`, fit in the array."""
    return length >= 0.0 and _is_index(table[entry], size - length)


@jit_inline
def _is_cell_inside(table: Any, size: int, cell_type: int, corner: int) -> bool:
    """Whether the record of `cell_type` is in bounds, and its coefficients for the cell `corner`."""
    if cell_type < 0 or table[layout.CELL_TYPES] + (cell_type + layout.CELL_TYPE_WORDS + 1) // 2 > size:
        return False
    index = corner + get_type_field(table, cell_type, layout.TYPE_LAYER_OFFSET)
    has_curve = 0 <= get_type_field(table, cell_type, layout.TYPE_CURVE) <= table[layout.CURVE_COUNT]
    return (
        has_curve and index >= 0 and table[layout.ENTROPY] + index + 3.0 * table[layout.STRIDE] + 3.0 < size
    )


@jit_inline
def _are_cells_inside(table: Any, size: int, row_count: int, column_count: int) -> bool:
    map_stride = table[layout.CELL_MAP_STRIDE]
    map_length = (row_count - 1) * map_stride + column_count
    if not (
        _is_index(map_stride, size)
        and map_length < _MAX_INDEX
        and _is_block_inside(table, size, layout.CELL_MAP, map_length / 4)
    ):
        return False
    if not (
        _is_block_inside(table, size, layout.CELL_TYPES, 0.0)
        and row_count * table[layout.STRIDE] + column_count < _MAX_INDEX
    ):
        return False
    for row in range(row_count):
        for column in range(column_count):
            cell_type = np.int64(get_cell_map(table)[row * int(map_stride) + column])
            corner = row * int(table[layout.STRIDE]) + column
            if not _is_cell_inside(table, size, cell_type, corner):
                return False
            competing_mask = get_type_field(table, cell_type, layout.TYPE_COMPETING_MASK)
            competing_type = get_type_field(table, cell_type, layout.TYPE_FIRST_PURE)
            while competing_mask > 0:
                if competing_mask & 1 and not _is_cell_inside(table, size, competing_type, corner):
                    return False
                competing_mask >>= 1
                competing_type += layout.CELL_TYPE_WORDS
    return True


@jit_inline
def _are_curves_inside(table: Any, size: int, row_count: int) -> bool:
    segment_count = table[layout.SEGMENT_COUNT]
    triangle_count = table[layout.TRIANGLE_COUNT]
    if not (
        _is_index(table[layout.CURVE_COUNT], size)
        and _is_index(segment_count, size)
        and _is_index(triangle_count, size)
    ):
        return False
    is_inside = (
        _is_block_inside(table, size, layout.ROWS, float((row_count + 1) * get_row_size(table)))
        and _is_block_inside(table, size, layout.SEGMENTS, segment_count * _SEGMENT_LENGTH)
        and _is_block_inside(table, size, layout.TRIANGLES, triangle_count * layout.TRIANGLE_SIZE)
    )
    for row in range(row_count if is_inside else 0):
        for curve in range(int(table[layout.CURVE_COUNT]) + 1):
            first, count = get_segment_range(table, float(row), curve)
            is_inside &= _is_index(first, segment_count - 1.0) and _is_index(count, segment_count - first)
    for k in range(int(triangle_count) if is_inside else 0):
        i = int(table[layout.TRIANGLES]) + k * layout.TRIANGLE_SIZE + layout.TRIANGLE_HOT_SEGMENTS
        is_inside &= _is_index(table[i], segment_count - 1.0) and _is_index(table[i + 1], segment_count - 1.0)
    return is_inside


@jit_inline
def _is_guess_table_inside(table: Any, size: int, entry: int) -> bool:
    if not _is_block_inside(table, size, entry, 2.0 * layout.GUESS_SIZE):
        return False
    columns = int(table[entry])
    rows = columns + layout.GUESS_SIZE
    stride = table[columns + layout.GUESS_STRIDE]
    last_row = _find_last_cell(table, size, rows + layout.GUESS_BOUNDS, rows + layout.GUESS_PATCHES)
    last_column = _find_last_cell(table, size, columns + layout.GUESS_BOUNDS, columns + layout.GUESS_PATCHES)
    length = (last_row + 1.0) * stride + last_column + 2.0
    return (
        _is_index(stride, size)
        and length < _MAX_INDEX
        and _is_block_inside(table, size, columns + layout.GUESS_VALUES, length / 2)
    )


@jit_inline
def is_in_bounds(table: Any, size: int) -> bool:
    """Whether every lookup stays within the `size` doubles at the pointer `table`."""
    if size < layout.HEADER_SIZE:
        return False
    row = _find_last_cell(table, size, layout.U_LOW, layout.U_PATCHES)
    column = _find_last_cell(table, size, layout.W_LOW, layout.W_PATCHES)
    cold = table[layout.COLD_CURVE]
    entropy = table[layout.ENTROPY]
    stride = table[layout.STRIDE]
    if not (cold > 0.0 and entropy > 0.0 and stride > 0.0 and cold + row + 3.0 < size and column >= 0.0):
        return False
    for entry in range(layout.DENSITY_GUESS, layout.ENERGY_GUESS + len(layout.INPUT_NAMES)):
        if table[entry] != 0.0 and not _is_guess_table_inside(table, size, entry):
            return False
    if not has_regions(table):
        return entropy + (row + 3.0) * stride + column + 3.0 < size
    row_count = int(row) + 1
    column_count = int(column) + 1
    is_small = (
        _is_index(stride, size) and row_count * column_count <= 4 * size
    )  # bounds this check's run time
    return (
        is_small
        and _are_curves_inside(table, size, row_count)
        and _are_cells_inside(table, size, row_count, column_count)
    )


@jit_cached
def is_array_in_bounds(data: Array) -> bool:
    """`is_in_bounds` for a caller in Python."""
    return is_in_bounds(get_data_pointer(data), data.size)
