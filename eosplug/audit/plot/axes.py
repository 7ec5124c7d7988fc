"""The scales, labels and measured points of a panel."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from eosplug.audit.plot.scene import Bounds, Category, Scene, is_logarithmic
from eosplug.core.state import Array, Mask
from eosplug.labels import escape_legend_label, typeset_unit

# The name of each attribute of `Shock`, and its key in `Units.labels`.
_QUANTITIES = {
    "rho": ("Density", "rho"),
    "pressure": ("Pressure", "pressure"),
    "temperature": ("Temperature", "temperature"),
    "particle_speed": ("Particle speed", "sound_speed"),
    "shock_speed": ("Speed", "sound_speed"),
    "sound_speed": ("Sound speed", "sound_speed"),
    "cv": ("Isochoric heat capacity", "entropy"),
}
_DECIMAL_BOUNDS = (1e-3, 1e5)  # a logarithmic axis within these has no powers of ten in its labels
_MAX_LOG_TICK_COUNT = 8
_MAX_LINEAR_INTERVAL_COUNTS = {"x": 7, "y": 9}
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_DATA_COLOURS = ("#d55e00", "#7b3294", "#009e73", "#cc79a7", "#8c510a")
_DATA_MARKERS = "osD^v<>"
_MAX_LARGE_MARKER_COUNT = 60


def format_number(value: float, digit_count: int = 6) -> str:
    """Return `value` in positional notation."""
    rounded = float(f"{value:.{digit_count}g}")
    text = f"{rounded:,.0f}" if abs(rounded) >= 1e3 else np.format_float_positional(rounded, trim="-")
    return text.replace("-", "−")


def get_unit(scene: Scene, quantity: str) -> str:
    return typeset_unit(scene.target.units.labels[_QUANTITIES[quantity][1]])


def format_label(scene: Scene, quantity: str) -> str:
    return f"{_QUANTITIES[quantity][0]} ({get_unit(scene, quantity)})"


def format_quantity(scene: Scene, quantity: str, value: float, digit_count: int = 3) -> str:
    number = format_number(value, digit_count)
    if not _DECIMAL_BOUNDS[0] / 10 <= value < 10 * _DECIMAL_BOUNDS[1]:
        mantissa, exponent = f"{value:.{digit_count - 1}e}".split("e")
        number = f"{float(mantissa):g}×10{str(int(exponent)).translate(_SUPERSCRIPTS)}".removeprefix("1×")
    return f"{number} {get_unit(scene, quantity)}"


def set_axes(axes: Axes, scene: Scene, **default_bounds: Bounds) -> tuple[Bounds, Bounds]:
    """Set up the x and y axes for two quantities, and return their bounds. The user's take precedence."""
    for direction, (quantity, default) in zip("xy", default_bounds.items(), strict=True):
        bounds = scene.bounds.get(quantity, default)
        axis = getattr(axes, f"{direction}axis")
        if is_logarithmic(bounds):
            axes.set(**{f"{direction}scale": "log"})
            axis.set_major_locator(LogLocator(numticks=_MAX_LOG_TICK_COUNT))
            axis.set_minor_formatter(NullFormatter())
            is_decimal = _DECIMAL_BOUNDS[0] <= bounds[0] and bounds[1] <= _DECIMAL_BOUNDS[1]
        else:
            axis.get_major_locator().set_params(
                nbins=_MAX_LINEAR_INTERVAL_COUNTS[direction], steps=[1, 2, 5, 10]
            )
            axis.get_major_formatter().set_useMathText(True)
            is_decimal = _DECIMAL_BOUNDS[0] <= max(map(abs, bounds)) <= 10 * _DECIMAL_BOUNDS[1]
        if is_decimal:
            axis.set_major_formatter(
                FuncFormatter(lambda value, _: format_number(round(value, 12) + 0.0, 10))
            )
        axes.set(**{f"{direction}lim": bounds, f"{direction}label": format_label(scene, quantity)})
    return axes.get_xlim(), axes.get_ylim()


def draw_points(axes: Axes, scene: Scene, index: int, x: str, y: str, rows: Mask, **style: Any) -> None:
    """Draw `rows` of `scene.measurements[index]`, with error bars where they have errors."""
    group = scene.measurements[index]
    rows = rows & np.isfinite(group.values[x] + group.values[y])
    if not rows.any():
        return

    def get_errors(name: str) -> Array | None:
        errors = group.errors[name][rows]
        return np.where(errors > 0, errors, np.nan) if (errors > 0).any() else None

    defaults = {
        "color": _DATA_COLOURS[index % len(_DATA_COLOURS)],
        "marker": _DATA_MARKERS[index % len(_DATA_MARKERS)],
        "markersize": 5.5 if len(rows) <= _MAX_LARGE_MARKER_COUNT else 3.5,
        "markeredgewidth": 0.8,
        "elinewidth": 1.0,
        "linestyle": "none",
        "label": escape_legend_label(group.label) + style.pop("suffix", ""),
        "gid": f"measurements-{index}",
        "zorder": 3,
    }
    axes.errorbar(
        group.values[x][rows], group.values[y][rows], get_errors(y), get_errors(x), **defaults | style
    )


def draw_measurements(axes: Axes, scene: Scene, category: Category, x: str, y: str, **style: Any) -> None:
    """Draw each source of `category`. Porous samples lie on other Hugoniots, so they are set apart."""
    for index, group in enumerate(scene.measurements):
        if group.category == category:
            draw_points(axes, scene, index, x, y, ~group.is_porous, **style)
            porous_style = {
                "color": "0.55",
                "fillstyle": "none",
                "suffix": f"{style.get('suffix', '')}, porous",
            }
            draw_points(axes, scene, index, x, y, group.is_porous, **style | porous_style | {"zorder": 1.9})
