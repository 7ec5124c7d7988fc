"""The fields of a mesh block, from the solver's arrays."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from eosplug.core.state import Array
from hydro.case.mesh import AXES
from hydro.scheme.layout import MAX_TENSION_FIELD, PRESSURE_FIELD, Integers
from hydro.simulation.block import STRAIN_COMPONENTS
from hydro.simulation.burn import compute_burn_state
from hydro.simulation.material_cells import MaterialCells, compute_matrix_density, iterate_materials
from hydro.simulation.melt_and_vapour import compute_melt_and_vapour
from hydro.simulation.sweeper import Sweeper

_STATE_FIELDS = ("entropy", "melt_fraction", "vapour_fraction")  # need a full `State`
_LOOKUP_FIELDS = ("temperature", "sound_speed", *_STATE_FIELDS)


class Fields(NamedTuple):
    """Cell averages on a mesh block, in the case's units. Every array ends in the block's axes.

    Attributes:
        rho: Density.
        energy: Specific internal energy.
        pressure: Pressure.
        temperature: Temperature, mass-averaged in a mixed cell.
        sound_speed: Bulk sound speed. Its square is mass-averaged in a mixed cell.
        velocity: Velocity, indexed by axis first.
        volume_fraction: Volume fraction, indexed by material first.
        plastic_strain: Equivalent plastic strain, or None without strength.
        stress: The stress deviator by component. The compressive stress along x is `pressure -
            stress["xx"]`.
        peak_pressure: The highest pressure that the matter has had, mass-averaged in a mixed cell.
        distension: The volume with pores over that without them, mass-averaged; None without porosity.
        entropy: Specific entropy, mass-averaged in a mixed cell. NaN where a closure has none.
        melt_fraction: The fraction of the cell's mass that is liquid.
        vapour_fraction: The fraction of the cell's mass that is the vapour of a material with phases.
    """

    rho: Array
    energy: Array
    pressure: Array
    temperature: Array
    sound_speed: Array
    velocity: Array
    volume_fraction: Array
    plastic_strain: Array | None
    stress: dict[str, Array]
    peak_pressure: Array
    distension: Array | None
    entropy: Array
    melt_fraction: Array
    vapour_fraction: Array


def sample_pressure(sweeper: Sweeper, flat_indices: Integers) -> Array:
    """Return the pressure that the cells at `flat_indices` exert. Every rank must call this.

    Part of a crack lies in the cell beside it, so that cell's mean density gives too low a pressure. As in
    `hydro.scheme.lagrange.predict_half_step`, its normal stress along that axis is then zero, not tensile.
    """
    layout = sweeper.layout
    cells = sweeper.cells = sweeper.sampling_halo.fill_ghost_cells(sweeper.cells, sweeper.state_count)
    pressure = cells.fields[PRESSURE_FIELD][flat_indices]
    is_open = cells.fields[MAX_TENSION_FIELD] == 0
    for axis, stride in zip(AXES, layout.strides, strict=False):
        selected = np.flatnonzero(is_open[flat_indices - stride] | is_open[flat_indices + stride])
        flat = flat_indices[selected]
        lower_id, material_id, upper_id = (cells.material_ids[flat + shift] for shift in (-stride, 0, stride))
        min_pressure = np.zeros(len(flat))
        if layout.has_strength:
            shear_modulus, strain = (layout.field_names.index(name) for name in ("shear_modulus", 2 * axis))
            min_pressure = 2 * cells.fields[shear_modulus, flat] * cells.fields[strain, flat]
        is_raised = (material_id >= 0) & (lower_id == material_id) & (upper_id == material_id)
        is_raised &= pressure[selected] < min_pressure
        pressure[selected[is_raised]] = min_pressure[is_raised]
    return pressure


def _evaluate_material(
    sweeper: Sweeper, cells: MaterialCells, field_names: Collection[str]
) -> dict[str, Array]:
    """Return at least `field_names`, as the quantities that are averaged by mass: c² for `sound_speed`."""
    closure = sweeper.case.closures[cells.name]
    rho = compute_matrix_density(sweeper.fragments, cells)
    if not any(field in field_names for field in _STATE_FIELDS):
        lookup = closure(rho, cells.energy)
        return {"temperature": lookup.temperature, "sound_speed": lookup.sound_speed**2}
    state = closure.state(rho=rho, energy=cells.energy)
    values = {"temperature": state.temperature, "sound_speed": state.sound_speed**2, "entropy": state.entropy}
    if "melt_fraction" in field_names or "vapour_fraction" in field_names:
        values["melt_fraction"], values["vapour_fraction"] = compute_melt_and_vapour(closure, state)
    return values


def extract_block_fields(sweeper: Sweeper, names: Collection[str], time: float) -> Fields:
    """Return the block's fields. Those that need an EOS lookup are None unless they are in `names`."""
    layout = sweeper.layout

    def copy_field(name: str) -> Array:
        return layout.get_field(sweeper.cells, name).copy()

    rho = copy_field("rho")
    averages = {field: np.zeros(layout.shape) for field in _LOOKUP_FIELDS if field in names}
    fractions = np.zeros((len(sweeper.case.materials), *layout.shape))
    for cells in iterate_materials(sweeper):
        fractions[cells.material_id].ravel()[cells.indices] = cells.volume_fraction
        if averages and cells.indices.size and cells.name in sweeper.case.closures:
            values = _evaluate_material(sweeper, cells, averages)
            if cells.name in sweeper.case.burns:
                centers = layout.mesh.compute_centers(layout.block)
                position = [
                    x[i] for x, i in zip(centers, np.unravel_index(cells.indices, layout.shape), strict=True)
                ]
                state = compute_burn_state(sweeper.case, cells.name, position, time, cells.rho, cells.energy)
                values |= {"temperature": state.temperature, "sound_speed": state.sound_speed**2}
            mass_fraction = cells.volume_fraction * cells.rho / rho.ravel()[cells.indices]
            for field, average in averages.items():
                if values[field].any():
                    average.ravel()[cells.indices] += mass_fraction * values[field]
    for field, average in averages.items():
        if field == "sound_speed":
            np.sqrt(average, out=average)
        elif field.endswith("_fraction"):
            np.minimum(average, 1.0, out=average)  # the mass fractions sum to 1 only to round-off
    lookup_fields: dict[str, Any] = dict.fromkeys(_LOOKUP_FIELDS) | averages
    velocity = np.array([copy_field(axis) for axis in AXES[: len(layout.shape)]])
    plastic_strain = None
    stress = {}
    if layout.has_strength:
        plastic_strain = copy_field("plastic_strain")
        stress = {
            name: 2 * copy_field("shear_modulus") * copy_field(name)
            for name in STRAIN_COMPONENTS[len(layout.shape)]
        }
    is_void = layout.get_interior(sweeper.cells.material_ids) == layout.contacts.void_id
    return Fields(
        rho=np.where(is_void, 0.0, rho),
        energy=copy_field("energy"),
        pressure=sample_pressure(sweeper, layout.list_flat_indices()).reshape(layout.shape),
        velocity=velocity,
        volume_fraction=fractions,
        plastic_strain=plastic_strain,
        stress=stress,
        peak_pressure=np.where(is_void, 0.0, copy_field("peak_pressure")),
        distension=1 + copy_field("pore_ratio") if layout.pore_field >= 0 else None,
        **lookup_fields,
    )
