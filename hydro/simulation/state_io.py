"""Conversions between the solver's arrays and the initial state, totals and checkpoints."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from eosplug.core.state import Array
from hydro.case.initial_conditions import initialize_regions
from hydro.case.mesh import AXES, Block
from hydro.scheme.layout import (
    ENERGY_COLUMN,
    FIRST_MASS_COLUMN,
    MATERIAL_STATE_DTYPE,
    VOID_DENSITY,
    Integers,
    Records,
)
from hydro.simulation.material_cells import iterate_materials
from hydro.simulation.mixed_cells import gather_mixed_states, store_mixed_states
from hydro.simulation.sweeper import Sweeper

# These bound the temporary memory of initialisation, which has a value for each material in each cell.
_MAX_CHUNK_CELLS = 2**18
_MAX_CHUNK_VALUES = 2**23
_NO_PEAK_PRESSURE = -1e100  # the first sweeps raise it to the initial pressure
# The floats that a checkpoint stores of each mixed state. Format 1 has no history.
_STATE_SIZE = 11
_FORMAT_1_STATE_SIZE = 9


class Totals(NamedTuple):
    """Conserved quantities, integrated over the mesh or its boundary, in the case's units."""

    mass: Array  # [material]
    momentum: Array  # [axis]
    energy: float  # internal and kinetic


def set_initial_state(sweeper: Sweeper) -> None:
    """Initialise `sweeper.cells` from the case's regions. A later sweep sets pressure and sound speed."""
    layout = sweeper.layout
    first_range, *other_ranges = layout.block
    chunk_size = min(_MAX_CHUNK_CELLS, _MAX_CHUNK_VALUES // len(sweeper.case.materials))
    row_size = math.prod(layout.shape[1:])
    row_count = max(1, chunk_size // row_size)
    flat_indices = layout.list_flat_indices()
    for start in range(0, layout.shape[0], row_count):
        stop = min(start + row_count, layout.shape[0])
        block: Block = (slice(first_range.start + start, first_range.start + stop), *other_ranges)
        _set_initial_chunk(sweeper, block, flat_indices[start * row_size : stop * row_size])


def _set_initial_chunk(sweeper: Sweeper, block: Block, flat_indices: Integers) -> None:
    """Initialise the cells of `block`, which have `flat_indices`."""
    layout = sweeper.layout
    *by_material, momentum = (
        values.reshape(len(values), -1) for values in initialize_regions(sweeper.case, block)
    )
    indices, material_ids = np.nonzero((by_material[0] > 0).T)
    volume, mass, energy = (values[material_ids, indices] for values in by_material)
    mass = np.where(material_ids == layout.contacts.void_id, VOID_DENSITY * volume, mass)
    pore_ratios = np.array([material.max_pore_ratio for material in sweeper.case.materials.values()], float)
    rho = np.bincount(indices, mass)
    fields: dict[str, Any] = {
        "rho": rho,
        "energy": np.bincount(indices, energy) / rho,
        "peak_pressure": _NO_PEAK_PRESSURE,
    }
    fields |= zip(AXES, momentum / rho, strict=False)
    for name, values in fields.items():
        sweeper.cells.fields[layout.field_names.index(name), flat_indices] = values
    sweeper.cells.material_ids[flat_indices[indices]] = material_ids
    if layout.pore_field >= 0:  # the first sweep sets that of a mixed cell
        sweeper.cells.fields[layout.pore_field, flat_indices] = pore_ratios[by_material[0].argmax(axis=0)]
    is_mixed = np.bincount(indices)[indices] > 1
    states = np.zeros(is_mixed.sum(), MATERIAL_STATE_DTYPE)
    states["material_id"] = material_ids[is_mixed]
    states["volume"] = volume[is_mixed]
    states["rho"] = mass[is_mixed] / volume[is_mixed]
    states["energy"] = energy[is_mixed] / mass[is_mixed]
    states["peak_pressure"] = _NO_PEAK_PRESSURE
    states["pore_ratio"] = pore_ratios[states["material_id"]]
    _append_mixed_states(sweeper, flat_indices[indices[is_mixed]], states)


def _append_mixed_states(sweeper: Sweeper, flat_indices: Integers, states: Records) -> None:
    sweeper.cells = store_mixed_states(sweeper.cells, sweeper.state_count, flat_indices, states)
    sweeper.state_count += len(states)


def compute_block_totals(sweeper: Sweeper) -> Array:
    """Return the block's mass of each material, momentum along each axis, and total energy."""
    layout = sweeper.layout
    cells = sweeper.cells
    volumes = np.broadcast_to(layout.mesh.compute_volumes(layout.block), layout.shape)
    flat_volumes = volumes.ravel()
    masses = [np.sum(flat_volumes[m.indices] * m.volume_fraction * m.rho) for m in iterate_materials(sweeper)]
    mass = volumes * layout.get_field(cells, "rho")
    velocity = [layout.get_field(cells, axis) for axis in AXES[: len(layout.shape)]]
    energy = np.sum(mass * (layout.get_field(cells, "energy") + 0.5 * sum(u * u for u in velocity)))
    return np.array([*masses, *(np.sum(mass * u) for u in velocity), energy])


def compute_block_outflow(sweeper: Sweeper) -> Array:
    """Return the block's cumulative outflow, in the order of `compute_block_totals`."""
    momentum = np.zeros(3)
    for axis, boundary_flux in enumerate(sweeper.boundary_flux_totals):
        momentum[sweeper.layout.get_sweep_frame(axis)] += boundary_flux[:3]
    total = sweeper.boundary_flux_totals.sum(axis=0)
    masses = [
        0.0 if material.is_vacuum else total[FIRST_MASS_COLUMN + k]
        for k, material in enumerate(sweeper.case.materials.values())
    ]
    return np.array([*masses, *momentum[: len(sweeper.boundary_flux_totals)], total[ENERGY_COLUMN]])


def get_cell_arrays(sweeper: Sweeper) -> dict[str, Any]:
    """Return the checkpoint arrays: "cells.*" end in the block's axes, "mixed.*" have a row per state."""
    layout = sweeper.layout
    cells = sweeper.cells
    material_ids = layout.get_interior(cells.material_ids)
    indices, states = gather_mixed_states(cells, material_ids.ravel())
    block_start = [axis_range.start for axis_range in layout.block]
    return {
        "cells.fields": layout.get_interior(cells.fields).copy(),
        "cells.material": np.maximum(material_ids, -1),
        "mixed.cells": np.transpose(np.unravel_index(indices, layout.shape)) + block_start,
        "mixed.materials": states["material_id"].copy(),
        "mixed.parts": _view_floats(states).copy(),
    }


def _view_floats(states: Records) -> Array:
    """Return a view [state, float] of the float fields of `states`."""
    return states[:, None].view(np.float64)[:, :_STATE_SIZE]


def _read_mixed_states(arrays: Mapping[str, Any], state_size: int) -> tuple[Integers, Records]:
    """Return the mesh indices [axis, state] and the states of a checkpoint with `state_size` floats each."""
    mesh_indices = np.asarray(arrays["mixed.cells"])
    values = np.asarray(arrays["mixed.parts"])
    if "mixed.materials" in arrays:
        material_ids = arrays["mixed.materials"]
    else:  # before format 3, a row has a state for each material, with zero volume if that is absent
        values = values.reshape(len(values), values.shape[1] // state_size, state_size)
        rows, material_ids = np.nonzero(values[..., 0] > 0)
        mesh_indices = mesh_indices[rows]
        values = values[rows, material_ids]
    states = np.zeros(len(values), MATERIAL_STATE_DTYPE)
    _view_floats(states)[:, :state_size] = values
    states["material_id"] = material_ids
    return mesh_indices.T, states


def set_cell_arrays(sweeper: Sweeper, arrays: Mapping[str, Any]) -> None:
    """Load the result of `get_cell_arrays`. Mixed rows may be in any order and include other blocks'."""
    layout = sweeper.layout
    fields = arrays["cells.fields"]
    layout.get_interior(sweeper.cells.fields)[: len(fields)] = fields
    layout.get_interior(sweeper.cells.material_ids)[...] = arrays["cells.material"]
    has_history = len(fields) == len(layout.field_names)
    index, states = _read_mixed_states(arrays, _STATE_SIZE if has_history else _FORMAT_1_STATE_SIZE)
    if not has_history:  # it starts here
        layout.get_field(sweeper.cells, "peak_pressure")[...] = layout.get_field(sweeper.cells, "pressure")
        states["peak_pressure"] = states["pressure"]
    is_local = sweeper.decomposition.find_owner_ranks(index) == sweeper.decomposition.rank
    flat_indices = layout.to_flat_index(index[:, is_local])
    states = states[is_local]
    order = np.lexsort((states["material_id"], flat_indices))
    sweeper.state_count = 0
    _append_mixed_states(sweeper, flat_indices[order], states[order])
