"""Cubics on [0, 1], such as a cell or a segment, and their roots, for floats or SIMD vectors."""

from typing import Any, NamedTuple

from eosplug.jit.decorators import jit_inline
from eosplug.jit.simd import compare_less_equal, fabs

_NEWTON_STEP_COUNT = 3  # the cubics are nearly linear, so this reaches round-off from anywhere in [0, 1]
_ROOT_TOLERANCE = 1e-6  # outside [0, 1], for round-off
_STEP_TOLERANCE = 2e-5  # of the last Newton step, after which the error is about its square


class Cubic(NamedTuple):
    """The coefficients of the powers of t."""

    c0: Any
    c1: Any
    c2: Any
    c3: Any


@jit_inline
def convert_bspline_cell(c0: Any, c1: Any, c2: Any, c3: Any) -> Cubic:
    """Convert one cell of a uniform cubic B-spline to the power basis."""
    chord = c2 - c1
    left_difference = chord - (c1 - c0)
    right_difference = (c3 - c2) - chord
    return Cubic(
        c1 + (1 / 6) * left_difference,
        chord - 0.5 * left_difference,
        0.5 * left_difference,
        (1 / 6) * (right_difference - left_difference),
    )


@jit_inline
def evaluate_cubic(cubic: Cubic, t: Any) -> tuple[Any, Any, Any]:
    """Return the value and the first two derivatives at `t`, by Horner's rule."""
    quadratic = cubic.c3 * t + cubic.c2
    linear = quadratic * t + cubic.c1
    derivative_term = cubic.c3 * t + quadratic
    return linear * t + cubic.c0, derivative_term * t + linear, 2.0 * (cubic.c3 * t + derivative_term)


@jit_inline
def compute_chord_root(cubic: Cubic) -> Any:
    """Return the root of the straight line through the cubic's values at 0 and 1."""
    return cubic.c0 / (0.0 - cubic.c1 - cubic.c2 - cubic.c3)


@jit_inline
def compute_newton_step(cubic: Cubic, t: Any) -> Any:
    """Return the Newton step, which is subtracted from `t`."""
    value, derivative, _ = evaluate_cubic(cubic, t)
    return value / derivative


@jit_inline
def is_root_in_interval(t: Any, last_step: Any) -> int:
    """Return a bit mask of the lanes in which Newton's method has converged to a `t` in [0, 1]."""
    return compare_less_equal(fabs(t - 0.5), 0.5 + _ROOT_TOLERANCE) & compare_less_equal(
        fabs(last_step), _STEP_TOLERANCE
    )


@jit_inline
def refine_roots(cubics: Any, roots: Any, steps: Any, count: int) -> None:
    """Apply Newton's method to `count` cubics. The inner loop's independent iterations pipeline."""
    for _ in range(_NEWTON_STEP_COUNT):
        for k in range(count):
            steps[k] = step = compute_newton_step(cubics[k], roots[k])
            roots[k] = roots[k] - step
