"""The fit of a free energy whose derivatives best match the P and e of a grid.

Each edge gives one equation: the step in A is -P dv along an isotherm, and the step in A / T is e d(1/T)
along an isochore. A file that obeys the first law satisfies them all. Otherwise the L1 norm of the residuals
is minimized, which keeps a local error local. The weights are largest where the file is consistent and along
its principal Hugoniot.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from eosplug.core.state import Array
from eosplug.tabulation.grid_import.cleaning import CleanGrid
from eosplug.tabulation.grid_import.edges import Edges, mark_edges
from eosplug.tabulation.grid_import.quadrature import compute_minmod
from eosplug.tabulation.grid_import.reference_states import Ambient
from eosplug.tabulation.grid_import.residuals import (
    LinearSystem,
    build_linear_system,
    compute_scales,
    get_adjacent_edges,
)

_REWEIGHTING_COUNT = 6  # iterations of reweighted least squares
_REFINEMENT_COUNT = 3  # solutions with one factorisation, which remove the error of its damping
_DAMPING = 1e-12  # relative, on the diagonal. It fixes the constant of the entropy.
_QUADRATIC_RANGE = 3e-3  # the relative residual beyond which the cost grows linearly
_MAX_SOFTENING = 0.3  # the loss of modulus beyond which its weight grows
_MAX_BARRIER_STEP = 5.0  # the maximum growth of the square root of that weight in one iteration
_MAX_BARRIER = 100.0  # the maximum factor on that weight


class NodeValues(NamedTuple):
    """A free energy and its two first derivatives, as [rho, T]."""

    free_energy: Array
    pressure: Array
    entropy: Array


def _solve_weighted(
    system: LinearSystem, jacobian: sparse.csr_array, weights: Array, free_energy: Array
) -> Array:
    """The least-squares solution, by a banded Cholesky factorisation."""
    weighted = jacobian.T @ sparse.diags_array(weights)
    normal = sparse.tril(weighted @ jacobian, format="coo")
    bands = np.zeros((np.max(normal.row - normal.col) + 1, free_energy.size), order="F")
    bands[normal.row - normal.col, normal.col] = normal.data
    bands[0] = np.where(bands[0] > 0, bands[0] * (1 + _DAMPING), 1.0)
    factor = linalg.cholesky_banded(bands, overwrite_ab=True, lower=True, check_finite=False)
    for _ in range(_REFINEMENT_COUNT):
        residuals = system.matrix @ (system.operator @ free_energy - system.means)
        free_energy = free_energy - linalg.cho_solve_banded(
            (factor, True), weighted @ residuals, check_finite=False
        )
    return free_energy


def fit_free_energy(clean: CleanGrid, edges: Edges, ambient: Ambient | None) -> NodeValues:
    """Fit a consistent free energy at the nodes of `clean`. Its values at mixture nodes are undefined."""
    grid = clean.grid
    scales = compute_scales(clean)
    t = grid.temperature
    shape = grid.pressure.shape
    hottest_a_over_t = np.append(0.0, np.cumsum(-edges.pressure[:, -1] * np.diff(1 / grid.rho))) / t[-1]
    steps = np.pad(edges.energy * np.diff(1 / t), ((0, 0), (0, 1)))
    free_energy = (t * (hottest_a_over_t[:, None] - np.cumsum(steps[:, ::-1], axis=1)[:, ::-1])).ravel()

    system = build_linear_system(clean, edges, scales, ambient)
    jacobian = (system.matrix @ system.operator).tocsr()
    weights = system.weights
    moduli = slice(system.robust_count, system.robust_count + (shape[0] - 2) * shape[1])
    barrier = np.ones(1)
    for _ in range(_REWEIGHTING_COUNT):
        free_energy = _solve_weighted(system, jacobian, weights, free_energy)
        edge_changes = system.operator @ free_energy - system.means
        residuals = system.matrix @ edge_changes
        factors = np.hypot(1, residuals / _QUADRATIC_RANGE)
        # Penalize a large reduction of the bulk modulus, which would make the table unstable.
        loss = -residuals[moduli] / _MAX_SOFTENING
        barrier = np.minimum(barrier * np.clip(loss, 1.0, _MAX_BARRIER_STEP) ** 2, _MAX_BARRIER)
        factors[moduli] = 1 / barrier
        factors[moduli.stop :] = 1.0
        weights = system.weights / factors

    # Adjust each node's P and e by the minmod of the relative changes of its two edges.
    adjusted = []
    changes_by_axis = np.split(edge_changes, [edges.pressure.size])
    for axis, (change, values, scale) in enumerate(
        zip(changes_by_axis, (grid.pressure, grid.energy), (scales.pressure, scales.energy), strict=True)
    ):
        edge_scale = np.sqrt(np.delete(scale, 0, axis) * np.delete(scale, -1, axis))
        relative = np.where(
            mark_edges(clean.is_mixture)[axis], np.nan, change.reshape(edge_scale.shape) / edge_scale
        )
        adjusted.append(values + scale * compute_minmod(*get_adjacent_edges(relative, axis)))
    free_energy = free_energy.reshape(shape)
    entropy = (adjusted[1] - free_energy) / t
    if grid.entropy is not None:
        differences = (grid.entropy - entropy)[~clean.is_mixture & np.isfinite(grid.entropy)]
        shift = np.median(differences) if differences.size else 0.0
        free_energy = free_energy - t * shift
        entropy = entropy + shift
    return NodeValues(free_energy, adjusted[0], entropy)
