"""The resolution that a tolerance needs, from the fourth derivatives of the sampled entropy.

On cells of width h, a cubic spline's largest errors in a value and its two derivatives are h^4 / 384,
0.008 h^3 and h^2 / 12 times the fourth derivative. Each patch is sized for its largest error.
"""

import numpy as np

from eosplug.core.error_scales import compute_pressure_scale
from eosplug.core.state import Array, Mask
from eosplug.core.units import AMBIENT_PRESSURE, REDUCED
from eosplug.table import spline
from eosplug.table.spline import CellLocation, SplineValue
from eosplug.tabulation.grid_axis import GridAxis, Indices
from eosplug.tabulation.mesh import Mesh
from eosplug.tabulation.phase_resolved.layers import Layer
from eosplug.tabulation.phase_resolved.sampling import Samples
from eosplug.tabulation.phase_resolved.tie_lines import CRITICAL_DISTANCE, TieLines
from eosplug.tabulation.resolution import PiecewiseResolution, limit_resolution_ratio
from eosplug.tabulation.table_array import get_volume_scale

# The error that each axis may have, as multiples of the tolerance.
_STATE_ALLOWANCE = 0.4  # in P and T, and in a mixture's mass fractions
_SOUND_SPEED_ALLOWANCE = 5.5  # c converges an order more slowly
_CV_ALLOWANCE = 50.0
_BOUNDARY_TEMPERATURE_ALLOWANCE = 0.1  # a latent heat is several times smaller than cv T
_CRITICAL_ALLOWANCE = 0.03  # in P near a critical point, where the tie lines are not moved onto the layers
# In the pressure of a condensed phase beside its vapour, relative to the distance from 1 bar. So the two
# agree on which is stable at 1 bar, except within 0.1% of the boiling point.
_AMBIENT_ALLOWANCE = 1000.0
_MIN_AMBIENT_DISTANCE = 0.05  # in bar. Both axes together then stay within the 0.01 bar of that 0.1%.
# Mass fractions are singular where these vanish.
_MIN_RELATIVE_WIDTH = 0.002
_MIN_RELATIVE_DOME_WIDTH = 0.5
_MIN_MODULUS_RATIO = 0.1  # of the isothermal to the isentropic modulus
# In ln(rho) and ln(T). No resolution meets a tolerance this near a critical point where cv diverges.
_SINGULAR_DENSITY_DISTANCE = 0.3
_SINGULAR_TEMPERATURE_DISTANCE = 0.01
_VALUE_ERROR = 1 / 384
_CENTRED_VALUE_ERROR = 1 / 720  # on a subaxis that `GridAxis` centres
_SLOPE_ERROR = 0.008
_CURVATURE_ERROR = 1 / 12
_MIN_RESOLUTION = 8.0
_MAX_RESOLUTION = 4096.0
_MAX_GROWTH = 8.5  # in one round, since a coarse mesh overestimates the derivatives near a phase's limits
_BLOCK_SIZE = 32768  # nodes per pass, so that the temporaries stay in cache
_compute_response = getattr(spline.compute_state_from_entropy, "py_func", spline.compute_state_from_entropy)


def _compute_boundary_allowances(samples: Samples, layer: Layer, all_tie_lines: list[TieLines]) -> Array:
    """The error in P, over the tolerance, that each node on the boundary of `layer` may have."""
    mesh = samples.mesh
    allowances = np.full(layer.entropy.shape, np.inf)
    for tie_lines in all_tie_lines:
        transition = tie_lines.transition
        if layer.branch not in transition.branches:
            continue
        model = tie_lines.transition.model
        scale = get_volume_scale(model)
        (u_min, u_max) = mesh.get_u_bounds(transition.density_region)
        u = scale / tie_lines.rho
        (t_min, t_max) = model.temperature_range
        min_width = _MIN_RELATIVE_DOME_WIDTH if transition.critical else _MIN_RELATIVE_WIDTH
        modulus = tie_lines.rho * np.maximum(
            tie_lines.dp_drho, _MIN_MODULUS_RATIO * tie_lines.sound_speed_squared
        )
        allowed = _STATE_ALLOWANCE * modulus * np.maximum(-np.diff(u) / u, min_width)
        if transition.critical:
            is_near = np.log(transition.critical[1] / tie_lines.temperature) < 2 * CRITICAL_DISTANCE
            allowed[is_near] = np.minimum(allowed, _CRITICAL_ALLOWANCE * np.abs(tie_lines.pressure))[is_near]
        if model.units is not REDUCED:
            ambient = AMBIENT_PRESSURE * model.units.pressure
            distance = np.maximum(np.abs(tie_lines.pressure[:, 0] - ambient), _MIN_AMBIENT_DISTANCE * ambient)
            is_wide = u[:, 0] > 2 * u[:, 1]
            allowed[is_wide, 1] = np.minimum(allowed[:, 1], _AMBIENT_ALLOWANCE * distance)[is_wide]
        is_in_range = (tie_lines.temperature >= t_min) & (tie_lines.temperature <= t_max)
        is_selected = (
            (u >= u_min) & (u <= u_max) & is_in_range[:, None] & np.equal(transition.branches, layer.branch)
        )
        w = mesh.compute_w(transition.density_region, u[is_selected], tie_lines.energy[is_selected])
        nodes = mesh.u.lower_nodes[mesh.u.locate_cells(u[is_selected])], mesh.w.locate_cells(w)
        np.minimum.at(allowances, nodes, allowed[is_selected] / scale)
    return allowances


def _estimate_max_widths(
    mesh: Mesh,
    layer: Layer,
    nodes: tuple[Indices, Indices],
    boundary: Array,
    all_tie_lines: list[TieLines],
    tolerance: float,
) -> tuple[Array, Array]:
    """The widest cells in u and in w that keep that axis's errors within their allowances.

    `nodes` are sorted by row, and `boundary` has the values of `_compute_boundary_allowances` there.
    """
    rows = slice(nodes[0][0], nodes[0][-1] + 1)
    flat_indices = nodes[1] * (rows.stop - rows.start) + (nodes[0] - rows.start)
    u = mesh.u.nodes[nodes[0]]
    u_matrices = [matrix[rows] for matrix in mesh.u.derivatives]
    cold = [(matrix @ mesh.cold)[nodes[0] - rows.start] for matrix in u_matrices]

    def differentiate_entropy(u_order: int, *w_orders: int) -> list[Array]:
        values = np.ascontiguousarray((u_matrices[u_order] @ layer.entropy).T)
        return [(mesh.w.derivatives[k] @ values if k else values).take(flat_indices) for k in w_orders]

    s, s_w, s_ww, s_wwww = differentiate_entropy(0, 0, 1, 2, 4)
    s_u, s_uw = differentiate_entropy(1, 0, 1)
    (s_uu,) = differentiate_entropy(2, 0)
    s_uuuu, s_uuuuw = differentiate_entropy(4, 0, 1)
    entropy = (
        SplineValue(s, s_w, s_ww),
        SplineValue(s_u, s_uw, 0.0),
        SplineValue(s_uu, 0.0, 0.0),
    )
    state = _compute_response(
        u, CellLocation(0, 0, 1.0), CellLocation(0, 0, 1.0), SplineValue(*cold[:3]), entropy
    )
    t = np.abs(state.temperature)
    c2 = np.abs(state.sound_speed_squared)
    pressure_error = tolerance * np.minimum(
        _STATE_ALLOWANCE * compute_pressure_scale(state.pressure, c2 / u), boundary
    )
    temperature_error = tolerance * np.where(
        boundary < np.inf, _BOUNDARY_TEMPERATURE_ALLOWANCE, _STATE_ALLOWANCE
    )
    c2_error = 2 * _SOUND_SPEED_ALLOWANCE * tolerance * c2
    thermal_pressure = np.abs(t * s_u)
    u_term = s_uuuu - s_w * cold[4]
    is_centred = mesh.u.node_subaxes[nodes[0]] < mesh.u.centred_count
    value_error = np.where(is_centred, _CENTRED_VALUE_ERROR, _VALUE_ERROR)
    u_widths = [
        np.cbrt(pressure_error / np.abs(_SLOPE_ERROR * t * u_term)),
        np.sqrt(np.sqrt(temperature_error / np.abs(value_error * t * (s_uuuuw - s_ww * cold[4])))),
        np.sqrt(c2_error / np.abs(_CURVATURE_ERROR * t * u_term * u**2)),
    ]
    w_widths = [
        np.cbrt(
            np.minimum(temperature_error, pressure_error / thermal_pressure)
            / np.abs(_SLOPE_ERROR * t * s_wwww)
        ),
        np.sqrt(c2_error / np.abs(_CURVATURE_ERROR * t * s_wwww * (thermal_pressure * u) ** 2)),
        np.sqrt(_CV_ALLOWANCE * tolerance * np.abs(s_ww / (_CURVATURE_ERROR * s_wwww))),
    ]
    is_used = np.ones(u.size, bool)
    for transition in (tie_lines.transition for tie_lines in all_tie_lines):
        if transition.critical and transition.model.has_singular_critical_point:
            log_rho, temperature = transition.critical
            with np.errstate(all="ignore"):
                density_distance = np.log(get_volume_scale(transition.model) / u) - log_rho
                is_used &= (np.abs(density_distance) > _SINGULAR_DENSITY_DISTANCE) | (
                    np.abs(np.log(t / temperature)) > _SINGULAR_TEMPERATURE_DISTANCE
                )
    u_width, w_width = (np.where(is_used, np.fmin.reduce(widths), np.inf) for widths in (u_widths, w_widths))
    return u_width, w_width


def _dilate_mask(mask: Mask) -> Mask:
    """`mask` with the four neighbours of each node. It is ten times faster than `ndimage.binary_dilation`."""
    padded = np.pad(mask, 1)
    return mask | padded[:-2, 1:-1] | padded[2:, 1:-1] | padded[1:-1, :-2] | padded[1:-1, 2:]


def _compute_resolution(axis: GridAxis, max_widths: Array) -> Array:
    """The resolution of each patch, given the widest cell that each node allows."""
    cell_widths = np.minimum(max_widths[axis.lower_nodes], max_widths[axis.lower_nodes + 1])
    patch_starts = np.flatnonzero(np.diff(axis.cell_patches, prepend=-1))
    current_widths = np.diff(axis.cell_bounds)[patch_starts]
    widths = np.maximum(np.minimum.reduceat(cell_widths, patch_starts), current_widths / _MAX_GROWTH)
    return np.clip(axis.edges[:-1] / widths, _MIN_RESOLUTION, _MAX_RESOLUTION)


def refine_resolution(
    samples: Samples, all_tie_lines: list[TieLines], volume_scale: float, tolerance: float
) -> tuple[PiecewiseResolution, PiecewiseResolution]:
    """The resolution in density and in w at which P and T are within `tolerance`."""
    mesh = samples.mesh
    u_widths = np.full(mesh.u.nodes.size, np.inf)
    w_widths = np.full(mesh.w.nodes.size, np.inf)
    for layer in samples.layers:
        boundary = _compute_boundary_allowances(samples, layer, all_tie_lines)
        rows, columns = np.nonzero(_dilate_mask(layer.is_stable & layer.is_in_range) | (boundary < np.inf))
        for start in range(0, rows.size, _BLOCK_SIZE):
            nodes = rows[start : start + _BLOCK_SIZE], columns[start : start + _BLOCK_SIZE]
            with np.errstate(all="ignore"):
                widths = _estimate_max_widths(mesh, layer, nodes, boundary[nodes], all_tie_lines, tolerance)
            for min_widths, indices, values in zip((u_widths, w_widths), nodes, widths, strict=True):
                np.fmin.at(min_widths, indices, values)
    # No spline spans two subaxes, so the resolution may jump between them.
    splits = np.cumsum([subaxis.cell_counts.size for subaxis in mesh.u.subaxes])[:-1]
    u_resolutions = [
        limit_resolution_ratio(subaxis.edges, values).values
        for subaxis, values in zip(
            mesh.u.subaxes, np.split(_compute_resolution(mesh.u, u_widths), splits), strict=True
        )
    ]
    density_resolution = PiecewiseResolution(
        volume_scale / mesh.u.edges[::-1], np.concatenate(u_resolutions)[::-1]
    )
    return density_resolution, limit_resolution_ratio(mesh.w.edges, _compute_resolution(mesh.w, w_widths))
