"""The scales against which errors are measured, and the margin for round-off at the cavitation density."""

import numpy as np

from eosplug.core.state import Array

# Of the bulk modulus rho c^2: the minimum scale of an error in P, which crosses zero in condensed matter.
MODULUS_FRACTION = 0.01
# In ln(rho): with this offset, round-off cannot move a state across the cavitation density or a range's end.
LOG_DENSITY_MARGIN = 1e-12


def compute_pressure_scale(
    pressure: Array, bulk_modulus: Array, modulus_fraction: float | Array = MODULUS_FRACTION
) -> Array:
    """Return the divisor of a relative error in `pressure`. `bulk_modulus` has the same unit."""
    return np.maximum(np.abs(pressure), modulus_fraction * bulk_modulus)
