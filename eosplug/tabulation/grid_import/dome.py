"""The dome as the table stores it: segments of tangent planes, and the cells that they cover."""

from typing import NamedTuple

import numpy as np

from eosplug.core.state import Array, Mask
from eosplug.table import layout
from eosplug.tabulation.grid_import.saturation import TieLines, interpolate_coexistence_densities
from eosplug.tabulation.mesh import Mesh, count_corners, mark_path
from eosplug.tabulation.packing import CurveSegments, pack_planes

_MAX_CURVATURE_CHANGE = 0.9  # over half a segment, relative to its mean
_EXTENSION_STEP = 0.01  # relative, in 1 / T, of a segment that continues the dome past the range
_OUTLINE_STEPS = np.array([[1e-3], [0.1]])  # in ln(rho) of the condensed and the vapour endpoint
_MAX_OUTLINE_COUNT = 16  # points of the outline in one segment
DOME_REGION = 0  # the density region below the cavitation density


class DomeCells(NamedTuple):
    """Masks [u cell, w cell], and the minimum w at each node of u, which is infinite outside the dome."""

    is_inside: Mask
    is_on_boundary: Mask
    w_min: Array
    w_max: Array  # NaN, except where the dome extends above the temperature range


def extend_tie_lines(tie_lines: TieLines, energy_step: float) -> TieLines:
    """`tie_lines` with one more at nearly the same temperature, `energy_step` below or above all others."""
    direction = np.sign(energy_step)
    last = tie_lines.select_subset(np.array([-1 if direction > 0 else 0]))
    beta_step = -direction * np.minimum(_EXTENSION_STEP, 0.5 * last.pressure / np.abs(last.slope))
    slope = last.slope + direction * np.abs(last.slope) / 2
    added = last._replace(
        temperature=last.temperature / (1 + beta_step),
        pressure=(last.pressure - (last.slope + slope) / 2 * beta_step) / (1 + beta_step),
        energy=last.energy + energy_step,
        free_energy=(last.free_energy + (last.energy + energy_step / 2) * beta_step) / (1 + beta_step),
        slope=slope,
    )
    return TieLines(*np.hstack([tie_lines, added] if direction > 0 else [added, tie_lines]))


def pack_segments(tie_lines: TieLines, volume_scale: float, phases: Array) -> CurveSegments:
    """The segments between `tie_lines`. `phases` is [segment, (mixture, vapour, condensed)]."""
    beta = 1 / tie_lines.temperature
    slope = -tie_lines.slope / volume_scale
    u = volume_scale / np.column_stack([tie_lines.condensed_rho, tie_lines.vapour_rho])
    pi = beta * tie_lines.pressure / volume_scale
    planes = np.column_stack([beta, pi, beta * tie_lines.free_energy + pi * u[:, 0]])
    tangents = np.column_stack([np.ones_like(beta), slope, tie_lines.energy + slope * u[:, 0]])
    records = pack_planes(planes, tangents, parameter=0)

    # Where the cubic would make cv negative, the tie line moves linearly from one knot's to the next.
    quadratic = np.diff(tangents, axis=0) * np.diff(beta)[:, None] / 2
    u_bounds = np.column_stack([np.minimum(u[1:, 0], u[:-1, 0]), np.maximum(u[1:, 1], u[:-1, 1])])
    cubic = records[:, 12:15]
    mean, change = (
        coefficients[:, 1] * u_bounds.T - coefficients[:, 2] for coefficients in (quadratic, 1.5 * cubic)
    )
    is_linear = ~(np.abs(change) < _MAX_CURVATURE_CHANGE * mean).all(axis=0)
    records[is_linear, 8:11] = quadratic[is_linear]
    records[is_linear, 12:15] = 0.0

    fractions = np.linspace(0, 1, 4)[:, None]
    vapour_rho, condensed_rho = (
        np.array(interpolate_coexistence_densities(tie_lines, beta[:-1] + np.diff(beta) * fractions))
        / volume_scale
    )
    for start, samples in (
        (layout.SEGMENT_END_SUM, vapour_rho + condensed_rho),
        (layout.SEGMENT_END_PRODUCT, vapour_rho * condensed_rho),
    ):
        records[:, start : start + 4] = np.linalg.solve(fractions ** np.arange(4), samples).T
    records[:, layout.SEGMENT_FORM] = layout.WIDE_FORM
    records[:, [layout.SEGMENT_PHASE, layout.SEGMENT_LOW_PHASE, layout.SEGMENT_HIGH_PHASE]] = phases
    return CurveSegments(DOME_REGION, records, u_bounds)


def _trace_outline(tie_lines: TieLines, volume_scale: float) -> tuple[Array, Array]:
    """Return u and e along the dome's boundary: up the condensed branch, then down the vapour branch."""
    beta = 1 / tie_lines.temperature
    knots = np.arange(tie_lines.temperature.size)
    # Across a triple point one segment is long, and its endpoints follow a curve.
    steps = np.abs(np.diff(np.log([tie_lines.condensed_rho, tie_lines.vapour_rho]))) / _OUTLINE_STEPS
    counts = np.clip(steps.max(axis=0), 1, _MAX_OUTLINE_COUNT).astype(int)
    positions = np.interp(np.arange(counts.sum() + 1), np.append(0, np.cumsum(counts)), knots)
    vapour_rho, condensed_rho = interpolate_coexistence_densities(
        tie_lines, np.interp(positions, knots, beta)
    )
    intercept, slope = (
        np.interp(positions, knots, values) for values in (tie_lines.compute_energy(np.inf), tie_lines.slope)
    )
    return volume_scale / np.append(condensed_rho, vapour_rho[::-1]), np.append(
        intercept + slope / condensed_rho, (intercept + slope / vapour_rho)[::-1]
    )


def _find_crossings(outline: tuple[Array, Array], isochore: float) -> Array:
    """The energies at which `outline` crosses `isochore`. Their count is odd where the dome is open below."""
    u, energy = outline
    k = np.flatnonzero(np.diff(u > isochore))
    return energy[k] + (energy[k + 1] - energy[k]) * (isochore - u[k]) / (u[k + 1] - u[k])


def compute_dome_intervals(tie_lines: TieLines, volume_scale: float, u: Array) -> Array:
    """The hottest interval of e in the dome at each of the increasing `u`, as [u, (low, high)], or -inf."""
    outline = _trace_outline(tie_lines, volume_scale)
    intervals = np.full((u.size, 2), -np.inf)
    (u0, u1), (e0, e1) = ((values[:-1], values[1:]) for values in outline)
    for k, first, stop in zip(range(u0.size), *np.searchsorted(u, np.sort([u0, u1], axis=0)), strict=True):
        if first < stop:
            energy = e0[k] + (e1[k] - e0[k]) * (u[first:stop] - u0[k]) / (u1[k] - u0[k])
            intervals[first:stop] = np.sort(np.column_stack([intervals[first:stop], energy]))[:, 1:]
    return intervals


def locate_dome(mesh: Mesh, tie_lines: TieLines, volume_scale: float, max_temperature: float) -> DomeCells:
    """The cells of `mesh` that the dome covers. Its first two tie lines bound the coldest states."""
    outline = _trace_outline(tie_lines, volume_scale)
    is_inside = np.zeros((mesh.u.nodes.size, mesh.w.nodes.size), bool)
    w_min = np.full(mesh.u.nodes.size, np.inf)
    w_max = np.full(mesh.u.nodes.size, np.nan)
    exceeds_range = tie_lines.temperature[-1] > max_temperature
    hottest = tie_lines.select_subset(np.searchsorted(tie_lines.temperature[:-1], max_temperature))
    coldest = tie_lines.select_subset(np.arange(2))
    for i in np.flatnonzero(mesh.u.node_subaxes == mesh.get_subaxis_index(DOME_REGION)):
        crossings = _find_crossings(outline, mesh.u.nodes[i])
        is_inside[i] = np.sum(crossings[:, None] > mesh.cold[i] + mesh.w.nodes, axis=0) % 2
        if crossings.size % 2:
            w_min[i] = coldest.compute_energy(volume_scale / mesh.u.nodes[i]).mean() - mesh.cold[i]
        if exceeds_range and hottest.vapour_rho <= volume_scale / mesh.u.nodes[i] <= hottest.condensed_rho:
            w_max[i] = hottest.compute_energy(volume_scale / mesh.u.nodes[i]) - mesh.cold[i]
    is_on_boundary = mark_path(mesh, DOME_REGION, *outline)
    counts = count_corners(mesh, is_inside)
    return DomeCells((counts == 4) & ~is_on_boundary, is_on_boundary | (counts % 4 > 0), w_min, w_max)
