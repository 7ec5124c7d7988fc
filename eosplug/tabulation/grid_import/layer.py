"""The spline of the entropy outside the dome: its axes, its cold curve and its coefficients."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, sparse
from scipy.interpolate import BSpline
from scipy.sparse.linalg import spsolve

from eosplug.core.state import Array, Mask
from eosplug.tabulation.axis import (
    Axis,
    build_schoenberg_spline,
    compute_greville_sites,
    compute_octave_edges,
    compute_second_derivative,
)
from eosplug.tabulation.cold_curve import compute_ramp_correction
from eosplug.tabulation.grid_import.cleaning import MIN_CV_FRACTION, CleanGrid
from eosplug.tabulation.grid_import.sampling import METASTABLE_ROW_COUNT, SampledFreeEnergy
from eosplug.tabulation.grid_import.segmentation import Indices
from eosplug.tabulation.isochores import Isochores
from eosplug.tabulation.resolution import PiecewiseResolution, limit_resolution_ratio

# Resolutions are in cells per octave.
_RHO_RESOLUTION_BOUNDS = (8, 192)
_CONDENSED_RESOLUTION = 160
_THERMAL_RESOLUTION_BOUNDS = 14, 128
_CELLS_PER_NODE = 2.5  # spline cells per interval of the grid
_MIN_ROW_COUNT = 500  # cells along u
_MIN_COLUMN_COUNT = 400  # cells along w
_MAX_CELL_COUNT = 1.3e6
_MIN_MODULUS_RATIO = 4.0  # of the bulk modulus to P, above which matter is condensed
BOUND_MARGIN = 1.2  # the factor by which a row goes past the temperature range before it is extrapolated
_MIN_COLD_OFFSET = 0.4  # of cv T: the minimum distance of the cold curve below the dome's boundary
_BIAS_WINDOW = 25  # rows of the median filter on the smoothing bias
_MIN_CORRECTED_SLOPE = 1.3  # dln(P)/dln(rho), below which the bias is not corrected
_KINK_WINDOW = 9  # rows of the median filter that gives the baseline curvature
_KINK_WIDTH = 4  # rows: the standard deviation with which a kink is smoothed
_KINK_THRESHOLD = 0.3  # the relative deviation from the baseline above which curvature belongs to a kink
_CV_WINDOW = 21  # rows over which the tolerance of the cold curve is smoothed
_SMOOTHING_ROUND_COUNT = 6
_SMOOTHING_ROW_COUNT = 6.0  # the minimum smoothing length of the cold curve under the dome, in rows
_SMOOTHING_LENGTH = 0.3  # the same in ln(rho)
_W_MARGIN = 1.02  # the factor by which the w axis exceeds the maximum thermal energy
_ENVELOPE_MARGIN = 1.1  # the factor by which an envelope exceeds the smoothed maximum


class Layer(NamedTuple):
    """Clamped B-spline coefficients of the cold curve in u, and of the entropy in u and w."""

    u_knots: Array
    w_axis: Axis
    cold: Array
    entropy: Array
    w_bounds: Array  # [site of u, (low, high)]
    w_cutoffs: Array  # at each knot of u: the w below which the spline cannot be stabilized, or zero
    dense_gruneisen: float

    def compute_cold_energy(self, u: Array) -> Array:
        return BSpline(np.pad(self.u_knots, 3, mode="edge"), self.cold, 3)(u)


def choose_density_resolution(clean: CleanGrid) -> PiecewiseResolution:
    """Return a resolution of `_CELLS_PER_NODE`, raised to `_CONDENSED_RESOLUTION` in condensed matter."""
    rho = clean.grid.rho
    edges = np.geomspace(rho[0], rho[-1], 2 + int(np.log2(rho[-1] / rho[0])))
    octaves = np.diff(np.log2(edges))
    counts = np.diff(np.interp(np.log(edges), np.log(rho), np.arange(rho.size)))
    pressure = np.where(clean.is_mixture | clean.is_pressure_filled, np.nan, clean.grid.pressure)
    moduli = np.diff(pressure, axis=0) / np.diff(np.log(rho))[:, None]
    has_high_modulus = (
        moduli > _MIN_MODULUS_RATIO * np.abs(pressure[1:])
    ) & ~clean.dome.compute_interior_mask(rho.size)[1:]
    high_modulus_rho = np.sqrt(rho[1:] * rho[:-1])[has_high_modulus.sum(axis=1) >= 2]
    is_condensed = np.histogram(high_modulus_rho, edges)[0] > 0
    values = np.maximum(_CELLS_PER_NODE * counts / octaves, _CONDENSED_RESOLUTION * is_condensed)
    resolution = limit_resolution_ratio(edges, np.clip(values, *_RHO_RESOLUTION_BOUNDS))
    return resolution.scale_by(max(_MIN_ROW_COUNT / float(resolution.values @ octaves), 1.0))


def _choose_thermal_axis(node_w: Array, bounds: tuple[float, float], row_count: int) -> Axis:
    """Return a w axis within `bounds` that resolves the grid's isotherms, at `node_w[row, node]`."""
    edges = compute_octave_edges(*bounds)
    counts = np.max([np.histogram(w, edges)[0] for w in node_w], axis=0) / np.diff(np.log2(edges))
    values = limit_resolution_ratio(
        edges, np.clip(_CELLS_PER_NODE * counts, *_THERMAL_RESOLUTION_BOUNDS)
    ).values
    values *= max(_MIN_COLUMN_COUNT / values.sum(), 1.0)
    values *= min(_MAX_CELL_COUNT / row_count / values.sum(), 1.0)
    return Axis.from_resolution(edges, np.maximum(values, _THERMAL_RESOLUTION_BOUNDS[0]), 1.0)


def _smooth_cold_curve(u: Array, target: Array, tolerance: Array) -> Array:
    """Return the curve of minimum curvature within about `tolerance` of `target`, exact where that is 0."""
    is_free = tolerance > 0
    x = np.log(u)
    if not is_free.any():
        return target
    derivative = sparse.eye_array(u.size, format="csr")
    sites = x
    for _ in range(2):
        count = sites.size
        difference = sparse.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(count - 1, count))
        derivative = sparse.diags_array(1 / np.diff(sites)) @ difference @ derivative
        sites = (sites[1:] + sites[:-1]) / 2
    length = np.maximum(_SMOOTHING_ROW_COUNT * (x[2:] - x[:-2]) / 2, _SMOOTHING_LENGTH)
    scale = ndimage.gaussian_filter1d(ndimage.maximum_filter1d(tolerance, _CV_WINDOW), _CV_WINDOW / 4)[1:-1]
    penalty = (
        sparse.diags_array(np.divide(length**2, scale, out=np.zeros_like(scale), where=scale > 0))
        @ derivative
    )
    free = penalty.tocsc()[:, is_free] @ sparse.diags_array(tolerance[is_free])
    shifts = spsolve((free.T @ free + sparse.eye_array(free.shape[1])).tocsc(), -free.T @ (penalty @ target))
    smoothed = target.copy()
    smoothed[is_free] += shifts * tolerance[is_free]
    return smoothed


def _compute_envelope(values: Array) -> Array:
    """A smooth curve just above the non-negative `values`."""
    return _ENVELOPE_MARGIN * ndimage.gaussian_filter1d(
        ndimage.maximum_filter1d(values, 4 * _KINK_WIDTH + 1), _KINK_WIDTH
    )


def _smooth_kinks(u: Array, energy: Array, is_used: Mask) -> Array:
    """Return a nonpositive change of `energy` that spreads each of its kinks over several rows.

    A kink in the cold curve shears the table's cells, and would make c oscillate at every temperature.
    """
    curvature = compute_second_derivative(u, energy) * u**2
    baseline = ndimage.median_filter(curvature, _KINK_WINDOW, mode="nearest")
    deviation = curvature - baseline
    deviation -= np.clip(deviation, -_KINK_THRESHOLD * np.abs(baseline), _KINK_THRESHOLD * np.abs(baseline))
    kinks = deviation * (np.gradient(u) / u) ** 2 * ndimage.minimum_filter1d(is_used, 3)
    change = ndimage.convolve1d(kinks, compute_ramp_correction(_KINK_WIDTH), mode="constant")
    return np.minimum(change - _compute_envelope(np.maximum(change, 0.0)), 0.0)


def _build_cold_curve(
    clean: CleanGrid, u: Array, isochores: Isochores, energy: Array, first_pure_knot: Indices
) -> Array:
    """Return a smooth energy below all single-phase states: the coldest isotherm, where that is stable.

    `energy` is [row, knot], and `first_pure_knot` is the coldest single-phase knot of each row.
    """
    t = isochores.temperature
    rows = np.arange(u.size)
    is_isothermal = ndimage.maximum_filter1d(first_pure_knot == 0, 2 * METASTABLE_ROW_COUNT + 1)
    first_pure_knot = first_pure_knot * ~is_isothermal
    cv = (
        np.quantile((isochores.cv_over_t[rows, first_pure_knot] * t[first_pure_knot])[~is_isothermal], 0.25)
        if first_pure_knot.any()
        else 0.0
    )
    cv = np.clip(cv, 0.3 * clean.typical_cv, clean.typical_cv)
    boundary = energy[rows, first_pure_knot]
    thermal_energy = cv * (t[first_pure_knot] - t[0])
    boundary = boundary + is_isothermal * _smooth_kinks(u, energy[:, 0], is_isothermal)
    target = boundary - thermal_energy
    tolerance = thermal_energy
    for _ in range(_SMOOTHING_ROUND_COUNT):
        cold = _smooth_cold_curve(u, target, tolerance)
        violates_margin = cold > boundary - _MIN_COLD_OFFSET * thermal_energy
        if not violates_margin.any():
            break
        target = target - np.maximum(cold - boundary + 1.2 * _MIN_COLD_OFFSET * thermal_energy, 0.0) * (
            thermal_energy > 0
        )
    deviation = np.maximum(cold - boundary + _MIN_COLD_OFFSET / 2 * thermal_energy, 0.0) * (
        thermal_energy > 0
    )
    return cold - _compute_envelope(deviation)


def _estimate_smoothing_bias(samples: SampledFreeEnergy, u_axis: Axis, first_pure_knot: Indices) -> Array:
    """Return the energy that smoothing adds to the coldest condensed state of each row, excluding kinks.

    The bias is small, but so are P at the dome's boundary and the thermal energy of a cold, dense state.
    """
    u = u_axis.sites
    isotherms = samples.free_energy[np.minimum(first_pure_knot + 2, samples.knots.size)]
    rows = np.arange(u.size)
    stencil = np.clip(rows, 1, u.size - 2) + np.array([[-1], [0], [1]])
    curvature = compute_second_derivative(u[stencil], isotherms[rows, stencil])[1] * u**2
    slope = np.diff(isotherms[rows, stencil[::2]], axis=0)[0] / np.diff(u[stencil[::2]], axis=0)[0] * u
    curvature *= curvature > _MIN_CORRECTED_SLOPE * np.abs(slope)
    log_curvature = np.log(np.maximum(ndimage.median_filter(curvature, _BIAS_WINDOW, mode="nearest"), 1e-300))
    is_used = log_curvature > -600
    weights = ndimage.gaussian_filter1d(is_used * 1.0, _BIAS_WINDOW / 4, mode="nearest")
    log_curvature = ndimage.gaussian_filter1d(
        log_curvature * is_used, _BIAS_WINDOW / 4, mode="nearest"
    ) / np.maximum(weights, 1e-9)
    return weights * np.exp(log_curvature) * u_axis.variance / (2 * u**2)


def build_layer(clean: CleanGrid, samples: SampledFreeEnergy, u_axis: Axis) -> Layer:
    """Build the layer from `samples`, whose rows are at the Greville sites of `u_axis`."""
    u_knots = u_axis.knots
    t = samples.knots
    coldest_isotherm = samples.free_energy[0]
    spline = build_schoenberg_spline(t, samples.free_energy - coldest_isotherm)
    isochores = Isochores(
        t, *(np.ascontiguousarray(sign * spline(t, k).T) for k, sign in enumerate((1, -1, -1)))
    )
    energy = isochores.free_energy + t * isochores.entropy
    rows = np.arange(coldest_isotherm.size)
    floor = MIN_CV_FRACTION * clean.typical_cv * t[0] / 2
    is_needed = ~samples.compute_mixture_mask()[1:-1] | (rows < samples.tension_row_count)
    first_pure_knot = np.where(is_needed.any(axis=0), np.argmax(is_needed, axis=0), t.size - 1)
    cold = _build_cold_curve(
        clean, compute_greville_sites(u_knots), isochores, coldest_isotherm[:, None] + energy, first_pure_knot
    )
    cold -= floor

    t_min, t_max = clean.grid.temperature[[0, -1]]
    bound_knots = np.searchsorted(t, [t_min / BOUND_MARGIN, t_max * BOUND_MARGIN])
    w = energy - (cold - coldest_isotherm)[:, None]
    w_bounds = np.maximum(w[:, bound_knots], floor)
    node_knots = np.searchsorted(t, clean.grid.temperature)
    node_w = np.where(is_needed[node_knots].T, w[:, node_knots], -1.0)[
        : max(samples.critical_row, rows.size // 4) : 8
    ]
    w_axis = _choose_thermal_axis(node_w, (floor, _W_MARGIN * w_bounds.max()), rows.size)
    entropy = isochores.compute_entropy(cold - coldest_isotherm, w_axis.sites)
    coefficients = w_axis.equalize_smoothing(u_axis.equalize_smoothing(entropy).T).T
    cold = u_axis.equalize_smoothing(cold) - _estimate_smoothing_bias(samples, u_axis, first_pure_knot)

    hottest_knot = node_knots[-1]
    with np.errstate(all="ignore"):
        entropy_slope = np.diff(isochores.entropy[:3:2, hottest_knot]) / np.diff(np.log(samples.volume[:3:2]))
        gruneisen = entropy_slope[0] / (isochores.cv_over_t[1, hottest_knot] * t[hottest_knot])
    return Layer(
        u_knots, w_axis, cold, np.ascontiguousarray(coefficients), w_bounds, np.zeros(u_knots.size), gruneisen
    )
