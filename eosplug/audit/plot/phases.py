"""The panels of phases, in density and temperature and in pressure and temperature."""

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes

from eosplug.audit.plot.axes import draw_measurements, set_axes
from eosplug.audit.plot.regions import OUTLINE, Indices, draw_regions, get_phase_indices, smooth_mask
from eosplug.audit.plot.scene import MARGIN, OUT_OF_RANGE, Bounds, Scene, sample_axis
from eosplug.core.state import Array
from eosplug.core.units import AMBIENT_PRESSURE

_NODE_COUNTS = (480, 400)  # along x and y
_MIN_TENSION = 1e-6  # of rho c^2
_MIN_TENSION_AREA = 1e-3  # of the panel, for tension to be hatched
_MIN_MEASURED_FRACTION = 0.01  # of the default pressure: melting points below this do not set the axis
_EXTENT_FACTOR = 1.6  # of the default axes, beyond the critical point and the end of shock melting
_BOILING_PRESSURE_FRACTIONS = (1e-4, 30.0)  # of the critical pressure: the default axis of a fluid


def _get_default_bounds(scene: Scene) -> dict[str, Bounds]:
    """Cover the critical point, shock melting and the measured melting points."""
    shock = scene.hugoniot
    critical = scene.critical_state
    rho_range = scene.eos.rho_range
    low, high = scene.eos.temperature_range
    molten = np.flatnonzero(~scene.has_solid[shock.phase])
    if scene.has_solid[shock.phase[0]] and molten.size:
        pressure = 2 * shock.pressure[molten[0]]
        temperature = _EXTENT_FACTOR * shock.temperature[molten[0]]
    elif critical and not scene.has_solid[shock.phase[0]]:
        temperature_bounds = low, min(high, _EXTENT_FACTOR * critical.temperature)
        return {
            "rho": (0.0, min(rho_range[1], _EXTENT_FACTOR * max(scene.start.rho, 3 * critical.rho))),
            "pressure": tuple(critical.pressure * np.array(_BOILING_PRESSURE_FRACTIONS)),
            "temperature": temperature_bounds,
        }
    else:
        pressure = scene.get_hugoniot_maximum("pressure")
        temperature = scene.get_hugoniot_maximum("temperature")
    rho = max(MARGIN * np.interp(pressure, shock.pressure, shock.rho), _EXTENT_FACTOR * scene.start.rho)
    temperature = max(temperature, 2 * low)
    dome_temperature = _EXTENT_FACTOR * critical.temperature if critical else 0.0
    return {
        "rho": (0.0 if scene.has_vapour else rho_range[0], min(rho_range[1], rho)),
        "pressure": (0.0, pressure),
        "temperature": (0.0, min(high, max(temperature, dome_temperature))),
        "melting_temperature": (0.0, min(high, temperature)),
    }


def draw_density_phases(axes: Axes, scene: Scene) -> None:
    defaults = _get_default_bounds(scene)
    bounds = set_axes(axes, scene, rho=defaults["rho"], temperature=defaults["temperature"])
    rho = sample_axis(bounds[0], scene.eos.rho_range, _NODE_COUNTS[0])
    temperature = sample_axis(bounds[1], scene.eos.temperature_range, _NODE_COUNTS[1])
    states = scene.eos.state(rho=rho, temperature=temperature[:, None])
    axes.plot(scene.hugoniot.rho, scene.hugoniot.temperature, "k--", label="Hugoniot")
    draw_regions(axes, scene.eos.phases, rho, temperature, get_phase_indices(states))
    is_in_tension = (states.pressure < -_MIN_TENSION * states.rho * states.sound_speed**2) & (
        states.status & OUT_OF_RANGE == 0
    )
    if is_in_tension.mean() > _MIN_TENSION_AREA:
        with rc_context({"hatch.color": "0.45", "hatch.linewidth": 0.6}):
            axes.contourf(
                rho, temperature, smooth_mask(is_in_tension), [0.5, 2], colors="none", hatches=["////"]
            )
            axes.fill([], [], fill=False, edgecolor="0.45", hatch="////", label="in tension")
    axes.set_title("Phases")


def draw_pressure_phases(axes: Axes, scene: Scene) -> None:
    defaults = _get_default_bounds(scene)
    pressure_bounds = defaults["pressure"]
    temperature_bounds = defaults.get("melting_temperature", defaults["temperature"])
    if (
        measured := scene.get_maximum("pressure", "melting") or 0.0
    ) > _MIN_MEASURED_FRACTION * pressure_bounds[1]:
        pressure_bounds = pressure_bounds[0], MARGIN * measured
    if measured := scene.get_maximum("temperature", "melting", "shot") or 0.0:
        pressure_bounds = (
            pressure_bounds[0],
            max(pressure_bounds[1], MARGIN * _get_max_pyrometry_pressure(scene)),
        )
        temperature_bounds = temperature_bounds[0], max(temperature_bounds[1], MARGIN * measured)
    bounds = set_axes(axes, scene, pressure=pressure_bounds, temperature=temperature_bounds)
    axes.plot(scene.hugoniot.pressure, scene.hugoniot.temperature, "k--", label="Hugoniot")
    draw_measurements(axes, scene, "melting", "pressure", "temperature", suffix=", melting")
    draw_measurements(axes, scene, "shot", "pressure", "temperature")
    if scene.has_phases:
        min_pressure = bounds[0][0] or min(AMBIENT_PRESSURE, bounds[0][1] / _NODE_COUNTS[0])
        pressure = sample_axis(bounds[0], (min_pressure, np.inf), _NODE_COUNTS[0])
        temperature = sample_axis(bounds[1], scene.eos.temperature_range, _NODE_COUNTS[1])
        indices = get_phase_indices(scene.eos.state(pressure=pressure, temperature=temperature[:, None]))
        draw_regions(
            axes,
            scene.eos.phases,
            pressure,
            temperature,
            _draw_boiling(axes, scene, pressure, temperature, indices),
        )
    axes.set_title("Phase diagram")


def _get_max_pyrometry_pressure(scene: Scene) -> float:
    """Return the greatest pressure of a shot with a measured temperature, or 0."""
    shots = (group.values for group in scene.measurements if group.category == "shot")
    return max(
        (np.nanmax(shot["pressure"][shot["temperature"] > 0], initial=0.0) for shot in shots), default=0.0
    )


def _draw_boiling(axes: Axes, scene: Scene, pressure: Array, temperature: Array, indices: Indices) -> Indices:
    """Draw the vapour pressure, and return `indices` with the vapour wherever it is the stable phase.

    Below the vapour pressure, `state(pressure, temperature)` may return a metastable solid or liquid.
    """
    critical = scene.critical_state
    if critical is None or critical.pressure < pressure[1]:
        return indices
    subcritical = np.append(temperature[temperature < critical.temperature], critical.temperature)
    vapour_pressure = scene.eos.state(rho=critical.rho, temperature=subcritical).pressure
    axes.plot(np.where(vapour_pressure > 0, vapour_pressure, np.nan), subcritical, gid="boiling", **OUTLINE)
    if critical.temperature < scene.eos.temperature_range[1] / MARGIN:
        axes.plot(critical.pressure, critical.temperature, "o", color="0.25", label="critical point")
    vapour = scene.eos.state(rho=scene.eos.rho_range[0], temperature=critical.temperature).phase
    is_vapour = (pressure > 0) & (
        pressure < np.interp(temperature, subcritical, vapour_pressure, right=0.0)[:, None]
    )
    return np.where(is_vapour & (indices >= 0), vapour, indices)
