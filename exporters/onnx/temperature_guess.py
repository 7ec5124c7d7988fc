"""A first guess of T(rho, e): a small bilinear table, which a graph evaluates in a few dozen operators.

Its coordinates are ln(rho) and ln(w), where w is the energy above the coldest isotherm, plus an offset.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.interpolate import CubicHermiteSpline
from torch import Tensor

from eosplug.core.error_scales import LOG_DENSITY_MARGIN
from eosplug.core.state import Array
from eosplug.models import Model
from eosplug.models.model import to_float64_tensor

MAX_GUESS_BYTES = 240_000
MIN_GUESS_BYTES = 20_000
_BYTES_PER_NODE = 4
_BYTES_PER_ROW = 32  # of the coldest isotherm
_MAX_ROW_COUNT = 700
_TARGET_ERROR = 3e-7  # in ln T: one Newton step then reaches round-off
_RELAXATION_FACTOR = 1.1  # of that error, until the table is small enough
_BIN_COUNT = 40  # of each axis
_PILOT_CELL_COUNT = 2  # in each bin of density
_PILOT_THERMAL_CELL_COUNT = 4  # in each bin of energy
_TEMPERATURE_COUNT = 200  # samples of the model along each isochore
_OFFSET_QUANTILE = 0.1  # over densities, of T cv on the coldest isotherm
_COLD_NODES = np.array([0.0, 0.25, 0.75, 1.0])  # of the cubic in each cell, whose error peaks at 0.5
_CONDENSED_WEIGHT = 8.0  # on errors at the highest densities, where flows spend most lookups
_END_MARGIN = 1e-9  # in bins: keeps the end of an axis in its last cell
_JUMP_MARGIN = 1e-7  # in ln T, of the samples on both sides of a triple point
_MAX_ERROR = 0.1  # in ln T: a larger one is no reason to refine further


class _Axis(NamedTuple):
    """Equal bins from `start`, each split into `cell_counts` equal cells.

    The bin `jump_bin` ends at a discontinuity, so it does not share its last node with the next bin.
    """

    start: float
    bin_width: float
    cell_counts: NDArray[np.int64]
    jump_bin: int = -1

    @property
    def node_counts(self) -> NDArray[np.int64]:
        counts = self.cell_counts.copy()
        counts[[self.jump_bin, -1]] += 1  # once, if they are the same bin
        return counts

    @property
    def size(self) -> int:
        return int(self.node_counts.sum())

    @property
    def node_bins(self) -> NDArray[np.int64]:
        return np.repeat(np.arange(len(self.cell_counts)), self.node_counts)

    def compute_positions(self, fraction: float = 0.0) -> Array:
        """Return the position at `fraction` of the cell after each node, kept inside the node's bin."""
        margin = LOG_DENSITY_MARGIN / self.bin_width
        cells = np.concatenate([np.arange(count) for count in self.node_counts])
        offsets = ((cells + fraction) / self.cell_counts[self.node_bins]).clip(margin, 1 - margin)
        return self.start + self.bin_width * (self.node_bins + offsets)

    def locate_cell(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the index of the node below `x`, as a float, and the fraction of its cell."""
        bin_count = len(self.cell_counts)
        position = ((x - self.start) * (1 / self.bin_width)).clamp(0.0, bin_count - _END_MARGIN)
        if self.size > 2:
            first_nodes = np.cumsum(self.node_counts) - self.node_counts
            intercepts = first_nodes - np.arange(bin_count) * self.cell_counts
            slope, intercept = (to_float64_tensor(x)[position.long()] for x in (self.cell_counts, intercepts))
            position = position * slope + intercept
        return position.floor(), position - position.floor()

    def refine_cells(self, factors: Array) -> "_Axis":
        """Return the axis with `factors` times as many cells in each bin, or as one cell if all are 0."""
        if not factors.any() and self.jump_bin < 0:
            return _Axis(self.start, self.bin_width * len(factors), np.ones(1, np.int64))
        return self._replace(cell_counts=np.ceil(self.cell_counts * factors).clip(min=1).astype(np.int64))


class TemperatureGuess:
    """The guess for `model` on the given axes. Call it with tensors of rho and e."""

    def __init__(self, model: Model, density_axis: _Axis, energy_axis: _Axis, energy_offset: float) -> None:
        self.density_axis = density_axis
        self.energy_axis = energy_axis
        self.byte_count = _count_bytes(density_axis, energy_axis)
        self._energy_offset = energy_offset
        self._temperature_unit = float(np.sqrt(np.prod(model.temperature_range)))
        rho = np.exp([density_axis.compute_positions(fraction) for fraction in _COLD_NODES])
        cold = _compute_cold_energy(model, rho) - energy_offset
        coefficients = np.linalg.solve(np.vander(_COLD_NODES, increasing=True), cold - cold[0])
        coefficients[0] = cold[0]
        self._cold_coefficients = [torch.tensor(row) for row in coefficients]
        log_t = _invert_isochores(model, rho[0], cold[0], energy_axis.compute_positions())
        self._table = torch.tensor(log_t.ravel() - np.log(self._temperature_unit), dtype=torch.float32)

    def __call__(self, rho: Tensor, energy: Tensor) -> Tensor:
        row, row_fraction = self.density_axis.locate_cell(rho.log())
        *lower_terms, cold = (coefficient[row.long()] for coefficient in self._cold_coefficients)
        for term in reversed(lower_terms):
            cold = cold * row_fraction + term
        column, fraction = self.energy_axis.locate_cell((energy - cold).clamp(min=self._energy_offset).log())
        stride = self.energy_axis.size
        corner = (row * stride + column).long()
        a, b, c, d = (self._table[corner + offset].double() for offset in (0, 1, stride, stride + 1))
        first, second = a + fraction * (b - a), c + fraction * (d - c)
        return (first + row_fraction * (second - first)).exp() * self._temperature_unit


def build_temperature_guess(model: Model, max_bytes: int) -> TemperatureGuess:
    """Measure the errors of a uniform table, and return one whose cells equalize them within `max_bytes`."""
    density_axis = _build_density_axis(model)
    rho = np.exp(density_axis.compute_positions())
    temperature_min, temperature_max = model.temperature_range
    cold = model.state(rho=rho, temperature=temperature_min)
    energy_span = _select_positive(
        model.state(rho=rho, temperature=temperature_max).energy - cold.energy
    ).max()
    offset = float(np.quantile(_select_positive(temperature_min * cold.cv), _OFFSET_QUANTILE))
    energy_axis = _Axis(
        np.log(offset),
        np.log1p(energy_span / offset) / _BIN_COUNT,
        np.full(_BIN_COUNT, _PILOT_THERMAL_CELL_COUNT),
    )
    pilot = TemperatureGuess(model, density_axis, energy_axis, offset)
    factors = _estimate_refinement_factors(model, pilot, offset)
    while True:
        rows, columns = (
            axis.refine_cells(f) for axis, f in zip((density_axis, energy_axis), factors, strict=True)
        )
        if _count_bytes(rows, columns) <= max_bytes and rows.size <= _MAX_ROW_COUNT:
            return TemperatureGuess(model, rows, columns, offset)
        factors = [f / _RELAXATION_FACTOR for f in factors]


def _count_bytes(density_axis: _Axis, energy_axis: _Axis) -> int:
    return density_axis.size * (_BYTES_PER_ROW + _BYTES_PER_NODE * energy_axis.size)


def _select_positive(values: Array) -> Array:
    """Return the positive finite `values`, or 1 if there are none. The search repairs a useless guess."""
    selected = values[np.isfinite(values) & (values > 0)]
    return selected if selected.size else np.ones(1)


def _build_density_axis(model: Model) -> _Axis:
    """Cover the density range with bins that have an edge at the cavitation density, where T jumps."""
    low, high = np.log(model.rho_range)
    width = (high - low) / _BIN_COUNT
    if not model.cavitation_density:
        return _Axis(low, width, np.full(_BIN_COUNT, _PILOT_CELL_COUNT))
    jump = np.log(model.cavitation_density)
    above = max(round((high - jump) / width), 1)
    width = max((high - jump) / above, width / 2)
    below = int(np.ceil((jump - low) / width))
    return _Axis(jump - below * width, width, np.full(below + above, _PILOT_CELL_COUNT), below - 1)


def _compute_cold_energy(model: Model, rho: Array) -> Array:
    return np.nan_to_num(model.state(rho=rho, temperature=model.temperature_range[0]).energy)


def _invert_isochores(model: Model, rho: Array, cold: Array, log_w: Array) -> Array:
    """Return ln T as [rho, w] at the energies `cold + w`, extrapolated linearly past the range."""
    log_t = np.log(np.geomspace(*model.temperature_range, _TEMPERATURE_COUNT))
    jumps = np.log(model._list_transition_temperatures())
    jumps = jumps[(jumps > log_t[0]) & (jumps < log_t[-1])]
    log_t = np.unique([*log_t, *(jumps - _JUMP_MARGIN), *(jumps + _JUMP_MARGIN)])
    states = model.state(rho=rho[:, None], temperature=np.exp(log_t))
    with np.errstate(all="ignore"):
        w = states.energy - cold[:, None]
        sampled_log_w, slopes = np.log(w), w / (states.cv * states.temperature)
    result = np.full((len(rho), len(log_w)), log_t.mean())
    for row, x, slope in zip(result, sampled_log_w, slopes, strict=True):
        x = np.where(np.isfinite(x + slope) & (slope > 0), x, -np.inf)
        is_rising = x > np.append(-np.inf, np.maximum.accumulate(x)[:-1])
        if is_rising.sum() > 1:
            x, y, slope = x[is_rising], log_t[is_rising], slope[is_rising]
            secants = np.diff(y) / np.diff(x)
            # The limit of Fritsch and Carlson keeps the cubic monotonic across a phase boundary.
            slope = np.minimum(slope, 3 * np.minimum(np.append(secants, np.inf), np.append(np.inf, secants)))
            inside = log_w.clip(x[0], x[-1])
            row[:] = CubicHermiteSpline(x, y, slope)(inside) + (log_w - inside).clip(0.0, 1.0) * slope[-1]
    return result


def _estimate_refinement_factors(model: Model, pilot: TemperatureGuess, offset: float) -> list[Array]:
    """Return the factors on each bin's cell count, for both axes, that would reach `_TARGET_ERROR`."""
    rows, columns = pilot.density_axis, pilot.energy_axis
    rho = np.exp(rows.compute_positions(0.5))
    cold = _compute_cold_energy(model, rho) - offset
    log_w = np.stack([columns.compute_positions(fraction) for fraction in (0.0, 0.5)])
    on_nodes, between_nodes = np.split(_invert_isochores(model, rho, cold, log_w.ravel()), 2, axis=1)
    inputs = np.broadcast_arrays(rho[:, None], cold[:, None] + np.exp(log_w[0]))
    guess = pilot(*(torch.tensor(values.ravel()) for values in inputs)).log().numpy().reshape(on_nodes.shape)
    energy_errors = between_nodes - on_nodes - np.diff(on_nodes, append=on_nodes[:, -1:]) / 2
    weights = (on_nodes <= np.log(model.temperature_range[1])) * 1.0
    if model.cavitation_density:
        weights[rho >= model.cavitation_density] *= _CONDENSED_WEIGHT
    factors = []
    for axis_index, (axis, errors) in enumerate(((rows, guess - on_nodes), (columns, energy_errors))):
        errors = np.abs(errors).clip(max=_MAX_ERROR)
        errors = np.where(errors > _TARGET_ERROR, errors, 0.0)  # smaller ones may be float32 round-off
        node_errors = (weights * np.sqrt(errors)).mean(axis=1 - axis_index) ** 2
        bin_errors = np.bincount(axis.node_bins, node_errors) / axis.cell_counts
        factors.append(np.sqrt(bin_errors / _TARGET_ERROR))
    return factors
