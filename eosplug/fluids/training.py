"""Levenberg-Marquardt on derivative properties, with stability penalties at collocation states."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from eosplug.fitting.networks import Mlp
from eosplug.fluids import observables
from eosplug.fluids.network import IDEAL_GAS_WEIGHT_COUNT, compute_network_inputs, compute_reduced_energy
from eosplug.models.derivatives import Properties, compute_gradients, compute_properties
from eosplug.optimize.levenberg_marquardt import minimize_least_squares

_BLOCK_SIZE = 2048  # states per block of the Jacobian
_DIFFERENCE_STEP = 1e-6  # of the difference that gives the Hessian's sensitivity to the weights
_COLLOCATION_ISOTHERMS = 64
_COLLOCATION_DENSITIES = 28  # four times the isotherms for a family
_COLLOCATION_MARGIN = 1.45  # in temperature, past the data: tables and tie lines extend that far
_WEIGHT_DECAY = 0.02
_OUTLIER_THRESHOLD = 4.0  # in uncertainties: a larger residual has a linear cost
_MIN_CV = 1.3  # in units of the gas constant
_PENALTY_SCALE = 0.02  # the stability violation that gives a residual of one
_IDEAL_GAS_WEIGHT_DECAY = [0.0, 1e-3, 0.1]  # for the energy offset, cv and dcv/dT
_COST_TOLERANCE = 1e-4  # of the optimiser


@dataclass(frozen=True)
class TrainingData:
    """Reduced states. Each column holds a property's values, NaN where missing, and their errors."""

    rho: Tensor
    temperature: Tensor
    alpha: Tensor | None
    columns: dict[str, tuple[Tensor, Tensor]]

    def select_rows(self, rows: Tensor) -> "TrainingData":
        columns = {name: (values[rows], errors[rows]) for name, (values, errors) in self.columns.items()}
        return TrainingData(
            self.rho[rows], self.temperature[rows], None if self.alpha is None else self.alpha[rows], columns
        )


class TaylorExpansion:
    """The network as its Taylor polynomial about each state.

    Autograd then works on a few numbers per state, and the network supplies its derivatives in closed form.
    """

    def __init__(
        self, network: Mlp, weights: Tensor, states: TrainingData, order: int, graph: bool = False
    ) -> None:
        self.network = network
        self.weights = weights[:-IDEAL_GAS_WEIGHT_COUNT]
        self.x = compute_network_inputs(states.rho, states.temperature, states.alpha)
        ideal = weights[-IDEAL_GAS_WEIGHT_COUNT:, None].repeat(1, len(self.x))
        self.leaves = [
            term.requires_grad_(graph)
            for term in (ideal, *network.compute_derivatives(self.weights, self.x, order))
        ]

        def compute_free_energy(rho: Tensor, temperature: Tensor) -> Tensor:
            step = compute_network_inputs(rho, temperature, states.alpha) - self.x
            _, output, gradient, *hessian = self.leaves
            for curvature in hessian:
                gradient = gradient + (curvature * step[:, None]).sum(-1) / 2
            return compute_reduced_energy(rho, temperature, output + (gradient * step).sum(-1), ideal)

        self.properties = compute_properties(compute_free_energy, states.rho, states.temperature, graph)

    def compute_jacobian(self, values: Tensor, rows: Tensor) -> Tensor:
        """The derivatives by all weights of `values[rows]`, where `values` has one item per state."""
        by_ideal, *by_network = compute_gradients(values, *self.leaves, create_graph=False)
        x = self.x[rows]
        by_output, by_gradient, *by_hessian = (term[rows] for term in by_network)

        def compute_sensitivity(x: Tensor, a: Tensor, b: Tensor) -> Tensor:
            return self.network.sensitivity(self.weights, x, a[None], b[None])[0]

        total = compute_sensitivity(
            x, by_output, by_gradient - sum(term[:, :2].sum(1) / _DIFFERENCE_STEP for term in by_hessian)
        )
        for term in by_hessian:
            for axis, shift in enumerate(_DIFFERENCE_STEP * torch.eye(2, x.shape[1], dtype=x.dtype)):
                total += compute_sensitivity(x + shift, 0 * by_output, term[:, axis] / _DIFFERENCE_STEP)
        return torch.cat([total, by_ideal.T[rows]], dim=1)


class _Objective:
    def __init__(
        self, network: Mlp, data: TrainingData, collocation_states: TrainingData, monatomic: bool
    ) -> None:
        self.network = network
        self.collocation_states = collocation_states
        self.monatomic = monatomic
        self.blocks = [data.select_rows(rows) for rows in torch.arange(len(data.rho)).split(_BLOCK_SIZE)]
        self.order = 2 if any(observables.OBSERVABLES[name].floor for name in data.columns) else 1

    def compute_residuals(self, weights: Tensor) -> Tensor:
        data_residuals = [
            values[rows] for _, values, rows in self._iterate_data_residuals(weights, graph=False)
        ]
        state = TaylorExpansion(self.network, weights, self.collocation_states, 2).properties
        return torch.cat(
            [
                *data_residuals,
                self._compute_cv_deficit(state).relu(),
                _find_local_maxima(self._compute_scaled_dp_drho(state))[0].relu(),
            ]
        )

    def linearize_residuals(self, weights: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        for values, jacobian in self._iterate_jacobian_blocks(weights):
            if self.monatomic:
                jacobian[:, -IDEAL_GAS_WEIGHT_COUNT:] = 0.0
            yield values.detach(), jacobian

    def _iterate_jacobian_blocks(self, weights: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        for expansion, values, rows in self._iterate_data_residuals(weights, graph=True):
            yield values[rows], expansion.compute_jacobian(values, rows)
        expansion = TaylorExpansion(self.network, weights, self.collocation_states, 2, graph=True)
        cv_deficit = self._compute_cv_deficit(expansion.properties)
        dp_drho = self._compute_scaled_dp_drho(expansion.properties)
        yield cv_deficit[cv_deficit > 0], expansion.compute_jacobian(cv_deficit, cv_deficit > 0)
        height, minimum_index = _find_local_maxima(dp_drho.detach())
        is_violated = height > 0
        yield (
            height[is_violated],
            expansion.compute_jacobian(dp_drho, is_violated)
            - expansion.compute_jacobian(dp_drho, minimum_index[is_violated]),
        )

    def _iterate_data_residuals(
        self, weights: Tensor, graph: bool
    ) -> Iterator[tuple[TaylorExpansion, Tensor, Tensor]]:
        for block in self.blocks:
            expansion = TaylorExpansion(self.network, weights, block, self.order, graph)
            for name, (measured, errors) in block.columns.items():
                residual = observables.compute_residual(
                    name, block.rho, block.temperature, expansion.properties, measured.nan_to_num()
                )
                yield expansion, residual / errors.nan_to_num(1.0), measured.isfinite()

    def _compute_cv_deficit(self, state: Properties) -> Tensor:
        return (_MIN_CV - state.cv) / _PENALTY_SCALE

    def _compute_scaled_dp_drho(self, state: Properties) -> Tensor:
        return torch.asinh(state.dp_drho / self.collocation_states.temperature) / _PENALTY_SCALE


def _find_local_maxima(dp_drho: Tensor) -> tuple[Tensor, Tensor]:
    """Return each state's height above the larger of the minima on its two sides, and that minimum's index.

    If all heights are zero, dP/drho has one minimum per isotherm, so there is at most one van der Waals loop.
    """
    curves = dp_drho.view(-1, _COLLOCATION_DENSITIES)
    left = curves.cummin(1)
    right = curves.flip(1).cummin(1)
    local_index = torch.where(
        left.values > right.values.flip(1), left.indices, _COLLOCATION_DENSITIES - 1 - right.indices.flip(1)
    )
    minimum_index = (local_index + _COLLOCATION_DENSITIES * torch.arange(len(curves))[:, None]).flatten()
    return dp_drho - dp_drho[minimum_index], minimum_index


def _build_collocation_states(data: TrainingData) -> TrainingData:
    """Isotherms over and around the data, on a golden-ratio lattice that is finest at low T."""
    index = torch.arange(_COLLOCATION_ISOTHERMS * (1 if data.alpha is None else 4), dtype=torch.float64)
    low = data.temperature.min() / _COLLOCATION_MARGIN
    high = data.temperature.max() * _COLLOCATION_MARGIN
    temperature = low * (high / low) ** (index / index[-1]) ** 2
    rho = torch.linspace(1e-3, 1.1, _COLLOCATION_DENSITIES, dtype=torch.float64) * data.rho.max()
    alpha = None
    if data.alpha is not None:
        fraction = (1.3 * (index * 0.618034 % 1) - 0.15).clamp(0, 1)  # oversample the extreme exponents
        alpha = (data.alpha.min() * (data.alpha.max() / data.alpha.min()) ** fraction).repeat_interleave(
            _COLLOCATION_DENSITIES
        )
    return TrainingData(
        rho.repeat(len(index)), temperature.repeat_interleave(_COLLOCATION_DENSITIES), alpha, {}
    )


def initialize_weights(network: Mlp, data: TrainingData, seed: int, monatomic: bool) -> Tensor:
    """Random weights. Unless it is `monatomic`, the zero of energy comes from the lowest-density datum."""
    start = torch.cat(
        [network.initial(torch.Generator().manual_seed(seed)), torch.zeros(IDEAL_GAS_WEIGHT_COUNT)]
    )
    if not monatomic and "energy" in data.columns:
        offset = data.columns["energy"][0] - 1.5 * data.temperature
        start[-IDEAL_GAS_WEIGHT_COUNT] = offset[torch.where(offset.isnan(), torch.inf, data.rho).argmin()]
    return start


def train_network(network: Mlp, data: TrainingData, steps: int, monatomic: bool, start: Tensor) -> Tensor:
    """The weights of a `NetworkFluid`. Unless it is `monatomic`, the ideal gas's are fitted too."""
    objective = _Objective(network, data, _build_collocation_states(data), monatomic)
    decay = torch.tensor([_WEIGHT_DECAY] * network.size + _IDEAL_GAS_WEIGHT_DECAY, dtype=torch.float64)
    options: dict[str, Any] = {
        "steps": steps,
        "tolerance": _COST_TOLERANCE,
        "decay": decay,
        "outlier": _OUTLIER_THRESHOLD,
    }
    return minimize_least_squares(
        objective.compute_residuals, objective.linearize_residuals, start, label="fluid", **options
    ).parameters
