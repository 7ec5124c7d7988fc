"""The errors of an imported table at the nodes of its source grid."""

from typing import NamedTuple

import numpy as np

from eosplug.core.error_scales import MODULUS_FRACTION
from eosplug.core.grid import Grid
from eosplug.core.state import Array, Mask, State
from eosplug.table.eos import Eos

ALTERED_CHANGE = 0.05  # the relative error in P above which a node has the status ALTERED
# P passes through zero. Its scale is at least these fractions of the bulk modulus and of rho cv T.
_THERMAL_FRACTION = 1e-4


class ImportErrors(NamedTuple):
    """Relative errors at each node of a grid, or NaN where the grid has no value.

    `pressure` is the larger of the errors at the node's (rho, T) and (rho, e). `energy` is the error at (rho,
    T), divided by the larger of cv T and e minus the table's minimum energy.
    """

    pressure: Array
    energy: Array

    @property
    def is_altered(self) -> Mask:
        return ~(self.pressure <= ALTERED_CHANGE)


def compute_error_scales(pressure: Array, state: State) -> tuple[Array, Array]:
    """Return the scales of errors in P and e, at nodes with the file's `pressure` and the fitted `state`."""
    thermal_energy = np.minimum(state.cv, np.nanmedian(state.cv)) * state.temperature
    floor = state.rho * np.maximum(
        MODULUS_FRACTION * state.sound_speed**2, _THERMAL_FRACTION * thermal_energy
    )
    return np.maximum(np.abs(pressure), floor), np.maximum(
        state.energy - np.nanmin(state.energy), thermal_energy
    )


def compute_import_errors(grid: Grid, eos: Eos) -> ImportErrors:
    """Return the errors of `eos` at the nodes of `grid`."""
    rho = grid.rho[:, None]
    state = eos.state(rho=rho, temperature=grid.temperature)
    pressure_errors = np.abs([state.pressure, eos.evaluate_pressure(rho, grid.energy)] - grid.pressure).max(
        axis=0
    )
    pressure_scale, energy_scale = compute_error_scales(grid.pressure, state)
    return ImportErrors(pressure_errors / pressure_scale, np.abs(state.energy - grid.energy) / energy_scale)
