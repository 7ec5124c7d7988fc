"""Common tangents of free-energy branches along isotherms.

A tie line is given by the branch and ln(rho) of its two endpoints, in order of density.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from eosplug.core.state import Array, Mask
from eosplug.models.derivatives import Branch, compute_gradients, make_leaf_tensor
from eosplug.models.metal_phase import MetalPhase
from eosplug.models.model import AUTOGRAD_BLOCK_SIZE, to_float64_tensor
from eosplug.models.torch_compat import is_tracing

_GRID_POINT_COUNT = 2000  # densities of a convex hull
_SCREENING_STRIDE = 16  # between the densities at which every branch is evaluated
_SCAN_BLOCK_SIZE = 2 * AUTOGRAD_BLOCK_SIZE  # states per evaluation of a branch
_MAX_GATHERED_STATES = 4096  # up to this count, the overhead of each operator exceeds its arithmetic
_NEWTON_STEPS = 30  # iteration limit
_HULL_TOLERANCE = 1e-12  # relative distance from the hull that is round-off
_MAX_STEP_FRACTION = 0.25  # limit of a Newton step, as a fraction of the tie line's width in ln(rho)
_MIN_STEP_LIMIT = 0.02  # lower bound of that limit, between different branches
_TANGENT_TOLERANCE = 1e-9  # in ln(rho)
_REMAINDER_TOLERANCE = 1e-13  # of the error after a Newton step: its square over the tie line's width
_ROUND_OFF = 2e-15  # relative, of a free energy
_DIFFERENCE_STEP = 1e-6  # in ln(rho), for the Jacobian
_STAGNATION_TOLERANCE = 1e-6  # below this, a step that does not halve is round-off
# The second difference of ln(dP/dln(rho)) at screened densities. A loop between two causes a larger one.
_MAX_MODULUS_CURVATURE = 0.3


class TieLine(NamedTuple):
    """A tie line on the search grid. An endpoint at the grid's boundary is not a point of tangency."""

    branches: tuple[int, int]
    at_grid_boundary: tuple[bool, bool]
    nodes: tuple[int, int]


class Isotherm(NamedTuple):
    """The tie lines at one temperature in order of density, and the stable branch below the first."""

    temperature: float
    first_branch: int
    tie_lines: tuple[TieLine, ...]

    @property
    def topology(self) -> tuple[object, ...]:
        return (
            self.first_branch,
            *((tie_line.branches, tie_line.at_grid_boundary) for tie_line in self.tie_lines),
        )


def build_search_grid(low: float, high: float, point_count: int = _GRID_POINT_COUNT) -> Array:
    """ln(rho), most finely spaced at high density, where transitions are narrow."""
    return np.log(high) - np.sinh(np.linspace(np.arcsinh(np.log(high / low)), 0, point_count))


def scan_isotherms(
    branches: Sequence[Branch], grid: Array, temperatures: Array, window: tuple[float, float]
) -> list[Isotherm]:
    """The lower convex hull of A(v) on `grid`, as the tie lines that overlap the density `window`."""
    rho = np.exp(grid)
    screened_nodes = np.append(np.arange(0, rho.size - 1, _SCREENING_STRIDE), rho.size - 1)
    is_candidate, is_convex = _screen_branches(branches, rho[screened_nodes], temperatures)
    isotherms = [
        Isotherm(float(temperature), int(index), ())
        for temperature, index in zip(
            temperatures[is_convex], is_candidate[:, is_convex, 0].argmax(axis=0), strict=True
        )
    ]
    temperatures = temperatures[~is_convex]
    min_energies, stable_branches = _find_lowest_branches(
        branches, rho, temperatures, screened_nodes, is_candidate[:, ~is_convex]
    )
    for temperature, energy, branch in zip(temperatures, min_energies, stable_branches, strict=True):
        finite_nodes = np.flatnonzero(np.isfinite(energy))
        tie_lines = tuple(
            TieLine(
                (int(branch[a]), int(branch[b])),
                (bool(a == finite_nodes[0]), bool(b == finite_nodes[-1])),
                (a, b),
            )
            for a, b in finite_nodes[
                _find_hull_segments(1 / rho[finite_nodes], energy[finite_nodes], branch[finite_nodes])
            ]
            if rho[min(b + 2, len(rho) - 1)] >= window[0] and rho[max(a - 2, 0)] <= window[1]
        )
        first_branch = (
            tie_lines[0].branches[0] if tie_lines else int(branch[np.searchsorted(rho, np.mean(window))])
        )
        isotherms.append(Isotherm(float(temperature), first_branch, tie_lines))
    return sorted(isotherms)


def evaluate_isotherms(branch: Branch, rho: Array, temperatures: Array) -> Array:
    """The free energy as [T, rho], or infinity where it is not finite."""
    with torch.no_grad():
        energy = branch(to_float64_tensor(rho), to_float64_tensor(temperatures)[:, None])
    return energy.nan_to_num(np.inf, np.inf, np.inf).numpy()


def _screen_branches(branches: Sequence[Branch], rho: Array, temperatures: Array) -> tuple[Mask, Mask]:
    """Return where each branch may be the lowest, as [branch, T, rho], and the isotherms with no tie line.

    A branch may be the lowest near one of the widely spaced `rho` unless its excess over some other branch is
    larger than the local variation of that excess.
    """
    is_candidate = np.ones((len(branches), temperatures.size, rho.size), bool)
    if len(branches) == 1:
        return is_candidate, np.zeros(temperatures.size, bool)
    energies = [evaluate_isotherms(branch, rho, temperatures) for branch in branches]
    for index, other in itertools.permutations(range(len(branches)), 2):
        with np.errstate(invalid="ignore"):
            excess = np.pad(energies[index] - energies[other], ((0, 0), (1, 1)), "edge")
            variation = np.abs(np.diff(excess))
            is_candidate[index] &= ~(excess[:, 1:-1] > np.maximum(variation[:, :-1], variation[:, 1:]))
    with np.errstate(all="ignore"):
        pressure = -np.diff(np.min(energies, axis=0)) / np.diff(1 / rho)
        log_modulus = np.log(np.diff(pressure) / np.diff(np.log(rho[1:] * rho[:-1])))
        is_smooth = (np.abs(np.diff(log_modulus, 2)) < _MAX_MODULUS_CURVATURE).all(axis=1)
    return is_candidate, is_smooth & (is_candidate.any(axis=2).sum(axis=0) == 1)


def _find_lowest_branches(
    branches: Sequence[Branch],
    rho: Array,
    temperatures: Array,
    screened_nodes: NDArray[np.intp],
    is_candidate: Mask,
) -> tuple[Array, NDArray[np.int64]]:
    """The minimum free energy of `branches` and the index of the branch that has it, each as [T, rho]."""
    min_energies = np.full((temperatures.size, rho.size), np.inf)
    lowest_branches = np.zeros(min_energies.shape, np.int64)
    row_count = _SCAN_BLOCK_SIZE // rho.size
    for start, (index, branch) in itertools.product(
        range(0, temperatures.size, row_count), enumerate(branches)
    ):
        rows = slice(start, start + row_count)
        candidates = np.flatnonzero(is_candidate[index, rows].any(axis=0))
        if candidates.size:
            first, last = screened_nodes.take([candidates[0] - 1, candidates[-1] + 1], mode="clip")
            block = rows, slice(first, last + 1)
            energy = evaluate_isotherms(branch, rho[block[1]], temperatures[rows])
            lowest_branches[block][energy < min_energies[block]] = index
            np.minimum(min_energies[block], energy, out=min_energies[block])
    return min_energies, lowest_branches


def _find_hull_segments(volume: Array, energy: Array, branch: Array) -> NDArray[np.intp]:
    """Index pairs of the hull's edges that pass under the curve or change branch.

    The hull's pressures are the isotonic regression of the curve's: that is Maxwell's equal-area rule.
    """
    if len(volume) < 3:
        return np.zeros((0, 2), np.intp)
    volume_steps = -np.diff(volume)
    vertices = scipy.optimize.isotonic_regression(np.diff(energy) / volume_steps, weights=volume_steps).blocks
    edges = np.column_stack([vertices[:-1], vertices[1:]])
    is_tie_line = branch[edges[:, 0]] != branch[edges[:, 1]]
    for index in np.flatnonzero(np.diff(vertices) > 1):
        a, b = edges[index]
        fraction = (volume[a:b] - volume[b]) / (volume[a] - volume[b])
        height = energy[a:b] - energy[b] - fraction * (energy[a] - energy[b])
        is_tie_line[index] |= height.max() > _HULL_TOLERANCE * np.abs(energy[a:b]).max()
    return edges[is_tie_line]


def have_one_formula(branches: Sequence[Branch]) -> bool:
    """Whether a trace of `evaluate_branches` holds one formula, and not one for each branch."""
    return len(branches) == 1 or all(isinstance(branch, MetalPhase) for branch in branches)


def _is_gathering_faster(branches: Sequence[Branch], branch_indices: Tensor) -> bool:
    """Whether few states lie on several branches, none of which has a parameter that is a tensor."""
    return (
        0 < branch_indices.numel() <= _MAX_GATHERED_STATES
        and bool(branch_indices.min() < branch_indices.max())
        and not any(isinstance(value, Tensor) for branch in branches for value in vars(branch).values())
    )


def evaluate_branches(
    branches: Sequence[Branch], branch_indices: Tensor, rho: Tensor, temperature: Tensor
) -> Tensor:
    """The free energy of each state on its branch in `branch_indices`, for tensors of one shape."""
    if len(branches) == 1:
        return branches[0](rho, temperature)
    if have_one_formula(branches) and (is_tracing() or _is_gathering_faster(branches, branch_indices)):
        return MetalPhase.gather_parameters(branches, branch_indices)(rho, temperature)
    energy = torch.zeros_like(rho)
    for index, branch in enumerate(branches):
        is_selected = branch_indices == index
        if is_tracing():
            energy = torch.where(is_selected, branch(rho, temperature), energy)
        elif is_selected.any():
            indices = is_selected.nonzero(as_tuple=True)
            energy = energy.index_put(indices, branch(rho[indices], temperature[indices]))
    return energy


def select_branches(branches: Sequence[Branch], branch_indices: Tensor) -> Branch:
    """`evaluate_branches` with the fewest operators, for few states. It has no gradient in parameters."""
    if len(branches) > 1 and have_one_formula(branches):
        with torch.no_grad():
            return MetalPhase.gather_parameters(branches, branch_indices)
    return functools.partial(evaluate_branches, branches, branch_indices)


def refine_common_tangent(
    branches: Sequence[Branch],
    branch_indices: ArrayLike,
    at_grid_boundary: ArrayLike,
    log_densities: Array,
    temperature: Array,
) -> Array:
    """Refine the endpoints `log_densities` [..., 2] by Newton's method, to the pressure of their chord."""
    log_densities = log_densities.copy()
    shape = 2, *log_densities.shape  # each endpoint, and its neighbour for a finite difference
    branch_indices = np.broadcast_to(branch_indices, shape)
    free_energy = select_branches(branches, torch.tensor(branch_indices.copy()))
    t = to_float64_tensor(np.broadcast_to(np.asarray(temperature)[..., None], shape))
    min_limit = _MIN_STEP_LIMIT * (np.diff(branch_indices[0]) != 0)
    previous_size = np.inf
    for _ in range(_NEWTON_STEPS):
        with torch.enable_grad():
            x = make_leaf_tensor(to_float64_tensor([log_densities, log_densities + _DIFFERENCE_STEP]))
            a = free_energy(x.exp(), t)
            pv, neighbour_pv = compute_gradients(a, x, create_graph=False)[0].numpy()
        energy = a.detach().numpy()[0]
        with np.errstate(all="ignore"):
            dp_drho = (neighbour_pv * np.exp(_DIFFERENCE_STEP) - pv) / _DIFFERENCE_STEP
            volume = np.exp(-log_densities)
            step = (-np.diff(energy) / np.diff(volume) * volume - pv) / np.abs(dp_drho)
            # Near a critical point, round-off in the chord's slope is amplified by the vanishing modulus.
            noise = _ROUND_OFF * np.abs(energy * volume / (np.diff(volume) * dp_drho))
        width = np.diff(log_densities)
        limit = np.maximum(_MAX_STEP_FRACTION * width, min_limit)
        step = np.where(np.asarray(at_grid_boundary) | ~np.isfinite(step), 0.0, np.clip(step, -limit, limit))
        log_densities += step
        size = np.abs(step).max(initial=0.0)
        is_converged = (np.abs(step) < np.fmax(noise, _TANGENT_TOLERANCE)) | (
            step**2 < _REMAINDER_TOLERANCE * width.clip(max=1)
        )
        if is_converged.all() or _STAGNATION_TOLERANCE > size > previous_size / 2:
            break
        previous_size = size
    return log_densities
