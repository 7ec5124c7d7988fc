"""The state of one material at a specified temperature or pressure, from a nearby state."""

import math
from typing import Any

from eosplug.jit.decorators import jit_inline, jit_internal
from eosplug.jit.intrinsics import mark_noinline
from eosplug.mixtures.bracket import EMPTY_BRACKET, advance_bracket
from eosplug.mixtures.newton import ROUND_OFF, Component, compute_pressure_noise
from eosplug.mixtures.response import CV_SCALE, REFERENCE_RHO, Response, evaluate_response, is_flat
from eosplug.table.formula import DENSE, INVALID, THIN

VOLUME_MARGIN = 1e-12  # relative: round-off cannot move a state across the cavitation density
_MAX_ITERATIONS = 150
_MAX_INVALID_STATES = 12  # on one isochore, before it counts as having no state
_TEMPERATURE_TOLERANCE = 1e-11  # the remainder is applied to e and P by their derivatives
_PRESSURE_TOLERANCE = 1e-11
# Relative, in T or v. A shorter Newton step that makes no progress has met the boundary of two regions.
_MAX_SMALL_JUMP = 1e-7
_MIN_BRACKET_WIDTH = 1e-12  # in ln(v)
_SPINODAL_TOLERANCE = 1e-4  # in ln(v)
_MAX_ENERGY_STEP = 1e3  # relative to |e| + cv T
_MAX_CONDENSED_STEP = 0.1  # in ln(v)
_MAX_GAS_STEP = 3.0


@jit_inline
def replace_state(component: Component, volume: float, energy: float, response: Response) -> Component:
    fraction, _, _, initial_volume, initial_energy, condensed_volume, _ = component
    return Component(fraction, volume, energy, initial_volume, initial_energy, condensed_volume, response)


@jit_internal
def solve_isochore(record: Any, volume: float, temperature: float, energy: float) -> tuple[float, Response]:
    """Return the energy and response at `temperature`, starting at `energy`."""
    mark_noinline()
    bracket = EMPTY_BRACKET
    invalid_count = 0
    for _ in range(_MAX_ITERATIONS):
        response = evaluate_response(record, 1.0 / volume, energy)
        residual = response.temperature - temperature
        step = -residual * response.cv
        if response.status & INVALID:  # a closure with no extrapolation has no state below its cold curve
            residual = -temperature
            invalid_count += 1
            if invalid_count > _MAX_INVALID_STATES:
                break
        scale = abs(energy) + record[CV_SCALE] * temperature
        is_stalled = 0.5 * bracket.last_residual < abs(residual) < _MAX_SMALL_JUMP * temperature
        if is_stalled or not abs(residual) > _TEMPERATURE_TOLERANCE * temperature:
            break
        bracket, next_energy = advance_bracket(
            bracket, energy, residual, step, _MAX_ENERGY_STEP * scale, False
        )
        if bracket.high - bracket.low <= ROUND_OFF * abs(energy) or abs(step) <= ROUND_OFF * abs(energy):
            break
        energy = next_energy
    if not abs(step) < _MAX_SMALL_JUMP * scale:  # at a triple point or a large jump
        step = residual = 0.0
    return energy + step, Response(response.pressure - response.dp_dt * residual, temperature, *response[2:])


@jit_internal
def solve_volume(
    record: Any,
    component: Component,
    pressure: float,
    is_isothermal: bool,
    temperature: float,
    min_volume: float,
    max_volume: float,
) -> tuple[Component, bool]:
    """Return `component` nearest to `pressure`, and whether a bound, a spinodal or a jump holds it there.

    If `is_isothermal`, it follows the isotherm at `temperature`. Otherwise it does the work of `pressure`
    from its initial state.
    """
    mark_noinline()
    bracket = EMPTY_BRACKET
    origin = component.volume
    last_step = math.inf
    volume = min(max(origin, min_volume), max_volume)
    for _ in range(_MAX_ITERATIONS):
        previous_component = component
        previous = component.response
        if not is_isothermal:
            energy = component.initial_energy - pressure * (volume - component.initial_volume)
            response = evaluate_response(record, 1.0 / volume, energy)
            modulus = response.isentropic_modulus
        else:
            energy_scale = abs(component.energy) + record[CV_SCALE] * max(temperature, previous.temperature)
            change = previous.cv * (temperature - previous.temperature) + previous.de_dv * (
                volume - component.volume
            )
            energy = component.energy + (change if abs(change) < energy_scale else 0.0)
            energy, response = solve_isochore(record, volume, temperature, energy)
            modulus = response.modulus
        x = math.log(volume / origin)
        is_unstable = response.status & (THIN | DENSE) != 0 and is_flat(response)
        if is_unstable or response.status & INVALID:
            is_too_thin = response.status & THIN != 0 if is_unstable else volume > component.initial_volume
            direction = 1.0 if is_too_thin else -1.0
            bracket, next_x = advance_bracket(bracket, x, direction, math.nan, _MAX_CONDENSED_STEP, False)
            if bracket.high - bracket.low <= _SPINODAL_TOLERANCE:
                break
            volume = min(max(volume * math.exp(next_x - x), min_volume), max_volume)
            continue
        component = replace_state(component, volume, energy, response)
        residual = pressure - response.pressure
        tolerance = _PRESSURE_TOLERANCE * abs(pressure) + compute_pressure_noise(component, 0.25 * ROUND_OFF)
        if not abs(residual) > tolerance:
            return component, False
        if volume == (min_volume if residual > 0.0 else max_volume):
            break
        step = -math.log(max(1.0 + residual / modulus, 0.0))  # exact for a gas
        if abs(last_step) < _MAX_SMALL_JUMP and step / last_step < -0.5:
            return previous_component, True
        last_step = step
        max_step = _MAX_CONDENSED_STEP if volume < component.condensed_volume else _MAX_GAS_STEP
        bracket, next_x = advance_bracket(bracket, x, residual, step, max_step, False)
        if bracket.high - bracket.low <= _MIN_BRACKET_WIDTH:
            break
        volume = min(max(volume + volume * math.expm1(next_x - x), min_volume), max_volume)
    return component, True


@jit_inline
def make_component(record: Any, fraction: float, volume: float, energy: float) -> Component:
    """Evaluate a material at its initial state."""
    response = evaluate_response(record, 1.0 / volume, energy)
    return Component(fraction, volume, energy, volume, energy, get_condensed_volume(record), response)


@jit_inline
def get_condensed_volume(record: Any) -> float:
    return 2.0 / record[REFERENCE_RHO]
