"""The kernel that fills ghost cells."""

from typing import Any

from eosplug.core.state import Array
from hydro.scheme.layout import Integers

from .backend import get_pointer, grid_range, jit_kernel


@jit_kernel
def copy_cells(
    fields: Array,
    material_ids: Any,
    targets: Integers,
    sources: Integers,
    reflection_masks: Integers,
    signs: Array,
) -> None:
    """Copy the cells at the flat indices `sources` to `targets`.

    `reflection_masks` has a bit for each axis in which a wall reflects the source. `signs` is [field,
    mask].
    """
    for field in range(len(fields)):
        values = get_pointer(fields[field], 0)  # unlike an array, it has no check for negative indices
        field_signs = get_pointer(signs[field], 0)
        for m in grid_range(len(targets)):
            values[targets[m]] = field_signs[reflection_masks[m]] * values[sources[m]]
    for m in grid_range(len(targets)):
        material_ids[targets[m]] = material_ids[sources[m]]
