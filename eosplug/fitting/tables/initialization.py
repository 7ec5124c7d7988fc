"""The architecture of a phase's network and the prior on its weights, from the scales of its data."""

import dataclasses
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from scipy.special import expit, logit
from torch import Tensor

from eosplug.core.state import Array, Mask
from eosplug.fitting.networks import Mlp
from eosplug.fitting.tables.data import TableData
from eosplug.fitting.tables.network import MIN_EXPONENT, Backbone, PhaseArchitecture, PhaseNetwork
from eosplug.fitting.tables.objective import ENERGY, Prior, evaluate_with_gradient
from eosplug.fitting.tables.segmentation import MAX_SMOOTH_SOFTENING
from eosplug.fitting.tables.transitions import compute_softening
from eosplug.models.model import to_float64_tensor

# s and y are the logarithms of density and temperature, as in `network`.
_KNOT_SCALE = 0.035  # in s
_KNOT_SPACING = 0.27  # in asinh(s / _KNOT_SCALE)
_KNOT_WIDTH = 0.5  # of the spacing
_MAX_KNOT_COUNT = 26
_MIN_KNOT_LOG_DENSITY = -1.5
_COLD_ISOTHERM_COUNT = 3  # which must all soften in a cell that gets further knots
_MAX_TRANSITION_CELL_COUNT = 10
_TRANSITION_KNOT_POSITIONS = np.array([0.25, 0.75])  # in such a cell
_TRANSITION_KNOT_WIDTH = 0.2  # of the cell
_ANCHOR_LOG_DENSITY = 0.05  # the coldest node near this s sets the stiffness and the offsets
_ANCHOR_TEMPERATURE_WEIGHT = 0.01
_WALL_CLEARANCES = (0.02, 0.02, 0.35)  # between a solid's nodes and its walls, in s, s and y
_NO_WALL = 1e3

_REPULSION_EXPONENTS = (2.6, 0.8)  # at the reference density, and in strong compression
_REPULSION_LOG_DENSITY = 2.0  # midway between those
_ATTRACTION_EXPONENT = 0.9
_GRUNEISEN = 0.9
_OSCILLATOR_WEIGHTS = (0.2, 0.5, 0.6)  # in R. With their powers they give a cv of about 3 R.
_MONATOMIC_CV = 1.5  # in R
_GAS_ENTROPY = 9.0  # in R

_GAS_LOG_DENSITY = -5.0  # a phase with nodes below this s includes a gas
_PROBE_LOG_DENSITY = -18.0  # of the isochore along which its excitations are located
_PLASMA_LOG_TEMPERATURE = 4.0  # a gas with nodes above this y has many excitations
_EXCITATIONS_PER_LOG_TEMPERATURE = 3.6
_EXCITATION_COUNTS = (2, 6, 34)  # of a solid, of a fluid, and the most of a plasma
_MIN_EXCITATION_WEIGHT = 0.01  # in R
_CONDENSED_EXCITATION_WEIGHT = 0.1
_CONDENSED_EXCITATION_RANGE = 1.5  # in y, below the hottest node
_SAHA_LOG_DENSITY = -23.4  # ln(rho R Z / T^1.5) at which free electrons are degenerate, in SESAME units
_MIN_EXCITATION_ENERGY = 3.0
_EXCITATION_WIDTH = 0.6
_EXCITATION_SPREAD = 0.04
_EXCITATION_DENSITY_POWER = 0.95

# The hidden layers, by the least number of nodes that supports them.
_FLUID_WIDTHS = {5_000: (22, 16, 14), 600: (14, 12), 0: (6,)}
_SOLID_WIDTHS = {600: (12, 10), 0: (4,)}
_INPUT_RANGE = 3.4  # of the scaled inputs
_MIN_INPUT_RANGE = 0.1  # of the unscaled ones
_BACKBONE_PRECISION = 0.3
_KNOT_PRECISION = 3.0
_OFFSET_PRECISION = 1e-8
_PERCEPTRON_PRECISION = 0.03


class Excitations(NamedTuple):
    """Steps in the number of particles along the isochore at `log_density`."""

    log_density: float
    centres: Array  # in y
    weights: Array  # in R
    energies: Array  # over R T


def _compute_knots(s: Array, extra_count: int) -> tuple[Array, Array]:
    """Return knots and their widths, closest at the reference density, with `extra_count` beyond `s`."""
    bounds = max(s.min(), min(_MIN_KNOT_LOG_DENSITY, s.max() - 1)), s.max()
    low, high = np.arcsinh(np.array(bounds) / _KNOT_SCALE)
    count = int(np.clip((high - low) / _KNOT_SPACING, 1, _MAX_KNOT_COUNT))
    step = max((high - low) / count, _KNOT_SPACING)
    edges = _KNOT_SCALE * np.sinh(low + step * np.arange(count + 1 + extra_count))
    return (edges[1:] + edges[:-1]) / 2, _KNOT_WIDTH * np.diff(edges)


def _compute_transition_knots(data: TableData, index: int, density: float) -> tuple[Array, Array]:
    """Return further knots and their widths, where the phase's cold isotherms soften within a few cells.

    A table has such a dip at a transition that it smears, or that ends in a critical point.
    """
    grid = data.clean.grid
    is_own = (data.labels == index) & ~data.segmentation.is_near_transition & data.is_in_domain
    is_own &= (grid.pressure > 0) & (grid.rho[:, None] > density)
    is_cold = is_own & (is_own.cumsum(axis=1) <= _COLD_ISOTHERM_COUNT)
    is_soft = is_cold[1:] & is_cold[:-1] & (compute_softening(grid) > MAX_SMOOTH_SOFTENING)
    is_dip = is_soft.sum(axis=1) == _COLD_ISOTHERM_COUNT
    cells = np.flatnonzero(ndimage.binary_dilation(is_dip))[:_MAX_TRANSITION_CELL_COUNT]
    s = np.log(grid.rho / density)
    cell_widths = np.diff(s)[cells, None]
    knots = s[cells, None] + cell_widths * _TRANSITION_KNOT_POSITIONS
    return knots.ravel(), np.broadcast_to(_TRANSITION_KNOT_WIDTH * cell_widths, knots.shape).ravel()


def _locate_gas_excitations(data: TableData, is_selected: Mask, count: int) -> Excitations:
    """Divide the rise of P / (rho R T) along a thin isochore into `count` steps of Saha's form."""
    grid = data.clean.grid
    s = np.log(grid.rho / data.reference_density)
    row = int(np.argmin(np.where(is_selected.any(axis=1), np.abs(s - _PROBE_LOG_DENSITY), np.inf)))
    temperature = grid.temperature[is_selected[row]]
    ideal_pressure = grid.rho[row] * data.gas_constant * temperature
    particles = np.maximum.accumulate(np.maximum(grid.pressure[row, is_selected[row]] / ideal_pressure, 0))
    progress = sum(
        (values - values[0]) / max(np.ptp(values), np.finfo(float).tiny)
        for values in (np.log(temperature), np.sqrt(particles))
    )
    levels = np.linspace(0, np.max(progress), 2 * count + 1)
    weights = np.maximum(np.diff(np.interp(levels[::2], progress, particles)), _MIN_EXCITATION_WEIGHT)
    centres = np.interp(levels[1::2], progress, np.log(temperature))
    electron_density = grid.rho[row] * data.gas_constant * (_CONDENSED_EXCITATION_WEIGHT + np.cumsum(weights))
    energies = _MONATOMIC_CV * centres + _SAHA_LOG_DENSITY - np.log(electron_density)
    centres -= np.log(data.reference_temperature)
    return Excitations(float(s[row]), centres, weights, np.maximum(energies, _MIN_EXCITATION_ENERGY))


def _locate_excitations(
    data: TableData, is_selected: Mask, s: Array, y: Array, is_fluid: bool
) -> Excitations:
    count = _EXCITATION_COUNTS[is_fluid]
    gas_y = y[s < _GAS_LOG_DENSITY]
    if is_fluid and gas_y.size and gas_y.max() == y.max():
        if y.max() > _PLASMA_LOG_TEMPERATURE:
            count = int(np.clip(_EXCITATIONS_PER_LOG_TEMPERATURE * np.ptp(y), *_EXCITATION_COUNTS[1:]))
        return _locate_gas_excitations(data, is_selected, count)
    centres = y.max() - np.linspace(_CONDENSED_EXCITATION_RANGE, 0, count)
    ones = np.ones(count)
    return Excitations(0.0, centres, _CONDENSED_EXCITATION_WEIGHT * ones, _MIN_EXCITATION_ENERGY * ones)


def _compute_walls(data: TableData, index: int, density: float) -> Array:
    """Return a solid's limits in s, s and y. There is one only where the table has another phase beyond."""
    x = data.x[data.labels == index]
    grid = data.clean.grid
    steps = np.diff(np.log(grid.rho))[np.clip(data.find_nearest_nodes(x)[0], 0, grid.rho.size - 2)].max()
    extents = np.array([x[:, 0].max() + steps, steps - x[:, 0].min(), x[:, 1].max()])
    limits = np.array([data.x[0, 0, 0], -data.x[-1, 0, 0], data.x[0, -1, 1]])
    has_wall = extents < limits
    has_wall[:2] &= index != data.fitted_phases[1]  # the largest solid extrapolates well in density
    origins = np.log([1 / density, density, data.reference_temperature])
    return np.where(has_wall, extents + _WALL_CLEARANCES - origins, _NO_WALL)


def _estimate_backbone(
    is_fluid: bool, knots: Array, extra_knot_count: int, excitations: Excitations
) -> Backbone:
    """Return parameters of a typical material, with no pressure at the reference density."""
    stiff, soft = _REPULSION_EXPONENTS
    exponents = soft + (stiff - soft) * expit(2 * (_REPULSION_LOG_DENSITY - knots))
    attraction = _ATTRACTION_EXPONENT if is_fluid else -1.0
    pressure_volume = 1 / (stiff - attraction)  # of each term, in units of the cold energy
    ones = np.ones_like(excitations.centres)
    parameters = {
        "offsets": np.zeros(2),
        "repulsion": np.log([pressure_volume / stiff, stiff - MIN_EXPONENT]),
        "repulsion_knots": np.pad(np.diff(exponents, prepend=stiff), (0, extra_knot_count)),
        "attraction": np.log([pressure_volume / abs(attraction), _ATTRACTION_EXPONENT - MIN_EXPONENT])[
            : 1 + is_fluid
        ],
        "frequency": np.array([-float(is_fluid), np.log(_GRUNEISEN - MIN_EXPONENT)]),
        "frequency_knots": np.zeros(len(knots) + extra_knot_count),
        "oscillator_weights": np.log(_OSCILLATOR_WEIGHTS),
        "oscillator_shifts": np.zeros(len(_OSCILLATOR_WEIGHTS)),
        "gas": np.array([0.0, np.log(_MONATOMIC_CV), _GAS_ENTROPY, 0.0] if is_fluid else []),
        "excitation_weights": np.log(excitations.weights),
        "excitation_centres": excitations.centres,
        "excitation_energies": np.log(excitations.energies),
        "excitation_widths": np.log(_EXCITATION_WIDTH) * ones,
        "excitation_spreads": np.log(_EXCITATION_SPREAD) * ones,
        "excitation_temperature_powers": np.log(_MONATOMIC_CV) * ones,
        "excitation_density_powers": logit(_EXCITATION_DENSITY_POWER) * ones,
    }
    return Backbone(**{name: to_float64_tensor(values) for name, values in parameters.items()})


def _build_prior(backbone: Backbone, perceptron: Mlp) -> Prior:
    precision = Backbone._make(torch.full_like(values, _BACKBONE_PRECISION) for values in backbone)
    precision.offsets.fill_(_OFFSET_PRECISION)
    precision.repulsion_knots.fill_(_KNOT_PRECISION)
    precision.frequency_knots.fill_(_KNOT_PRECISION)
    zeros = torch.zeros(perceptron.size, dtype=torch.float64)
    return Prior(torch.cat([*backbone, zeros]), torch.cat([*precision, zeros + _PERCEPTRON_PRECISION]))


def _scale_inputs(architecture: PhaseArchitecture, s: Array, y: Array) -> PhaseArchitecture:
    inputs = architecture.compute_inputs(to_float64_tensor(s), to_float64_tensor(y))
    low, high = inputs.aminmax(dim=0)
    centres = inputs.median(dim=0).values
    is_bounded = torch.arange(len(centres)) != 2  # s itself reaches far below its median
    centres = torch.where(is_bounded, (2 * centres + low + high) / 4, centres)
    scales = _INPUT_RANGE / (high - low).clamp(min=_MIN_INPUT_RANGE)
    return dataclasses.replace(architecture, input_centres=centres, input_scales=scales)


def initialize_phase(
    data: TableData, index: int, rng: np.random.Generator
) -> tuple[PhaseNetwork, Prior, Tensor]:
    """Return the first backbone of the phase `index`, the prior, and the perceptron's first weights."""
    is_selected = data.select_phase_nodes(index)
    is_fluid = index == data.fluid_index
    x = data.x[is_selected]
    density = (
        data.reference_density if is_fluid else max(data.reference_density, float(np.exp(-x[:, 0].max())))
    )
    s = -x[:, 0] - np.log(density)
    y = x[:, 1] - np.log(data.reference_temperature)
    anchor = x[[np.argmin(np.abs(s - _ANCHOR_LOG_DENSITY) + _ANCHOR_TEMPERATURE_WEIGHT * y)]]
    state = data.evaluate_reference(anchor)
    knots, widths = _compute_knots(s, 0 if is_fluid else 1)
    extra_knots = _compute_transition_knots(data, index, density)
    excitations = _locate_excitations(data, is_selected, s, y, is_fluid)
    widths_by_count = _FLUID_WIDTHS if is_fluid else _SOLID_WIDTHS
    hidden = next(widths for count, widths in widths_by_count.items() if len(x) >= count)
    perceptron = Mlp(hidden, 4 if s.min() < _GAS_LOG_DENSITY else 2)
    architecture = PhaseArchitecture(
        is_fluid=is_fluid,
        density=density,
        temperature=data.reference_temperature,
        gas_constant=data.gas_constant,
        cold_energy=float(np.max(state.sound_speed) ** 2),
        knots=to_float64_tensor(np.append(knots, extra_knots[0])),
        knot_widths=to_float64_tensor(np.append(widths, extra_knots[1])),
        walls=to_float64_tensor([] if is_fluid else _compute_walls(data, index, density)),
        excitation_count=len(excitations.centres),
        excitation_log_density=excitations.log_density,
        perceptron=perceptron,
        input_centres=torch.zeros(0),
        input_scales=torch.zeros(0),
    )
    architecture = _scale_inputs(architecture, s, y)
    backbone = _estimate_backbone(is_fluid, knots + widths, len(extra_knots[0]), excitations)
    prior = _build_prior(backbone, perceptron)
    values = evaluate_with_gradient(
        PhaseNetwork(architecture, torch.cat(backbone)), to_float64_tensor(anchor)
    ).numpy()
    backbone.offsets[0] = (state.energy - values @ ENERGY).item() / architecture.cold_energy
    backbone.offsets[1] = -(state.entropy + values[:, 2] / state.temperature).item() / data.gas_constant
    generator = torch.Generator().manual_seed(int(rng.integers(2**32)))
    return PhaseNetwork(architecture, torch.cat(backbone)), prior, perceptron.initial(generator)
