"""The free energy of one phase, and the corrections that wrap it. Each is an explicit, traceable formula."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from eosplug.core.errors import EosError
from eosplug.core.protocols import Parametrized
from eosplug.fitting.corrections.maps import Correction
from eosplug.fitting.networks import Multiscale
from eosplug.models import Branch, Equilibrium, Model, register_type
from eosplug.models.jets import to_flat_log_coordinates
from eosplug.models.parametric import ClosedForm

_GAS_TRANSITION_WIDTH = 0.3  # in ln(rho)
_BARRIER_WIDTH = 0.15  # in ln(rho) and ln(T)


@register_type("base-branch")
@dataclass(frozen=True)
class BaseBranch:
    """The branch `name` of `model`, or its whole free energy if `name` is None."""

    model: Model
    name: str | None = None

    def __call__(self, rho: Tensor, temperature: Tensor) -> Tensor:
        model = self.model
        if not isinstance(model, Equilibrium):
            rho, temperature = torch.broadcast_tensors(rho, temperature)
        function = (
            model.branches[self.name] if isinstance(model, Equilibrium) and self.name else model.free_energy
        )
        if not (isinstance(model, ClosedForm) and model.pole_density < math.inf):
            return function(rho, temperature)
        # Tie lines are sought past the range, where a formula may be finite again beyond its pole.
        rho_max = (model.pole_density + model.rho_range[1]) / 2
        return torch.where(rho < rho_max, function(rho.clamp(max=rho_max), temperature), math.inf)


def has_kinks(base: Model) -> bool:
    """Return whether `base` has phase boundaries within one free energy, as a template does."""
    return not isinstance(base, Equilibrium) and len(base.phases) > 1


def list_base_branches(base: Model) -> dict[str, Branch]:
    """Return the branches of `base`, the fluid last. They refer to `base` if it has parameters to edit."""
    if not isinstance(base, Equilibrium):
        return {base.phases[0]: BaseBranch(base)}
    if base.has_false_loops:
        raise EosError(
            f"Cannot correct the free energy of {base.name}, which has false loops inside its dome. "
            f"Use its table as the base: eosplug.load({base.name!r}), or that table's .eos file."
        )
    if isinstance(base, Parametrized):
        return {name: BaseBranch(base, name) for name in base.branches}
    return dict(base.branches)


@register_type("zero-branch")
@dataclass(frozen=True)
class ZeroBranch:
    """A = 0, to which the graph correction adds its network."""

    def __call__(self, rho: Tensor, temperature: Tensor) -> Tensor:
        return 0 * (rho + temperature)


@register_type("gas-limit-branch")
@dataclass(frozen=True)
class GasLimitBranch:
    """`branch` above `rho_min`. Below it, a continuation with two derivatives that tends to an ideal gas."""

    branch: Branch
    rho_min: float
    gas_constant: float

    def __call__(self, rho: Tensor, temperature: Tensor) -> Tensor:
        log_ratio = (rho / self.rho_min).log().clamp(max=0.0)
        expansion = log_ratio - _GAS_TRANSITION_WIDTH * torch.tanh(log_ratio / _GAS_TRANSITION_WIDTH)
        return (
            self.branch(rho * (-expansion).exp(), temperature) + self.gas_constant * temperature * expansion
        )


@register_type("scaled-branch")
@dataclass(frozen=True)
class ScaledBranch:
    """An admissible scaling (Kevrekidis et al. 2024, appendix C.2): factors on rho, T and A."""

    branch: Branch
    density: float | Tensor
    temperature: float | Tensor
    energy: float | Tensor

    def __call__(self, rho: Tensor, temperature: Tensor) -> Tensor:
        return self.energy * self.branch(self.density * rho, self.temperature * temperature)


@register_type("corrected-branch")
@dataclass(frozen=True)
class CorrectedBranch:
    """A branch with offsets of energy and entropy, plus an optional network."""

    branch: Branch
    energy: float | Tensor
    entropy: float | Tensor
    potential: Multiscale | None = None
    weights: Tensor | None = None

    def __call__(self, rho: Tensor, temperature: Tensor) -> Tensor:
        energy = self.branch(rho, temperature) + (self.energy - self.entropy * temperature)
        if self.potential is None or self.weights is None:
            return energy
        (correction,) = self.potential.compute_derivatives(
            self.weights, to_flat_log_coordinates(rho, temperature), 0
        )
        return energy + correction.reshape(energy.shape)


@register_type("mapped-branch")
@dataclass(frozen=True)
class MappedBranch:
    """The image of `branch` under `correction`, without an iteration.

    Two networks estimate the image's y = (-PV, -TS), from which the inverse map gives the source's (V, T).
    The resulting free energy is stationary in that estimate, so its error is of second order in the
    estimate's. The first law holds exactly for any estimate.
    """

    branch: Branch
    correction: Correction
    weights: Tensor
    estimator: Multiscale | None = None  # an additive correction needs none
    estimator_weights: Tensor | None = None  # [component of y, weight]

    def __call__(self, rho: Tensor, temperature: Tensor) -> Tensor:
        rho, temperature = torch.broadcast_tensors(rho, temperature)
        x = to_flat_log_coordinates(rho, temperature)
        y = x
        if self.estimator is not None and self.estimator_weights is not None:
            y = torch.stack(
                [self.estimator.compute_derivatives(w, x, 0)[0] for w in self.estimator_weights], 1
            )
        source_x, increment = self.correction.pull_back(self.weights, x, y)
        log_volume, log_temperature = source_x.unbind(1)
        return (self.branch((-log_volume).exp(), log_temperature.exp()) + increment).reshape(rho.shape)


@register_type("confined-branch")
@dataclass(frozen=True)
class ConfinedBranch:
    """`branch` within the ranges. Outside them its energy rises steeply, so that it cannot be stable."""

    branch: Branch
    rho_range: tuple[float, float]
    temperature_max: float
    energy: float  # the rise at one `_BARRIER_WIDTH` outside

    def __call__(self, rho: Tensor, temperature: Tensor) -> Tensor:
        # Toward high rho and T the barrier is a power law, so that it outgrows a network's envelope.
        density_ratio = rho / rho.clamp(*self.rho_range)
        density_distance = density_ratio.clamp(min=1.0) - 1 + density_ratio.clamp(max=1.0).log()
        temperature_distance = (temperature / self.temperature_max).clamp(min=1.0) - 1
        barrier = (density_distance / _BARRIER_WIDTH) ** 4 + (temperature_distance / _BARRIER_WIDTH) ** 4
        return self.branch(rho, temperature) + self.energy * barrier


_WRAPPERS = (ConfinedBranch, GasLimitBranch, ScaledBranch, CorrectedBranch, MappedBranch)


def find_base_model(branch: Branch) -> Model | None:
    """Return the model that `branch` corrects, if it refers to one."""
    if isinstance(branch, _WRAPPERS):
        return find_base_model(branch.branch)
    return branch.model if isinstance(branch, BaseBranch) else None


def replace_base_model(branch: Any, model: Model) -> Branch:
    """Return `branch` with the same corrections over `model`."""
    if isinstance(branch, _WRAPPERS):
        return dataclasses.replace(branch, branch=replace_base_model(branch.branch, model))
    return dataclasses.replace(branch, model=model) if isinstance(branch, BaseBranch) else branch
