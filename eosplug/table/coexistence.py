"""Two-phase states, in the table's units, for floats or SIMD vectors.

Coexisting phases share a tangent plane of the entropy, s = beta e + pi u - gamma, with beta = 1 / T,
pi = P / T and gamma = G / T. A coexistence curve is a family of such planes, in segments that are cubic in a
parameter t from 0 to 1. A mixture's entropy is the minimum over t, so it is concave and obeys the first law
exactly. The stationary condition, beta' e + pi' u - gamma' = 0, is the equation of the tie line.
"""

from typing import Any, NamedTuple

import numpy as np

from eosplug.jit.decorators import jit_inline
from eosplug.jit.intrinsics import cast_pointer
from eosplug.jit.simd import compare_less_equal, gather_doubles, minimum, select_positive, to_index
from eosplug.table import layout
from eosplug.table.polynomials import (
    Cubic,
    compute_chord_root,
    compute_newton_step,
    evaluate_cubic,
    is_root_in_interval,
)
from eosplug.table.spline import ScaledState

_MAX_NEWTON_STEPS = 30
_STEP_TOLERANCE = 1e-6  # in t. The error after it is about its square.


class TangentPlane(NamedTuple):
    """A tangent plane, or one of its derivatives in t."""

    beta: Any
    pi: Any
    gamma: Any


class Mixture(NamedTuple):
    """The state on the tie line through a point. It is the equilibrium state only if `end_product` <= 0."""

    state: ScaledState
    energy: Any
    is_on_segment: int  # a bit mask of the lanes in which the segment has such a tie line
    end_product: Any  # of the point's distances from the tie line's two ends
    phase: Any  # of the mixture between the ends, and of the nearer end elsewhere


@jit_inline
def _gather_group(table: Any, index: Any, offset: int) -> Any:
    return gather_doubles(table, int(table[layout.SEGMENTS]) + offset, index, 4)


@jit_inline
def _get_record_index(segment: Any) -> Any:
    return to_index(segment * float(layout.SEGMENT_SIZE))


@jit_inline
def _evaluate_planes(groups: Any, t: Any) -> tuple[TangentPlane, TangentPlane, TangentPlane]:
    a, b, c, d = groups
    beta = evaluate_cubic(Cubic(a[0], b[0], c[0], d[0]), t)
    pi = evaluate_cubic(Cubic(a[1], b[1], c[1], d[1]), t)
    gamma = evaluate_cubic(Cubic(a[2], b[2], c[2], d[2]), t)
    return (
        TangentPlane(beta[0], pi[0], gamma[0]),
        TangentPlane(beta[1], pi[1], gamma[1]),
        TangentPlane(beta[2], pi[2], gamma[2]),
    )


@jit_inline
def _compute_energy(
    input_variable: int, target: Any, u: Any, plane: TangentPlane, derivative: TangentPlane
) -> Any:
    """Return the energy at `u` that has the entropy `target` on `plane`, or else is on its tie line."""
    if input_variable == layout.ENERGY_INPUT:
        return target
    if input_variable == layout.ENTROPY_INPUT:
        return (target + plane.gamma - plane.pi * u) / plane.beta
    return (derivative.gamma - derivative.pi * u) / derivative.beta


@jit_inline
def get_search_keys(table: Any, input_variable: int) -> Any:
    offset = int(table[layout.SEGMENT_COUNT]) * (layout.SEGMENT_SIZE + layout.KEY_SIZE * input_variable)
    return cast_pointer(table, int(table[layout.SEGMENTS]) + offset, np.float64)


@jit_inline
def get_probe_index(segment: Any, last: Any, step: float) -> Any:
    """Return the index of the key that `bisect_segments` reads."""
    return to_index(minimum(segment + step, last) * float(layout.KEY_SIZE))


@jit_inline
def bisect_segments(
    keys: Any, probe_index: Any, target: Any, u: Any, segment: Any, last: Any, step: float
) -> Any:
    """Take one step of a binary search, whose `step` starts at `get_first_step` and halves.

    Returns `segment + step` if that is at most `last` and its key is at most `target`, or else `segment`.
    """
    a, b = gather_doubles(keys, 0, probe_index, 2)
    return select_positive(
        a + b * u - target, segment, select_positive(segment + step - last, segment, segment + step)
    )


@jit_inline
def get_first_step(count: float) -> float:
    """Return the largest power of two below `count`, or less than 1 if there is none."""
    step = 0.5
    while 2.0 * step < count:
        step *= 2.0
    return step


@jit_inline
def gather_planes(table: Any, segment: Any) -> Any:
    """Load the plane coefficients of `segment`: the first four groups of four in its record."""
    index = _get_record_index(segment)
    return (
        _gather_group(table, index, 0),
        _gather_group(table, index, 4),
        _gather_group(table, index, 8),
        _gather_group(table, index, 12),
    )


@jit_inline
def compute_residual_cubic(input_variable: int, target: Any, u: Any, groups: Any) -> Cubic:
    """Return a cubic in t that is zero where `input_variable` is `target` on the tie line at `u`."""
    (b0, p0, g0, _), (b1, p1, g1, _), (b2, p2, g2, _), (b3, p3, g3, _) = groups
    if input_variable == layout.TEMPERATURE_INPUT:
        return Cubic(b0 * target - 1.0, b1 * target, b2 * target, b3 * target)
    if input_variable == layout.PRESSURE_INPUT:
        return Cubic(p0 - b0 * target, p1 - b1 * target, p2 - b2 * target, p3 - b3 * target)
    h1 = p1 * u - g1
    h2 = p2 * u - g2
    h3 = p3 * u - g3
    if input_variable == layout.ENTROPY_INPUT:  # exact where beta is linear in t
        return Cubic(
            b1 * (p0 * u - g0 - target) - b0 * h1, -2.0 * b0 * h2, -3.0 * b0 * h3 - b1 * h2, -2.0 * b1 * h3
        )
    return Cubic(b1 * target + h1, 2.0 * (b2 * target + h2), 3.0 * (b3 * target + h3), 0.0 * u)


@jit_inline
def compute_mixture_state(planes: Any, u: Any, e: Any) -> ScaledState:
    """Compute the state at (`u`, `e`) from the tangent plane and its two derivatives in t.

    The Hessian of the entropy has rank one: -(beta', pi')^2 / (beta'' e + pi'' u - gamma'').
    """
    plane, first, second = planes
    temperature = 1.0 / plane.beta
    pressure = plane.pi * temperature
    curvature = second.beta * e + second.pi * u - second.gamma
    work_derivative = u * (first.pi - pressure * first.beta)  # u / T times dP/dt
    ratio = temperature * work_derivative / curvature
    scale = plane.beta / first.beta
    return ScaledState(
        pressure,
        temperature,
        ratio * work_derivative,
        plane.beta * e + plane.pi * u - plane.gamma,
        scale * scale * curvature,
        0.0 - ratio * first.beta,
    )


@jit_inline
def compute_end_product(form: Any, end_sum: Any, stored_product: Any) -> Any:
    return stored_product + 0.125 * form * (form - 1.0) * end_sum * end_sum  # that factor is 1/4 or 0


@jit_inline
def _evaluate_endpoints(table: Any, index: Any, form: Any, t: Any) -> tuple[Any, Any]:
    """Return the sum and product of a tie line's endpoints, which stay smooth at a critical point."""
    end_sum = evaluate_cubic(Cubic(*_gather_group(table, index, layout.SEGMENT_END_SUM)), t)[0]
    stored_product = evaluate_cubic(Cubic(*_gather_group(table, index, layout.SEGMENT_END_PRODUCT)), t)[0]
    return end_sum, compute_end_product(form, end_sum, stored_product)


@jit_inline
def _solve_parameter(input_variable: int, target: float, u: float, groups: Any) -> tuple[float, float]:
    """Return the t at which `input_variable` is `target`, and the last Newton step."""
    residual = compute_residual_cubic(input_variable, target, u, groups)
    t = compute_chord_root(residual)
    step = 1.0
    low = 0.0
    high = 1.0
    is_bracketed = 0.0 < t < 1.0
    for _ in range(_MAX_NEWTON_STEPS):
        step = compute_newton_step(residual, t)
        if is_bracketed:  # beside an extremum of P, Newton's method alone could find the other root
            low, high = (t, high) if evaluate_cubic(residual, t)[0] * residual.c0 > 0.0 else (low, t)
            step = step if low <= t - step <= high else t - 0.5 * (low + high)
        t -= step
        if not abs(step) > _STEP_TOLERANCE:
            break
    return t, step


@jit_inline
def evaluate_mixture(
    table: Any, input_variable: int, target: Any, u: Any, segment: Any, groups: Any, t: Any, last_step: Any
) -> Mixture:
    """Evaluate the state at the root `t` of `compute_residual_cubic`. `groups` is from `gather_planes`."""
    index = _get_record_index(segment)
    is_on_segment = is_root_in_interval(t, last_step)
    if input_variable != layout.ENERGY_INPUT:  # exclude ENERGY_FORM, in which beta is not linear in t
        is_on_segment &= compare_less_equal(layout.WIDE_FORM, groups[0][3])
    planes = _evaluate_planes(groups, t)
    e = _compute_energy(input_variable, target, u, planes[0], planes[1])
    end_sum, end_product = _evaluate_endpoints(table, index, groups[0][3], t)
    position = select_positive(groups[0][3], 1.0 / u, e)
    product = (position - end_sum) * position + end_product
    nearer_phase = select_positive(2.0 * position - end_sum, groups[3][3], groups[2][3])
    phase = select_positive(product, nearer_phase, groups[1][3])
    return Mixture(compute_mixture_state(planes, u, e), e, is_on_segment, product, phase)


@jit_inline
def solve_mixture(table: Any, input_variable: int, target: float, u: float, segment: float) -> Mixture:
    """Solve for the state on `segment` at `u` in which `input_variable` is `target`."""
    groups = gather_planes(table, segment)
    t, last_step = _solve_parameter(input_variable, target, u, groups)
    return evaluate_mixture(table, input_variable, target, u, segment, groups, t, last_step)


@jit_inline
def evaluate_first_tie_line(table: Any, segment: float, u: float) -> tuple[ScaledState, float, int]:
    """Return the state, energy and phase at `u` on the tie line that starts `segment`."""
    groups = gather_planes(table, segment)
    planes = _evaluate_planes(groups, 0.0)
    e = _compute_energy(layout.TEMPERATURE_INPUT, 0.0, u, planes[0], planes[1])
    return compute_mixture_state(planes, u, e), e, int(groups[1][3])


@jit_inline
def apply_lever_rule(table: Any, segment: float, u: float, e: float) -> tuple[int, int, float, float]:
    """Return the phases at the low and high ends of the tie line through (`u`, `e`), and their fractions."""
    index = _get_record_index(segment)
    groups = gather_planes(table, segment)
    t, _ = _solve_parameter(layout.ENERGY_INPUT, e, u, groups)
    end_sum, end_product = _evaluate_endpoints(table, index, groups[0][3], t)
    width = max(end_sum * end_sum - 4.0 * end_product, 1e-300) ** 0.5
    high = 0.5 * (end_sum + width)
    fraction = (high - e) / width
    if groups[0][3] != layout.ENERGY_FORM:  # the product gives a dilute vapour's density with no cancellation
        fraction = end_product / high * (high * u - 1.0) / width
    fraction = min(max(fraction, 0.0), 1.0)
    return int(groups[2][3]), int(groups[3][3]), fraction, 1.0 - fraction
