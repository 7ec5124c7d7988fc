"""The base class of models, tables and closures: states from any input pair, and wave curves."""

import dataclasses
from abc import ABC, abstractmethod
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eosplug.core import waves
from eosplug.core.error_scales import LOG_DENSITY_MARGIN
from eosplug.core.errors import EosError
from eosplug.core.metadata import MetadataMixin
from eosplug.core.phases import list_components
from eosplug.core.roots import DensityProblem, find_bracketed_roots
from eosplug.core.state import Array, Shock, State, Status, Values, Wave, flatten_inputs, reshape_state
from eosplug.core.units import (
    AMBIENT_PRESSURE,
    AMBIENT_TEMPERATURE,
    REDUCED,
)

INPUT_PAIRS = (
    ("rho", "energy"),
    ("rho", "temperature"),
    ("rho", "pressure"),
    ("rho", "entropy"),
    ("pressure", "temperature"),
)
# A search for temperature or density extends beyond the material's range by this factor.
RANGE_SEARCH_FACTOR = 1e3
_MAX_ENERGY_EXPANSION = 1e12  # MJ/kg: how far a search for energy extends its bracket


class Material(MetadataMixin, ABC):
    """An equation of state. A subclass evaluates one input pair, and this class inverts it for the others.

    Attributes:
        name: The name in messages and reports.
        rho_range: The minimum and maximum density, in `units`.
        temperature_range: The minimum and maximum temperature, in K.
        thermal_variable: The input, besides density, that the subclass evaluates without iteration.
        units: The unit system of all inputs and outputs.
        phases: The names that `State.phase` indexes.
        cavitation_density: The lowest density that carries tension, or None.
        constants: Any of atomic_number, molar_mass (g/mol) and reference_density (in `units`).
    """

    thermal_variable: Literal["temperature", "energy"]
    phases: tuple[str, ...] = ("single",)

    @abstractmethod
    def _evaluate_native_pair(self, rho: Array, thermal: Array, /) -> State:
        """Return the states at flat arrays of density and of `thermal_variable`."""

    def state(self, **pair: ArrayLike) -> State:
        """Compute the full thermodynamic state from two inputs.

        Args:
            **pair: `rho` with `energy`, `temperature`, `pressure` or `entropy`, or `pressure` with
                `temperature`. They are in `units`, and broadcast as in NumPy.

        Returns:
            The state. Array elements with no solution are NaN, with `Status.INVALID`.

        Raises:
            EosError: If the pair is unsupported, `rho` or `temperature` is not positive, or finite scalar
                inputs have no solution.
        """
        names = next((names for names in INPUT_PAIRS if set(names) == set(pair)), None)
        if names is None:
            choices = ", ".join(f"({a}, {b})" for a, b in INPUT_PAIRS)
            raise EosError(f"A state needs one of the pairs {choices}, not ({', '.join(pair)}).")
        shape, (first, second) = flatten_inputs(**{name: pair[name] for name in names})
        for name, values in zip(names, (first, second), strict=True):
            if name in ("rho", "temperature") and (values <= 0).any():
                raise EosError(f"{name} must be positive, not {values[values <= 0][0]:g}.")
        if names[0] == "rho":
            state = self._solve_state_at_density(first, names[1], second)
        else:
            state = self._solve_state_at_pressure("temperature", second, first)
        is_invalid = state.status & int(Status.INVALID) != 0
        if is_invalid.any():
            if shape == () and np.isfinite(first + second).all():
                description = f"{names[0]} = {first[0]:g} and {names[1]} = {second[0]:g}"
                raise EosError(f"{self.name} has no state with {description} in {self.units.name} units.")
            state = state.fill_nan(is_invalid)
        return reshape_state(state, shape).attach_fractions(self._compute_phase_fractions)

    def ambient(self) -> State:
        """Compute the state at 1 bar and 298.15 K.

        Raises:
            EosError: If the material is in reduced units, or has no such state.
        """
        if self.units is REDUCED:
            raise EosError(f"{self.name} is in reduced units and has no ambient state. Give a start state.")
        return self.state(pressure=AMBIENT_PRESSURE * self.units.pressure, temperature=AMBIENT_TEMPERATURE)

    def hugoniot(
        self, up: ArrayLike, start: State | None = None, porous_rho: ArrayLike | None = None
    ) -> Shock:
        """Compute states on the Hugoniot centred at `start`.

        Args:
            up: The jump in particle speed, in `units` (km/s by default).
            start: The state ahead of the shock. The default is the ambient state.
            porous_rho: The bulk density of a porous sample whose grains are in the state `start`.

        Returns:
            The states behind the shocks, with their particle and shock speeds.

        Raises:
            EosError: If `up` is negative or not finite, or the jump conditions have no solution.
        """
        shocks = waves.compute_hugoniot(self, up, start or self.ambient(), porous_rho)
        return shocks.attach_fractions(self._compute_phase_fractions)

    def isentrope(self, start: State, pressure: ArrayLike) -> Wave:
        """Compute states on the isentrope through `start`.

        Args:
            start: One state, with a finite entropy.
            pressure: The final pressures, in `units` (GPa by default).

        Returns:
            The states, with particle speeds. A release increases the particle speed of `start`.

        Raises:
            EosError: If `start` is not one state with an entropy, or the isentrope misses a `pressure`.
        """
        return waves.compute_isentrope(self, start, pressure).attach_fractions(self._compute_phase_fractions)

    def _compute_phase_fractions(self, state: State) -> dict[str, Values]:
        """Return `state.phase_fractions`, which are NaN for an INVALID state."""
        flat_state = State(*(np.ravel(getattr(state, field.name)) for field in dataclasses.fields(State)))
        names = list_components(self.phases)
        fractions = np.array([[float(name == phase) for phase in self.phases] for name in names])
        fractions = fractions[:, flat_state.phase]
        is_valid = flat_state.status & int(Status.INVALID) == 0
        is_mixed = is_valid & ~fractions.any(axis=0)
        if is_mixed.any():
            mixtures = State(*(values[is_mixed] for values in vars(flat_state).values()))
            fractions[:, is_mixed] = self._compute_mixture_fractions(mixtures, len(names))
        fractions[:, ~is_valid] = np.nan
        return {
            name: row.reshape(np.shape(state.rho))[()] for name, row in zip(names, fractions, strict=True)
        }

    def _compute_mixture_fractions(self, state: State, phase_count: int) -> Array:
        """Fractions [pure phase, state] of flat, mixed states. NaN if the tie lines are unknown."""
        return np.full((phase_count, state.rho.size), np.nan)

    def _compute_range_status(self, rho: Array, temperature: Array) -> NDArray[np.uint8]:
        """Return the bits THIN, DENSE, COLD and HOT of `Status` for each state."""
        flags = {
            Status.THIN: rho < self.rho_range[0],
            Status.DENSE: rho > self.rho_range[1],
            Status.COLD: temperature < self.temperature_range[0],
            Status.HOT: temperature > self.temperature_range[1],
        }
        return np.sum([is_set * np.uint8(flag) for flag, is_set in flags.items()], axis=0, dtype=np.uint8)

    def _solve_state_at_density(self, rho: Array, variable: str, target: Array) -> State:
        """Return the states where `variable` is `target`, or else the nearest ones, marked INVALID."""
        if variable == self.thermal_variable:
            return self._evaluate_native_pair(rho, target)
        is_logarithmic = self.thermal_variable == "temperature"

        def evaluate_state(x: Array, rho: Array) -> State:
            return self._evaluate_native_pair(rho, np.exp(x) if is_logarithmic else x)

        def compute_residual(x: Array, rho: Array, target: Array) -> Array:
            return getattr(evaluate_state(x, rho), variable) - target

        if is_logarithmic:
            low, high = np.log(self.temperature_range)
            x, converged = find_bracketed_roots(
                compute_residual, low, high, (rho, target), max_expansion=np.log(RANGE_SEARCH_FACTOR)
            )
        else:
            x, converged = find_bracketed_roots(
                compute_residual,
                0.0,
                self.units.energy,
                (rho, target),
                max_expansion=_MAX_ENERGY_EXPANSION * self.units.energy,
            )
        state = evaluate_state(x, rho)
        if variable in ("energy", "entropy"):
            # At a triple point e and s are discontinuous in T, so the root leaves a residual.
            residual = np.where(converged, target - getattr(state, variable), 0.0)
            energy_correction = residual if variable == "energy" else residual * state.temperature
            state = dataclasses.replace(
                state,
                energy=state.energy + energy_correction,
                entropy=state.entropy + energy_correction / state.temperature,
            )
        return state.mark_invalid(~converged)

    def _get_min_condensed_density(self) -> float | None:
        """Return the density above which P is monotonic, or None if it is so at all densities."""
        return self.cavitation_density

    def _solve_state_at_pressure(self, variable: str, fixed: Array, pressure: Array) -> State:
        """Return the states at `pressure` where `variable` ("temperature" or "entropy") is `fixed`."""
        low, high = (np.full(fixed.shape, bound) for bound in np.log(self.rho_range))
        guess = (low + high) / 2
        if (condensed_density := self._get_min_condensed_density()) is not None:
            # Bracket the condensed region if it contains a root, and otherwise the cavitated one.
            log_rho_condensed = np.full(fixed.shape, np.log(condensed_density) + LOG_DENSITY_MARGIN)
            boundary = self._solve_state_at_density(np.exp(log_rho_condensed), variable, fixed)
            is_condensed = boundary.pressure <= pressure
            low = np.where(is_condensed, log_rho_condensed, low)
            high = np.where(is_condensed, high, log_rho_condensed)
            guess = log_rho_condensed
        problem = DensityProblem(
            variable,
            lambda log_rho, fixed, target: fixed,
            lambda log_rho, state_pressure, fixed, target: state_pressure - target,
            (fixed, pressure),
            np.ones_like(fixed),
            low,
            high,
            np.log(RANGE_SEARCH_FACTOR),
            guess,
            temperature_guess=np.full(fixed.shape, np.nan),
        )
        return self._solve_density(problem)[1]

    def _solve_density(self, problem: DensityProblem) -> tuple[Array, State]:
        """Return the roots x of `problem` and their states, which are marked INVALID if there is none."""

        def solve_state(x: Array, reference_rho: Array, *args: Array) -> State:
            target = problem.compute_target(x, *args)
            return self._solve_state_at_density(reference_rho * np.exp(x), problem.variable, target)

        def compute_residual(x: Array, reference_rho: Array, *args: Array) -> Array:
            return problem.compute_residual(x, solve_state(x, reference_rho, *args).pressure, *args)

        args = problem.reference_rho, *problem.args
        x, converged = find_bracketed_roots(
            compute_residual, problem.low, problem.high, args, problem.max_expansion
        )
        return x, solve_state(x, *args).mark_invalid(~converged)
