"""A phase diagram as intervals of temperature, each with one fixed sequence of tie lines."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eosplug.core.state import Array
from eosplug.models.derivatives import Branch
from eosplug.models.equilibrium.critical_point import solve_critical_point
from eosplug.models.equilibrium.tangents import (
    Isotherm,
    TieLine,
    refine_common_tangent,
    scan_isotherms,
)

_SCAN_STEP = 0.05  # in ln T
_REFINEMENT_FACTOR = 8  # of the temperature step, where the topology changes
_REFINEMENT_PASSES = 2
_MAX_NODE_SHIFT = 4  # grid nodes that a tie line's endpoint may move between adjacent isotherms
_MIN_INTERVAL_WIDTH = 1e-9  # relative, in T
_CRITICAL_POINT_WINDOW = 0.01  # relative distance in T from the last isotherm that has the tie line
_SECANT_STEPS = 8  # iteration limit for a triple point
_SECANT_TOLERANCE = 1e-10  # relative, in T
_SECANT_OFFSET = 1e-6  # relative distance in T between the two points of a secant


@dataclass
class TemperatureInterval:
    """From `low` to `high` in temperature. `critical` holds (ln rho, T) where a tie line closes."""

    isotherms: list[Isotherm]
    low: float
    high: float
    critical: tuple[float, float] | None = None

    @classmethod
    def for_single_phase(cls, low: float, high: float) -> "TemperatureInterval":
        return cls([Isotherm(low, 0, ())], low, high)

    @property
    def tie_lines(self) -> tuple[TieLine, ...]:
        return self.isotherms[0].tie_lines


def find_temperature_intervals(
    branches: Sequence[Branch],
    grid: Array,
    limits: tuple[float, float],
    window: tuple[float, float],
) -> list[TemperatureInterval]:
    """Scan the temperatures within `limits`, then locate the triple and critical points exactly."""
    count = 2 + int(np.log(limits[1] / limits[0]) / _SCAN_STEP)
    isotherms = scan_isotherms(branches, grid, np.geomspace(*limits, count), window)
    for _ in range(_REFINEMENT_PASSES):
        inserted_temperatures = [
            np.geomspace(a.temperature, b.temperature, _REFINEMENT_FACTOR + 1)[1:-1]
            for a, b in itertools.pairwise(isotherms)
            if a.topology != b.topology
        ]
        if inserted_temperatures:
            isotherms = sorted(
                isotherms + scan_isotherms(branches, grid, np.concatenate(inserted_temperatures), window)
            )
    intervals = [
        TemperatureInterval(list(run), *limits)
        for _, run in itertools.groupby(isotherms, lambda i: i.topology)
    ]
    for colder, hotter in itertools.pairwise(intervals):
        colder.high = hotter.low = max(
            _solve_boundary_temperature(branches, grid, colder, hotter), colder.low
        )
    # The grid can alternate between two topologies near a boundary, which leaves empty intervals.
    nonempty = [
        interval for interval in intervals if interval.high > interval.low * (1 + _MIN_INTERVAL_WIDTH)
    ]
    for colder, hotter in itertools.pairwise(nonempty):
        hotter.low = colder.high
    return nonempty


def scan_single_dome(
    branch: Branch,
    grid: Array,
    critical: tuple[float, float],
    limits: tuple[float, float],
    nearest_distance: float,
    isotherm_count: int,
) -> list[TemperatureInterval]:
    """The intervals within `limits` of a fluid whose only transition ends at `critical`, (ln rho, T).

    The hottest of the scanned isotherms is `nearest_distance` below that point, in ln T.
    """
    t_min, t_max = limits
    t_critical = critical[1]
    if np.log(t_critical / t_min) <= nearest_distance:
        return [TemperatureInterval.for_single_phase(t_min, t_max)]
    distances = np.linspace(np.log(t_critical / t_min) ** 0.5, nearest_distance**0.5, isotherm_count) ** 2
    isotherms = scan_isotherms([branch], grid, t_critical * np.exp(-distances), (0.0, np.exp(grid[-1])))
    dome = TemperatureInterval(isotherms, t_min, t_critical, critical)
    return [dome, TemperatureInterval.for_single_phase(t_critical, t_max)]


def _solve_boundary_temperature(
    branches: Sequence[Branch], grid: Array, colder: TemperatureInterval, hotter: TemperatureInterval
) -> float:
    below = colder.isotherms[-1]
    above = hotter.isotherms[0]
    vanishing = _find_unmatched_tie_lines(below, above)
    appearing = _find_unmatched_tie_lines(above, below)
    shared = [
        (abs(a.nodes[endpoint] - b.nodes[endpoint]), endpoint, a, b)
        for a, b, endpoint in itertools.product(vanishing, appearing, (0, 1))
        if a.branches[endpoint] == b.branches[endpoint]
        and not (a.at_grid_boundary[endpoint] or b.at_grid_boundary[endpoint])
    ]
    if shared and min(shared)[0] <= _MAX_NODE_SHIFT:
        _, endpoint, a, b = min(shared)
        return _solve_triple_point(branches, grid, (a, b), endpoint, below.temperature, above.temperature)
    interval, last, candidates = (colder, below, vanishing) if vanishing else (hotter, above, appearing)
    for tie_line in candidates:
        if tie_line.branches[0] == tie_line.branches[1] and not any(tie_line.at_grid_boundary):
            point = solve_critical_point(
                branches[tie_line.branches[0]], grid[list(tie_line.nodes)].mean(), last.temperature
            )
            if abs(point[1] / last.temperature - 1) < _CRITICAL_POINT_WINDOW:
                interval.critical = point
                return point[1]
    return last.temperature


def _find_unmatched_tie_lines(isotherm: Isotherm, reference: Isotherm) -> list[TieLine]:
    def is_match(a: TieLine, b: TieLine) -> bool:
        return a.branches == b.branches and np.abs(np.subtract(a.nodes, b.nodes)).max() <= _MAX_NODE_SHIFT

    return [
        tie_line
        for tie_line in isotherm.tie_lines
        if not any(is_match(tie_line, other) for other in reference.tie_lines)
    ]


def _solve_triple_point(
    branches: Sequence[Branch],
    grid: Array,
    tie_lines: tuple[TieLine, TieLine],
    endpoint: int,
    temperature_min: float,
    temperature_max: float,
) -> float:
    """The temperature at which two tie lines meet at their common `endpoint`, by the secant method."""
    branch_indices, at_grid_boundary, nodes = (
        np.array([field, field]) for field in zip(*tie_lines, strict=True)
    )
    log_densities = grid[nodes]
    temperatures = np.array([temperature_min, temperature_max])
    for _ in range(_SECANT_STEPS):
        log_densities = refine_common_tangent(
            branches, branch_indices, at_grid_boundary, log_densities, temperatures[:, None]
        )
        residual = log_densities[:, 0, endpoint] - log_densities[:, 1, endpoint]
        with np.errstate(all="ignore"):
            root = temperatures[1] - residual[1] * np.diff(temperatures)[0] / np.diff(residual)[0]
        if not abs(root / temperature_min - 1) < _SCAN_STEP:
            return (temperature_min + temperature_max) / 2
        if abs(root / temperatures[1] - 1) < _SECANT_TOLERANCE:
            break
        temperatures = np.array([root * (1 - _SECANT_OFFSET), root])
    return float(root)
