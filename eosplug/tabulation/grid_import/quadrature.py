"""Integrals along a grid's edges, from a local power law y = a + b x^n that resolves a kink inside an edge.

That form is exact for an ideal gas, a degenerate gas, Murnaghan's solid and a constant cv. Every function
works along the first axis of its arrays.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import exprel

from eosplug.core.state import Array, Mask

_EXPONENT_BOUNDS = -20.0, 40.0  # of n
_MAX_LOG_GROWTH = 40.0  # of x^n across one edge
_FIXED_POINT_ITERATIONS = 4
_GAUSS_POINT_COUNT = 6
_MAX_EXTRAPOLATION_RATIO = 2.0  # the maximum extrapolation of a power law, in widths of its edge
_MIN_EXPONENT = 1e-3  # in magnitude. The closed-form mean is singular at n = 0.


class PowerLaws(NamedTuple):
    """The interpolant of each edge. `log_x` is a column, and the other arrays are [node or edge, line]."""

    log_x: Array
    values: Array
    exponents: Array

    def evaluate_edges(self, offset: Array, edges: slice | NDArray[np.int64]) -> Array:
        """The values of `edges` at `offset` in ln(x) from their first nodes."""
        width = np.diff(self.log_x, axis=0)[edges]
        exponent = self.exponents[edges]
        fraction = offset * exprel(exponent * offset) / (width * exprel(exponent * width))
        return self.values[:-1][edges] + np.diff(self.values, axis=0)[edges] * fraction

    def compute_end_derivatives(self) -> tuple[Array, Array]:
        """dy/dln(x) at the first and at the second node of each edge."""
        width = np.diff(self.log_x, axis=0)
        secant = np.diff(self.values, axis=0) / width
        return secant / exprel(self.exponents * width), secant / exprel(-self.exponents * width)


def fit_power_laws(x: Array, values: Array, is_excluded: Mask) -> PowerLaws:
    """Fit each edge's exponent to the secants of the adjacent edges that are not in `is_excluded`."""
    log_x = np.log(x)[:, None]
    width = np.diff(log_x, axis=0)
    limit = _MAX_LOG_GROWTH / np.maximum(width[1:], width[:-1])
    with np.errstate(all="ignore"):
        secants = np.where(is_excluded, np.nan, np.diff(values, axis=0) / width)
        log_ratio = np.log(secants[1:] / secants[:-1])
    is_known = np.isfinite(log_ratio)
    log_ratio[~is_known] = 0.0
    node_exponents = np.zeros_like(log_ratio)
    for _ in range(_FIXED_POINT_ITERATIONS):  # Newton's method, with the derivative of equal widths
        modelled = np.log(exprel(node_exponents * width[1:]) / exprel(-node_exponents * width[:-1]))
        node_exponents += (log_ratio - modelled) * 2 / (width[1:] + width[:-1])
        node_exponents = np.clip(np.clip(node_exponents, *_EXPONENT_BOUNDS), -limit, limit)
    # Beside a kink, one node's exponent is far from any physical one, and gets almost no weight.
    weights = np.pad(is_known / (4 + (node_exponents - 1) ** 2) ** 2, ((1, 1), (0, 0))) + 1e-30
    weighted = weights * np.pad(
        np.where(is_known, node_exponents, 1.0), ((1, 1), (0, 0)), constant_values=1.0
    )
    exponents = (weighted[1:] + weighted[:-1]) / (weights[1:] + weights[:-1])
    return PowerLaws(log_x, values, np.where(is_excluded, 1.0, exponents))


def compute_edge_means(power_laws: PowerLaws) -> Array:
    """Return the mean of y over 1 / x along each edge: of P over the volume, or of e over 1 / T.

    The interpolant is the median of the edge's power law and the extrapolations of its two neighbours.
    """
    width = np.diff(power_laws.log_x, axis=0)
    points, weights = np.polynomial.legendre.leggauss(_GAUSS_POINT_COUNT)
    low = np.minimum(power_laws.values[1:], power_laws.values[:-1])
    high = np.maximum(power_laws.values[1:], power_laws.values[:-1])
    can_extrapolate = width[1:-1] <= _MAX_EXTRAPOLATION_RATIO * np.minimum(width[:-2], width[2:])
    correction = np.zeros_like(low[1:-1])
    for point, weight in zip((points + 1) / 2, weights / 2, strict=True):
        offset = point * width[1:-1]
        local = power_laws.evaluate_edges(offset, slice(1, -1))
        before = power_laws.evaluate_edges(offset + width[:-2], slice(None, -2))
        after = power_laws.evaluate_edges(offset - width[1:-1], slice(2, None))
        median = np.clip(local, np.minimum(before, after), np.maximum(before, after))
        measure = np.exp(-offset) / exprel(-width[1:-1])
        correction += weight * measure * (np.clip(median, low[1:-1], high[1:-1]) - local)
    # The mean of the edge's power law, in closed form.
    exponents = np.where(np.abs(power_laws.exponents) < _MIN_EXPONENT, _MIN_EXPONENT, power_laws.exponents)
    fraction = (exprel((exponents - 1) * width) / exprel(-width) - 1) / np.expm1(exponents * width)
    means = power_laws.values[:-1] + np.diff(power_laws.values, axis=0) * fraction
    means[1:-1] += correction * can_extrapolate
    return means


def compute_minmod(first: Array, second: Array) -> Array:
    """Return the argument of smaller magnitude if the signs agree, and otherwise zero. NaN is ignored."""
    return np.nan_to_num(np.clip(0.0, np.fmin(first, second), np.fmax(first, second)))


def compute_node_derivatives(power_laws: PowerLaws, is_excluded: Mask) -> Array:
    """dy/dln(x) at each node: the harmonic mean of its two edges', or that of the only one not excluded."""
    start, end = (np.where(is_excluded, np.nan, values) for values in power_laws.compute_end_derivatives())
    after = np.pad(start, ((0, 1), (0, 0)), constant_values=np.nan)
    before = np.pad(end, ((1, 0), (0, 0)), constant_values=np.nan)
    with np.errstate(all="ignore"):
        return np.where(before * after > 0, 2 / (1 / before + 1 / after), compute_minmod(before, after))
