"""Maps from one free energy's graph to another's, and their inverses over (V, T)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import torch
from scipy.optimize import nnls
from torch import Tensor

from eosplug.fitting.networks import Mlp, Multiscale
from eosplug.fitting.samples import ErrorScales
from eosplug.models import register_type
from eosplug.models.jets import Jet, compute_determinant, invert_matrix, multiply_matrix_vector

JetFunction = Callable[[Tensor], Jet]  # the base's free energy at points x
_MAX_NEWTON_STEPS = 12
_NEWTON_TOLERANCE = 1e-6  # in x; Taylor extrapolation removes the remaining residual
_MIN_NEWTON_DETERMINANT = 0.05  # below it, a fixed-point step replaces the Newton step
_MAX_STEP_LENGTH = 0.3  # in ln V and ln T
_UNDAMPED_STEP_COUNT = 4
_STEP_DAMPING = 0.6
# Exponents of V and T in the envelope: a constant, cold compression, an ideal gas, and electrons.
_ENVELOPE_POWERS = [(0.0, 0.0), (-1.0, 0.0), (-2.0, 0.0), (-4.0, 0.0), (0.0, 1.0), (0.0, 2.0)]
_INPUT_QUANTILES = (0.3, 0.5, 0.7)  # the centre of a network's inputs, between the bounds of their width
_MIN_WIDTH_RATIO = 0.1  # between the input widths of a momentum potential
_MOMENTUM_AMPLITUDE = 0.3  # the typical displacement in ln V and ln T, for weights of order one
_SMALL_HIDDEN_WIDTHS = (8,)  # for the first three potentials of a layer


class Correction(Protocol):
    """A map that preserves the first law, dA = -P dV - S dT."""

    def push_forward(self, weights: Tensor, jet: Jet) -> tuple[Jet, Tensor]:
        """Return the image of `jet`, and the Jacobian dx'/dx."""

    def pull_back(self, weights: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """Return the x of the preimage of (`x`, `y`), and the amount that the map adds to its z."""


@register_type("additive")
@dataclass(frozen=True)
class Additive:
    """A' = A + q(V, T) (Kevrekidis et al. 2024, eq. 7)."""

    potential: Multiscale | Mlp

    @property
    def size(self) -> int:
        return self.potential.size

    def initial(self, generator: torch.Generator) -> Tensor:
        return self.potential.initial(generator)

    def push_forward(self, weights: Tensor, jet: Jet) -> tuple[Jet, Tensor]:
        image = jet.add_terms(*self.potential.compute_derivatives(weights, jet.x, 2))
        return image, torch.eye(2).to(jet.x).expand_as(jet.hessian)

    def pull_back(self, weights: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        return x, self.potential.compute_derivatives(weights, x, 0)[0]

    def sensitivity(self, weights: Tensor, jet: Jet, a: Tensor, dx: Tensor, dy: Tensor) -> Tensor:
        """As `UntiedNet.sensitivity`."""
        return self.potential.sensitivity(weights, jet.x, a, dx)


class Preimage(NamedTuple):
    """The base's jet that a correction maps to a given (V, T), its image, and dx'/dx there."""

    source: Jet
    image: Jet
    jacobian: Tensor


def solve_preimage(
    correction: Correction, weights: Tensor, base: JetFunction, x: Tensor, guess: Jet
) -> Preimage:
    """Solve x'(source) = `x` by Newton's method, starting from the base's jet `guess`."""
    source = Jet(*(values.clone() for values in guess))
    image, jacobian = correction.push_forward(weights, source)
    image = Jet(*(values.clone() for values in image))
    jacobian = jacobian.clone()
    for iteration in range(_MAX_NEWTON_STEPS):
        residual = x - image.x
        active = torch.nonzero(residual.abs().amax(-1) > _NEWTON_TOLERANCE)[:, 0]
        if len(active) == 0:
            break
        is_invertible = compute_determinant(jacobian[active])[:, None] > _MIN_NEWTON_DETERMINANT
        step = torch.where(
            is_invertible,
            multiply_matrix_vector(invert_matrix(jacobian[active]), residual[active]),
            residual[active],
        )
        # Full steps can cycle across a phase boundary, where the Jacobian is discontinuous.
        damping = 1.0 if iteration < _UNDAMPED_STEP_COUNT else _STEP_DAMPING
        new_source = base(source.x[active] + step.clamp(-_MAX_STEP_LENGTH, _MAX_STEP_LENGTH) * damping)
        new_image, jacobian[active] = correction.push_forward(weights, new_source)
        for field, values in zip((*source, *image), (*new_source, *new_image), strict=True):
            field[active] = values
    return Preimage(source, image.evaluate_taylor(x), jacobian)


def build_position_potential(
    target: Jet, hidden_widths: tuple[int, ...], sign: float = 1.0, source: Jet | None = None
) -> Multiscale:
    """Return a potential of `sign` * x, whose envelope is fitted to the energy scale of `target`.

    With `source`, the envelope also covers the difference in energy, such as that of two binding energies.
    """
    scale = ErrorScales.from_target(target).energy
    if source is not None:
        scale = scale + (target.energy - source.energy).abs()
    powers = torch.tensor(_ENVELOPE_POWERS).to(scale)
    terms = torch.exp(target.x @ powers.T) / scale[:, None]
    norms = terms.amax(0)
    amplitudes = torch.as_tensor(nnls((terms / norms).cpu().numpy(), np.ones(len(scale)))[0]).to(scale)
    center, width = _compute_center_and_width(target.x)
    return Multiscale(Mlp(hidden_widths), sign * center, width, amplitudes / norms, sign * powers)


def _build_momentum_potential(target: Jet, hidden_widths: tuple[int, ...], sign: float) -> Multiscale:
    """Return a potential of `sign` * y, whose gradient displaces ln V and ln T."""
    center, width = _compute_center_and_width(target.y)
    width = width.clamp(min=_MIN_WIDTH_RATIO * float(width.max()))
    return Multiscale(
        Mlp(hidden_widths),
        sign * center,
        width,
        _MOMENTUM_AMPLITUDE * width.min()[None],
        width.new_zeros(1, 2),
    )


def _compute_center_and_width(points: Tensor) -> tuple[Tensor, Tensor]:
    low, center, high = points.quantile(torch.tensor(_INPUT_QUANTILES).to(points), dim=0)
    return center, high - low


def build_symplectic_potentials(
    source: Jet, target: Jet, hidden_widths: tuple[int, ...]
) -> tuple[Multiscale, ...]:
    """Return the potentials of one `UntiedNet` layer. Those of y move the phase boundaries."""
    return (
        _build_momentum_potential(source, _SMALL_HIDDEN_WIDTHS, 1.0),
        build_position_potential(target, _SMALL_HIDDEN_WIDTHS, -1.0),
        _build_momentum_potential(target, _SMALL_HIDDEN_WIDTHS, -1.0),
        build_position_potential(target, hidden_widths),
    )
