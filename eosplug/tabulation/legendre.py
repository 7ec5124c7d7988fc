"""The Legendre transform from a free energy A(v, T) on a grid to the entropy s(v, e)."""

import math

import numpy as np

from eosplug.core.state import Array
from eosplug.jit.decorators import jit_cached


@jit_cached
def convexify_rows(x: Array, rows: Array) -> None:
    """Replace each of `rows`, a function of the increasing `x`, by its lower convex hull, in place."""
    hull = np.empty(x.size, np.int64)
    for row in range(rows.shape[0]):
        y = rows[row]
        hull_size = 0
        for i in range(x.size):
            while hull_size >= 2:
                a = hull[hull_size - 2]
                b = hull[hull_size - 1]
                if (y[b] - y[a]) * (x[i] - x[b]) <= (y[i] - y[b]) * (x[b] - x[a]):
                    break
                hull_size -= 1
            hull[hull_size] = i
            hull_size += 1
        for k in range(hull_size - 1):
            a = hull[k]
            b = hull[k + 1]
            for i in range(a + 1, b):
                y[i] = y[a] + (y[b] - y[a]) * ((x[i] - x[a]) / (x[b] - x[a]))


@jit_cached
def fill_entropies(t: Array, a: Array, s: Array, cv_over_t: Array, cold: Array, w: Array, out: Array) -> None:
    """Fill `out[row, k]` with the entropy at the energy `cold[row] + w[k]`.

    Each row is a cubic spline A(T), given at the knots `t` by `a`, `s` = -A' and `cv_over_t` = -A''. The
    entropy is the minimum over T of (e - A) / T, so an error in T enters at second order. Above the last
    knot, cv is constant.
    """
    last = t.size - 1
    for row in range(a.shape[0]):
        i = 0
        for k in range(w.size):
            e = cold[row] + w[k]
            while i < last and a[row, i + 1] + t[i + 1] * s[row, i + 1] < e:
                i += 1
            t0 = t[i]
            b0 = cv_over_t[row, i]
            energy_step = e - (a[row, i] + t0 * s[row, i])
            if i == last:
                out[row, k] = s[row, i] + b0 * t0 * math.log1p(energy_step / (b0 * t0 * t0))
                continue
            width = t[i + 1] - t0
            b1 = (cv_over_t[row, i + 1] - b0) / width
            # The energy added by a step x in T is the integral of cv. Its quadratic approximation in x
            # has a closed-form root, and the second iteration includes the small cubic term.
            linear = t0 * b0
            quadratic = (b0 + t0 * b1) / 2
            x = 0.0
            for _ in range(2):
                root = math.sqrt(max(linear**2 + 4 * (quadratic + b1 * x / 3) * energy_step, 0.0))
                x = (
                    min(2 * energy_step / (linear + root), width)
                    if energy_step > 0 and linear + root > 0
                    else 0.0
                )
            out[row, k] = s[row, i] + (energy_step + x * x * (b0 / 2 + b1 * x / 6)) / (t0 + x)
