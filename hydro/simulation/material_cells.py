"""The cells of a mesh block, grouped by material."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from eosplug.core.state import Array
from hydro.scheme.layout import ENERGY_FIELD, PRESSURE_FIELD, RHO_FIELD, Integers
from hydro.simulation.cavitation import FragmentSolver
from hydro.simulation.mixed_cells import gather_mixed_states
from hydro.simulation.sweeper import Sweeper


class MaterialCells(NamedTuple):
    """The state of one material in each cell that holds it."""

    name: str
    material_id: int
    indices: Integers  # into the flattened block, without ghost cells
    volume_fraction: Array
    rho: Array  # zero for a vacuum
    energy: Array
    distension: Array  # scales `rho` and `pressure` to those of the matrix
    pressure: Array  # the cell's


def iterate_materials(sweeper: Sweeper) -> Iterator[MaterialCells]:
    """Yield the cells of each material of the case. The total cost is that of one pass over the block."""
    layout = sweeper.layout
    cells = sweeper.cells
    flat_indices = layout.list_flat_indices()
    material_ids = cells.material_ids[flat_indices]
    mixed_indices, states = gather_mixed_states(cells, material_ids)
    material_count = len(sweeper.case.materials)
    groups = zip(
        sweeper.case.materials.items(),
        _group_by_material(material_ids, material_count),
        _group_by_material(states["material_id"], material_count),
        strict=True,
    )
    for k, ((name, material), pure_indices, state_indices) in enumerate(groups):
        indices = np.concatenate([pure_indices, mixed_indices[state_indices]])
        flat = flat_indices[indices]
        columns = {
            "volume": np.ones(len(flat)),
            "rho": cells.fields[RHO_FIELD][flat],
            "energy": cells.fields[ENERGY_FIELD][flat],
            "pore_ratio": cells.fields[layout.pore_field][flat]
            if layout.pore_field >= 0
            else np.zeros(len(flat)),
        }
        for column, values in columns.items():
            values[len(pure_indices) :] = states[column][state_indices]
        volume, rho, energy, pore_ratio = columns.values()
        rho = 0 * rho if material.is_vacuum else rho
        yield MaterialCells(
            name, k, indices, volume, rho, energy, 1 + pore_ratio, cells.fields[PRESSURE_FIELD][flat]
        )


def _group_by_material(material_ids: NDArray[np.int32], material_count: int) -> list[Integers]:
    """Return the indices at which `material_ids` has each value below `material_count`."""
    order = np.argsort(material_ids, kind="stable")
    return np.split(order, np.searchsorted(material_ids[order], np.arange(material_count + 1)))[1:-1]


def compute_matrix_density(fragments: FragmentSolver, cells: MaterialCells) -> Array:
    """Return the density of the material itself in `cells`, without its pores and cracks."""
    material_ids = np.full(len(cells.rho), cells.material_id)
    return fragments.compute_density(
        material_ids, cells.distension * cells.rho, cells.energy, cells.distension * cells.pressure
    )
