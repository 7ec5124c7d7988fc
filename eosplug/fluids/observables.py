"""The properties that a fluid can be trained on, in reduced units with a gas constant of one.

Several diverge at a spinodal, so each is a numerator and a denominator that stay finite.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from eosplug.models.derivatives import Properties

Fraction = Callable[[Tensor, Tensor, Properties], tuple[Tensor, Tensor | None]]


class Observable(NamedTuple):
    """Its unit is the product of the `powers` of the units of density, temperature and gas constant."""

    symbol: str
    powers: tuple[float, float, float]
    fraction: Fraction
    floor: float | None  # errors count relative to at least this; None for first derivatives


def _compute_reduced_dp_drho(t: Tensor, p: Properties) -> Tensor:
    """dP/drho over that of an ideal gas."""
    return p.dp_drho / t


def _compute_joule_thomson(r: Tensor, t: Tensor, p: Properties) -> tuple[Tensor, Tensor]:
    return (p.dp_dt / r - _compute_reduced_dp_drho(t, p)) / r, p.cv * p.sound_speed_squared / t


OBSERVABLES = {
    "compressibility_factor": Observable("Z", (0, 0, 0), lambda r, t, p: (p.pressure / (r * t), None), None),
    "energy": Observable("U", (0, 1, 1), lambda r, t, p: (p.energy, None), None),
    "cv": Observable("Cv", (0, 0, 1), lambda r, t, p: (p.cv, None), 1.0),
    "cp": Observable(
        "Cp",
        (0, 0, 1),
        lambda r, t, p: (p.cv * p.sound_speed_squared / t, _compute_reduced_dp_drho(t, p)),
        1.0,
    ),
    "sound_speed": Observable("c", (0, 0.5, 0.5), lambda r, t, p: (p.sound_speed, None), 0.1),
    "isothermal_compressibility": Observable(
        "κT", (-1, -1, -1), lambda r, t, p: (1 / (r * t), _compute_reduced_dp_drho(t, p)), 1e-3
    ),
    "thermal_expansion": Observable(
        "αP", (0, -1, 0), lambda r, t, p: (p.dp_dt / (r * t), _compute_reduced_dp_drho(t, p)), 0.02
    ),
    "heat_capacity_ratio": Observable(
        "γ", (0, 0, 0), lambda r, t, p: (p.sound_speed_squared / t, _compute_reduced_dp_drho(t, p)), 1.0
    ),
    "joule_thomson": Observable("μJT", (-1, 0, -1), _compute_joule_thomson, 0.3),
}
_DENOMINATOR_FLOOR = 0.3  # added in quadrature, which bounds a residual near a spinodal


def evaluate_observable(name: str, rho: Tensor, temperature: Tensor, state: Properties) -> Tensor:
    numerator, denominator = OBSERVABLES[name].fraction(rho, temperature, state)
    return numerator if denominator is None else numerator / denominator


def compute_residual(
    name: str, rho: Tensor, temperature: Tensor, state: Properties, measured: Tensor
) -> Tensor:
    """The error in a property, except near a spinodal, where it stays finite and keeps its zero."""
    numerator, denominator = OBSERVABLES[name].fraction(rho, temperature, state)
    if denominator is None:
        return numerator - measured
    return (numerator - measured * denominator) / torch.sqrt(denominator**2 + _DENOMINATOR_FLOOR**2)


def compute_default_uncertainty(name: str, rho: Tensor, measured: Tensor) -> Tensor:
    """About 1%. It is lower for Z and U at low density, which determine the vapour pressure."""
    floor = OBSERVABLES[name].floor
    return 0.01 * ((0.15 + rho).clamp(max=0.7) if floor is None else 2 * measured.abs().clamp(min=floor))
