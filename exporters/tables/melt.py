"""The melting curves, from a material's phase labels."""

import numpy as np

from eosplug.core.material import Material
from eosplug.core.phases import Matter, Phase
from eosplug.core.reference_states import estimate_condensed_onset
from eosplug.core.state import Array, State

_SOLID, _MELTING, _MOLTEN, _OTHER = range(4)
_DENSITY_COUNT = 200
_BISECTION_COUNT = 30


def _classify_phase(name: str) -> int:
    phase = Phase(name)
    if Matter.VAPOUR in phase.states_of_matter:
        return _OTHER
    if not phase.has_solid:
        return _MOLTEN
    return _MELTING if phase.has_melt else _SOLID


def compute_melting_curves(material: Material, rho: Array, temperature: Array) -> list[State]:
    """Return the solidus and liquidus within the ranges of `rho` and `temperature`, or an empty list."""
    rho = np.geomspace(
        np.clip(1.001 * estimate_condensed_onset(material), rho[0], rho[-1]), rho[-1], _DENSITY_COUNT
    )
    phase_classes = np.array([_classify_phase(name) for name in material.phases])
    grid_classes = phase_classes[material.state(rho=rho[:, None], temperature=temperature).phase]
    curves = []
    for cold_classes in ((_SOLID,), (_SOLID, _MELTING)):
        is_cold = np.isin(grid_classes, cold_classes)
        crossing = is_cold[:, :-1] & ~is_cold[:, 1:] & (grid_classes[:, 1:] != _OTHER)
        rows = np.flatnonzero(crossing.any(axis=1))
        first = crossing[rows].argmax(axis=1)
        low = temperature[first]
        high = temperature[first + 1]
        for _ in range(_BISECTION_COUNT):
            middle = (low + high) / 2
            is_below = np.isin(
                phase_classes[material.state(rho=rho[rows], temperature=middle).phase], cold_classes
            )
            low = np.where(is_below, middle, low)
            high = np.where(is_below, high, middle)
        curves.append(material.state(rho=rho[rows], temperature=low))
    return curves if all(len(curve.rho) > 1 for curve in curves) else []
