"""The cells in which a file or a closure violates the first law or is unstable."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from eosplug.core.closure import Closure
from eosplug.core.grid import Grid
from eosplug.core.state import Array, State, Status

DESCRIPTIONS = {
    "cv": "cv < 0",
    "modulus": "dP/drho < 0 at fixed T",
    "sound_speed": "c^2 < 0",
    "missing": "no value",
    "ripple": "dP/drho < 0 at fixed T",
}
_ROUND_OFF_TOLERANCE = 1e-7  # a smaller relative decrease may come from a file's limited precision
# P is constant along a tie line, so a spline oscillates there. Hydrodynamic stability needs only cv and c.
RIPPLE = "ripple"
_RIPPLE_TOLERANCE = 0.01  # of rho c^2: a negative modulus of smaller magnitude is not reported
_THERMAL_FLOOR = 0.01  # of rho cv T, added to the scale of the first-law residual
_RELATIVE_STEP = 2e-5  # of the central differences, relative to v and to cv T


class Violations(NamedTuple):
    """Values in the cells between the nodes `rho` and `temperature`.

    `first_law` is the sum of the three terms of P - T dP/dT + de/dv = 0, over the sum of their
    magnitudes and 1% of rho cv T.
    """

    rho: Array
    temperature: Array
    first_law: Array
    unstable: dict[str, NDArray[np.bool_]]  # by the keys of DESCRIPTIONS


def _compute_relative_residual(thermal_scale: Array, *terms: Array) -> Array:
    """`thermal_scale` is rho cv T in the unit of `terms`. It bounds round-off where they all vanish."""
    scale = np.abs(terms).sum(axis=0) + _THERMAL_FLOOR * np.abs(thermal_scale)
    return np.abs(np.sum(terms, axis=0)) / np.where(scale == 0, 1.0, scale)


def _compute_midpoints(values: Array, axis: int) -> Array:
    return (np.delete(values, 0, axis) + np.delete(values, -1, axis)) / 2


def _find_decreasing_cells(values: Array, axis: int) -> NDArray[np.bool_]:
    """Return a mask of the cells in which `values` decreases along either edge parallel to `axis`."""
    is_decreasing = np.diff(values, axis=axis) < -_ROUND_OFF_TOLERANCE * np.abs(
        _compute_midpoints(values, axis)
    )
    return _compute_midpoints(is_decreasing.astype(float), 1 - axis) > 0


def find_grid_violations(grid: Grid) -> Violations:
    """Use differences across each cell, in variables that are exact for an ideal gas at any spacing."""
    pv = grid.pressure / grid.rho[:, None]
    log_rho_steps = np.diff(np.log(grid.rho))[:, None]
    temperature = _compute_midpoints(grid.temperature, 0)
    temperature_steps = np.diff(grid.temperature)
    with np.errstate(all="ignore"):
        t_dpv_dt = temperature * _compute_midpoints(np.diff(pv), 0) / temperature_steps
        de_dlog_rho = _compute_midpoints(np.diff(grid.energy, axis=0), 1) / log_rho_steps
        cv_t = temperature * _compute_midpoints(np.diff(grid.energy), 0) / temperature_steps
        first_law = _compute_relative_residual(
            cv_t, _compute_midpoints(_compute_midpoints(pv, 0), 1), -t_dpv_dt, -de_dlog_rho
        )
        sound_speed_squared = (
            _compute_midpoints(np.diff(grid.pressure, axis=0), 1) / np.diff(grid.rho)[:, None]
            + t_dpv_dt**2 / cv_t
        )
    has_negative_modulus = _find_decreasing_cells(grid.pressure, 0)
    unstable = {
        "cv": _find_decreasing_cells(grid.energy, 1),
        "modulus": has_negative_modulus,
        "sound_speed": has_negative_modulus & (cv_t > 0) & (sound_speed_squared < 0),
        "missing": np.isnan(first_law),
    }
    return Violations(grid.rho, grid.temperature, first_law, unstable)


def find_closure_violations(eos: Closure, rho: Array, temperature: Array, states: State) -> Violations:
    """Use central differences of `eos(rho, e)` alone, around `states`, which has one state per cell."""
    volume = 1 / states.rho
    energy = states.energy
    with np.errstate(all="ignore"):
        de = _RELATIVE_STEP * np.minimum(np.abs(states.cv), np.nanmedian(states.cv)) * states.temperature
        dv = np.minimum(_RELATIVE_STEP * volume, de / np.abs(states.pressure))
        heated = eos(states.rho, energy + de)
        cooled = eos(states.rho, energy - de)
        expanded = eos(1 / (volume + dv), energy)
        compressed = eos(1 / (volume - dv), energy)
        first_law = _compute_relative_residual(
            2 * states.rho * states.temperature,
            states.pressure * (heated.temperature - cooled.temperature) / de,
            states.temperature * (cooled.pressure - heated.pressure) / de,
            (compressed.temperature - expanded.temperature) / dv,
        )
    unstable = {
        "cv": states.cv < 0,
        RIPPLE: states.isothermal_modulus < -_RIPPLE_TOLERANCE * states.rho * states.sound_speed**2,
        "sound_speed": states.status & Status.SOFT != 0,
        "missing": states.status & Status.INVALID != 0,
    }
    return Violations(rho, temperature, first_law, unstable)
