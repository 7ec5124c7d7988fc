"""Residuals that are linear in a free energy and its gradient, and their minimisation."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from eosplug.core.state import Array
from eosplug.fitting.tables.network import PhaseNetwork
from eosplug.models.derivatives import Branch, compute_gradients
from eosplug.models.model import to_float64_tensor
from eosplug.optimize.levenberg_marquardt import minimize_least_squares

# Linear combinations of (A, dA/dlnV, dA/dlnT).
FREE_ENERGY = np.array([1.0, 0.0, 0.0])
PRESSURE_VOLUME = np.array([0.0, -1.0, 0.0])
ENERGY = np.array([1.0, 0.0, -1.0])
_CURVATURE_STEP = 1e-3  # in ln V or ln T
_EVALUATION_BLOCK_SIZE = 2048  # points, so that autograd's temporaries stay in cache
_JACOBIAN_BLOCK_SIZE = 512
_HINGE_WIDTH = 0.6
_MIN_HINGE_SLOPE = 3e-4
_MARQUARDT_SCALING = 0.85
_COST_TOLERANCE = 1e-3


def evaluate_branch(branch: Branch, x: Tensor) -> Tensor:
    """Return A at `x` [..., 2]."""
    blocks = x.reshape(-1, 2).split(_EVALUATION_BLOCK_SIZE)
    return torch.cat([branch((-block[:, 0]).exp(), block[:, 1].exp()) for block in blocks]).reshape(
        x.shape[:-1]
    )


def evaluate_with_gradient(branch: Branch, x: Tensor) -> Tensor:
    """Return (A, dA/dlnV, dA/dlnT) along the last axis, at `x` [..., 2]."""
    blocks = []
    for block in x.reshape(-1, 2).split(_EVALUATION_BLOCK_SIZE):
        with torch.enable_grad():
            leaf = block.detach().requires_grad_()
            energy = branch((-leaf[:, 0]).exp(), leaf[:, 1].exp())
        blocks.append(
            torch.column_stack([energy.detach(), *compute_gradients(energy, leaf, create_graph=False)])
        )
    return torch.cat(blocks).reshape(*x.shape[:-1], 3)


class LinearTerm(NamedTuple):
    """Residuals [row, n], each a weighted sum of A and its gradient over a stencil, minus a target."""

    x: Tensor  # [stencil, n, (ln V, ln T)]
    coefficients: Tensor  # [stencil, row, n, 3]
    targets: Tensor  # [row, n]
    is_lower_bound: bool = False  # whether only a negative residual is an error

    @classmethod
    def from_arrays(cls, x: Array, coefficients: Array, targets: Array, is_lower_bound: bool) -> "LinearTerm":
        return cls(
            to_float64_tensor(x), to_float64_tensor(coefficients), to_float64_tensor(targets), is_lower_bound
        )

    @classmethod
    def from_points(
        cls,
        x: Array,
        quantities: Sequence[Array],
        targets: Array,
        scales: Array,
        is_lower_bound: bool = False,
    ) -> "LinearTerm":
        """Return the errors of `quantities` at `x` from `targets` [row, n], divided by `scales`."""
        coefficients = np.array(quantities)[:, None] / np.atleast_2d(scales)[..., None]
        return cls.from_arrays(x[None], coefficients[None], np.atleast_2d(targets / scales), is_lower_bound)

    @classmethod
    def create_empty(cls) -> "LinearTerm":
        return cls.from_points(np.empty((0, 2)), [FREE_ENERGY], np.empty(0), np.empty(0))

    @classmethod
    def bound_curvature(cls, x: Array, axis: int, bounds: Array, scales: Array) -> "LinearTerm":
        """Return lower `bounds` on the isothermal c^2 (`axis` 0) or on T cv (`axis` 1)."""
        steps = _CURVATURE_STEP * np.array([-1.0, 1.0])
        factors = (1 - 2 * axis) * np.exp(-steps) / (2 * steps)
        coefficients = (factors[:, None] / scales)[:, None, :, None] * np.eye(3)[1 + axis]
        stencil = x + steps[:, None, None] * np.eye(2)[axis]
        return cls.from_arrays(stencil, coefficients, (bounds / scales)[None], is_lower_bound=True)

    @property
    def point_count(self) -> int:
        return self.x.shape[1]

    def select_points(self, index: Tensor) -> "LinearTerm":
        return LinearTerm(
            self.x[:, index], self.coefficients[:, :, index], self.targets[:, index], self.is_lower_bound
        )

    def scale_by(self, weights: Tensor | float) -> "LinearTerm":
        """Multiply the residuals by `weights`, which broadcast to [row, n]."""
        factors = weights * torch.ones_like(self.targets)
        return self._replace(
            coefficients=self.coefficients * factors[..., None], targets=self.targets * factors
        )

    def subtract_at(self, x: Array) -> "LinearTerm":
        """Return this one-point term, less the same combination of A and its gradient at `x`."""
        stencil = torch.cat([self.x, to_float64_tensor(x[None])])
        return self._replace(x=stencil, coefficients=torch.cat([self.coefficients, -self.coefficients]))

    def anchor_at(self, branch: Branch) -> "LinearTerm":
        """Return this term with targets at which `branch` has no residual."""
        return self._replace(targets=self.targets + self.compute_margins(branch))

    def compute_margins(self, branch: Branch) -> Tensor:
        """Return the residuals, including the positive ones of a lower bound."""
        if self.point_count == 0:
            return self.targets
        if not self.coefficients[..., 1:].any():
            return (self.coefficients[..., 0] * evaluate_branch(branch, self.x)[:, None]).sum(
                0
            ) - self.targets
        values = evaluate_with_gradient(branch, self.x)
        return (self.coefficients * values[:, None]).sum((0, 3)) - self.targets

    def compute_residuals(self, branch: Branch) -> Tensor:
        margins = self.compute_margins(branch)
        # The hinge is smooth, so that a step can anticipate a bound that is not yet violated.
        return (margins - (margins**2 + _HINGE_WIDTH**2).sqrt()) / 2 if self.is_lower_bound else margins

    def compute_jacobian_blocks(
        self, network: PhaseNetwork, residuals: Tensor
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield blocks of `residuals` with their Jacobian rows, except those of bounds that are far away."""
        slopes = torch.ones_like(residuals)
        if self.is_lower_bound:
            slopes = residuals**2 / (residuals**2 + _HINGE_WIDTH**2 / 4)
        active = (slopes[0] > _MIN_HINGE_SLOPE).nonzero()[:, 0]
        all_coefficients = self.coefficients * slopes[..., None]
        for index in active.split(_JACOBIAN_BLOCK_SIZE) if len(active) else ():
            first, *remaining = (
                network.architecture.compute_sensitivity(network.weights, x[index], coefficients[:, index])
                for x, coefficients in zip(self.x, all_coefficients, strict=True)
            )
            yield residuals[:, index].flatten(), sum(remaining, first).flatten(0, 1)


class Prior(NamedTuple):
    """A Gaussian prior on the weights."""

    mean: Tensor
    precision: Tensor


def minimize_linear_terms(
    network: PhaseNetwork,
    terms: Sequence[LinearTerm],
    prior: Prior,
    steps: int,
    damping: float,
    outlier: float,
) -> tuple[PhaseNetwork, float]:
    """Take Levenberg-Marquardt `steps` from `network`. Return the result, and the final damping."""
    architecture = network.architecture
    mean = prior.mean[: len(network.weights)]
    terms = [term for term in terms if term.point_count]
    cache: dict[bytes, list[Tensor]] = {}

    def evaluate_terms(offsets: Tensor) -> list[Tensor]:
        key = offsets.numpy().tobytes()
        if key not in cache:
            cache.clear()
            cache[key] = [
                term.compute_residuals(PhaseNetwork(architecture, mean + offsets)) for term in terms
            ]
        return cache[key]

    def linearize(offsets: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        for term, residuals in zip(terms, evaluate_terms(offsets), strict=True):
            yield from term.compute_jacobian_blocks(PhaseNetwork(architecture, mean + offsets), residuals)

    solution = minimize_least_squares(
        lambda offsets: torch.cat([residuals.flatten() for residuals in evaluate_terms(offsets)]),
        linearize,
        network.weights - mean,
        steps=steps,
        tolerance=_COST_TOLERANCE,
        decay=prior.precision[: len(mean)],
        outlier=outlier,
        damping=damping,
        marquardt=_MARQUARDT_SCALING,
    )
    return PhaseNetwork(architecture, mean + solution.parameters), solution.damping
