"""Integrals over each material of a mesh block: its melt and vapour, and its flagged states."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from eosplug.core.state import Array, Mask, Status
from hydro.case.mesh import AXES
from hydro.simulation.material_cells import MaterialCells, compute_matrix_density, iterate_materials
from hydro.simulation.melt_and_vapour import compute_melt_and_vapour, has_melt_phase, has_vapour_phase
from hydro.simulation.sweeper import Sweeper

SURVEYED_FLAGS = (Status.THIN, Status.DENSE, Status.COLD, Status.HOT, Status.SOFT, Status.ALTERED)
# The last axis of `survey_block_flags`. The energies are integrals of |P|, and of |P| + rho u²/2.
FLAGGED_MASS, FLAGGED_ENERGY, MASS, MECHANICAL_ENERGY = range(4)
TOTAL, MELT, VAPOUR, TORN_SOLID = range(4)  # the last axis of `compute_block_phase_masses`
_MAX_TORN_PRESSURE = 1e-6  # of the bulk modulus


def detect_cavitated(parameters: Any, material_id: Any, rho: Array, pressure: Array) -> Mask:
    """Return where a material is in fragments: below its cavitation density, and with no pressure."""
    is_unloaded = pressure <= _MAX_TORN_PRESSURE * parameters["bulk_modulus"][material_id]
    return is_unloaded & (rho < parameters["cavitation_density"][material_id])


def _get_cell_volumes(sweeper: Sweeper) -> Array:
    layout = sweeper.layout
    return np.broadcast_to(layout.mesh.compute_volumes(layout.block), layout.shape)


class _Survey(NamedTuple):
    """The integration weights and the lookup results of one material's `cells`."""

    cells: MaterialCells
    volume: Array
    mass: Array
    status: Any
    is_torn: Mask


def _survey_materials(sweeper: Sweeper, names: Collection[str]) -> Iterator[_Survey]:
    cell_volumes = _get_cell_volumes(sweeper).ravel()
    parameters = sweeper.material_parameters
    for cells in iterate_materials(sweeper):
        if cells.name not in names:
            continue
        rho = cells.distension * cells.rho
        pressure, _, _, status = sweeper.case.closures[cells.name](rho, cells.energy)
        is_torn = (
            ((status & int(Status.SOFT) != 0) & (pressure < 0))
            | (pressure < -parameters["spall_strength"][cells.material_id])
            | detect_cavitated(parameters, cells.material_id, rho, pressure)
        )
        volume = cell_volumes[cells.indices] * cells.volume_fraction
        yield _Survey(cells, volume, volume * cells.rho, status, is_torn)


def compute_block_phase_masses(sweeper: Sweeper) -> Array:
    """Return the masses [material, (total, melt, vapour, torn solid)]."""
    case = sweeper.case
    masses = np.zeros((len(case.materials), TORN_SOLID + 1))
    for cells, _, mass, _, is_torn in _survey_materials(sweeper, case.closures):
        closure = case.closures[cells.name]
        melt = vapour = np.zeros(1)
        if has_melt_phase(closure) or has_vapour_phase(closure):
            state = closure.state(rho=compute_matrix_density(sweeper.fragments, cells), energy=cells.energy)
            melt, vapour = compute_melt_and_vapour(closure, state)
        fractions = 1.0, melt, vapour, is_torn * np.maximum(0.0, 1 - melt - vapour)
        masses[cells.material_id] = [np.sum(mass * fraction) for fraction in fractions]
    return masses


def survey_block_flags(sweeper: Sweeper, names: Collection[str]) -> Array:
    """Return integrals [material, flag of SURVEYED_FLAGS, column] for the materials `names`.

    Torn material is not flagged, since the solver replaces its pressure.
    """
    layout = sweeper.layout
    rho, pressure = (layout.get_field(sweeper.cells, name) for name in ("rho", "pressure"))
    speed_squared = sum(layout.get_field(sweeper.cells, axis) ** 2 for axis in AXES[: len(layout.shape)])
    integrals = np.zeros((len(sweeper.case.materials), len(SURVEYED_FLAGS), MECHANICAL_ENERGY + 1))
    integrals[..., MECHANICAL_ENERGY] = np.sum(
        _get_cell_volumes(sweeper) * (np.abs(pressure) + rho * speed_squared / 2)
    )
    for cells, volume, mass, status, is_torn in _survey_materials(sweeper, names):
        integrals[cells.material_id, :, MASS] = mass.sum()
        flagged = np.flatnonzero((status != 0) & ~is_torn)
        weights = np.array([mass[flagged], volume[flagged] * np.abs(cells.pressure[flagged])])
        for row, flag in zip(integrals[cells.material_id], SURVEYED_FLAGS, strict=True):
            has_flag = status[flagged] & int(flag) != 0
            row[[FLAGGED_MASS, FLAGGED_ENERGY]] = weights[:, has_flag].sum(axis=1)
    return integrals
