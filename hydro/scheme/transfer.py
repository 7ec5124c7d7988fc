"""CPU copies between the mesh and a tile's scratch rows, and scans of those rows."""

import math
from typing import Any

from hydro.scheme import offsets
from hydro.scheme.layout import GHOST_COUNT, Record, Scratch, SweepPlan, Workspace

from .backend import bits_to_float, float_to_bits, jit_device_function, prefetch_item, transpose_4x4
from .tiles import get_padded_length


@jit_device_function
def load_row(scratch: Scratch, row: int, field: Any, tile: Record, stride: int, pencil_stride: int) -> None:
    """Copy a tile of the mesh array at the pointer `field` into a scratch row."""
    padded_length = get_padded_length(tile)
    start = tile.start
    pencil_count = tile.pencil_count
    if stride == 1:
        for pencil in range(pencil_count):
            for j in range(padded_length):
                scratch[row + pencil * padded_length + j] = field[start + pencil * pencil_stride + j]
        return
    vector_pencil_count = pencil_count & -4
    for j in range(0, padded_length, 4):
        j = min(j, padded_length - 4)
        for pencil in range(0, vector_pencil_count, 4):
            transpose_4x4(
                scratch,
                row + pencil * padded_length + j,
                padded_length,
                field,
                start + j * stride + pencil,
                stride,
            )
        for k in range(4):
            prefetch_item(field, start + (j + k) * stride + 2 * pencil_count - 1)
    for pencil in range(vector_pencil_count, pencil_count):
        for j in range(padded_length):
            scratch[row + pencil * padded_length + j] = field[start + j * stride + pencil]


@jit_device_function
def load_difference(
    scratch: Scratch, row: int, field: Any, shift: int, tile: Record, stride: int, pencil_stride: int
) -> None:
    """Load the difference `field[cell - shift] - field[cell + shift]` into a scratch row."""
    padded_length = get_padded_length(tile)
    start = tile.start
    pencil_count = tile.pencil_count
    for pencil in range(pencil_count):
        for j in range(padded_length):
            cell = start + pencil * pencil_stride + j * stride
            scratch[row + pencil * padded_length + j] = field[cell - shift] - field[cell + shift]


@jit_device_function
def store_row(scratch: Scratch, row: int, field: Any, tile: Record, stride: int, pencil_stride: int) -> None:
    """Copy a scratch row, without its ghost cells, to the mesh array at the pointer `field`."""
    padded_length = get_padded_length(tile)
    start = tile.start
    pencil_count = tile.pencil_count
    if stride == 1:
        for pencil in range(pencil_count):
            for j in range(GHOST_COUNT, padded_length - GHOST_COUNT):
                field[start + pencil * pencil_stride + j] = scratch[row + pencil * padded_length + j]
        return
    vector_pencil_count = pencil_count & -4 if tile.length >= 4 else 0
    for j in range(GHOST_COUNT, padded_length - GHOST_COUNT, 4):
        j = min(j, padded_length - GHOST_COUNT - 4)
        for pencil in range(0, vector_pencil_count, 4):
            transpose_4x4(
                field,
                start + j * stride + pencil,
                stride,
                scratch,
                row + pencil * padded_length + j,
                padded_length,
            )
        for k in range(4):
            prefetch_item(field, start + (j + k) * stride + 2 * pencil_count - 1)
    for pencil in range(vector_pencil_count, pencil_count):
        for j in range(GHOST_COUNT, padded_length - GHOST_COUNT):
            field[start + j * stride + pencil] = scratch[row + pencil * padded_length + j]


@jit_device_function
def list_interface_cells(scratch: Scratch, tile: Record, plan: SweepPlan, workspace: Workspace) -> int:
    """List the cells that are mixed or adjacent to another material, in order. Returns their count."""
    padded_length = get_padded_length(tile)
    count = 0
    for pencil in range(tile.pencil_count):
        pure_count = 0
        for j in range(1, padded_length - 1):
            pure_count += scratch[offsets.SLOPE_MASK + pencil * padded_length + j] > 0.0
        if pure_count < padded_length - 2:
            for j in range(1, padded_length - 1):
                if scratch[offsets.SLOPE_MASK + pencil * padded_length + j] == 0.0:
                    workspace.interface_cells[count] = pencil * padded_length + j
                    workspace.mesh_indices[count] = tile.start + pencil * plan.pencil_stride + j * plan.stride
                    count += 1
    return count


@jit_device_function
def reduce_max_magnitude(scratch: Scratch, row: int, tile: Record, initial: float) -> float:
    """Return the maximum of `initial` and the magnitudes in `row`, without ghosts. NaN gives infinity."""
    max_bits = float_to_bits(initial)
    padded_length = get_padded_length(tile)
    for pencil in range(tile.pencil_count):
        for j in range(GHOST_COUNT, padded_length - GHOST_COUNT):
            max_bits = max(max_bits, float_to_bits(abs(scratch[row + pencil * padded_length + j])))
    return bits_to_float(min(max_bits, float_to_bits(math.inf)))
