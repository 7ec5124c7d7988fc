"""The residuals of one phase against the table's nodes, its imported interpolant and its ambient state."""

import numpy as np
import torch

from eosplug.core.units import AMBIENT_TEMPERATURE
from eosplug.fitting.tables.constraints import Collocation
from eosplug.fitting.tables.data import TableData
from eosplug.fitting.tables.objective import ENERGY, FREE_ENERGY, PRESSURE_VOLUME, LinearTerm
from eosplug.fitting.tables.tolerances import stack_targets
from eosplug.models.jets import to_log_coordinates
from eosplug.tabulation.grid_import.reference_states import find_ambient, is_condensed

MAX_BATCH_SIZE = 4500  # a phase with more nodes is sampled
_POOL_SIZE = 24_000  # nodes, from which each round draws its batch
_COVERAGE_BIN_COUNT = 24  # along each axis
_REFERENCE_TOLERANCE_FACTORS = (10.0, 20.0, 20.0)  # for the imported A, P and e between the nodes
_AMBIENT_STRAINS = np.linspace(0.001, 0.02, 12)
_AMBIENT_TOLERANCE = 1e-4  # in ln(rho)
_AMBIENT_HEATING = 0.1  # in ln T, over which cv and dP/dT are matched
_HEATING_TOLERANCE = 0.02  # of the change in e


def build_node_term(data: TableData, index: int, rng: np.random.Generator) -> LinearTerm:
    """Return the errors in PV and e at a sample of the phase's nodes: half by number, and half by area."""
    is_selected = data.select_phase_nodes(index)
    x = data.x[is_selected]
    sample = np.arange(len(x))
    if len(x) > MAX_BATCH_SIZE:
        coordinates = [
            np.arcsinh(x[:, 0] + np.log(data.reference_density)),
            np.logaddexp(x[:, 1], np.log(data.reference_temperature)),
        ]
        rows, columns = (
            np.digitize(u, np.linspace(u.min(), u.max(), _COVERAGE_BIN_COUNT)) for u in coordinates
        )
        cells = rows * (_COVERAGE_BIN_COUNT + 1) + columns
        by_area = 1 / np.bincount(cells)[cells]
        sample = rng.choice(sample, _POOL_SIZE, p=(by_area / by_area.sum() + 1 / len(x)) / 2)
    grid = data.clean.grid
    fields = stack_targets(grid.rho, grid.pressure, grid.energy), data.tolerances
    targets, scales = (values[:, is_selected][:, sample] for values in fields)
    return LinearTerm.from_points(x[sample], [PRESSURE_VOLUME, ENERGY], targets, scales)


def build_reference_term(data: TableData, collocation: Collocation, index: int) -> LinearTerm:
    """Return weak residuals from the imported table, which fix the entropy's constant and fill wide cells."""
    is_known = collocation.is_reliable & ~data.segmentation.is_near_transition[collocation.nodes]
    is_selected = (collocation.labels == index) & collocation.is_in_domain & is_known
    state = collocation.state
    targets = np.array([state.free_energy, state.pressure / state.rho, state.energy])
    scales = (
        data.tolerances[:, *collocation.nodes][[1, 0, 1]] * np.array(_REFERENCE_TOLERANCE_FACTORS)[:, None]
    )
    return LinearTerm.from_points(
        collocation.x[is_selected],
        [FREE_ENERGY, PRESSURE_VOLUME, ENERGY],
        targets[:, is_selected],
        scales[:, is_selected],
    )


def build_ambient_terms(data: TableData, index: int) -> list[LinearTerm]:
    """Return the errors along the ambient isentrope, if it has the phase `index`: of PV, and on heating."""
    ambient = find_ambient(data.clean)
    if not (ambient and is_condensed(ambient)):
        return []
    x = to_log_coordinates(np.array(ambient.rho), np.array(AMBIENT_TEMPERATURE)) + np.outer(
        _AMBIENT_STRAINS, [-1, ambient.gruneisen]
    )
    heated_x = x + np.array([0.0, _AMBIENT_HEATING])
    state, heated = map(data.evaluate_reference, (x, heated_x))
    scale = _AMBIENT_TOLERANCE * ambient.sound_speed**2
    term = LinearTerm.from_points(x, [PRESSURE_VOLUME], state.pressure / state.rho, np.full(len(x), scale))
    changes = np.array([(heated.pressure - state.pressure) / state.rho, heated.energy - state.energy])
    scales = _HEATING_TOLERANCE * np.abs(changes[[1, 1]])
    heating = LinearTerm.from_points(heated_x, [PRESSURE_VOLUME, ENERGY], changes, scales).subtract_at(x)
    is_own = (data.labels[data.find_nearest_nodes(x[-1:])] == index) & (state.isothermal_modulus > 0)
    is_own &= data.box.contains_points(x)
    is_heated_own = is_own & (data.labels[data.find_nearest_nodes(heated_x)] == index)
    is_heated_own &= heated.phase == state.phase
    return [
        term.select_points(torch.as_tensor(is_own)),
        heating.select_points(torch.as_tensor(is_heated_own)),
    ]
