"""Kernels that measure the stability margin of a layer's cells, and project or smooth its coefficients."""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import BSpline

from eosplug.core.state import Array, Mask
from eosplug.jit.decorators import jit_cached, jit_internal

POINT_COUNT = 19  # along each axis of a cell, both ends included
_COARSE_STEP = 9  # the stride over those points in the first scan of a cell
_MEDIUM_STEP = 3  # the stride in the second scan. The third visits every point.
_COARSE_RATIO = 0.5  # of a cell's minimum to its maximum c^2, above which the first scan suffices
_MEDIUM_RATIO = 0.05  # the same for the second scan
# of a cell's range of c^2: the minimum at its points, which covers the states between
_SAMPLING_MARGIN = 0.004
_PROJECTED_MARGIN = 0.012  # of the same range: the target of a projection
_MIN_CONCAVITY = 1e-3  # the minimum dln(T)/dln(w) after a projection
_MAX_LOSS = 0.3  # of a row's concavity in one projection
_PROJECTION_COUNT = 3  # in one visit to a cell
_MAX_SWEEP_COUNT = 200
_MAX_VISIT_COUNT = 1.5e5  # of cells, summed over the sweeps


class CellSpline(NamedTuple):
    """A layer, with its B-spline bases at the points of each cell as [cell, point, derivative, spline].

    A point must be stable if its T is within `temperature_bounds` and its w is outside `dome_intervals[u
    cell, point]`.
    """

    cold: Array
    entropy: Array
    u_basis: Array
    w_basis: Array
    w_sites: Array
    w_points: Array
    dome_intervals: Array
    temperature_bounds: Array


def get_cell_points(knots: Array) -> Array:
    return knots[:-1, None] + np.diff(knots)[:, None] * np.linspace(1e-9, 1 - 1e-9, POINT_COUNT)


def tabulate_basis(knots: Array) -> Array:
    # Of every fourth B-spline, exactly one is non-zero in each cell.
    interleaved = BSpline(np.pad(knots, 3, mode="edge"), np.eye(4)[np.arange(knots.size + 2) % 4], 3)
    values = np.stack([interleaved(get_cell_points(knots), order) for order in range(3)], axis=2)
    cells = np.arange(knots.size - 1)[:, None, None, None]
    return np.take_along_axis(values, (cells + np.arange(4)) % 4, axis=3)


@jit_internal
def _evaluate_cell(
    spline: CellSpline, i: int, j: int, step: int, columns: Array
) -> tuple[float, float, int, float, float]:
    """Return the minimum and maximum of c^2 / u^2 over every `step`th point of the cell (`i`, `j`).

    These are followed by the point index, T and isentropic -dw/du at the minimum. `columns` is scratch space.
    """
    cold, entropy, u_basis, w_basis = spline[:4]
    low = np.inf
    high = -np.inf
    min_index = 0
    min_temperature = 0.0
    min_slope = 0.0
    for p in range(0, POINT_COUNT, step):
        cold_curvature = 0.0
        for b in range(4):
            cold_curvature += u_basis[i, p, 2, b] * (cold[i + b] - cold[i + 1])
            for order in range(3):
                total = 0.0
                for a in range(4):
                    total += u_basis[i, p, order, a] * (entropy[i + a, j + b] - entropy[i + 1, j + 1])
                columns[order, b] = total
        for q in range(0, POINT_COUNT, step):
            s_w = s_ww = s_u = s_uw = s_uu = 0.0
            for b in range(4):
                s_w += w_basis[j, q, 1, b] * columns[0, b]
                s_ww += w_basis[j, q, 2, b] * columns[0, b]
                s_u += w_basis[j, q, 0, b] * columns[1, b]
                s_uw += w_basis[j, q, 1, b] * columns[1, b]
                s_uu += w_basis[j, q, 0, b] * columns[2, b]
            temperature = 1.0 / s_w
            is_counted = spline.temperature_bounds[0] < temperature < spline.temperature_bounds[1]
            if step < _COARSE_STEP and (
                not is_counted
                or spline.dome_intervals[i, p, 0] < spline.w_points[j, q] < spline.dome_intervals[i, p, 1]
            ):
                continue
            isentrope_slope = s_u * temperature
            sound_speed_term = cold_curvature - temperature * (
                s_uu - isentrope_slope * (2.0 * s_uw - isentrope_slope * s_ww)
            )
            high = max(high, sound_speed_term)
            if sound_speed_term < low:
                low = sound_speed_term
                min_index = p * POINT_COUNT + q
                min_temperature = temperature
                min_slope = isentrope_slope
    return low, high, min_index, min_temperature, min_slope


@jit_cached
def compute_margins(spline: CellSpline, is_selected: Mask) -> Array:
    """Return the minimum c^2 / u^2 of each cell minus a sampling margin, or infinity if not `is_selected`."""
    margins = np.full(is_selected.shape, np.inf)
    columns = np.empty((3, 4))
    for i in range(is_selected.shape[0]):
        for j in range(is_selected.shape[1]):
            step = _COARSE_STEP if is_selected[i, j] else 0
            while step:
                low, high = _evaluate_cell(spline, i, j, step, columns)[:2]
                margins[i, j] = low - _SAMPLING_MARGIN * max(high - low, 0.0)
                step = (
                    0
                    if low > (_COARSE_RATIO if step == _COARSE_STEP else _MEDIUM_RATIO) * high
                    else step // 3
                )
    return margins


@jit_internal
def _project_point(
    spline: CellSpline, i: int, j: int, point: tuple[int, float, float], deficit: float, gradient: Array
) -> None:
    """Raise c^2 / u^2 at one `point` of the cell (`i`, `j`) by `deficit`, as far as the rows stay concave."""
    (p, q) = divmod(point[0], POINT_COUNT)
    (temperature, isentrope_slope) = point[1:]
    entropy = spline.entropy
    u_basis = spline.u_basis
    w_basis = spline.w_basis
    sites = spline.w_sites
    step = np.inf
    norm = 0.0
    for a in range(4):
        for b in range(4):
            mixed = (
                2.0 * u_basis[i, p, 1, a] * w_basis[j, q, 1, b]
                - isentrope_slope * u_basis[i, p, 0, a] * w_basis[j, q, 2, b]
            )
            gradient[a, b + 2] = temperature * (
                isentrope_slope * mixed - u_basis[i, p, 2, a] * w_basis[j, q, 0, b]
            )
            norm += gradient[a, b + 2] ** 2
        for k in range(max(j - 1, 1), min(j + 5, sites.size - 1)):
            before = sites[k] - sites[k - 1]
            after = sites[k + 1] - sites[k]
            b = k - j + 2
            concavity = (entropy[i + a, k] - entropy[i + a, k - 1]) / before - (
                entropy[i + a, k + 1] - entropy[i + a, k]
            ) / after
            concavity -= _MIN_CONCAVITY * after / (temperature * sites[k])
            loss = (gradient[a, b + 1] - gradient[a, b]) / after - (
                gradient[a, b] - gradient[a, b - 1]
            ) / before
            if loss > 0.0:
                step = min(step, _MAX_LOSS * max(concavity, 0.0) / loss)
    step = min(step, deficit / norm)
    for a in range(4):
        for b in range(4):
            entropy[i + a, j + b] += step * gradient[a, b + 2]


@jit_cached
def _sweep_cells(spline: CellSpline, is_required: Mask, is_pending: Mask) -> int:
    """Project the cells in `is_pending`, and mark those that a change affects. Returns the visit count."""
    visit_count = 0
    columns = np.empty((3, 4))
    gradient = np.zeros((4, 8))
    for i in range(is_pending.shape[0]):
        for j in range(is_pending.shape[1]):
            if not is_pending[i, j]:
                continue
            is_pending[i, j] = False
            visit_count = visit_count + 1
            for _ in range(_PROJECTION_COUNT * is_required[i, j]):
                result = _evaluate_cell(spline, i, j, _MEDIUM_STEP, columns)
                low = result[0]
                spread = result[1] - result[0]
                if not low < 2 * _SAMPLING_MARGIN * spread:
                    break
                _project_point(spline, i, j, result[2:], _PROJECTED_MARGIN * spread - low, gradient)
                is_pending[max(i - 3, 0) : i + 4, max(j - 3, 0) : j + 4] = True
    return visit_count


def project_cells(spline: CellSpline, is_required: Mask, is_unstable: Mask) -> None:
    """Sweep the cells in `is_unstable`, and those that they affect, until stable or a limit is reached."""
    visit_count = 0
    for _ in range(_MAX_SWEEP_COUNT):
        if visit_count < _MAX_VISIT_COUNT and is_unstable.any():
            visit_count += _sweep_cells(spline, is_required, is_unstable)


@jit_cached
def diffuse_rows(entropy: Array, sites: Array, variances: Array) -> None:
    """One implicit step of diffusion in w, which keeps each row concave. `variances` is relative."""
    factors = np.zeros(sites.size)
    for i in range(entropy.shape[0]):
        if not variances[i].any():
            continue
        row = entropy[i]
        for k in range(1, sites.size - 1):  # Thomas's algorithm
            scale = variances[i, k] * sites[k] ** 2 / (sites[k + 1] - sites[k - 1])
            lower = scale / (sites[k] - sites[k - 1])
            upper = scale / (sites[k + 1] - sites[k])
            pivot = 1.0 + lower + upper - lower * factors[k - 1]
            factors[k] = upper / pivot
            row[k] = (row[k] + lower * row[k - 1]) / pivot
        for k in range(sites.size - 2, 0, -1):
            row[k] += factors[k] * row[k + 1]
