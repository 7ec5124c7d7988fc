"""The stress and the materials at selected cells of a 1D mesh."""

import numpy as np

from eosplug.core.state import Array
from hydro.scheme.layout import GHOST_COUNT, Integers
from hydro.simulation.fields import sample_pressure
from hydro.simulation.mixed_cells import gather_mixed_states
from hydro.simulation.surveys import detect_cavitated
from hydro.simulation.sweeper import Sweeper


def sample_block_profile(sweeper: Sweeper, cell_indices: Integers) -> Array:
    """Return the compressive stress along x, then each material's volume fraction, as [row, cell].

    Vacuum and fragments have no volume. Cells of other blocks are zero, so that ranks can be summed.
    """
    layout = sweeper.layout
    cells = sweeper.cells
    (span,) = layout.block
    local = slice(*np.searchsorted(cell_indices, (span.start, span.stop)))
    flat_indices = cell_indices[local] - span.start + GHOST_COUNT

    def sample_field(name: str) -> Array:
        return cells.fields[layout.field_names.index(name), flat_indices]

    profile = np.zeros((1 + len(sweeper.case.materials), len(cell_indices)))
    stress, fractions = profile[0, local], profile[1:, local]
    pressure = stress[:] = sample_pressure(sweeper, flat_indices)
    if layout.has_strength:
        stress -= 2 * sample_field("shear_modulus") * sample_field("xx")
    material_ids = cells.material_ids[flat_indices]
    pure = np.flatnonzero(material_ids >= 0)
    is_cavitated = detect_cavitated(
        sweeper.material_parameters, material_ids[pure], sample_field("rho")[pure], pressure[pure]
    )
    mixed, states = gather_mixed_states(cells, material_ids)
    rows = np.concatenate([material_ids[pure], states["material_id"]])
    is_matter = rows != layout.contacts.void_id
    columns = np.concatenate([pure, mixed])
    fractions[rows[is_matter], columns[is_matter]] = np.concatenate([~is_cavitated, states["volume"]])[
        is_matter
    ]
    return profile
