"""True equilibrium between branches of the free energy: their convex hull in volume."""

from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from eosplug.core.phases import Phase
from eosplug.core.state import Array, State
from eosplug.models.derivatives import Branch, compute_properties
from eosplug.models.equilibrium.phase_diagram import find_temperature_intervals
from eosplug.models.equilibrium.tangents import (
    TieLine,
    build_search_grid,
    evaluate_branches,
    refine_common_tangent,
    scan_isotherms,
)
from eosplug.models.equilibrium.tie_lines import DensityRegion, TieLineTable
from eosplug.models.model import AUTOGRAD_BLOCK_SIZE, Model, to_float64_tensor
from eosplug.models.torch_compat import is_tracing

VACUUM_DENSITY = 1e-30  # lower limit of the vapour density
VARYING_BRANCH = -2  # in place of a branch index, where a phase boundary may be crossed
EDGE_MARGIN = 1.12  # the factor past the temperature range from which a table extrapolates
_TRIPLE_POINT_STEP = 1e-10  # relative, in T: more than the error of a search that ends on one
_RANGE_MARGIN = 1.4  # factor by which tie lines are traced past the ranges
_WINDOW_MARGIN = 1.1  # factor on the maximum density, beyond which no further phase begins
_TENSION_MARGIN = 0.85  # lowest density of a condensed phase, over the cavitation density
_RANGE_SCAN_ISOTHERMS = 40  # on which tie lines that leave the density range are detected
_DUMMY_TIE_LINE_WIDTH = 1e-3  # relative, in rho


class _DiagramSearch(NamedTuple):
    """Where the phase diagram of one density region is scanned."""

    domain: tuple[float, float]  # the densities of the convex hull
    window: tuple[float, float]  # the densities that a tie line must overlap
    temperature_limits: tuple[float, float]


class Equilibrium(Model):
    """A model whose free energy is the minimum over all mixtures of its `branches`.

    The last branch is the fluid. If it has a van der Waals loop, its low-density side is called vapour.
    """

    branches: dict[str, Branch]
    # Whether a branch takes arbitrary, huge values deep inside the dome, which no interpolant may include.
    has_false_loops = False
    has_singular_critical_point = False  # whether cv diverges there
    table_tolerance: float | None = None  # replaces the default `tolerance` of `tabulate`
    # The lowest density in tension: `cavitation_density`, or the range's minimum if that is higher.
    _tension_min_density: float | None = None

    def free_energy(self, rho: Tensor, temperature: Tensor) -> Tensor:
        rho, temperature = torch.broadcast_tensors(to_float64_tensor(rho), to_float64_tensor(temperature))
        shape = rho.shape
        r = rho.reshape(-1)
        t = temperature.reshape(-1)
        if self._tie_lines.max_count == 0 and len(self.branches) == 1:
            return self._branch_functions[0](r, t).reshape(shape)
        cell, tie_line_index, is_mixed = self._locate_states(r, t)
        if self._tie_lines.max_count == 0 or not (is_tracing() or is_mixed.any()):
            return evaluate_branches(
                self._branch_functions, self._tie_lines.get_branch_index(cell, tie_line_index), r, t
            ).reshape(shape)
        if is_tracing():
            return self._evaluate_static_shape(cell, tie_line_index, is_mixed, r, t).reshape(shape)
        pure = (~is_mixed).nonzero()[:, 0]
        mixed = is_mixed.nonzero()[:, 0]
        endpoint_rho, branch_indices = self._evaluate_tie_line(cell[mixed], tie_line_index[mixed], t[mixed])
        # One pass over the branches serves the pure states and both endpoints of the tie lines.
        energies = evaluate_branches(
            self._branch_functions,
            torch.cat(
                [self._tie_lines.get_branch_index(cell[pure], tie_line_index[pure]), branch_indices.flatten()]
            ),
            torch.cat([r[pure], endpoint_rho.flatten()]),
            torch.cat([t[pure], t[mixed].repeat_interleave(2)]),
        )
        mixture = apply_lever_rule(r[mixed], *endpoint_rho.T, *energies[len(pure) :].reshape(-1, 2).T)
        ordered = torch.cat([energies[: len(pure)], mixture])
        return torch.zeros_like(r).index_put((torch.cat([pure, mixed]),), ordered).reshape(shape)

    def _evaluate_static_shape(
        self, cell: Tensor, tie_line_index: Tensor, is_mixed: Tensor, rho: Tensor, t: Tensor
    ) -> Tensor:
        """The same free energy with static shapes. A pure state is the first endpoint of a dummy tie line."""
        endpoint_rho, branch_indices = self._evaluate_tie_line(
            cell, tie_line_index.clamp(max=self._tie_lines.max_count - 1), t
        )
        endpoint_rho = torch.where(
            is_mixed[:, None], endpoint_rho, torch.stack([rho, rho * (1 - _DUMMY_TIE_LINE_WIDTH)], dim=1)
        )
        branch_indices = torch.where(
            is_mixed[:, None], branch_indices, self._tie_lines.get_branch_index(cell, tie_line_index)[:, None]
        )
        energies = evaluate_branches(
            self._branch_functions,
            branch_indices.flatten(),
            endpoint_rho.flatten(),
            torch.stack([t, t], 1).flatten(),
        )
        energies = energies.reshape(-1, 2)
        return torch.where(is_mixed, apply_lever_rule(rho, *endpoint_rho.T, *energies.T), energies[:, 0])

    def _evaluate_grid_block(self, rho: Tensor, temperature: Tensor) -> Tensor:
        energy = (
            torch.stack([branch(rho, temperature) for branch in self._branch_functions])
            .nan_to_num(np.inf)
            .amin(0)
        )
        for region_index in range(len(self.density_regions)):
            cell = self._tie_lines.locate_cell(temperature, region_index)
            is_in_region = self._get_region_index(rho) == region_index
            for tie_line_index in range(self._tie_lines.max_count):
                endpoint_rho, branch_indices = self._evaluate_tie_line(
                    cell, torch.full_like(cell, tie_line_index), temperature
                )
                inside = is_in_region & (rho >= endpoint_rho[:, 0]) & (rho < endpoint_rho[:, 1])
                if inside.any():
                    endpoint_rho = torch.where(inside.any(0)[:, None], endpoint_rho, rho[0])
                    endpoint_temperatures = temperature.repeat_interleave(2)
                    energies = evaluate_branches(
                        self._branch_functions,
                        branch_indices.flatten(),
                        endpoint_rho.flatten(),
                        endpoint_temperatures,
                    )
                    energy = torch.where(
                        inside, apply_lever_rule(rho, *endpoint_rho.T, *energies.reshape(-1, 2).T), energy
                    )
        return energy

    def phase_index(self, rho: Tensor, temperature: Tensor) -> Tensor:
        if len(self.phases) == 1:
            return super().phase_index(rho, temperature)
        cell, tie_line_index, is_mixed = self._locate_states(rho, temperature)
        low_index = self._tie_lines.get_branch_index(cell, tie_line_index)
        high_index = self._tie_lines.get_branch_index(cell, tie_line_index + is_mixed)
        count = len(self.pure_phases)
        lowest_density = rho
        if count > len(self.branches):
            if is_mixed.any():
                lowest_density = torch.where(
                    is_mixed,
                    self._evaluate_tie_line(cell, tie_line_index * is_mixed, temperature)[0][:, 0],
                    rho,
                )
            is_vapour = (lowest_density < self.vapour_density_limit) | is_mixed & (low_index == high_index)
            low_index = low_index + ((low_index == count - 2) & is_vapour)
            high_index = torch.where(is_mixed, high_index, low_index)
        return torch.as_tensor(self.phase_matrix)[low_index, high_index]

    @cached_property
    def phase_matrix(self) -> NDArray[np.int64]:
        """The index in `phases` of the mixture of any two pure phases."""
        count = len(self.pure_phases)
        labels = np.diag(np.arange(count))
        for index, (a, b) in enumerate(combinations(range(count), 2)):
            labels[a, b] = labels[b, a] = count + index
        return labels

    def get_low_density_phase(self, low_index: int, high_index: int, rho: Array) -> NDArray[np.int64]:
        """Return the pure phase at the low-density endpoints of tie lines between two branches.

        Args:
            low_index: Index of the branch at the low-density endpoint.
            high_index: Index of the branch at the high-density endpoint.
            rho: Densities of the low-density endpoints, in the model's units.
        """
        is_fluid = low_index == len(self.pure_phases) - 2 == len(self.branches) - 1
        return low_index + (
            is_fluid & ((rho < self.vapour_density_limit) | (low_index == high_index))
        ).astype(np.int64)

    def find_stable_branch(self, rho: Array, temperature: Array) -> NDArray[np.int64]:
        """Return the index of the stable branch at each state, or -1 where phases coexist.

        Args:
            rho: Density in the model's units.
            temperature: Temperature in the model's units, of the same shape.
        """
        branches = []
        for block in zip(
            to_float64_tensor(rho.ravel()).split(AUTOGRAD_BLOCK_SIZE),
            to_float64_tensor(temperature.ravel()).split(AUTOGRAD_BLOCK_SIZE),
            strict=True,
        ):
            cell, tie_line_index, is_mixed = self._locate_states(*block)
            branches.append(torch.where(is_mixed, -1, self._tie_lines.get_branch_index(cell, tie_line_index)))
        return torch.cat(branches).numpy().reshape(rho.shape)

    def find_isochore_branches(self, rho: Array, temperature: Array) -> NDArray[np.int8]:
        """Return `find_stable_branch` between each two temperatures, or `VARYING_BRANCH` if it may change.

        Args:
            rho: Density in the model's units, as a 1-D axis.
            temperature: Temperature in the model's units, as an increasing, closely spaced axis.

        Returns:
            An array [rho, interval of temperature].
        """
        t = to_float64_tensor(temperature)
        region_indices = self._get_region_index(to_float64_tensor(rho)).numpy()
        branches = np.empty((rho.size, temperature.size - 1), np.int8)
        for region_index, region in enumerate(self.density_regions):
            rows = region_indices == region_index
            cell = self._tie_lines.locate_cell(t, region_index)
            log_rho = np.log(rho[rows, None])
            passed_counts = np.zeros((log_rho.size, temperature.size), np.int8)  # of endpoints
            for endpoints in self._tie_lines.evaluate_all_log_densities(cell, t).flatten(1).T.numpy():
                passed_counts += log_rho >= endpoints
            counts = torch.arange(2 * self._tie_lines.max_count + 1)[:, None]
            by_count = torch.where(counts % 2 == 1, -1, self._tie_lines.get_branch_index(cell, counts // 2))
            intervals = np.searchsorted([interval.low for interval in region.intervals[1:]], temperature)
            branches[rows] = np.where(
                (np.diff(passed_counts) != 0) | (np.diff(intervals) != 0),
                VARYING_BRANCH,
                np.take_along_axis(by_count.to(torch.int8).numpy(), passed_counts, axis=0)[:, 1:],
            )
        return branches

    def estimate_tie_line_log_densities(
        self, region_index: int, tie_line_index: NDArray[np.int64], temperature: Array
    ) -> Array:
        """Interpolate the endpoints of tie lines, to about 1e-7.

        Args:
            region_index: Index into `density_regions`.
            tie_line_index: Index of each state's tie line on its isotherm, in order of density.
            temperature: Flat array, in the model's units.

        Returns:
            ln(rho) as [state, (low, high)].
        """
        t = to_float64_tensor(temperature)
        return self._tie_lines.evaluate_log_densities(
            self._tie_lines.locate_cell(t, region_index), torch.as_tensor(tie_line_index), t
        ).numpy()

    @cached_property
    def phases(self) -> tuple[str, ...]:  # type: ignore[override]
        mixtures = (Phase.from_components(pair).name for pair in combinations(self.pure_phases, 2))
        return (*self.pure_phases, *mixtures)

    @cached_property
    def bare(self) -> Model:  # type: ignore[override]
        return _MetastableModel(self)

    @cached_property
    def density_regions(self) -> list[DensityRegion]:
        """The phase diagram: below the cavitation density, if there is one, and above it."""
        regions = []
        for domain, window, limits in self._plan_diagram_searches():
            grid = build_search_grid(*domain)
            intervals = find_temperature_intervals(self._branch_functions, grid, limits, window)
            regions.append(DensityRegion(grid, intervals))
        return regions

    @property
    def _traced_temperatures(self) -> tuple[float, float]:
        return self.temperature_range[0] / _RANGE_MARGIN, self.temperature_range[1] * _RANGE_MARGIN

    def _plan_diagram_searches(self) -> list[_DiagramSearch]:
        """One search for each density region."""
        low, high = self.rho_range
        limits = self._traced_temperatures
        if (rho_tension := self._tension_min_density) is not None:
            cavitated = _DiagramSearch((VACUUM_DENSITY, 2 * rho_tension), (0.0, rho_tension), limits)
            condensed = _DiagramSearch(
                (rho_tension * _TENSION_MARGIN, 2 * high), (rho_tension, _WINDOW_MARGIN * high), limits
            )
            return [cavitated, condensed] if rho_tension > low else [condensed]
        # Look past the range only for the endpoints of tie lines that start inside it.
        tie_lines = self._scan_range((low, high), (low, high))
        extends_below, extends_above = (
            any(tie_line.at_grid_boundary[endpoint] for tie_line in tie_lines) for endpoint in (0, 1)
        )
        is_boiling = self._is_boiling_at(low)
        domain = (
            VACUUM_DENSITY if extends_below or is_boiling else low,
            high * _RANGE_MARGIN if extends_above else high,
        )
        limits = limits if is_boiling or tie_lines else self.temperature_range
        return [_DiagramSearch(domain, (0.0 if is_boiling else low, high), limits)]

    def _scan_range(self, domain: tuple[float, float], window: tuple[float, float]) -> list[TieLine]:
        """The tie lines on a few isotherms across the temperature range."""
        grid = build_search_grid(*domain)
        temperatures = np.geomspace(*self.temperature_range, _RANGE_SCAN_ISOTHERMS)
        isotherms = scan_isotherms(self._branch_functions, grid, temperatures, window)
        return [tie_line for isotherm in isotherms for tie_line in isotherm.tie_lines]

    def _is_boiling_at(self, rho: float) -> bool:
        """Whether the fluid becomes an ideal gas, and a tie line from it reaches `rho` on some isotherm."""
        gas_rho = to_float64_tensor([VACUUM_DENSITY, 1e3 * VACUUM_DENSITY])
        pressure = compute_properties(
            self._fluid_branch, gas_rho, torch.full_like(gas_rho, self.temperature_range[1])
        ).pressure
        if not (pressure[0] > 0 and 0.5 < pressure[1] / pressure[0] * gas_rho[0] / gas_rho[1] < 2):
            return False
        return bool(self._scan_range((VACUUM_DENSITY, _RANGE_MARGIN * rho), (rho, rho)))

    @property
    def _branch_functions(self) -> list[Branch]:
        return list(self.branches.values())

    @cached_property
    def _tie_lines(self) -> TieLineTable:
        return TieLineTable(self._branch_functions, self.density_regions)

    @cached_property
    def vapour_density_limit(self) -> float:
        """The fluid's critical density, or else the middle of its hottest tie line. Zero if it has none."""
        grid, intervals = self.density_regions[0]
        fluid = len(self.branches) - 1
        for interval in reversed(intervals):
            for tie_line in reversed(interval.isotherms[-1].tie_lines):
                if tie_line.branches == (fluid, fluid):
                    low, high = np.exp(grid[list(tie_line.nodes)])
                    critical = np.exp(interval.critical[0]) if interval.critical else np.nan
                    return float(critical if low < critical < high else (low + high) / 2)
        return 0.0

    @property
    def pure_phases(self) -> tuple[str, ...]:
        if self.cavitation_density is None and self.vapour_density_limit == 0:
            return tuple(self.branches)
        if len(self.branches) > 1:
            return (*self.branches, "vapour")
        grid, intervals = self.density_regions[0]
        max_log_width = max(
            np.ptp(grid[list(tie_line.nodes)]) for interval in intervals for tie_line in interval.tie_lines
        )
        return ("liquid", "vapour") if max_log_width > np.log(2) else ("dense", "open")  # else between solids

    @property
    def _fluid_branch(self) -> Branch:
        return self._branch_functions[-1]

    def _find_critical_state(self) -> tuple[float, float] | None:
        """(ln rho, T) of the hottest critical point in the first density region, if there is one."""
        points = [interval.critical for interval in self.density_regions[0].intervals if interval.critical]
        return points[-1] if points else None

    def _compute_binodal(self, temperature: Array) -> Array:
        """Densities [state, (vapour, liquid)] of the first tie line, or NaN if it is not liquid-vapour."""
        if self._tie_lines.max_count == 0:
            return np.full((len(temperature), 2), np.nan)
        is_in_range = (temperature >= self._tie_lines.limits[0]) & (temperature <= self._tie_lines.limits[1])
        t = to_float64_tensor(np.where(is_in_range, temperature, self._tie_lines.limits[0]))
        cell = self._tie_lines.locate_cell(t, 0)
        densities, branch_indices = (
            values.numpy() for values in self._evaluate_tie_line(cell, torch.zeros_like(cell), t)
        )
        present = (
            is_in_range
            & (branch_indices == len(self.branches) - 1).all(axis=1)
            & (densities[:, 0] < densities[:, 1])
        )
        if (is_clamped := present & (densities[:, 0] < 2 * VACUUM_DENSITY)).any():
            densities[is_clamped] = np.exp(
                refine_common_tangent(
                    self._branch_functions,
                    branch_indices[is_clamped],
                    False,
                    np.log(densities[is_clamped]),
                    temperature[is_clamped],
                )
            )
        return np.where(present[:, None], densities, np.nan)

    def _compute_mixture_fractions(self, state: State, phase_count: int) -> Array:
        """At a triple point, a state is a mixture of those just below and just above its temperature."""
        temperatures = [state.temperature * (1 + sign * _TRIPLE_POINT_STEP) for sign in (-1, 1)]
        colder, hotter = (self._compute_lever_fractions(state.rho, t, phase_count) for t in temperatures)
        low, high = (self._evaluate_native_pair(state.rho, t).energy for t in temperatures)
        with np.errstate(all="ignore"):
            weight = np.clip(np.nan_to_num((state.energy - low) / (high - low)), 0, 1)
        return colder + weight * (hotter - colder)

    def _compute_lever_fractions(self, rho: Array, temperature: Array, phase_count: int) -> Array:
        cell, tie_line_index, is_mixed = self._locate_states(
            to_float64_tensor(rho), to_float64_tensor(temperature)
        )
        endpoint_rho, _ = self._evaluate_tie_line(
            cell, tie_line_index * is_mixed, to_float64_tensor(temperature)
        )
        rho_low, rho_high = endpoint_rho.detach().numpy().T
        low_fraction = np.where(is_mixed, rho_low * (rho_high - rho) / (rho * (rho_high - rho_low)), 1.0)
        labels = self.phase_index(to_float64_tensor(rho), to_float64_tensor(temperature)).numpy()
        high_index = self._tie_lines.get_branch_index(cell, tie_line_index + is_mixed).numpy()
        low_index = np.where(
            is_mixed, np.argmax(self.phase_matrix[high_index] == labels[:, None], axis=1), labels
        )
        identity = np.eye(phase_count)
        return low_fraction * identity[:, low_index] + (1 - low_fraction) * identity[:, high_index]

    def _list_transition_temperatures(self) -> list[float]:
        return [interval.low for region in self.density_regions for interval in region.intervals[1:]]

    def _get_region_index(self, rho: Tensor) -> Tensor:
        return (rho >= (self.cavitation_density or np.inf)).double()

    def _locate_states(self, rho: Tensor, temperature: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each state's cell, the number of tie lines below its density, and whether it lies on the next."""
        cell = self._tie_lines.locate_cell(temperature, self._get_region_index(rho))
        is_above = rho.detach().log()[:, None, None] >= self._tie_lines.evaluate_all_log_densities(
            cell, temperature
        )
        entered_count, passed_count = is_above.long().sum(dim=1).unbind(1)
        return cell, passed_count, entered_count > passed_count

    def _evaluate_tie_line(
        self, cell: Tensor, tie_line_index: Tensor, temperature: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Densities and branch indices of both endpoints, each as [state, endpoint]."""
        branch_indices = torch.stack(
            [
                self._tie_lines.get_branch_index(cell, tie_line_index),
                self._tie_lines.get_branch_index(cell, tie_line_index + 1),
            ],
            dim=1,
        )
        log_densities = self._tie_lines.evaluate_log_densities(cell, tie_line_index, temperature)
        return log_densities.exp(), branch_indices


def apply_lever_rule(rho: Tensor, rho_low: Tensor, rho_high: Tensor, a_low: Tensor, a_high: Tensor) -> Tensor:
    """The lever rule, from the high-density endpoint to avoid cancellation at tiny vapour densities."""
    energy_difference = a_low - a_high
    # A vapour clamped to the vacuum density would otherwise give a tiny negative pressure.
    energy_difference = torch.where(
        (rho_low < 2 * VACUUM_DENSITY) & (energy_difference > 0), -energy_difference, energy_difference
    )
    da_dv = energy_difference * rho_low * rho_high / (rho_high - rho_low)
    return a_high + da_dv * (1 / rho - 1 / rho_high)


class _MetastableModel(Model):
    """The lowest single branch at each state."""

    _uses_newton_search = False

    def __init__(self, model: Equilibrium) -> None:
        self._set_metadata(model.metadata, cavitation_density=None)
        self.phases = tuple(model.branches)
        self._branch_functions = list(model.branches.values())

    def free_energy(self, rho: Tensor, temperature: Tensor) -> Tensor:
        return self._find_lowest_branch(rho, temperature).values

    def phase_index(self, rho: Tensor, temperature: Tensor) -> Tensor:
        return self._find_lowest_branch(rho, temperature).indices

    def _find_lowest_branch(self, rho: Tensor, temperature: Tensor) -> torch.return_types.min:
        return torch.stack([branch(rho, temperature) for branch in self._branch_functions]).min(dim=0)
