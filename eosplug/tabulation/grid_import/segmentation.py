"""Detection of a grid's vapour dome from the pressures along each isotherm."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from eosplug.core.grid import Grid
from eosplug.core.state import Array, Mask

Indices = NDArray[np.int64]
_Split = tuple[int, int, float]  # the fields of `Dome` for one isotherm
_FLAT_SLOPE = 2e-3  # the maximum dln(P)/dln(rho) of a plateau
_MAX_NOISE = 2e-3  # relative, of P on a plateau
_FILE_PRECISION = 1e-6  # the relative rounding error of a file's values
_MAX_GAS_FACTOR = 2.0  # the maximum P / (rho cv T) of a gas
_MAX_GAS_MODULUS = 5.0  # the maximum bulk modulus of a gas, over rho cv T
_MIN_GAS_FACTOR = 3e-4  # the minimum P / (rho cv T) of a gas
_MIN_MODULUS_JUMP = 1e3  # over two edges, where a file's P has a floor instead of a plateau
_GAS_DENSITY_FRACTION = 0.01  # of the condensed density: where the dome of such a file is taken to start
_MIN_WIDTH = 1.5  # the density ratio of a dome that starts at the minimum density and has a high pressure
_MAX_PRESSURE_RATIO = 0.05  # of P to the condensed bulk modulus, in a narrower dome
# The bounds of the cavitation density, over the density at zero pressure.
_MIN_CAVITATION_RATIO = 0.75
_MAX_CAVITATION_RATIO = 0.97


class Dome(NamedTuple):
    """For each isotherm, the nodes between its vapour and its condensed branch.

    An isotherm with none has zero for both indices. A condensed branch includes its states in tension.
    """

    vapour_stop: Indices
    condensed_start: Indices
    plateau_pressure: Array  # NaN where the nodes between are a van der Waals loop, or there are none

    def compute_interior_mask(self, rho_count: int) -> Mask:
        index = np.arange(rho_count)[:, None]
        return (index >= self.vapour_stop) & (index < self.condensed_start)

    def compute_mixture_mask(self, rho_count: int) -> Mask:
        """The interior nodes that belong to no branch of the free energy, unlike those of a loop."""
        return self.compute_interior_mask(rho_count) & np.isfinite(self.plateau_pressure)

    def remove_tension(self, grid: Grid, cavitation_density: float) -> "Dome":
        """This dome with each plateau extended over the metastable states below `cavitation_density`."""
        index = np.arange(grid.rho.size)[:, None]
        is_kept = (grid.pressure >= self.plateau_pressure) | (grid.rho[:, None] >= cavitation_density)
        start = np.argmax(is_kept & (index >= self.condensed_start), axis=0)
        return self._replace(
            condensed_start=np.maximum(start * np.isfinite(self.plateau_pressure), self.condensed_start)
        )

    def select_subset(self, rows: Indices, columns: Indices) -> "Dome":
        """The dome of the grid that keeps only `rows` and `columns`."""
        stop, start = (np.searchsorted(rows, index[columns]) for index in self[:2])
        return Dome(stop, start, self.plateau_pressure[columns])


def find_flat_edges(rho: Array, pressure: Array, thermal_energy: Array | float = 0.0) -> Mask:
    """Return the mask of the edges along axis 0 over which `pressure` is constant.

    Where P is far below that of a gas with cv T = `thermal_energy`, the test also allows for noise.
    """
    width = np.diff(np.log(rho)).reshape(-1, *[1] * (pressure.ndim - 1))
    magnitude = np.abs(pressure[1:])
    noise = _MAX_NOISE * np.minimum(magnitude, rho[1:].reshape(width.shape) * thermal_energy * width)
    return np.abs(np.diff(pressure, axis=0)) <= (_FLAT_SLOPE * width + _FILE_PRECISION) * magnitude + noise


def find_runs(is_selected: Mask) -> Indices:
    """The (start, stop) of each run of True."""
    return np.flatnonzero(np.diff(is_selected, prepend=False, append=False)).reshape(-1, 2)


def _split_at_pressure_floor(rho: Array, pressure: Array, modulus: Array, node: int) -> _Split | None:
    """Split an isotherm whose P has a floor instead of a plateau, and whose modulus jumps at `node`."""
    if node < 2 or modulus[node] < _MIN_MODULUS_JUMP * modulus[node - 2]:
        return None
    return int(np.searchsorted(rho, _GAS_DENSITY_FRACTION * rho[node])), node + 1, float(pressure[node])


def _find_condensed_start(pressure: Array, is_flat: Mask, is_gas: Mask, peak: int) -> int | None:
    """Return the first condensed node after the vapour's `peak`, or None if no gas lies between them."""
    is_low = pressure <= max(pressure[peak], 0.0) * (1 + 10 * _FLAT_SLOPE)
    is_low[peak + 1 :] |= np.logical_and.accumulate(is_flat[peak:])
    stop = int(np.flatnonzero(is_low)[-1]) + 1
    if not is_gas[peak:stop].any():
        return None
    start = stop - 1 - int(np.argmin(pressure[peak:stop][::-1]))
    while start < is_flat.size and is_flat[start]:
        start += 1
    return start + bool(is_flat[start - 1])


def _split_at_plateau(pressure: Array, is_flat: Mask, peak: int, start: int) -> _Split:
    """Split at the longest plateau between `peak` and `start`, or as a loop if few edges there are flat."""
    runs = find_runs(is_flat[peak:start])
    if 2 * np.sum(is_flat[peak:start]) < start - peak - 1 or runs.size == 0:
        return peak + 1, start, np.nan
    plateau = float(pressure[peak + runs[np.argmax(np.diff(runs)), 0]])
    return int(np.sum(pressure[:peak] < plateau)), start, plateau


def _split_isotherm(rho: Array, pressure: Array, thermal_energy: float) -> _Split | None:
    """Locate the dome on one isotherm of finite pressures, if any. `thermal_energy` is a typical cv T."""
    is_flat = find_flat_edges(rho, pressure, thermal_energy)
    modulus = np.diff(pressure) / np.diff(np.log(rho))
    is_expanded = np.logical_or.accumulate(pressure[::-1] <= 0)[::-1]
    is_gas = (pressure < _MAX_GAS_FACTOR * rho * thermal_energy) | is_expanded
    is_condensed = (modulus > _MAX_GAS_MODULUS * rho[1:] * thermal_energy) | (pressure[:-1] < 0)
    is_rising = (modulus > 0) & ~is_flat
    peak = int(np.argmax(~is_rising | is_condensed))  # the last node of the vapour branch
    if is_rising[peak]:
        has_floor = is_condensed[peak] and is_gas[peak]
        return _split_at_pressure_floor(rho, pressure, modulus, peak) if has_floor else None

    start = _find_condensed_start(pressure, is_flat, is_gas, peak)
    if start is None:
        return None
    if start >= rho.size - 1:  # the last node represents a condensed phase at or above the maximum density
        start = rho.size - 1
    elif peak == 0:
        is_narrow = rho[start] < _MIN_WIDTH * rho[0]
        if is_narrow and pressure[0] > _MAX_PRESSURE_RATIO * modulus[start]:
            return None
    if peak > 0 and pressure[0] < _MIN_GAS_FACTOR * rho[0] * thermal_energy:  # an interpolation to rho = 0
        return 0, start, 0.0
    return _split_at_plateau(pressure, is_flat, peak, start)


def find_dome(grid: Grid, pressure: Array, typical_cv: float) -> Dome:
    """The dome of `grid`, whose `pressure` is NaN at invalid nodes."""
    count = grid.temperature.size
    dome = Dome(np.zeros(count, np.int64), np.zeros(count, np.int64), np.full(count, np.nan))
    votes = np.zeros(count)
    for j, isotherm in enumerate(pressure.T):
        valid_rows = np.flatnonzero(np.isfinite(isotherm))
        if valid_rows.size < 3:
            continue
        if split := _split_isotherm(
            grid.rho[valid_rows], isotherm[valid_rows], typical_cv * grid.temperature[j]
        ):
            nodes = np.r_[-1, valid_rows, grid.rho.size]
            dome.vapour_stop[j] = nodes[split[0]] + 1
            dome.condensed_start[j] = nodes[split[1] + 1]
            dome.plateau_pressure[j] = split[2]
        votes[j] = 1 if split or isotherm[valid_rows[0]] < 0 else -1
    # A dome extends from the coldest isotherm. Isolated hotter plateaus are left to `clean_grid`.
    stop = int(np.argmax(np.append(0, np.cumsum(votes))))
    dome.vapour_stop[stop:] = 0
    dome.condensed_start[stop:] = 0
    dome.plateau_pressure[stop:] = np.nan
    return dome


def choose_cavitation_density(grid: Grid, dome: Dome, ambient_rho: float) -> float | None:
    """Return the minimum density of states in tension that keeps the most nodes of `grid`, or None."""
    is_interior = dome.compute_interior_mask(grid.rho.size)
    is_tension = (
        (grid.pressure < 0) & ~is_interior & (np.arange(grid.rho.size)[:, None] >= dome.condensed_start)
    )
    if not (is_tension.any() and is_interior.any()):
        return None
    coldest_tension = is_tension[:, np.argmax(is_tension.any(axis=0))]
    zero_pressure_rho = grid.rho[np.flatnonzero(coldest_tension)[-1]]
    net_node_count = np.cumsum((is_tension.sum(axis=1) - is_interior.sum(axis=1))[::-1])[::-1]
    density = grid.rho[
        np.argmax(np.where(grid.rho >= _MIN_CAVITATION_RATIO * zero_pressure_rho, net_node_count, -np.inf))
    ]
    return float(max(min(density, _MAX_CAVITATION_RATIO * min(zero_pressure_rho, ambient_rho)), grid.rho[0]))
