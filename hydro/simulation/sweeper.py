"""The host side of a sweep: the state of a block, retries and error reports."""

import math
import sys
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from eosplug.core.errors import EosError
from eosplug.core.state import Array
from hydro.case.definition import Case
from hydro.parallel.decomposition import DomainDecomposition
from hydro.scheme.layout import (
    COUNTER_COUNT,
    FIRST_MASS_COLUMN,
    INCOMPLETE_STEP,
    Integers,
    SweepPlan,
    compute_slot_count,
)
from hydro.simulation.block import BlockLayout
from hydro.simulation.cavitation import FragmentSolver
from hydro.simulation.halo import Halo
from hydro.simulation.mixed_cells import gather_mixed_states

_MAX_COURANT_NUMBER = 1.25  # allows for waves that have accelerated since dt was chosen
_MAX_INFLOW_FRACTION = 0.999  # of a cell's volume, per sweep
# Of the sound speed after a sweep. A larger one means that a cell overshot the density at which P diverges.
_MAX_FINAL_COURANT_NUMBER = 30.0
_MAX_OVERSHOOT_HALVINGS = 5  # a jump in sound speed that outlasts these is the closure's own
_MAX_HALVINGS = 10


class StepError(EosError):
    """A time step failed after all retries, or the stable time step collapsed."""


def _make_collapse_error(cell_description: str, dt: float) -> StepError:
    return StepError(f"{cell_description}: the time step has fallen to {dt:g}.")


class SweepOutcome(NamedTuple):
    """The maxima of a sweep over all ranks, and whether any EOS lookup was invalid."""

    signal_speed: float
    inflow_speed: float
    sound_speed: float
    cell_state_count: int  # in one mixed cell
    failed: bool


class Sweeper(ABC):
    """Owns `cells`, with `state_count` items of `mixed_states` in use. Subclasses run the kernels."""

    _plans: list[tuple[Any, SweepPlan]]  # the tiles and plan of each axis, in the kernels' memory space

    def __init__(
        self, case: Case, layout: BlockLayout, decomposition: DomainDecomposition, material_parameters: Any
    ) -> None:
        self.case = case
        self.layout = layout
        self.decomposition = decomposition
        self.material_parameters = material_parameters
        self.cells = layout.allocate_cells()
        self.state_count = 0
        self._slot_count = 0
        self.fragments = FragmentSolver(material_parameters)
        self.halos = [Halo(layout, decomposition, axis) for axis in range(case.mesh.dimension_count)]
        self.sampling_halo = Halo(layout, decomposition, None)
        self._widths = case.mesh.spacing
        # The cumulative outflow of each axis's sweeps, in that sweep's frame. See `sum_boundary_flux`.
        self.boundary_flux_totals = np.zeros(
            (case.mesh.dimension_count, FIRST_MASS_COLUMN + len(material_parameters))
        )
        self.counts = np.zeros((len(material_parameters), COUNTER_COUNT), np.int64)
        self.retries = np.zeros(2, np.int64)  # halved sweeps, and the subset at first order

    @abstractmethod
    def copy_to_host(self) -> None:
        """Update `cells` from the device. Call this before reading `cells`."""

    @abstractmethod
    def _copy_to_device(self) -> None:
        """Update the device from `cells`."""

    @abstractmethod
    def _allocate_workspaces(self, slot_count: int) -> None:
        """Replace the workspaces by ones with `slot_count` states per cell."""

    @abstractmethod
    def fill_halo(self, halo: Halo) -> None:
        """Fill the ghost cells of `halo`."""

    @abstractmethod
    def move_tracers(
        self, rows: Array, material_ids: Integers, axes: Any, stress_fields: Integers, dt: float
    ) -> None:
        """Run `hydro.scheme.tracers.advance_tracers` on `rows`."""

    @abstractmethod
    def _attempt_sweep(self, axis: int, dt_over_dx: float, completed_dt: float, order: int) -> list[float]:
        """Sweep into the next state. Returns this block's `SweepOutcome` values, with NaN as infinity."""

    @abstractmethod
    def _accept_sweep(self, axis: int) -> None:
        """Make the next state current, and add to `boundary_flux_totals` and `counts`."""

    @abstractmethod
    def _get_failures(self) -> Array:
        """Return each thread's `Workspace.failure` from the last sweep, as [thread, column]."""

    def commit_cells(self) -> None:
        """Prepare to sweep `cells`. Every rank must call this after the host has set them."""
        local_count = self.cells.mixed_states["state_count"][: self.state_count].max(initial=1)
        self._reserve_slots(max(self.decomposition.communicator.allgather(int(local_count))))
        self._copy_to_device()

    def _reserve_slots(self, cell_state_count: int) -> None:
        """Enlarge the workspaces, if a sweep of cells with up to `cell_state_count` states needs that."""
        slot_count = compute_slot_count(cell_state_count, len(self.material_parameters))
        if slot_count > self._slot_count:
            self._slot_count = min(max(slot_count, 2 * self._slot_count), len(self.material_parameters))
            self._allocate_workspaces(self._slot_count)

    def set_burn_time(self, axis: int, time: float) -> None:
        """Set the time at which sweeps along `axis` evaluate the burn fractions. See `SweepPlan`."""
        tiles, plan = self._plans[axis]
        self._plans[axis] = tiles, plan._replace(burn_time=time)

    def sweep_axis(
        self, axis: int, dt: float, completed_dt: float, order: int = 2, halving_count: int = 0
    ) -> SweepOutcome:
        """Sweep `axis` by `dt`. On failure take two half sweeps, at first order after an invalid state.

        `completed_dt` is the time step that this sweep completes, or INCOMPLETE_STEP.
        """
        dt_over_dx = dt / self._widths[axis]
        self.fill_halo(self.halos[axis])
        report = self._attempt_sweep(axis, dt_over_dx, float(completed_dt), order)
        signal_speed, inflow_speed, sound_speed, state_count, failed = map(
            float, self.decomposition.communicator.allreduce_max(report)
        )
        is_finite = math.isfinite(signal_speed + inflow_speed + sound_speed)
        outcome = SweepOutcome(
            signal_speed, inflow_speed, sound_speed, int(state_count), failed > 0 or not is_finite
        )
        is_overshoot = outcome.sound_speed * dt_over_dx > _MAX_FINAL_COURANT_NUMBER
        exceeds_cfl = (
            outcome.signal_speed * dt_over_dx > _MAX_COURANT_NUMBER
            or outcome.inflow_speed * dt_over_dx > _MAX_INFLOW_FRACTION
            or (is_overshoot and not outcome.failed and halving_count < _MAX_OVERSHOOT_HALVINGS)
        )
        if not (outcome.failed or exceeds_cfl):
            self._accept_sweep(axis)
            self._reserve_slots(outcome.cell_state_count)
            return outcome
        if halving_count == _MAX_HALVINGS or dt == 0:
            raise self._make_sweep_error(outcome, axis, dt_over_dx, completed_dt, order)
        order = order if exceeds_cfl else 1
        self.retries += (1, order == 1)
        first = self.sweep_axis(axis, dt / 2, INCOMPLETE_STEP, order, halving_count + 1)
        second = self.sweep_axis(axis, dt / 2, completed_dt, order, halving_count + 1)
        return second._replace(signal_speed=max(first.signal_speed, second.signal_speed))

    def _gather_first_failure(self) -> tuple[Any, ...] | None:
        """Return the cell, material, rho and energy of the last sweep's first failure on any rank."""
        cell, *state = min(self._get_failures().tolist())
        local = (self.layout.to_mesh_index(int(cell)), *state) if cell < math.inf else None
        return min(filter(None, self.decomposition.communicator.allgather(local)), default=None)

    def _make_sweep_error(
        self, outcome: SweepOutcome, axis: int, dt_over_dx: float, completed_dt: float, order: int
    ) -> StepError:
        """Return the same error on every rank, for the first invalid cell or else the fastest one."""
        failure = self._gather_first_failure()
        # A tangled cell is the cause of any invalid state, so it takes precedence.
        is_tangled = _MAX_INFLOW_FRACTION < outcome.inflow_speed * dt_over_dx < math.inf
        if failure is None or is_tangled:
            description = self._describe_fastest_cell(
                outcome.signal_speed, axis, dt_over_dx, completed_dt, order
            )
            return _make_collapse_error(description, dt_over_dx * self._widths[axis])
        cell, material_id, rho, energy = failure
        return StepError(
            f"{self._describe_cell(cell, int(material_id), rho, energy)}: its equation of state returns "
            "no valid pressure, temperature and sound speed, even with a reduced time step. "
            "Extend its range to this state."
        )

    def make_time_step_error(self, dt: float) -> StepError:
        """Return the error for a time step that has collapsed to `dt`, naming the limiting cell."""
        signal_speeds = []
        for axis, halo in enumerate(self.halos):
            self.fill_halo(halo)
            signal_speeds.append(
                float(
                    self.decomposition.communicator.allreduce_max(
                        self._attempt_sweep(axis, 0.0, INCOMPLETE_STEP, 2)
                    )[0]
                )
            )
        axis = int(np.argmax(np.divide(signal_speeds, self._widths)))
        description = self._describe_fastest_cell(signal_speeds[axis], axis, 0.0, INCOMPLETE_STEP, 2)
        return _make_collapse_error(description, dt)

    def _describe_fastest_cell(
        self, signal_speed: float, axis: int, dt_over_dx: float, completed_dt: float, order: int
    ) -> str:
        """Repeat a sweep whose largest speed was `signal_speed`, and describe the cell in which it arose."""
        tiles, plan = self._plans[axis]
        self._plans[axis] = tiles, plan._replace(signal_limit=min(signal_speed, sys.float_info.max))
        self.fill_halo(self.halos[axis])
        self._attempt_sweep(axis, dt_over_dx, float(completed_dt), order)
        self._plans[axis] = tiles, plan
        failure = self._gather_first_failure()
        assert failure is not None  # a sweep is deterministic
        cell = failure[0]
        self.copy_to_host()
        index = np.array(cell)[:, None]
        description = None
        if self.decomposition.find_owner_ranks(index)[0] == self.decomposition.rank:
            offset = self.layout.to_flat_index(index)[0]
            material_id = int(self.cells.material_ids[offset])
            if material_id < 0:
                _, states = gather_mixed_states(self.cells, np.array([material_id]))
                material_id = int(states["material_id"][states["volume"].argmax()])
            state = dict(zip(self.layout.field_names, self.cells.fields[:, offset], strict=True))
            description = (
                f"{self._describe_cell(cell, material_id, state['rho'], state['energy'])}, "
                f"with a sound speed of {state['sound_speed']:g} "
                f"and a signal speed along {'xyz'[axis]} of {signal_speed:g}"
            )
        return next(filter(None, self.decomposition.communicator.allgather(description)))

    def _describe_cell(self, cell: tuple[int, ...], material_id: int, rho: float, energy: float) -> str:
        position = ", ".join(f"{x[i]:g}" for x, i in zip(self.case.mesh.compute_centers(), cell, strict=True))
        name = [*self.case.materials, "void"][material_id]
        return (
            f"Cell {list(cell)} at ({position}) holds material {name!r} "
            f"at rho = {rho:g} and energy = {energy:g} ({self.case.units} units)"
        )
