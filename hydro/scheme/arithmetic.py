"""Branch-free scalar operations that vectorise."""

from .backend import jit_inline

TINY = 1e-150  # added to denominators, so that 0 / 0 gives 0


@jit_inline
def fast_max(a: float, b: float) -> float:
    """Return `max(a, b)` in one machine instruction, or `b` if either is NaN."""
    return a if a > b else b


@jit_inline
def fast_min(a: float, b: float) -> float:
    """Return `min(a, b)` in one machine instruction, or `b` if either is NaN."""
    return a if a < b else b


@jit_inline
def clip_value(value: float, low: float, high: float) -> float:
    return fast_min(high, fast_max(low, value))
