"""Selection of each patch's resolution from a tolerance and measured errors."""

from typing import NamedTuple

import numpy as np

from eosplug.core.error_scales import compute_pressure_scale
from eosplug.core.state import Array, LookupResult, State

_MIN_RESOLUTION = 12.0  # in cells per unit of ln(x), as is the maximum
_MAX_RESOLUTION = 2048.0
_REFINEMENT_FACTORS = 2.0 ** np.arange(-2, 7.01, 0.0625)  # the candidates by which a resolution is multiplied
_MIN_SAMPLE_COUNT = 30  # a patch with fewer test states gives no error estimate
# The fraction of states that one axis may leave above the tolerance. The two axes sum to less than 1%.
# Without kinks a wide margin costs few cells, and covers samples concentrated in the least accurate region.
_MAX_KINKED_FRACTION = 0.0036
_MAX_SMOOTH_FRACTION = 0.0005
_SMOOTH_QUANTILE = 0.8  # of a patch's errors: the level that represents its states away from kinks
_KINK_ERROR_FACTOR = 3  # an error this many times that level is attributed to a kink
_LAGRANGE_MULTIPLIERS = np.geomspace(1e2, 1e10, 220)  # in cells per unit fraction of failing states


class PiecewiseResolution(NamedTuple):
    """A resolution, in cells per unit of relative change, that is constant between `edges`."""

    edges: Array
    values: Array

    @staticmethod
    def create_uniform(value: float) -> "PiecewiseResolution":
        return PiecewiseResolution(np.array([0.0, np.inf]), np.array([float(value)]))

    def locate_patches(self, x: Array) -> np.ndarray:
        return np.searchsorted(self.edges[1:-1], x)

    def get_interval_values(self, lower: Array, upper: Array) -> Array:
        return self.values[self.locate_patches(np.sqrt(lower * upper))]

    def scale_by(self, factor: float) -> "PiecewiseResolution":
        return PiecewiseResolution(self.edges, self.values * factor)

    def clip_below(self, value: float) -> "PiecewiseResolution":
        return PiecewiseResolution(self.edges, np.maximum(self.values, value))

    def resample_on(self, edges: Array) -> "PiecewiseResolution":
        return PiecewiseResolution(edges, self.get_interval_values(edges[:-1], edges[1:]))


def compute_relative_errors(actual: LookupResult | State, expected: State) -> dict[str, Array]:
    """Return the relative errors of P, T and c at each state.

    P passes through zero, so its scale is at least 1% of the bulk modulus. In a vapour dome the modulus also
    vanishes, and the thermal energy density is the fallback.
    """
    sound_speed_squared = np.maximum(
        expected.sound_speed**2, np.minimum(expected.cv * expected.temperature, np.ptp(expected.energy))
    )
    scale = compute_pressure_scale(expected.pressure, expected.rho * sound_speed_squared)
    return {
        "pressure": np.abs(actual.pressure - expected.pressure) / scale,
        "temperature": np.abs(actual.temperature / expected.temperature - 1),
        "sound_speed": np.abs(actual.sound_speed - expected.sound_speed) / np.sqrt(sound_speed_squared),
    }


def refine_from_errors(
    resolution: PiecewiseResolution, x: Array, error_ratios: Array, is_interpolating: bool
) -> PiecewiseResolution:
    """Return the resolution that meets the tolerance, given the errors measured with `resolution`.

    `error_ratios` has the error divided by the tolerance at each of the coordinates `x`.
    """
    patch = resolution.locate_patches(x)
    groups = [error_ratios[patch == k] for k in range(resolution.values.size)]
    cell_counts = resolution.values * np.log(resolution.edges[1:] / resolution.edges[:-1])
    count_failures = _count_smooth_failures if is_interpolating else _count_kink_failures
    failures = np.array(
        [
            count_failures(group) if group.size >= _MIN_SAMPLE_COUNT else 0 * _REFINEMENT_FACTORS
            for group in groups
        ]
    )
    factors = _minimize_cell_count(
        cell_counts,
        failures / error_ratios.size,
        _MAX_SMOOTH_FRACTION if is_interpolating else _MAX_KINKED_FRACTION,
    )
    if not is_interpolating:
        factors = np.maximum(factors, [_estimate_smooth_factor(group) for group in groups])
    return limit_resolution_ratio(
        resolution.edges, np.clip(resolution.values * factors, _MIN_RESOLUTION, _MAX_RESOLUTION)
    )


def limit_resolution_ratio(edges: Array, values: Array) -> PiecewiseResolution:
    """Raise `values` until adjacent patches differ by at most a factor of 2. Larger jumps lose accuracy."""
    distances = np.abs(np.subtract.outer(np.arange(values.size), np.arange(values.size)))
    return PiecewiseResolution(edges, (values * 0.5**distances).max(axis=1))


def _count_smooth_failures(error_ratios: Array) -> Array:
    """Predict the count of states above tolerance for each refinement factor, with O(h^3) errors."""
    return (error_ratios.size - np.searchsorted(np.sort(error_ratios), _REFINEMENT_FACTORS**3)).astype(float)


def _count_kink_failures(error_ratios: Array) -> Array:
    """Predict the same count near a kink, where the error and the width of its band are both O(h)."""
    kinked = np.sort(
        error_ratios[error_ratios > _KINK_ERROR_FACTOR * np.quantile(error_ratios, _SMOOTH_QUANTILE)]
    )
    return (kinked.size - np.searchsorted(kinked, _REFINEMENT_FACTORS)) / _REFINEMENT_FACTORS


def _estimate_smooth_factor(error_ratios: Array) -> float:
    """Return the refinement factor that states away from kinks need, with O(h^2) errors."""
    return (
        float(np.sqrt(2 * np.quantile(error_ratios, _SMOOTH_QUANTILE)))
        if error_ratios.size >= _MIN_SAMPLE_COUNT
        else 0.0
    )


def _minimize_cell_count(cell_counts: Array, failures: Array, max_fraction: float) -> Array:
    """Return the factors with the fewest cells whose `failures[patch, factor]` sum to `max_fraction`."""
    for multiplier in _LAGRANGE_MULTIPLIERS:
        chosen = np.argmin(cell_counts[:, None] * _REFINEMENT_FACTORS + multiplier * failures, axis=1)
        if failures[np.arange(cell_counts.size), chosen].sum() <= max_fraction:
            break
    return _REFINEMENT_FACTORS[chosen]
