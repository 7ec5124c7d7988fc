"""The host's access to the state lists of mixed cells. See `hydro.scheme.state_lists`."""

from typing import Any

import numpy as np

from hydro.scheme.layout import MATERIAL_STATE_DTYPE, Cells, Integers, Records


def gather_mixed_states(cells: Cells, material_ids: Any) -> tuple[Integers, Records]:
    """Return each state of the mixed cells among the 1D `material_ids`, as (its index in those, its copy)."""
    mixed = np.flatnonzero(material_ids < 0)
    starts = -1 - material_ids[mixed]
    counts = cells.mixed_states["state_count"][starts]
    indices = np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
    return np.repeat(mixed, counts), cells.mixed_states.take(indices)


def store_mixed_states(cells: Cells, start: int, flat_indices: Integers, states: Records) -> Cells:
    """Store `states` from `mixed_states[start]` on, and make them the lists of the cells `flat_indices`.

    The states of a cell must be adjacent, in increasing order of material id. Returns `cells`, enlarged if
    necessary.
    """
    cells = reserve_mixed_states(cells, start + len(states))
    cells.mixed_states[start : start + len(states)] = states
    offsets = np.flatnonzero(np.diff(flat_indices, prepend=-1))
    cells.mixed_states["state_count"][start + offsets] = np.diff(offsets, append=len(states))
    cells.material_ids[flat_indices[offsets]] = -1 - (start + offsets)
    return cells


def reserve_mixed_states(cells: Cells, required_count: int) -> Cells:
    """Return `cells` with capacity for at least `required_count` mixed states."""
    if required_count <= len(cells.mixed_states):
        return cells
    mixed_states = np.zeros(required_count + required_count // 2, MATERIAL_STATE_DTYPE)
    mixed_states[: len(cells.mixed_states)] = cells.mixed_states
    return cells._replace(mixed_states=mixed_states)
