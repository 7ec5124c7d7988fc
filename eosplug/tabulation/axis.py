"""One axis of a table, and the conversion of samples along it to cubic spline coefficients."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.interpolate import BSpline, make_interp_spline
from scipy.linalg import solve_banded

from eosplug.core.state import Array

_MIN_CELL_COUNT = 4  # per patch
_MIN_PATCH_RATIO = 1.2  # a partial octave with a smaller ratio of bounds is merged with its neighbour


def compute_octave_edges(low: float, high: float) -> Array:
    """Return `low`, the powers of two between the bounds, and `high`."""
    powers = 2.0 ** np.arange(np.ceil(np.log2(low)), np.floor(np.log2(high)) + 1)
    return np.concatenate(
        [[low], powers[(powers > low * _MIN_PATCH_RATIO) & (powers < high / _MIN_PATCH_RATIO)], [high]]
    )


def _get_interior_knots(knots: Array) -> Array:
    """Return the three interior knots of each cubic B-spline on the clamped `knots`."""
    return np.lib.stride_tricks.sliding_window_view(np.pad(knots, 2, mode="edge"), 3)


def compute_greville_sites(knots: Array) -> Array:
    """Return the Greville abscissae. Samples there, as coefficients, reproduce linear functions."""
    return _get_interior_knots(knots).mean(axis=1)


def build_schoenberg_spline(knots: Array, samples: Array) -> BSpline:
    """Return the convexity-preserving spline of `samples[site, ...]`, taken at the Greville sites."""
    return BSpline(np.pad(knots, 3, mode="edge"), samples, 3)


def compute_second_derivative(x: Array, y: Array) -> Array:
    """Return divided differences along axis 0. The boundary values repeat their neighbours."""
    inner = 2 * np.diff(np.diff(y, axis=0) / np.diff(x, axis=0), axis=0) / (x[2:] - x[:-2])
    return np.concatenate([inner[:1], inner, inner[-1:]])


@dataclass(frozen=True)
class Axis:
    """Patches between `edges`, each divided into `cell_counts` equal cells.

    If `smoothing_width` is 0, the spline interpolates its samples with fourth-order error, but oscillates at
    a kink. If it is 1 or more, the spline averages over that many cells, which preserves convexity.
    """

    edges: Array
    cell_counts: NDArray[np.int64]
    smoothing_width: float

    @property
    def is_interpolating(self) -> bool:
        return self.smoothing_width == 0

    @staticmethod
    def from_resolution(edges: Array, resolution: ArrayLike, smoothing_width: float) -> "Axis":
        """Return an axis whose relative cell widths are at most 1 / `resolution`, in each patch."""
        cell_counts = np.ceil(np.asarray(resolution) * np.diff(edges) / edges[:-1] - 1e-9)
        return Axis(edges, np.maximum(cell_counts, _MIN_CELL_COUNT).astype(np.int64), smoothing_width)

    @cached_property
    def widths(self) -> Array:
        return np.diff(self.edges) / self.cell_counts

    @cached_property
    def knots(self) -> Array:
        patches = zip(self.edges, self.widths, self.cell_counts, strict=False)
        return np.concatenate([*(low + width * np.arange(n) for low, width, n in patches), self.edges[-1:]])

    @cached_property
    def sites(self) -> Array:
        """The coordinates at which a function is sampled."""
        return self.knots if self.is_interpolating else compute_greville_sites(self.knots)

    @cached_property
    def variance(self) -> Array:
        """The variance of the smoothing at each site, which maps f to f + f'' * variance / 2."""
        edge_widths = np.maximum(np.r_[self.widths[0], self.widths], np.r_[self.widths, self.widths[-1]])
        return (
            np.exp(
                2
                * np.interp(
                    np.log(self.sites), np.log(self.edges), np.log(edge_widths * self.smoothing_width)
                )
            )
            / 3
        )

    def compute_coefficients(self, samples: Array) -> Array:
        """Return the table's coefficients for `samples[site, ...]`."""
        if self.is_interpolating:
            return self.convert_spline(make_interp_spline(self.knots, samples, check_finite=False))
        return self.convert_spline(build_schoenberg_spline(self.knots, self.equalize_smoothing(samples)))

    def convert_spline(self, spline: BSpline) -> Array:
        """Convert a cubic `spline` on this axis's knots to uniform B-spline coefficients per patch."""
        derivative = spline(self.edges, 1)
        edge_indices = np.r_[0, np.cumsum(self.cell_counts)]
        patches = []
        for k, h in enumerate(self.widths):
            knots = self.knots[edge_indices[k] : edge_indices[k + 1] + 1]
            value = spline(knots)
            curvature = spline(knots, 2)
            patches += [
                [value[0] - h * derivative[k] + h**2 / 3 * curvature[0]],
                value - h**2 / 6 * curvature,
                [value[-1] + h * derivative[k + 1] + h**2 / 3 * curvature[-1]],
            ]
        return np.concatenate(patches)

    def equalize_smoothing(self, samples: Array) -> Array:
        """Diffuse `samples` so that the diffusion and the spline together smooth by `variance`.

        The spline's variance jumps where the cell width changes, which would cause a first-order error in the
        derivative. The implicit diffusion step preserves convexity at any step size.
        """
        spline_variance = _get_interior_knots(self.knots).var(axis=1) / 2
        x = self.sites
        bias = np.maximum(self.variance - spline_variance, 0.0) / 2
        step = (2 * bias / (1 + compute_second_derivative(x, bias)))[1:-1] / (x[2:] - x[:-2])
        lower_weights = step / np.diff(x)[:-1]
        upper_weights = step / np.diff(x)[1:]
        bands = np.array(
            [
                np.r_[0, 0, -upper_weights],
                np.r_[1, 1 + lower_weights + upper_weights, 1],
                np.r_[-lower_weights, 0, 0],
            ]
        )
        return solve_banded((1, 1), bands, samples, check_finite=False)
