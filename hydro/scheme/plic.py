"""Piecewise linear interface calculation (PLIC) in a unit cell, and the model of sub-cell layers."""

import math

from .arithmetic import clip_value, fast_max, fast_min
from .backend import jit_inline

_MIN_TANGENTIAL_GRADIENT = 1e-9  # keeps the interface normal non-zero
_MIN_RESOLVED_GRADIENT = 0.2  # a weaker volume fraction gradient defines no interface
_PLIC_WEIGHT_RATE = 5.0  # increase of the PLIC weight per unit of gradient above that
_MIN_LAYER_HALF_WIDTH = 1e-6


@jit_inline
def compute_cut_area(line_constant: float, a: float, b: float) -> float:
    """Return the area of the unit square in which a x + b y < `line_constant`, for a, b >= 0."""
    low = fast_min(a, b)
    high = fast_max(a, b)
    if line_constant <= 0.0:
        return 0.0
    if line_constant < low:
        return line_constant * line_constant / (2.0 * low * high)
    if line_constant <= high:
        return (line_constant - 0.5 * low) / high
    if line_constant < low + high:
        return 1.0 - (low + high - line_constant) ** 2 / (2.0 * low * high)
    return 1.0


@jit_inline
def solve_line_constant(area: float, a: float, b: float) -> float:
    """Return the line constant for which `compute_cut_area` equals `area`."""
    low = fast_min(a, b)
    high = fast_max(a, b)
    if 2.0 * high * area < low:
        return math.sqrt(2.0 * low * high * area)
    if 2.0 * high * (1.0 - area) < low:
        return low + high - math.sqrt(2.0 * low * high * fast_max(0.0, 1.0 - area))
    return area * high + 0.5 * low


@jit_inline
def compute_slab_volume(
    fraction: float, normal_gradient: float, tangential_gradient: float, depth: float
) -> float:
    """Return a material's volume within `depth` of a face, by PLIC reconstruction (Youngs, 1982).

    `fraction` is its volume fraction. The gradient of `fraction` has the components `normal_gradient`,
    towards the face, and `tangential_gradient`. With zero gradient the material is uniformly distributed.
    """
    a = abs(normal_gradient)
    b = fast_max(tangential_gradient, _MIN_TANGENTIAL_GRADIENT)
    line_constant = solve_line_constant(fraction, a, b) - (
        a * (1.0 - depth) if normal_gradient < 0.0 else 0.0
    )
    return depth * compute_cut_area(line_constant, a * depth, b)


@jit_inline
def compute_plic_weight(gradient: float) -> float:
    """Return 1 where the volume fraction `gradient` resolves an interface, and 0 for a sub-cell layer."""
    return clip_value(_PLIC_WEIGHT_RATE * (gradient - _MIN_RESOLVED_GRADIENT), 0.0, 1.0)


@jit_inline
def intersect_subcell_layer(centroid: float, low: float, high: float) -> tuple[float, float]:
    """Return the fraction of a sub-cell layer that lies in [`low`, `high`], and that portion's centroid.

    The layer is uniform over the widest interval about `centroid` that fits in the cell (-0.5, 0.5). It
    therefore moves at the flow speed and stays one cell wide, whereas PLIC would move it from face to face.
    """
    half_width = fast_max(_MIN_LAYER_HALF_WIDTH, 0.5 - abs(centroid))
    start = clip_value(centroid - half_width, low, high)
    stop = clip_value(centroid + half_width, low, high)
    return (stop - start) / (2.0 * half_width), 0.5 * (start + stop)
