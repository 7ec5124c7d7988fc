"""A free energy with a neural residual and the exact ideal-gas limit (after Chaparro and Muller, 2023).

In reduced units, A = A_ideal + rho (1 + T) N(rho, 1/T, alpha). The factor rho makes the residual vanish
with density, and 1 + T keeps the network of order one whether attraction or repulsion dominates.
"""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from eosplug.fitting.networks import Mlp
from eosplug.models import register_type

ATTRACTIVE_EXPONENT = 6.0
CUTOFF_RADIUS = 5.0  # in sigma
IDEAL_GAS_WEIGHT_COUNT = 3


def _compute_mie_prefactor(repulsive: Any) -> Any:
    """The prefactor that makes the well of a Mie potential one epsilon deep."""
    exponent_difference = repulsive - ATTRACTIVE_EXPONENT
    return (
        repulsive
        / exponent_difference
        * (repulsive / ATTRACTIVE_EXPONENT) ** (ATTRACTIVE_EXPONENT / exponent_difference)
    )


def compute_van_der_waals_constant(repulsive: Any, radius: float = 1.0) -> Any:
    """Minus the integral of u r^2 from `radius` outward. From 1 it is alpha, 8/9 for Lennard-Jones."""
    attraction, repulsion = (
        radius ** (3 - power) / (power - 3) for power in (ATTRACTIVE_EXPONENT, repulsive)
    )
    return _compute_mie_prefactor(repulsive) * (attraction - repulsion)


def compute_shift_energy(repulsive: Any) -> Any:
    """The energy per particle and unit density that shifting the potential to zero at the cut-off removes."""
    return (
        2
        * math.pi
        / 3
        * CUTOFF_RADIUS**3
        * _compute_mie_prefactor(repulsive)
        * (CUTOFF_RADIUS**-repulsive - CUTOFF_RADIUS**-ATTRACTIVE_EXPONENT)
    )


def compute_network_inputs(rho: Tensor, temperature: Tensor, alpha: Tensor | None) -> Tensor:
    """The network's inputs [n, 2 or 3], each of order one, from flat reduced values."""
    family = [] if alpha is None else [(2 * alpha.log() + 0.5).expand_as(rho)]
    return torch.stack([2 * rho - 1, 0.5 - 0.8 * temperature.log(), *family], dim=1)


def compute_reduced_energy(rho: Tensor, temperature: Tensor, output: Tensor, ideal_weights: Tensor) -> Tensor:
    """A in reduced units. `ideal_weights` are the ideal gas's energy offset, cv - 3/2 and dcv/dT."""
    gas = rho.log() - 1 - (1.5 + ideal_weights[1]) * temperature.log() - ideal_weights[2] / 2 * temperature
    return ideal_weights[0] + temperature * gas + rho * (1 + temperature) * output


@register_type("network-fluid")
@dataclass(frozen=True)
class NetworkFluid:
    """A branch A(rho, T). `weights` are the network's, then the ideal gas's."""

    network: Mlp
    weights: Tensor
    repulsive: float | None = None  # for a network that was trained on a family of Mie fluids
    rho_unit: float = 1.0
    temperature_unit: float = 1.0
    gas_constant: float = 1.0
    tail: float = 0.0  # a mean-field energy per unit density, for the potential beyond the cut-off

    def __call__(self, rho: Tensor, temperature: Tensor) -> Tensor:
        r, t = torch.broadcast_tensors(rho / self.rho_unit, temperature / self.temperature_unit)
        alpha = (
            None if self.repulsive is None else r.new_tensor(compute_van_der_waals_constant(self.repulsive))
        )
        (output,) = self.network.compute_derivatives(
            self.weights[:-IDEAL_GAS_WEIGHT_COUNT],
            compute_network_inputs(r.reshape(-1), t.reshape(-1), alpha),
            0,
        )
        energy = compute_reduced_energy(r, t, output.reshape(r.shape), self.weights[-IDEAL_GAS_WEIGHT_COUNT:])
        return self.gas_constant * self.temperature_unit * (energy + self.tail * r)
