"""The host side of a sweep on a GPU. Fields are copied to the host only when they are read."""

import functools
import math
import warnings
from typing import Any, cast

import numpy as np

from eosplug.core.errors import EosError
from eosplug.core.state import Array
from eosplug.raw.table import RawTable
from eosplug.table.cuda import cuda  # raises an installation hint if numba-cuda is missing
from eosplug.table.eos import Eos
from hydro.case.definition import Case
from hydro.cuda.kernels import fill_ghosts, move_tracers, sweep_tiles
from hydro.parallel.decomposition import DomainDecomposition
from hydro.scheme.layout import (
    FIRST_MASS_COLUMN,
    MATERIAL_STATE_DTYPE,
    NEXT_MIXED_INDEX,
    Cells,
    Integers,
    SweepPlan,
    Workspace,
    describe_block_arrays,
    describe_thread_arrays,
)
from hydro.scheme.tracers import SAMPLE_SIZE
from hydro.simulation.block import BlockLayout, estimate_bytes_per_cell
from hydro.simulation.halo import Halo
from hydro.simulation.sweeper import Sweeper, SweepOutcome

THREADS_PER_BLOCK = 256  # the maximum at which each thread can use all 255 registers
MAX_BLOCK_COUNT = 288  # two per multiprocessor of the largest GPUs


def _copy_arrays_to_device(values: Any) -> Any:
    """Return the items of `values`, with each array copied to the device."""
    return [cuda.to_device(value) if isinstance(value, np.ndarray) else value for value in values]


def _launch_kernel(kernel: Any, block_count: int, *arguments: Any) -> None:
    with warnings.catch_warnings():
        # The tracer and ghost cell kernels have too few items to occupy a GPU.
        warnings.filterwarnings("ignore", ".*Grid size")
        kernel[block_count, THREADS_PER_BLOCK](*arguments)


def _check_device_support(case: Case, decomposition: DomainDecomposition) -> None:
    if decomposition.size > 1:
        raise EosError('A run on device "cuda" supports one MPI rank. Start it without mpiexec.')
    for name, closure in case.closures.items():
        if isinstance(closure, RawTable):
            raise EosError(f'Material {name!r} is a raw table, which runs on device "cpu" only.')
        if not isinstance(closure, Eos):
            raise EosError(f'Material {name!r} is not a table, and device "cuda" runs tables only.')
    if not cuda.is_available():
        raise EosError("Numba finds no CUDA device. Check the driver with nvidia-smi.")
    required_bytes = estimate_bytes_per_cell(case) * math.prod(case.mesh.cells)
    free_bytes = cuda.current_context().get_memory_info().free
    if required_bytes > free_bytes:
        raise EosError(
            f"The mesh needs {required_bytes / 1e9:.1f} GB, but the GPU has {free_bytes / 1e9:.1f} GB free."
        )


class CudaSweeper(Sweeper):
    """Runs the kernels on one CUDA device."""

    def __init__(
        self, case: Case, layout: BlockLayout, decomposition: DomainDecomposition, material_parameters: Any
    ) -> None:
        _check_device_support(case, decomposition)
        super().__init__(case, layout, decomposition, material_parameters)
        tables = [closure.data for closure in case.closures.values() if isinstance(closure, Eos)]
        material_parameters = material_parameters.copy()
        material_ids = [case.get_material_index(name) for name in case.closures]
        material_parameters["context"][material_ids] = np.cumsum([0, *map(len, tables[:-1])])
        self._device_materials = _copy_arrays_to_device([material_parameters, np.concatenate(tables)])
        axes = range(case.mesh.dimension_count)
        self._plans = [
            (cuda.to_device(layout.build_tiles(a)), SweepPlan(*_copy_arrays_to_device(layout.build_plan(a))))
            for a in axes
        ]
        self._boundary_fluxes = [
            cuda.device_array((len(tiles), FIRST_MASS_COLUMN + len(material_parameters)))
            for tiles, _ in self._plans
        ]
        self._block_count = min(MAX_BLOCK_COUNT, max(map(len, self._boundary_fluxes)))
        # The initial values of the queue, the outcome and the counts in each sweep.
        self._initial_reports = (
            np.zeros(2, np.int64),
            np.zeros(len(SweepOutcome._fields)),
            np.zeros_like(self.counts),
        )
        self._reports = _copy_arrays_to_device(self._initial_reports)
        self._get_device_halo = functools.cache(
            lambda halo: _copy_arrays_to_device(halo.local_copy_arguments)
        )
        self._is_host_current = True
        self._next_state_count = 0

    def _allocate_workspaces(self, slot_count: int) -> None:
        array_specs = (
            (self._block_count, describe_block_arrays(slot_count)),
            (
                self._block_count * THREADS_PER_BLOCK,
                describe_thread_arrays(len(self.material_parameters), slot_count),
            ),
        )
        scratch = {
            name: cuda.to_device(np.zeros((count, *shape), dtype))
            for count, arrays in array_specs
            for name, (shape, dtype) in arrays.items()
        }
        self._scratch = (
            Workspace(closure_data=0, **scratch),
            scratch["lagrangian_states"],
            scratch["remapped_states"],
        )

    def copy_to_host(self) -> None:
        if not self._is_host_current:
            fields, material_ids, mixed_states = cast(Any, self._current_state)
            self.cells = Cells(
                fields.copy_to_host(self.cells.fields),
                material_ids.copy_to_host(self.cells.material_ids),
                mixed_states.copy_to_host(),
            )
            self._is_host_current = True

    def _copy_to_device(self) -> None:
        self._current_state, self._next_state = (Cells(*_copy_arrays_to_device(self.cells)) for _ in range(2))
        self._is_host_current = True

    def fill_halo(self, halo: Halo) -> None:
        block_count = math.ceil(len(halo.local_copy_arguments[0]) / THREADS_PER_BLOCK)
        _launch_kernel(
            fill_ghosts,
            min(block_count, self._block_count),
            *self._current_state[:2],
            *self._get_device_halo(halo),
        )

    def move_tracers(
        self, rows: Array, material_ids: Integers, axes: Any, stress_fields: Integers, dt: float
    ) -> None:
        device_rows, material_ids, axes, stress_fields, scratch = _copy_arrays_to_device(
            [rows, material_ids, axes, stress_fields, np.zeros((len(rows), SAMPLE_SIZE))]
        )
        _launch_kernel(
            move_tracers,
            math.ceil(len(rows) / THREADS_PER_BLOCK),
            device_rows,
            material_ids,
            *self._current_state,
            self.layout.pore_field,
            axes,
            stress_fields,
            dt,
            scratch,
        )
        device_rows.copy_to_host(rows)

    def _attempt_sweep(self, axis: int, dt_over_dx: float, completed_dt: float, order: int) -> list[float]:
        queue, outcome, counts = self._reports
        while True:
            for report, zeros in zip(self._reports, self._initial_reports, strict=True):
                report.copy_to_device(zeros)
            _launch_kernel(
                sweep_tiles,
                self._block_count,
                *self._current_state,
                *self._next_state,
                *self._plans[axis],
                *self._device_materials,
                *self._scratch,
                queue,
                self._boundary_fluxes[axis],
                outcome,
                counts,
                np.float64(dt_over_dx),
                np.float64(completed_dt),
                order,
            )
            required = self._next_state_count = int(queue.copy_to_host()[NEXT_MIXED_INDEX])
            if required <= len(self._next_state.mixed_states):
                return outcome.copy_to_host().tolist()
            mixed_states = cuda.device_array(required + required // 2, MATERIAL_STATE_DTYPE)
            self._next_state = self._next_state._replace(mixed_states=mixed_states)

    def _accept_sweep(self, axis: int) -> None:
        self._current_state, self._next_state = self._next_state, self._current_state
        self.state_count = self._next_state_count
        self.boundary_flux_totals[axis] += self._boundary_fluxes[axis].copy_to_host().sum(axis=0)
        self.counts += self._reports[-1].copy_to_host()
        self._is_host_current = False

    def _get_failures(self) -> Array:
        return cast(Any, self._scratch[0].failure).copy_to_host()
