"""The cavitation parameters of a material, and the state of its spalled fragments."""

import math
from typing import Any

import numpy as np

from eosplug.core.closure import Closure
from eosplug.core.state import Array, State
from hydro.scheme.fragments import remove_cracks
from hydro.scheme.layout import CAVITATION_FRACTION, Integers, Records
from hydro.scheme.lookups import allocate_lookup_batch

_LOG_DENSITY_STEP = 0.1
_MAX_RELEASE_STEPS = 70  # a material that keeps a positive pressure over this expansion, 1e3, is a gas
_SOUND_SQUARED_MARGIN = 1.25  # keeps the c² limit above that of an EOS with a constant Gruneisen parameter


def _find_release_state(closure: Closure, rho: float, energy: float) -> tuple[float, float] | None:
    """Return the last (rho, energy) before tension on the isentrope from this state, or None for a gas."""
    expansion = math.exp(-_LOG_DENSITY_STEP)
    pressure = closure(rho, energy).pressure
    for _ in range(_MAX_RELEASE_STEPS):  # Heun's method
        volume_change = (1 / expansion - 1) / rho
        predicted = closure(rho * expansion, energy - pressure * volume_change)
        next_energy = energy - 0.5 * (pressure + predicted.pressure) * volume_change
        pressure = closure(rho * expansion, next_energy).pressure
        if pressure < 0:
            return rho, energy
        if not pressure > 0:
            break
        rho = rho * expansion
        energy = next_energy
    return None


def set_cavitation_parameters(parameters: Any, closure: Closure, states: list[State]) -> None:
    """Set what `limit_cavitated_state` reads in `parameters`, if any of `states` releases into tension."""
    releases = [
        _find_release_state(closure, float(np.mean(state.rho)), float(np.mean(state.energy)))
        for state in states
    ]
    if not any(releases):
        return
    rho, energy = min(filter(None, releases))
    sound_squared = closure(rho, energy).sound_speed ** 2
    cavitation_density = CAVITATION_FRACTION * rho
    heated = closure(cavitation_density, energy + sound_squared * np.array([1.0, 2.0]))
    gruneisen = np.diff(heated.pressure)[0] / (cavitation_density * sound_squared)
    if not math.isfinite(gruneisen):  # the cavitation density is outside the closure's range
        return
    parameters["cavitation_density"] = cavitation_density
    parameters["release_energy"] = energy
    parameters["release_sound_squared"] = _SOUND_SQUARED_MARGIN * sound_squared
    parameters["sound_squared_per_energy"] = _SOUND_SQUARED_MARGIN * gruneisen * (gruneisen + 1)


class FragmentSolver:
    """Finds the density of spalled material between its cracks, at which its temperature is reported."""

    def __init__(self, material_parameters: Records) -> None:
        self._material_parameters = material_parameters
        self._batch = allocate_lookup_batch()

    def compute_density(self, material_ids: Integers, rho: Array, energy: Array, pressure: Array) -> Array:
        """Return `rho`, raised where it has spalled until the closure gives the cell's `pressure`."""
        matrix_density = rho.copy()
        remove_cracks(
            self._material_parameters,
            material_ids,
            matrix_density,
            np.ascontiguousarray(energy),
            np.ascontiguousarray(pressure),
            self._batch,
        )
        return matrix_density
