"""Stabilization of a layer: small changes of its coefficients until c^2 > 0 in every cell.

The samples are stable, but beside a kink the spline's error can exceed the small sound speed of a mixture.
Such a point is projected onto its constraint, which changes only the 16 coefficients of its cell. A convex
correction of the energy removes any remaining deficit.
"""

import numpy as np
from scipy import ndimage

from eosplug.core.state import Array, Mask
from eosplug.tabulation.axis import compute_greville_sites
from eosplug.tabulation.convexity import integrate_twice
from eosplug.tabulation.grid_import.layer import Layer
from eosplug.tabulation.grid_import.stability_kernels import (
    CellSpline,
    compute_margins,
    diffuse_rows,
    get_cell_points,
    project_cells,
    tabulate_basis,
)
from eosplug.tabulation.legendre import convexify_rows

_SMOOTHING_WIDTHS = (0.0, 0.02, 0.05, 0.12, 0.3)  # relative, in w, tried in this order
_RAMP_WIDTH = 4.0  # of the taper around a smoothed region, in smoothing widths
_AMBIENT_U_WIDTH = 0.12  # in ln(u), within which smoothing spares the ambient state
_AMBIENT_W_WIDTH = 0.7  # the same in ln(w)
_MAX_UNTAPERED_WIDTH = 0.05  # narrower smoothing hardly moves the ambient state, and a taper would roughen it
# Deficits are negative margins, relative to the typical margin of their row.
_SMALL_DEFICIT = 0.1  # above this, cells are smoothed before projection
_SEVERE_DEFICIT = 1.0  # above this, a cell and the colder cells of its row are excluded from the range
_SEVERE_DOME_DEFICIT = 3.0  # the same in a row that crosses the dome
_TYPICAL_RANK = 10  # a row's typical margin has this rank among its positive margins
_TYPICAL_WINDOW = 21  # rows of the median filter on the typical margins
_COMPENSATION_FRACTION = 0.5  # of another row's margin, which may be used to keep a correction local
_BAND_RATIO = 3.0  # in w: the width of a band, and of the ramp below it
_RAMP_MARGIN = 1.1  # in w: the ratio between the top of the ramp and the bottom of the band
_NEGLIGIBLE_ENERGY = 1e-12  # relative to the maximum of a correction
_SAFETY_FACTOR = 1.1  # on a deficit
# to the largest deficit: the margin assigned to a row with no single-phase state
_MAX_ALLOWANCE_RATIO = 100.0
_ROUND_OFF = 1e-14  # the relative change below which a coefficient is unchanged
_SUPPORT_WINDOW = 7  # coefficients that share a cell with a given one, along each axis


def _compute_smoothing_taper(layer: Layer, ambient_point: tuple[float, float] | None) -> Array:
    """Return a factor for each coefficient, which is 0 around the ambient (u, w) and 1 far from it."""
    if ambient_point is None:
        return np.ones(1)
    u_distance = np.log(compute_greville_sites(layer.u_knots) / ambient_point[0]) / _AMBIENT_U_WIDTH
    w_distance = np.log(layer.w_axis.sites / ambient_point[1]) / _AMBIENT_W_WIDTH
    return 1 - np.outer(np.exp(-(u_distance**4)), np.exp(-(w_distance**4)))


def _smooth_cells(spline: CellSpline, u_sites: Array, is_unstable: Mask, width: float, taper: Array) -> None:
    """Average s over a relative `width` in w, around the cells in `is_unstable`."""
    distances = [
        np.abs(np.subtract.outer(x, x)).astype(np.float32) / (_RAMP_WIDTH * width)
        for x in map(np.log, (u_sites, spline.w_sites))
    ]
    weights = np.pad(is_unstable, ((1, 2), (1, 2))).astype(np.float32)
    u_weights, w_weights = ((distance < 1).astype(np.float32) for distance in distances)
    weights = np.minimum(u_weights @ ndimage.maximum_filter(weights, 3) @ w_weights, 1)
    u_weights, w_weights = (
        np.maximum(1 - distance**2, 0) ** 4 * np.gradient(np.log(x)).astype(np.float32)
        for distance, x in zip(distances, (u_sites, spline.w_sites), strict=True)
    )
    u_weights, w_weights = (
        values.astype(float) / values.sum(axis=1, keepdims=True, dtype=float)
        for values in (u_weights, w_weights)
    )
    diffuse_rows(spline.entropy, spline.w_sites, width**2 * taper * (u_weights @ weights @ w_weights.T))


def _repair_cells(
    spline: CellSpline, u_sites: Array, is_required: Mask, margins: Array, width: float, taper: Array
) -> Array:
    """Smooth over `width` and project where `margins` is negative. Returns the new margins.

    Each connected set of changed coefficients is restored unless its squared deficit decreased.
    """
    original = spline.entropy.copy()
    if width:
        _smooth_cells(
            spline,
            u_sites,
            margins < -_SMALL_DEFICIT * _compute_typical_margins(margins)[:, None],
            width,
            taper,
        )
    is_changed = ndimage.maximum_filter(
        np.abs(spline.entropy - original) > _ROUND_OFF * np.abs(original), _SUPPORT_WINDOW
    )
    is_unstable = (margins < 0) & (width == 0) | (
        compute_margins(spline, is_required & is_changed[1:-2, 1:-2]) < 0
    )
    project_cells(spline, is_required, is_unstable)
    labels, count = ndimage.label(
        ndimage.maximum_filter(
            np.abs(spline.entropy - original) > _ROUND_OFF * np.abs(original), _SUPPORT_WINDOW
        )
    )
    cell_labels = labels[1:-2, 1:-2]
    repaired = compute_margins(spline, is_required & (cell_labels > 0))
    scale = _compute_typical_margins(margins)[:, None]
    before, after = (
        np.bincount(cell_labels.ravel(), (np.minimum(values / scale, 0) ** 2).ravel(), count + 1)
        for values in (margins, repaired)
    )
    is_worse = ~(after < before)
    is_worse[0] = True
    np.copyto(spline.entropy, original, where=is_worse[labels])
    return np.where(is_worse[cell_labels], margins, repaired)


def _compute_typical_margins(margins: Array) -> Array:
    """Return a low positive margin of each row, median-filtered across rows."""
    low_margins = np.sort(np.where(margins > 0, margins, np.inf), axis=1)[:, _TYPICAL_RANK]
    rows = np.flatnonzero(np.isfinite(low_margins))
    if rows.size:  # a row with few single-phase cells takes its neighbours' value
        low_margins = np.interp(np.arange(low_margins.size), rows, low_margins[rows])
    return np.minimum(ndimage.median_filter(low_margins, _TYPICAL_WINDOW, mode="nearest"), 1e300)


def _compute_convex_correction(knots: Array, margins: Array) -> Array:
    """Return coefficients whose curvature cancels the negative `margins`, compensated in adjacent rows."""
    # A row with no single-phase state has an infinite margin. Cap it at more than the hull can use.
    margins = np.minimum(
        margins,
        _MAX_ALLOWANCE_RATIO * np.max(-margins * knots[1:] ** 2) / knots[1:] ** 2
        + np.where(np.isinf(margins), 0.0, np.abs(margins)),
    )
    margins = np.minimum(np.append(margins, np.inf), np.append(np.inf, margins))
    allowance = integrate_twice(
        knots, np.where(margins < 0, _SAFETY_FACTOR, _COMPENSATION_FRACTION) * margins
    ).c[None]
    hull = allowance.copy()
    convexify_rows(compute_greville_sites(knots), hull)
    return (hull - allowance)[0]


def _convexify_hot_states(
    spline: CellSpline, layer: Layer, is_required: Mask, margins: Array, first_column: int
) -> Array:
    """Add a convex energy correction from `first_column` up, and return the new margins.

    The correction ramps to zero at lower w. Each run of changed rows is restored unless its squared deficit
    decreased and its entropy remains concave in w.
    """
    w_knots = layer.w_axis.knots
    w = spline.w_sites
    ramp_stop = w_knots[first_column] / _RAMP_MARGIN
    ramp_column = max(int(np.searchsorted(w_knots, ramp_stop / _BAND_RATIO)) - 3, 0)
    row_margins = np.minimum(
        margins[:, first_column:].min(axis=1),
        np.maximum(margins[:, ramp_column:first_column], 0.0).min(axis=1, initial=np.inf),
    )
    added_energy = _compute_convex_correction(layer.u_knots, row_margins)
    added_energy *= np.abs(added_energy) > _NEGLIGIBLE_ENERGY * np.abs(added_energy).max()
    x = np.clip(1 + np.log(w / ramp_stop) / np.log(_BAND_RATIO), 0.0, 1.0)
    original = spline.entropy.copy()
    spline.entropy[:] -= np.outer(added_energy, x**3 * (10 - 15 * x + 6 * x**2)) * np.gradient(
        original, w, axis=1
    )

    labels, count = ndimage.label(ndimage.maximum_filter1d(added_energy != 0, _SUPPORT_WINDOW))
    cell_labels = labels[1:-2]
    is_changed = (cell_labels > 0)[:, None] & (np.arange(margins.shape[1]) >= ramp_column)
    repaired = np.where(is_changed, compute_margins(spline, is_required & is_changed), margins)
    before, after = (
        np.bincount(cell_labels, (np.minimum(values, 0.0) ** 2).sum(axis=1), count + 1)
        for values in (margins, repaired)
    )
    is_convex, was_convex = (np.diff(np.diff(s) / np.diff(w)) >= 0 for s in (spline.entropy, original))
    is_worse = ~(after < before) | (np.bincount(labels, (is_convex & ~was_convex).any(axis=1)) > 0)
    np.copyto(spline.entropy, original, where=is_worse[labels, None])
    return np.where(is_worse[cell_labels, None], margins, repaired)


class Stabilizer:
    """Makes the cells of `layer` in `is_required` stable, in place.

    `dome_intervals` has the interval of w that may be unstable, at each of `get_cell_points(layer.u_knots)`.
    Smoothing spares the states around `ambient_point`, which is (u, w).
    """

    def __init__(
        self,
        layer: Layer,
        is_required: Mask,
        dome_intervals: Array,
        temperature_bounds: Array,
        ambient_point: tuple[float, float] | None,
    ) -> None:
        self._taper = _compute_smoothing_taper(layer, ambient_point)
        bases = tabulate_basis(layer.u_knots), tabulate_basis(layer.w_axis.knots)
        w_points = get_cell_points(layer.w_axis.knots)
        self._spline = CellSpline(
            layer.cold,
            layer.entropy,
            *bases,
            layer.w_axis.sites,
            w_points,
            dome_intervals,
            temperature_bounds,
        )
        self._layer = layer
        self._has_dome = np.isfinite(dome_intervals[:, :, 1].max(axis=1))
        self._is_required = is_required & (
            layer.w_axis.knots[1:] > np.minimum(layer.w_cutoffs[1:], layer.w_cutoffs[:-1])[:, None]
        )
        self._margins = compute_margins(self._spline, self._is_required)

    @property
    def is_stable(self) -> bool:
        return not self._margins.min() < 0

    def _find_deficits(self, fraction: Array | float) -> Mask:
        """Return the cells whose deficit exceeds `fraction` of their row's typical margin."""
        return self._margins < -fraction * _compute_typical_margins(self._margins)[:, None]

    def repair_cells(self) -> None:
        """Project the unstable points, with increasingly wide smoothing where projection is insufficient."""
        for width in _SMOOTHING_WIDTHS:
            if width == 0 or self._find_deficits(_SMALL_DEFICIT).any():
                self._margins = _repair_cells(
                    self._spline,
                    compute_greville_sites(self._layer.u_knots),
                    self._is_required,
                    self._margins,
                    width,
                    self._taper if width > _MAX_UNTAPERED_WIDTH else np.ones(1),
                )

    def _convexify_bands(self) -> None:
        """Correct the remaining deficits in bands of w, hottest first, leaving colder states unchanged."""
        knots = self._layer.w_axis.knots
        stop = knots.size - 1
        while (columns := np.flatnonzero((self._margins[:, :stop] < 0).any(axis=0))).size:
            stop = int(columns[np.searchsorted(knots[columns], knots[columns[-1]] / _BAND_RATIO)])
            self._margins = _convexify_hot_states(
                self._spline, self._layer, self._is_required, self._margins, stop
            )

    def compute_boundary_deficits(self) -> Array:
        """Return the relative deficit of each row that crosses the dome, or zero if it is small."""
        deficits = -self._margins.min(axis=1) / _compute_typical_margins(self._margins)
        return np.where(self._has_dome & (deficits > _SMALL_DEFICIT), deficits, 0.0)

    def enforce_stability(self) -> None:
        """Exclude severely unstable cold states from the range, and convexify the cold curve for the rest."""
        self._convexify_bands()
        layer = self._layer
        is_severe = self._find_deficits(
            np.where(self._has_dome, _SEVERE_DOME_DEFICIT, _SEVERE_DEFICIT)[:, None]
        )
        is_excluded = np.logical_or.accumulate(is_severe[:, ::-1], axis=1)[:, ::-1] & self._is_required
        cutoffs = np.pad(np.max(is_excluded * layer.w_axis.knots[1:], axis=1), 1) * (1 + 1e-9)
        layer.w_cutoffs[:] = np.max([layer.w_cutoffs, cutoffs[1:], cutoffs[:-1]], axis=0)
        if (margins := np.where(is_excluded, np.inf, self._margins).min(axis=1)).min() < 0:
            layer.cold[:] += _compute_convex_correction(layer.u_knots, margins)
