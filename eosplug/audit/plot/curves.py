"""The panels of curves: isotherms, the Hugoniot's speeds, and compression from the start state."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from numpy.typing import NDArray

from eosplug.audit.plot.axes import draw_measurements, draw_points, format_quantity, set_axes
from eosplug.audit.plot.scene import MARGIN, Bounds, Scene, mask_out_of_range, sample_axis
from eosplug.core.grid import Grid
from eosplug.core.state import Array
from eosplug.raw.table import RawTable

_POINT_COUNT = 1500
_ISOTHERM_COUNT = 6
_MAX_MEASURED_ISOTHERM_COUNT = 8
_MIN_PRESSURE_FRACTION = 1e-5  # of the maximum, on a logarithmic axis that shows the vapour dome
_TEMPERATURE_TOLERANCE = 0.03  # relative: a measured state this close to an isotherm belongs to it
_SPLIT_TOLERANCE = 1e-3  # a smaller relative fall of Us is not marked
_MIN_SPLIT_WIDTH = 0.02  # of the axis: a dotted line needs this much
_ISOTHERM_COLOUR = "#0072b2"
_ISENTROPE_COLOUR = "#e69f00"


def _select_isotherms(scene: Scene, grid: Grid | None) -> Array:
    """Return the measured temperatures if they are few, and otherwise round ones, or the file's nearest."""
    measured = np.unique(_round_significant(scene.list_measured("temperature", "state"), 3))
    low, high = sample_axis(scene.get_overview_bounds("temperature"), scene.eos.temperature_range, 2)
    if "temperature" not in scene.bounds:
        if 0 < len(measured) <= _MAX_MEASURED_ISOTHERM_COUNT:
            return measured
        if len(measured):
            low, high = measured[[0, -1]]
        elif scene.is_condensed and scene.start.temperature < high / 2:
            low = scene.start.temperature
    temperatures = np.geomspace(low, high, _ISOTHERM_COUNT)
    if grid:
        return np.unique(grid.temperature[_find_nearest(grid.temperature, temperatures)])
    digit_count = 1 if high > 30 * low else 2 + max(0, int(-np.log10(high / low - 1) + 0.5))
    return np.unique(_round_significant(temperatures, digit_count).clip(*scene.eos.temperature_range))


def _round_significant(values: Array, digit_count: int) -> Array:
    return np.array([float(f"{value:.{digit_count}g}") for value in values])


def _find_nearest(nodes: Array, values: Array) -> NDArray[np.intp]:
    """Return the index in `nodes` of the nearest to each of `values`, in ratio."""
    return np.abs(np.log(nodes[:, None] / values)).argmin(axis=0)


def _get_measured_bounds(scene: Scene, name: str, start: float) -> Bounds:
    values = np.append(scene.list_measured(name, "state"), start)
    margin = (MARGIN - 1) * (np.ptp(values) or abs(start))
    return max(values.min() - margin, min(values.min(), 0.0)), values.max() + margin


def draw_isotherms(axes: Axes, scene: Scene) -> None:
    eos = scene.eos
    grid = eos.grid if isinstance(eos, RawTable) else scene.target.grid
    temperatures = _select_isotherms(scene, grid)
    has_states = scene.list_measured("rho", "state").size > 0
    rho_bounds = scene.get_overview_bounds("rho")
    if has_states and "rho" not in scene.bounds:
        rho_bounds = _get_measured_bounds(scene, "rho", scene.start.rho)
    # The second set resolves the vapour on a linear axis.
    rho = sample_axis(rho_bounds, eos.rho_range, _POINT_COUNT)
    rho = np.union1d(rho, np.geomspace(rho[0], rho[-1], _POINT_COUNT // 5))
    pressure = mask_out_of_range(eos.state(rho=rho[:, None], temperature=temperatures), "pressure")
    low = np.nanmin(pressure, initial=np.inf)
    high = np.nanmax(pressure, initial=-np.inf)
    if has_states:
        pressure_bounds = _get_measured_bounds(scene, "pressure", 0.0)
    elif scene.has_vapour and rho[0] < scene.start.rho / 2 and high > 0:
        dome_pressure = scene.critical_state.pressure / 100 if scene.critical_state else np.inf
        pressure_bounds = min(_MIN_PRESSURE_FRACTION * high, dome_pressure), 2 * high
    else:
        pressure_bounds = (min(low, 0.0) if scene.is_condensed else low), high
    set_axes(axes, scene, rho=rho_bounds, pressure=pressure_bounds)
    colours = colormaps["plasma"](np.linspace(0, 0.85, len(temperatures)))
    has_nodes = False
    for temperature, isotherm, colour in zip(temperatures, pressure.T, colours, strict=True):
        axes.plot(rho, isotherm, color=colour, label=format_quantity(scene, "temperature", temperature, 4))
        if grid and temperature in grid.temperature:
            has_nodes = True
            axes.plot(
                grid.rho, grid.pressure[:, grid.temperature == temperature], ".", color=colour, markersize=6
            )
    for index, group in enumerate(scene.measurements):
        if group.category == "state":
            nearest = _find_nearest(temperatures, group.values["temperature"])
            for order, k in enumerate(np.unique(nearest)):
                style = {"label": None} if order else {}
                draw_points(axes, scene, index, "rho", "pressure", nearest == k, color=colours[k], **style)
    axes.set_title("Isotherms, with the file's nodes" if has_nodes else "Isotherms")


def _format_start(scene: Scene) -> str:
    rho = format_quantity(scene, "rho", scene.start.rho, 4)
    return f"{rho}, {format_quantity(scene, 'temperature', scene.start.temperature)}"


def draw_shock_speeds(axes: Axes, scene: Scene) -> None:
    shock = scene.hugoniot
    up = shock.particle_speed
    up_bounds = scene.bounds.get("particle_speed", (0.0, scene.max_particle_speed))
    speeds = [
        np.interp(np.linspace(*up_bounds), up, speed) for speed in (shock.shock_speed, shock.sound_speed)
    ]
    for group in scene.measurements:
        if group.category == "shot":
            measured_up = group.values["particle_speed"]
            is_visible = (measured_up >= up_bounds[0]) & (measured_up <= up_bounds[1])
            speeds += [group.values[name][is_visible] for name in ("shock_speed", "sound_speed")]
    speed_bounds = 0.0, MARGIN * np.nanmax(np.concatenate(speeds))
    set_axes(axes, scene, particle_speed=up_bounds, shock_speed=speed_bounds)
    # A single shock that is slower than a weaker one is unstable: it splits into two waves.
    is_split = shock.shock_speed < (1 - _SPLIT_TOLERANCE) * np.maximum.accumulate(shock.shock_speed)
    split_speeds = up[is_split & (up >= up_bounds[0]) & (up <= up_bounds[1])]
    has_split = split_speeds.size > 0 and np.ptp(split_speeds) > _MIN_SPLIT_WIDTH * np.ptp(up_bounds)
    axes.plot(up, np.where(is_split & has_split, np.nan, shock.shock_speed), "k", label="shock", zorder=4)
    if has_split:
        is_dotted = np.convolve(is_split, np.ones(3), "same") > 0
        axes.plot(
            up, np.where(is_dotted, shock.shock_speed, np.nan), "k:", label="shock that splits", zorder=4
        )
    axes.plot(up, shock.sound_speed, color=_ISOTHERM_COLOUR, linewidth=1.3, label="sound behind it")
    draw_measurements(axes, scene, "shot", "particle_speed", "shock_speed")
    draw_measurements(
        axes, scene, "shot", "particle_speed", "sound_speed", suffix=", sound", fillstyle="none"
    )
    axes.set_title(f"Hugoniot from {_format_start(scene)}")


def draw_compression_curves(axes: Axes, scene: Scene) -> None:
    start = scene.start
    maxima = {}
    for name in ("rho", "pressure"):
        maxima[name] = scene.get_hugoniot_maximum(name)
        if not scene.bounds.keys() & {"rho", "pressure", "particle_speed"}:
            has_shots = scene.list_measured(name, "shot").size > 0
            measured = scene.get_maximum(name, "shot", "state")
            maxima[name] = max(measured or maxima[name], maxima[name] if has_shots else 0.0)
    margin = (MARGIN - 1) * (maxima["rho"] - start.rho or start.rho)
    rho_bounds, _ = set_axes(
        axes,
        scene,
        rho=(max(start.rho - margin, 0.0), maxima["rho"] + margin),
        pressure=(
            0.0 if scene.is_condensed else max(start.pressure, 0.0) / 2,
            MARGIN * abs(maxima["pressure"]),
        ),
    )
    axes.plot(scene.hugoniot.rho, scene.hugoniot.pressure, "k", label="Hugoniot", zorder=4)
    rho = sample_axis(rho_bounds, scene.eos.rho_range, _POINT_COUNT)
    rho = np.append(start.rho, rho[rho > start.rho])
    for name, label, style in (
        ("entropy", "isentrope", {"color": _ISENTROPE_COLOUR, "linestyle": "--", "zorder": 2.1}),
        ("temperature", "isotherm", {"color": _ISOTHERM_COLOUR}),
    ):
        if np.isfinite(getattr(start, name)):
            states = scene.eos.state(rho=rho, **{name: getattr(start, name)})
            axes.plot(rho, mask_out_of_range(states, "pressure"), label=label, **style)
    draw_measurements(axes, scene, "shot", "rho", "pressure")
    for index, group in enumerate(scene.measurements):
        if group.category == "state":
            is_near = np.abs(group.values["temperature"] / start.temperature - 1) < _TEMPERATURE_TOLERANCE
            draw_points(axes, scene, index, "rho", "pressure", is_near)
    axes.set_title(f"Compression from {_format_start(scene)}")
