"""`hydro.scheme.transfer` for a GPU, with coalesced memory access."""

import math
from typing import Any

from numba import cuda

from hydro.scheme import offsets
from hydro.scheme.layout import GHOST_COUNT, INTERFACE_LIST, Record, Scratch, SweepPlan, Workspace

from .arithmetic import fast_max, fast_min
from .backend import block_range, jit_device_function, jit_inline, synchronize_block
from .tiles import get_mesh_index, get_padded_length, is_interior


@jit_inline
def _get_cell_indices(m: int, margin: int, tile: Record, stride: int, pencil_stride: int) -> tuple[int, int]:
    """Return the tile and mesh indices of the `m`-th cell in memory order, omitting `margin` at each end."""
    padded_length = get_padded_length(tile)
    if stride == 1:
        pencil, j = divmod(m, padded_length - 2 * margin)
    else:
        j, pencil = divmod(m, tile.pencil_count)
    return pencil * padded_length + margin + j, tile.start + pencil * pencil_stride + (margin + j) * stride


@jit_device_function
def load_row(scratch: Scratch, row: int, field: Any, tile: Record, stride: int, pencil_stride: int) -> None:
    for m in block_range(tile.pencil_count * get_padded_length(tile)):
        i, cell = _get_cell_indices(m, 0, tile, stride, pencil_stride)
        scratch[row + i] = field[cell]


@jit_device_function
def load_difference(
    scratch: Scratch, row: int, field: Any, shift: int, tile: Record, stride: int, pencil_stride: int
) -> None:
    for m in block_range(tile.pencil_count * get_padded_length(tile)):
        i, cell = _get_cell_indices(m, 0, tile, stride, pencil_stride)
        scratch[row + i] = field[cell - shift] - field[cell + shift]


@jit_device_function
def store_row(scratch: Scratch, row: int, field: Any, tile: Record, stride: int, pencil_stride: int) -> None:
    for m in block_range(tile.pencil_count * tile.length):
        i, cell = _get_cell_indices(m, GHOST_COUNT, tile, stride, pencil_stride)
        field[cell] = scratch[row + i]


@jit_device_function
def list_interface_cells(scratch: Scratch, tile: Record, plan: SweepPlan, workspace: Workspace) -> int:
    """List the interface cells in arbitrary order, and return their count."""
    padded_length = get_padded_length(tile)
    for i in block_range(tile.pencil_count * padded_length):
        if scratch[offsets.SLOPE_MASK + i] == 0.0 and 0 < i % padded_length < padded_length - 1:
            m = cuda.atomic.add(workspace.list_lengths, INTERFACE_LIST, 1)
            workspace.interface_cells[m] = i
            workspace.mesh_indices[m] = get_mesh_index(i, tile, plan.stride, plan.pencil_stride)
    synchronize_block()
    return workspace.list_lengths[INTERFACE_LIST]


@jit_device_function
def reduce_max_magnitude(scratch: Scratch, row: int, tile: Record, maximum: float) -> float:
    """Return `maximum`, updated with the magnitudes in this thread's cells of `row`."""
    padded_length = get_padded_length(tile)
    for i in block_range(tile.pencil_count * padded_length):
        if is_interior(i, padded_length):
            maximum = fast_max(maximum, fast_min(abs(scratch[row + i]), math.inf))
    return maximum
