"""A case's tracers. Every rank stores all of them, and advances those in its block."""

from typing import NamedTuple

import numpy as np

from eosplug.core.state import Array
from hydro.case.initial_conditions import find_tracer_materials
from hydro.scheme import tracers as columns
from hydro.simulation.block import list_deviator_components
from hydro.simulation.sweeper import Sweeper

_BOUNDARY_CODES = {"outflow": columns.OUTFLOW, "wall": columns.WALL, "periodic": columns.PERIODIC}


class TracerSamples(NamedTuple):
    """The state of each tracer's material, in the case's units. All are NaN once it has left the mesh.

    Attributes:
        position: Position, as [tracer, axis].
        rho: Density of the material, excluding any cracks and pores.
        energy: Specific internal energy.
        velocity: Velocity, as [tracer, axis].
        distension: The volume with pores over that without them; 1 without porosity.
        stress: The normal stress along x, positive in compression.
        deviator: The stress deviator, positive in tension, as [tracer, component]. It has no components
            without strength, and otherwise those of `Fields.stress`.
    """

    position: Array
    rho: Array
    energy: Array
    velocity: Array
    distension: Array
    stress: Array
    deviator: Array


class Tracers:
    """The state of all tracers, as one row each in `rows`."""

    def __init__(self, sweeper: Sweeper) -> None:
        case = sweeper.case
        layout = sweeper.layout
        mesh = case.mesh
        self._sweeper = sweeper
        self.material_ids = find_tracer_materials(case)
        self.rows = np.zeros((len(case.tracers), columns.COLUMN_COUNT))
        self.rows[:, : mesh.dimension_count] = np.reshape(
            [tracer.position for tracer in case.tracers], (-1, mesh.dimension_count)
        )
        self._components = list_deviator_components(case)
        stress_names = ["pressure", *["shear_modulus"] * layout.has_strength, *self._components]
        self._stress_fields = np.array([layout.field_names.index(name) for name in stress_names], np.int64)
        self._axes = np.zeros(mesh.dimension_count, columns.AXIS_DTYPE)
        for a, axis_range in enumerate(layout.block):
            self._axes[a] = (
                mesh.lower[a],
                mesh.spacing[a],
                mesh.cells[a],
                axis_range.start,
                axis_range.stop,
                layout.strides[a],
                *(_BOUNDARY_CODES[side] for side in mesh.boundary_pairs[a]),
                layout.field_names.index("xyz"[a]),
            )

    def advance_positions(self, dt: float) -> None:
        if len(self.rows):
            sweeper = self._sweeper
            sweeper.fill_halo(sweeper.sampling_halo)
            sweeper.move_tracers(self.rows, self.material_ids, self._axes, self._stress_fields, dt)
            self.rows = sweeper.decomposition.communicator.allreduce_sum(self.rows)

    def get_velocities(self) -> Array:
        return self.rows[:, columns.VELOCITY : columns.VELOCITY + len(self._axes)].copy()

    def restore_rows(self, rows: Array) -> None:
        """Load `rows`. Those of an earlier release have no stress, which is NaN until the next step."""
        self.rows[:, columns.PRESSURE :] = np.nan
        self.rows[:, : rows.shape[1]] = rows

    def get_samples(self) -> TracerSamples:
        rows = self.rows.copy()
        dimension_count = len(self._axes)
        energy = rows[:, columns.ENERGY]
        distension = 1 + rows[:, columns.PORE_RATIO]
        rho = self._sweeper.fragments.compute_density(
            self.material_ids, rows[:, columns.RHO], energy, distension * rows[:, columns.PRESSURE]
        )
        return TracerSamples(
            rows[:, :dimension_count],
            rho,
            energy,
            self.get_velocities(),
            distension,
            rows[:, columns.PRESSURE] - rows[:, columns.DEVIATOR],
            rows[:, columns.DEVIATOR : columns.DEVIATOR + len(self._components)],
        )
