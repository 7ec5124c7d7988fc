"""States of a table under construction, which has no guess tables yet."""

import numpy as np

from eosplug.core.state import Array, State
from eosplug.table import layout
from eosplug.table.stability import fill_cold_curve, fill_samples

_FIELDS = "energy", "pressure", "temperature", "sound_speed", "entropy", "cv", "gruneisen", "status"


def probe_table(data: Array, rho: Array, target: Array, is_temperature: bool = False) -> State:
    """Return the states at `rho` and the energies, or temperatures, `target`. Their phases are zero."""
    rho, target = (np.array(values, order="C") for values in np.broadcast_arrays(rho, target))
    values = np.empty((len(_FIELDS), rho.size))
    fill_samples(data, rho.ravel(), target.ravel(), is_temperature, values)
    fields = dict(zip(_FIELDS, values.reshape(-1, *rho.shape), strict=True))
    status = fields.pop("status").astype(np.uint8)
    return State(rho=rho, phase=np.zeros_like(status), status=status, **fields)


def compute_cold_curve(data: Array, volumes: Array) -> Array:
    """Return the cold curve and its derivative in u, as two rows, at the `volumes` u."""
    result = np.empty((2, volumes.size))
    fill_cold_curve(data, volumes, result)
    return result


def compute_thermal_coordinates(data: Array, states: State) -> Array:
    """Return the table's coordinate w of each of `states`."""
    cold = compute_cold_curve(data, data[layout.VOLUME_SCALE] / states.rho)[0]
    return states.energy * data[layout.ENERGY_SCALE] - cold
