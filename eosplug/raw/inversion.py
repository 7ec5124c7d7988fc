"""States from other inputs than the energy, on the same surface as the lookup from density and energy."""

import math
from typing import Any

from eosplug.core.material import RANGE_SEARCH_FACTOR
from eosplug.core.state import Array
from eosplug.jit.decorators import jit_cached, jit_inline, jit_internal
from eosplug.raw import layout
from eosplug.raw.interpolation import (
    INVALID,
    DensityInterval,
    Interpolant,
    IsochorePosition,
    PointState,
    complete_point,
    evaluate_point,
    get_column_value,
    get_min_weight,
    get_search_energy,
    interpolate_columns,
    interpolate_field,
    interpolate_linear,
    interpolate_logarithmic_state,
    is_finite_point,
    locate_density,
)
from eosplug.raw.layout import ENERGY, ENTROPY, FIELD_COUNT, HEADER_SIZE, PRESSURE, TEMPERATURE

INPUT_FIELDS = {"energy": ENERGY, "temperature": TEMPERATURE, "pressure": PRESSURE, "entropy": ENTROPY}
OUTPUT_NAMES = ("energy", "pressure", "temperature", "entropy", "sound_speed", "cv", "gruneisen")
_MAX_ITERATIONS = 200
_SECANT_ITERATIONS = 8  # after these, every other step is a bisection
_ROOT_TOLERANCE = 1e-14  # relative to the target
_TEMPERATURE_TOLERANCE = 1e-6  # a larger relative residual means that T jumps past its target
_MAX_EXPANSIONS = 10  # of the energy bracket above the table, by a factor of 2 each


@jit_internal
def _evaluate_state(data: Any, interval: DensityInterval, rho: float, energy: float) -> PointState:
    return evaluate_point(data, interval, rho, energy)


@jit_inline
def _get_field(point: PointState, field: int) -> float:
    if field == PRESSURE:
        return point.pressure.value
    return point.temperature.value if field == TEMPERATURE else point.entropy


@jit_internal
def _compute_residual(
    data: Any, interval: DensityInterval, rho: float, energy: float, field: int, target: float
) -> float:
    return _get_field(_evaluate_state(data, interval, rho, energy), field) - target


@jit_inline
def _get_min_energy(data: Any, interval: DensityInterval) -> float:
    """The energy below which the state no longer changes."""
    if data[layout.IS_LOGARITHMIC]:
        return min(data[interval.energy_offset], data[interval.energy_offset + interval.column_count])
    first_energy = get_search_energy(data, interval, 0)
    next_energy = get_search_energy(data, interval, 1)
    return interpolate_linear(first_energy, next_energy, get_min_weight(data, interval))


@jit_internal
def _bracket_energy(
    data: Any, interval: DensityInterval, rho: float, field: int, target: float
) -> tuple[float, float]:
    """Energies, one column apart within the table, between which `field` rises through `target`, or NaN."""
    lower = _get_min_energy(data, interval)
    column = -1
    last = interval.column_count - 1
    while _compute_residual(data, interval, rho, lower, field, target) > 0.0:  # `field` may first fall
        column += 1
        if column > last or field == TEMPERATURE:
            return math.nan, math.nan
        lower = get_search_energy(data, interval, column)
    upper = get_search_energy(data, interval, last)
    for _ in range(_MAX_EXPANSIONS):
        if _compute_residual(data, interval, rho, upper, field, target) >= 0.0:
            while last - column > 1:
                middle = (column + last) >> 1
                energy = get_search_energy(data, interval, middle)
                if _compute_residual(data, interval, rho, energy, field, target) < 0.0:
                    column = middle
                    lower = energy
                else:
                    last = middle
                    upper = energy
            return lower, upper
        upper += upper - lower
    return math.nan, math.nan


@jit_internal
def _solve_energy(data: Any, interval: DensityInterval, rho: float, field: int, target: float) -> float:
    """An energy at which `field` is `target` or jumps past it, or NaN. A bracketed secant method."""
    lower, upper = _bracket_energy(data, interval, rho, field, target)
    if math.isnan(lower):
        return math.nan
    previous = lower
    previous_residual = _compute_residual(data, interval, rho, lower, field, target)
    energy = upper
    for iteration in range(_MAX_ITERATIONS):
        residual = _compute_residual(data, interval, rho, energy, field, target)
        if abs(residual) <= _ROOT_TOLERANCE * abs(target):
            return energy
        lower, upper = (energy, upper) if residual < 0.0 else (lower, energy)
        estimate = energy - residual * (energy - previous) / (residual - previous_residual)
        if not lower < estimate < upper or (iteration >= _SECANT_ITERATIONS and iteration % 2):
            estimate = 0.5 * (lower + upper)
        if not lower < estimate < upper:
            break
        previous = energy
        previous_residual = residual
        energy = estimate
    return upper


@jit_inline
def _locate_temperature(
    data: Any, interval: DensityInterval, row: int, column: int, u: float
) -> tuple[float, IsochorePosition]:
    """The energy and the position on the isochore `row` at the weight `u` of `column + 1`."""
    offset = interval.node_offset + FIELD_COUNT * (row * interval.column_count + column)
    lower = data[offset + ENERGY]
    upper = data[offset + FIELD_COUNT + ENERGY]
    energy = interpolate_linear(lower, upper, u)
    denergy_du = upper - lower
    if min(lower, upper) > 0.0:
        energy = lower * (upper / lower) ** u
        denergy_du = energy * math.log(upper / lower)
    return energy, IsochorePosition(offset, u, 1.0 / denergy_du if denergy_du != 0.0 else 0.0, 0)


@jit_inline
def _interpolate_logarithms(
    data: Any, interval: DensityInterval, column: int, u: float
) -> tuple[float, PointState]:
    """The energy and the state, in logarithms, at the weight `u` of `column + 1` on both isochores."""
    lower, a = _locate_temperature(data, interval, 0, column, u)
    upper, b = _locate_temperature(data, interval, 1, column, u)
    (pressure, d_drho, d_denergy), temperature, entropy, sound_speed, status = interpolate_logarithmic_state(
        data, interval, a, b
    )
    d_drho -= d_denergy * (upper - lower) * interval.weight_derivative  # from fixed T to fixed e
    is_positive = min(lower, upper) > 0.0
    energy = (
        lower * (upper / lower) ** interval.weight
        if is_positive
        else interpolate_linear(lower, upper, interval.weight)
    )
    return energy, PointState(
        Interpolant(pressure, d_drho, d_denergy), temperature, entropy, sound_speed, status
    )


@jit_internal
def _interpolate_at_temperature(
    data: Any, interval: DensityInterval, rho: float, target: float
) -> tuple[float, PointState]:
    """The file's energy and the state, with no iteration. The energy is NaN outside the columns.

    Unlike a search in energy, this returns the file's values where e does not rise with T.
    """
    column = 0
    length = interval.column_count - 1
    while length > 1:
        half = length >> 1
        column += half * (get_column_value(data, interval, column + half, TEMPERATURE) <= target)
        length -= half
    lower = get_column_value(data, interval, column, TEMPERATURE)
    upper = get_column_value(data, interval, column + 1, TEMPERATURE)
    u = (target - lower) / (upper - lower)
    if data[layout.IS_LOGARITHMIC]:
        log_weight = math.log(target / lower) / math.log(upper / lower) if lower > 0.0 else u
        energy, point = _interpolate_logarithms(data, interval, column, log_weight)
    else:
        energy = interpolate_field(data, interval, column, u, ENERGY).value
        point = interpolate_columns(data, interval, column, u, False)
    return energy if 0.0 <= u <= 1.0 else math.nan, complete_point(data, interval, rho, point)


@jit_inline
def _has_temperature(energy: float, point: PointState, target: float) -> bool:
    return math.isfinite(energy) and abs(point.temperature.value - target) <= _TEMPERATURE_TOLERANCE * target


@jit_internal
def _solve_state(data: Any, rho: float, field: int, target: float) -> tuple[float, PointState]:
    """The energy and the state at which `field` is `target`. The energy is NaN if there is none."""
    interval = locate_density(data, rho)
    if field != TEMPERATURE:
        energy = target if field == ENERGY else _solve_energy(data, interval, rho, field, target)
        return energy, _evaluate_state(data, interval, rho, energy)
    direct_energy, direct_point = _interpolate_at_temperature(data, interval, rho, target)
    has_direct_state = _has_temperature(direct_energy, direct_point, target)
    # Between isochores, the logarithmic scheme interpolates at fixed e, which only a search inverts.
    if not has_direct_state or (data[layout.IS_LOGARITHMIC] and 0.0 < interval.weight < 1.0):
        energy = _solve_energy(data, interval, rho, field, target)
        point = _evaluate_state(data, interval, rho, energy)
        if _has_temperature(energy, point, target):
            return energy, point
    return direct_energy if has_direct_state else math.nan, direct_point


@jit_internal
def _is_below_pressure(data: Any, rho: float, field: int, target: float, pressure: float) -> bool:
    energy, point = _solve_state(data, rho, field, target)
    return math.isfinite(energy) and point.pressure.value <= pressure


@jit_internal
def _solve_density(data: Any, field: int, target: float, pressure: float) -> float:
    """The highest density where P rises through `pressure` with `field` fixed at `target`, or NaN."""
    last = HEADER_SIZE + int(data[layout.RHO_COUNT]) - 1
    is_below_at_rho_max = was_below = _is_below_pressure(data, data[last], field, target, pressure)
    lower = data[HEADER_SIZE] / RANGE_SEARCH_FACTOR
    upper = data[HEADER_SIZE]
    if is_below_at_rho_max:
        lower = data[last]
        upper = data[last] * RANGE_SEARCH_FACTOR
    for offset in range(last - 1, HEADER_SIZE - 1, -1):
        is_below = _is_below_pressure(data, data[offset], field, target, pressure)
        if is_below and not was_below:
            lower = data[offset]
            upper = data[offset + 1]
            break
        was_below = is_below
    for _ in range(_MAX_ITERATIONS):
        middle = 0.5 * (lower + upper)
        if not lower < middle < upper:
            break
        if _is_below_pressure(data, middle, field, target, pressure):
            lower = middle
        else:
            upper = middle
    energy, point = _solve_state(data, upper, field, target)
    is_above = math.isfinite(energy) and point.pressure.value >= pressure
    return lower if is_above and _is_below_pressure(data, lower, field, target, pressure) else math.nan


@jit_cached
def fill_states(
    start: int, stop: int, data: Array, field: int, rho: Array, target: Array, out: Array, status: Any
) -> None:
    """Write the rows `OUTPUT_NAMES` of `out`, and `status`, where the input `field` is `target`."""
    for i in range(start, stop):
        out[:, i] = math.nan
        status[i] = INVALID
        if 0.0 < rho[i] < math.inf and math.isfinite(target[i]):
            energy, point = _solve_state(data, rho[i], field, target[i])
            if math.isfinite(energy) and is_finite_point(point):
                out[0, i] = energy
                out[1, i] = point.pressure.value
                out[2, i] = point.temperature.value
                out[3, i] = point.entropy
                out[4, i] = point.sound_speed
                status[i] = point.status
                out[6, i] = point.pressure.d_denergy / rho[i]
                if point.temperature.d_denergy != 0.0:
                    out[5, i] = 1.0 / point.temperature.d_denergy


@jit_cached
def fill_densities(
    start: int, stop: int, data: Array, field: int, target: Array, pressure: Array, rho: Array
) -> None:
    """Write the densities at `pressure` where the input `field` is `target`, or NaN."""
    for i in range(start, stop):
        if i > start and target[i] == target[i - 1] and pressure[i] == pressure[i - 1]:
            rho[i] = rho[i - 1]
        elif math.isfinite(target[i] + pressure[i]):
            rho[i] = _solve_density(data, field, target[i], pressure[i])
        else:
            rho[i] = math.nan
