"""Tillotson's equation of state, which has no explicit A(rho, T)."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import scipy
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from eosplug.core.errors import EosError
from eosplug.core.material import RANGE_SEARCH_FACTOR
from eosplug.core.roots import find_bracketed_roots
from eosplug.core.state import Array, Mask, State, Status
from eosplug.core.units import AMBIENT_TEMPERATURE
from eosplug.models.derivatives import SOFT_SOUND_SPEED
from eosplug.models.model import to_float64_tensor
from eosplug.models.parametric import Ranges, SinglePhaseForm
from eosplug.table import closed_forms, layout
from eosplug.table.closed_forms import tillotson
from eosplug.table.closed_forms.linear import ClosedFormState
from eosplug.table.closed_forms.tillotson import TillotsonParameters

_MAX_ASINH_ENERGY = 40.0  # how far a search extends its bracket, in asinh(e / (cv t0))
_ISENTROPE_SPACING = 0.03  # in ln(T) at rho0
_ISENTROPE_MARGIN = 2.0  # a factor in T, on both sides of the range
_ENERGY_SPLINE_POINTS = 150  # in density, and half of those in temperature
_ODE_TOLERANCE = 1e-12
_MAX_CV_RATIO = 4.0  # to `cv`, of the states that a spline covers
_STABILITY_SCAN_POINTS = 40  # along each axis
_ROOT_SCAN_POINTS = 80  # densities below rho0 at which a pressure is sought


@dataclass(eq=False, repr=False)
class Tillotson(SinglePhaseForm, form="tillotson"):
    """Tillotson (1962), with eta = rho / rho0, mu = eta - 1, chi = 1 / eta - 1 and W = 1 + e / (e0 eta^2).

    Compressed, or with e <= e_iv: P = (a + b / W) rho e + k1 mu + k2 mu^2.
    Expanded, with e >= e_cv: P = a rho e + (b rho e / W + k1 mu exp(-beta chi)) exp(-alpha chi^2).
    Between the two energies, P is their mean, weighted linearly in e.

    Args:
        rho0: Reference density, in g/cm^3.
        a: Gruneisen parameter at high energy.
        b: Its excess at zero energy.
        k1: Tillotson's A, the bulk modulus, in GPa.
        k2: Tillotson's B, in GPa.
        e0: Energy scale, in MJ/kg.
        e_iv: Energy of incipient vaporisation, in MJ/kg.
        e_cv: Energy of complete vaporisation, in MJ/kg.
        alpha: Decay rate of the vapour's condensed terms, against chi^2.
        beta: Decay rate of its tension, against chi.
        cv: Specific heat on the isochore `rho0`, in MJ/kg/K. It affects only temperature and entropy.
        t0: Temperature at `rho0` and e = 0, in K.
        k2_fraction: The fraction of `k2` that applies in expansion. The default is 1, or 0 if `k2` exceeds
            `k1`, since the cold pressure would otherwise tend to `k2` - `k1` > 0 in a vacuum.
    """

    rho0: float
    a: float
    b: float
    k1: float
    k2: float
    e0: float
    e_iv: float
    e_cv: float
    alpha: float = 5.0
    beta: float = 5.0
    cv: float = 1e-3
    t0: float = AMBIENT_TEMPERATURE
    k2_fraction: float | None = None
    form_id: ClassVar = closed_forms.TILLOTSON
    lower_bounds: ClassVar = dict.fromkeys(("rho0", "a", "k1", "e0", "e_iv", "alpha", "cv", "t0"), 0)
    nonnegative: ClassVar = ("b", "beta", "k2_fraction")

    def __post_init__(self) -> None:
        if any(isinstance(value, Tensor) and value.requires_grad for value in self.parameters.values()):
            raise EosError("tillotson is not differentiable in its parameters. Give them as numbers.")
        if self.k2_fraction is None:
            self.k2_fraction = float(self.k2 <= self.k1)
        super().__post_init__()
        if not self.e_iv < self.e_cv:
            raise EosError(f"tillotson: e_cv must be above e_iv = {self.e_iv:g}, not {self.e_cv:g}.")

    def get_default_ranges(self) -> Ranges:
        return (1e-6 * self.rho0, 5 * self.rho0), (self.t0 / 10, 1e4 / self.cv)

    @property
    def formula_parameters(self) -> TillotsonParameters:
        return TillotsonParameters(*map(float, self.parameters.values()))

    def compute_state(self, rho: Tensor, energy: Tensor) -> ClosedFormState:
        return tillotson.compute_tillotson_state(rho, energy, self.formula_parameters, self.log_threshold)

    def free_energy(self, rho: Tensor, temperature: Tensor) -> Tensor:
        """Return A as its Taylor polynomial about each state, so that two derivatives are exact."""
        rho, temperature = torch.broadcast_tensors(rho, temperature)
        r, t = rho.detach(), temperature.detach()
        state = self._evaluate_native_pair(r.numpy().ravel(), t.numpy().ravel())
        energy, pressure, entropy, cv, gruneisen, sound_speed = (
            to_float64_tensor(values).reshape(r.shape)
            for values in (
                state.energy,
                state.pressure,
                state.entropy,
                state.cv,
                state.gruneisen,
                state.sound_speed,
            )
        )
        x, y = (rho - r) / r, (temperature - t) / t
        curvature = sound_speed**2 - 2 * pressure / r
        return (
            energy
            - temperature * entropy
            + pressure / r * x
            + (curvature * x**2 - cv * t * (gruneisen * x - y) ** 2) / 2
        )

    def evaluate_free_energy_grid(self, rho: ArrayLike, temperature: ArrayLike) -> Array:
        """Return the free energy on a tensor-product grid, indexed [rho, T].

        In compression, it is interpolated between isentropes, which avoids a search at each node.

        Args:
            rho: Density in g/cm^3, as a 1-D axis.
            temperature: Temperature in K, as a 1-D axis.
        """
        values = self._interpolate_isentropes(np.asarray(rho), np.log(temperature), entropy_weight=1.0)
        return super().evaluate_free_energy_grid(rho, temperature) if values is None else values

    def iterate_stable_restrictions(self) -> Iterator[Self]:
        """Yield copies with increasing `t_min`, from rho0 to the density at which c^2 or cv degenerates."""
        if self.rho_range[1] <= self.rho0:
            raise EosError(f"A table of tillotson needs rho_max above rho0 = {self.rho0:g}.")
        rho = np.geomspace(max(self.rho0, self.rho_range[0]), self.rho_range[1], _STABILITY_SCAN_POINTS)
        for t_min in self._list_min_temperatures():
            temperature = np.geomspace(t_min, self.temperature_range[1], rho.size)
            state = self.state(rho=rho[:, None], temperature=temperature)
            is_stable = (
                (state.status & int(Status.SOFT) == 0) & (state.cv > 0) & (state.cv < _MAX_CV_RATIO * self.cv)
            )
            stable = rho[np.logical_and.accumulate(is_stable.all(axis=1))]
            if stable.size > 1:
                yield dataclasses.replace(self, rho_min=stable[0], rho_max=stable[-1], t_min=t_min)

    def _get_max_log_theta(self) -> float:
        return math.log(self.t0) + (self.a + self.b) * max(math.log(self.rho_range[1] / self.rho0), 0.0)

    @functools.cached_property
    def _log_reference_temperatures(self) -> Array:
        """ln(T / t0) at rho0 on isentropes that cover the compressed part of the range."""
        t_min, t_max = self.temperature_range
        low = math.log(t_min / _ISENTROPE_MARGIN**2) - self._get_max_log_theta()
        return np.arange(low, math.log(_ISENTROPE_MARGIN * t_max / self.t0), _ISENTROPE_SPACING)

    @functools.cached_property
    def _isentropes(self) -> "scipy.integrate.OdeSolution":
        """The energies and then the ln(T / t0) of those isentropes, against ln(rho / rho0)."""
        parameters = self.formula_parameters

        def compute_rates(x: float, values: Array) -> Array:
            energy = to_float64_tensor(np.split(values, 2)[0])
            response = tillotson.compute_response(
                torch.full_like(energy, math.exp(x)), energy, 0 * energy, parameters
            )
            return torch.cat([response.flow_work, response.gruneisen]).numpy()

        log_t = self._log_reference_temperatures
        start = np.concatenate([self.cv * self.t0 * np.expm1(log_t), log_t])
        interval = 0.0, math.log(self.rho_range[1] / self.rho0)
        return scipy.integrate.solve_ivp(
            compute_rates,
            interval,
            start,
            "DOP853",
            dense_output=True,
            rtol=_ODE_TOLERANCE,
            atol=_ODE_TOLERANCE,
        ).sol

    def _interpolate_isentropes(self, rho: Array, log_t: Array, entropy_weight: float) -> Array | None:
        """e - `entropy_weight` T s on a grid, or None if the isentropes do not cover it exactly once."""
        if not self.rho0 <= rho.min() <= rho.max() <= self.rho_range[1]:
            return None
        energy, log_ratio = np.split(self._isentropes(np.log(rho / self.rho0)).T, 2, axis=1)
        knots = log_ratio + math.log(self.t0)
        if (np.diff(knots) <= 0).any() or log_t.min() < knots[:, 0].max() or log_t.max() > knots[:, -1].min():
            return None
        values = energy - entropy_weight * np.exp(knots) * self.cv * self._log_reference_temperatures
        return np.array(
            [
                scipy.interpolate.make_interp_spline(*row, k=5)(log_t)
                for row in zip(knots, values, strict=True)
            ]
        )

    @functools.cached_property
    def _energy_spline(self) -> "scipy.interpolate.RectBivariateSpline | None":
        """e(ln rho, ln T), if the whole range is compressed and stable, as that of a table's spline is."""
        rho = np.geomspace(*self.rho_range, _ENERGY_SPLINE_POINTS)
        log_t = np.log(np.geomspace(*self.temperature_range, 2 * _ENERGY_SPLINE_POINTS))
        energy = self._interpolate_isentropes(rho, log_t, entropy_weight=0.0)
        return (
            None
            if energy is None
            else scipy.interpolate.RectBivariateSpline(np.log(rho), log_t, energy, kx=5, ky=5)
        )

    @functools.cached_property
    def _formula_data(self) -> Array:
        return np.concatenate([np.zeros(layout.HEADER_SIZE), self.pack_formula()])

    def _evaluate_formula(self, rho: Array, energy: Array) -> ClosedFormState:
        """`compute_state` for flat arrays, by compiled code."""
        from eosplug.table.formula import fill_formula_states  # imports Numba, which other models do not need

        fields = np.empty((len(ClosedFormState._fields), rho.size))
        fill_formula_states(self._formula_data, np.array(rho, float), np.array(energy, float), fields)
        return ClosedFormState(*fields)

    def _evaluate_native_pair(self, rho: Array, temperature: Array, /) -> State:
        return self._solve_state_at_density(rho, "temperature", temperature)

    def _solve_state_at_density(self, rho: Array, name: str, target: Array) -> State:
        energy, is_converged = (
            (target, np.True_) if name == "energy" else self._search_energy(rho, name, target)
        )
        fields = self._evaluate_formula(rho, energy)._asdict()
        if name == "temperature":  # round-off must not put a bound of the range outside it
            fields[name] = np.where(is_converged, target, fields[name])
        squared = fields.pop("sound_speed_squared")
        is_soft = squared <= 0
        sound_speed = np.sqrt(np.where(is_soft, SOFT_SOUND_SPEED**2, squared))
        status = self._compute_range_status(rho, fields["temperature"]) | is_soft * np.uint8(Status.SOFT)
        phase = np.zeros(rho.size, np.uint8)
        state = State(rho, energy, sound_speed=sound_speed, phase=phase, status=status, **fields)
        return state.mark_invalid(~(is_converged & np.isfinite(squared + state.temperature) & (rho > 0)))

    def _search_energy(self, rho: Array, name: str, target: Array) -> tuple[Array, Mask]:
        """Return the energy at which the field `name` is `target`, and whether there is one."""
        is_tabulated = (
            name == "temperature" and (rho > 0).all() and not self._compute_range_status(rho, target).any()
        )
        if is_tabulated and self._energy_spline is not None:
            return self._energy_spline.ev(np.log(rho), np.log(target)), np.isfinite(rho + target)
        scale = self.cv * self.t0

        def compute_residual(x: Array, rho: Array, target: Array) -> Array:
            values = getattr(self._evaluate_formula(rho, scale * np.sinh(x)), name)
            return np.arcsinh((values - target) / (np.abs(target) + (name != "temperature") * self.cv))

        # The bracket starts around the reference isentrope of a solid with no thermal pressure.
        low = np.arcsinh(self.k1 / self.rho0 * np.maximum(1 - self.rho0 / rho, 0.0) ** 2 / (2 * scale)) - 1
        x, is_converged = find_bracketed_roots(
            compute_residual, low, low + 4, (rho, target), _MAX_ASINH_ENERGY
        )
        return scale * np.sinh(x), is_converged

    def _solve_state_at_pressure(self, variable: str, fixed: Array, pressure: Array) -> State:
        """Return the densest state at `pressure`. In expansion, P is not monotonic in density."""

        def compute_residual(log_rho: Array, fixed: Array, pressure: Array) -> Array:
            return self._solve_state_at_density(np.exp(log_rho), variable, fixed).pressure - pressure

        depth = math.log(RANGE_SEARCH_FACTOR * max(self.rho0 / self.rho_range[0], 1.0))
        low = np.full(fixed.shape, math.log(self.rho0))
        high = low + 1
        pending = np.arange(fixed.size)
        for log_rho in math.log(self.rho0) - depth * np.linspace(0, 1, _ROOT_SCAN_POINTS)[1:] ** 2:
            pending = pending[compute_residual(low[pending], fixed[pending], pressure[pending]) > 0]
            if pending.size == 0:
                break
            high[pending] = low[pending]
            low[pending] = log_rho
        root, is_converged = find_bracketed_roots(
            compute_residual, low, high, (fixed, pressure), math.log(RANGE_SEARCH_FACTOR)
        )
        return self._solve_state_at_density(np.exp(root), variable, fixed).mark_invalid(~is_converged)
