"""The C function through which a solver reads a raw table."""

import functools
import math
from typing import Any

from eosplug.core.closure import SIGNATURE
from eosplug.jit.decorators import compile_c_function
from eosplug.jit.float_environment import allocate_environment, mask_exceptions, restore_environment
from eosplug.raw.interpolation import INVALID, evaluate_point, is_finite_point, locate_density


def _evaluate_batch(data: Any, n: int, rho: Any, e: Any, p: Any, t: Any, c: Any, status: Any) -> None:
    environment = allocate_environment()
    mask_exceptions(environment)
    for i in range(n):
        density = rho[i]
        energy = e[i]
        p[i] = math.nan
        t[i] = math.nan
        c[i] = math.nan
        status[i] = INVALID
        if 0.0 < density < math.inf and math.isfinite(energy):
            point = evaluate_point(data, locate_density(data, density), density, energy)
            if is_finite_point(point):
                p[i] = point.pressure.value
                t[i] = point.temperature.value
                c[i] = point.sound_speed
                status[i] = point.status
    restore_environment(environment)


@functools.cache
def compile_callback() -> Any:
    """A function of the type `SIGNATURE`, whose context is the array of `layout.pack_grid`."""
    return compile_c_function(_evaluate_batch, SIGNATURE)
