"""The condition of equal Gibbs energy, at the pressures and temperatures where a table has mixtures."""

from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import NDArray

from eosplug.core.state import Array, Mask
from eosplug.fitting.tables.data import TableData
from eosplug.fitting.tables.objective import FREE_ENERGY, LinearTerm, evaluate_with_gradient
from eosplug.fitting.tables.segmentation import DOME, MIXTURE, Labels
from eosplug.models.derivatives import Branch
from eosplug.models.model import to_float64_tensor

_NEWTON_STEPS = 12
_MAX_NEWTON_STEP = 0.1  # in ln V
_DIFFERENCE_STEP = 1e-5  # in ln V
_VOLUME_TOLERANCE = 1e-6
_MAX_POINT_COUNT = 300  # of one coexistence curve
_MIN_FRACTION = 0.1  # of each phase at a node that counts as a mixture
_MIN_BAND_WIDTH = 2e-3  # in ln V: a narrower one may be an error of the fits
_GIBBS_TOLERANCE = 1e-3  # in R T, between condensed phases
_MIN_GIBBS_FRACTION = 0.15  # of that, where the plateau's pressure needs more
_MIN_WORK_FRACTION = 0.01  # of the tolerance of PV, which limits the accuracy of G
_SOLID_TRANSITION_FACTOR = 10.0  # so that melting and sublimation prevail where transitions conflict
_VAPOUR_TOLERANCE = 5e-3  # relative, in the vapour pressure
_MIN_VAPOUR_DENSITY = 1e-22  # over the reference density. Files have a floor on the pressure near it.


def solve_log_volume(branch: Branch, pressure: Array, x: Array) -> tuple[Array, Array, Mask]:
    """Return points at `pressure` on the isotherms of `x`, A and its gradient there, and which converged."""
    x = x.copy()
    for _ in range(_NEWTON_STEPS):
        stencil = to_float64_tensor([x, x + np.array([_DIFFERENCE_STEP, 0.0])])
        values, displaced = evaluate_with_gradient(branch, stencil).numpy()
        work = pressure * np.exp(x[:, 0])
        curvature = (displaced[:, 1] - values[:, 1]) / _DIFFERENCE_STEP + work
        is_stable = curvature - work > values[:, 1]
        step = -(values[:, 1] + work) / np.maximum(
            curvature, np.maximum(curvature - work - values[:, 1], 1e-300)
        )
        is_converged = is_stable & (np.abs(step) < _VOLUME_TOLERANCE)
        if (is_converged | ~is_stable).all():
            break
        limit = np.where(work > curvature / 2, 1.0, _MAX_NEWTON_STEP)
        x[:, 0] += np.where(is_stable & ~is_converged, step.clip(-limit, limit), 0.0)
    return x, values, is_converged


def _subsample_indices(is_selected: Mask, count: int) -> NDArray[np.intp]:
    index = np.flatnonzero(is_selected)
    return index[:: 1 + index.size // count]


def _list_crossings(data: TableData, index: int, other: int) -> tuple[tuple[Labels, Labels], Array, Array]:
    """Return the nodes at which isotherms pass between two phases, and the points of each phase beside them.

    Where an isotherm has no node on the transition's plateau, both nodes beside the transition are listed.
    """
    crossings = []
    for column, labels in enumerate(data.labels.T):
        rows = np.flatnonzero(labels != MIXTURE)
        pairs = np.column_stack([rows[:-1], rows[1:]])
        for pair in (
            *pairs[(labels[pairs] == (index, other)).all(1)],
            *pairs[(labels[pairs] == (other, index)).all(1), ::-1],
        ):
            candidates = pair if np.ptp(pair) == 1 else [pair.sum() // 2]
            crossings += [
                (column, row, *pair)
                for row in candidates
                if data.is_valid[row, column] & data.is_in_domain[row, column]
            ]
    columns, *rows_by_role = np.reshape(crossings, (-1, 4)).astype(int).T
    node_rows, own_rows, other_rows = rows_by_role
    return (node_rows, columns), data.x[own_rows, columns], data.x[other_rows, columns]


def build_transition_term(
    data: TableData, index: int, branch: Branch, fitted: Mapping[int, Branch]
) -> LinearTerm:
    """Return the errors in the Gibbs energy of `branch` at its transitions to the phases `fitted`.

    A node gives a point of a transition if its volume lies between those of both phases at its P and T.
    """
    rows = [np.empty((0, 4))]
    for other_index, other_branch in fitted.items():
        nodes, own_x, other_x = _list_crossings(data, index, other_index)
        if len(own_x) == 0:
            continue
        pressure, log_volume = (values[nodes] for values in (data.clean.grid.pressure, data.x[..., 0]))
        is_on_plateau = data.labels[nodes] == MIXTURE
        cell_width = np.abs(other_x[:, 0] - own_x[:, 0])
        own_x, _, is_own_converged = solve_log_volume(branch, pressure, own_x)
        other_x, other, is_converged = solve_log_volume(other_branch, pressure, other_x)
        with np.errstate(all="ignore"):
            fraction = (log_volume - own_x[:, 0]) / (other_x[:, 0] - own_x[:, 0])
        width = np.abs(other_x[:, 0] - own_x[:, 0])
        is_in_band = (np.abs(fraction - 0.5) < 0.5 - _MIN_FRACTION) & (width > _MIN_BAND_WIDTH)
        is_mixture = is_own_converged & is_converged & (is_on_plateau | is_in_band & (width < 2 * cell_width))
        volume_change = np.exp(other_x[:, 0]) - np.exp(own_x[:, 0])
        # An error in G moves the plateau's pressure by itself over the change in volume.
        by_pressure = data.tolerances[0][nodes] * np.abs(volume_change) / np.exp(log_volume)
        by_temperature = _GIBBS_TOLERANCE * data.gas_constant * np.exp(own_x[:, 1])
        scales = by_pressure.clip(_MIN_GIBBS_FRACTION * by_temperature, by_temperature)
        scales = np.maximum(scales, _MIN_WORK_FRACTION * data.tolerances[0][nodes])
        scales *= 1.0 if data.fluid_index in (index, other_index) else _SOLID_TRANSITION_FACTOR
        values = np.column_stack([own_x, other[:, 0] + pressure * volume_change, scales])
        rows.append(values[_subsample_indices(is_mixture, _MAX_POINT_COUNT)])
    values = np.vstack(rows)
    return LinearTerm.from_points(values[:, :2], [FREE_ENERGY], values[:, 2], values[:, 3])


def build_vapour_term(data: TableData, index: int, branch: Branch, fluid: Branch | None) -> LinearTerm:
    """Return the errors in the Gibbs energy of the phase `index` against the vapour, on the dome's plateaus.

    `fluid` is None if `branch` is the fluid itself.
    """
    grid = data.clean.grid
    dome = data.clean.dome
    gas_constant = data.gas_constant
    rows = np.argmax(
        (grid.pressure >= 0) & (np.arange(grid.rho.size)[:, None] >= dome.condensed_start), axis=0
    )
    ideal_rho = dome.plateau_pressure / (gas_constant * grid.temperature)
    is_selected = (ideal_rho > _MIN_VAPOUR_DENSITY * data.reference_density) & (
        data.labels[rows, np.arange(rows.size)] == index
    )
    is_selected &= ((data.labels == DOME) & data.is_in_domain).any(axis=0)
    # A plateau whose pressure hardly rises with T is a floor.
    with np.errstate(all="ignore"):
        is_selected &= np.gradient(np.log(ideal_rho), np.log(grid.temperature)) > 1
    columns = _subsample_indices(is_selected, _MAX_POINT_COUNT)
    if columns.size == 0 or not data.has_vapour:
        return LinearTerm.create_empty()
    pressure = dome.plateau_pressure[columns]
    x = data.x[rows[columns], columns]
    vapour_x = np.column_stack([-np.log(ideal_rho[columns] / 3), x[:, 1]])
    x, _, is_converged = solve_log_volume(branch, pressure, x)
    vapour_x, vapour, is_vapour_converged = solve_log_volume(fluid or branch, pressure, vapour_x)
    is_valid = is_converged & is_vapour_converged & (vapour_x[:, 0] > x[:, 0] + _MAX_NEWTON_STEP)
    work = pressure * (np.exp(vapour_x[:, 0]) - np.exp(x[:, 0]))
    scales = _VAPOUR_TOLERANCE * gas_constant * np.exp(x[:, 1])
    term = LinearTerm.from_points(x, [FREE_ENERGY], work + (vapour[:, 0] if fluid else 0.0), scales)
    if fluid is None:
        term = term.subtract_at(vapour_x)
    return term.select_points(torch.as_tensor(is_valid))
