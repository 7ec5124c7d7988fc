"""A table's free energy in torch operations of fixed shape, for a trace.

The table's formulae are plain arithmetic, so their uncompiled Python functions accept tensors.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from eosplug.core.state import Array
from eosplug.models.jets import Jet, to_flat_log_coordinates
from eosplug.models.model import to_float64_tensor
from eosplug.table import coexistence, layout, polynomials, spline
from eosplug.table.coexistence import TangentPlane
from eosplug.table.eos import Eos
from eosplug.table.polynomials import Cubic
from eosplug.table.spline import CellLocation, ScaledState, SplineValue

_BISECTION_STEPS = 26  # in ln(w), for the temperature inversion
_NEWTON_STEPS = 2  # after the bisection
_SEGMENT_TOLERANCE = 1e-6  # by which a segment's coordinate may leave [0, 1]
_interpolate_cell, _compute_response, _evaluate_cubic, _compute_mixture_response, _compute_end_product = (
    getattr(function, "py_func", function)
    for function in (
        spline.evaluate_cubic_bspline,
        spline.compute_state_from_entropy,
        polynomials.evaluate_cubic,
        coexistence.compute_mixture_state,
        coexistence.compute_end_product,
    )
)


def _get_axis_records(data: Array, low: int, patches: int) -> tuple[Array, Array, Array]:
    """The lower end, the cells per unit and the intercept of each octave of an axis."""
    first, last = data[low : low + 2].view(np.int64) >> 52
    exponents = np.arange(first, last + 1)
    indices = int(data[patches]) + layout.OCTAVE_RECORD_SIZE * exponents
    return np.ldexp(1.0, exponents - 1023), data[indices], data[indices + 1]


class TracedSpline:
    """A table with no regions."""

    def __init__(self, table: Eos) -> None:
        self.raw = table.data
        self.header = table.data[: layout.HEADER_SIZE].tolist()
        row_count = self.header[layout.ENTROPY] - self.header[layout.COLD_CURVE] + 1
        stop = (
            self.header[layout.CELL_MAP]
            or self.header[layout.ENTROPY] + row_count * self.header[layout.STRIDE] + 1
        )
        self.coefficients = torch.tensor(table.data[: int(stop)])

    def locate_cell(self, low: int, patches: int, x: Tensor) -> CellLocation:
        """Locate `x` on an axis. The octave comes from a search, since a trace cannot read exponent bits."""
        lower_ends, *records = _get_axis_records(self.raw, low, patches)
        octave = (x[:, None] >= to_float64_tensor(lower_ends[1:])).long().sum(1)
        cells_per_unit, intercept = (to_float64_tensor(values).index_select(0, octave) for values in records)
        coordinate = x * cells_per_unit + intercept
        return CellLocation(coordinate.floor(), coordinate - coordinate.floor(), cells_per_unit)

    def _interpolate_coefficients(self, index: Tensor, fraction: Tensor, stride: int = 1) -> SplineValue:
        first = index.long().clamp(0, len(self.coefficients) - 3 * stride - 1)
        return _interpolate_cell(*(self.coefficients[first + k * stride] for k in range(4)), fraction)

    def solve_layer(
        self,
        u: Tensor,
        volume: CellLocation,
        temperature: Tensor,
        w_bounds: tuple[Tensor, Tensor],
        get_offset: Callable[[Tensor], Tensor | float],
    ) -> tuple[Tensor, ScaledState]:
        """The energy and response nearest to `temperature`. `get_offset(column)` is the layer's."""
        cold = self._interpolate_coefficients(volume.cell + self.header[layout.COLD_CURVE], volume.fraction)
        stride = int(self.header[layout.STRIDE])

        def evaluate_layer(w: Tensor) -> ScaledState:
            thermal = self.locate_cell(layout.W_LOW, layout.W_PATCHES, w)
            corner = (
                volume.cell * stride + thermal.cell + self.header[layout.ENTROPY] + get_offset(thermal.cell)
            )
            columns = [
                self._interpolate_coefficients(corner + column, volume.fraction, stride)
                for column in range(4)
            ]
            entropy = [_interpolate_cell(*row, thermal.fraction) for row in zip(*columns, strict=True)]
            return _compute_response(u, volume, thermal, cold, entropy)

        low, high = w_bounds
        w = (low * high).sqrt()
        factor = (high / low).sqrt()
        for _ in range(_BISECTION_STEPS):
            factor = factor.sqrt()
            w = torch.where(evaluate_layer(w).temperature > temperature, w / factor, w * factor)
        for _ in range(_NEWTON_STEPS):
            response = evaluate_layer(w)
            w = torch.minimum(
                torch.maximum(w + (temperature - response.temperature) * response.cv, low), high
            )
        return cold.value + w, evaluate_layer(w)

    def solve_at_temperature(
        self, u: Tensor, volume: CellLocation, temperature: Tensor
    ) -> tuple[Tensor, ScaledState]:
        low, high = (torch.full_like(u, self.header[entry]) for entry in (layout.W_LOW, layout.W_HIGH))
        return self.solve_layer(u, volume, temperature, (low, high), lambda _: 0.0)

    def compute_jet(self, rho: Tensor, temperature: Tensor) -> Jet:
        """The free energy's derivatives at the nearest state that the table holds."""
        header = self.header
        unit = self.header[layout.ENERGY_UNIT]
        u = (header[layout.VOLUME_SCALE] / rho).clamp(header[layout.U_LOW], header[layout.U_HIGH])
        energy, state = self.solve_at_temperature(
            u, self.locate_cell(layout.U_LOW, layout.U_PATCHES, u), temperature
        )
        t = state.temperature
        thermal_energy = state.cv * state.temperature
        isothermal_speed_squared = state.sound_speed_squared - state.gruneisen**2 * thermal_energy
        energies = energy, state.pressure * u, t * state.entropy, isothermal_speed_squared, thermal_energy
        x = to_flat_log_coordinates(header[layout.VOLUME_SCALE] / u, t)
        return Jet.from_energies(x, state.gruneisen, *(unit * term for term in energies))


class TracedRegions(TracedSpline):
    """A phase-resolved table. On an isotherm, the nearest tie line determines the region."""

    def __init__(self, table: Eos) -> None:
        super().__init__(table)
        data = table.data
        header = self.header
        self.table = table
        self.curve_count = int(header[layout.CURVE_COUNT])
        segments = data[int(header[layout.SEGMENTS]) :][
            : int(header[layout.SEGMENT_COUNT]) * layout.SEGMENT_SIZE
        ]
        self.segments = segments.reshape(-1, layout.SEGMENT_SIZE)
        rows = data[int(header[layout.ROWS]) : int(header[layout.SEGMENTS])]
        self.ranges = rows.reshape(-1, self.curve_count + 2, 2)[:, 1:-1]  # [row, curve, (first, count)]
        types = data[int(header[layout.CELL_TYPES]) : int(header[layout.ROWS])].view(np.int32)
        self.types = types.reshape(-1, layout.CELL_TYPE_WORDS)

    def _find_layer_bounds(self) -> tuple[NDArray[np.int64], NDArray[np.int32], Array]:
        """The layer of each phase, the offsets [strip, layer], and the bounds of w [row, layer, 2]."""
        pure_types = self.types[: int(self.header[layout.PURE_TYPES_END]) // layout.CELL_TYPE_WORDS]
        layer_count = int(np.sum(pure_types[:, layout.TYPE_FIRST_PURE] == 0))
        phase_layers = np.full(layout.NO_PHASE + 1, layer_count)
        phase_layers[pure_types[:layer_count, layout.TYPE_PHASE : layout.TYPE_PHASE + 2]] = np.arange(
            layer_count
        )[:, None]
        column_count = int(self.header[layout.CELL_MAP_STRIDE])
        cell_map = self.raw[int(self.header[layout.CELL_MAP]) :].view(np.int16)[
            : len(self.ranges) * column_count
        ]
        masks = (
            1 << phase_layers[self.types[:, layout.TYPE_PHASE]] | self.types[:, layout.TYPE_COMPETING_MASK]
        )
        cell_masks = masks[cell_map // layout.CELL_TYPE_WORDS].reshape(-1, 1, column_count)
        is_present = cell_masks >> np.arange(layer_count)[:, None] & 1 == 1
        lower_ends, cells_per_unit, intercepts = _get_axis_records(self.raw, layout.W_LOW, layout.W_PATCHES)
        octave_bounds = np.clip(
            [lower_ends, 2 * lower_ends * (1 - 1e-12)], *self.header[layout.W_LOW : layout.W_HIGH + 1]
        )
        columns = np.array(
            [is_present.argmax(axis=2) + 1e-6, column_count - is_present[..., ::-1].argmax(axis=2) - 1e-6]
        )
        bounds = np.interp(
            columns, (octave_bounds * cells_per_unit + intercepts).T.ravel(), octave_bounds.T.ravel()
        )
        return (
            phase_layers % layer_count,
            pure_types[:, layout.TYPE_LAYER_OFFSET].reshape(-1, layer_count),
            np.moveaxis(bounds, 0, 2),
        )

    def _evaluate_curve(
        self, records: Array, u: Tensor, temperature: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, ScaledState]:
        """The distance in 1 / u from the tie line or infinity, its nearer phase, its energy and response."""
        start_temperatures = 1 / records[:, layout.SEGMENT_PLANES]
        segment = (
            torch.searchsorted(
                to_float64_tensor(np.append(0.0, start_temperatures[1:])), temperature, right=True
            )
            - 1
        )
        fields = to_float64_tensor(records).index_select(0, segment).unbind(1)
        t = (1 / temperature - fields[0]) / fields[4]
        is_in_segment = (t > -_SEGMENT_TOLERANCE) & (t < 1 + _SEGMENT_TOLERANCE)
        t = t.clamp(0.0, 1.0)
        planes = [
            TangentPlane(*terms)
            for terms in zip(*(_evaluate_cubic(Cubic(*fields[k:16:4]), t) for k in range(3)), strict=True)
        ]
        energy = (planes[1].gamma - planes[1].pi * u) / planes[1].beta
        end_sum, end_product = (
            _evaluate_cubic(Cubic(*fields[k : k + 4]), t)[0]
            for k in (layout.SEGMENT_END_SUM, layout.SEGMENT_END_PRODUCT)
        )
        end_product = _compute_end_product(fields[layout.SEGMENT_FORM], end_sum, end_product)
        high = (end_sum + (end_sum**2 - 4 * end_product).clamp(min=0.0).sqrt()) / 2
        distance = torch.maximum(1 / u - high, end_product / high - 1 / u)
        phase = torch.where(
            2 / u > end_sum, fields[layout.SEGMENT_HIGH_PHASE], fields[layout.SEGMENT_LOW_PHASE]
        )
        return (
            torch.where(is_in_segment, distance, math.inf),
            phase,
            energy,
            _compute_mixture_response(planes, u, energy),
        )

    def _get_curve_records(self, curve: int) -> Array:
        """The segments of `curve` that any row reaches."""
        first, count = self.ranges[self.ranges[:, curve, 1] > 0, curve].T
        return self.segments[int(first.min(initial=len(self.segments))) : int((first + count).max(initial=0))]

    def _look_up_only_phase(self, side: Tensor, temperature: Tensor) -> Tensor:
        """The phase on isotherms that have no tie line on one `side` of the cavitation density."""
        limits = self.header[layout.T_LOW : layout.T_HIGH + 1]
        curves = (self._get_curve_records(curve) for curve in range(self.curve_count))
        betas = [
            beta
            for records in curves
            if records.size
            for beta in (records[0, 0], records[-1, 0] + records[-1, 4])
        ]
        edges = np.unique(np.clip([*limits, *np.reciprocal(betas)], *limits))
        rho_min, rho_max = self.table.rho_range
        middle = self.table.cavitation_density or rho_max
        rho = np.sqrt([[rho_min * middle], [middle * rho_max]])
        phases = self.table.state(rho=rho, temperature=np.sqrt(edges[1:] * edges[:-1])).phase
        interval = torch.searchsorted(to_float64_tensor(edges[1:]), temperature).clamp(max=edges.size - 2)
        return to_float64_tensor(phases.ravel())[side.long() * phases.shape[1] + interval]

    def solve_at_temperature(
        self, u: Tensor, volume: CellLocation, temperature: Tensor
    ) -> tuple[Tensor, ScaledState]:
        row = volume.cell.long()
        temperature = temperature.clamp(*self.header[layout.T_LOW : layout.T_HIGH + 1])
        has_two_sides = self.table.cavitation_density is not None
        is_condensed = u < float(has_two_sides)
        nearest = torch.full_like(u, math.inf)
        phase = self._look_up_only_phase(is_condensed, temperature)
        first_expanded_row = (
            self.locate_cell(layout.U_LOW, layout.U_PATCHES, to_float64_tensor([1.0])).cell * has_two_sides
        )
        mixtures = []
        for curve in range(self.curve_count):
            records = self._get_curve_records(curve)
            if records.size and records[0, layout.SEGMENT_FORM] != layout.ENERGY_FORM:
                distance, nearer_phase, mixture_energy, mixture = self._evaluate_curve(
                    records, u, temperature
                )
                is_on_side = is_condensed == (first_expanded_row > int(self.ranges[:, curve, 1].argmax()))
                distance = torch.where(is_on_side, distance, math.inf)
                phase = torch.where(distance < nearest, nearer_phase, phase)
                nearest = torch.minimum(distance, nearest)
                mixtures.append((distance <= 0, mixture_energy, mixture))
        phase_layers, offsets, bounds = self._find_layer_bounds()
        layer = torch.tensor(phase_layers)[phase.long()]
        layer_count = offsets.shape[1]
        w_bounds = (
            to_float64_tensor(bounds.reshape(-1, 2)).index_select(0, row * layer_count + layer).unbind(1)
        )
        strip_cells = self.header[layout.STRIDE] - layout.STRIP_OVERLAP

        def get_offset(column: Tensor) -> Tensor:
            return to_float64_tensor(offsets.ravel())[
                (column / strip_cells).floor().long() * layer_count + layer
            ]

        energy, response = self.solve_layer(u, volume, temperature, (w_bounds[0], w_bounds[1]), get_offset)
        for is_mixed, mixture_energy, mixture in mixtures:
            energy = torch.where(is_mixed, mixture_energy, energy)
            response = ScaledState(
                *(torch.where(is_mixed, *pair) for pair in zip(mixture, response, strict=True))
            )
        return energy, response


def compute_table_jet(table: Eos, rho: Tensor, temperature: Tensor) -> Jet:
    return (TracedRegions if table.data[layout.CELL_MAP] else TracedSpline)(table).compute_jet(
        rho, temperature
    )
