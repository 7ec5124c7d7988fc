"""The mean P and e along the edges of a grid, subsampled to the size limit of the least-squares fit."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.special import exprel

from eosplug.core.state import Array, Mask
from eosplug.tabulation.grid_import.cleaning import CleanGrid
from eosplug.tabulation.grid_import.quadrature import compute_edge_means, fit_power_laws
from eosplug.tabulation.grid_import.segmentation import Indices

_MAX_RHO_COUNT = 500  # isochores in the fit
_MAX_TEMPERATURE_COUNT = 240  # isotherms in the fit
_MAX_TEMPERATURE_RATIO = 4.0  # of adjacent isotherms, above which the step is subdivided
_SUBDIVIDED_RATIO = 1.3  # of adjacent isotherms after subdivision
VAPOUR_EXPONENT_BOUNDS = 0.3, 1.0  # of P in rho
_GAS_WEIGHT = 0.03  # of a step in ln(rho) in an ideal gas, relative to one in condensed matter
_HOT_WEIGHT = 0.4  # of a step in ln(T) far from the condensed states' range
_BOUNDARY_WEIGHT = 3.0  # of a step in ln(rho) of the dome's condensed side
_SPACING_GROWTH = 1.04  # in each iteration of the subsampling
_NONIDEALITY_WINDOW = 5  # edges
_MAX_BOUNDARY_STEP = 0.05  # in ln(rho): the largest step of the dome's boundary that adds weight


class Edges(NamedTuple):
    """Means over v along isotherms, and over 1 / T along isochores. Arrays are [rho, T], less one edge."""

    pressure: Array
    energy: Array
    is_interpolated: Mask  # for each isotherm, whether it was inserted between those of the file


def mark_edges(is_selected: Mask) -> tuple[Mask, Mask]:
    """The edges along isotherms, and along isochores, that have a node in `is_selected`."""
    return is_selected[1:] | is_selected[:-1], is_selected[:, 1:] | is_selected[:, :-1]


def _subsample_nodes(lengths: Array, max_count: int) -> Indices:
    """Return at most `max_count` nodes, including the first and last, by merging the shortest `lengths`."""
    position = np.append(0.0, np.cumsum(lengths))
    selected = np.arange(position.size)
    spacing = position[-1] / max_count / 16
    while selected.size > max_count:
        nodes = [0]
        while nodes[-1] < position.size - 1:  # the last node within `spacing`, or else the next
            farthest = int(np.searchsorted(position, position[nodes[-1]] + spacing, side="right")) - 1
            nodes.append(max(farthest, nodes[-1] + 1))
        selected = np.array(nodes)
        spacing = _SPACING_GROWTH * spacing
    return selected


def _choose_rows(clean: CleanGrid) -> Indices:
    grid = clean.grid
    width = np.diff(np.log(grid.rho))
    with np.errstate(all="ignore"):
        slope = np.diff(np.log(np.where(clean.is_mixture, np.nan, grid.pressure)), axis=0) / width[:, None]
    nonideality = np.clip(np.nan_to_num(np.abs(slope - 1)) / 4, 0, 1).max(axis=1)
    weights = _GAS_WEIGHT + ndimage.maximum_filter1d(nonideality, _NONIDEALITY_WINDOW)
    if (start := clean.dome.condensed_start).any():
        # Keep more rows along the cold part of the dome's boundary, where P is near zero.
        boundary_rows = start[(start > 0) & (grid.temperature <= grid.temperature[start > 0][-1] / 2)]
        rho = grid.rho[np.minimum(boundary_rows, grid.rho.size - 1)]
        weights *= np.where(
            (grid.rho[1:] > rho.min(initial=np.inf)) & (grid.rho[:-1] < 1.05 * rho.max(initial=0)),
            _BOUNDARY_WEIGHT,
            1.0,
        )
    return _subsample_nodes(width * weights, _MAX_RHO_COUNT)


def _choose_columns(clean: CleanGrid) -> Indices:
    grid = clean.grid
    start = clean.dome.condensed_start
    lengths = np.diff(np.log(grid.temperature))
    if start.any():
        max_dome_temperature = grid.temperature[start > 0][-1]
        is_near = (grid.temperature > max_dome_temperature / 8) & (
            grid.temperature < 1.5 * max_dome_temperature
        )
        lengths *= np.where(is_near[1:], 1.0, _HOT_WEIGHT)
        boundary_steps = np.abs(np.diff(np.log(grid.rho[np.minimum(start, grid.rho.size - 1)])))
        lengths += _BOUNDARY_WEIGHT * np.minimum(boundary_steps, _MAX_BOUNDARY_STEP) * (start[1:] > 0)
    return _subsample_nodes(lengths, _MAX_TEMPERATURE_COUNT)


def _merge_means(x: Array, means: Array, nodes: Indices) -> Array:
    """The means over 1 / x between consecutive `nodes`, from those of each edge along the first axis."""
    weights = -np.diff(1 / x)[:, None]
    return np.add.reduceat(means * weights, nodes[:-1]) / np.add.reduceat(weights, nodes[:-1])


def _compute_pressure_means(clean: CleanGrid) -> Array:
    """The mean P along each isotherm's edges. The vapour's last edge follows a gas up to the plateau."""
    grid = clean.grid
    dome = clean.dome
    means = compute_edge_means(fit_power_laws(grid.rho, grid.pressure, mark_edges(clean.is_mixture)[0]))
    j = np.flatnonzero((dome.vapour_stop > 0) & (dome.plateau_pressure > 0))
    j = j[
        (grid.pressure[dome.vapour_stop[j] - 1, j] > 0)
        & (grid.pressure[np.maximum(dome.vapour_stop[j] - 2, 0), j] > 0)
    ]
    i = dome.vapour_stop[j] - 1
    previous = np.maximum(dome.vapour_stop[j] - 2, 0)
    pressure = grid.pressure[i, j]
    plateau = dome.plateau_pressure[j]
    width = np.log(grid.rho[i + 1] / grid.rho[i])
    growth = np.log(pressure / grid.pressure[previous, j])
    step = np.log(grid.rho[i] / grid.rho[previous])
    exponent = np.clip(np.divide(growth, step, out=np.ones(j.size), where=step > 0), *VAPOUR_EXPONENT_BOUNDS)
    x = np.clip(np.log(plateau / pressure) / exponent, 0.0, width)
    work = pressure * x * exprel((exponent - 1) * x) + plateau * (np.exp(-x) - np.exp(-width))
    means[i, j] = work / -np.expm1(-width)
    return means


def _subdivide_temperatures(clean: CleanGrid) -> CleanGrid:
    """`clean` with more isotherms in each very long step above the dome, where P and e follow power laws."""
    grid = clean.grid
    widths = np.diff(np.log(clean.grid.temperature))
    is_long = (widths > np.log(_MAX_TEMPERATURE_RATIO)) & (clean.dome.condensed_start[:-1] == 0)
    if not is_long.any():
        return clean
    counts = np.where(is_long, np.ceil(widths / np.log(_SUBDIVIDED_RATIO)), 1).astype(int)
    positions = np.interp(
        np.arange(counts.sum() + 1), np.append(0, np.cumsum(counts)), np.arange(counts.size + 1)
    )
    edges = np.minimum(positions.astype(int), counts.size - 1)
    offsets = ((positions - edges) * widths[edges])[:, None]
    is_excluded = mark_edges(clean.is_mixture)[1].T
    pressure, energy = (
        fit_power_laws(grid.temperature, values.T, is_excluded).evaluate_edges(offsets, edges).T
        for values in (grid.pressure, grid.energy)
    )
    clean = clean.select_subset(np.arange(grid.rho.size), positions.astype(int))
    temperature = np.append(grid.temperature[edges[:-1]] * np.exp(offsets[:-1, 0]), grid.temperature[-1])
    return clean._replace(
        grid=replace(clean.grid, temperature=temperature, pressure=pressure, energy=energy, entropy=None)
    )


def integrate_edges(clean: CleanGrid) -> tuple[CleanGrid, Edges]:
    """Return the subsampled grid and the means along its edges, integrated over all the original nodes."""
    file_temperatures = clean.grid.temperature
    clean = _subdivide_temperatures(clean)
    grid = clean.grid
    rows = _choose_rows(clean)
    columns = _choose_columns(clean)
    isochores = fit_power_laws(grid.temperature, grid.energy[rows].T, mark_edges(clean.is_mixture)[1][rows].T)
    return clean.select_subset(rows, columns), Edges(
        _merge_means(
            grid.rho, _compute_pressure_means(clean.select_subset(np.arange(grid.rho.size), columns)), rows
        ),
        _merge_means(grid.temperature, compute_edge_means(isochores), columns).T,
        ~np.isin(grid.temperature[columns], file_temperatures),
    )
