"""Filled, outlined and named regions of phases, on axes whose bounds are set."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray
from scipy import ndimage

from eosplug.audit.plot.scene import OUT_OF_RANGE
from eosplug.core.phases import Phase
from eosplug.core.state import Array, Mask, State
from eosplug.labels import escape_label, escape_legend_label

_SMOOTHING_SIGMA = 0.8  # in nodes: removes the grid's steps from a boundary
_SOLID_COLOURS = ("#a9cce8", "#b9e0b0", "#d5c2e8", "#f7e39a", "#a8e0d8", "#f2c4dc")
_SEGMENT_POINT_COUNT = 10  # at which a name avoids each segment of a line
_FLUID_COLOUR = "#fde3cf"
_MIXTURE_COLOUR = "#dcdcdc"
OUTLINE: dict[str, Any] = {"color": "0.25", "linewidth": 1.0, "zorder": 1}
_CHARACTER_SIZE = (0.03, 0.06)  # of a label, as fractions of the panel's width and height
Indices = NDArray[np.int_]


def get_phase_indices(states: State) -> Indices:
    """Return `states.phase`, with -1 outside the material's range."""
    return np.where(states.status & OUT_OF_RANGE, -1, states.phase.astype(int))


def smooth_mask(mask: Mask) -> Array:
    return ndimage.gaussian_filter(mask.astype(float), _SMOOTHING_SIGMA, mode="nearest")


def draw_regions(axes: Axes, names: Sequence[str], x: Array, y: Array, indices: Indices) -> None:
    """Fill, outline and name the phases `indices` [y, x], which index `names`.

    The fluids have one colour, since no boundary parts them above the critical point.
    """
    phases = [Phase(name) for name in names]
    solids = [k for k, phase in enumerate(phases) if phase.is_pure and phase.has_solid]
    fluids = [k for k, phase in enumerate(phases) if phase.is_pure and not phase.has_solid]
    colours = dict(zip(solids, itertools.cycle(_SOLID_COLOURS), strict=False))
    regions = [(phases[k].name, [k], colours[k]) for k in solids] + [("fluid", fluids, _FLUID_COLOUR)]
    is_free = ~_mark_lines(axes, x, y)
    if (indices >= 0).any():
        axes.contourf(x, y, smooth_mask(indices >= 0), [0.5, 2], colors=_MIXTURE_COLOUR, zorder=0)
    for name, members, colour in regions:
        if (mask := np.isin(indices, members)).any():
            indicator = smooth_mask(mask)
            axes.contourf(x, y, indicator, [0.5, 2], colors=colour, zorder=0)
            # As lines, unlike a contour set, the outlines repel the legend.
            for outline in _trace_outlines(axes, x, y, np.ma.array(indicator, mask=indices < 0)):
                axes.plot(*np.transpose(outline), gid=name, **OUTLINE)
    for k in np.unique(indices[indices >= 0]):
        is_named = _draw_name(axes, x, y, (indices == k) & is_free, phases[k].name)
        if not is_named and k in colours:
            axes.fill([], [], color=colours[k], label=escape_legend_label(phases[k].name))


def _trace_outlines(axes: Axes, x: Array, y: Array, indicator: Array) -> list[Array]:
    if not indicator.min() < 0.5 < indicator.max():
        return []
    contours = axes.contour(x, y, indicator, [0.5])
    contours.remove()
    return contours.allsegs[0]


def _mark_lines(axes: Axes, x: Array, y: Array) -> Mask:
    """Return the nodes [y, x] that the lines of `axes` cross."""
    segments = []
    for line in axes.lines:
        points = axes.transScale.transform(np.asarray(line.get_xydata(), dtype=float))
        segments += [points, np.linspace(points[:-1], points[1:], _SEGMENT_POINT_COUNT).reshape(-1, 2)]
    points_x, points_y = axes.transScale.inverted().transform(np.concatenate(segments)).T
    is_visible = (points_x >= x[0]) & (points_x <= x[-1]) & (points_y >= y[0]) & (points_y <= y[-1])
    mask = np.zeros((len(y), len(x)), dtype=bool)
    mask[np.searchsorted(y, points_y[is_visible]), np.searchsorted(x, points_x[is_visible])] = True
    return mask


def _draw_name(axes: Axes, x: Array, y: Array, mask: Mask, name: str) -> bool:
    """Write `name` deepest inside `mask`, if it fits there horizontally or vertically."""
    to_fraction: Any = axes.transScale + axes.transLimits
    extent = np.diff(to_fraction.transform([(x[0], y[0]), (x[-1], y[-1])]), axis=0)[0]
    lines = [escape_label(component) for component in Phase(name).components]
    lines[1:] = [f"+ {line}" for line in lines[1:]]
    text_size = np.array([max(map(len, lines)), len(lines)]) * _CHARACTER_SIZE
    for rotation, size in ((0, text_size), (90, text_size[::-1])):
        column_count, row_count = np.ceil(size / extent * (len(x), len(y))).astype(int)
        fits = ndimage.minimum_filter(mask, (row_count, column_count), mode="constant")
        if fits.any():
            depth = ndimage.distance_transform_cdt(np.pad(fits, 1))[1:-1, 1:-1]
            candidates = np.argwhere(depth == depth.max())
            row, column = candidates[len(candidates) // 2]
            axes.text(x[column], y[row], "\n".join(lines), ha="center", va="center", rotation=rotation)
            return True
    return False
