"""The panels of colour maps in density and temperature: properties, violations and an import's error."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm, Normalize
from matplotlib.ticker import FuncFormatter, LogLocator

from eosplug.audit.plot.axes import format_label, format_number, set_axes
from eosplug.audit.plot.scene import Scene, mask_out_of_range, sample_axis
from eosplug.audit.violations import RIPPLE
from eosplug.core.state import Array
from eosplug.tabulation.grid_import.import_errors import compute_import_errors

_NODE_COUNT = 300
_COLOUR_QUANTILES = (0.01, 0.99)
_MIN_COLOUR_RATIO = 1e-4  # of the lower to the upper limit of a property's colours
_MIN_COLOUR_SPAN = 0.05  # relative, so that the round-off of a constant property stays invisible
_MIN_LOG_COLOUR_RATIO = 20.0  # of the limits of logarithmic colours
# The default axis of errors reaches down to this density in g/cm^3, and to this fraction of the greatest.
_MIN_DENSITY = 1e-6
_MIN_DENSITY_FRACTION = 1e-6
_MAX_SUBDIVIDED_RATIO = 1e3  # of the limits of logarithmic colours with ticks at 2 and 5
_MIN_FILE_ERROR = 1e-6
_MIN_CLOSURE_ERROR = 1e-10
_VIOLATION_STYLES = {
    "modulus": ("#ff9d2e", "∂P/∂ρ < 0 at fixed T"),
    RIPPLE: ("#ff9d2e", "∂P/∂ρ < 0 at fixed T"),
    "cv": ("#e0218a", "heat capacity < 0"),
    "sound_speed": ("#c00000", "c² < 0"),
    "missing": ("#777777", "no value"),
}


def _draw_colour_map(
    axes: Axes, rho: Array, temperature: Array, values: Array, norm: Any, colormap: str
) -> None:
    """`values` is indexed [rho, T], at the nodes or in the cells between them."""
    clipped = np.clip(values, norm.vmin, norm.vmax).T
    if len(rho) == len(values):  # a cell around each node
        rho, temperature = (np.sqrt(np.append(x[0], x) * np.append(x, x[-1])) for x in (rho, temperature))
    mesh = axes.pcolormesh(rho, temperature, clipped, norm=norm, cmap=colormap, rasterized=True)
    extend = ("neither", "min", "max", "both")[(values < norm.vmin).any() + 2 * (values > norm.vmax).any()]
    colorbar = axes.figure.colorbar(mesh, cax=axes.inset_axes((1.03, 0, 0.04, 1)), extend=extend)
    if norm.vmax < _MAX_SUBDIVIDED_RATIO * norm.vmin and isinstance(norm, LogNorm):
        colorbar.locator = LogLocator(subs=(1, 2, 5))
        colorbar.formatter = FuncFormatter(lambda value, _: format_number(value))
        colorbar.minorticks_off()


def draw_property(axes: Axes, scene: Scene, name: str) -> None:
    """Draw the attribute `name` of `State`. It shows the phase boundaries of a table without labels."""
    bounds = set_axes(
        axes,
        scene,
        rho=scene.get_overview_bounds("rho"),
        temperature=scene.get_overview_bounds("temperature"),
    )
    rho = sample_axis(bounds[0], scene.eos.rho_range, _NODE_COUNT + 1)
    temperature = sample_axis(bounds[1], scene.eos.temperature_range, _NODE_COUNT + 1)
    centres = [(axis[1:] + axis[:-1]) / 2 for axis in (rho, temperature)]
    values = mask_out_of_range(scene.eos.state(rho=centres[0][:, None], temperature=centres[1]), name)
    low, high = np.quantile(values[values > 0], _COLOUR_QUANTILES) if (values > 0).any() else (1.0, 1.0)
    limits = max(low, _MIN_COLOUR_RATIO * high) / (1 + _MIN_COLOUR_SPAN), high * (1 + _MIN_COLOUR_SPAN)
    norm = LogNorm(*limits) if limits[1] > _MIN_LOG_COLOUR_RATIO * limits[0] else Normalize(*limits)
    _draw_colour_map(axes, rho, temperature, values, norm, "viridis")
    axes.plot(scene.hugoniot.rho, scene.hugoniot.temperature, "--", color="#ff5c5c", label="Hugoniot")
    axes.legend(loc="upper left")
    axes.set_title(format_label(scene, name))


def _draw_error_map(axes: Axes, scene: Scene, rho: Array, temperature: Array, errors: Array) -> None:
    """The default axes cover the whole range, but for very thin vapour that has no instability."""
    violations = scene.target.violations
    is_unstable = np.any([mask.any(axis=1) for mask in violations.unstable.values()], axis=0)
    rho_min = violations.rho[:-1][is_unstable].min(
        initial=max(rho[0], min(_MIN_DENSITY, _MIN_DENSITY_FRACTION * rho[-1]))
    )
    set_axes(axes, scene, rho=(rho_min, rho[-1]), temperature=(temperature[0], temperature[-1]))
    norm = LogNorm(_MIN_FILE_ERROR if scene.target.grid else _MIN_CLOSURE_ERROR, 1)
    _draw_colour_map(axes, rho, temperature, errors, norm, "YlGnBu")


def draw_violations(axes: Axes, scene: Scene) -> None:
    rho, temperature, first_law, unstable = scene.target.violations
    _draw_error_map(axes, scene, rho, temperature, first_law)
    masks = {category: unstable[category] for category in _VIOLATION_STYLES if np.any(unstable.get(category))}
    for category, mask in masks.items():
        colour, label = _VIOLATION_STYLES[category]
        cells: Any = np.ma.array(mask, mask=~mask, dtype=float).T
        axes.pcolormesh(rho, temperature, cells, cmap=ListedColormap([colour]), rasterized=True)
        # A cell may be smaller than a pixel, so it gets a marker too.
        rows, columns = np.nonzero(mask)
        centres = np.sqrt(rho[rows] * rho[rows + 1]), np.sqrt(temperature[columns] * temperature[columns + 1])
        axes.plot(
            *centres, "s", color=colour, markersize=2.5, markeredgewidth=0, label=label, rasterized=True
        )
    if masks:
        axes.legend(loc="upper left", markerscale=3)
    axes.set_title("First-law residual" + (" of the file" if scene.target.grid else ""))


def draw_import_errors(axes: Axes, scene: Scene) -> None:
    grid = scene.target.grid
    assert grid is not None
    _draw_error_map(axes, scene, grid.rho, grid.temperature, compute_import_errors(grid, scene.eos).pressure)
    axes.set_title("Relative change of P on import")
