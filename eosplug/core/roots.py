"""Vectorised root finding for increasing functions."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eosplug.core.state import Array

_EXPANSION_COUNT = 8  # of a bracket that contains no root
_EXPANSION_RATIO = 4.0  # between consecutive expansions
_TOLERANCE = 1e-15  # relative to the root, and to the narrowest bracket


class DensityProblem(NamedTuple):
    """Two conditions on each of a flat array of states, as functions of x = ln(rho / `reference_rho`).

    The field `variable` of the state is `compute_target(x, *args)`, and `compute_residual(x, P, *args)`,
    which increases with x, is zero. Both functions accept complex x and P, which gives their derivatives.
    """

    variable: str
    compute_target: Callable[..., Array]
    compute_residual: Callable[..., Array]
    args: tuple[Array, ...]
    reference_rho: Array
    low: Array  # with `high` and `max_expansion`, as for `find_bracketed_roots`
    high: Array
    max_expansion: float
    guess: Array  # of x
    temperature_guess: Array  # NaN if there is none

    def select_states(self, indices: NDArray[np.intp]) -> "DensityProblem":
        arrays: dict[str, Any] = {
            name: v[indices] for name, v in self._asdict().items() if isinstance(v, np.ndarray)
        }
        return self._replace(args=tuple(values[indices] for values in self.args), **arrays)


def find_bracketed_roots(
    compute_residual: Callable[..., Array],
    low: ArrayLike,
    high: ArrayLike,
    args: tuple[Array, ...],
    max_expansion: float = 0.0,
) -> tuple[Array, NDArray[np.bool_]]:
    """Return the roots of `compute_residual(x, *args)`, and a mask of those that converged.

    If [`low`, `high`] contains no root, the bracket moves past the nearer bound in growing steps, the last
    of which is `max_expansion`. If that fails too, the result is that bound.
    """
    from scipy.optimize.elementwise import find_root  # takes 0.5 s, and a lookup does not need it

    low, high = (np.full(args[0].shape, bound, dtype=float) for bound in (low, high))
    root = low.copy()
    converged = np.zeros(low.shape, dtype=bool)
    pending = np.flatnonzero(np.isfinite(sum(args)))
    tolerances = {"xatol": _TOLERANCE * float(np.min(high - low, initial=1.0)), "xrtol": _TOLERANCE}
    for attempt, step in enumerate(max_expansion * _EXPANSION_RATIO ** np.arange(1 - _EXPANSION_COUNT, 2)):
        if pending.size == 0:
            break
        with np.errstate(all="ignore"):
            result = find_root(
                compute_residual,
                (low[pending], high[pending]),
                args=tuple(argument[pending] for argument in args),
                tolerances=tolerances,
            )
        is_root_below = result.f_bracket[0] > 0
        nearest_bound = np.where(is_root_below, low[pending], high[pending])
        root[pending] = np.where(result.success, result.x, root[pending] if attempt else nearest_bound)
        converged[pending] = result.success
        low[pending] = np.where(is_root_below, nearest_bound - step, nearest_bound)
        high[pending] = np.where(is_root_below, nearest_bound, nearest_bound + step)
        pending = pending[~result.success & (step > 0)]
    return root, converged
