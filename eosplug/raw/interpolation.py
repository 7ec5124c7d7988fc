"""The state at one density and energy, by the two interpolation schemes of the host codes.

Bilinear (SESAME, MULTI and others): blend two isochores at equal column k, and search the blended energies.
Logarithmic (SWIFT): search each isochore for e, interpolate ln P and ln T over ln e, and blend over ln rho.
`data` is the array of `layout`, or a pointer to it.
"""

import math
from typing import Any, NamedTuple

from eosplug.core.state import Status
from eosplug.jit.decorators import jit_inline
from eosplug.raw import layout
from eosplug.raw.layout import FIELD_COUNT, HEADER_SIZE

THIN = int(Status.THIN)
DENSE = int(Status.DENSE)
COLD = int(Status.COLD)
HOT = int(Status.HOT)
INVALID = int(Status.INVALID)
SOFT = int(Status.SOFT)
ALTERED = int(Status.ALTERED)
_MIN_TEMPERATURE_RATIO = 0.5  # bilinear extrapolation ends at this fraction of the lowest temperature
_EDGE_TOLERANCE = 1e-9  # of a cell's width: round-off does not put an edge node out of range


class DensityInterval(NamedTuple):
    """The two isochores around a density, which is clamped to the table's range."""

    rho: float
    weight: float  # of the denser isochore
    weight_derivative: float  # with respect to rho
    column_count: int
    energy_offset: int  # in `data`, of the first search energy of the less dense isochore
    node_offset: int  # of its first node


class Interpolant(NamedTuple):
    """An interpolated value and its partial derivatives."""

    value: float
    d_drho: float
    d_denergy: float


class PointState(NamedTuple):
    pressure: Interpolant
    temperature: Interpolant
    entropy: float
    sound_speed: float  # the file's own or NaN, until `complete_point`
    status: int


class IsochorePosition(NamedTuple):
    """A position between two consecutive nodes of an isochore."""

    node_offset: int
    weight: float  # of the hotter node
    weight_derivative: float  # with respect to energy
    status: int


@jit_inline
def interpolate_linear(a: float, b: float, weight: float) -> float:
    """Exact at both ends, whatever the ratio of `a` to `b`."""
    return (1.0 - weight) * a + weight * b


@jit_inline
def find_interval(data: Any, offset: int, stride: int, count: int, value: float) -> int:
    """The last index below `count - 1` whose item `data[offset + stride * index]` is <= `value`, or 0."""
    index = 0
    length = count - 1
    while length > 1:
        half = length >> 1
        index += half * (data[offset + stride * (index + half)] <= value)
        length -= half
    return index


@jit_inline
def locate_density(data: Any, rho: float) -> DensityInterval:
    rho_count = int(data[layout.RHO_COUNT])
    column_count = int(data[layout.COLUMN_COUNT])
    rho = min(max(rho, data[HEADER_SIZE]), data[HEADER_SIZE + rho_count - 1])
    index = find_interval(data, HEADER_SIZE, 1, rho_count, rho)
    lower = data[HEADER_SIZE + index]
    upper = data[HEADER_SIZE + index + 1]
    if data[layout.IS_LOGARITHMIC]:
        log_lower = data[HEADER_SIZE + rho_count + index]
        width = data[HEADER_SIZE + rho_count + index + 1] - log_lower
        weight = 0.0 if rho == lower else 1.0 if rho == upper else (math.log(rho) - log_lower) / width
        derivative = 1.0 / (rho * width)
    else:
        weight = (rho - lower) / (upper - lower)
        derivative = 1.0 / (upper - lower)
    energy_start = HEADER_SIZE + 2 * rho_count
    node_offset = energy_start + (rho_count + FIELD_COUNT * index) * column_count
    return DensityInterval(
        rho, weight, derivative, column_count, energy_start + index * column_count, node_offset
    )


@jit_inline
def get_search_energy(data: Any, interval: DensityInterval, column: int) -> float:
    offset = interval.energy_offset + column
    return interpolate_linear(data[offset], data[offset + interval.column_count], interval.weight)


@jit_inline
def get_column_value(data: Any, interval: DensityInterval, column: int, field: int) -> float:
    offset = interval.node_offset + FIELD_COUNT * column + field
    return interpolate_linear(
        data[offset], data[offset + FIELD_COUNT * interval.column_count], interval.weight
    )


@jit_inline
def interpolate_cell(
    data: Any, offset: int, stride: int, row_stride: int, interval: DensityInterval, u: float
) -> Interpolant:
    """The bilinear value of the four items from `offset`, with its derivatives in rho and in `u`."""
    a = data[offset]
    b = data[offset + stride]
    c = data[offset + row_stride]
    d = data[offset + row_stride + stride]
    lower = interpolate_linear(a, b, u)
    upper = interpolate_linear(c, d, u)
    d_drho = (upper - lower) * interval.weight_derivative
    return Interpolant(
        interpolate_linear(lower, upper, interval.weight),
        d_drho,
        interpolate_linear(b - a, d - c, interval.weight),
    )


@jit_inline
def interpolate_field(data: Any, interval: DensityInterval, column: int, u: float, field: int) -> Interpolant:
    offset = interval.node_offset + FIELD_COUNT * column + field
    return interpolate_cell(data, offset, FIELD_COUNT, FIELD_COUNT * interval.column_count, interval, u)


@jit_inline
def get_min_weight(data: Any, interval: DensityInterval) -> float:
    """The weight of column 1, at most 0, where bilinear extrapolation below the table ends."""
    temperature_min = get_column_value(data, interval, 0, layout.TEMPERATURE)
    temperature_step = get_column_value(data, interval, 1, layout.TEMPERATURE) - temperature_min
    return (
        (_MIN_TEMPERATURE_RATIO - 1.0) * temperature_min / temperature_step
        if temperature_step > 0.0 and temperature_min > 0.0
        else 0.0
    )


@jit_inline
def get_range_status(u: float) -> int:
    return COLD * (u < -_EDGE_TOLERANCE) + HOT * (u > 1.0 + _EDGE_TOLERANCE)


@jit_inline
def interpolate_columns(
    data: Any, interval: DensityInterval, column: int, u: float, is_clamped: bool
) -> PointState:
    """The bilinear state at the weight `u` of `column + 1`. If `is_clamped`, it does not vary with e."""
    energy = interpolate_cell(data, interval.energy_offset + column, 1, interval.column_count, interval, u)
    du_denergy = 1.0 / energy.d_denergy if energy.d_denergy > 0.0 and not is_clamped else 0.0
    du_drho = -energy.d_drho * du_denergy
    p = interpolate_field(data, interval, column, u, layout.PRESSURE)
    t = interpolate_field(data, interval, column, u, layout.TEMPERATURE)
    is_filled = interpolate_field(data, interval, column, min(max(u, 0.0), 1.0), layout.IS_FILLED).value
    return PointState(
        Interpolant(p.value, p.d_drho + p.d_denergy * du_drho, p.d_denergy * du_denergy),
        Interpolant(t.value, t.d_drho + t.d_denergy * du_drho, t.d_denergy * du_denergy),
        interpolate_field(data, interval, column, u, layout.ENTROPY).value,
        math.nan,
        get_range_status(u) | COLD * is_clamped | ALTERED * (is_filled > _EDGE_TOLERANCE),
    )


@jit_inline
def interpolate_bilinear(data: Any, interval: DensityInterval, energy: float) -> PointState:
    column = 0
    length = interval.column_count - 1
    while length > 1:
        half = length >> 1
        column += half * (get_search_energy(data, interval, column + half) <= energy)
        length -= half
    lower = get_search_energy(data, interval, column)
    width = get_search_energy(data, interval, column + 1) - lower
    u = (energy - lower) / width if width > 0.0 else 0.0
    is_clamped = False
    if energy < lower:
        min_weight = get_min_weight(data, interval)
        is_clamped = u < min_weight - _EDGE_TOLERANCE or not width > 0.0
        u = max(u, min_weight)
    return interpolate_columns(data, interval, column, u, is_clamped)


@jit_inline
def locate_energy(
    data: Any, interval: DensityInterval, row: int, energy: float, log_energy: float
) -> IsochorePosition:
    """The position on the isochore `row` (0 or 1). Below its lowest energy, that of its lowest node."""
    offset = interval.energy_offset + row * interval.column_count
    column = find_interval(data, offset, 1, interval.column_count, energy)
    lower = data[offset + column]
    upper = data[offset + column + 1]
    node = interval.node_offset + FIELD_COUNT * (row * interval.column_count + column)
    if energy < lower:
        return IsochorePosition(node, 0.0, 0.0, COLD * (lower - energy > _EDGE_TOLERANCE * (upper - lower)))
    log_lower = data[node + layout.LOG_SEARCH_ENERGY]
    log_width = data[node + FIELD_COUNT + layout.LOG_SEARCH_ENERGY] - log_lower
    u = 0.0
    derivative = 0.0
    if log_width > 0.0:
        u = max(log_energy - log_lower, 0.0) / log_width
        derivative = 1.0 / (energy * log_width)
    elif upper > lower:
        u = (energy - lower) / (upper - lower)
        derivative = 1.0 / (upper - lower)
    return IsochorePosition(node, u, derivative, get_range_status(u))


@jit_inline
def interpolate_on_isochore(data: Any, position: IsochorePosition, field: int) -> tuple[float, float]:
    """The linear interpolant of `field`, and its derivative in energy."""
    a = data[position.node_offset + field]
    b = data[position.node_offset + FIELD_COUNT + field]
    return interpolate_linear(a, b, position.weight), (b - a) * position.weight_derivative


@jit_inline
def interpolate_signed_on_isochore(
    data: Any, position: IsochorePosition, field: int, log_field: int
) -> tuple[float, float]:
    """As `interpolate_on_isochore`, but in logarithms if both nodes are positive."""
    logarithm, derivative = interpolate_on_isochore(data, position, log_field)
    if math.isnan(logarithm):
        return interpolate_on_isochore(data, position, field)
    return math.exp(logarithm), math.exp(logarithm) * derivative


@jit_inline
def interpolate_between_isochores(
    data: Any, interval: DensityInterval, a: IsochorePosition, b: IsochorePosition, field: int, log_field: int
) -> Interpolant:
    """`field` between two isochores: in logarithms if all four nodes are positive, and else linearly."""
    lower, lower_derivative = interpolate_on_isochore(data, a, log_field)
    upper, upper_derivative = interpolate_on_isochore(data, b, log_field)
    value = scale = math.exp(interpolate_linear(lower, upper, interval.weight))
    if math.isnan(value):
        lower, lower_derivative = interpolate_signed_on_isochore(data, a, field, log_field)
        upper, upper_derivative = interpolate_signed_on_isochore(data, b, field, log_field)
        value = interpolate_linear(lower, upper, interval.weight)
        scale = 1.0
    d_drho = scale * (upper - lower) * interval.weight_derivative
    return Interpolant(
        value, d_drho, scale * interpolate_linear(lower_derivative, upper_derivative, interval.weight)
    )


@jit_inline
def interpolate_sound_speed(
    data: Any, interval: DensityInterval, a: IsochorePosition, b: IsochorePosition
) -> float:
    """The weighted geometric mean over those of the four nodes that have a sound speed, or NaN."""
    total = total_weight = 0.0
    for position, row_weight in ((a, 1.0 - interval.weight), (b, interval.weight)):
        for offset, weight in ((0, max(1.0 - position.weight, 0.0)), (FIELD_COUNT, position.weight)):
            logarithm = data[position.node_offset + offset + layout.LOG_SOUND_SPEED]
            if not math.isnan(logarithm):
                total += row_weight * weight * logarithm
                total_weight += row_weight * weight
    return math.exp(total / total_weight) if total_weight > _EDGE_TOLERANCE else math.nan


@jit_inline
def interpolate_field_linearly(
    data: Any, interval: DensityInterval, a: IsochorePosition, b: IsochorePosition, field: int
) -> float:
    return interpolate_linear(
        interpolate_on_isochore(data, a, field)[0],
        interpolate_on_isochore(data, b, field)[0],
        interval.weight,
    )


@jit_inline
def interpolate_logarithmic_state(
    data: Any, interval: DensityInterval, a: IsochorePosition, b: IsochorePosition
) -> PointState:
    """The logarithmic scheme's state. It is out of range only if it is so on both isochores."""
    status = (
        a.status if interval.weight == 0.0 else b.status if interval.weight == 1.0 else a.status & b.status
    )
    is_filled = abs(interpolate_field_linearly(data, interval, a, b, layout.IS_FILLED)) > _EDGE_TOLERANCE
    return PointState(
        interpolate_between_isochores(data, interval, a, b, layout.PRESSURE, layout.LOG_PRESSURE),
        interpolate_between_isochores(data, interval, a, b, layout.TEMPERATURE, layout.LOG_TEMPERATURE),
        interpolate_field_linearly(data, interval, a, b, layout.ENTROPY),
        math.nan if status & HOT else interpolate_sound_speed(data, interval, a, b),
        status | ALTERED * is_filled,
    )


@jit_inline
def complete_point(data: Any, interval: DensityInterval, rho: float, point: PointState) -> PointState:
    """Extrapolate `point` from `interval.rho` to `rho`, and give it a sound speed if the file has none.

    Below the table, P is proportional to rho. Above it, P is linear in rho. T depends on e alone in both.
    """
    pressure, d_drho, d_denergy = point.pressure
    entropy = point.entropy
    status = point.status
    sound_speed = point.sound_speed
    if rho != interval.rho:
        entropy -= pressure / (interval.rho * point.temperature.value) * math.log(rho / interval.rho)
        sound_speed = math.nan
        if rho < interval.rho:
            d_drho = pressure / interval.rho
            d_denergy = d_denergy * rho / interval.rho
            status = status | THIN
            pressure = d_drho * rho
        else:
            d_drho = max(d_drho, abs(pressure) / interval.rho)
            status = status | DENSE
            pressure += d_drho * (rho - interval.rho)
    if math.isnan(sound_speed):
        sound_speed_squared = d_drho + pressure / rho * (d_denergy / rho)
        if not sound_speed_squared > 0.0:
            sound_speed_squared = abs(pressure) / rho
            status = status | SOFT
        sound_speed = math.sqrt(max(sound_speed_squared, data[layout.MIN_SOUND_SPEED_SQUARED]))
    return PointState(
        Interpolant(pressure, d_drho, d_denergy), point.temperature, entropy, sound_speed, status
    )


@jit_inline
def evaluate_point(data: Any, interval: DensityInterval, rho: float, energy: float) -> PointState:
    """The state at a positive `rho` and a finite `energy`, where `interval = locate_density(data, rho)`."""
    if data[layout.IS_LOGARITHMIC]:
        log_energy = math.log(energy) if energy > 0.0 else math.nan
        a = locate_energy(data, interval, 0, energy, log_energy)
        b = locate_energy(data, interval, 1, energy, log_energy)
        return complete_point(data, interval, rho, interpolate_logarithmic_state(data, interval, a, b))
    return complete_point(data, interval, rho, interpolate_bilinear(data, interval, energy))


@jit_inline
def is_finite_point(point: PointState) -> bool:
    return math.isfinite(point.pressure.value + point.temperature.value + point.sound_speed)
