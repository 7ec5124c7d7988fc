"""Dry air in chemical and ionisation equilibrium."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from eosplug.core.state import Array
from eosplug.core.units import GAS_CONSTANT
from eosplug.models import air_equilibrium, air_species
from eosplug.models.air_equilibrium import ATOM_COUNT, MOLE_FRACTIONS
from eosplug.models.air_species import LogPartitions
from eosplug.models.frozen_air import FrozenAir
from eosplug.models.model import HotTolerance
from eosplug.models.parametric import Analytic, Ranges
from eosplug.models.storage import register_type

_MOLAR_MASS = FrozenAir.constants["molar_mass"]
_GRID_BLOCK_SIZE = 4096  # states per pass, so that the arrays of charge states stay in cache
# Of the spline in ln(rho) that fills a fine grid. The equilibrium is far smoother in rho than in T.
_LOG_DENSITY_STEP = 0.1
_SPLINE_DEGREE = 9


def _compute_entropy_offset() -> float:
    """Return the constant in A / RT which gives cold air the entropy of `FrozenAir`."""
    cv = 1.5 + MOLE_FRACTIONS["N2"] + MOLE_FRACTIONS["O2"]
    return cv + sum(
        fraction * (air_species.COLD_LOG_PREFACTORS[name] + math.log(_MOLAR_MASS / fraction) + 1)
        for name, fraction in MOLE_FRACTIONS.items()
    )


_ENTROPY_OFFSET = _compute_entropy_offset()


def _evaluate_states(function: Callable[[LogPartitions], Tensor], rho: Tensor, temperature: Tensor) -> Tensor:
    """Apply `function` to the partition functions of one mole, for inputs of any shape."""
    if rho.dim() == temperature.dim() == 1:
        return function(air_species.compute_log_partitions(_MOLAR_MASS / rho, temperature))
    rho, temperature = torch.broadcast_tensors(rho, temperature)
    return _evaluate_states(function, rho.flatten(), temperature.flatten()).reshape(rho.shape)


def _compute_free_energy(rho: Tensor, temperature: Tensor, is_differentiable: bool) -> Tensor:
    function = functools.partial(
        air_equilibrium.compute_equilibrium_energy, is_differentiable=is_differentiable
    )
    reduced_energy = _evaluate_states(function, rho, temperature) + _ENTROPY_OFFSET
    return GAS_CONSTANT / _MOLAR_MASS * temperature * reduced_energy


@register_type("equilibrium-air")  # "air" in a model file is `StoredAir`
@dataclass(eq=False, repr=False)
class Air(Analytic):
    """An ideal mixture of N2, O2, NO, their cations, electrons, and N, O and Ar in every charge state."""

    form = "air"
    lower_bounds: ClassVar = {}
    # `mean_charge` counts electrons per atom of this mass.
    constants = FrozenAir.constants | {"atomic_mass": _MOLAR_MASS / ATOM_COUNT}
    # 1e-6 across every ionisation stage would need over 60 MB, and the species' data are far less accurate.
    hot_tolerance = HotTolerance(temperature=1500.0, tolerance=3e-5)
    _uses_newton_search = True

    def get_default_ranges(self) -> Ranges:
        return (1e-8, 1.0), (20.0, 1e8)

    def free_energy(self, rho: Tensor, temperature: Tensor) -> Tensor:
        return _compute_free_energy(rho, temperature, is_differentiable=True)

    def electron_free_energy(self, rho: Tensor, temperature: Tensor) -> Tensor:
        """Return the change in A that ionisation causes, in MJ/kg. It includes the ionisation energy.

        Args:
            rho: Density in g/cm^3, as float64.
            temperature: Temperature in K, as float64.
        """
        reduced_energy = _evaluate_states(air_equilibrium.compute_ionisation_energy, rho, temperature)
        return GAS_CONSTANT / _MOLAR_MASS * temperature * reduced_energy

    def mean_charge(self, rho: Tensor, temperature: Tensor) -> Tensor:
        """Return the number of free electrons per atom, which tends to 7.26.

        Args:
            rho: Density in g/cm^3, as float64.
            temperature: Temperature in K, as float64.
        """
        return _evaluate_states(air_equilibrium.compute_electron_amount, rho, temperature) / ATOM_COUNT

    def evaluate_free_energy_grid(self, rho: ArrayLike, temperature: ArrayLike) -> Array:
        """Return the free energy on a grid [rho, T]. Between close densities, it is interpolated to 1e-10 RT.

        Args:
            rho: Density in g/cm^3, as a 1-D axis.
            temperature: Temperature in K, as a 1-D axis.
        """
        log_rho = np.log(rho)
        margin = _SPLINE_DEGREE / 2 * _LOG_DENSITY_STEP
        knots = np.arange(
            log_rho.min() - margin, log_rho.max() + margin + _LOG_DENSITY_STEP, _LOG_DENSITY_STEP
        )
        if knots.size >= log_rho.size:
            return super().evaluate_free_energy_grid(rho, temperature)
        values = super().evaluate_free_energy_grid(np.exp(knots), temperature)
        return values[0] + scipy.interpolate.make_interp_spline(knots, values - values[0], _SPLINE_DEGREE)(
            log_rho
        )

    def _evaluate_grid_block(self, rho: Tensor, temperature: Tensor) -> Tensor:
        rows = rho.split(max(1, _GRID_BLOCK_SIZE // len(temperature)))
        return torch.cat(
            [_compute_free_energy(block, temperature, is_differentiable=False) for block in rows]
        )
