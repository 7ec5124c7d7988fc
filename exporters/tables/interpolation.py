"""The interpolation schemes of host codes, vectorised, to measure the error of an export.

Tables are indexed [x, y]. Past the end of an axis, its last cell is extrapolated.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from eosplug.core.state import Array

Indices = NDArray[np.intp]
Interpolator = Callable[[Array, Array, Array, Array, Array], Array]  # (x_nodes, y_nodes, table, x, y)
_BISECTION_COUNT = 40


def locate_cells(nodes: Array, x: Array) -> tuple[Indices, Array]:
    """Return the index of the cell that holds each `x`, and the fractional position in it."""
    index = np.clip(np.searchsorted(nodes, x, side="right") - 1, 0, len(nodes) - 2)
    return index, (x - nodes[index]) / (nodes[index + 1] - nodes[index])


def interpolate_linearly(low: Array, high: Array, fraction: Array) -> Array:
    return low + fraction * (high - low)


def interpolate_bilinear(x_nodes: Array, y_nodes: Array, table: Array, x: Array, y: Array) -> Array:
    """The scheme of FLASH, Spiner and Athena++, each in its own coordinates."""
    (i, u) = locate_cells(x_nodes, x)
    (j, v) = locate_cells(y_nodes, y)
    return interpolate_linearly(
        interpolate_linearly(table[i, j], table[i, j + 1], v),
        interpolate_linearly(table[i + 1, j], table[i + 1, j + 1], v),
        u,
    )


def interpolate_birational(x_nodes: Array, y_nodes: Array, table: Array, x: Array, y: Array) -> Array:
    """EOSPAC's default: rational functions along the four edges of a cell, joined as a Coons patch."""
    (i, u) = locate_cells(x_nodes, x)
    (j, v) = locate_cells(y_nodes, y)
    along_x = [_compute_rational_term(x_nodes, table, i, j + offset, u) for offset in (0, 1)]
    along_y = [_compute_rational_term(y_nodes, table.T, j, i + offset, v) for offset in (0, 1)]
    bilinear = interpolate_bilinear(x_nodes, y_nodes, table, x, y)
    return (
        bilinear
        + interpolate_linearly(along_x[0], along_x[1], v)
        + interpolate_linearly(along_y[0], along_y[1], u)
    )


def _compute_rational_term(nodes: Array, table: Array, cell: Indices, column: Indices, u: Array) -> Array:
    """Return what the rational function adds to the chord of `cell` along the first axis of `table`.

    It is a parabola whose curvature mixes the second differences at the two ends of the cell, with more
    weight on the smaller one. A boundary node takes the second difference of its neighbour.
    """

    def compute_second_difference(node: Indices) -> Array:
        k = np.clip(node, 1, len(nodes) - 2)
        below = (table[k, column] - table[k - 1, column]) / (nodes[k] - nodes[k - 1])
        above = (table[k + 1, column] - table[k, column]) / (nodes[k + 1] - nodes[k])
        return (above - below) / (nodes[k + 1] - nodes[k - 1])

    left = compute_second_difference(cell)
    right = compute_second_difference(cell + 1)
    left_weight = (1 - u) * np.abs(right)
    right_weight = u * np.abs(left)
    total = left_weight + right_weight
    fraction = np.divide(right_weight, total, out=np.zeros_like(total), where=total > 0)
    return interpolate_linearly(left, right, fraction) * u * (u - 1) * (nodes[cell + 1] - nodes[cell]) ** 2


def invert_second_axis(
    interpolate: Interpolator, x_nodes: Array, y_nodes: Array, table: Array, x: Array, target: Array
) -> Array:
    """Return the y at which the interpolant, increasing in y, equals `target`, or the nearest bound."""
    indices = np.arange(len(y_nodes))
    low = np.zeros_like(x)
    high = np.full_like(x, indices[-1])
    for _ in range(_BISECTION_COUNT):
        middle = (low + high) / 2
        below = interpolate(x_nodes, y_nodes, table, x, np.interp(middle, indices, y_nodes)) < target
        low = np.where(below, middle, low)
        high = np.where(below, high, middle)
    return np.interp(low, indices, y_nodes)


def interpolate_swift(
    log_rho_nodes: Array, log_energies: Array, log_table: Array, log_rho: Array, log_energy: Array
) -> tuple[Array, Array]:
    """Interpolate as SWIFT's `planetary/sesame.h` does: in log u on two isochores, then in log rho.

    Return the interpolant, which SWIFT uses for T, and the variant that it uses for P and c. That takes
    the colder nodes of the cell if u is below either isochore or the value decreases along one.
    """
    row, u = locate_cells(log_rho_nodes, log_rho)
    interpolated = []
    colder = []
    use_colder = np.zeros(row.shape, dtype=bool)
    for i in (row, row + 1):
        j = _search_rows(log_energies, i, log_energy)
        width = log_energies[i, j + 1] - log_energies[i, j]
        v = np.divide(log_energy - log_energies[i, j], width, out=np.ones_like(width), where=width > 0)
        interpolated.append(interpolate_linearly(log_table[i, j], log_table[i, j + 1], v))
        colder.append(log_table[i, j])
        use_colder |= (v < 0) | (log_table[i, j] > log_table[i, j + 1])
    unguarded = interpolate_linearly(interpolated[0], interpolated[1], u)
    return unguarded, np.where(
        use_colder & (row > 0), interpolate_linearly(colder[0], colder[1], u), unguarded
    )


def _search_rows(table: Array, row: Indices, target: Array) -> Indices:
    """Return the cell of each increasing `row` of `table` that holds `target`."""
    low = np.zeros_like(row)
    high = np.full_like(row, table.shape[1] - 1)
    while (high - low > 1).any():
        middle = (low + high) // 2
        below = table[row, middle] <= target
        low = np.where(below, middle, low)
        high = np.where(below, high, middle)
    return low
