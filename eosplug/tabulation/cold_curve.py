"""Smoothing of the cold curve, from which a table measures the thermal energy w."""

import numpy as np
from scipy import ndimage, special

from eosplug.core.state import Array
from eosplug.tabulation.axis import Axis, compute_second_derivative

# Widths and windows are in cells.
_KINK_SMOOTHING_WIDTH = 6.0  # the standard deviation of the Gaussian
_KINK_WINDOW = 41  # of the median filter that removes kinks from the bias
_COEXISTENCE_WINDOW = 129  # the bias is interpolated across a flat interval narrower than this
_BIAS_SMOOTHING_WIDTH = 10.0  # the standard deviation of the Gaussian
_BASELINE_WINDOW = 7  # of the morphological opening that removes kinks from the curvature
_KINK_THRESHOLD = 1.2  # curvature above this multiple of the baseline belongs to a kink
_FLAT_FRACTION = 0.1  # of the surrounding bias, below which an interval is flat
_MIN_BIAS_RATIO = 1e-4  # of the minimum to the maximum bias in a window. Below it the bias is set to zero.


def compute_ramp_correction(width: float) -> Array:
    """Return the change of max(x, 0) at integer x under Gaussian smoothing of standard deviation `width`."""
    x = np.abs(np.arange(-5 * width, 5 * width + 1)) / width
    return width * (np.exp(-x * x / 2) / np.sqrt(2 * np.pi) - x * special.ndtr(-x))


def smooth_kinks(axis: Axis, energy: Array, max_increase: Array) -> Array:
    """Return `energy` with its convex kinks smoothed, which raises it by at most `max_increase`.

    A kink shears the table's cells, and would make the sound speed oscillate at every temperature.
    """
    if axis.is_interpolating:
        return energy
    curvature = compute_second_derivative(axis.sites, energy)
    baseline = ndimage.grey_opening(curvature, _BASELINE_WINDOW, mode="nearest")
    kinks = np.maximum(curvature - _KINK_THRESHOLD * np.abs(baseline), 0) * np.gradient(axis.sites) ** 2
    ramp_correction = compute_ramp_correction(_KINK_SMOOTHING_WIDTH)
    return energy + np.minimum(ndimage.convolve1d(kinks, ramp_correction, mode="constant"), max_increase)


def estimate_smoothing_bias(axis: Axis, cold: Array) -> Array:
    """Return the energy that the spline's smoothing adds to the smooth part of `cold`.

    The bias is small, but comparable to the thermal energy of a cold, dense state. It is interpolated across
    kinks and narrow flat intervals, and is zero near wide ones, where a correction would oscillate.
    """
    if axis.is_interpolating:
        return np.zeros_like(cold)
    bias = ndimage.median_filter(
        compute_second_derivative(axis.sites, cold) * axis.variance / 2, _KINK_WINDOW, mode="nearest"
    )
    bias = np.maximum(bias, 0.0)
    is_flat = bias < _FLAT_FRACTION * ndimage.grey_closing(bias, _COEXISTENCE_WINDOW, mode="nearest")
    bias = np.interp(axis.sites, axis.sites[~is_flat], bias[~is_flat])
    radius = int(8 * _BIAS_SMOOTHING_WIDTH) + 1
    is_uniform = ndimage.minimum_filter1d(bias, radius) > _MIN_BIAS_RATIO * ndimage.maximum_filter1d(
        bias, radius
    )
    padded = np.pad(bias * is_uniform, radius, mode="reflect", reflect_type="odd")
    return ndimage.gaussian_filter1d(padded, _BIAS_SMOOTHING_WIDTH)[radius:-radius]
