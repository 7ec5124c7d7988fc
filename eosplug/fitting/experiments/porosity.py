"""The initial density of each shot, from columns that give it relative to the solid's."""

import numpy as np
from numpy.typing import NDArray

from eosplug.core.state import Array

# Each quantity as a fraction of the solid's density.
SOLID_FRACTIONS = {
    "porosity": lambda porosity: 1 - porosity,
    "relative_density": lambda fraction: fraction,
    "distension": lambda distension: 1 / distension,
}
SOLID_DENSITY_TOLERANCE = 0.02  # a relative density deficit that impurities can explain without voids


def merge_densities(rho: Array, solid_fraction: Array, solid_rho: float) -> tuple[Array, NDArray[np.bool_]]:
    """Return the samples' densities, and a mask of the rows where `rho` contradicts `solid_fraction`.

    Beside a porosity, a column of densities may hold the sample's or the solid's. NaN means unspecified.
    """
    implied = solid_fraction * solid_rho
    sample_error = np.abs(rho / implied - 1)
    solid_error = np.abs(rho / solid_rho - 1)
    merged = np.where(solid_error < sample_error, rho * solid_fraction, rho)
    return np.where(np.isnan(rho), implied, merged), np.minimum(
        sample_error, solid_error
    ) > SOLID_DENSITY_TOLERANCE
