"""The mesh block of one rank: its array layout, and the tiles and plan of each sweep."""

import itertools
import math
from typing import Any

import numpy as np

from eosplug.core.state import Array
from hydro.case.definition import Case
from hydro.case.mesh import AXES, Block, Mesh
from hydro.case.strength import JohnsonCook
from hydro.case.time_units import SECONDS_PER_TIME_UNIT
from hydro.scheme import offsets
from hydro.scheme.layout import (
    FLOATS_PER_CACHE_LINE,
    GHOST_COUNT,
    MATERIAL_STATE_DTYPE,
    TILE_DTYPE,
    Cells,
    Integers,
    SweepPlan,
    allocate_aligned,
)
from hydro.scheme.spall import SPALL_TIME
from hydro.simulation.burn import build_detonators
from hydro.simulation.contact import Contacts

# The scratch row of each field. Checkpoints and `layout.RHO_FIELD` have the fields in this order.
_SCALAR_ROWS = {
    "rho": offsets.RHO,
    "energy": offsets.ENERGY,
    "pressure": offsets.PRESSURE,
    "sound_speed": offsets.SOUND_SPEED,
    "max_tension": offsets.MAX_TENSION,
}
_STRENGTH_ROWS = {
    "shear_modulus": offsets.SHEAR_MODULUS,
    "yield_strain": offsets.YIELD_STRAIN,
    "plastic_strain": offsets.PLASTIC_STRAIN,
}
_HISTORY_ROWS = {
    "peak_pressure": offsets.PEAK_PRESSURE,
    "plastic_increment": offsets.PLASTIC_INCREMENT,
    "pore_ratio": offsets.PORE_RATIO,
}
_STRAIN_ROWS = {
    (0, 0): offsets.STRAIN_NN,
    (1, 1): offsets.STRAIN_TT,
    (2, 2): offsets.STRAIN_BB,
    (0, 1): offsets.STRAIN_NT,
    (0, 2): offsets.STRAIN_NB,
    (1, 2): offsets.STRAIN_TB,
}
STRAIN_COMPONENTS = {1: ("xx", "yy"), 2: ("xx", "yy", "xy"), 3: ("xx", "yy", "zz", "xy", "xz", "yz")}
_MIN_PADDED_LENGTH = 64  # shorter rows are not padded to cache lines
_MIN_MIXED_CAPACITY = 64
_INITIAL_STATES_PER_CELL = 1 / 8  # the initial capacity for mixed states; it grows on demand


def list_field_names(case: Case) -> list[str]:
    """Return the names of the rows of `Cells.fields`. Velocities are named like "x", strains like "xy"."""
    names = [*_SCALAR_ROWS, *AXES[: case.mesh.dimension_count]]
    if components := list_deviator_components(case):
        names += [*_STRENGTH_ROWS, *components]
    names.append("peak_pressure")
    if any(isinstance(material.strength, JohnsonCook) for material in case.materials.values()):
        names.append("plastic_increment")
    if any(material.porosity for material in case.materials.values()):
        names.append("pore_ratio")
    return names


def list_deviator_components(case: Case) -> tuple[str, ...]:
    """Return the stored components of the stress deviator, "xx" first. Without strength there are none."""
    has_strength = any(material.strength for material in case.materials.values())
    return STRAIN_COMPONENTS[case.mesh.dimension_count] if has_strength else ()


def _pad_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Add ghost cells to `shape`, and pad rows to an odd number of cache lines to avoid cache conflicts."""
    *leading, last = (n + 2 * GHOST_COUNT for n in shape)
    if shape[-1] >= _MIN_PADDED_LENGTH:
        last = (math.ceil(last / FLOATS_PER_CACHE_LINE) | 1) * FLOATS_PER_CACHE_LINE
    return *leading, last


def estimate_bytes_per_cell(case: Case) -> float:
    """Estimate a simulation's memory per mesh cell: two copies of the state, with ghost cells.

    Args:
        case: The case to simulate.

    Returns:
        Bytes per cell.
    """
    padding = math.prod(_pad_shape(case.mesh.cells)) / math.prod(case.mesh.cells)
    mixed_bytes = _INITIAL_STATES_PER_CELL * MATERIAL_STATE_DTYPE.itemsize
    return 2 * (padding * (8 * len(list_field_names(case)) + 4) + mixed_bytes)


class BlockLayout:
    """Maps the cells of `block` to the flat arrays of `Cells`."""

    def __init__(self, case: Case, block: Block, contacts: Contacts) -> None:
        self.mesh: Mesh = case.mesh
        self.block = block
        self.contacts = contacts
        self.gravity = case.gravity or (0.0,) * len(block)
        self.detonators = build_detonators(case)
        self._spall_time = SPALL_TIME / SECONDS_PER_TIME_UNIT[case.units]
        self.field_names = list_field_names(case)
        self.shape = tuple(axis_range.stop - axis_range.start for axis_range in block)
        self.padded_shape = _pad_shape(self.shape)
        self.strides = tuple(math.prod(self.padded_shape[axis + 1 :]) for axis in range(len(block)))
        self.has_strength = "plastic_strain" in self.field_names
        self.pore_field = self.field_names.index("pore_ratio") if "pore_ratio" in self.field_names else -1

    def allocate_cells(self) -> Cells:
        size = math.prod(self.padded_shape)
        mixed_capacity = _MIN_MIXED_CAPACITY + int(_INITIAL_STATES_PER_CELL * math.prod(self.shape))
        mixed_states = np.zeros(mixed_capacity, MATERIAL_STATE_DTYPE)
        fields = allocate_aligned(len(self.field_names) * size, GHOST_COUNT).reshape(-1, size)
        return Cells(fields, np.zeros(size, np.int32), mixed_states)

    def get_interior(self, values: Any) -> Any:
        """Return a view of `values` [..., cell] with the block's shape, without ghost cells."""
        return values.reshape(*values.shape[:-1], *self.padded_shape)[
            ..., *(slice(GHOST_COUNT, GHOST_COUNT + n) for n in self.shape)
        ]

    def get_field(self, cells: Cells, name: str) -> Array:
        return self.get_interior(cells.fields[self.field_names.index(name)])

    def list_flat_indices(self) -> Integers:
        """Return the flat index of each of the block's cells, in C order."""
        return self.get_interior(np.arange(math.prod(self.padded_shape))).ravel()

    def to_flat_index(self, index: Integers) -> Integers:
        """Return the flat indices of the cells with global mesh indices `index` [axis, n]."""
        start = np.array([axis_range.start for axis_range in self.block])
        return np.array(self.strides) @ (index - start[:, None] + GHOST_COUNT)

    def to_mesh_index(self, flat_index: int) -> tuple[int, ...]:
        """Return the global mesh index of the cell at `flat_index`."""
        local = np.unravel_index(flat_index, self.padded_shape)
        return tuple(
            int(i) - GHOST_COUNT + axis_range.start for i, axis_range in zip(local, self.block, strict=True)
        )

    def compute_reflection_signs(self) -> Array:
        """Return [field, mask]: the sign of each field under reflection in the axes set in `mask`."""
        signs = np.ones((len(self.field_names), 2 ** len(self.shape)))
        for (row, name), mask in itertools.product(enumerate(self.field_names), range(signs.shape[1])):
            if set(name) <= set(AXES):
                signs[row, mask] = (-1) ** sum(mask >> AXES.index(axis) & 1 for axis in name)
        return signs

    def get_sweep_frame(self, axis: int) -> list[int]:
        """Return the mesh axes that are n, t and b in a sweep along `axis`. Absent axes come last."""
        dimension_count = len(self.shape)
        return [(axis + shift) % dimension_count for shift in range(dimension_count)] + list(
            range(dimension_count, 3)
        )

    def build_plan(self, axis: int) -> SweepPlan:
        dimension_count = len(self.shape)
        frame = self.get_sweep_frame(axis)
        rows = [self._get_scratch_row(name, frame) for name in self.field_names]
        strain_rows = [row for row in _STRAIN_ROWS.values() if self.has_strength and row != offsets.STRAIN_BB]
        advected_rows = (
            [offsets.PLASTIC_STRAIN, *(row for row in strain_rows if row in rows)]
            if self.has_strength
            else []
        )
        has_johnson_cook = "plastic_increment" in self.field_names
        if has_johnson_cook:
            advected_rows.append(offsets.PLASTIC_INCREMENT)
        transverse_fields = [
            (self.field_names.index(AXES[a]), self.strides[a]) for a in frame[1:dimension_count]
        ]
        return SweepPlan(
            np.array(rows, np.int64),
            np.array([row for row in strain_rows if row not in rows], np.int64),
            np.array(advected_rows, np.int64),
            np.array(transverse_fields, np.int64).reshape(-1, 2),
            *self._build_gradient_stencil(),
            self._compute_volume_scale(axis),
            *self.contacts,
            self.mesh.spacing[axis] / self._spall_time,
            self.strides[axis],
            self.strides[self._get_pencil_axis(axis)],
            self.strides[0],
            axis,
            dimension_count,
            self.mesh.radial_power if axis == 0 else 0,
            self._get_wall_radii(),
            self._build_axes(),
            self.gravity[axis] * self.mesh.spacing[axis],
            self.detonators,
            has_porosity=self.pore_field >= 0,
            has_johnson_cook=has_johnson_cook,
        )

    def _build_axes(self) -> Array:
        """Return `SweepPlan.axes`."""
        mesh = self.mesh
        rows = [
            (
                *(mesh.lower[a], mesh.spacing[a], mesh.cells[a]),
                *(side == "wall" for side in mesh.boundary_pairs[a]),
                *(self.strides[a], self.padded_shape[a], axis_range.start - GHOST_COUNT),
            )
            for a, axis_range in enumerate(self.block)
        ]
        return np.array(rows + [(0, 0, 1, False, False, 1, 1, 0)] * (3 - len(rows)), np.float64)

    def _get_wall_radii(self) -> tuple[float, float]:
        lower, upper = self.mesh.boundary_pairs[0]
        start = self.mesh.lower[0] / self.mesh.spacing[0]
        lower_radius = start if lower == "wall" else -math.inf
        upper_radius = start + self.mesh.cells[0] if upper == "wall" else math.inf
        return lower_radius, upper_radius

    @staticmethod
    def _get_scratch_row(name: str, frame: list[int]) -> int:
        if name in (rows := _SCALAR_ROWS | _STRENGTH_ROWS | _HISTORY_ROWS):
            return rows[name]
        local = sorted(frame.index(AXES.index(axis)) for axis in name)
        return (
            offsets.U + local[0] * offsets.ROW_STRIDE if len(local) == 1 else _STRAIN_ROWS[local[0], local[1]]
        )

    def _get_pencil_axis(self, axis: int) -> int:
        """Return the axis along which a tile's pencils are stacked, or -1 in 1D."""
        last = len(self.shape) - 1
        return last if axis < last else last - 1

    def build_tiles(self, axis: int) -> Any:
        """Return the tiles of a sweep along `axis`, in memory order."""
        pencil_axis = self._get_pencil_axis(axis)
        cells = self.shape[axis]
        is_strided = pencil_axis > axis
        max_length = (
            offsets.TILE_SIZE // (min(FLOATS_PER_CACHE_LINE, self.shape[-1]) if is_strided else 1)
            - 2 * GHOST_COUNT
        )
        length = math.ceil(cells / math.ceil(cells / max_length))
        steps = [1] * len(self.shape)
        pencil_count = offsets.TILE_SIZE // (length + 2 * GHOST_COUNT)
        if is_strided and pencil_count > FLOATS_PER_CACHE_LINE:
            pencil_count -= pencil_count % FLOATS_PER_CACHE_LINE
        steps[pencil_axis] = pencil_count
        steps[axis] = length
        grids = np.meshgrid(
            *(np.arange(0, n, step) for n, step in zip(self.shape, steps, strict=True)), indexing="ij"
        )
        corner = np.array(grids).reshape(len(self.shape), -1)
        extent = np.minimum(np.array(steps)[:, None], np.array(self.shape)[:, None] - corner)
        tiles = np.zeros(corner.shape[1], TILE_DTYPE)
        tiles["start"] = np.array(self.strides) @ (corner + GHOST_COUNT) - GHOST_COUNT * self.strides[axis]
        tiles["length"] = extent[axis]
        tiles["pencil_count"] = extent[pencil_axis] if pencil_axis >= 0 else 1
        tiles["boundary_mask"] = (corner[axis] == 0) + 2 * (corner[axis] + extent[axis] == cells)
        origin = self.mesh.lower[0] / self.mesh.spacing[0]
        tiles["radius"] = (self.block[0].start + corner[0] - GHOST_COUNT) + origin
        return tiles

    def _build_gradient_stencil(self) -> tuple[Integers, Array]:
        """Return the offsets and weights of Youngs's gradient, in which a plane interface gives about 1.

        These are central differences, smoothed 1-2-1 along the other axes.
        """
        dimension_count = len(self.shape)
        shifts = np.array(
            [shift for shift in itertools.product((-1, 0, 1), repeat=dimension_count) if any(shift)]
        )
        weights = np.zeros((len(shifts), 3))
        weights[:, :dimension_count] = shifts * 0.5 ** (
            np.abs(shifts).sum(axis=1, keepdims=True) + dimension_count - 2
        )
        return shifts @ np.array(self.strides), weights

    def _compute_volume_scale(self, axis: int) -> Array:
        mesh = self.mesh
        radial_power = self.mesh.radial_power
        if axis > 0:
            return np.pad(mesh.compute_volumes(self.block).ravel(), GHOST_COUNT)
        unit = (
            (1.0, 2 * np.pi, 4 * np.pi)[radial_power]
            * mesh.spacing[0] ** radial_power
            * math.prod(mesh.spacing)
        )
        return np.full(self.padded_shape[0], unit)
