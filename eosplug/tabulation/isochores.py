"""A free energy sampled along isochores, as splines in temperature."""

from typing import NamedTuple, Protocol

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline

from eosplug.core.errors import EosError
from eosplug.core.metadata import Metadata
from eosplug.core.state import Array
from eosplug.core.units import Units
from eosplug.tabulation.axis import build_schoenberg_spline, compute_greville_sites
from eosplug.tabulation.legendre import convexify_rows, fill_entropies

# Samples extend by this factor past the temperature range, because a spline is less accurate at its bounds.
_TEMPERATURE_MARGIN = 1.1
_STEP_GROWTH = 1.1  # of successive steps in ln T outside the range
_COLD_EXTENSION_FACTOR = 8.0  # in T, by which a smoothing spline is extrapolated below the range
_HOT_EXTENSION_FACTOR = 1e3  # the same above the range
# a range that ends within this multiple of the zero-pressure volume has no vapour
_MAX_TENSION_EXPANSION = 3.0
_KNOT_BLOCK_SIZE = 64  # knots evaluated at once, which bounds the temporary arrays
_MIN_CV_FRACTION = 0.02  # the floor of the extrapolated cv, relative to cv in the middle of the range
_MAX_LOG_STEP = 0.25  # in ln T, outside the range
_MIN_KNOT_COUNT = 8  # within the range


class FreeEnergySource(Protocol):
    """A free energy to tabulate."""

    name: str
    units: Units
    rho_range: tuple[float, float]
    temperature_range: tuple[float, float]
    cavitation_density: float | None
    constants: dict[str, float]

    def evaluate_free_energy_grid(self, rho: Array, temperature: Array, /) -> Array:
        """A on the grid [rho, T]."""


# What gives a table its name, units and ranges.
type Domain = Metadata | FreeEnergySource


class Isochores(NamedTuple):
    """A cubic spline A(T) for each density, by its values at the knots: arrays are [rho, T]."""

    temperature: Array
    free_energy: Array
    entropy: Array
    cv_over_t: Array

    def compute_energy(self, knot: int) -> Array:
        return self.free_energy[:, knot] + self.temperature[knot] * self.entropy[:, knot]

    def compute_entropy(self, cold: Array, w: Array) -> Array:
        """Return the entropy at the energies `cold[:, None] + w`."""
        out = np.empty((cold.size, w.size))
        fill_entropies(*self, cold, w, out)
        return out


def sample_isochores(
    source: FreeEnergySource, rho: Array, resolution: float, is_interpolating: bool
) -> Isochores:
    """Sample `source` at the decreasing densities `rho`, with `resolution` knots per unit of ln T.

    Unless `is_interpolating`, the isochores are stabilized and extrapolated far past the temperature range.
    """
    knots, spline = _fit_free_energy_spline(source, rho, resolution, is_interpolating)
    fields = np.empty((3, rho.size, knots.size))
    for start in range(0, knots.size, _KNOT_BLOCK_SIZE):
        block = knots[start : start + _KNOT_BLOCK_SIZE]
        fields[..., start : start + _KNOT_BLOCK_SIZE] = (
            spline(block).T,
            -spline(block, 1).T,
            -spline(block, 2).T,
        )
    return Isochores(knots, *fields)


def _fit_free_energy_spline(
    source: FreeEnergySource, rho: Array, resolution: float, is_interpolating: bool
) -> tuple[Array, BSpline]:
    for margin in (_TEMPERATURE_MARGIN, 1.0):  # a user's function may be undefined outside its range
        low, high = np.log(source.temperature_range) + np.log(margin) * np.array([-1, 1])
        inner = np.linspace(low, high, max(int((high - low) * resolution), _MIN_KNOT_COUNT))
        step = inner[1] - inner[0]
        colder, hotter = (
            np.empty(0) if is_interpolating else _compute_extension_offsets(step, factor)
            for factor in (_COLD_EXTENSION_FACTOR, _HOT_EXTENSION_FACTOR)
        )
        knots = np.exp(np.concatenate([low - colder[::-1], inner, high + hotter]))
        sites = knots if is_interpolating else compute_greville_sites(knots)
        inside = slice(None) if is_interpolating else slice(colder.size + 1, -hotter.size - 1)
        sampled_temperature = sites[inside]
        values = source.evaluate_free_energy_grid(rho, sampled_temperature).T
        if np.isfinite(values).all():
            break
    else:
        j, i = np.argwhere(~np.isfinite(values))[0]
        raise EosError(
            f"The free energy of {source.name} is not finite at rho = {rho[i]:.6g}, "
            f"T = {sampled_temperature[j]:.6g}. Narrow its range."
        )
    if is_interpolating:
        spline = make_interp_spline(knots, values, check_finite=False)
    else:
        stencils = ([0, 1, 2], sampled_temperature.size // 2 + np.arange(3), [-3, -2, -1])
        cold_cv, cv, hot_cv = (
            _estimate_cv(sampled_temperature[stencil], values[stencil]) for stencil in stencils
        )
        min_cv = _MIN_CV_FRACTION * abs(np.median(cv))
        # Use the minimum cv below the range. A larger one would exceed the thermal energy of a quantum solid.
        colder_values = _extrapolate_isotherms(
            sampled_temperature[1::-1], values[1::-1], sites[: inside.start], max(cold_cv.min(), min_cv)
        )
        hotter_values = _extrapolate_isotherms(
            sampled_temperature[-2:], values[-2:], sites[inside.stop :], max(np.median(hot_cv), min_cv)
        )
        tension_row_count = int(np.sum(rho >= (source.cavitation_density or np.inf)))
        cavitates = tension_row_count > 0 or _extends_to_gas(rho, values)
        spline = build_schoenberg_spline(
            knots,
            stabilize_free_energy(
                np.concatenate([colder_values, values, hotter_values]),
                sites,
                1 / rho,
                tension_row_count,
                cavitates,
            ),
        )
    return knots, spline


def _extends_to_gas(rho: Array, a: Array) -> bool:
    """Return whether most isotherms of `a[T, rho]` end at P >= 0, and the coldest is not in tension."""
    zero_pressure_row = np.argmin(a[0])
    ends_in_tension = rho[zero_pressure_row] < _MAX_TENSION_EXPANSION * rho[-1] and a[0, -1] - a[
        0, zero_pressure_row
    ] > 1e-6 * np.ptp(a[0])
    return bool(np.mean(a[:, -1] <= a[:, -2]) > 0.5 and not ends_in_tension)


def _compute_extension_offsets(step: float, max_factor: float) -> Array:
    """Return offsets in ln T up to ln(`max_factor`), whose spacing grows geometrically from `step`."""
    distances = np.cumsum(np.minimum(step * _STEP_GROWTH ** np.arange(200), max(step, _MAX_LOG_STEP)))
    return distances[distances < np.log(max_factor)]


def _estimate_cv(t: Array, a: Array) -> Array:
    """Return cv on each isochore, from the three isotherms `a[T, rho]` at the temperatures `t`."""
    secants = np.diff(a, axis=0) / np.diff(t)[:, None]
    return (secants[0] - secants[1]) * 2 * t[1] / (t[2] - t[0])


def _extrapolate_isotherms(t: Array, a: Array, target_temperature: Array, cv: float) -> Array:
    """Extrapolate two isotherms `a[T, rho]` past the second, with the same `cv` at every density."""

    def compute_thermal_term(x: Array) -> Array:
        return cv * (x - t[1] - x * np.log(x / t[1]))

    derivative = (a[0] - a[1] - compute_thermal_term(t[0])) / (t[0] - t[1])
    return (
        a[1]
        + (target_temperature - t[1])[:, None] * derivative
        + compute_thermal_term(target_temperature)[:, None]
    )


def stabilize_free_energy(
    a: Array, temperature: Array, volume: Array, tension_row_count: int, cavitates: bool
) -> Array:
    """Return `a[T, v]` made concave in T and then convex in v, which preserves the concavity in T.

    The hull in v is Maxwell's construction. The first `tension_row_count` volumes get a separate hull, which
    excludes the vapour and so keeps their tension. If `cavitates`, P >= 0 at the other volumes.
    """
    negated = np.negative(a.T, order="C")
    convexify_rows(temperature, negated)
    a = np.negative(negated.T, order="C")
    del negated
    tension_hull = a[:, :tension_row_count].copy()
    convexify_rows(volume[:tension_row_count], tension_hull)
    convexify_rows(volume, a)
    if cavitates:  # without a vapour phase, the material coexists with a vacuum at P = 0
        np.minimum.accumulate(a, axis=1, out=a)
    a[:, :tension_row_count] = tension_hull
    return a
