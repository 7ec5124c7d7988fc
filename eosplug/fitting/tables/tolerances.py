"""The errors in PV and e that count as one unit of residual, at each node of a table."""

import numpy as np
from scipy import ndimage
from scipy.special import expit

from eosplug.core.state import Array, Mask
from eosplug.table.eos import Eos
from eosplug.tabulation.grid_import.cleaning import CleanGrid
from eosplug.tabulation.grid_import.residuals import compute_scales

_CONDENSED_TOLERANCE = 1e-3
_EXPANDED_TOLERANCE = 6e-3  # for vapour and plasma
_EXPANDED_DENSITY = 0.45  # over the reference density
_PLASMA_TEMPERATURE = 700.0  # over the reference temperature
_DENSITY_SHARPNESS = 8.0  # of the change between the two tolerances, in ln(rho)
_TEMPERATURE_SHARPNESS = 4.0
_OUTSIDE_FACTOR = 5.0  # for the vapour that coexists with states of the box
_THERMAL_PRESSURE_FRACTION = 0.05  # of rho cv T, in the scale of P
_CONDENSED_ENERGY_FACTOR = 1.5  # on the tolerance of e
_EXPANDED_ENERGY_FRACTION = 0.5  # of e, which bounds its scale where ionisation makes cv T far larger
_INCONSISTENCY_WINDOW = 5  # nodes along each axis
_MAX_CONSISTENT_CHANGE = 5.0  # by import, in tolerances
_INCONSISTENCY_WEIGHTS = (0.05, 0.3)  # of a larger change, which widens the tolerances of P and e


def stack_targets(rho: Array, pressure: Array, energy: Array) -> Array:
    """Return PV and e as [quantity, rho, T]."""
    return np.array([pressure / rho[:, None], energy])


def compute_tolerances(clean: CleanGrid, density: float, temperature: float, is_near_box: Mask) -> Array:
    """Return tolerances like `stack_targets`, for a material's reference `density` and `temperature`."""
    grid = clean.grid
    condensed = np.outer(
        expit(_DENSITY_SHARPNESS * np.log(grid.rho / (_EXPANDED_DENSITY * density))),
        expit(_TEMPERATURE_SHARPNESS * np.log(_PLASMA_TEMPERATURE * temperature / grid.temperature)),
    )

    def blend_values(if_condensed: Array | float, if_expanded: Array | float) -> Array:
        return if_condensed**condensed * if_expanded ** (1 - condensed)

    scales = compute_scales(clean)
    thermal = clean.typical_cv * grid.temperature
    pressure_volume = scales.pressure / grid.rho[:, None] + _THERMAL_PRESSURE_FRACTION * thermal
    energy = scales.energy + clean.typical_cv * temperature
    relative_energy = grid.energy - grid.energy[~clean.is_energy_filled].min() + thermal
    expanded_energy = np.maximum(np.minimum(energy, _EXPANDED_ENERGY_FRACTION * relative_energy), thermal)
    energy = blend_values(_CONDENSED_ENERGY_FACTOR * energy, expanded_energy)
    relative = blend_values(_CONDENSED_TOLERANCE, _EXPANDED_TOLERANCE) * np.where(
        is_near_box, 1, _OUTSIDE_FACTOR
    )
    return relative * np.array([pressure_volume, energy])


def widen_tolerances(tolerances: Array, clean: CleanGrid, reference: Eos) -> Array:
    """Widen `tolerances` where import had to change the file's values to keep the first law."""
    grid = clean.grid
    state = reference.state(rho=grid.rho[:, None], temperature=grid.temperature)
    changes = stack_targets(grid.rho, state.pressure - grid.pressure, state.energy - grid.energy)
    relative_change = np.nan_to_num(np.abs(changes / tolerances)).max(axis=0)
    # The median ignores narrow features, such as the import's rounding of a melting band.
    inconsistency = ndimage.median_filter(relative_change, _INCONSISTENCY_WINDOW, mode="nearest")
    excess = np.maximum(inconsistency - _MAX_CONSISTENT_CHANGE, 0.0)
    return tolerances * (1 + np.multiply.outer(_INCONSISTENCY_WEIGHTS, excess))
