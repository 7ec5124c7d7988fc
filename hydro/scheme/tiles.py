"""Indexing of a tile, whose pencils are contiguous in the scratch rows."""

from hydro.scheme.layout import (
    GHOST_COUNT,
    Record,
    Scratch,
)

from .backend import block_range, jit_device_function, jit_inline


@jit_inline
def get_padded_length(tile: Record) -> int:
    """Return the length of a pencil, ghost cells included."""
    return tile.length + 2 * GHOST_COUNT


@jit_inline
def is_interior(i: int, padded_length: int) -> bool:
    """Return whether the tile's cell `i` is not a ghost cell."""
    return GHOST_COUNT <= i % padded_length < padded_length - GHOST_COUNT


@jit_inline
def get_mesh_index(i: int, tile: Record, stride: int, pencil_stride: int) -> int:
    """Return the flat mesh index of the tile's cell `i`."""
    pencil = i // get_padded_length(tile)
    return tile.start + pencil * pencil_stride + (i - pencil * get_padded_length(tile)) * stride


@jit_device_function
def clear_row(scratch: Scratch, n: int, row: int) -> None:
    for i in block_range(n):
        scratch[row + i] = 0.0
