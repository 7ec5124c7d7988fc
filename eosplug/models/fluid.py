"""The thermodynamics of any model's fluid branch. Everything is vectorised and needs no initial guess."""

import functools
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike

from eosplug.core.errors import EosError
from eosplug.core.roots import find_bracketed_roots
from eosplug.core.state import Array, State, Values, flatten_inputs, reshape_state
from eosplug.models.derivatives import (
    Branch,
    Properties,
    compute_gradients,
    compute_properties,
    make_leaf_tensor,
)
from eosplug.models.model import Model, to_float64_tensor

_SEARCH_POINTS = 120  # densities on the path that brackets a root
_VIRIAL_NODES = (np.polynomial.chebyshev.chebpts1(7) + 1) / 2
_VIRIAL_DENSITY_FRACTION = 0.01  # of the highest density in range
_BROWN_TEMPERATURE_COUNT = 200  # default of `brown_curves`
_IDEAL_GAS_DENSITY_FRACTIONS = (1e-16, 1e-14)  # of the highest density, where P / (rho T) is measured
_IDEAL_GAS_TOLERANCE = 1e-6  # relative difference between those two values


class Saturation(NamedTuple):
    """Coexisting liquid and vapour, in the model's units."""

    temperature: Values
    pressure: Values
    rho_liquid: Values
    rho_vapour: Values
    enthalpy_of_vaporisation: Values


class CriticalPoint(NamedTuple):
    """The liquid-vapour critical point, in the model's units."""

    temperature: float
    pressure: float
    rho: float


class Spinodals(NamedTuple):
    """The liquid and vapour states at which dP/drho = 0, in the model's units."""

    temperature: Values
    rho_liquid: Values
    rho_vapour: Values
    pressure_liquid: Values
    pressure_vapour: Values


class Virial(NamedTuple):
    """Z = 1 + second rho + third rho^2 + ..."""

    second: Values
    third: Values


# Brown's (1960) curves, as the zeros of a function of rho, T, the properties and the gas constant.
_BROWN_CONDITIONS: dict[str, Callable[..., Array]] = {
    "zeno": lambda rho, t, p, r: p.pressure - rho * r * t,  # Z = 1
    "boyle": lambda rho, t, p, r: rho * p.dp_drho - p.pressure,  # dZ/drho = 0 at fixed T
    "charles": lambda rho, t, p, r: rho * p.dp_drho - t * p.dp_dt,  # dZ/dT = 0 at fixed P
    "amagat": lambda rho, t, p, r: p.pressure - t * p.dp_dt,  # dZ/dT = 0 at fixed rho
}


class FluidBranchMixin(Model):
    """The properties of a model's fluid branch, which tends to an ideal gas at low density.

    The model may have solid phases too. `Equilibrium` implements the abstract members.
    """

    @property
    @abstractmethod
    def _fluid_branch(self) -> Branch:
        """The single-phase free energy of the liquid and the vapour."""

    @abstractmethod
    def _compute_binodal(self, temperature: Array) -> Array:
        """Coexistence densities [state, (vapour, liquid)], or NaN where there are none."""

    @abstractmethod
    def _find_critical_state(self) -> tuple[float, float] | None:
        """(ln rho, T) of the critical point, if there is one in range."""

    def saturation(self, temperature: ArrayLike) -> Saturation:
        """Compute the liquid-vapour coexistence states.

        Args:
            temperature: In the model's units (K, unless reduced).

        Returns:
            Fields with the shape of `temperature`. They are NaN where liquid and vapour do not coexist.

        Raises:
            EosError: If `temperature` is a scalar at which they do not coexist.
        """
        shape, (t,) = flatten_inputs(temperature=temperature)
        densities = self._compute_binodal(t)
        if shape == () and np.isnan(densities).any():
            raise EosError(
                f"{self.name} has no liquid and vapour in coexistence at T = {t[0]:g}. "
                "The temperature must be in its range, between its triple and critical points."
            )
        with torch.enable_grad():
            temperatures = make_leaf_tensor(to_float64_tensor(np.column_stack([t, t])))
            energy = self._fluid_branch(to_float64_tensor(densities), temperatures)
            (da_dt,) = compute_gradients(energy, temperatures, create_graph=False)
        pressure = -np.diff(energy.detach().numpy())[:, 0] / np.diff(1 / densities)[:, 0]
        fields = t, pressure, densities[:, 1], densities[:, 0], t * np.diff(da_dt.numpy())[:, 0]
        return Saturation(*(values.reshape(shape)[()] for values in fields))

    def critical_point(self) -> CriticalPoint:
        """Return the critical point with the highest temperature.

        Raises:
            EosError: If there is none within the model's ranges.
        """
        point = self._find_critical_state()
        if point is None:
            raise EosError(f"{self.name} has no critical point within its ranges.")
        rho = np.exp(point[0])
        temperature = point[1]
        return CriticalPoint(
            temperature, float(self._compute_fluid_properties(rho, temperature).pressure), float(rho)
        )

    def spinodals(self, temperature: ArrayLike) -> Spinodals:
        """Compute the first zero of dP/drho inside the two-phase region, from the liquid and the vapour side.

        Args:
            temperature: In the model's units (K, unless reduced).

        Returns:
            Fields with the shape of `temperature`. They are NaN where liquid and vapour do not coexist.

        Raises:
            EosError: If `temperature` is a scalar at which they do not coexist.
        """
        saturation = self.saturation(temperature)
        t, liquid, vapour = (
            np.ravel(values)
            for values in (saturation.temperature, saturation.rho_liquid, saturation.rho_vapour)
        )
        paths = np.linspace(liquid, vapour, _SEARCH_POINTS), np.geomspace(vapour, liquid, _SEARCH_POINTS)
        densities = [self._find_first_root(lambda rho, t, p: p.dp_drho, path, t) for path in paths]
        fields = t, *densities, *(self._compute_fluid_properties(rho, t).pressure for rho in densities)
        return Spinodals(*(values.reshape(np.shape(saturation.temperature))[()] for values in fields))

    def virial_coefficients(self, temperature: ArrayLike) -> Virial:
        """Compute virial coefficients from a polynomial through Z at low densities.

        Args:
            temperature: In the model's units (K, unless reduced).

        Returns:
            The coefficients per unit mass: in cm^3/g and its square, for SESAME units.

        Raises:
            EosError: If a temperature is not positive, or the model has no ideal-gas limit.
        """
        shape, (t,) = flatten_inputs(temperature=temperature)
        if not (t > 0).all():
            raise EosError(f"Virial coefficients need temperature > 0, not {t[~(t > 0)][0]:g}.")
        rho_max = _VIRIAL_DENSITY_FRACTION * self.rho_range[1]
        rho = rho_max * _VIRIAL_NODES[:, None]
        z = self._compute_fluid_properties(rho, t).pressure / (rho * self._compute_gas_constant() * t)
        series = np.linalg.solve(np.vander(_VIRIAL_NODES, increasing=True), z)
        return Virial(*((series[power] / rho_max**power).reshape(shape)[()] for power in (1, 2)))

    def brown_curves(self, temperature: ArrayLike | None = None) -> dict[str, State]:
        """Compute Brown's characteristic curves.

        Args:
            temperature: In the model's units (K, unless reduced). The default spans the model's range.

        Returns:
            States under the keys "zeno", "boyle", "charles" and "amagat". They are NaN where a curve
            does not exist or lies in the two-phase region.

        Raises:
            EosError: If the model has no ideal-gas limit.
        """
        shape, (t,) = flatten_inputs(
            temperature=np.geomspace(*self.temperature_range, _BROWN_TEMPERATURE_COUNT)
            if temperature is None
            else temperature
        )
        path = self.rho_range[1] * np.linspace(1, 0.01, _SEARCH_POINTS)[:, None] ** 2 * np.ones_like(t)
        vapour, liquid = self._compute_binodal(t).T
        gas_constant = self._compute_gas_constant()
        curves = {}
        for name, condition in _BROWN_CONDITIONS.items():
            rho = self._find_first_root(functools.partial(condition, r=gas_constant), path, t)
            curves[name] = self.bare.state(
                rho=np.where((rho > vapour) & (rho < liquid), np.nan, rho), temperature=t
            )
        return {name: reshape_state(states, shape) for name, states in curves.items()}

    def _compute_fluid_properties(self, rho: ArrayLike, temperature: ArrayLike) -> Any:
        """The fluid branch's `Properties`, as arrays."""
        state = compute_properties(
            self._fluid_branch,
            *torch.broadcast_tensors(to_float64_tensor(rho), to_float64_tensor(temperature)),
        )
        return Properties._make(values.detach().numpy() for values in state)

    def _compute_gas_constant(self) -> float:
        temperature_max = self.temperature_range[1]
        rho = self.rho_range[1] * np.array(_IDEAL_GAS_DENSITY_FRACTIONS)
        constants = self._compute_fluid_properties(rho, temperature_max).pressure / (rho * temperature_max)
        if not (constants[0] > 0 and abs(constants[1] / constants[0] - 1) < _IDEAL_GAS_TOLERANCE):
            raise EosError(f"{self.name} does not become an ideal gas at low density.")
        return float(constants[0])

    def _find_first_root(self, condition: Callable[..., Array], path: Array, temperature: Array) -> Array:
        """Where `condition(rho, T, properties)` first becomes negative along each column of `path`."""

        def compute_residual(rho: Array, t: Array) -> Array:
            return condition(rho, t, self._compute_fluid_properties(rho, t))

        negative = compute_residual(path, temperature) < 0
        is_sign_change = negative[1:] & ~negative[:-1]
        before, after = (
            np.take_along_axis(path, is_sign_change.argmax(axis=0)[None] + k, 0)[0] for k in (0, 1)
        )
        # The residual increases from `after` to `before`.
        fraction, _ = find_bracketed_roots(
            lambda x, a, b, t: compute_residual(a + x * (b - a), t), 0.0, 1.0, (after, before, temperature)
        )
        return np.where(is_sign_change.any(axis=0), after + fraction * (before - after), np.nan)
