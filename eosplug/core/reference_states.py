"""A material's ambient state, and density nodes that resolve its condensed region."""

import numpy as np

from eosplug.core.errors import EosError
from eosplug.core.material import Material
from eosplug.core.state import Array, State, clear_altered_bit

_MAX_GAS_DENSITY = 0.05  # g/cm^3: a material with a higher ambient density is condensed
_MIN_CONDENSED_RATIO = 0.7  # the lowest condensed density, relative to the ambient one


def find_ambient_state(material: Material) -> State | None:
    """Return the state at 1 bar and 298.15 K, or None if it is outside the material's range."""
    try:
        state = material.ambient()
    except EosError:
        return None
    return None if clear_altered_bit(state.status) else state


def estimate_condensed_onset(material: Material) -> float:
    """Return the lowest density of the condensed region, or 0 for a gas."""
    if material.cavitation_density:
        return material.cavitation_density
    ambient = find_ambient_state(material)
    return (
        _MIN_CONDENSED_RATIO * float(ambient.rho)
        if ambient and ambient.rho > _MAX_GAS_DENSITY * material.units.density
        else 0.0
    )


def make_density_nodes(material: Material, bounds: tuple[float, float], count: int) -> Array:
    """Return `count` log-spaced densities within `bounds`, at least half of them condensed if any are."""
    condensed_density = estimate_condensed_onset(material)
    log_knots = np.log(
        [bounds[0], condensed_density, bounds[1]]
        if np.sqrt(bounds[0] * bounds[1]) < condensed_density < bounds[1]
        else bounds
    )
    return np.exp(np.interp(np.linspace(0, 1, count), np.linspace(0, 1, len(log_knots)), log_knots))
