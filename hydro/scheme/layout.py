"""The data structures of the kernels: the mesh state, material records, sweep plans and workspaces."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from eosplug.core.state import Array, Mask
from hydro.scheme.offsets import SCRATCH_SIZE, TILE_SIZE

Integers = NDArray[np.int64]
Scratch = Any  # a pointer to a tile's scratch rows, indexed as scratch[row offset + cell]
Record = Any  # one item of a structured array
Records = Any  # a structured array
NO_VOID = 2**30  # a material id that no cell has
INCOMPLETE_STEP = -1.0  # the `completed_dt` of a sweep that is not the last of its step
GHOST_COUNT = 4  # per side: two for the Lagrangian step and two for the remap
FLOATS_PER_CACHE_LINE = 8
CURVE_POINTS = 512  # of a tabulated strength curve; a power of two
# A closure without a vapour cavitates at this fraction of the density at which it releases to P = 0.
CAVITATION_FRACTION = 0.5
SOFTENING_STRAIN = 0.02  # the tension of a spalling cell fades to zero over this volume strain
VOID_DENSITY = 1e-80  # below round-off in any mass, and far from underflow
CLOSED_GAP_VOLUME = 1e-30  # the volume fraction of void that marks a closed contact in a mixed cell

# The state of one material in a mixed cell. Checkpoints store the float fields in this order.
# `volume` is the volume fraction, and `modulus` is the bulk modulus. See `state_lists` for `state_count`.
# `centroid` is along each mesh axis, in cell widths from the cell centre.
MATERIAL_STATE_DTYPE = np.dtype(
    [(name, np.float64) for name in ("volume", "rho", "energy", "pressure", "modulus", "temperature")]
    + [("centroid", np.float64, (3,))]  # type: ignore[list-item]
    + [(name, np.float64) for name in ("peak_pressure", "pore_ratio")]
    + [(name, np.int32) for name in ("material_id", "state_count")],
    align=True,  # otherwise a GPU reads it byte by byte
)

# The parameters of one material. See `hydro.simulation.material_parameters`.
MATERIAL_DTYPE = np.dtype(
    [(name, np.int64) for name in ("function", "context")]
    + [(name, np.float64) for name in ("spall_strength", "failure_tension", "softening_range")]
    + [(name, np.float64) for name in ("cavitation_density", "reference_density", "bulk_modulus")]
    + [("vapour_density", np.float64)]  # the closure is a vapour below it; zero if it has none
    # For a closure without a vapour; otherwise zero. See `spall.limit_cavitated_state`.
    + [(name, np.float64) for name in ("release_energy", "release_sound_squared", "sound_squared_per_energy")]
    + [(name, np.float64) for name in ("shear_modulus", "thermal_softening", "beta")]
    # For Johnson-Cook strength; otherwise zero. `strain_hardening` is b / a.
    + [(name, np.float64) for name in ("strain_hardening", "hardening_exponent", "softening_exponent")]
    + [(name, np.float64) for name in ("room_temperature", "melt_temperature")]
    + [(name, np.float64) for name in ("rate_coefficient", "reference_strain_rate")]
    # For a porous material; otherwise zero. See `porosity`.
    + [(name, np.float64) for name in ("max_pore_ratio", "elastic_pressure", "crush_pressure")]
    + [(name, np.float64) for name in ("min_density", "first_order_density")]
    + [
        (name, np.float64, (CURVE_POINTS + 1,))  # type: ignore[misc]
        for name in ("yield_strain", "pressure_hardening", "solidus", "liquidus")
    ],
    align=True,
)

# A tile is `pencil_count` parallel pencils (1D lines along the sweep) of `length` cells each.
# `start` is the flat index of the first pencil's first ghost cell, and `radius` is that cell's lower face.
# Bit 0 or 1 of `boundary_mask` is set if the tile touches the mesh block's lower or upper boundary.
TILE_DTYPE = np.dtype(
    [(name, np.int64) for name in ("start", "length", "pencil_count", "boundary_mask")]
    + [("radius", np.float64)],
    align=True,
)

# The first rows of `Cells.fields`.
RHO_FIELD, ENERGY_FIELD, PRESSURE_FIELD, SOUND_SPEED_FIELD, MAX_TENSION_FIELD = range(5)
# Columns of a workspace's `maxima`, `counts` (after one per bit of `Status`) and `failure`.
MAX_SIGNAL_SPEED, MAX_INFLOW_SPEED, MAX_SOUND_SPEED, MAX_STATE_COUNT, MAXIMA_COUNT = range(5)
STATUS_BITS = 7
SPALLED = STATUS_BITS
UNRELAXED = STATUS_BITS + 1
COUNTER_COUNT = UNRELAXED + 1
FAILED_CELL, FAILED_MATERIAL, FAILED_RHO, FAILED_ENERGY = range(4)
INTERFACE_LIST, MIXED_LIST, ACTIVE_LIST, STATE_LIST, LIST_COUNT = range(5)  # columns of `list_lengths`
# Columns of a row of boundary fluxes: momentum (n, t, b), energy, then the mass of each material.
ENERGY_COLUMN = 3
FIRST_MASS_COLUMN = 4
# Columns of `SweepPlan.axes`. AXIS_FIRST_INDEX is the mesh index of the block's first ghost cell.
AXIS_LOWER, AXIS_WIDTH, AXIS_CELL_COUNT, AXIS_LOWER_WALL, AXIS_UPPER_WALL = range(5)
AXIS_STRIDE, AXIS_PADDED_LENGTH, AXIS_FIRST_INDEX, AXIS_COLUMN_COUNT = range(5, 9)
# Columns of `SweepPlan.detonators`. Position and unit normal have three each; a point's normal is zero.
# See `hydro.simulation.burn`.
DETONATOR_MATERIAL, DETONATOR_TIME, DETONATION_SPEED, BURN_WIDTH = range(4)
LOCKING_DENSITY, RELEASED_DENSITY, RELEASED_ENERGY = range(4, 7)
DETONATOR_POSITION, DETONATOR_NORMAL, DETONATOR_COLUMN_COUNT = range(7, 14, 3)
NEXT_TILE, NEXT_MIXED_INDEX = range(2)  # atomic counters in the sweep's `queue`


class Cells(NamedTuple):
    """The state of a mesh block, flattened, with ghost cells.

    A material id k >= 0 marks a pure cell of material k. A mixed cell has the id -1 - m and its state
    list starts at `mixed_states[m]`, so the size of a cell is independent of the case's material count.
    """

    fields: Array  # [field, cell]
    material_ids: NDArray[np.int32]
    mixed_states: Any  # records of MATERIAL_STATE_DTYPE; see `state_lists`


class SweepPlan(NamedTuple):
    """The parameters of a sweep along one axis."""

    field_rows: Integers  # the scratch row of each field
    zero_rows: Integers  # strain rows that this mesh does not store, which are set to zero
    strain_rows: Integers  # strain rows that the remap advects; empty without strength
    transverse_fields: Integers  # [(t, b), (field of the velocity, stride)]
    neighbor_offsets: Integers  # flat index offsets of the gradient stencil
    gradient_weights: Array  # [neighbour, axis]
    volume_scale: Array  # physical volume per unit of VOLUME, by index on the first axis
    is_separable: Mask  # [material, material]: whether the two part under tension
    void_id: int  # the material that is void, or NO_VOID
    spall_rate: float  # the cell width over the spall time
    stride: int
    pencil_stride: int
    first_axis_stride: int
    axis: int
    dimension_count: int
    radial_power: int  # face area is proportional to radius**radial_power
    wall_radii: tuple[float, float]  # in cell widths; infinite where a boundary is not a wall
    axes: Array  # [(x, y, z), column]; an absent axis has one cell of zero width
    gravity: float  # the acceleration along the sweep, times the cell width
    detonators: Array  # [detonator, column]
    burn_time: float = np.inf  # the time of the burn fractions; infinite if nothing is left to burn
    signal_limit: float = np.inf  # if finite, a cell whose SIGNAL_SPEED reaches it is reported as a failure
    has_porosity: bool = False
    has_johnson_cook: bool = False


class Workspace(NamedTuple):
    """The scratch memory of one thread block, and its diagnostics."""

    scratch: Array
    closure_data: Any  # specific to the back end's `lookups`
    list_lengths: Integers  # of the lists below, and of the tile's part of `Cells.mixed_states`
    interface_cells: Integers  # tile indices of the cells that are mixed or adjacent to another material
    mesh_indices: Integers  # flat mesh index of each interface cell
    mixed_indices: Integers  # indices into `interface_cells` of the cells that are mixed after the remap
    active_indices: Integers  # the subset of `mixed_indices` that is not yet in pressure equilibrium
    lagrangian_states: Any  # [cell, slot], after the Lagrangian step
    remapped_states: Any  # [cell, slot], after the remap
    partitions: Array  # [cell, (LOWER, UPPER, RETAINED), slot]; see `interface_remap`
    # The remaining arrays are private to each thread.
    gradients: Array  # [slot, (x, y, z, layer order)]; see `interface_remap`
    maxima: Array
    counts: Integers  # [material, counter]
    failure: Array


def compute_slot_count(max_state_count: int, material_count: int) -> int:
    """Return the slots that a sweep needs per cell, if no cell has more than `max_state_count` states.

    A remapped cell holds at most the materials of three cells, and void.
    """
    return min(material_count, 3 * max_state_count + 1)


def describe_block_arrays(slot_count: int) -> dict[str, tuple[tuple[int, ...], Any]]:
    """Return the shape and dtype of each `Workspace` array that a thread block shares."""
    arrays: dict[str, Any] = {
        "scratch": ((SCRATCH_SIZE,), np.float64),
        "list_lengths": ((LIST_COUNT,), np.int64),
    }
    arrays |= dict.fromkeys(
        ("interface_cells", "mesh_indices", "mixed_indices", "active_indices"), ((TILE_SIZE,), np.int64)
    )
    arrays |= dict.fromkeys(
        ("lagrangian_states", "remapped_states"), ((TILE_SIZE, slot_count), MATERIAL_STATE_DTYPE)
    )
    return arrays | {"partitions": ((TILE_SIZE, 3, slot_count), np.float64)}


def describe_thread_arrays(material_count: int, slot_count: int) -> dict[str, tuple[tuple[int, ...], Any]]:
    """Return the shape and dtype of each `Workspace` array that is private to a thread."""
    return {
        "gradients": ((slot_count, 4), np.float64),
        "maxima": ((MAXIMA_COUNT,), np.float64),
        "counts": ((material_count, COUNTER_COUNT), np.int64),
        "failure": ((4,), np.float64),
    }


def allocate_aligned(size: int, start: int = 0) -> Array:
    """Return `size` zeros, with item `start` aligned to a cache line."""
    padded = np.zeros(size + FLOATS_PER_CACHE_LINE)
    return padded[-(padded.ctypes.data // 8 + start) % FLOATS_PER_CACHE_LINE :][:size]
