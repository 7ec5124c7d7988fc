"""Bounds that keep a phase stable where it occurs, and above the other phases where it does not."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial import cKDTree

from eosplug.core.state import Array, Status
from eosplug.fitting.tables.data import TENSION_MARGIN, TableData
from eosplug.fitting.tables.objective import FREE_ENERGY, LinearTerm, evaluate_branch
from eosplug.fitting.tables.segmentation import DOME
from eosplug.models.derivatives import Branch
from eosplug.models.model import to_float64_tensor

_POINT_COUNT = 20_000  # of each of three distributions
_JITTER = (0.02, 0.05)  # of the points about the nodes, in ln V and ln T
_EQUILIBRIUM_MARGIN = np.array([0.15, 0.36])  # `Equilibrium` seeks new phases this far past a range
_STABILITY_MARGIN = np.array([2.5, 3.0])  # the continuation is held stable this far
_MIN_EXPANSION = 10.0  # in ln V, which the points reach even if the data do not
_RANGE_MARGIN = 1e-9  # keeps a point inside the imported table despite round-off
_CONVEX_DISTANCE = 0.1  # in ln V and ln T: a phase's dP/drho is held positive this far past its nodes
_POSITIVE_CV_DISTANCE = 0.22
_BOUNDARY_DISTANCE = 0.15  # within it, the order of two phases counts as data on their boundary

_MARGIN_CURVATURE = 0.3  # a phase lies this times R T times its squared distance above the stable one
_MAX_MARGIN = 0.1  # in R T
_REFERENCE_ALLOWANCE = 0.01  # in R T, for the error of the imported free energy
_THIN_DENSITY = 0.01  # over the reference density
_ORDER_TOLERANCE = 0.003  # in R T
_WORK_FRACTION = 0.03  # of the tolerance of PV, which limits the accuracy of A
_EXTRAPOLATION_FACTOR = 10.0  # on that tolerance, outside the table

_MIN_MODULUS_FRACTION = 0.2  # of the imported table's isothermal modulus
_MIN_CV_FRACTION = 0.1  # of the typical cv
_MIN_RESOLVED_CV = 0.1  # of the typical cv: the imported table's is unreliable below it
_CONTINUATION_FRACTION = 0.3  # of those bounds, outside the data
_QUANTUM_TEMPERATURE = 20.0  # over the reference temperature: the bound on cv is proportional to T below it
_MODULUS_FLOOR = 0.01  # of cv T, in the tolerance of the isothermal c^2
_CURVATURE_TOLERANCE = 0.25  # of a bound
UNSTABLE_MARGIN = -0.5 / _CURVATURE_TOLERANCE  # at this margin, a curvature has half of its bound

_NEW_POINT_COUNT = 200  # of a bound, in one round
_RETAINED_POINT_COUNT = 200
_MAX_VIOLATION = 50.0  # a greater one is scaled down, so that it does not displace the data
_RETAINED_MARGIN = 1.0  # a point below it stays active in later rounds


class Neighbourhood(NamedTuple):
    """For each point, the distance in (ln V, ln T) to the nearest node of one phase, and that node's T."""

    distance: Array
    temperature: Array


def _draw_points(data: TableData, rng: np.random.Generator) -> Array:
    """Return points about the nodes, on the box and its edges, and far outside."""
    nodes = data.x[data.is_in_domain]
    low, high = nodes.min(axis=0), nodes.max(axis=0)
    pivot = -np.log(data.reference_density)

    def draw_in_box(low: Array, high: Array) -> Array:
        """Return points that are uniform in ln T, and densest near the reference density."""
        low, high = (np.array([np.arcsinh(x[0] - pivot), x[1]]) for x in (low, high))
        points = rng.uniform(low, high, size=(_POINT_COUNT, 2))
        return np.column_stack([pivot + np.sinh(points[:, 0]), points[:, 1]])

    margin = (1 - _RANGE_MARGIN) * _EQUILIBRIUM_MARGIN
    far = np.maximum(high + _STABILITY_MARGIN, [pivot + _MIN_EXPANSION, high[1]])
    return np.vstack(
        [
            rng.choice(nodes, _POINT_COUNT) + rng.normal(size=(_POINT_COUNT, 2)) * _JITTER,
            draw_in_box(low - 2 * margin, high + 2 * margin).clip(low - margin, high + margin),
            draw_in_box(low - _STABILITY_MARGIN, far),
        ]
    )


class Collocation:
    """Points in and around the data, with the label and the imported state of the nearest point inside."""

    def __init__(self, data: TableData, rng: np.random.Generator) -> None:
        self._data = data
        self.x = x = _draw_points(data, rng)
        ranges = data.reference.rho_range[::-1], data.reference.temperature_range
        low, high = np.log(np.transpose(ranges)) * [-1, 1]
        low_limit = low[0] + _RANGE_MARGIN
        inner_x = x.clip(low + _RANGE_MARGIN, high - _RANGE_MARGIN)
        self._is_inside = (inner_x == x).all(axis=1)
        self._is_expanded = x[:, 0] > inner_x[:, 0]
        low, high = data.box.corners
        outside = np.abs(x - x.clip(low, [np.inf, high[1]]))
        self._is_ordered = (outside < _EQUILIBRIUM_MARGIN).all(axis=1)
        self.state = data.evaluate_reference(inner_x)
        # A falls on expansion, which bounds the import's errors in thin vapour.
        denser_x = np.minimum(
            inner_x, [max(-np.log(_THIN_DENSITY * data.reference_density), low_limit), np.inf]
        )
        self._free_energy = np.minimum(self.state.free_energy, data.evaluate_reference(denser_x).free_energy)
        self.nodes = data.find_nearest_nodes(x)
        self.is_in_domain = data.is_in_domain[self.nodes] & self._is_inside
        is_in_tension = np.exp(-x[:, 0]) >= TENSION_MARGIN * (data.tension_density or np.inf)
        self.labels = np.where(
            data.mark_dome_states(self.state) & ~is_in_tension, DOME, data.labels[self.nodes]
        )
        self.is_reliable = (self.state.status & int(Status.ALTERED) == 0) & data.is_valid[self.nodes]
        self._neighbourhoods = {index: self._find_neighbourhood(index) for index in data.fitted_phases}

    def _find_neighbourhood(self, index: int) -> Neighbourhood:
        is_own = self._data.labels == index
        outline = self._data.x[is_own & ~ndimage.binary_erosion(is_own)]
        distance, nearest = cKDTree(outline).query(self._data.x[self.nodes])
        return Neighbourhood(np.where(is_own[self.nodes], 0.0, distance), np.exp(outline[nearest, 1]))

    def build_stability_bounds(self, index: int) -> list[LinearTerm]:
        """Return lower bounds on the isothermal c^2 and on cv of the phase `index`."""
        data = self._data
        state = self.state
        rho, temperature = np.exp(self.x * [-1, 1]).T
        thermal = data.clean.typical_cv * temperature
        fraction = np.where(self.is_in_domain, 1.0, _CONTINUATION_FRACTION)
        is_gas = state.pressure > state.isothermal_modulus / 2
        # Below the table's range, a condensed phase may reach its spinodal, and a gas may condense.
        is_continued = np.where(is_gas, ~self._is_expanded | (index == data.fluid_index), ~self._is_expanded)
        distance = np.where(is_continued, self._neighbourhoods[index].distance, np.inf)
        is_convex = (distance < _CONVEX_DISTANCE) & (self.labels != DOME)
        is_near = distance < _POSITIVE_CV_DISTANCE
        cooling = np.minimum(temperature / state.temperature, 1.0)
        modulus = (
            _MIN_MODULUS_FRACTION * fraction * cooling * np.maximum(state.isothermal_modulus / state.rho, 0)
        )
        modulus *= (self.labels == index) & self.is_reliable
        quantum = (
            _QUANTUM_TEMPERATURE * data.reference_temperature * np.maximum(rho / data.reference_density, 1)
        )
        relative_cv = np.minimum(state.cv / data.clean.typical_cv, 1.0)
        relative_cv *= (relative_cv > _MIN_RESOLVED_CV) * cooling * np.minimum(state.rho / rho, 1.0)
        cv = (
            _MIN_CV_FRACTION
            * fraction
            * thermal
            * np.maximum(relative_cv, temperature / (temperature + quantum))
        )
        modulus_scale = np.where(modulus > 0, modulus + _MODULUS_FLOOR * thermal, thermal)
        return [
            LinearTerm.bound_curvature(self.x[mask], axis, bound[mask], _CURVATURE_TOLERANCE * scale[mask])
            for axis, (mask, bound, scale) in enumerate(
                [(is_convex, modulus, modulus_scale), (is_near, cv, cv)]
            )
        ]

    def build_order_bounds(self, index: int, fitted: Mapping[int, Branch]) -> list[LinearTerm]:
        """Return bounds on A of the phase `index` that must hold, and bounds that yield to the data.

        The first come from the phases already `fitted`, far from their boundaries. The second come from
        those boundaries, and from the imported table where no phase is fitted.
        """
        data = self._data
        thermal = data.gas_constant * (np.exp(self.x[:, 1]) + data.reference_temperature)
        tolerance = _ORDER_TOLERANCE * thermal * np.where(self._is_inside, 1.0, _EXTRAPOLATION_FACTOR)
        tolerance = np.maximum(tolerance, _WORK_FRACTION * data.tolerances[0][self.nodes])
        is_certain = ~data.segmentation.is_near_transition[self.nodes] & self._is_ordered
        is_unfitted = ~np.isin(self.labels, [index, *fitted]) & self._is_ordered & self.is_in_domain
        is_unfitted &= self.is_reliable | (data.labels[self.nodes] != index)
        # Each has its points, the stable phase's A, the metastable phase, and the sign of the bound.
        parts = [(is_unfitted, self._free_energy - _REFERENCE_ALLOWANCE * thermal, index, 1.0)]
        for phase, branch in fitted.items():
            energy = evaluate_branch(branch, to_float64_tensor(self.x)).numpy()
            parts.append((is_certain & (self.labels == phase), energy, index, 1.0))
            parts.append((is_certain & (self.labels == index) & ~self._is_expanded, energy, phase, -1.0))
        groups: tuple[list[Array], list[Array]] = [], []
        for number, (is_selected, energy, phase, sign) in enumerate(parts):
            distance, temperature = self._neighbourhoods[phase]
            margin = np.minimum(_MARGIN_CURVATURE * distance**2, _MAX_MARGIN)
            bound = energy + sign * margin * np.maximum(thermal, data.gas_constant * temperature)
            rows = np.column_stack([self.x, bound, sign * tolerance])
            is_far = (distance > _BOUNDARY_DISTANCE) & (number > 0)
            groups[0].append(rows[is_selected & is_far])
            groups[1].append(rows[is_selected & ~is_far & (distance > 0) & self._is_inside])
        return [
            LinearTerm.from_points(rows[:, :2], [FREE_ENERGY], rows[:, 2], rows[:, 3], is_lower_bound=True)
            for rows in map(np.vstack, groups)
        ]


class ActiveSet:
    """The points of `bound` that a round of training sees. It holds if no margin is below `min_margin`."""

    def __init__(self, bound: LinearTerm, min_margin: float) -> None:
        self._min_margin = min_margin
        self._bound = bound
        self._retained = torch.zeros(0, dtype=torch.int64)
        self._active = self._retained
        self._softening = torch.ones(0, dtype=torch.float64)

    def get_term(self) -> LinearTerm:
        return self._bound.select_points(self._active).scale_by(self._softening)

    def update_points(self, branch: Branch) -> bool:
        """Add the points that are nearest to violation to those retained. Return whether the bound holds."""
        if self._bound.point_count == 0:
            return True
        margins = self._bound.compute_margins(branch)[0]
        order = margins.argsort()
        violated_count = int((margins < 0).sum())
        # Many violations are thinned out, so that the points cover every violated region.
        stride = 1 + 2 * violated_count // _NEW_POINT_COUNT
        new = torch.cat([order[:violated_count:stride], order[violated_count:]])[:_NEW_POINT_COUNT]
        self._active = torch.cat([new, self._retained]).unique()
        self._softening = 1 / (1 - margins[self._active].clamp(max=0.0) / _MAX_VIOLATION)
        candidates = torch.cat([new[margins[new] < _RETAINED_MARGIN], self._retained]).unique()
        self._retained = candidates[:: 1 + len(candidates) // _RETAINED_POINT_COUNT]
        return float(margins[order[0]]) >= self._min_margin
