"""The second-order jet of a free energy, in canonical coordinates.

With x = (ln V, ln T) and z = A, the first law dA = -P dV - S dT reads dz = y . dx for y = (-PV, -TS).
Every y is an energy, so a correction can keep its relative size over many decades.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from eosplug.core.state import Array, State
from eosplug.models.derivatives import Branch, compute_gradients


class Jet(NamedTuple):
    """Points x [n, 2], with z [n], y = grad z [n, 2] and the Hessian [n, 2, 2]."""

    x: Tensor
    z: Tensor
    y: Tensor
    hessian: Tensor

    @classmethod
    def from_state(cls, state: State, device: torch.device | str = "cpu") -> "Jet":
        """Build the jet from a `State` of one-dimensional arrays."""
        t = state.temperature
        isothermal_sound_speed_squared = state.isothermal_modulus / state.rho
        energies = (
            state.energy,
            state.pressure / state.rho,
            t * state.entropy,
            isothermal_sound_speed_squared,
            t * state.cv,
        )
        arrays = to_log_coordinates(state.rho, t), state.gruneisen, *energies
        return cls.from_energies(*(torch.tensor(array, device=device) for array in arrays))

    @classmethod
    def from_energies(
        cls,
        x: Tensor,
        gruneisen: Tensor,
        energy: Tensor,
        pressure_volume: Tensor,
        temperature_entropy: Tensor,
        isothermal_sound_speed_squared: Tensor,
        temperature_cv: Tensor,
    ) -> "Jet":
        """Build the jet from the Gruneisen parameter, e, PV, TS, the isothermal c^2 and T cv."""
        mixed_derivative = -gruneisen * temperature_cv
        hessian = torch.stack(
            [
                isothermal_sound_speed_squared - pressure_volume,
                mixed_derivative,
                mixed_derivative,
                -temperature_cv - temperature_entropy,
            ],
            dim=1,
        ).reshape(-1, 2, 2)
        return cls(
            x,
            energy - temperature_entropy,
            torch.stack([-pressure_volume, -temperature_entropy], dim=1),
            hessian,
        )

    @classmethod
    def from_branch(cls, free_energy: Branch, x: Tensor) -> "Jet":
        """Build the jet by autograd. It remains differentiable in the parameters of `free_energy`."""
        with torch.enable_grad():
            leaf = x.detach().requires_grad_()
            z = free_energy(torch.exp(-leaf[:, 0]), torch.exp(leaf[:, 1]))
            (y,) = compute_gradients(z, leaf)
            hessian = torch.stack([compute_gradients(y[:, k], leaf)[0] for k in range(2)], dim=1)
        return cls(x.detach(), z, y, hessian)

    def detach(self) -> "Jet":
        return Jet(*(field.detach() for field in self))

    def to(self, device: torch.device | str) -> "Jet":
        return Jet(*(field.to(device) for field in self))

    def select_points(self, index: Tensor | slice) -> "Jet":
        return Jet(*(field[index] for field in self))

    def add_terms(self, z: Tensor, y: Tensor, hessian: Tensor) -> "Jet":
        return Jet(self.x, self.z + z, self.y + y, self.hessian + hessian)

    def add_reference_offsets(self, energy: float, entropy: float) -> "Jet":
        """Add the constants `energy` and `entropy` to e and s, which changes no observable."""
        entropy_term = -entropy * self.x[:, 1].exp()
        y = torch.column_stack([0 * entropy_term, entropy_term])
        return self.add_terms(energy + entropy_term, y, torch.diag_embed(y))

    def evaluate_taylor(self, x: Tensor) -> "Jet":
        """Evaluate the second-order Taylor polynomial at `x`."""
        step = x - self.x
        y_increment = multiply_matrix_vector(self.hessian, step)
        return Jet(
            x, self.z + ((self.y + y_increment / 2) * step).sum(-1), self.y + y_increment, self.hessian
        )

    @property
    def energy(self) -> Tensor:
        return self.z - self.y[:, 1]

    @property
    def entropy(self) -> Tensor:
        return -self.y[:, 1] / self.x[:, 1].exp()

    @property
    def isothermal_sound_speed_squared(self) -> Tensor:
        return self.hessian[:, 0, 0] - self.y[:, 0]

    @property
    def temperature_cv(self) -> Tensor:
        """T cv."""
        return self.y[:, 1] - self.hessian[:, 1, 1]

    @property
    def sound_speed_squared(self) -> Tensor:
        return self.isothermal_sound_speed_squared + self.hessian[:, 0, 1] ** 2 / self.temperature_cv


def to_log_coordinates(rho: Array, temperature: Array) -> Array:
    """Return x = (ln V, ln T), stacked along the last axis."""
    return np.stack(np.broadcast_arrays(-np.log(rho), np.log(temperature)), axis=-1)


def to_flat_log_coordinates(rho: Tensor, temperature: Tensor) -> Tensor:
    """Return x = (ln V, ln T) for tensors, flattened to [n, 2]."""
    rho, temperature = torch.broadcast_tensors(rho, temperature)
    return torch.stack([-rho.log().reshape(-1), temperature.log().reshape(-1)], dim=1)


def to_density_temperature(x: Tensor) -> dict[str, Array]:
    """Return the density and the temperature at `x`, as keyword arguments for `Material.state`."""
    log_volume, log_temperature = x.detach().cpu().numpy().T
    return {"rho": np.exp(-log_volume), "temperature": np.exp(log_temperature)}


def multiply_matrix_vector(matrix: Tensor, vector: Tensor) -> Tensor:
    """Multiply `matrix` [n, d, d] by `vector` [..., n, d]. For small d this is faster than `matmul`."""
    first, *remaining = (matrix[..., k] * vector[..., k, None] for k in range(matrix.shape[-1]))
    return sum(remaining, first)


def compute_determinant(matrix: Tensor) -> Tensor:
    """Return the determinant of each matrix in [n, 2, 2]."""
    return matrix[:, 0, 0] * matrix[:, 1, 1] - matrix[:, 0, 1] * matrix[:, 1, 0]


def invert_matrix(matrix: Tensor) -> Tensor:
    """Return the inverse of each matrix in [n, 2, 2]."""
    adjugate = torch.stack([matrix[:, 1, 1], -matrix[:, 0, 1], -matrix[:, 1, 0], matrix[:, 0, 0]], dim=-1)
    return (adjugate / compute_determinant(matrix)[:, None]).view(-1, 2, 2)
