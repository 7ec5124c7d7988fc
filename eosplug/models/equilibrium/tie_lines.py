"""The endpoints of all tie lines as piecewise polynomials in temperature.

The lever rule is stationary in the endpoints. An error of 1e-8 in them therefore leaves the free energy
of a mixture exact to round-off, and no state needs an iteration.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.polynomial import chebyshev
from numpy.typing import NDArray
from torch import Tensor

from eosplug.core.state import Array
from eosplug.models.derivatives import Branch
from eosplug.models.equilibrium.phase_diagram import TemperatureInterval
from eosplug.models.equilibrium.tangents import refine_common_tangent
from eosplug.models.model import to_float64_tensor

_NODE_COUNT = 8
_NODES = chebyshev.chebpts1(_NODE_COUNT)
_MAX_CELL_WIDTH = 0.25  # in ln T
_CHEBYSHEV_TOLERANCE = 1e-7  # for the last Chebyshev coefficient of ln(rho)
_PADDING_LOG_DENSITY = 700.0  # the ln(rho) of entries that hold no tie line
_SUBDIVISION = 3  # of a cell that misses the tolerance
_MAX_LEVEL = 2  # of subdivision
_MAX_GUESS_ERROR = 1e-4  # a polynomial with a smaller last coefficient gives the guess of the next level
_CHEBYSHEV_TRANSFORM = np.linalg.inv(chebyshev.chebvander(_NODES, _NODE_COUNT - 1))  # of values at the nodes
_SUBCELL_NODES = (_NODES[:, None] + 2 * np.arange(_SUBDIVISION) + 1) / _SUBDIVISION - 1
_SUBDIVISION_WEIGHTS = chebyshev.chebvander(_SUBCELL_NODES, _NODE_COUNT - 1) @ _CHEBYSHEV_TRANSFORM
_MIN_RESOLVED_WIDTH = 12  # grid nodes, of a tie line near its critical point
_DISTANT_ORIGIN_FACTOR = 1e4  # in T: the origin of the coordinate where there is no critical point
_MIN_LOG_DISTANCE = 1e-24  # from that origin, which keeps the square root differentiable
_REGION_KEY_OFFSET = 200.0  # separates the cells of the density regions in one sorted search key


class DensityRegion(NamedTuple):
    """The temperature intervals on one side of the cavitation density, and their search grid."""

    grid: Array
    intervals: list[TemperatureInterval]


class TieLineTable:
    """Cells of temperature. Each has the stable branches in order of density, and their tie lines.

    ln(rho) is a polynomial in sqrt|ln T - log_origin|, and so is smooth up to a critical point at the origin.
    """

    def __init__(self, branches: Sequence[Branch], regions: Sequence[DensityRegion]) -> None:
        # The largest number of tie lines on one isotherm.
        self.max_count = max(len(interval.tie_lines) for region in regions for interval in region.intervals)
        self.limits = regions[0].intervals[0].low, regions[0].intervals[-1].high
        starts = []
        coordinate_maps = []
        signs: list[float] = []
        sequences = []
        polynomials = []
        fits = [
            _IntervalFit(region_index, region, interval)
            for region_index, region in enumerate(regions)
            for interval in region.intervals
        ]
        _solve_endpoints(branches, fits)
        for fit in fits:
            interval, edges = fit.interval, fit.edges
            is_first = interval is regions[fit.region_index].intervals[0]
            start = np.append(
                -_REGION_KEY_OFFSET / 2 if is_first else np.log(interval.low),
                fit.log_origin + fit.sign * edges[1:-1] ** 2,
            )
            starts.append(start + fit.region_index * _REGION_KEY_OFFSET)
            centre = (edges[1:] + edges[:-1]) / 2
            scale = 2 / np.diff(edges)
            coordinate_maps.append(np.column_stack([np.full(len(centre), fit.log_origin), centre, scale]))
            signs += [fit.sign] * len(centre)
            sequence = [
                interval.isotherms[0].first_branch,
                *(tie_line.branches[1] for tie_line in interval.tie_lines),
            ]
            padded = np.pad(sequence, (0, self.max_count - len(interval.tie_lines)), "edge")
            sequences.append(np.tile(padded, (len(centre), 1)))
            polynomials.append(_compute_monomial_coefficients(fit.log_densities, self.max_count))
        self._starts = to_float64_tensor(np.concatenate(starts)[1:])
        self._coordinate_maps = to_float64_tensor(np.concatenate(coordinate_maps))
        self._signs = to_float64_tensor(signs)  # of ln T - log_origin
        self._sequences = torch.tensor(np.concatenate(sequences)).flatten()
        self._polynomials = to_float64_tensor(
            np.concatenate(polynomials, axis=1)
        )  # [power, cell, tie line, endpoint]

    def locate_cell(self, temperature: Tensor, region_index: Tensor | int) -> Tensor:
        return torch.searchsorted(
            self._starts, temperature.detach().log() + _REGION_KEY_OFFSET * region_index, right=True
        )

    def evaluate_all_log_densities(self, cell: Tensor, temperature: Tensor) -> Tensor:
        """ln(rho) of every endpoint on these isotherms, as [state, tie line, endpoint]."""
        return evaluate_horner(
            self._polynomials, cell, self.compute_cell_coordinate(cell, temperature.detach())
        )

    def evaluate_log_densities(self, cell: Tensor, tie_line_index: Tensor, temperature: Tensor) -> Tensor:
        """ln(rho) of one tie line for each state, as [state, endpoint], differentiable in T.

        `temperature` is [state], or [endpoint, state].
        """
        z = self.compute_cell_coordinate(cell, temperature)
        return evaluate_horner(self._polynomials.flatten(1, 2), cell * self.max_count + tie_line_index, z)

    def get_branch_index(self, cell: Tensor, tie_line_index: Tensor) -> Tensor:
        """The stable branch on the low-density side of the tie line `tie_line_index`."""
        return self._sequences[cell * (self.max_count + 1) + tie_line_index]

    def list_tie_lines(self) -> tuple[Tensor, ...]:
        """The cell and the index of every tie line."""
        return (self._polynomials[0, ..., 0] != _PADDING_LOG_DENSITY).nonzero(as_tuple=True)

    def compute_temperature(self, cell: Tensor, z: Tensor) -> Tensor:
        """The inverse of `compute_cell_coordinate`."""
        log_origin, centre, scale = self._coordinate_maps[cell].unbind(1)
        return (log_origin + self._signs[cell] * (centre + z / scale) ** 2).exp()

    def compute_cell_coordinate(self, cell: Tensor, temperature: Tensor) -> Tensor:
        log_origin, centre, scale = self._coordinate_maps.index_select(0, cell).unbind(1)
        log_offset = temperature.clamp(*self.limits).log() - log_origin
        # Not abs, whose second derivative makes torch import its compiler, in over a second.
        distance = torch.where(log_offset < 0, -log_offset, log_offset).clamp(min=_MIN_LOG_DISTANCE)
        return (distance.sqrt() - centre) * scale


def evaluate_horner(polynomials: Tensor, index: Tensor, z: Tensor) -> Tensor:
    """Evaluate the entries `index` of `polynomials` [power, entry, ...] at `z`, as [state, ...]."""
    # With states on the last axis, every operator runs along contiguous rows.
    coefficients = polynomials.movedim(0, -1).index_select(0, index).movedim(0, -1).contiguous()
    *lower_terms, value = coefficients.unbind(-2)
    for term in reversed(lower_terms):
        value = value * z + term
    return value.movedim(-1, 0)


class _IntervalFit:
    """The cells of one interval, and ln(rho) at their nodes as [node, cell, tie line, endpoint]."""

    def __init__(self, region_index: int, region: DensityRegion, interval: TemperatureInterval) -> None:
        self.region_index = region_index
        self.grid = region.grid
        self.interval = interval
        critical_points = [other.critical for other in region.intervals if other.critical]
        critical = min(critical_points, key=lambda c: abs(np.log(c[1] / interval.high)), default=None)
        self.log_origin = np.log(critical[1] if critical else interval.high * _DISTANT_ORIGIN_FACTOR)
        span = np.log([interval.low, interval.high]) - self.log_origin
        self.sign = np.sign(span.sum())
        cell_count = 1 + int(np.ptp(span) / _MAX_CELL_WIDTH) if interval.tie_lines else 1
        cell_count *= _SUBDIVISION if interval.critical else 1  # no wider cell fits beside a critical point
        self.edges = np.linspace(abs(span[0]) ** 0.5, abs(span[1]) ** 0.5, cell_count + 1)
        self.log_densities = np.zeros((_NODE_COUNT, cell_count, len(interval.tie_lines), 2))
        self.is_pending = np.full(cell_count, bool(interval.tie_lines))  # whether a cell is to be solved
        self.has_guess = np.zeros(cell_count, bool)  # whether `log_densities` holds one
        self.remaining_levels = _MAX_LEVEL - bool(interval.critical)

    def build_problem(self) -> list[NDArray[Any]]:
        """Return the arrays that `refine_common_tangent` takes for the pending cells."""
        edges = self.edges
        nodes = ((edges[1:] + edges[:-1] + np.diff(edges) * _NODES[:, None]) / 2)[:, self.is_pending]
        coordinates, estimates = _estimate_endpoints(self.grid, self.interval, self.log_origin)
        guess = np.where(
            self.has_guess[self.is_pending, None, None],
            self.log_densities[:, self.is_pending],
            np.apply_along_axis(lambda values: np.interp(nodes, coordinates, values), 0, estimates),
        )
        branch_indices, at_grid_boundary, _ = zip(*self.interval.tie_lines, strict=True)
        pairs = (np.broadcast_to(values, guess.shape) for values in (branch_indices, at_grid_boundary, guess))
        temperature = np.exp(self.log_origin + self.sign * nodes**2)
        return [*(values.reshape(-1, 2) for values in pairs), np.repeat(temperature, guess.shape[2])]

    def store_solution(self, log_densities: Array) -> None:
        """Store the solution of `build_problem`, and subdivide the cells that miss the tolerance."""
        values = self.log_densities
        values[:, self.is_pending] = log_densities.reshape(_NODE_COUNT, -1, *values.shape[2:])
        errors = np.abs(np.tensordot(_CHEBYSHEV_TRANSFORM[-1], values, 1)).max(axis=(1, 2))
        is_split = ~(errors < _CHEBYSHEV_TOLERANCE) & (self.remaining_levels > 0)
        self.remaining_levels -= 1
        is_kept = is_split[:, None] | (np.arange(_SUBDIVISION) == 0)  # [cell, subcell]
        starts = np.linspace(self.edges[:-1], self.edges[1:], _SUBDIVISION, endpoint=False, axis=1)
        self.edges = np.append(starts[is_kept], self.edges[-1])
        parents = is_kept.nonzero()[0]
        self.is_pending = is_split[parents]
        self.has_guess = errors[parents] < _MAX_GUESS_ERROR
        guesses = np.einsum("ikj,jc...->ick...", _SUBDIVISION_WEIGHTS, values)[:, is_kept]
        self.log_densities = np.where(self.is_pending[:, None, None], guesses, values[:, parents])


def _solve_endpoints(branches: Sequence[Branch], fits: list[_IntervalFit]) -> None:
    """Solve and subdivide the cells of `fits`, which share each pass through the branches."""
    while fits := [fit for fit in fits if fit.is_pending.any()]:
        problems = [fit.build_problem() for fit in fits]
        solution = refine_common_tangent(branches, *map(np.concatenate, zip(*problems, strict=True)))
        splits = np.cumsum([len(problem[0]) for problem in problems])[:-1]
        for fit, log_densities in zip(fits, np.split(solution, splits), strict=True):
            fit.store_solution(log_densities)


def _estimate_endpoints(grid: Array, interval: TemperatureInterval, log_origin: float) -> tuple[Array, Array]:
    """The interval's coordinate at its scanned isotherms, ascending, and the endpoints there."""
    coordinates = np.sqrt(
        np.abs(np.log([isotherm.temperature for isotherm in interval.isotherms]) - log_origin)
    )
    nodes = np.array([[tie_line.nodes for tie_line in isotherm.tie_lines] for isotherm in interval.isotherms])
    order = np.argsort(coordinates)
    coordinates = coordinates[order]
    nodes = nodes[order]
    log_densities = grid[nodes]
    if interval.critical:
        # The grid cannot resolve a near-critical tie line, but its width is linear in the coordinate.
        closing_index = np.abs(log_densities[0] - interval.critical[0]).sum(axis=1).argmin()
        width = np.diff(nodes[:, closing_index])[:, 0]
        resolved = width >= min(_MIN_RESOLVED_WIDTH, width.max())
        coordinates = np.append(0.0, coordinates[resolved])
        log_densities = np.concatenate([log_densities[:1], log_densities[resolved]])
        log_densities[0, closing_index] = interval.critical[0]
    return coordinates, log_densities


def _compute_monomial_coefficients(log_densities: Array, max_count: int) -> Array:
    """Polynomials through values at the nodes, padded to `max_count` tie lines."""
    padded = np.zeros((_NODE_COUNT, log_densities.shape[1], max_count, 2))
    padded[0] = _PADDING_LOG_DENSITY
    mean = log_densities.mean(axis=0)  # subtracted first, to keep its round-off from the high powers
    padded[:, :, : log_densities.shape[2]] = np.tensordot(
        np.linalg.inv(np.vander(_NODES, increasing=True)), log_densities - mean, 1
    )
    padded[0, :, : log_densities.shape[2]] += mean
    return padded
