"""The host side of a sweep on CPU threads."""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np

from eosplug.core.state import Array
from hydro.case.definition import Case
from hydro.parallel.decomposition import DomainDecomposition
from hydro.scheme import offsets, tracers
from hydro.scheme.boundary_flux import add_column_sums
from hydro.scheme.layout import (
    FAILED_CELL,
    FIRST_MASS_COLUMN,
    NEXT_MIXED_INDEX,
    Integers,
    Workspace,
    allocate_aligned,
    describe_block_arrays,
    describe_thread_arrays,
)
from hydro.scheme.lookups import allocate_lookup_batch
from hydro.scheme.sweep import sweep_block
from hydro.simulation.block import BlockLayout
from hydro.simulation.halo import Halo
from hydro.simulation.mixed_cells import reserve_mixed_states
from hydro.simulation.sweeper import Sweeper

_MIN_CELLS_PER_THREAD = 8192  # fewer are swept in less time than it takes to wake a thread


def _compile_for_arguments(kernel: Any, arguments: tuple[Any, ...]) -> Any:
    """Return the overload of `kernel`. Numba's dispatch would take longer than the sweep of a small mesh."""
    return kernel.compile(tuple(map(numba.typeof, arguments)))


def _allocate_workspace(material_count: int, slot_count: int) -> Workspace:
    shapes = describe_block_arrays(slot_count) | describe_thread_arrays(material_count, slot_count)
    arrays: dict[str, Any] = {name: np.zeros(shape, dtype) for name, (shape, dtype) in shapes.items()}
    arrays["scratch"] = allocate_aligned(offsets.SCRATCH_SIZE)
    return Workspace(closure_data=allocate_lookup_batch(material_count, slot_count), **arrays)


def _read_report(workspace: Workspace) -> list[float]:
    """Return the `SweepOutcome` values of one thread."""
    return [*workspace.maxima.tolist(), float(workspace.failure.item(FAILED_CELL) < math.inf)]


class ThreadSweeper(Sweeper):
    """Runs the kernels on at most `threads` CPU threads."""

    def __init__(
        self,
        case: Case,
        layout: BlockLayout,
        decomposition: DomainDecomposition,
        material_parameters: Any,
        threads: int,
    ) -> None:
        super().__init__(case, layout, decomposition, material_parameters)
        self._next_state = layout.allocate_cells()
        self._plans = [
            (layout.build_tiles(axis), layout.build_plan(axis)) for axis in range(case.mesh.dimension_count)
        ]
        self._boundary_fluxes = [
            np.zeros((len(tiles), FIRST_MASS_COLUMN + len(material_parameters))) for tiles, _ in self._plans
        ]
        self._thread_count = max(1, min(threads, math.prod(layout.shape) // _MIN_CELLS_PER_THREAD))
        self._workspaces: list[Workspace] = []
        self._pool = ThreadPoolExecutor(max(1, self._thread_count - 1))
        self._sweep_kernel: Any = None
        self._tracer_kernel: Any = None
        self._queue = np.zeros(2, np.int64)

    def copy_to_host(self) -> None:
        """Do nothing: the CPU kernels operate on `cells` directly."""

    _copy_to_device = copy_to_host

    def _allocate_workspaces(self, slot_count: int) -> None:
        material_count = len(self.material_parameters)
        self._workspaces = [
            _allocate_workspace(material_count, slot_count) for _ in range(self._thread_count)
        ]

    def fill_halo(self, halo: Halo) -> None:
        self.cells = halo.fill_ghost_cells(self.cells, self.state_count)

    def move_tracers(
        self, rows: Array, material_ids: Integers, axes: Any, stress_fields: Integers, dt: float
    ) -> None:
        scratch = np.zeros((len(rows), tracers.SAMPLE_SIZE))
        arguments = (
            rows,
            material_ids,
            self.cells,
            self.layout.pore_field,
            axes,
            stress_fields,
            float(dt),
            scratch,
        )
        self._tracer_kernel = self._tracer_kernel or _compile_for_arguments(
            tracers.advance_tracers, arguments
        )
        self._tracer_kernel(*arguments)

    def _attempt_sweep(self, axis: int, dt_over_dx: float, completed_dt: float, order: int) -> list[float]:
        main_workspace, *worker_workspaces = self._workspaces
        queue = self._queue
        trailing = queue, self._boundary_fluxes[axis], float(dt_over_dx), completed_dt, order
        while True:
            queue.fill(0)
            leading = self.cells, self._next_state, *self._plans[axis], self.material_parameters
            arguments = *leading, main_workspace, *trailing
            kernel = self._sweep_kernel = self._sweep_kernel or _compile_for_arguments(sweep_block, arguments)
            futures = [
                self._pool.submit(kernel, *leading, workspace, *trailing) for workspace in worker_workspaces
            ]
            kernel(*arguments)
            for future in futures:
                future.result()
            self._next_state_count = queue.item(NEXT_MIXED_INDEX)
            if self._next_state_count <= len(self._next_state.mixed_states):
                break
            self._next_state = reserve_mixed_states(self._next_state, self._next_state_count)
        report = _read_report(main_workspace)
        for workspace in worker_workspaces:
            report = list(map(max, report, _read_report(workspace)))
        return report

    def _accept_sweep(self, axis: int) -> None:
        self.cells, self._next_state = self._next_state, self.cells
        self.state_count = self._next_state_count
        add_column_sums(self.boundary_flux_totals[axis], self._boundary_fluxes[axis])
        for workspace in self._workspaces:
            self.counts += workspace.counts

    def _get_failures(self) -> Array:
        return np.array([workspace.failure for workspace in self._workspaces])
