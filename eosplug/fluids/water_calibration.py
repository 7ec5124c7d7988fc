"""The fit of water's dense fluid. `python -m eosplug.fluids.water_calibration` rewrites water.json.

At fixed rho and T, the properties are linear in the weights. Each round solves that least-squares problem,
then moves the unmeasured coordinate of each measurement onto the new model.
"""

import json
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from eosplug.core.atomic_write import write_atomically
from eosplug.core.state import Array
from eosplug.core.units import AMBIENT_TEMPERATURE
from eosplug.fluids import water
from eosplug.models.derivatives import Branch, compute_properties
from eosplug.models.equilibrium.model import EDGE_MARGIN
from eosplug.models.model import to_float64_tensor

_SHAPE = water.DENSITY_TERM_COUNT, water.THERMAL_TERM_COUNT
_ROUND_COUNT = 3
_NEWTON_STEPS = 8
_INITIAL_DENSITY = 2.0  # g/cm^3
_INITIAL_SHOCK_HEATING = 55.0  # K/GPa
_RIDGE = 1e-3  # on the weights, in kg/MJ
# The standard deviations of the targets. They are relative, unless they have a unit.
_SHOCK_SPEED_ERROR = 0.005
_SHOCK_TEMPERATURE_ERROR = 0.01
_SOUND_SPEED_ERROR = 0.02
_IAPWS_ERRORS = (0.003, 0.04)  # in P, within its range of validity and beyond it
_IAPWS_DERIVATIVE_FACTOR = 2.0  # on those errors, for cv and dP/drho
_IAPWS_MAX_PRESSURE = 1.0  # GPa
_IAPWS_MELTING_CURVE = ([1.2, 1.24, 1.35, 1.5], [273.0, 300.0, 355.0, 480.0])  # roughly, in rho and T
_FIT_PARTICLE_SPEEDS = np.linspace(8.0, 12.0, 9)  # km/s, at which the published fit extends the shots
# Weak priors, which alone set the dense fluid far from the measurements: (value, standard deviation).
_PRIOR_CV = ((3.0e-3, 5.0e-3), 8e-4)  # MJ/kg/K, at the lowest and the highest temperature
_PRIOR_GRUNEISEN = ((0.9, 0.45), 0.3)  # likewise
_PRIOR_MODULUS_EXPONENT = ((3.0, 1.6), 1.0)  # likewise, of dP/drho in rho


class _LinearProperties(NamedTuple):
    """Each is [state, 1 + weight]: its value at zero weights, then its derivatives in them."""

    pressure: Array
    energy: Array
    cv: Array
    dp_drho: Array
    dp_dt: Array


def _evaluate_properties(branch: Branch, rho: ArrayLike, temperature: ArrayLike) -> _LinearProperties:
    r, t = map(to_float64_tensor, np.broadcast_arrays(rho, temperature))
    state = compute_properties(branch, r, t)
    return _LinearProperties(*(getattr(state, name).detach().numpy() for name in _LinearProperties._fields))


def _linearize(rho: Array, temperature: Array) -> _LinearProperties:
    iapws = water.build_iapws_branch()
    count = math.prod(_SHAPE)
    samples = [
        _evaluate_properties(water.WaterBranch(iapws, weights.reshape(_SHAPE)), rho, temperature)
        for weights in np.eye(count + 1, count, -1)
    ]
    values = np.stack(samples, axis=-1)
    values[..., 1:] -= values[..., :1]
    return _LinearProperties(*values)


def _build_rows(quantity: Array, target: Array | float, error: Array | float) -> Array:
    """The rows of (quantity - target) / error."""
    rows = quantity.copy()
    rows[:, 0] -= target
    return rows / np.reshape(error, (-1, 1))


def _iterate_iapws_rows() -> Iterator[Array]:
    """Agreement with IAPWS-95 where the two are blended, in the stable fluid."""
    temperatures = np.geomspace(273.16, water.TEMPERATURE_RANGE[1], 40)
    rho, t = (x.ravel() for x in np.meshgrid(np.linspace(*water.BLEND_DENSITIES, 17)[1:-1], temperatures))
    is_fluid = t >= np.interp(rho, *_IAPWS_MELTING_CURVE)
    rho, t = rho[is_fluid], t[is_fluid]
    model = _linearize(rho, t)
    iapws = _evaluate_properties(water.build_iapws_branch(), rho, t)
    error = np.where(iapws.pressure < _IAPWS_MAX_PRESSURE, *_IAPWS_ERRORS)
    yield _build_rows(model.pressure, iapws.pressure, error * iapws.pressure)
    yield _build_rows(model.cv, iapws.cv, _IAPWS_DERIVATIVE_FACTOR * error * iapws.cv)
    yield _build_rows(model.dp_drho, iapws.dp_drho, _IAPWS_DERIVATIVE_FACTOR * error * iapws.dp_drho)


def _iterate_prior_rows() -> Iterator[Array]:
    low, high = water.TEMPERATURE_RANGE
    densities = np.geomspace(1.15, 1.05 * water.RHO_RANGE[1], 30)
    temperatures = np.geomspace(low / EDGE_MARGIN, high * EDGE_MARGIN, 16)
    rho, t = (x.ravel() for x in np.meshgrid(densities, temperatures, indexing="ij"))
    model = _linearize(rho, t)
    cv, gruneisen, exponent = (
        np.interp(np.log(t), np.log([low, high]), values)
        for values, _ in (_PRIOR_CV, _PRIOR_GRUNEISEN, _PRIOR_MODULUS_EXPONENT)
    )
    yield _build_rows(model.cv, cv, _PRIOR_CV[1])
    yield _build_rows(model.dp_dt / (rho * cv)[:, None], gruneisen, _PRIOR_GRUNEISEN[1])
    count = temperatures.size
    step = np.log(densities[1] / densities[0])
    change = (model.dp_drho[count:] - model.dp_drho[:-count] * np.exp(exponent[count:, None] * step)) / step
    scale = 7 * rho**2.5 + 1e-3 * t * rho  # roughly dP/drho, in km^2/s^2
    yield _build_rows(change, 0.0, _PRIOR_MODULUS_EXPONENT[1] * scale[count:])


def list_shots() -> Array:
    """Return the measured [up, Us] in km/s, as [shot, 2]."""
    data = water.read_published_data()
    rho0 = data["hugoniot"]["rho0"]
    pressure, rho = np.transpose(data["shock_densities"]["shots"])
    up = np.sqrt(pressure * (1 / rho0 - 1 / rho))
    return np.vstack([data["hugoniot"]["shots"], np.column_stack([up, pressure / (rho0 * up)])])


def _solve_density(branch: Branch, pressure: Array, temperature: Array) -> Array:
    rho = np.full(pressure.size, _INITIAL_DENSITY)
    for _ in range(_NEWTON_STEPS):
        state = _evaluate_properties(branch, rho, temperature)
        rho += (pressure - state.pressure) / state.dp_drho
    return rho


def _build_shock_speed_rows(branch: Branch, rho0: float, energy0: float) -> Array:
    """The pressure at each shot's density and energy."""
    c0, s1, s2, decay = water.read_published_data()["hugoniot"]["fit"]
    up = _FIT_PARTICLE_SPEEDS
    up, us = np.hstack([list_shots().T, [up, c0 + up * (s1 + s2 * np.exp(-decay * up))]])
    rho, pressure, energy = rho0 * us / (us - up), rho0 * us * up, energy0 + up**2 / 2
    temperature = AMBIENT_TEMPERATURE + _INITIAL_SHOCK_HEATING * pressure
    for _ in range(_NEWTON_STEPS):
        state = _evaluate_properties(branch, rho, temperature)
        temperature += (energy - state.energy) / state.cv
    model = _linearize(rho, temperature)
    dp_de = state.dp_dt / state.cv
    sensitivity = pressure + state.dp_drho * rho * up / (us - up)  # of the residual to ln(Us), at fixed up
    return _build_rows(
        model.pressure - dp_de[:, None] * model.energy,
        pressure - dp_de * energy,
        _SHOCK_SPEED_ERROR * sensitivity,
    )


def _build_shock_temperature_rows(branch: Branch, rho0: float, energy0: float) -> Array:
    """The Hugoniot energy equation at each measured P and T."""
    pressure, _, temperature = np.transpose(water.read_published_data()["shock_temperatures"]["lyzenga"])
    rho = _solve_density(branch, pressure, temperature)
    state = _evaluate_properties(branch, rho, temperature)
    model = _linearize(rho, temperature)
    # The derivative of the residual in P along the isotherm, since rho changes with the weights.
    slope = (pressure / 2 - temperature * state.dp_dt) / (rho**2 * state.dp_drho)
    return _build_rows(
        model.energy - slope[:, None] * model.pressure,
        energy0 + pressure * ((1 / rho0 - 1 / rho) / 2 - slope),
        _SHOCK_TEMPERATURE_ERROR * state.cv * temperature,
    )


def _build_sound_speed_rows(branch: Branch) -> Array:
    pressure, temperature, speed = np.transpose(water.read_published_data()["sound_speeds"]["asahara"])
    rho = _solve_density(branch, pressure, temperature)
    state = _evaluate_properties(branch, rho, temperature)
    thermal_term = temperature * (state.dp_dt / rho) ** 2 / state.cv
    return _build_rows(
        _linearize(rho, temperature).dp_drho, speed**2 - thermal_term, 2 * _SOUND_SPEED_ERROR * speed**2
    )


def fit_weights() -> Array:
    """Return the weights of `WaterBranch` that best meet the targets."""
    iapws = water.build_iapws_branch()
    rho0 = water.read_published_data()["hugoniot"]["rho0"]
    energy0 = float(_evaluate_properties(iapws, rho0, AMBIENT_TEMPERATURE).energy)
    count = math.prod(_SHAPE)
    fixed_rows = [*_iterate_iapws_rows(), *_iterate_prior_rows(), _RIDGE * np.eye(count, count + 1, 1)]
    branch: Branch = iapws
    for _ in range(_ROUND_COUNT):
        rows = np.vstack(
            [
                *fixed_rows,
                _build_shock_speed_rows(branch, rho0, energy0),
                _build_shock_temperature_rows(branch, rho0, energy0),
                _build_sound_speed_rows(branch),
            ]
        )
        weights = np.linalg.lstsq(rows[:, 1:], -rows[:, 0])[0].reshape(_SHAPE)
        branch = water.WaterBranch(iapws, weights)
    return weights


def main() -> None:
    rows = ",\n".join(f"  {json.dumps([float(f'{value:.10g}') for value in row])}" for row in fit_weights())
    with write_atomically(water.WEIGHTS_FILE) as path:
        path.write_text(f'{{"weights": [\n{rows}\n]}}\n', encoding="utf-8")


if __name__ == "__main__":
    main()
