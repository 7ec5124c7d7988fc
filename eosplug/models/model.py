"""The base class of all models."""

import dataclasses
import math
from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from eosplug.core.atomic_write import PathLike
from eosplug.core.errors import EosError
from eosplug.core.material import Material
from eosplug.core.roots import DensityProblem
from eosplug.core.state import Array, Mask, State, Status
from eosplug.models import storage
from eosplug.models.density_search import search_density
from eosplug.models.derivatives import Branch, compute_properties, compute_thermal_derivatives
from eosplug.models.temperature_search import (
    MAX_SEARCH_STEPS,
    SearchDomain,
    TemperatureSearch,
    compute_logarithmic_secant,
)

__all__ = ["AUTOGRAD_BLOCK_SIZE", "Branch", "Model", "to_float64_tensor", "validate_positive_range"]
AUTOGRAD_BLOCK_SIZE = 16384  # states per pass, so that autograd's temporaries stay in cache
_GRID_BLOCK_FACTOR = 8  # blocks are this much larger on a grid, which needs no autograd
_MIN_GRID_COLUMNS = 16  # temperatures per block of a grid


def to_float64_tensor(values: Any) -> Tensor:
    return values.double() if isinstance(values, Tensor) else torch.tensor(np.array(values, dtype=np.float64))


def validate_positive_range(name: str, bounds: Any) -> tuple[float, float]:
    """Return `bounds` as floats. Raise `EosError` unless 0 < low < high < inf."""
    try:
        low, high = map(float, bounds)
    except (TypeError, ValueError):
        low = high = math.nan
    if not 0 < low < high < math.inf:
        raise EosError(f"The {name} range must be (low, high) with 0 < low < high, not {bounds!r}.")
    return low, high


class HotTolerance(NamedTuple):
    """The default relative error of a smooth model's table above `temperature`, in place of 1e-6."""

    temperature: float
    tolerance: float


class Model(Material):
    """A material given by its free energy. A subclass sets the name and ranges, and defines `free_energy`."""

    thermal_variable = "temperature"
    hot_tolerance: HotTolerance | None = None
    # Whether P increases with density, and `_evaluate_native_pair` is the only fast way to a state.
    _uses_newton_search = True
    parameter_report: Any = None  # the posterior of fitted `parameters`, which a model file keeps

    @abstractmethod
    def free_energy(self, rho: Tensor, temperature: Tensor) -> Tensor:
        """Compute the equilibrium Helmholtz energy, point-wise and twice differentiable.

        Args:
            rho: Density in the model's units, as float64.
            temperature: Temperature in the model's units, as float64.

        Returns:
            The energy per unit mass (MJ/kg in SESAME units).
        """

    def phase_index(self, rho: Tensor, temperature: Tensor) -> Tensor:
        """Return the index into `phases` of each state.

        Args:
            rho: Density in the model's units, as a flat tensor.
            temperature: Temperature in the model's units, of the same shape.
        """
        return torch.zeros_like(rho, dtype=torch.uint8)

    @property
    def bare(self) -> "Model":
        """This model without its coexistence regions."""
        return self

    def state(self, equilibrium: bool = True, **pair: ArrayLike) -> State:  # type: ignore[override]
        """Compute states as `Material.state` does.

        Args:
            equilibrium: If false, evaluate the single-phase branch, whether or not it is stable.
            **pair: `rho` with `energy`, `temperature`, `pressure` or `entropy`, or `pressure` with
                `temperature`, in the model's units.

        Raises:
            EosError: If the pair is invalid, or no state matches scalar inputs.
        """
        return Material.state(self if equilibrium else self.bare, **pair)

    def evaluate_free_energy_grid(self, rho: ArrayLike, temperature: ArrayLike) -> Array:
        """Return the free energy on a tensor-product grid, indexed [rho, T].

        Args:
            rho: Density in the model's units, as a 1-D axis.
            temperature: Temperature in the model's units, as a 1-D axis.
        """
        column = to_float64_tensor(rho)[:, None]
        axis = to_float64_tensor(temperature)
        with torch.no_grad():
            blocks = [
                self._evaluate_grid_block(column, block)
                for block in axis.split(
                    max(_MIN_GRID_COLUMNS, _GRID_BLOCK_FACTOR * AUTOGRAD_BLOCK_SIZE // len(column))
                )
            ]
        return torch.cat(blocks, dim=1).numpy()

    def _evaluate_grid_block(self, rho: Tensor, temperature: Tensor) -> Tensor:
        """The free energy at a column of densities and a row of temperatures."""
        return self.free_energy(*torch.broadcast_tensors(rho, temperature))

    def save(self, path: PathLike) -> None:
        """Write a model file, which `eosplug.load_model` reads.

        Args:
            path: The output file.

        Raises:
            EosError: If the model holds an object of an unregistered type, such as a function.
        """
        storage.write_model(self, path)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    def _evaluate_native_pair(self, rho: Array, temperature: Array, /) -> State:
        valid = np.isfinite(rho + temperature) & (rho > 0) & (temperature > 0)
        r = to_float64_tensor(np.where(valid, rho, self.rho_range[1]))
        t = to_float64_tensor(np.where(valid, temperature, self.temperature_range[1]))
        blocks = [
            self._compute_fields(*block)
            for block in zip(r.split(AUTOGRAD_BLOCK_SIZE), t.split(AUTOGRAD_BLOCK_SIZE), strict=True)
        ]
        fields = {name: torch.cat([block[name] for block in blocks]).numpy() for name in blocks[0]}
        status = self._compute_range_status(rho, temperature) | fields.pop("soft") * np.uint8(Status.SOFT)
        state = State(rho=rho, temperature=temperature, status=status, **fields)
        return state.mark_invalid(~valid | ~np.isfinite(state.energy + state.sound_speed))

    def _compute_fields(self, rho: Tensor, temperature: Tensor) -> dict[str, Tensor]:
        state = compute_properties(self.free_energy, rho, temperature)
        return {name: getattr(state, name) for name in ("pressure", "energy", "entropy", "cv")} | {
            "sound_speed": state.sound_speed,
            "gruneisen": state.dp_dt / (rho * state.cv),
            "phase": self.phase_index(rho, temperature).to(torch.uint8),
            "soft": state.sound_speed_squared <= 0,
        }

    def _solve_state_at_density(self, rho: Array, name: str, target: Array) -> State:
        """Newton's method for energy and entropy, with derivatives from autograd."""
        if name not in ("energy", "entropy"):
            return super()._solve_state_at_density(rho, name, target)
        blocks = zip(
            to_float64_tensor(rho).split(AUTOGRAD_BLOCK_SIZE),
            to_float64_tensor(target).split(AUTOGRAD_BLOCK_SIZE),
            strict=True,
        )
        domain = self._build_search_domain()
        temperature = torch.cat([self._solve_temperature(domain, name, *block) for block in blocks])
        failed = domain.detect_failure(temperature).numpy() | ~np.isfinite(target)
        return self._evaluate_solution(rho, temperature.numpy(), name, target, failed)

    def _evaluate_solution(
        self, rho: Array, temperature: Array, name: str, target: Array, failed: Mask
    ) -> State:
        """The states that a search for `name` = `target` ended on, marked INVALID where it `failed`."""
        state = self._evaluate_native_pair(rho, temperature)
        if name in ("energy", "entropy"):
            # At a triple point, the residual is latent heat at constant T and P.
            residual = np.where(failed, 0.0, target - getattr(state, name))
            latent_heat = residual if name == "energy" else residual * state.temperature
            entropy = state.entropy + latent_heat / state.temperature
            state = dataclasses.replace(state, energy=state.energy + latent_heat, entropy=entropy)
        return state.mark_invalid(failed)

    def _solve_density(self, problem: DensityProblem) -> tuple[Array, State]:
        """Newton's method in range. The derivative-free search takes the states that it does not solve."""
        if not self._uses_newton_search:
            return super()._solve_density(problem)
        x, temperature, converged = search_density(
            self._evaluate_native_pair, self._build_search_domain(), self.rho_range[1], problem
        )
        failed = ~converged
        if (unsolved := np.flatnonzero(failed & np.isfinite(sum(problem.args)))).size:
            x[unsolved], state = super()._solve_density(problem.select_states(unsolved))
            temperature[unsolved] = state.temperature
            failed[unsolved] = state.status & Status.INVALID != 0
        rho = problem.reference_rho * np.exp(x)
        target = problem.compute_target(x, *problem.args)
        return x, self._evaluate_solution(rho, temperature, problem.variable, target, failed)

    def _solve_temperature(self, domain: SearchDomain, name: str, rho: Tensor, target: Tensor) -> Tensor:
        search = torch.stack(domain.start_search(torch.full_like(rho, math.prod(domain.range) ** 0.5)))
        active = ((rho + target).isfinite() & (rho > 0)).nonzero()[:, 0]
        for _ in range(MAX_SEARCH_STEPS):
            if len(active) == 0:
                break
            current = TemperatureSearch(*search[:, active])
            t = current.temperature
            a, a_t, a_tt = compute_thermal_derivatives(self.free_energy, rho[active], t)
            value, derivative = (a - t * a_t, -t * a_tt) if name == "energy" else (-a_t, -a_tt)
            residual = value - target[active]
            if name == "entropy":
                derivative = compute_logarithmic_secant(t, residual, derivative)
            advanced = domain.advance_search(current, residual, derivative)
            search[:, active] = torch.stack(advanced)
            active = active[advanced.log_step > 0]
        return search[0]

    def _build_search_domain(self) -> SearchDomain:
        return SearchDomain(self.temperature_range, self._list_transition_temperatures())

    def _list_transition_temperatures(self) -> list[float]:
        """The temperatures at which the phase diagram changes, which include the triple points."""
        return []
