"""The initial cell averages of a case's regions."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from eosplug.core.closure import Closure
from eosplug.core.errors import EosError
from eosplug.core.state import Array, Status
from hydro.case import validation
from hydro.case.definition import Case
from hydro.case.mesh import Block

MAX_BATCH_POINTS = 2**18  # bounds the scratch memory
_SURFACE_TOLERANCE = 1e-6  # in cell widths
FIBONACCI_LATTICE = 55, (1, 21, 16)  # the point count, and the generator for each axis


class InitialState(NamedTuple):
    """Cell averages per unit volume. The first index is the material, or the axis for `momentum`."""

    volume_fraction: Array
    mass: Array
    internal_energy: Array
    momentum: Array


def initialize_regions(case: Case, block: Block | None = None) -> InitialState:
    """Return the initial state of `block`, by default the full mesh. No value depends on `block`."""
    centers = case.mesh.compute_centers(block)
    shape = tuple(map(len, centers))
    size = int(np.prod(shape))
    material_count = len(case.materials)
    initial_state = InitialState(
        *(np.zeros((rows, size)) for rows in (material_count, material_count, material_count, len(shape)))
    )
    accumulator = _RegionAccumulator(case, initial_state)
    samples = _build_sample_offsets(case.mesh.dimension_count) * np.array(case.mesh.spacing)[:, None]
    for start in range(0, size, MAX_BATCH_POINTS):
        cells = np.arange(start, min(start + MAX_BATCH_POINTS, size))
        points = np.array([x[i] for x, i in zip(centers, np.unravel_index(cells, shape), strict=True)])
        is_cut = _find_cut_cells(case, points)
        accumulator.accumulate_cells(cells[~is_cut], points[:, ~is_cut, None])
        for batch in np.array_split(
            np.flatnonzero(is_cut), 1 + is_cut.sum() * samples.shape[1] // MAX_BATCH_POINTS
        ):
            accumulator.accumulate_cells(cells[batch], points[:, batch, None] + samples[:, None, :])
    return InitialState(*(values.reshape(-1, *shape) for values in initial_state))


def find_tracer_materials(case: Case) -> NDArray[np.int64]:
    """Return the index of each tracer's initial material."""
    points = np.array([tracer.position for tracer in case.tracers]).reshape(-1, case.mesh.dimension_count).T
    materials = np.array(
        [case.get_material_index(region.material) for region in case.regions], dtype=np.int64
    )
    tracer_materials = materials[_find_top_region(case, points)]
    is_vacuum = np.array([material.is_vacuum for material in case.materials.values()])
    # A tracer on a free surface belongs to the material beside it.
    for offset in itertools.product((-_SURFACE_TOLERANCE, _SURFACE_TOLERANCE), repeat=len(points)):
        shifted = np.clip(points.T + np.multiply(offset, case.mesh.spacing), case.mesh.lower, case.mesh.upper)
        is_in_vacuum = is_vacuum[tracer_materials]
        tracer_materials[is_in_vacuum] = materials[_find_top_region(case, shifted[is_in_vacuum].T)]
    for tracer in itertools.compress(case.tracers, is_vacuum[tracer_materials]):
        raise EosError(f"Tracer {tracer.name!r} at {list(tracer.position)} is in a vacuum.")
    return tracer_materials


def _build_sample_offsets(dimension_count: int) -> Array:
    """Return quadrature points [axis, n] in a unit cell, relative to its centre.

    They have the cell's mirror symmetries and project onto the same 110 equidistant points on every axis,
    so a plane cuts off the same fraction along any axis and in any number of dimensions.
    """
    size, steps = FIBONACCI_LATTICE
    octant = (np.outer(steps[:dimension_count], np.arange(size)) % size + 0.5) / (2 * size)
    return np.hstack(
        [np.array(signs)[:, None] * octant for signs in itertools.product((-1, 1), repeat=dimension_count)]
    )


def _find_cut_cells(case: Case, centers: Array) -> NDArray[np.bool_]:
    """Return whether the surface of any shape may intersect each of the cells at `centers`."""
    half_diagonal = 0.5 * np.linalg.norm(case.mesh.spacing)
    is_cut = np.zeros(centers.shape[1], dtype=bool)
    for region in case.regions:
        if region.shape:
            is_cut |= np.abs(region.shape.compute_signed_distance(list(centers))) < half_diagonal
    return is_cut


def _find_top_region(case: Case, points: Array) -> NDArray[np.int64]:
    """Return the index of the last region that covers each of `points` [axis, ...]."""
    top = np.full(points.shape[1:], -1)
    for index, region in enumerate(case.regions):
        top[region.shape.compute_signed_distance(list(points)) >= 0 if region.shape else ...] = index
    if (top < 0).any():
        location = ", ".join(f"{x:g}" for x in points[:, top < 0][:, 0])
        raise EosError(f"No region covers the point ({location}). Begin with a region that has no shape.")
    return top


class _RegionAccumulator:
    """Adds each region's contribution to the cells of a flattened `InitialState`."""

    def __init__(self, case: Case, initial_state: InitialState) -> None:
        self.case = case
        self.initial_state = initial_state
        self.uniform_states: dict[int, tuple[Array, Array]] = {}

    def accumulate_cells(self, cells: NDArray[np.int64], points: Array) -> None:
        """Fill `cells` from their sample points [axis, cell, sample]."""
        top = self._find_sample_regions(points)
        weight = points[0] ** self.case.mesh.radial_power
        volume = weight.sum(axis=1)
        lowest, highest = top.min(axis=1), top.max(axis=1)
        for index in np.flatnonzero(np.bincount(top.ravel())).tolist():
            region = self.case.regions[index]
            candidates = np.flatnonzero((lowest <= index) & (index <= highest))
            overlaps = candidates[(top[candidates] == index).any(axis=1)]
            inside_weight = weight[overlaps] * (top[overlaps] == index)
            region_weight = inside_weight.sum(axis=1)
            centroid = (points[:, overlaps] * inside_weight).sum(axis=2) / region_weight
            fraction = region_weight / volume[overlaps]
            material = self.case.get_material_index(region.material)
            cell_indices = cells[overlaps]
            self.initial_state.volume_fraction[material, cell_indices] += fraction
            if self.case.materials[region.material].is_vacuum:
                continue
            closure = self.case.closures[region.material]
            with validation.prefix_errors(f"[[regions]] #{index + 1}"):
                rho, energy = self._compute_region_state(index, closure, centroid)
                velocity = region.compute_velocity(list(centroid))
            self.initial_state.mass[material, cell_indices] += fraction * rho
            self.initial_state.internal_energy[material, cell_indices] += fraction * rho * energy
            self.initial_state.momentum[:, cell_indices] += fraction * rho * velocity

    def _find_sample_regions(self, points: Array) -> NDArray[np.int64]:
        """Do `_find_top_region`, but test the samples of a cell only against the shapes that may cut it."""
        if points.shape[2] == 1:
            return _find_top_region(self.case, points)
        centers = list(points.mean(axis=2))
        half_diagonal = 0.5 * np.linalg.norm(self.case.mesh.spacing)
        top = np.full(points.shape[1:], -1)
        for index, region in enumerate(self.case.regions):
            if not region.shape:
                top[...] = index
                continue
            distance = region.shape.compute_signed_distance(centers)
            top[distance >= half_diagonal] = index
            cut = np.flatnonzero(np.abs(distance) < half_diagonal)
            is_inside = region.shape.compute_signed_distance(list(points[:, cut])) >= 0
            top[cut] = np.where(is_inside, index, top[cut])
        return top if (top >= 0).all() else _find_top_region(self.case, points)  # which raises

    def _compute_region_state(self, index: int, closure: Closure, points: Array) -> tuple[Array, Array]:
        """Return the density and specific energy of region `index` at `points`."""
        if index in self.uniform_states:
            return self.uniform_states[index]
        region = self.case.regions[index]
        variables = self.case.get_region_state(region)
        state_arguments = {
            key: validation.validate_profile(key, value(*points), points.shape[1])
            if callable(value)
            else value
            for key, value in variables.items()
        }
        state_arguments, distension = self.case.materials[region.material].convert_to_matrix(state_arguments)
        state = closure.state(**state_arguments)
        if np.any(np.asarray(state.status) & Status.INVALID):
            requested = " and ".join(f"{key} = {value}" for key, value in variables.items())
            raise EosError(f"{closure.name} has no state with {requested} in {self.case.units} units.")
        if not any(map(callable, region.state.values())):
            self.uniform_states[index] = state.rho / distension, state.energy
        return state.rho / distension, state.energy
