"""The last step of a build: check the stability of every cell, and enforce c^2 > 0."""

import numpy as np
from scipy import ndimage
from scipy.interpolate import BSpline, make_interp_spline

from eosplug.core.errors import EosError
from eosplug.core.state import Array
from eosplug.table import layout
from eosplug.table.stability import scan_stability
from eosplug.tabulation.axis import Axis

# of a knot's stability margin, small enough that its sound speed barely changes
_COMPENSATION_FRACTION = 0.02
_MAX_COMPENSATION_FRACTION = 0.3  # the same with `repair_all_cells`, whose deficits are large
_SAFETY_FACTOR = 2.0  # on a deficit, to cover the states between the scanned points


class UnstableError(EosError):
    """The spline has a state with T, cv or c^2 not positive."""


def enforce_positive_sound_speed(
    data: Array, subaxes: list[Axis], name: str, repair_all_cells: bool
) -> float:
    """Add curvature to the cold curve in `data`, in place, so that c^2 > 0.

    Where phases coexist c^2 is almost zero, and the spline's error can make it negative. Returns the fraction
    of cells that remain SOFT. `repair_all_cells` leaves none, at the cost of a larger pressure error.
    """
    start = int(data[layout.COLD_CURVE])
    soft_fractions = []
    for subaxis in subaxes:
        volumes = np.interp(
            np.arange(0, subaxis.knots.size - 0.9, 0.5), np.arange(subaxis.knots.size), subaxis.knots
        )
        volumes[-1] *= 1 - 1e-14  # the knot where two subaxes meet belongs to the next one
        stability_margin = np.empty(volumes.size)
        violation_count, soft_fraction = scan_stability(data, volumes, stability_margin, repair_all_cells)
        if violation_count or (subaxis.is_interpolating and (soft_fraction or stability_margin.min() < 0)):
            raise UnstableError(f"The table of {name} has states whose T, cv or sound speed is not positive.")
        knot_margin = ndimage.minimum_filter1d(stability_margin / volumes**2, 3)[::2]
        curvature = _compute_added_curvature(
            subaxis.knots,
            knot_margin,
            _MAX_COMPENSATION_FRACTION if repair_all_cells else _COMPENSATION_FRACTION,
        )
        correction = subaxis.convert_spline(integrate_twice(subaxis.knots, curvature))
        # With a cavitation density, keep the energy of the densest state, where w is most sensitive to it.
        data[start : start + correction.size] += correction - (correction[0] if len(subaxes) > 1 else 0.0)
        start += correction.size
        soft_fractions.append(soft_fraction)
    return float(np.average(soft_fractions, weights=[subaxis.knots.size for subaxis in subaxes]))


def _compute_added_curvature(knots: Array, stability_margin: Array, compensation_fraction: float) -> Array:
    """Return the cold-curve curvature to add at each of `knots` so that c^2 > 0.

    Where `stability_margin` is negative, add twice the deficit. Subtract the same integral at denser knots,
    at most `compensation_fraction` of their margin, so that the pressure change is local.
    """
    lengths = np.convolve(np.diff(knots), [0.5, 0.5])
    curvature = np.zeros(knots.size)
    deficit = 0.0
    for i in reversed(range(knots.size)):
        curvature[i] = (
            -_SAFETY_FACTOR * stability_margin[i]
            if stability_margin[i] < 0
            else -min(deficit / lengths[i], compensation_fraction * stability_margin[i])
        )
        deficit += curvature[i] * lengths[i]
    return curvature


def integrate_twice(knots: Array, curvature: Array) -> BSpline:
    """Return the cubic spline with piecewise linear `curvature` that starts flat at the last knot."""
    reflected = make_interp_spline(-knots[::-1], curvature[::-1], k=1).antiderivative(2)
    count = reflected.t.size - 4
    return BSpline(-reflected.t[::-1], reflected.c[:count][::-1], 3)
