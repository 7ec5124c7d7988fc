"""The weighted linear residuals that the fit of a grid's free energy minimizes."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, sparse

from eosplug.core.error_scales import MODULUS_FRACTION
from eosplug.core.grid import Grid
from eosplug.core.state import Array, Mask
from eosplug.tabulation.grid_import.cleaning import CleanGrid
from eosplug.tabulation.grid_import.edges import Edges, mark_edges
from eosplug.tabulation.grid_import.reference_states import Ambient, compute_hugoniot_residual

_CONSISTENT_RESIDUAL = 0.01  # the maximum first-law residual of a consistent cell
# Weights, relative to that of P at fixed T.
_CLOSURE_WEIGHT = 2.0  # of P at fixed e, to which a hydrocode is most sensitive
_LONG_STEP_WEIGHT = 200.0  # of the same, between interpolated isotherms
_ENERGY_WEIGHT = 3.0  # of e at fixed T
_DERIVATIVE_WEIGHT = 0.02  # of cv and of the modulus
_INCONSISTENT_WEIGHT = 0.02  # where the file violates the first law
_FILLED_WEIGHT = 0.005  # of a value that was replaced or interpolated
_HUGONIOT_WEIGHT = 20.0
_MAX_HUGONIOT_SPEED = 20.0  # km/s
# Floors of the scales, as fractions.
_COLD_ENERGY_FRACTION = 0.1  # of e minus the grid's minimum
_MIN_ENERGY_STEP = 3e-6  # of e, for the change of e between isotherms
_MAX_GRUNEISEN = 10.0  # bounds dP/de in the residual of P at fixed e
_HUGONIOT_ENERGY_FRACTION = 0.1  # of the scale of e, which is added to cv T along the Hugoniot
_NOISE_FRACTION = 0.01  # of rho cv T, for the first-law residual
_MIN_CV_RATIO = 0.3  # of the typical cv


class Scales(NamedTuple):
    """The scales that normalize the residuals, at each node."""

    pressure: Array
    modulus: Array
    thermal_energy: Array
    energy: Array


def _average_adjacent(values: Array, axis: int) -> Array:
    return (np.delete(values, 0, axis) + np.delete(values, -1, axis)) / 2


def get_adjacent_edges(values: Array, axis: int) -> tuple[Array, Array]:
    """The values of the edges before and after each node, and NaN past the ends."""
    padded = np.pad(values, [(int(axis == k),) * 2 for k in range(2)], constant_values=np.nan)
    return np.delete(padded, -1, axis), np.delete(padded, 0, axis)


def compute_scales(clean: CleanGrid) -> Scales:
    grid = clean.grid
    rho = grid.rho[:, None]
    t = grid.temperature
    is_mixed_rho_edge, is_mixed_t_edge = mark_edges(clean.is_mixture)
    secants = np.where(
        is_mixed_rho_edge, np.nan, np.abs(np.diff(grid.pressure, axis=0)) / np.diff(np.log(rho), axis=0)
    )
    modulus = np.nan_to_num(np.fmin(*get_adjacent_edges(secants, 0)))
    cv = np.nan_to_num(
        np.fmin(*get_adjacent_edges(np.where(is_mixed_t_edge, np.nan, np.diff(grid.energy) / np.diff(t)), 1))
    )
    # Bound cv by its minimum over the hotter states, which excludes latent heats.
    reference_cv = np.maximum(np.minimum.accumulate(cv[:, ::-1], axis=1)[:, ::-1], clean.typical_cv)
    thermal_energy = t * np.clip(cv, _MIN_CV_RATIO * clean.typical_cv, 3 * reference_cv)
    pressure = np.abs(grid.pressure) + MODULUS_FRACTION * (modulus + rho * thermal_energy)
    relative_energy = grid.energy - np.min(grid.energy, where=~clean.is_energy_filled, initial=np.inf)
    return Scales(
        pressure,
        modulus + pressure,
        thermal_energy,
        thermal_energy + _COLD_ENERGY_FRACTION * np.abs(relative_energy),
    )


def _compute_cell_residuals(clean: CleanGrid, edges: Edges) -> Array:
    """For each cell, the error in P - T dP/dT + de/dv = 0 over the size of its terms, from 0 to 1."""
    rho = clean.grid.rho[:, None]
    t = clean.grid.temperature
    beta_steps = np.diff(1 / t)
    volume_steps = np.diff(1 / rho, axis=0)
    internal = np.diff(edges.energy, axis=0) / volume_steps
    pressure = _average_adjacent(edges.pressure, 1)
    thermal = np.diff(edges.pressure / t) / beta_steps - pressure
    noise = _NOISE_FRACTION * clean.typical_cv * _average_adjacent(rho, 0) * _average_adjacent(t, 0)
    return np.abs(internal + pressure + thermal) / (np.abs([internal, pressure, thermal]).sum(axis=0) + noise)


def _mark_hugoniot(clean: CleanGrid, ambient: Ambient | None) -> Mask:
    """The corners of the cells through which the principal Hugoniot passes."""
    if ambient is None:
        return np.zeros(clean.grid.pressure.shape, bool)
    grid = clean.grid
    is_above = compute_hugoniot_residual(clean, ambient) > 0
    corners = np.array([is_above[1:, 1:], is_above[1:, :-1], is_above[:-1, 1:], is_above[:-1, :-1]])
    is_crossed = corners.any(axis=0) & ~corners.all(axis=0) & (grid.rho[1:, None] >= ambient.rho)
    is_crossed &= grid.energy[:-1, :-1] - ambient.energy < _MAX_HUGONIOT_SPEED**2 / 2
    return ndimage.maximum_filter(np.pad(is_crossed, ((0, 1), (0, 1))), 2)


class LinearSystem(NamedTuple):
    """Weighted, relative residuals, as `matrix @ (operator @ A - means)`."""

    operator: sparse.csr_array
    means: Array
    matrix: sparse.csr_array
    weights: Array
    robust_count: int  # of the residuals whose cost is linear. Those of the modulus and of cv follow.


def _compute_adjacent_minima(values: Array, axis: int) -> Array:
    return np.minimum(np.delete(values, 0, axis), np.delete(values, -1, axis))


def _build_stencil(shape: tuple[int, ...], axis: int, first: float, second: float) -> sparse.csr_array:
    """Return the matrix that weights adjacent values along `axis` of a flattened array of `shape`."""
    count = shape[axis]
    band = sparse.diags_array([first, second], offsets=[0, 1], shape=(count - 1, count))
    factors = (sparse.eye_array(shape[0]), band) if axis else (band, sparse.eye_array(shape[1]))
    return sparse.kron(*factors, format="csr")


def _build_diagonal(values: Array) -> sparse.dia_array:
    return sparse.diags_array(values.ravel())


def _build_edge_operator(grid: Grid) -> sparse.csr_array:
    """Return the matrix from A at the nodes to the mean P of each rho edge and mean e of each T edge."""
    n, m = shape = grid.pressure.shape
    beta = 1 / grid.temperature
    to_pressure = _build_diagonal(np.broadcast_to(-1 / np.diff(1 / grid.rho[:, None], axis=0), (n - 1, m)))
    to_energy = _build_diagonal(np.broadcast_to(1 / np.diff(beta), (n, m - 1)))
    return sparse.vstack(
        [
            to_pressure @ _build_stencil(shape, 0, -1.0, 1.0),
            to_energy @ _build_stencil(shape, 1, -1.0, 1.0) @ _build_diagonal(np.broadcast_to(beta, shape)),
        ],
        format="csr",
    )


def _build_residual_matrix(grid: Grid, scales: Scales, is_on_hugoniot: Mask) -> sparse.csr_array:
    """Return the matrix from changes of the edge means to five groups of relative residuals.

    The groups are P at fixed T, e at fixed T, P at fixed e, the bulk modulus and cv.
    """
    rho = grid.rho[:, None]
    t = grid.temperature
    pressure_scale = np.sqrt(scales.pressure[1:] * scales.pressure[:-1])
    hugoniot_scale = scales.thermal_energy + _HUGONIOT_ENERGY_FRACTION * scales.energy
    energy_scale = np.where(is_on_hugoniot, hugoniot_scale, scales.energy)
    energy_scale = np.sqrt(energy_scale[:, 1:] * energy_scale[:, :-1])
    modulus_scale = scales.modulus[1:-1] * np.log(rho[2:] / rho[:-2]) / 2
    cv_scale = scales.thermal_energy[:, 1:-1] * np.log(t[2:] / t[:-2]) / 2
    cv_scale += _MIN_ENERGY_STEP * np.abs(grid.energy[:, 1:-1])
    all_scales = pressure_scale, energy_scale, _average_adjacent(pressure_scale, 1), modulus_scale, cv_scale

    with np.errstate(all="ignore"):
        dp_de = _average_adjacent(np.diff(grid.pressure), 0) / _average_adjacent(np.diff(grid.energy), 0)
    dp_de = np.clip(np.nan_to_num(dp_de), -_MAX_GRUNEISEN * rho[1:], _MAX_GRUNEISEN * rho[1:])
    blocks = [
        [sparse.eye_array(pressure_scale.size), None],
        [None, sparse.eye_array(energy_scale.size)],
        [
            _build_stencil(pressure_scale.shape, 1, 0.5, 0.5),
            -_build_diagonal(dp_de) @ _build_stencil(energy_scale.shape, 0, 0.5, 0.5),
        ],
        [_build_stencil(pressure_scale.shape, 0, -1.0, 1.0), None],
        [None, _build_stencil(energy_scale.shape, 1, -1.0, 1.0)],
    ]
    return (_build_diagonal(1 / np.concatenate(all_scales, axis=None)) @ sparse.block_array(blocks)).tocsr()


def _compute_node_weights(clean: CleanGrid, edges: Edges, is_on_hugoniot: Mask) -> tuple[Array, Array]:
    """Return the weights of P and of e at each node."""
    is_mixed_cell = mark_edges(mark_edges(clean.is_mixture)[0])[1]
    residuals = np.pad(np.where(is_mixed_cell, 0.0, _compute_cell_residuals(clean, edges)), ((0, 1), (0, 1)))
    is_consistent = ndimage.maximum_filter(residuals, 2) < _CONSISTENT_RESIDUAL
    weights = np.where(is_on_hugoniot, _HUGONIOT_WEIGHT, np.where(is_consistent, 1.0, _INCONSISTENT_WEIGHT))
    return (
        np.where(clean.is_pressure_filled, _FILLED_WEIGHT, weights),
        np.where(clean.is_energy_filled, _FILLED_WEIGHT, weights),
    )


def _mark_coexistence_nodes(clean: CleanGrid) -> Mask:
    """Return the nodes at which a plateau would give the vapour and condensed phase equal Gibbs energies.

    That excludes a clamped plateau, and an isotherm whose condensed branch is in tension.
    """
    dome = clean.dome
    start = np.minimum(dome.condensed_start, clean.grid.rho.size - 1)
    condensed_pressure = clean.grid.pressure[start, np.arange(start.size)]
    is_coexisting = (dome.plateau_pressure > 0) & (condensed_pressure >= dome.plateau_pressure)
    return is_coexisting & (dome.vapour_stop > 0) & ~clean.is_pressure_filled


def _compute_residual_weights(clean: CleanGrid, edges: Edges, is_on_hugoniot: Mask) -> tuple[Array, ...]:
    """Return the weights of each group of residuals of `_build_residual_matrix`."""
    is_mixture = clean.is_mixture
    node_pressure_weights, node_energy_weights = _compute_node_weights(clean, edges, is_on_hugoniot)
    isotherm_weights = np.where(is_mixture, _mark_coexistence_nodes(clean), node_pressure_weights)
    pressure_weights = _compute_adjacent_minima(node_pressure_weights * ~is_mixture, 0)
    energy_weights = _compute_adjacent_minima(node_energy_weights * ~is_mixture, 1)
    cell_weights = np.minimum(
        _compute_adjacent_minima(pressure_weights, 1), _compute_adjacent_minima(energy_weights, 0)
    )
    cv_weights = _compute_adjacent_minima(energy_weights, 1)
    # A replaced energy may have a large offset, but its cv is the only estimate available.
    is_cv_filled = (clean.is_energy_filled & ~is_mixture)[:, 1:-1] & (cv_weights > 0)
    # On an interpolated isotherm, P(e) is far more accurate than P(T) or e(T).
    isotherm_factors = np.where(edges.is_interpolated, _FILLED_WEIGHT, 1.0)
    step_factors = _compute_adjacent_minima(isotherm_factors, 0)
    return (
        _compute_adjacent_minima(isotherm_weights, 0) * isotherm_factors,
        _ENERGY_WEIGHT * energy_weights * step_factors,
        np.where(step_factors < 1, _LONG_STEP_WEIGHT, _CLOSURE_WEIGHT) * cell_weights,
        _DERIVATIVE_WEIGHT * _compute_adjacent_minima(pressure_weights, 0),
        np.maximum(_DERIVATIVE_WEIGHT * cv_weights, is_cv_filled),
    )


def build_linear_system(
    clean: CleanGrid, edges: Edges, scales: Scales, ambient: Ambient | None
) -> LinearSystem:
    is_on_hugoniot = _mark_hugoniot(clean, ambient)
    weights = _compute_residual_weights(clean, edges, is_on_hugoniot)
    return LinearSystem(
        _build_edge_operator(clean.grid),
        np.concatenate([edges.pressure, edges.energy], axis=None),
        _build_residual_matrix(clean.grid, scales, is_on_hugoniot),
        np.concatenate(weights, axis=None),
        sum(group.size for group in weights[:3]),
    )
