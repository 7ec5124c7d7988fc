"""The free energy of one phase: a physical backbone with trainable parameters, plus a perceptron.

With s = ln(rho / density) and y = ln(T / temperature),

    A = energy_offset + cold(s) + R T (entropy_offset + ions(s, y) + excitations(s, y) + envelope N(s, y)).

The perceptron N saturates away from its data. The backbone therefore sets the continuation: a power law in
compression, an ideal gas in expansion, and a heat capacity that stays positive at every temperature.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from eosplug.fitting.networks import Mlp
from eosplug.models import register_type
from eosplug.models.derivatives import compute_gradients

OSCILLATOR_POWERS = (1.0, 2.0, 3.0)  # of T in each oscillator term's cv at low temperature
MIN_OSCILLATOR_WEIGHT = 1e-3  # in R: keeps cv above round-off at low temperature
MIN_EXPONENT = 0.4  # of rho, in the cold energy and in the oscillators' temperature at low density
_SOFTPLUS_THRESHOLD = 40.0  # above this, softplus(x) is x to round-off
_DENSITY_OFFSET = 0.2  # of the reference density: the first input of N is constant far below it
_DEGENERACY_LOG_DENSITY = 8.0  # 1.5 y - s at which one free electron for each atom is degenerate
_MIN_CHEMICAL_POTENTIAL = 3.0  # in R T
_WALL_WIDTHS = (0.01, 0.04)  # in s and y
_TEMPERATURE_WALL = 10.0  # in R T
_EXCITATION_ENVELOPE = 0.03  # the part of the excitations' free energy that scales N


class Backbone(NamedTuple):
    """The backbone's parameters, each with a last axis. A positive quantity is stored as its logarithm."""

    offsets: Tensor  # of the energy and the entropy
    repulsion: Tensor  # the amplitude and the exponent at low density
    repulsion_knots: Tensor  # the change of that exponent at each knot
    attraction: Tensor  # the amplitude, and for a fluid the exponent
    frequency: Tensor  # the oscillators' temperature, and its exponent at low density
    frequency_knots: Tensor  # the change of that exponent, the Gruneisen ratio, at each knot
    oscillator_weights: Tensor
    oscillator_shifts: Tensor  # in y
    gas: Tensor  # a fluid's gas constant, cv, entropy, and the sharpness of its transition to a gas
    excitation_weights: Tensor
    excitation_centres: Tensor  # y at which each is half complete, at `excitation_log_density`
    excitation_energies: Tensor  # over R T at that centre
    excitation_widths: Tensor  # of each step, over R T
    excitation_spreads: Tensor  # a further width, over the step's energy
    excitation_temperature_powers: Tensor
    excitation_density_powers: Tensor  # as logits, since a power above 1 can be unstable


def compute_softplus(x: Tensor) -> Tensor:
    return torch.nn.functional.softplus(x, threshold=_SOFTPLUS_THRESHOLD)


@register_type("phase-architecture")
@dataclass(frozen=True)
class PhaseArchitecture:
    """The fixed scales and sizes of a phase's free energy. Its weights are passed as one flat vector."""

    is_fluid: bool
    density: float
    temperature: float
    gas_constant: float
    cold_energy: float
    knots: Tensor  # in s
    knot_widths: Tensor
    walls: Tensor  # of a solid: beyond these values of -s, s and y, its free energy rises quadratically
    excitation_count: int
    excitation_log_density: float
    perceptron: Mlp
    input_centres: Tensor
    input_scales: Tensor

    @property
    def backbone_sizes(self) -> list[int]:
        knots = len(self.knots)
        oscillators = len(OSCILLATOR_POWERS)
        sizes = [2, 2, knots, 1 + self.is_fluid, 2, knots, oscillators, oscillators, 4 * self.is_fluid]
        return sizes + [self.excitation_count] * (len(Backbone._fields) - len(sizes))

    @property
    def backbone_size(self) -> int:
        return sum(self.backbone_sizes)

    def compute_inputs(self, s: Tensor, y: Tensor) -> Tensor:
        """Return the unscaled inputs of the perceptron, along a new last axis."""
        inputs = [torch.log(s.exp() + _DENSITY_OFFSET), compute_softplus(y)]
        if self.perceptron.inputs > len(inputs):
            # A gas's degree of ionisation depends mostly on its electrons' chemical potential.
            potential = compute_softplus(1.5 * y - s - _DEGENERACY_LOG_DENSITY) + _MIN_CHEMICAL_POTENTIAL
            inputs += [s, compute_softplus(y + potential.log())]
        return torch.stack(torch.broadcast_tensors(*inputs), dim=-1)

    def compute_free_energy(self, weights: Tensor, rho: Tensor, temperature: Tensor) -> Tensor:
        """Return A at states that broadcast. If `weights` are the backbone's alone, N is zero."""
        backbone, perceptron = weights[: self.backbone_size], weights[self.backbone_size :]

        def evaluate_perceptron(inputs: Tensor) -> Tensor:
            flat = inputs.reshape(-1, self.perceptron.inputs)
            return self.perceptron.compute_derivatives(perceptron, flat, 0)[0].reshape(inputs.shape[:-1])

        return self._combine_terms(
            backbone, evaluate_perceptron if len(perceptron) else None, rho, temperature
        )

    def compute_sensitivity(self, weights: Tensor, x: Tensor, coefficients: Tensor) -> Tensor:
        """Return the derivative [rows, n, weights] of `coefficients` [rows, n, 3] . (A, grad A).

        The points `x` [n, 2] and the gradient are in (ln V, ln T).
        """
        perceptron = weights[self.backbone_size :]
        # With a copy of the parameters for each point, one backward pass gives a whole block of rows.
        leaves = [weights[: self.backbone_size].expand(len(x), -1).requires_grad_()]
        points: list[Tensor] = []

        def linearize_perceptron(inputs: Tensor) -> Tensor:
            points.append(inputs.detach())
            value, gradient = self.perceptron.compute_derivatives(perceptron, points[0], 1)
            leaves.extend([value.requires_grad_(), gradient.requires_grad_()])
            return value + (gradient * (inputs - points[0])).sum(-1)

        with torch.enable_grad():
            x = x.detach().requires_grad_()
            energy = self._combine_terms(
                leaves[0], linearize_perceptron if len(perceptron) else None, (-x[:, 0]).exp(), x[:, 1].exp()
            )
            has_gradient = bool(coefficients[..., 1:].any())
            jet = torch.column_stack([energy, *(compute_gradients(energy, x) if has_gradient else ())])
            rows = [
                compute_gradients((row[:, : jet.shape[1]] * jet).sum(-1), *leaves, create_graph=False)
                for row in coefficients
            ]
        backbone, *adjoints = (torch.stack(values) for values in zip(*rows, strict=True))
        if not adjoints:
            return backbone
        return torch.cat([backbone, self.perceptron.sensitivity(perceptron, points[0], *adjoints)], dim=-1)

    def _combine_terms(
        self, weights: Tensor, perceptron: Callable[[Tensor], Tensor] | None, rho: Tensor, temperature: Tensor
    ) -> Tensor:
        backbone = Backbone(*weights.split(self.backbone_sizes, dim=-1))
        s = (rho / self.density).log()
        y = (temperature / self.temperature).log()
        ramps = self.knot_widths * compute_softplus((s[..., None] - self.knots) / self.knot_widths)
        energy_offset, entropy_offset = backbone.offsets.unbind(-1)
        excitations = self._compute_excitations(backbone, s[..., None], y[..., None])
        oscillators = self._compute_oscillators(backbone, s, y, ramps)
        ions = self._blend_into_gas(backbone, s, y, -oscillators) if self.is_fluid else -oscillators
        thermal = entropy_offset + ions - excitations
        if perceptron is not None:
            inputs = (self.compute_inputs(s, y) - self.input_centres) * self.input_scales
            # At low T the envelope is proportional to the oscillators' term, so N scales their cv.
            envelope = oscillators / (1 + oscillators) + _EXCITATION_ENVELOPE * excitations
            thermal = thermal + envelope * perceptron(inputs)
        cold = energy_offset + self._compute_cold_term(backbone, s, ramps)
        if len(self.walls):
            thermal = thermal + _TEMPERATURE_WALL * _compute_wall(y - self.walls[2], _WALL_WIDTHS[1])
            cold = (
                cold
                + _compute_wall(-s - self.walls[0], _WALL_WIDTHS[0])
                + _compute_wall(s - self.walls[1], _WALL_WIDTHS[0])
            )
        return self.cold_energy * cold + self.gas_constant * temperature * thermal

    def _compute_cold_term(self, backbone: Backbone, s: Tensor, ramps: Tensor) -> Tensor:
        """A fluid has Mie's form. A solid has Murnaghan's, which is convex at any expansion."""
        repulsion = _evaluate_log_power_law(backbone.repulsion, backbone.repulsion_knots, s, ramps).exp()
        if not self.is_fluid:
            return repulsion + (backbone.attraction[..., 0] - s).exp()
        amplitude, exponent = backbone.attraction.unbind(-1)
        return repulsion - (amplitude + (MIN_EXPONENT + exponent.exp()) * s).exp()

    def _compute_oscillators(self, backbone: Backbone, s: Tensor, y: Tensor, ramps: Tensor) -> Tensor:
        """-A / RT of oscillators, which are classical above a temperature that rises with density."""
        reduced = y - _evaluate_log_power_law(backbone.frequency, backbone.frequency_knots, s, ramps)
        powers = y.new_tensor(OSCILLATOR_POWERS)
        modes = compute_softplus(powers * (reduced[..., None] - backbone.oscillator_shifts))
        return ((MIN_OSCILLATOR_WEIGHT + backbone.oscillator_weights.exp()) * modes).sum(-1)

    def _blend_into_gas(self, backbone: Backbone, s: Tensor, y: Tensor, oscillators: Tensor) -> Tensor:
        """The smooth maximum of A / RT of `oscillators` and of an ideal gas."""
        log_gas_constant, log_cv, entropy, log_sharpness = backbone.gas.unbind(-1)
        gas = log_gas_constant.exp() * s - log_cv.exp() * y - entropy
        sharpness = log_sharpness.exp()
        return gas + compute_softplus(sharpness * (oscillators - gas)) / sharpness

    def _compute_excitations(self, backbone: Backbone, s: Tensor, y: Tensor) -> Tensor:
        """-A / RT of two-state equilibria of Saha's form: vibration, dissociation and ionisation."""
        offset = y - backbone.excitation_centres
        energies = backbone.excitation_energies.exp()
        reduced_energies = energies * (-offset).exp()
        log_ratio = (
            backbone.excitation_temperature_powers.exp() * offset
            - torch.sigmoid(backbone.excitation_density_powers) * (s - self.excitation_log_density)
            + (energies - reduced_energies)
        )
        widths = backbone.excitation_widths.exp() + backbone.excitation_spreads.exp() * reduced_energies
        return (backbone.excitation_weights.exp() * widths * compute_softplus(log_ratio / widths)).sum(-1)


def _compute_wall(distance: Tensor, width: float) -> Tensor:
    return (width * compute_softplus(distance / width)) ** 2


def _evaluate_log_power_law(parameters: Tensor, knot_changes: Tensor, s: Tensor, ramps: Tensor) -> Tensor:
    """The logarithm of a power of density whose exponent changes smoothly at each knot."""
    log_amplitude, exponent = parameters.unbind(-1)
    return log_amplitude + (MIN_EXPONENT + exponent.exp()) * s + (knot_changes * ramps).sum(-1)


@register_type("phase-network")
@dataclass(frozen=True)
class PhaseNetwork:
    """The free energy `A(rho, T)` of one phase."""

    architecture: PhaseArchitecture
    weights: Tensor

    def __call__(self, rho: Tensor, temperature: Tensor) -> Tensor:
        return self.architecture.compute_free_energy(self.weights, rho, temperature)
