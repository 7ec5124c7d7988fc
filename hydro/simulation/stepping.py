"""The time loop."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from eosplug.core.errors import EosError
from eosplug.core.state import Array, Status
from eosplug.jit.numba_compat import get_thread_count
from hydro.case import validation
from hydro.case.definition import Case
from hydro.parallel.communicator import MpiComm
from hydro.parallel.decomposition import DomainDecomposition
from hydro.scheme.layout import COUNTER_COUNT, INCOMPLETE_STEP, SPALLED, UNRELAXED, Integers
from hydro.simulation import state_io, surveys
from hydro.simulation.block import BlockLayout
from hydro.simulation.burn import compute_burn_end_time
from hydro.simulation.contact import add_void
from hydro.simulation.fields import Fields, extract_block_fields
from hydro.simulation.material_parameters import build_material_parameters
from hydro.simulation.profiles import sample_block_profile
from hydro.simulation.state_io import Totals
from hydro.simulation.sweeper import StepError, Sweeper
from hydro.simulation.thread_sweeper import ThreadSweeper
from hydro.simulation.tracers import Tracers, TracerSamples

DEVICES = "cpu", "cuda"
_MAX_REMAINING_STEPS = 1e9  # at the current dt; more means that the time step has collapsed
_ALTERED_COLUMN = Status.ALTERED.bit_length() - 1
_OFF_TABLE_COLUMNS = {
    str(flag.name).lower(): flag.bit_length() - 1
    for flag in Status
    if flag not in (Status.INVALID, Status.ALTERED, Status.NONEQUILIBRIUM)
}


class Simulation:
    """The time integration of a case. Times are in the case's units.

    Args:
        case: The case to simulate.
        threads: The number of CPU threads, which does not affect the result. The default is Numba's thread
            count, or 1 with several ranks.
        comm: An mpi4py communicator. Each rank holds one block of the mesh, and every rank must make the
            same calls.
        device: "cpu", or "cuda" for one GPU.

    Attributes:
        block: This rank's index ranges on the mesh.
        time: The current time.
        steps: The number of steps taken.
        dt: The last time step.

    Raises:
        EosError: If a region has no valid state, or `device` cannot run `case`.
    """

    def __init__(
        self, case: Case, threads: int | None = None, comm: MpiComm | None = None, device: str = "cpu"
    ) -> None:
        self.case = case
        self._decomposition = DomainDecomposition(case.mesh, comm)
        self.block = self._decomposition.block
        self.time = 0.0
        self.steps = 0
        self.dt = 0.0
        self._sweeper = self._create_sweeper(validation.validate_choice("device", device, DEVICES), threads)
        self._widths = case.mesh.spacing
        axes = tuple(range(case.mesh.dimension_count))
        self._sweep_orders = axes, axes[::-1]
        self._burn_end_time = compute_burn_end_time(case)
        self._gravity_rate = float(np.max(np.abs(case.gravity or 0.0) / np.array(self._widths)))
        self._initialize_cells()
        self._sweeper.commit_cells()
        self._sweep_all_axes(0.0)  # computes the pressures
        self._sweep_all_axes(0.0)  # computes the wave speeds from those pressures
        self._tracers = Tracers(self._sweeper)
        self._tracers.advance_positions(0.0)

    def _create_sweeper(self, device: str, threads: int | None) -> Sweeper:
        material_parameters, contacts = add_void(self.case, build_material_parameters(self.case))
        layout = BlockLayout(self.case, self.block, contacts)
        arguments = self.case, layout, self._decomposition, material_parameters
        if device == "cuda":
            from hydro.simulation.cuda_sweeper import CudaSweeper

            return CudaSweeper(*arguments)
        return ThreadSweeper(
            *arguments, threads or (get_thread_count() if self._decomposition.size == 1 else 1)
        )

    def _initialize_cells(self) -> None:
        """Set the initial state. An invalid region on any rank raises the same error on all ranks."""
        message = None
        try:
            state_io.set_initial_state(self._sweeper)
        except EosError as error:
            message = str(error)
        if message := next(filter(None, self._decomposition.communicator.allgather(message)), None):
            raise EosError(message)

    def take_step(self, until: float) -> None:
        """Take one time step.

        Args:
            until: A time that the step does not pass.

        Raises:
            StepError: If a sweep fails after all retries, or the time step collapses.
        """
        remaining_time = until - self.time
        stable_dt = self.case.cfl / max(self._max_signal_rate, 1e-300)
        if remaining_time <= 0:
            return
        try:
            if stable_dt * _MAX_REMAINING_STEPS < self.case.end_time - self.time:
                raise self._sweeper.make_time_step_error(stable_dt)
            # End with two equal steps: a very short last step would unbalance the Strang splitting.
            dt = remaining_time if remaining_time <= stable_dt else min(stable_dt, remaining_time / 2)
            self._sweep_all_axes(dt)
        except StepError as error:
            raise StepError(f"Step {self.steps + 1} from time {self.time:g} failed. {error}") from None
        self._tracers.advance_positions(dt)
        self.time = until if dt == remaining_time else self.time + dt
        self.steps += 1
        self.dt = dt

    def advance_to(self, until: float) -> None:
        """Take time steps up to a given time.

        Args:
            until: The time at which to stop.

        Raises:
            StepError: If a step fails.
        """
        while self.time < until:
            self.take_step(until)

    def _sweep_all_axes(self, dt: float) -> None:
        """Sweep every axis in alternating order (Strang splitting), and update the maximum of speed / dx."""
        axes = self._sweep_orders[self.steps % 2]
        signal_rate = 0.0
        for axis in axes:
            completed_dt = dt if axis == axes[-1] else INCOMPLETE_STEP
            if self.case.burns:
                # Only the last sweep advances the burn, so that all axes feel the same pressures.
                burn_time = self.time + (0.0 if completed_dt == INCOMPLETE_STEP else dt)
                self._sweeper.set_burn_time(axis, burn_time if self.time < self._burn_end_time else math.inf)
            outcome = self._sweeper.sweep_axis(axis, dt, completed_dt)
            signal_rate = max(signal_rate, outcome.signal_speed / self._widths[axis])
        self._max_signal_rate = max(signal_rate, outcome.sound_speed / min(self._widths))
        if self._gravity_rate:  # 1 / dt such that (speed + g dt) dt = dx
            half_rate = 0.5 * self._max_signal_rate
            self._max_signal_rate = half_rate + math.hypot(half_rate, math.sqrt(self._gravity_rate))

    def extract_fields(self, names: Collection[str] = Fields._fields) -> Fields:
        """Return a copy of the cell averages on this rank's block.

        Args:
            names: The fields that are required. Any other that needs an EOS lookup is None.
        """
        self._sweeper.copy_to_host()
        return extract_block_fields(self._sweeper, names, self.time)

    def sample_profile(self, cell_indices: Integers) -> Array:
        """Return the compressive stress, then each material's volume fraction, as [row, cell], in 1D.

        Args:
            cell_indices: Increasing indices on the whole mesh.
        """
        return self._sum_over_blocks(sample_block_profile, cell_indices)

    def compute_phase_masses(self) -> Array:
        """Return the masses on the whole mesh, as [material, (total, melt, vapour, torn solid)]."""
        return self._sum_over_blocks(surveys.compute_block_phase_masses)

    def survey_flags(self, names: Collection[str]) -> Array:
        """Return the integrals of `hydro.simulation.surveys.survey_block_flags` over the whole mesh.

        Args:
            names: The materials to survey.
        """
        return self._sum_over_blocks(surveys.survey_block_flags, names)

    def _sum_over_blocks(self, compute: Callable[..., Array], *arguments: Any) -> Array:
        self._sweeper.copy_to_host()
        return self._decomposition.communicator.allreduce_sum(compute(self._sweeper, *arguments))

    def sample_tracers(self) -> TracerSamples:
        """Return the current state of every tracer."""
        return self._tracers.get_samples()

    def get_tracer_velocities(self) -> Array:
        """Return the velocity [tracer, axis] of `sample_tracers`, at a small part of its cost."""
        return self._tracers.get_velocities()

    def compute_totals(self) -> Totals:
        """Return the mass, momentum and energy on the whole mesh."""
        self._sweeper.copy_to_host()
        return self._reduce_totals(state_io.compute_block_totals(self._sweeper))

    def compute_outflow_totals(self) -> Totals:
        """Return the cumulative outflow through the boundaries, including the impulse on walls.

        The impulse and work of gravity count as inflow.
        Its sum with `compute_totals` is constant, except for radial momentum, which hoop stress changes.
        """
        return self._reduce_totals(state_io.compute_block_outflow(self._sweeper))

    def _reduce_totals(self, local_totals: Array) -> Totals:
        values = self._decomposition.communicator.allreduce_sum(local_totals)
        material_count = len(self.case.materials)
        return Totals(values[:material_count], values[material_count:-1], float(values[-1]))

    @property
    def counters(self) -> dict[str, int]:
        """Cumulative counts of retries, spall and flagged lookups. A cell counts once per sweep."""
        counts = self._decomposition.communicator.allreduce_sum(self._sweeper.counts)
        retried_count, first_order_count = self._sweeper.retries.tolist()
        counters = {"retried_sweeps": retried_count, "first_order_sweeps": first_order_count}
        counters["unrelaxed_cells"] = int(counts[:, UNRELAXED].sum())
        for name, row in zip(self.case.materials, counts.tolist(), strict=False):
            if name not in self.case.closures:
                continue
            counters[f"spalled.{name}"] = row[SPALLED]
            counters[f"altered.{name}"] = row[_ALTERED_COLUMN]
            for side, column in _OFF_TABLE_COLUMNS.items():
                counters[f"off_table.{name}.{side}"] = row[column]
        return counters

    def get_state(self) -> dict[str, Any]:
        """Return the arrays that `restore_state` needs. Their names are those of the checkpoint file.

        Arrays named "cells.*" end in the block's axes. Those named "mixed.*" have a row for each material
        of the block's mixed cells. The rest are the same on all ranks.
        """
        sweeper = self._sweeper
        sweeper.copy_to_host()
        return state_io.get_cell_arrays(sweeper) | {
            "clock": np.array([self.time, self.steps, self.dt, self._max_signal_rate]),
            "tracers": self._tracers.rows.copy(),
            "crossed": np.array(self._decomposition.communicator.allreduce_sum(sweeper.boundary_flux_totals)),
            "counts": np.array(self._decomposition.communicator.allreduce_sum(sweeper.counts)),
            "retries": sweeper.retries.copy(),
        }

    def restore_state(self, state: Mapping[str, Any]) -> None:
        """Continue bit for bit from a saved state.

        Args:
            state: The result of `get_state` for the same case. "mixed.*" may include other ranks' rows.
        """
        sweeper = self._sweeper
        state_io.set_cell_arrays(sweeper, state)
        sweeper.commit_cells()
        self.time, steps, self.dt, self._max_signal_rate = np.asarray(state["clock"]).tolist()
        self.steps = int(steps)
        self._tracers.restore_rows(np.asarray(state["tracers"]))
        sweeper.retries[...] = state["retries"]
        is_root = self._decomposition.rank == 0  # the root rank holds the restored sums
        counts = np.asarray(state["counts"])
        if counts.shape[1] < COUNTER_COUNT:  # written before `Status.ALTERED` existed
            counts = np.insert(counts, _ALTERED_COLUMN, 0, axis=1)
        crossed = state["crossed"]  # a checkpoint of format 1 has no entries for void
        sweeper.boundary_flux_totals[:, : crossed.shape[1]] = is_root * crossed
        sweeper.counts[: len(counts)] = is_root * counts
