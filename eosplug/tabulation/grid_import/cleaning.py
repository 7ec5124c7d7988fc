"""Replacement of the invalid values of a grid by interpolation from its valid nodes."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from eosplug.core.errors import EosError
from eosplug.core.grid import Grid
from eosplug.core.state import Array, Mask
from eosplug.tabulation.grid_import.defects import (
    find_falling_nodes,
    find_missing_nodes,
    find_nodes_below_jumps,
    find_noisy_energies,
    find_noisy_pressures,
    find_thermal_pressure_noise,
    mark_dense_runs,
)
from eosplug.tabulation.grid_import.segmentation import Dome, Indices, find_dome, find_flat_edges

_MIN_NODE_COUNT = 3  # along each axis
_SPIKE_TOLERANCE = 1e-3  # relative, in P, within which nodes count as ordered
_MIN_CLASSICAL_FRACTION = 0.003  # of cv at `_CLASSICAL_QUANTILE`. Smaller values are not classical.
MIN_CV_FRACTION = 0.01  # the minimum cv of a table, over the typical cv
_MIN_THERMAL_FRACTION = 1e-10  # of e: the minimum thermal energy that float64 resolves with two derivatives
_MAX_CUTOFF_TEMPERATURE = 100.0  # K. Hotter isotherms are never dropped for lack of precision.
_SPIKE_FACTOR = 10  # a spike exceeds its neighbours by this many times `_SPIKE_TOLERANCE`
_CLASSICAL_QUANTILE = 0.6  # of the positive cv
_TYPICAL_QUANTILE = 0.25  # of the classical cv, which defines the typical cv
_SLOPE_COUNT = 5  # edges at each end of an isochore, whose smallest slope is extrapolated


class CleanGrid(NamedTuple):
    """A grid with finite values, its dome, and masks of the values that were replaced."""

    grid: Grid
    dome: Dome
    is_pressure_filled: Mask
    is_energy_filled: Mask
    typical_cv: float

    @property
    def is_mixture(self) -> Mask:
        return self.dome.compute_mixture_mask(self.grid.rho.size)

    def select_subset(self, rows: Indices, columns: Indices) -> "CleanGrid":
        nodes = np.ix_(rows, columns)
        return CleanGrid(
            select_nodes(self.grid, rows, columns),
            self.dome.select_subset(rows, columns),
            self.is_pressure_filled[nodes],
            self.is_energy_filled[nodes],
            self.typical_cv,
        )


def select_nodes(grid: Grid, rows: Indices, columns: Indices) -> Grid:
    arrays = {name: getattr(grid, name) for name in ("pressure", "energy", "entropy", "phase", "sound_speed")}
    selected = {name: values[np.ix_(rows, columns)] for name, values in arrays.items() if values is not None}
    return replace(grid, rho=grid.rho[rows], temperature=grid.temperature[columns], **selected)


def _compute_typical_cv(grid: Grid) -> float:
    cv = np.diff(grid.energy, axis=1) / np.diff(grid.temperature)
    positive = cv[np.isfinite(cv) & (cv > 0)]
    if positive.size == 0:
        raise EosError(f"{grid.name} holds no usable table: its energy never rises with temperature.")
    # Cold or degenerate matter has far less than the classical value, and a plasma has more.
    return float(
        np.quantile(
            positive[positive > _MIN_CLASSICAL_FRACTION * np.quantile(positive, _CLASSICAL_QUANTILE)],
            _TYPICAL_QUANTILE,
        )
    )


def _replace_spikes(grid: Grid) -> tuple[Grid, Mask]:
    """Interpolate each isolated node that breaks the monotonicity of P. Returns the grid and their mask."""
    p = np.pad(grid.pressure, ((1, 1), (0, 0)), "edge")
    far_left, left, node, right, far_right = (p[k : k + grid.rho.size - 2] for k in range(5))
    tolerance = _SPIKE_TOLERANCE * np.maximum(np.abs(left), np.abs(right))
    is_ordered = (
        (far_left <= left + tolerance) & (left <= right + tolerance) & (right <= far_right + tolerance)
    )
    is_spike = is_ordered & (
        (node < left - _SPIKE_FACTOR * tolerance) | (node > right + _SPIKE_FACTOR * tolerance)
    )
    volume = 1 / grid.rho[:, None]
    fraction = (volume[1:-1] - volume[:-2]) / (volume[2:] - volume[:-2])
    fields: dict[str, Any] = {"pressure": grid.pressure.copy(), "energy": grid.energy.copy()}
    for values in fields.values():
        values[1:-1][is_spike] = (values[:-2] + fraction * (values[2:] - values[:-2]))[is_spike]
    return replace(grid, **fields), np.pad(is_spike, ((1, 1), (0, 0)))


def _fill_isochores(temperature: Array, values: Array, is_invalid: Mask, is_mixture: Mask) -> Array:
    """Return `values` with the nodes in `is_invalid` linearly interpolated or extrapolated in T."""
    filled = values.copy()
    for i in np.flatnonzero(is_invalid.any(axis=1)):
        is_known = ~is_invalid[i] & ~is_mixture[i]
        is_known = is_known if is_known.sum() >= 2 else ~is_invalid[i]
        x = temperature[is_known]
        y = values[i, is_known]
        missing_t = temperature[is_invalid[i]]
        slopes = np.diff(y) / np.diff(x)
        # Use the smallest of several slopes: the outermost may include a latent heat or an invalid value.
        cold_slope, hot_slope = (
            min(boundary_slopes, key=abs)
            for boundary_slopes in (slopes[:_SLOPE_COUNT], slopes[-_SLOPE_COUNT:])
        )
        extrapolation = cold_slope * np.minimum(missing_t - x[0], 0) + hot_slope * np.maximum(
            missing_t - x[-1], 0
        )
        filled[i, is_invalid[i]] = np.interp(missing_t, x, y) + extrapolation
    return filled


def _validate_size(name: str, rho_count: int, temperature_count: int) -> None:
    if min(rho_count, temperature_count) < _MIN_NODE_COUNT:
        raise EosError(
            f"{name} has only {rho_count} densities and {temperature_count} temperatures at which P rises "
            f"with rho and e with T, and a closure needs {_MIN_NODE_COUNT} of each. Check the file's columns."
        )


def _find_invalid_values(grid: Grid, typical_cv: float) -> tuple[Dome, Mask, Mask, Mask]:
    """Return the dome, and masks of the missing nodes, the invalid pressures and the invalid energies."""
    is_missing = find_missing_nodes(grid)
    pressure = np.where(is_missing, np.nan, grid.pressure)
    energy = np.where(is_missing, np.nan, grid.energy)
    is_noisy = find_noisy_pressures(grid, pressure, typical_cv)
    dome = find_dome(grid, np.where(is_noisy, np.nan, pressure), typical_cv)
    is_interior = dome.compute_interior_mask(grid.rho.size)
    is_mixture = dome.compute_mixture_mask(grid.rho.size)
    # A plateau that reaches the maximum density is a clamped value, because no second phase ends it.
    is_missing |= mark_dense_runs(find_flat_edges(grid.rho, np.where(is_interior, np.nan, grid.pressure)))
    branch_pressure = np.where(is_interior | is_noisy | is_missing, np.nan, pressure)
    is_missing |= find_nodes_below_jumps(grid, branch_pressure, typical_cv)

    is_pressure_invalid = is_missing | is_noisy
    is_condensed = np.arange(grid.rho.size)[:, None] >= dome.condensed_start
    is_pressure_invalid |= find_falling_nodes(pressure.T, (is_condensed & ~is_pressure_invalid).T).T
    is_energy_invalid = is_missing | is_noisy
    is_energy_invalid |= find_noisy_energies(np.where(is_mixture | is_missing, np.nan, energy)) & ~is_mixture
    is_pressure_invalid |= (
        find_thermal_pressure_noise(grid, pressure, is_energy_invalid, typical_cv) & ~is_mixture
    )
    is_energy_invalid |= find_falling_nodes(energy, ~is_energy_invalid & ~is_mixture)
    return dome, is_missing, is_pressure_invalid, is_energy_invalid


def _compute_min_temperature(grid: Grid, is_missing: Mask, typical_cv: float) -> float:
    """Return the temperature below which the thermal energy is lost in the round-off of the cold energy."""
    max_energy = np.max(np.abs(grid.energy[:, 0]), where=~is_missing[:, 0], initial=0.0)
    return min(_MIN_THERMAL_FRACTION * max_energy / (MIN_CV_FRACTION * typical_cv), _MAX_CUTOFF_TEMPERATURE)


def _fill_invalid_values(clean: CleanGrid) -> Grid:
    """Return `clean.grid` with the values in its two masks interpolated along isochores."""
    grid = clean.grid
    return replace(
        grid,
        pressure=_fill_isochores(grid.temperature, grid.pressure, clean.is_pressure_filled, clean.is_mixture),
        energy=_fill_isochores(grid.temperature, grid.energy, clean.is_energy_filled, clean.is_mixture),
    )


def clean_grid(grid: Grid) -> CleanGrid:
    """Replace the invalid values of `grid`, and drop the isochores and isotherms with too few valid ones."""
    _validate_size(grid.name, *grid.pressure.shape)
    typical_cv = _compute_typical_cv(grid)
    grid, is_spike = _replace_spikes(grid)
    dome, is_missing, is_pressure_invalid, is_energy_invalid = _find_invalid_values(grid, typical_cv)

    is_valid = ~(is_pressure_invalid | is_energy_invalid)
    is_valid &= grid.temperature >= _compute_min_temperature(grid, is_missing, typical_cv)
    rows = np.flatnonzero(is_valid.sum(axis=1) >= 2)
    columns = np.flatnonzero(is_valid.any(axis=0))
    _validate_size(grid.name, rows.size, columns.size)

    clean = CleanGrid(grid, dome, is_pressure_invalid, is_energy_invalid, typical_cv)
    clean = clean.select_subset(rows, columns)
    is_spike = is_spike[np.ix_(rows, columns)]
    return clean._replace(
        grid=_fill_invalid_values(clean),
        is_pressure_filled=clean.is_pressure_filled | is_spike,
        is_energy_filled=clean.is_energy_filled | is_spike,
    )
