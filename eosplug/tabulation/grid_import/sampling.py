"""Interpolation of the free energy between a grid's nodes, and its stabilization outside the dome."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from eosplug.core.state import Array, Mask
from eosplug.tabulation.axis import compute_greville_sites, compute_second_derivative
from eosplug.tabulation.grid_import.cleaning import MIN_CV_FRACTION, CleanGrid
from eosplug.tabulation.grid_import.consistency import NodeValues
from eosplug.tabulation.grid_import.edges import mark_edges
from eosplug.tabulation.grid_import.interpolation import interpolate_nodes
from eosplug.tabulation.grid_import.segmentation import Indices
from eosplug.tabulation.legendre import convexify_rows

_SAMPLED_MARGIN = 1.5  # the factor by which the samples go past the temperature range
_TEMPERATURE_COUNT = 1800  # sampled isotherms, unless their spacing would leave `_LOG_STEP_BOUNDS`
_LOG_STEP_BOUNDS = (0.002, 0.02)  # in ln(T)
_LOW_CV_QUANTILE = 0.05  # of the file's cv along an isotherm
_LOW_CV_FRACTION = 0.25  # of that quantile, which is the floor of cv
_MAX_COLD_CV = 4.0  # over the typical cv
_MIN_MODULUS_FRACTION = 0.004  # of the coldest isotherm's bulk modulus, which is the floor of every other
_MIN_MODULUS_RATIO = 2.0  # of the bulk modulus to P, above which matter is condensed
_FLOOR_WINDOW = 3  # rows of the morphological opening that removes kinks from the modulus floor
_INTERIOR_PENALTY = 10.0  # of the maximum cv T
_METASTABLE_CV_FRACTION = 0.35  # the minimum cv inside the dome, over the isochore's cv at the boundary
_MIN_GAS_FRACTION = 1.5e-4  # of rho cv T: the minimum bulk modulus outside the dome
_CV_SMOOTHING = 5  # rows
METASTABLE_ROW_COUNT = 6  # past a boundary, which the spline's cells beside it depend on
_MIN_TIE_LENGTH = 4  # rows


class SampledFreeEnergy(NamedTuple):
    """Samples of A as [T, v], and the rows at the endpoints of the dome's tie lines."""

    knots: Array  # of the spline in T, whose Greville sites are `temperature`
    temperature: Array
    volume: Array
    free_energy: Array
    endpoint_rows: Indices  # [T, (condensed, vapour)], for the isotherms that have a tie line
    critical_row: int  # a row that lies inside every tie line
    tension_row_count: int  # the number of densest rows, which keep their tension

    def compute_mixture_mask(self) -> Mask:
        """The samples that lie strictly inside a tie line."""
        rows = np.arange(self.volume.size)
        mask = np.zeros(self.free_energy.shape, bool)
        vapour_rows = np.where(self.endpoint_rows[:, 1:] == rows[-1], rows.size, self.endpoint_rows[:, 1:])
        mask[: len(self.endpoint_rows)] = (rows > self.endpoint_rows[:, :1]) & (rows < vapour_rows)
        return mask


def _extrapolate_isochores(
    t: Array, values: Array, target_temperature: Array, cv_bounds: tuple[float, float], is_known: Mask
) -> Array:
    """Extrapolate three isotherms `values[T, v]`, outermost last, with the cv of the rows in `is_known`."""
    secants = np.diff(values, axis=0) / np.diff(t)[:, None]
    rows = np.arange(is_known.size)
    cv = np.clip((secants[0] - secants[1]) * 2 * t[1] / (t[2] - t[0]), *cv_bounds)
    cv = (
        np.interp(rows, rows[is_known], cv[is_known]) if is_known.any() else np.full(rows.size, np.median(cv))
    )
    cv = ndimage.gaussian_filter1d(
        ndimage.median_filter(cv, _CV_SMOOTHING), _CV_SMOOTHING / 2, mode="nearest"
    )
    thermal_term = np.append(t[1], target_temperature)
    thermal_term = (thermal_term - t[2] - thermal_term * np.log(thermal_term / t[2]))[:, None] * cv
    slope = secants[1] + thermal_term[0] / (t[2] - t[1])
    return values[2] + (target_temperature - t[2])[:, None] * slope + thermal_term[1:]


def _compute_min_cv(clean: CleanGrid, temperature: Array) -> Array:
    """Return a floor of cv at each `temperature`, from a low quantile of the file's cv."""
    t = clean.grid.temperature
    is_excluded = mark_edges(clean.is_mixture | clean.is_energy_filled)[1]
    cv = np.where(is_excluded, clean.typical_cv, np.diff(clean.grid.energy) / np.diff(t))
    low = _LOW_CV_FRACTION * np.minimum(np.quantile(cv, _LOW_CV_QUANTILE, axis=0), clean.typical_cv)
    low = np.interp(temperature, t[1:], np.minimum.accumulate(low[::-1])[::-1], left=0.0)
    return np.maximum(low, MIN_CV_FRACTION * clean.typical_cv)


def _enforce_cv(temperature: Array, values: Array, min_cv: Array) -> Array:
    """Return the smallest upper bound of `values[T, v]` whose cv is at least `min_cv`."""
    steps = np.diff(temperature)
    slopes = np.cumsum(min_cv[:-1] / temperature[:-1] * np.append(0.0, steps[1:] + steps[:-1]) / 2)
    floor = np.append(0.0, np.cumsum(slopes * steps))
    negated = np.ascontiguousarray(-values.T - floor)
    convexify_rows(temperature, negated)
    return np.ascontiguousarray(-(negated + floor).T)


def _compute_modulus_floor(volume: Array, coldest: Array) -> Array:
    """An energy whose modulus is a small fraction of that of the condensed part of the isotherm `coldest`.

    An isotherm that is flat across a transition would leave the spline's c no margin.
    """
    curvature = np.maximum(compute_second_derivative(volume, coldest), 0.0) * volume**2
    is_condensed = curvature > _MIN_MODULUS_RATIO * np.abs(np.gradient(coldest, volume)) * volume
    curvature = ndimage.grey_opening(curvature * is_condensed, _FLOOR_WINDOW, mode="nearest")
    curvature = np.maximum.accumulate(curvature[::-1])[::-1]
    steps = np.diff(volume)
    pressure = np.cumsum((_MIN_MODULUS_FRACTION * curvature / volume**2 * np.gradient(volume))[:0:-1])[::-1]
    return np.append(np.cumsum((pressure * steps)[::-1])[::-1], 0.0)


def _compute_interior_penalty(clean: CleanGrid, temperature: Array, rho: Array) -> Array:
    """Return an energy [T, v] that excludes the samples well inside the file's dome from the convex hull."""
    is_interior = ndimage.minimum_filter1d(clean.is_mixture, 3, axis=0, mode="nearest")
    is_interior = ~mark_edges(mark_edges(~is_interior)[0])[1]
    rows = np.searchsorted(clean.grid.rho[1:-1], rho)
    columns = np.searchsorted(clean.grid.temperature[1:-1], temperature)
    is_interior = is_interior[rows][:, columns].T
    return is_interior * (_INTERIOR_PENALTY * clean.typical_cv * clean.grid.temperature[-1])


def _find_tie_line_endpoints(
    clean: CleanGrid, temperature: Array, volume: Array, free_energy: Array, is_on_hull: Mask
) -> tuple[Indices, int]:
    """Return the fields `endpoint_rows` and `critical_row` of `SampledFreeEnergy`."""
    grid = clean.grid
    dome = clean.dome
    columns = np.flatnonzero(dome.condensed_start > dome.vapour_stop)
    if columns.size == 0:
        return np.empty((0, 2), np.int64), 0
    hottest_column = columns[-1]
    bounds = grid.rho[[dome.vapour_stop[hottest_column], dome.condensed_start[hottest_column] - 1]]
    volumes = 1 / np.array([bounds[1], np.sqrt(bounds.prod()), bounds[0]])
    low, middle, high = np.clip(np.searchsorted(volume, volumes), 1, volume.size - 2).tolist()
    # Find the row in which the dome extends furthest above the file's hottest two-phase isotherm.
    first = np.searchsorted(temperature, grid.temperature[hottest_column])
    is_above_hull = np.logical_and.accumulate(~is_on_hull[first:, low : high + 1], axis=0)
    counts = is_above_hull.sum(axis=0) - 1e-6 * np.abs(np.arange(low, high + 1) - middle)
    row = int(low + np.argmax(counts))
    condensed_rows = row - 1 - np.argmax(is_on_hull[:, row - 1 :: -1], axis=1)
    vapour_rows = row + np.argmax(is_on_hull[:, row:], axis=1)
    # Where the vapour is below the minimum density, P is that of the file's plateau, or else zero.
    isotherms = np.arange(temperature.size)
    is_outside = free_energy[isotherms, vapour_rows] >= free_energy[isotherms, condensed_rows]
    pressure = np.zeros(temperature.size)
    if (outside := columns[(dome.vapour_stop[columns] == 0) & (dome.plateau_pressure[columns] >= 0)]).size:
        t = grid.temperature[outside]
        log_pressure = np.log(dome.plateau_pressure[outside] + 1e-300)
        is_outside |= temperature <= np.append(grid.temperature[:-1], np.inf)[outside[-1]]
        pressure = np.exp(np.interp(-1 / temperature, -1 / t, log_pressure))
    gibbs = free_energy[is_outside, : row + 1] + pressure[is_outside, None] * volume[: row + 1]
    condensed_rows[is_outside] = np.argmin(gibbs, axis=1)
    vapour_rows[is_outside] = volume.size - 1
    max_temperature = max(
        np.append(grid.temperature, np.inf)[hottest_column + 1],
        np.append(temperature, np.inf)[first + round(counts.max())],
    )
    dome_isotherms = np.flatnonzero(
        (vapour_rows - condensed_rows >= _MIN_TIE_LENGTH)
        & (condensed_rows < row)
        & (temperature < max_temperature)
    )
    return np.column_stack([condensed_rows, vapour_rows])[
        : dome_isotherms[-1] + 1 if dome_isotherms.size else 0
    ], row


def _compute_metastable_bound(temperature: Array, hull: Array, is_mixture: Mask, typical_cv: float) -> Array:
    """The maximum A inside the dome with which each isochore joins its hotter, stable part smoothly."""
    count = temperature.size
    rows = np.arange(hull.shape[1])
    exits = np.minimum.accumulate(np.where(is_mixture, count, np.arange(count)[:, None])[::-1], axis=0)[::-1]
    has_exit = exits < count - 2
    exits = np.minimum(exits, count - 3) + 1
    secants = np.diff(hull, axis=0) / np.diff(temperature)[:, None]
    cv = np.clip(
        -compute_second_derivative(temperature[:, None], hull) * temperature[:, None], 0.0, 2 * typical_cv
    )
    cv = ndimage.uniform_filter(cv, _CV_SMOOTHING, origin=(-2, 0))
    t = temperature[:, None]
    exit_temperature = temperature[exits]
    thermal_term = t - exit_temperature - t * np.log(t / exit_temperature)
    bound = (
        hull[exits, rows]
        + secants[exits, rows] * (t - exit_temperature)
        + _METASTABLE_CV_FRACTION * cv[exits, rows] * thermal_term
    )
    return np.where(has_exit, bound, np.inf)


def _sample_isochores(
    clean: CleanGrid, nodes: NodeValues, rho: Array, temperature: Array, min_cv: Array
) -> tuple[Array, Array]:
    """Return A on the grid's coldest isotherm, and A as [T, v], extrapolated past the temperature range."""
    first, stop = np.searchsorted(temperature, clean.grid.temperature[[0, -1]])
    inside = temperature[first:stop]
    cold, thermal = interpolate_nodes(clean, nodes, rho, inside)
    thermal = _enforce_cv(inside, thermal, min_cv[first:stop])
    upper_rows = np.searchsorted(clean.grid.rho[:-1], rho)
    is_pure = ~clean.is_mixture[upper_rows] & ~clean.is_mixture[np.maximum(upper_rows - 1, 0)]
    cold_cv_bounds = min_cv[0], _MAX_COLD_CV * clean.typical_cv
    colder = _extrapolate_isochores(
        inside[2::-1], thermal[2::-1], temperature[:first], cold_cv_bounds, is_pure[:, 0]
    )
    hotter = _extrapolate_isochores(
        inside[-3:], thermal[-3:], temperature[stop:], (min_cv[-1], np.inf), is_pure[:, -1]
    )
    return cold, cold + np.vstack([colder, thermal, hotter])


def _compute_convexity_floor(clean: CleanGrid, temperature: Array, rho: Array, free_energy: Array) -> Array:
    """Return an energy [T, v] whose curvature in v is the minimum allowed outside the dome."""
    volume = 1 / rho
    first = np.searchsorted(temperature, clean.grid.temperature[0])
    coldest = free_energy[first : first + 1].copy()
    convexify_rows(volume, coldest)
    gas_floor = _MIN_GAS_FRACTION * clean.typical_cv * np.outer(temperature, np.log(rho))
    return _compute_modulus_floor(volume, coldest[0]) + gas_floor


def _convexify_tension_rows(volume: Array, free_energy: Array, floor: Array, row_count: int) -> None:
    """Make the first `row_count` rows of `free_energy` convex in place, without a tie line to the vapour."""
    hull = (free_energy - floor)[:, :row_count].copy()
    convexify_rows(volume[:row_count], hull)
    free_energy[:, :row_count] = hull + floor[:, :row_count]


def _restore_metastable_states(samples: SampledFreeEnergy, metastable: Array, typical_cv: float) -> None:
    """Replace the tie lines in `samples.free_energy` by `metastable`, which is first bounded in place."""
    hull = samples.free_energy
    is_mixture = samples.compute_mixture_mask()
    np.minimum(hull, metastable, out=hull, where=is_mixture)
    rows = slice(samples.tension_row_count and samples.tension_row_count + METASTABLE_ROW_COUNT, None)
    bound = _compute_metastable_bound(samples.temperature, hull[:, rows], is_mixture[:, rows], typical_cv)
    metastable[:, rows] = np.maximum(np.minimum(metastable[:, rows], bound), hull[:, rows])
    np.copyto(hull, metastable, where=is_mixture)


def sample_free_energy(
    clean: CleanGrid, nodes: NodeValues, rho: Array, tension_row_count: int
) -> SampledFreeEnergy:
    """Sample A at the decreasing densities `rho`: concave in T, and convex in v except inside the dome."""
    low, high = np.log(clean.grid.temperature[[0, -1]]) + np.log(_SAMPLED_MARGIN) * np.array([-1, 1])
    step = np.clip((high - low) / _TEMPERATURE_COUNT, *_LOG_STEP_BOUNDS)
    knots = np.exp(np.linspace(low, high, int((high - low) / step)))
    temperature = compute_greville_sites(knots)
    min_cv = _compute_min_cv(clean, temperature)
    cold, free_energy = _sample_isochores(clean, nodes, rho, temperature, min_cv)

    # Maxwell's construction, which preserves the concavity in T.
    volume = 1 / rho
    penalty = _compute_interior_penalty(clean, temperature, rho)
    floor = _compute_convexity_floor(clean, temperature, rho, free_energy + penalty)
    hull = free_energy - floor + penalty
    convexify_rows(volume, hull)
    is_on_hull = hull == free_energy - floor + penalty
    hull += floor
    endpoint_rows, critical_row = _find_tie_line_endpoints(
        clean, temperature, volume, free_energy + penalty, is_on_hull
    )

    if tension_row_count:
        _convexify_tension_rows(volume, free_energy, floor, tension_row_count + METASTABLE_ROW_COUNT)
    samples = SampledFreeEnergy(
        knots, temperature, volume, hull, endpoint_rows, critical_row, tension_row_count
    )
    _restore_metastable_states(samples, free_energy, clean.typical_cv)
    return samples._replace(free_energy=cold + _enforce_cv(temperature, hull - cold, min_cv / 2))
