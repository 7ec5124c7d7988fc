"""From a table in density and energy to a `Grid`, by resampling its isochores onto one temperature axis."""

import bisect

import numpy as np
from numpy.typing import NDArray

from eosplug.core.errors import EosError
from eosplug.core.grid import EnergyNodes, Grid
from eosplug.core.state import Array
from eosplug.formats.assemble import select_axis_indices

# Inverted tables reach 1e-27 K next to the cold curve, which would use up most of a geometric axis.
_MIN_TEMPERATURE = 0.01
_MAX_MAGNITUDE = 1e50  # a larger value is a placeholder, and would overflow the interpolant
_MAX_REFINEMENT = 4  # temperatures per energy node of an isochore


def build_grid_from_energy_nodes(name: str, layout: str, nodes: EnergyNodes, location: str) -> Grid:
    """Return a grid that holds `nodes`, and P and e resampled onto a geometric temperature axis.

    Values are NaN outside the temperature range of their isochore. Error messages start with `location`.
    """
    from scipy.interpolate import PchipInterpolator  # slow to import

    rows = select_axis_indices(nodes.rho, "density", location)
    arrays = np.array(nodes[1:])[:, rows]
    arrays[~(np.abs(arrays) < _MAX_MAGNITUDE)] = np.nan
    nodes = EnergyNodes(nodes.rho[rows], *arrays)
    is_valid = np.isfinite(arrays).all(axis=0) & (nodes.temperature > 1 / _MAX_MAGNITUDE)
    selections = {}
    for row, valid in enumerate(is_valid):
        columns = np.flatnonzero(valid)
        columns = columns[_find_increasing_subsequence(nodes.temperature[row, columns].tolist())]
        if len(columns) > 1 and nodes.temperature[row, columns[-1]] > _MIN_TEMPERATURE:
            selections[row] = columns
    if len(selections) < 2:
        raise EosError(f"{location}: the temperature increases with energy on fewer than two isochores.")
    temperature = _make_temperature_axis(
        [nodes.temperature[row, columns] for row, columns in selections.items()]
    )
    pressure, energy = np.full((2, len(rows), len(temperature)), np.nan)
    for row, columns in selections.items():
        # Not in logarithms: next to the cold curve the nodes are far apart in log T, but P and e are almost
        # linear in T. Logarithms put errors of up to 46% into the thermal pressure of HM80 rock.
        values = [nodes.pressure[row, columns], nodes.energy[row, columns]]
        interpolate = PchipInterpolator(nodes.temperature[row, columns], values, axis=1, extrapolate=False)
        pressure[row], energy[row] = interpolate(temperature)
    return Grid(name, layout, nodes.rho, temperature, pressure, energy, energy_nodes=nodes)


def _find_increasing_subsequence(values: list[float]) -> NDArray[np.intp]:
    """Return the indices of a longest strictly increasing subsequence of `values`.

    Of a run that is clamped at either end, it keeps the entry next to the unclamped ones.
    """
    while len(values) > 1 and values[-1] == values[-2]:
        values.pop()
    tails: list[int] = []  # the last index of the best subsequence of each length
    predecessors = []
    for index, value in enumerate(values):
        length = bisect.bisect_left(tails, value, key=values.__getitem__)
        predecessors.append(tails[length - 1] if length else -1)
        tails[length : length + 1] = [index]
    indices = tails[-1:]
    while indices and predecessors[indices[-1]] >= 0:
        indices.append(predecessors[indices[-1]])
    return np.array(indices[::-1], dtype=np.intp)


def _make_temperature_axis(isochores: list[Array]) -> Array:
    """Return a geometric axis over the temperatures of all `isochores`, with their median step in log T."""
    lower = max(min(knots[0] for knots in isochores), _MIN_TEMPERATURE)
    upper = max(knots[-1] for knots in isochores)
    step = np.median(np.concatenate([np.diff(np.log(knots)) for knots in isochores]))
    knot_count = max(map(len, isochores))
    count = np.clip((np.log(upper) - np.log(lower)) / step + 1, knot_count, _MAX_REFINEMENT * knot_count)
    return np.geomspace(lower, upper, round(count))
