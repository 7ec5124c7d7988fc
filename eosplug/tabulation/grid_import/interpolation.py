"""Hermite interpolation of the fitted free energy between the nodes of a grid."""

import numpy as np
from scipy import sparse
from scipy.special import exprel

from eosplug.core.state import Array
from eosplug.tabulation.grid_import.cleaning import CleanGrid
from eosplug.tabulation.grid_import.consistency import NodeValues
from eosplug.tabulation.grid_import.quadrature import compute_node_derivatives, fit_power_laws

# Between nodes, A is a sum of 1, ln(x) and two powers of x. In rho these make it exact for a virial and a
# degenerate gas. In T, as A / T, they make it exact for a cv that is linear in T.
_RHO_EXPONENTS = (2 / 3, 1.0)
_TEMPERATURE_EXPONENTS = (-1.0, 1.0)
_EDGE_STENCIL = np.array([0.0, 0.05, 4.0])  # in units of the distance by which the samples pass the edge


def _build_hermite_matrix(nodes: Array, x: Array, exponents: tuple[float, float]) -> sparse.csr_array:
    """The matrix from values at `nodes`, and then derivatives in ln(x), to the interpolant at `x`."""
    cell = np.clip(np.searchsorted(nodes, x) - 1, 0, nodes.size - 2)
    offset = np.log(x / nodes[cell])
    width = np.log(nodes[cell + 1] / nodes[cell])
    (f, g), (f_end, g_end) = (
        [np.expm1(n * log_x) - n * log_x for n in exponents] for log_x in (offset, width)
    )
    f_slope, g_slope = (n * np.expm1(n * width) for n in exponents)
    determinant = f_end * g_slope - g_end * f_slope
    value = (f * g_slope - g * f_slope) / determinant
    slope = (g * f_end - f * g_end) / determinant
    weights = np.concatenate([1 - value, value, offset - width * value - slope, slope])
    columns = np.concatenate([cell, cell + 1, nodes.size + cell, nodes.size + cell + 1])
    return sparse.csr_array((weights, (np.tile(np.arange(x.size), 4), columns)), (x.size, 2 * nodes.size))


def _build_density_matrix(nodes: Array, rho: Array) -> sparse.csr_array:
    """Return the Hermite matrix, extrapolated past each bound of `nodes` from three interior points."""
    matrix = sparse.lil_array(_build_hermite_matrix(nodes, np.clip(rho, nodes[0], nodes[-1]), _RHO_EXPONENTS))
    for edge, is_outside in ((nodes[0], rho < nodes[0]), (nodes[-1], rho > nodes[-1])):
        if (x := np.log(rho[is_outside] / edge)).size:
            inner = np.clip(-x[np.argmax(np.abs(x))] * _EDGE_STENCIL, *np.log(nodes[[0, -1]] / edge))
            outer_basis, inner_basis = (
                np.column_stack([log_x**0, log_x, np.expm1(_RHO_EXPONENTS[0] * log_x)])
                for log_x in (x, inner)
            )
            samples = _build_hermite_matrix(nodes, edge * np.exp(inner), _RHO_EXPONENTS).toarray()
            matrix[is_outside] = outer_basis @ np.linalg.solve(inner_basis, samples)
    return matrix.tocsr()


def _limit_coldest_entropy(t: Array, nodes: NodeValues) -> Array:
    """Return the first isotherm's entropy, limited by the second's, since 1 / T amplifies its error."""
    chord = -np.diff(nodes.free_energy[:, :2])[:, 0] / (t[1] - t[0])
    width = np.log(t[1] / t[0])
    ratio = (1 / exprel(-width) - 1) / (1 - 1 / exprel(width))  # for a constant cv
    return np.clip(
        nodes.entropy[:, 0], chord - 2 * ratio * np.maximum(nodes.entropy[:, 1] - chord, 0.0), chord
    )


def interpolate_nodes(
    clean: CleanGrid, nodes: NodeValues, rho: Array, temperature: Array
) -> tuple[Array, Array]:
    """Return A on the coldest isotherm, and the thermal remainder as [T, v], separately for precision."""
    grid_rho = clean.grid.rho[:, None]
    t = clean.grid.temperature
    work = nodes.pressure / grid_rho
    is_excluded = np.zeros((t.size - 1, grid_rho.size), bool)
    mixed_derivative = compute_node_derivatives(fit_power_laws(t, work.T, is_excluded), is_excluded).T
    entropy = np.column_stack([_limit_coldest_entropy(t, nodes), nodes.entropy[:, 1:]])
    values = np.vstack([nodes.free_energy, work])
    slopes = np.vstack([-t * entropy, mixed_derivative])
    cold = values[:, 0]
    thermal = values - values[:, :1]
    density_matrix = _build_density_matrix(clean.grid.rho, rho)
    temperature_matrix = _build_hermite_matrix(t, temperature, _TEMPERATURE_EXPONENTS)
    isotherms = density_matrix @ np.hstack([thermal / t, (slopes - thermal) / t])
    return density_matrix @ cold, temperature[:, None] * (temperature_matrix @ isotherms.T)
